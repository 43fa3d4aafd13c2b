"""Queries, evaluation and files beside gensim, on --vectors or on --rows generated rows of 300.

The tests with a shape in their name generate a table of that shape.
"""

import subprocess
import sys
import time

import numpy as np
import pytest

import fastvec as fv
from benchmarks.options import ANALOGY_FILE
from fastvec.gensim import KeyedVectors

TEXT_ROWS = 100_000  # gensim takes minutes for a million
ANALOGY_WORDS = 300_000  # gensim's default
SHAPES = [f"{rows}x{dim}" for rows in (100, 1000, 5000, 20_000, 70_000) for dim in (50, 100, 300)]
LARGE_SHAPES = ["1000000x50", "1000000x100", "1000000x300"]
METHOD_CALLS = [
    "most_similar(words[:2], words[2:3])",
    "most_similar(words[0], topn=None)",
    "most_similar_cosmul(words[:2], words[2:3])",
    "similarity(words[0], words[1])",
    "n_similarity(words[:10], words[10:20])",
    "get_mean_vector(words[:20])",
    "doesnt_match(words[:4])",
    "distances(words[0])",
    "rank(words[0], words[1])",
    "closer_than(words[0], words[1])",
    "wmdistance(words[:20], words[20:40])",
    "wmdistance(words[:300], words[300:600])",
]

# Prints the growth of a new process's peak memory, divided by the size of the matrix and its keys.
MEASURE_PEAK = """
import re, sys

def read_status(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

library, format, path = sys.argv[1:]
if library == "fastvec":
    from fastvec import load_vectors
    load_vectors(path, limit=1)
    before = read_status("VmRSS")
    table = load_vectors(path)
    matrix, words, index = table.matrix, table.words, table.index
else:
    from gensim.models import KeyedVectors
    before = read_status("VmRSS")
    table = KeyedVectors.load_word2vec_format(path, binary=format == "binary")
    matrix, words, index = table.vectors, table.index_to_key, table.key_to_index
peak = read_status("VmHWM") - before
print(peak / (matrix.nbytes + sum(map(sys.getsizeof, [words, index, *words, *index.values()]))))
"""
BUILD_PEER_TABLE = """
table = KeyedVectors(0)
table.vectors = np.load(path)
table.vector_size, table.index_to_key = table.vectors.shape[1], words
table.key_to_index = {word: index for index, word in enumerate(words)}
table.expandos["count"] = np.arange(len(words), 0, -1)
table.fill_norms()
"""


@pytest.fixture(scope="module")
def analogy_lines(request):
    """The Google set if --evaluation is given, and otherwise as many random questions."""
    if directory := request.config.getoption("evaluation"):
        return (directory / ANALOGY_FILE).read_text().splitlines()
    words = np.char.add("q", np.random.default_rng(0).integers(900, size=(19_544, 4)).astype(str))
    return [": random", *map(" ".join, words)]


@pytest.fixture(scope="module")
def vectors(request, analogy_lines):
    if path := request.config.getoption("vectors"):
        return fv.load_vectors(path)
    row_count = request.config.getoption("rows")
    words = sorted(set(" ".join(analogy_lines).lower().split()))[:row_count]
    words += [f"w{row}" for row in range(len(words), row_count)]
    return generate_vectors(f"{row_count}x300", words)


def generate_vectors(shape, words=None):
    row_count, dim = map(int, shape.split("x"))
    matrix = np.random.default_rng(0).random((row_count, dim), np.float32)
    matrix -= 0.5
    return fv.Vectors(words or [f"w{row}" for row in range(row_count)], matrix)


@pytest.fixture(scope="module")
def shaped_vectors(request):
    """A generated table of the shape in the test's parameters, or for "given" `vectors`."""
    shape = request.param
    return request.getfixturevalue("vectors") if shape == "given" else generate_vectors(shape)


def build_keyed_vectors(vectors):
    table = KeyedVectors(vectors.dim)
    table.vectors, table.index_to_key = vectors.matrix, vectors.words
    table.key_to_index = dict(vectors.index)
    return table


@pytest.fixture(params=["fastvec", "gensim"])
def library(request):
    return request.param


@pytest.fixture
def time_library(request, benchmark, library, tmp_path):
    """Return a function that times `function` in fastvec, or `peer_code` on `table` in gensim."""

    def time_library(vectors, function, peer_code, rounds=1, **variables):
        if library != "gensim":
            return benchmark.pedantic(function, rounds=2 * rounds, warmup_rounds=1)
        run_in_peer, path = request.getfixturevalue("run_in_peer"), tmp_path / "matrix.npy"
        np.save(path, vectors.matrix)
        run_in_peer(BUILD_PEER_TABLE, path=path, words=vectors.words)
        path.unlink()
        result = benchmark.pedantic(run_in_peer, [peer_code], variables, rounds=rounds)
        time.sleep(0.2)  # until the peer's BLAS threads stop spinning
        return result

    return time_library


