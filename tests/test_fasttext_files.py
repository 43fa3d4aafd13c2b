"""The fixtures are models that fasttext-community trained on random sentences of 14 words.

expected.json holds its vectors for known and unknown words, as means of its input rows: its
`get_word_vector`, unlike that of the original fastText, also scales them to unit length.
"""

import gzip
import heapq
import json
import struct
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import fastvec as fv
from fastvec.errors import DecodingError, FormatError, TruncatedFileError
from fastvec.formats.fasttext_binary import read_fasttext_file, write_fasttext_file
from fastvec.gensim.fasttext import load_facebook_model
from fastvec.kernels.huffman import build_fasttext_links, build_huffman_links
from tests.test_subword import make_subword_vectors
from tests.test_training_quality import draw_topic_rows
from tests.training import get_tree_path

FIXTURES = Path(__file__).parent / "fixtures" / "fasttext"
EXPECTED = json.loads((FIXTURES / "expected.json").read_bytes())
SKIPGRAM = (FIXTURES / "skipgram.bin").read_bytes()
OUTPUT_BYTES, INPUT_BYTES = 16 + 15 * 6 * 4, 16 + 75 * 6 * 4


@pytest.fixture
def load_bytes(tmp_path_factory):
    def load(data, **options):
        path = tmp_path_factory.mktemp("fasttext") / "model.bin"
        path.write_bytes(data)
        return fv.load_vectors(path, **options)

    return load


def assert_matches_fasttext(vectors, name="skipgram"):
    np.testing.assert_allclose(vectors[list(EXPECTED[name])], [*EXPECTED[name].values()], atol=1e-6)


@pytest.mark.parametrize("name", EXPECTED)
def test_known_and_unknown_words_match_fasttext(name):
    vectors = fv.load_vectors(FIXTURES / f"{name}.bin")
    assert_matches_fasttext(vectors, name)
    assert (len(vectors), vectors.counts[vectors.index["</s>"]]) == (15, 300)
    assert not vectors.input_matrix.flags.writeable  # memory-mapped


def test_compressed_file_and_layout_without_signature(load_bytes):
    assert_matches_fasttext(load_bytes(gzip.compress(SKIPGRAM)))
    inputs, outputs = SKIPGRAM[: -OUTPUT_BYTES - 1][-INPUT_BYTES:], SKIPGRAM[-OUTPUT_BYTES:]
    dictionary = SKIPGRAM[92 : -OUTPUT_BYTES - INPUT_BYTES - 2]
    assert_matches_fasttext(load_bytes(SKIPGRAM[8:84] + dictionary + inputs + outputs))


def test_limit_and_words_keep_ngrams(load_bytes):
    for options in ({"limit": 2}, {"words": ["où", "king"]}):
        vectors = load_bytes(SKIPGRAM, **options)
        vectors.refresh()
        assert len(vectors) == 2
        for word in [*vectors, "kings"]:
            np.testing.assert_allclose(vectors[word], EXPECTED["skipgram"][word], atol=1e-6)


@pytest.mark.parametrize("name", ["skipgram", "cbow-hierarchical"])
def test_rewritten_model_equals_the_file_of_fasttext(name, tmp_path):
    original = (FIXTURES / f"{name}.bin").read_bytes()
    with open(tmp_path / "copy.bin", "wb") as stream:
        write_fasttext_file(stream, read_fasttext_file(FIXTURES / f"{name}.bin"))
    assert (tmp_path / "copy.bin").read_bytes() == original


def test_model_has_settings_and_output_matrix():
    model = fv.load_model(FIXTURES / "skipgram.bin")
    assert_matches_fasttext(model.vectors)
    assert model.context_vectors.matrix.tobytes() == SKIPGRAM[16 - OUTPUT_BYTES :]
    assert [model.settings[name] for name in ("algorithm", "epochs", "max_n")] == ["skipgram", 2, 6]


@pytest.mark.parametrize(("name", "format"), [("out.fv", None), ("out.bin", "fasttext")])
def test_sparse_buckets_and_edited_rows_survive_saving(name, format, tmp_path):
    vectors = make_subword_vectors(bucket_ids=range(3, 190, 2))
    vectors.matrix[0] = 7
    vectors.save(tmp_path / name, format)
    loaded, words = fv.load_vectors(tmp_path / name), [*vectors, "kings", "한국"]
    np.testing.assert_allclose(loaded[words], vectors[words], atol=1e-5)
    assert (loaded.words, loaded.counts.tolist()) == (vectors.words, vectors.counts.tolist())


