"""Reading every kind of source."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import sqlite3
import tarfile
import unicodedata
import zipfile
from collections import Counter
from enum import Enum
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

import fastvec as fv
from fastvec.config import ReadConfig
from fastvec.corpus import chunks, raw, sequences
from fastvec.corpus.corpus import read_raw_corpus
from fastvec.corpus.documents import encode_documents, read_documents
from fastvec.corpus.sources import resolve_source
from fastvec.formats import native
from fastvec.runtime.resources import Resources

RELEASED = Path(__file__).parent / "fixtures" / "released-v1"

TEXT = "the caf\u00e9 is open\nthe shop is shut\n"
SENTENCES = [line.split() for line in TEXT.splitlines()]
SPECIAL_CHARACTERS = (
    "ab \t\r\n\x0b\x0c\x1c\x1f\x00\x85\xa0\u2028\u3000\ufeffe\u0301\u00e9\u1100\u1161\U0001f600"
)


def read_sentences(source, **options):
    return list(fv.Corpus(source, **{"min_count": 1, **options}).sentences())


def split_with_python(data):
    lines = (line.replace("\ufeff", "") for line in io.TextIOWrapper(io.BytesIO(data), "utf-8"))
    return [tokens for line in lines if (tokens := unicodedata.normalize("NFC", line).split())]


@pytest.mark.kernel
@settings(max_examples=200)
@given(
    st.text(SPECIAL_CHARACTERS) | st.text(), st.sampled_from([1, 2, 3, 7, 1000]), st.integers(1, 3)
)
def test_tokens_match_str_split(text, chunk, threads):
    data = f"{text} x".encode()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_BYTES", chunk)
        corpus = fv.Corpus(io.BytesIO(data), min_count=1, threads=threads, source_format="text")
    assert list(corpus.sentences()) == split_with_python(data)
    counts = Counter(token for sentence in split_with_python(data) for token in sentence)
    assert dict(zip(corpus.vocab.words, corpus.vocab.counts, strict=True)) == counts


@settings(max_examples=100)
@given(st.binary(max_size=60))
def test_arbitrary_bytes_match_python_or_raise(data):
    data += b" x"
    try:
        expected = split_with_python(data)
    except UnicodeDecodeError:
        with pytest.raises(fv.InputError, match="encoding="):
            read_sentences(io.BytesIO(data), source_format="text")
    else:
        assert read_sentences(io.BytesIO(data), source_format="text") == expected


def test_distinguish_words_with_common_suffix():
    words = [f"{number}-a-long-common-ending" for number in range(70_000)]
    assert read_sentences(io.StringIO(" ".join(words * 2)), threads=2) == [words * 2]


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", " \n\n\n").encode("utf-8-sig"),
        b"".join(line.encode("utf-8-sig") for line in TEXT.splitlines(keepends=True)),
        TEXT.replace(" ", "\xa0").strip().encode(),
        unicodedata.normalize("NFD", TEXT).encode(),
    ],
)
def test_saved_forms_give_the_same_ids(data):
    clean, saved = (fv.Corpus(io.BytesIO(text), min_count=1) for text in (TEXT.encode(), data))
    assert saved.vocab.words == clean.vocab.words
    assert saved.ids.tolist() == clean.ids.tolist()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "cp1252", "utf-8-sig"])
def test_other_encodings(encoding):
    assert read_sentences(io.BytesIO(TEXT.encode(encoding)), encoding=encoding) == SENTENCES


@pytest.mark.parametrize("errors", ["strict", "replace", "ignore"])
def test_file_without_byte_order_mark_is_never_skipped(tmp_path, errors):
    (tmp_path / "a.txt").write_bytes(TEXT.encode("utf-16"))
    (tmp_path / "b.txt").write_bytes(TEXT.encode("utf-16-le"))
    with pytest.raises(fv.InputError, match="encoding="):
        read_sentences(tmp_path, encoding="utf-16", errors=errors)


@pytest.mark.parametrize("chunk", [5, 1 << 20])
@pytest.mark.parametrize(("encoding", "invalid"), [("utf-8", b"\xe9"), ("cp1252", b"\x81")])
def test_decoding_error_names_file_line_and_option(tmp_path, monkeypatch, chunk, encoding, invalid):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", chunk)
    (tmp_path / "a.txt").write_bytes(b"fine\n" * 9)
    (tmp_path / "b.txt").write_bytes(b"one\r\n\rthree x\nfo" + invalid + b"ur\n" + invalid)
    with pytest.raises(fv.InputError, match=r"b\.txt, line 4: .*encoding="):
        read_sentences(tmp_path, encoding=encoding)


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_read_compressed_files_and_reject_truncated(tmp_path, suffix, module):
    path, data = tmp_path / f"text.{suffix}", module.compress(TEXT.encode())
    path.write_bytes(data)
    assert read_sentences(path) == SENTENCES
    for corrupt in (data[:-9], TEXT.encode()):
        path.write_bytes(corrupt)
        with pytest.raises(fv.InputError, match=f"text.{suffix} is corrupt"):
            read_sentences(path)


def test_read_directories_globs_lists_and_zips(tmp_path):
    directory = tmp_path / "data [old]::*"
    (directory / "more").mkdir(parents=True)
    files = [directory / "a.txt", directory / "more" / "b.txt"]
    with zipfile.ZipFile(tmp_path / "both.ZIP", "w") as archive:
        archive.writestr("__MACOSX/._a.txt", b"\xff")
        for file, line in zip(files, TEXT.splitlines(), strict=True):
            file.write_bytes(line.encode())  # no last line end
            archive.write(file, file.name)
    (directory / ".DS_Store").write_bytes(b"\xff")
    glob = str(tmp_path / "data*" / "**" / "*.txt")
    for source in (directory, files, map(str, files), glob, tmp_path / "both.ZIP"):
        assert read_sentences(source) == SENTENCES
    with pytest.raises(FileNotFoundError, match="missing"):
        read_sentences([files[0], "missing.txt"])


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("Hello, World! (It's 42.)", "hello world it s 42"),
        ("\u00abE\u0301T\u00c9\u00bb\u2014co\u00adop", "\u00e9t\u00e9 coop"),
        ("हिन्दी भाषा। தமிழ்", "हिन्दी भाषा தமிழ்"),
        ("ΟΔΟΣ; می\u200cخواهم،", "οδος می\u200cخواهم"),
        ("\u0130stanbul I\u0307stanbul", "istanbul istanbul"),
        ("ok \u2764\ufe0f 日本語。한국어", "ok 日本語 한국어"),
    ],
)
def test_prose(text, tokens):
    assert read_sentences(io.StringIO(text), prose=True) == [tokens.split()]
    assert read_sentences([text.split()], prose=True) == [tokens.split()]
    assert fv.tokenize(text, prose=True) == tokens.split()


def test_max_words_keeps_most_frequent():
    sentences = [[f"w{i:03}"] * (1 + i // 10) for i in range(300)]
    corpus = fv.Corpus(sentences, min_count=1, max_words=25)
    assert corpus.vocab.words == [f"w{i}" for a in (290, 280, 270) for i in range(a, a + 10)][:25]
    assert len(fv.Corpus(sentences, min_count=30).vocab) == 10
    assert corpus.tokens_read == sum(map(len, sentences))


def test_order_ties_by_word_with_integers_first():
    assert fv.Corpus([["b", 10, "a", 9, "z", "z"]], min_count=1).vocab.words == [
        "z",
        9,
        10,
        "a",
        "b",
    ]


def test_one_pass_iterables():
    assert read_sentences(map(str.split, TEXT.splitlines())) == SENTENCES
    assert read_sentences(iter(sentence) for sentence in SENTENCES) == SENTENCES
    rows = sqlite3.connect(":memory:").execute("values ('a', 'b'), ('c', 'd')")
    assert read_sentences(rows, threads=4, prose=True) == [["a", "b"], ["c", "d"]]


@pytest.mark.kernel
@settings(max_examples=200)
@given(
    st.lists(st.lists(st.text("ab", min_size=1, max_size=2), max_size=4), max_size=10),
    st.lists(st.text(SPECIAL_CHARACTERS + "\ud800", max_size=2) | st.integers(0, 2), max_size=3),
    st.integers(0, 10),
    st.integers(1, 12),
)
def test_tokenizer_keeps_the_tokens_of_lists(sentences, special_tokens, index, chunk_size):
    sentences = [*sentences[:index], special_tokens, *sentences[index:], ["a"]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sequences, "_MIN_TOKENIZED_COUNT", 1)
        patch.setattr(sequences, "CHUNK_TOKENS", chunk_size)
        assert read_sentences(sentences) == [tokens for tokens in sentences if tokens]
        words = sequences.read_sequences(sentences, Resources()).words
    assert words == list(dict.fromkeys(token for tokens in sentences for token in tokens))


@pytest.mark.parametrize("length", [1, 20_000])
def test_string_enum_member_is_its_value(length):
    color = Enum("Color", {"RED": "red"}, type=str)
    assert fv.Corpus([[color.RED] * length], min_count=1).vocab.words == ["red"]


def test_token_lists_are_not_normalized():
    assert read_sentences([["new york", 7, "7", ""]]) == [["new york", 7, "7", ""]]


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "uint64"])
def test_integer_arrays(dtype):
    top = int(np.iinfo(dtype).max)
    for rows in ([[10, 20, 30], [30, 20, 20]], [[top, 0, 1], [np.iinfo(dtype).min, 1, top]]):
        walks = np.array(rows, dtype)
        assert read_sentences(walks) == read_sentences(np.asfortranarray(walks)) == walks.tolist()
        assert read_sentences([walks[0], walks[1, :2]]) == [
            walks[0].tolist(),
            walks[1, :2].tolist(),
        ]


def test_iterator_exception_propagates():
    def generate_sentences():
        yield ["a", "b"]
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fv.train_word2vec(generate_sentences())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (["ab cd", "ef"], r"line\.split\(\)"),
        ([["ab"], "cd ef"], r"line\.split\(\)"),
        (["word " * 1000], r"line\.split\(\)"),
        (["see nope://this page"], r"line\.split\(\)"),
        ([{"text": "ab cd", "id": 1}] * 9, "not the mapping"),
        (io.BytesIO((TEXT.replace("\u00e9", "e") * 9).encode("utf-16-le")), "utf-16-le"),
        (io.BytesIO(gzip.compress(TEXT.encode())), "unpack it"),
        ([1, 2, 3], r"\[tokens\]"),
        ([[1.5]], "float"),
        ([[["a"]]], "list"),
        (np.ones((2, 2)), "float"),
        (np.ones((2, 2, 2), int), "each row"),
        ([], "no tokens"),
        (io.BytesIO(b" \n"), "no tokens"),
        ([["a", "b"]], "min_count=5"),
        (None, "NoneType"),
        (["hot", "tea"], r"\[tokens\]"),
        (scipy.sparse.csr_array(np.eye(9, dtype=int)), "PairCounts"),
        (io.BytesIO(b"a b\n" * 999 + b"\0"), "NUL bytes"),
        (io.BytesIO(b'{"text": "a b"}\n' * 9), "column="),
    ],
)
def test_reject_invalid_sources(source, message):
    with pytest.raises(fv.InputError, match=message):
        fv.Corpus(source)


def test_reject_unbounded_token():
    class InfiniteStream:
        def read(self, size):
            return b"x" * size

    with pytest.raises(fv.InputError, match="without a space"):
        fv.Corpus(InfiniteStream())


def test_ids_spill_to_anonymous_file(tmp_path):
    text = TEXT * 2000
    small = fv.Corpus(io.StringIO(text), memory="1kB", scratch=tmp_path)
    assert small.ids.tolist() == fv.Corpus(io.StringIO(text)).ids.tolist()
    assert pickle.loads(pickle.dumps(small)).ids.tolist() == small.ids.tolist()
    assert os.listdir(tmp_path) == []


def test_load_saved_corpus_with_higher_min_count(tmp_path):
    path = tmp_path / "corpus.fv"
    fv.Corpus(SENTENCES * 2, min_count=2).save(path)
    assert list(fv.Corpus(path).sentences()) == SENTENCES * 2
    assert read_sentences(path, min_count=3) == [["the", "is"]] * 4
    with pytest.raises(fv.InputError, match="needs the text"):
        read_sentences(path, min_count=1)


def test_reject_tar_archive(tmp_path):
    with tarfile.open(tmp_path / "text.tar.gz", "w:gz") as archive:
        archive.add(__file__, "text")
    with pytest.raises(fv.InputError, match="tar archive"):
        read_sentences(tmp_path / "text.tar.gz")


@pytest.mark.parametrize("load", [read_sentences, fv.load_vectors])
@pytest.mark.parametrize(
    ("offset", "value", "message"), [(8, 1, "password"), (10, 9, "compression method")]
)
def test_report_encrypted_or_deflate64_zip(tmp_path, load, offset, value, message):
    fv.Vectors(["a"], [[1, 2]]).save(path := tmp_path / "a.txt.zip")
    data = bytearray(path.read_bytes())
    data[data.index(b"PK\x01\x02") + offset] = value
    path.write_bytes(data)
    with pytest.raises(fv.InputError, match=f"a.txt.zip: .*{message}"):
        load(path)


@pytest.mark.parametrize("pickled", [False, True])
def test_corpus_is_immutable(pickled):
    corpus = fv.Corpus(SENTENCES, min_count=1)
    corpus = pickle.loads(pickle.dumps(corpus)) if pickled else corpus
    names = ("ids", "vocab", "prose", "tokenization", "min_count", "tokens_read", "remote")
    for owner, name in (*((corpus, name) for name in names), (corpus.vocab, "counts")):
        with pytest.raises(AttributeError):
            setattr(owner, name, getattr(owner, name))
    assert not corpus.ids.flags.writeable and not corpus.vocab.counts.flags.writeable
    assert not corpus.sentence_indices.flags.writeable
    with pytest.raises(TypeError):
        corpus.tokenization["prose"] = True
    with pytest.raises((TypeError, AttributeError, fv.InputError)):
        corpus.vocab.words.remove("the")
    assert list(fv.Corpus(corpus, max_words=2).sentences()) == [["the", "is"]] * 2


@pytest.mark.parametrize(
    ("encoding", "errors", "expected"),
    [("utf-8", "replace", "f\ufffdr"), ("utf-8", "ignore", "fr"), ("cp1252", "ignore", "fr")],
)
def test_errors_reads_directory_with_undecodable_file(tmp_path, encoding, errors, expected):
    (tmp_path / "a.txt").write_bytes(b"hot tea\n")
    (tmp_path / "b.txt").write_bytes(b"f\x81r tea\n")
    found = read_sentences(tmp_path, encoding=encoding, errors=errors)
    assert found == [["hot", "tea"], [expected, "tea"]]


@pytest.mark.kernel
@settings(max_examples=100)
@given(
    st.lists(st.lists(st.sampled_from("aaabbcde"), max_size=4), max_size=12),
    st.sampled_from([1, 3, 1000]),
    st.sampled_from([None, 40]),
    st.booleans(),
)
def test_sentence_indices_include_empty_sentences(sentences, chunk_size, memory, is_text):
    sentences = [*sentences, ["a"] * 3, []]
    text = io.StringIO("".join(" ".join(tokens) + "\n" for tokens in sentences))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chunks, "CHUNK_BYTES", chunk_size)
        patch.setattr(raw, "CHUNK_TOKENS", chunk_size)
        first = fv.Corpus(text if is_text else sentences, min_count=2, threads=2, memory=memory)
        for corpus in (first, fv.Corpus(first, min_count=3), first.with_words(["z", "b"])):
            kept = ([word for word in tokens if word in corpus.vocab] for tokens in sentences)
            kept = ([word for word in tokens if word in first.vocab] for tokens in kept)
            found = zip(corpus.sentence_indices.tolist(), corpus.sentences(), strict=True)
            assert list(found) == [(index, tokens) for index, tokens in enumerate(kept) if tokens]
            assert corpus.sentences_read == len(sentences)
            assert corpus.tokens_read == sum(map(len, sentences))


def test_save_keeps_sentence_indices_and_tokenization(tmp_path):
    fv.Corpus.from_texts(["", "Tea!", None, "tea"], prose=True, min_count=1).save(tmp_path / "c.fv")
    corpus = fv.Corpus(tmp_path / "c.fv")
    assert corpus.sentence_indices.tolist() == [1, 3]
    assert corpus.tokenization == {"prose": True}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"ids": np.array([0, 2, -1], np.int32)}, "outside its vocabulary"),
        ({"counts": np.array([1, 0])}, "do not match its counts"),
        ({"sentence_indices": np.array([2])}, "sentence indices"),
    ],
)
def test_reject_inconsistent_saved_corpus(tmp_path, fields, message):
    fv.Corpus([["a", "b"], []], min_count=1).save(path := tmp_path / "corpus.fv")
    with native.load(path, "corpus") as contents:
        fields = contents.record | contents.arrays | fields
    native.save(tmp_path / "invalid.fv", native.Contents.from_fields("corpus", **fields))
    with pytest.raises(fv.InputError, match=message):
        fv.Corpus(tmp_path / "invalid.fv")


def test_released_corpus_has_indices_unless_sentences_were_dropped():
    expected = fv.Corpus(RELEASED / "corpus.txt")
    pickled = pickle.loads((RELEASED / "corpus.pickle").read_bytes())
    for corpus in (fv.Corpus(RELEASED / "corpus.fv"), pickled):
        assert corpus.vocab.words == expected.vocab.words
        assert corpus.ids.tolist() == expected.ids.tolist()
        assert corpus.sentence_indices.tolist() == list(range(200))
    vars(pickled)["sentences_read"] += 1
    with pytest.raises(fv.InputError, match="read the source again"):
        _ = fv.Corpus(pickled, max_words=3).sentence_indices


def test_resolve_source_once(tmp_path):
    (tmp_path / "a.txt").write_text(TEXT, "utf-8")
    (tmp_path / "a.csv").touch()
    corpus = fv.Corpus(resolve_source(resolve_source(iter(SENTENCES))), min_count=1)
    assert list(corpus.sentences()) == SENTENCES
    corpus.save(tmp_path / "corpus.fv")
    (counts := fv.count_pairs(corpus)).save(tmp_path / "counts.fv")
    paths = [tmp_path / name for name in ("a.txt", "a.csv", "corpus.fv", "counts.fv")]
    kinds = [resolve_source(source).kind for source in (*paths, corpus, counts, SENTENCES)]
    assert kinds == ["text", "table", "corpus", "counts", "corpus", "counts", "sequences"]
    with pytest.raises(fv.InputError, match="pair counts"):
        fv.Corpus(counts)


def test_raw_corpus_is_reusable_under_any_vocabulary():
    source = read_raw_corpus(io.StringIO("a b a\n\nc\n"), ReadConfig(), Resources())
    for words, counts, ids in (
        (["z", "a"], [0, 2], [1, 1, -1]),
        ([], [], []),
        (["c"], [1], [0, -1]),
    ):
        corpus = fv.Corpus.from_raw(source, fv.Vocab(words), Resources())
        assert (corpus.vocab.counts.tolist(), corpus.ids.tolist()) == (counts, ids)
    assert corpus.sentence_indices.tolist() == [2]


@pytest.mark.parametrize("join_lines", [False, True])
def test_split_long_sentences_without_normalization(monkeypatch, join_lines):
    monkeypatch.setattr(raw, "CHUNK_TOKENS", 3)
    text = "a b c d e\u0301\n\nf\xa0g\nh i j k\n"
    source = read_raw_corpus(io.StringIO(text), ReadConfig(), Resources(), normalize=False)
    source = source.split_sentences(2, Resources(), join_lines=join_lines)
    lines = [text.split()] if join_lines else map(str.split, text.splitlines())
    expected = [tokens[i : i + 2] for tokens in lines for i in range(0, len(tokens), 2)]
    assert (
        list(fv.Corpus.from_raw(source, fv.Vocab(source.words), Resources()).sentences())
        == expected
    )
    assert source.sentence_count == len(expected)


@settings(max_examples=100)
@given(st.lists(st.text(SPECIAL_CHARACTERS + "A\u03a3.'\u0130") | st.text()), st.booleans())
def test_tokenize_matches_from_texts(texts, prose):
    corpus = fv.Corpus.from_texts([*texts, "x"], prose=prose, min_count=1)
    expected = {i: fv.tokenize(text, prose=prose) for i, text in enumerate([*texts, "x"])}
    found = dict(zip(corpus.sentence_indices.tolist(), corpus.sentences(), strict=True))
    assert found == {index: tokens for index, tokens in expected.items() if tokens}


@pytest.mark.parametrize(
    ("texts", "message"), [("one text", "one string"), ([["a"]], "document 0"), (5, "int")]
)
def test_from_texts_rejects_other_types(texts, message):
    with pytest.raises(fv.InputError, match=message):
        fv.Corpus.from_texts(texts)


@pytest.mark.parametrize(
    "documents",
    [
        [None, "Hot\ntea!", "cold", float("nan"), "tea"],
        [None, ["Hot", "tea!"], ["cold"], [], ("tea",)],
        fv.Corpus.from_texts(["", "hot tea", "cold", "", "tea"], prose=True, min_count=1),
    ],
)
def test_encode_documents_keeps_every_row(documents):
    source = read_documents(documents, {"prose": True}, Resources())
    new_ids = fv.Vocab(["tea", "hot"]).find_indices(source.words)
    indptr, ids = encode_documents(source, new_ids, Resources())
    assert (indptr.tolist(), ids.tolist()) == ([0, 0, 2, 2, 2, 3], [1, 0, 0])


def test_unknown_keyword_suggests_setting():
    with pytest.raises(TypeError, match="did you mean column"):
        fv.Corpus(SENTENCES, columns="text")