@pytest.fixture(scope="module", params=["binary", "text"])
def vector_file(request, vectors, tmp_path_factory):
    """A format, the vectors that are timed in it, and their file."""
    format, path = request.param, tmp_path_factory.mktemp("saved") / "vectors"
    rows = slice(TEXT_ROWS if format == "text" else None)
    vectors = fv.Vectors(vectors.words[rows], vectors.matrix[rows])
    vectors.save(path, format)
    yield format, vectors, path
    path.unlink()


@pytest.mark.parametrize("library", ["fastvec", "fastvec.gensim", "gensim"])
@pytest.mark.parametrize("shaped_vectors", ["given", *SHAPES, *LARGE_SHAPES], indirect=True)
def test_single_queries(benchmark, time_library, library, shaped_vectors):
    vectors, count = shaped_vectors, 100 if len(shaped_vectors) < 100_000 else 5
    benchmark.group = f"{count} single queries in {len(vectors)} x {vectors.dim}"
    table = build_keyed_vectors(vectors) if library == "fastvec.gensim" else vectors
    result_count = time_library(
        vectors,
        lambda: sum(len(table.most_similar(word)) for word in vectors.words[:count]),
        f"result = sum(len(table.most_similar(word)) for word in words[:{count}])",
        rounds=3,
    )
    assert result_count == 10 * count


@pytest.mark.parametrize("shaped_vectors", ["given", *SHAPES], indirect=True)
def test_batch_of_queries(benchmark, time_library, shaped_vectors):
    vectors = shaped_vectors
    benchmark.group = f"1,000 queries in {len(vectors)} x {vectors.dim}"
    queries = np.random.default_rng(0).choice(vectors.words, 1000).tolist()
    result_count = time_library(
        vectors,
        lambda: len(vectors.neighbors(queries)[0]),
        "result = len([table.most_similar(word) for word in queries])",
        rounds=3 if vectors.matrix.size < 1e7 else 1,
        queries=queries,
    )
    assert result_count == 1000


@pytest.mark.parametrize("call", METHOD_CALLS)
def test_gensim_method(request, benchmark, time_library, library, vectors, call):
    if library == "gensim" and call.startswith("wmdistance"):
        code = "from importlib.util import find_spec; result = bool(find_spec('ot'))"
        if not request.getfixturevalue("run_in_peer")(code):
            pytest.skip("gensim's wmdistance needs POT")
    count = 2 if "300" in call else 100
    benchmark.group, code = f"{count} x {call}", f"for _ in range({count}): table.{call}"
    variables = {"table": build_keyed_vectors(vectors), "words": vectors.words}
    time_library(vectors, lambda: exec(code, variables), code, rounds=3)


@pytest.mark.benchmark(group="analogies")
def test_analogies(benchmark, time_library, vectors, analogy_lines, tmp_path):
    # gensim reads the whole table for each question, so a large table gets every fifth question.
    step, path = 5 if vectors.matrix[:ANALOGY_WORDS].size > 20e6 else 1, tmp_path / "questions.txt"
    lines = [line for n, line in enumerate(analogy_lines) if line[0] == ":" or n % step == 0]
    path.write_text("\n".join(lines))
    benchmark.extra_info["score"] = time_library(
        vectors,
        lambda: fv.evaluate_analogies(vectors, path, max_words=ANALOGY_WORDS).score,
        f"result = table.evaluate_word_analogies(path, restrict_vocab={ANALOGY_WORDS})[0]",
        path=path,
    )


def test_save(benchmark, time_library, vector_file, tmp_path):
    (format, vectors, _), path = vector_file, tmp_path / "vectors"
    benchmark.group = f"save {format}"
    peer_code = f"table.save_word2vec_format(path, binary={format == 'binary'})"
    time_library(vectors, lambda: vectors.save(path, format), peer_code, path=path)
    path.unlink()


def test_load(request, benchmark, time_library, library, vector_file):
    format, vectors, path = vector_file
    benchmark.group = f"load {format}"
    row_count = time_library(
        vectors,
        lambda: len(fv.load_vectors(path)),
        f"result = len(KeyedVectors.load_word2vec_format(path, binary={format == 'binary'}))",
        path=path,
    )
    assert row_count == len(vectors)
    if sys.platform == "linux":
        python = sys.executable if library == "fastvec" else request.getfixturevalue("peer_python")
        peak = subprocess.check_output([python, "-c", MEASURE_PEAK, library, format, path])
        benchmark.extra_info["peak memory over matrix and keys"] = float(peak)
