import math
import zipfile
from itertools import permutations

import numpy as np
import pytest
import scipy.sparse

import fastvec as fv
from fastvec.evaluation.files import EvaluationFile
from fastvec.gensim import KeyedVectors
from fastvec.vectors import search
from tests.peer import inputs, load_recording

PAIRS = [("cat", "dog", 7.5), ("Cat", "car", 2.0), ("dog", "car", 1.25)]


def write_set(tmp_path, text):
    path = tmp_path / "set.txt"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


@pytest.fixture(scope="module")
def vectors():
    return fv.Vectors(*inputs.make_query_table())


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    words, matrix, text = inputs.make_analogy_grid()
    return fv.Vectors(words, matrix), write_set(tmp_path_factory.mktemp("grid"), text)


@pytest.mark.parametrize("layout", ["wordsim", "simlex"])
@pytest.mark.parametrize("max_words", [1500, 300_000])
def test_similarity_agrees_with_gensim(vectors, tmp_path, layout, max_words):
    path = write_set(tmp_path, inputs.make_similarity_set(layout))
    result = fv.evaluate_similarity(vectors, path, max_words=max_words)
    spearman, unknown_percent = load_recording("similarity")[f"{layout} {max_words}"]
    assert result.score == pytest.approx(spearman, abs=1e-6)
    assert result.coverage == pytest.approx(1 - unknown_percent / 100)


@pytest.mark.parametrize("max_words", [100, 190])
@pytest.mark.parametrize("batch", [7, 1024])
def test_analogies_agree_with_gensim(grid, monkeypatch, max_words, batch):
    monkeypatch.setattr(search, "_MAX_BATCH_QUERIES", batch)
    vectors, path = grid
    score, section_digests = load_recording("analogies")[str(max_words)]
    result = fv.evaluate_analogies(vectors, path, max_words=max_words)
    assert 0.3 < result.score == score < 0.95
    assert result.coverage == result.answered / 240 < 1
    for name, expected in section_digests.items():
        verdicts = result.sections[name].correct, result.sections[name].incorrect
        questions = [[tuple(map(str.upper, words)) for words in group] for group in verdicts]
        assert inputs.compute_digest(*questions) == expected


@pytest.mark.parametrize("method", search.METHODS)
def test_analogies_agree_with_single_queries_dense_or_sparse(grid, method):
    dense = fv.Vectors(grid[0].words[:150], grid[0].matrix[:150])
    result = fv.evaluate_analogies(dense, grid[1], method=method)
    for question in result.correct + result.incorrect:
        a, b, c, d = map(str.lower, question)
        answer = dense.most_similar([b, c], [a], 1, method=method)[0][0]
        assert (answer == d) == (question in result.correct)
    sparse = fv.SparseVectors(dense.words, scipy.sparse.csr_array(dense.matrix))
    assert fv.evaluate_analogies(sparse, grid[1], method=method) == result


def test_case_unknown_words_and_integer_keys(tmp_path):
    vectors = fv.Vectors(["cat", "Cat", "dog", 12], [[1, 0], [0, 1], [1, 0], [3, 4]])
    path = write_set(tmp_path, "Cat dog 9\nDOG 12 5\ncat bird 1\n")
    np.testing.assert_allclose(fv.evaluate_similarity(vectors, path).cosines, [1, 0.6, np.nan])
    exact = fv.evaluate_similarity(vectors, path, ignore_case=False)
    assert (exact.cosines[0], exact.answered, exact.total) == (0, 1, 3)
    assert math.isnan(exact.score)
    nothing = fv.evaluate_analogies(vectors, write_set(tmp_path, "p q r s\n"))
    assert math.isnan(nothing.score)
    assert nothing.coverage == 0


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{0} {1} {2}\n"),
        ("# a comment, with; marks\n\n", "{0}\t{1}\t{2}\r\n"),
        ("\ufeffWord 1,Word 2,Human (mean)\r", "{0}, {1}, {2}\r"),
        ("Word 1,Word 2,Human (mean),1,2\n", "{0},{1},{2},9,8\n"),
        ("Word 1 Word 2 Score\n", "  {0}   {1}  {2} \n"),
        ("My ratings;;\n;;\nw1;w2;gold\n", '"{0}";"{1}";{3};\n'),
        (",word1,word2,similarity\n", "4,{0},{1},{2}\n"),
        ("word1\tword2\tscore\n", "4\t{0}\t{1}\t{2}\n"),
        (",id,word1,word2,score\n", "4,p{2},{0},{1},{2}\n"),
        ("pos,word1,word2,score\n", "noun,{0},{1},{2}\n"),
        ("word1,word2,num_ratings,relation,score_sd,score\n", "{0},{1},12,3,0.5,{2}\n"),
        ("left,right,mean,score\n", "{0},{1},3,{2}\n"),
        ("", "{0}\t{1}\t{2}\tsimilar\n"),
        ("", "{0}\t{1}\tV\t{2}\tgold\n"),
        ("", "n {0} {1} {2}\n"),
        ("score,word1,word2\n", "{2},{0},{1}\n"),
        ("Word2;Similarity;Word1\n", "{1};{3};{0}\n"),
        ("word1,word2,similarity_sd,similarity (0-10)\n", "{0},{1},0.5,{2}\n"),
        (",word1,word2,similarity\n", "4,{0},{1},{2}\n5,,,\n"),
        ("word1\tword2\tPOS\tSimLex999\tconc(w1)\tSimAssoc333\n", "{0}\t{1}\tN\t{2}\t3.1\t1\n"),
    ],
)
def test_layouts_of_pairs(tmp_path, head, line):
    text = head + "".join(line.format(*pair, str(pair[2]).replace(".", ",")) for pair in PAIRS)
    file = EvaluationFile(write_set(tmp_path, text))
    assert file.parse_pairs() == PAIRS
    assert not file.is_analogy_set()