def test_plain_vectors_are_written_without_ngrams(tmp_path):
    fv.Vectors(["a", "new york"], [[1, 2], [3, 4]]).save(tmp_path / "out.bin", "fasttext")
    loaded = fv.load_vectors(tmp_path / "out.bin")
    assert (loaded["new york"].tolist(), loaded.has_vector("b")) == ([3, 4], False)
    with pytest.raises(fv.InputError, match="NUL"):
        fv.Vectors(["a\0"], [[1]]).save(tmp_path / "out.bin", "fasttext")
    assert fv.load_vectors(tmp_path / "out.bin").words == loaded.words


def test_undecodable_words_are_hashed_as_stored(load_bytes):
    data = SKIPGRAM.replace("café".encode(), "café".encode("latin-1"))
    with pytest.raises(DecodingError, match="encoding="):
        load_bytes(data)
    latin, escaped = (load_bytes(data, encoding="latin-1"), load_bytes(data, errors="replace"))
    latin.refresh()
    np.testing.assert_array_equal(latin["café"], escaped["caf\ufffd"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((FIXTURES / "quantized.ftz").read_bytes(), "quantized"),
        (SKIPGRAM[:52] + struct.pack("<2i", 2, 1) + SKIPGRAM[52:], "floret"),
        (SKIPGRAM[:4] + struct.pack("<i", 13) + SKIPGRAM[8:], "version 13"),
        (SKIPGRAM[:8] + struct.pack("<i", 5) + SKIPGRAM[12:], "shape"),
    ],
    ids=["quantized", "floret", "version", "shape"],
)
def test_unsupported_file_is_rejected_by_name(data, message, load_bytes):
    with pytest.raises(FormatError, match=message):
        load_bytes(data)


def test_truncated_file_is_rejected(load_bytes):
    for length in [*range(4, len(SKIPGRAM), 37), len(SKIPGRAM) - 1]:
        with pytest.raises(TruncatedFileError):
            load_bytes(SKIPGRAM[:length])


def train_hierarchical(**options):
    rows = draw_topic_rows(300, (400, 30), zipf_exponent=1).astype(str).tolist()
    options = {"negative": 0, "sample": 0, "dim": 16, "bucket_count": 500, "min_count": 1} | options
    return rows, fv.train_fasttext(rows, hierarchical=True, threads=1, **options)


def test_tree_equals_a_plain_construction_with_the_ties_of_fasttext():
    counts = np.sort(np.random.default_rng(0).integers(1, 9, 60))[::-1]
    # Among equal weights, inner nodes come first, oldest first, and then the last words.
    heap, paths = (
        [(count, 1, -word, [word]) for word, count in enumerate(counts)],
        defaultdict(list),
    )
    heapq.heapify(heap)
    for node in reversed(range(59)):
        children = heapq.heappop(heap), heapq.heappop(heap)
        for side, (*_, words) in enumerate(children):
            for word in words:
                paths[word].append((node, side))
        left, right = children
        heapq.heappush(heap, (left[0] + right[0], 0, -node, left[3] + right[3]))
    for links in (build_fasttext_links(counts), build_huffman_links(counts)):
        assert {word: list(get_tree_path(links, word)) for word in range(60)} == paths


def test_hierarchical_model_keeps_its_output_layer(tmp_path):
    rows, model = train_hierarchical()
    model.save(path := tmp_path / "model.bin", "fasttext")
    loaded = fv.load_model(path)
    for name in ("node_matrix", "tree_links"):
        np.testing.assert_array_equal(loaded.arrays[name], model.arrays[name])
    assert fv.held_out_loss(loaded, rows) == pytest.approx(fv.held_out_loss(model, rows), 0.01)
    np.testing.assert_array_equal(load_facebook_model(path).syn1, model.arrays["node_matrix"])


def test_nodes_of_another_tree_are_not_written(tmp_path):
    rows, model = train_hierarchical()
    grown = fv.continue_word2vec(model, [[*row, "new"] for row in rows[:50]], threads=1)
    with pytest.warns(fv.FastvecWarning, match="cannot hold"):
        grown.save(tmp_path / "model.bin", "fasttext")
    loaded = fv.load_model(tmp_path / "model.bin")
    assert not loaded.arrays["node_matrix"].any()
    np.testing.assert_allclose(loaded.vectors.matrix, grown.vectors.matrix, atol=1e-5)


def test_second_output_layer_is_reported(tmp_path):
    with pytest.warns(fv.FastvecWarning, match="one output layer"):
        train_hierarchical(negative=5)[1].save(tmp_path / "model.bin", "fasttext")
