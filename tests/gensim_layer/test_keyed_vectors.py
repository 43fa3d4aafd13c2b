"""KeyedVectors, compared with gensim's recorded outputs."""

import copy
import gzip
from functools import partial

import numpy as np
import pytest

import fastvec as fv
from fastvec.gensim import KeyedVectors
from tests.gensim_layer import inputs
from tests.gensim_layer.inputs import KEYS, MATRIX
from tests.gensim_layer.record import load_recording
from tests.peer import inputs as peer_inputs
from tests.peer.reference import parse_word2vec

build_table = partial(inputs.build_table, KeyedVectors)


@pytest.mark.filterwarnings("ignore:keys without a vector")
@pytest.mark.parametrize("index", range(len(inputs.QUERIES)), ids=lambda i: inputs.QUERIES[i][0])
def test_queries_match_gensim(index):
    method, arguments, options = inputs.QUERIES[index]
    actual = inputs.flatten(getattr(build_table(), method)(*arguments, **options))
    expected = load_recording("queries")[index]
    assert actual == [x if isinstance(x, str) else pytest.approx(x, 1e-4, 1e-6) for x in expected]


def test_cosmul_applies_restrict_vocab():
    assert {key for key, _ in build_table().most_similar_cosmul("w0", restrict_vocab=3)} == {
        "w1",
        "w2",
    }


def test_evaluations_match_gensim(tmp_path):
    words, matrix, text = peer_inputs.make_analogy_grid()
    (analogies := tmp_path / "analogies").write_text(text)
    (pairs := tmp_path / "pairs").write_text(peer_inputs.make_similarity_set("wordsim"))
    grid, table = build_table(words, matrix), build_table(*peer_inputs.make_query_table())
    expected = load_recording("evaluations")
    for dummy in (False, True):
        score, sections = grid.evaluate_word_analogies(analogies, dummy4unknown=dummy)
        assert [score, peer_inputs.compute_digest(sections)] == expected["analogies"][dummy]
        actual = np.hstack(table.evaluate_word_pairs(pairs, dummy4unknown=dummy))
        assert actual == pytest.approx(expected["pairs"][dummy], abs=1e-3)
    analogies.write_text(text.replace("T", "t"))
    _, sections = grid.evaluate_word_analogies(
        analogies, 300, False, similarity_function="most_similar_cosmul"
    )
    assert sections[-1]["correct"]
    for a, b, c, answer in sections[-1]["correct"]:
        assert expected["cosmul"][f"{a} {b} {c}"] == answer


def test_to_vectors_shares_rows_and_core_functions_accept_the_table(tmp_path):
    table = build_table()
    assert table.to_vectors().matrix is table.vectors
    assert table.to_vectors().most_similar("w1") == table.most_similar("w1")
    (tmp_path / "pairs").write_text("w0 w1 1\nw0 w2 2\nw0 w3 3\nw0 x 4\n")
    expected = fv.evaluate_similarity(fv.Vectors(KEYS, MATRIX), tmp_path / "pairs")
    actual = fv.evaluate_similarity(table, tmp_path / "pairs")
    assert (actual.score, actual.coverage) == (expected.score, 0.75)


def test_deep_copy_has_independent_replaceable_vectors():
    original = build_table()
    original.most_similar("w0")
    changed = copy.deepcopy(original)
    changed.vectors = changed.get_normed_vectors()
    changed.fill_norms(force=True)
    changed.vectors[changed.key_to_index["w9"]] = changed["w0"]
    assert changed.norms == pytest.approx(1)
    assert changed.most_similar("w0")[0] == ("w9", pytest.approx(1))
    assert np.array_equal(original.vectors, MATRIX)