@pytest.mark.parametrize("first", ["a,b,?", "a,b,"])
def test_warn_about_possibly_corrupt_first_pair(tmp_path, first):
    with pytest.warns(fv.FastvecWarning, match="line 1 was skipped"):
        assert EvaluationFile(write_set(tmp_path, f"{first}\nc,d,1\n")).parse_pairs() == [
            ("c", "d", 1)
        ]


@pytest.mark.parametrize(("head", "first"), [("1,", ("silver", "gold")), ("", ("w1", "w2"))])
def test_words_that_look_like_titles_are_data(tmp_path, head, first):
    file = EvaluationFile(write_set(tmp_path, f"{head}{first[0]},{first[1]},9\n{head}war,mean,1\n"))
    assert file.parse_pairs() == [(*first, 9), ("war", "mean", 1)]


def test_skipped_lines_warn_once_and_errors_do_not_warn(tmp_path, recwarn):
    with pytest.raises(fv.InputError):
        EvaluationFile(write_set(tmp_path, "a b 1\n" * 9)).parse_sections()
    EvaluationFile(write_set(tmp_path, "a b ?\n" * 9 + "c d 1\n")).parse_pairs()
    assert len(recwarn) == 1 and "8 more" in str(recwarn[0].message)


def test_set_must_be_a_file(vectors):
    with pytest.raises(fv.InputError, match="not list"):
        fv.evaluate_similarity(vectors, PAIRS)


def test_warn_about_possibly_corrupt_first_question(tmp_path):
    with pytest.warns(fv.FastvecWarning, match="line 1 was skipped"):
        assert EvaluationFile(write_set(tmp_path, "x y z\np q r s\n")).parse_sections() == {
            "": [tuple("pqrs")]
        }


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("head", ["", "# note\r\n", "word1 word2 word3 word4\n", "a b c answer\n"])
def test_layouts_of_analogies(tmp_path, head, separator):
    text = f"{head}:one\r\nx y z w\r\n\r\n: two\r\np q r s\r\n".replace(" ", separator)
    file = EvaluationFile(write_set(tmp_path, text))
    assert file.parse_sections() == {"one": [tuple("xyzw")], "two": [tuple("pqrs")]}
    assert file.is_analogy_set()


@pytest.mark.parametrize(
    ("evaluate", "text", "message"),
    [
        ("similarity", "", "no line with two words"),
        ("similarity", "a b 1\nc d\n", "line 2"),
        ("similarity", "w1,w2,score\na,b,n/a\nc,d,1\n", "line 2"),
        ("similarity", "w1,w2,score\na,b,\nc,d,1\n", "line 2"),
        ("similarity", "w1,w2,score,note\na,b,?\nc,d,1\n", "line 2"),
        ("similarity", 'w1,w2,score\na,"b\nb",2\nc,d,1\ne,f,1\n', "line 2"),
        ("similarity", 'w1,w2,score\n"a\na",b,2\nc,d,1\ne,f,1\n', "line 2: a quoted field"),
        ("similarity", "a b 1\nc d nan\n", "line 2"),
        ("similarity", "a,b,1\nc,d,2,5\n", "line 2"),
        ("similarity", "x,y,z\na,b,1\nc,d,2,5\n", "line 3"),
        ("similarity", "a,b,1,5\n", "line 1: expected one score"),
        ("similarity", "w1,w2,mean,gold\na,b,1,5\n", "line 2: expected one score"),
        ("similarity", "w1,w2,score,sd\na,b,,5\nc,d,1,5\n", "line 2"),
        ("similarity", "noun cat dog 1\n", "line 1: expected two words, or a header"),
        ("similarity", ",u,v,score\n0,12,13,5\n", "line 2: expected two words, or a header"),
        ("similarity", b"caf\xe9 b 1\n", "save it as UTF-8"),
        ("similarity", "w1,w2,mean(trimmed),mean\na,b,1,5\n", "line 2: expected one score"),
        ("analogies", "word1,word2,word3,target\na,b,,d\n", "line 2"),
        ("similarity", "word1,pos,score\ncat,noun,1\n", "line 2: expected two words, or a header"),
        ("analogies", "kin,p,q,r,s\n", "no header"),
        ("analogies", "category,word1,word2,target\nkin,p,q,r\n", "each of four words"),
        ("analogies", "id note word1 word2\n1 p q r\n", "each of four words"),
        ("analogies", ",a,b,c\n0,p,q,r\n1,q,r,s\n", "each of four words"),
        ("analogies", "w1\tw2\tw2\tw4\np\tq\tr\ts\n", "each of four words"),
        ("analogies", ": s\na b c d\na b c\n", "line 3"),
        ("analogies", "a b 1\n", "no line with four words"),
    ],
)
def test_parse_error_names_file_and_line(vectors, tmp_path, evaluate, text, message):
    with pytest.raises(fv.InputError, match=f"set.txt.*{message}"):
        getattr(fv, f"evaluate_{evaluate}")(vectors, write_set(tmp_path, text))