def test_adding_keeps_keys_rows_and_attributes_aligned():
    wv = KeyedVectors(2, count=3)
    assert [wv.add_vector(key, [1, n]) for n, key in enumerate("aba")] == [0, 1, 0]
    assert [key for key, _ in wv.most_similar(negative="a")] == ["b"]
    wv.add_vectors(["c", "a", "c"], [[1, 1], [2, 2], [3, 3]], {"tag": ["x", "y", "z"]})
    assert wv[["a", "c"]].tolist() == [[1, 0], [1, 1]]
    assert wv.get_vecattr("c", "tag") == "x"
    with pytest.raises(ValueError, match="shape"):
        wv.add_vectors(["d"], [[1, 2, 3]])
    assert wv.index_to_key == ["a", "b", "c"] and len(wv.vectors) == 3


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_saving_keeps_types_and_attributes(tmp_path, dtype):
    wv = KeyedVectors(2, dtype=dtype)
    wv.add_vectors([5, "5"], [[0.1, 300], [0.1, 300]], {"tag": ["x", "y"], "share": [0.5, 2]})
    wv.save(tmp_path / "v.kv")
    loaded = KeyedVectors.load(tmp_path / "v.kv")
    assert loaded.vectors.dtype == dtype and loaded.vectors.flags.writeable
    assert np.array_equal(loaded.vectors, wv.vectors)
    assert (loaded.get_vecattr("5", "tag"), loaded.get_vecattr(5, "share")) == ("y", 0.5)
    assert loaded.most_similar(5) == [("5", pytest.approx(1, abs=1e-3))]
    assert fv.load_vectors(tmp_path / "v.kv").words == [5, "5"]


@pytest.mark.parametrize("name", ["v", "v.gz"])
@pytest.mark.parametrize("binary", [False, True])
def test_file_written_in_parts_matches_gensim(tmp_path, binary, name):
    paths = tmp_path / name, tmp_path / "vocab"
    inputs.write_table_in_parts(KeyedVectors, paths, binary)
    content = gzip.decompress(paths[0].read_bytes()) if "gz" in name else paths[0].read_bytes()
    keys, matrix = parse_word2vec(content, binary)
    actual = [keys, peer_inputs.compute_digest(matrix), paths[1].read_text()]
    assert actual == load_recording("file_in_parts")
    loaded = KeyedVectors.load_word2vec_format(*paths, binary)
    assert loaded.index_to_key == KEYS[::-1] + [f"*{key}" for key in KEYS[::-1]]
    assert np.array_equal(loaded.vectors[40:], MATRIX[::-1])
    assert loaded.get_vecattr("*w7", "count") == 7


def test_text_loads_with_float_limit_and_float64_precision(tmp_path):
    (tmp_path / "v").write_text("2 2\ntea 0.1234567890123456 -0.5\n\t 1 2\n")
    loaded = KeyedVectors.load_word2vec_format(tmp_path / "v", limit=1e6, datatype=np.float64)
    assert loaded.index_to_key == ["tea", "\t"]
    assert loaded["tea"][0] == 0.1234567890123456


def test_placeholder_counts_are_not_saved_as_counts(tmp_path):
    build_table().save_word2vec_format(tmp_path / "v.txt")
    KeyedVectors.load_word2vec_format(tmp_path / "v.txt").save(tmp_path / "v.fv")
    assert fv.load_vectors(tmp_path / "v.fv").counts is None
    assert KeyedVectors.load(tmp_path / "v.fv").get_vecattr("w0", "count") == 40


def test_intersected_vectors_are_frozen_in_training(model, text, tmp_path):
    build_table(keys=["a0", "other"], matrix=np.ones((2, 12))).save_word2vec_format(tmp_path / "v")
    model.wv.intersect_word2vec_format(tmp_path / "v")
    before = model.wv["a1"].copy()
    model.train(text, total_examples=200, epochs=1)
    assert (model.wv["a0"] == 1).all() and (model.wv["a1"] != before).all()
    assert "other" not in model.wv


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.bool, np.float32, np.float64])
def test_norms_match_numpy_for_each_dtype(dtype):
    table = KeyedVectors(2, dtype=dtype)
    table.add_vectors(["a", "b"], np.array([[60, 80], [0, 1]]).astype(dtype))
    np.testing.assert_array_equal(table.norms, np.linalg.norm(table.vectors, axis=1), strict=True)