@pytest.mark.parametrize("ignore_case", [True, False])
@pytest.mark.parametrize(("known", "queried"), [("\u00e9", "e\u0301"), ("\u1100\u1161", "\uac00")])
def test_unicode_forms_match(tmp_path, known, queried, ignore_case):
    vectors, path = (
        fv.Vectors([known, "b"], [[3, 4], [1, 0]]),
        write_set(tmp_path, f"{queried} b 1"),
    )
    result = fv.evaluate_similarity(vectors, path, ignore_case=ignore_case)
    assert result.cosines == pytest.approx([0.6])


@pytest.mark.parametrize("titles", ["word1 word2 word3 target", "a b c d", "a a* b b*"])
def test_analogy_columns_in_any_order(tmp_path, titles):
    table = [["category", *titles.split()], ["one", *"pqrs"], ["two", *"wxyz"], ["one", *"rspq"]]
    for order in permutations(range(5)):
        rows = [
            [index, *(row[i] for i in order)]
            for index, row in zip(["", *"012"], table, strict=True)
        ]
        file = EvaluationFile(write_set(tmp_path, "\n".join(map(",".join, rows)) + "\n3,,,,,"))
        assert file.is_analogy_set()
        assert file.parse_sections() == {"one": [(*"pqrs",), (*"rspq",)], "two": [(*"wxyz",)]}


def test_rows_with_a_leading_score_are_not_analogies(tmp_path):
    assert not EvaluationFile(write_set(tmp_path, "3.9 tea -- cup\n")).is_analogy_set()


def test_any_alternative_answer_is_correct(tmp_path):
    matrix = [[1, 0, 0], [1, 0, 1], [0, 1, 0], [0, 1, 1], [-1, -1, -1], [-1, 0, -1]]
    vectors = fv.Vectors(["dog", "bark", "cat", "meow", "hiss", "hiss/meow"], matrix)
    answers = ["purr/hiss/meow", "hiss/purr", "purr/mew", "hiss/meow"]
    text = "".join(f"dog woof/bark cat {answer}\n" for answer in answers)
    result = fv.evaluate_analogies(vectors, write_set(tmp_path, text))
    assert [question[3] for question in result.correct] == answers[:1]
    assert [question[3] for question in result.incorrect] == answers[1::2]
    assert [question[3] for question in result.questions] == answers


def test_zip_member_delimiter_and_encoding(tmp_path):
    vectors, path = fv.Vectors(["thé", "cup"], [[1, 0], [3, 4]]), tmp_path / "sets.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("README.txt", "About this set.")
        archive.writestr("one.txt", "thé cup 1")
    assert fv.evaluate_similarity(vectors, path).pairs == [("thé", "cup", 1)]
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("two.txt", "thé::cup::2".encode("utf-16"))
    with pytest.raises(fv.InputError, match="member="):
        fv.evaluate_similarity(vectors, path)
    options = {"member": "two.txt", "delimiter": "::", "encoding": "utf-16"}
    assert fv.evaluate_similarity(vectors, path, **options).pairs == [("thé", "cup", 2)]


def test_evaluate_keyed_vectors(grid):
    vectors, path = grid
    keyed = KeyedVectors(vectors.dim)
    keyed.add_vectors(vectors.words, vectors.matrix)
    assert fv.evaluate_analogies(keyed, path) == fv.evaluate_analogies(vectors, path)


def test_subwords_cover_unknown_words(tmp_path):
    words, matrix = ["tea", "cup", "pot", "jar"], np.random.default_rng(0).normal(size=(54, 8))
    vectors = fv.SubwordVectors(words, matrix, None, min_n=2, max_n=3, bucket_count=50)
    path = write_set(tmp_path, "tea Teacup 9\ncups pots 3\n")
    expected = [vectors.similarity("tea", "teacup"), vectors.similarity("cups", "pots")]
    assert fv.evaluate_similarity(vectors, path).cosines == pytest.approx(expected, abs=1e-6)
    assert fv.evaluate_similarity(vectors, path, max_words=4).coverage == 0
    answer = vectors.most_similar(["tea", "cups"], ["teas"], topn=1)[0][0]
    text = f"teas tea cups {answer}\ntea teas cup cups\n"
    result = fv.evaluate_analogies(vectors, write_set(tmp_path, text))
    assert (result.score, result.coverage) == (1, 0.5)  # an answer must be a known word
