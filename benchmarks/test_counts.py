"""Counting, PPMI, the SVD, GloVe and SGNS from counts, beside SciPy and Stanford's GloVe."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import svds
from threadpoolctl import threadpool_limits

import fastvec as fv
from benchmarks.options import score_vectors

WINDOW, DIM = 5, 100
STANFORD_EPOCHS = 2


@pytest.fixture(scope="module")
def corpus(corpus_path, threads):
    return fv.Corpus(corpus_path, threads=threads)


@pytest.fixture(scope="module")
def counts(corpus, threads):
    return fv.count_pairs(corpus, window=WINDOW, threads=threads)


@pytest.fixture(scope="module")
def matrix(counts, threads):
    return fv.ppmi(counts, smoothing=0.75, threads=threads)


@pytest.fixture(scope="module")
def tiny_counts():
    """Counts on which to compile the kernels before anything is timed."""
    return fv.PairCounts(np.random.default_rng(0).poisson(1, (200, 200)), range(200))


@pytest.fixture
def record_scores(request, benchmark):
    """Return a function that records the scores of vectors, if --evaluation is given."""

    def record_scores(vectors):
        if directory := request.config.getoption("evaluation"):
            benchmark.extra_info |= score_vectors(vectors, directory)

    return record_scores


@pytest.fixture
def run_stanford(request, tmp_path):
    """Run one of Stanford's programs in a scratch directory."""
    directory = request.config.getoption("glove") or pytest.skip("needs --glove")

    def run_program(command, source=os.devnull, target=os.devnull):
        program, *flags = command.split()
        with open(tmp_path / source, "rb") as stdin, open(tmp_path / target, "wb") as stdout:
            arguments = [directory.resolve() / program, "-verbose", "0", *flags]
            subprocess.run(arguments, stdin=stdin, stdout=stdout, cwd=tmp_path, check=True)

    return run_program


def count_with_scipy(ids, words):
    sentences, rows, columns = np.cumsum(ids < 0, dtype=np.int32), [], []
    for distance in range(1, WINDOW + 1):
        inside = (sentences[distance:] == sentences[:-distance]) & (ids[:-distance] >= 0)
        rows.append(ids[:-distance][inside])
        columns.append(ids[distance:][inside])
    cells = np.concatenate(rows), np.concatenate(columns)
    forward = sparse.coo_array((np.ones(len(cells[0]), np.int32), cells), (words, words)).tocsr()
    return forward + forward.T


def compute_ppmi_with_scipy(counts, marginals):
    """Start from any given marginals, as `ppmi` does from those that `PairCounts` holds."""
    word_sums, context_sums = marginals or (counts.sum(axis=1), counts.sum(axis=0))
    contexts = context_sums**0.75
    with np.errstate(divide="ignore"):
        ratios = counts.data * np.repeat(1 / word_sums, np.diff(counts.indptr))
        ratios *= (contexts.sum() / contexts)[counts.indices]
    values = np.maximum(np.log(ratios, dtype=np.float32), 0)
    matrix = sparse.csr_array((values, counts.indices.copy(), counts.indptr.copy()), counts.shape)
    matrix.eliminate_zeros()
    return matrix


def count_with_stanford(run_stanford, corpus_path):
    run_stanford("vocab_count -min-count 5", corpus_path.resolve(), "vocab")
    run_stanford(f"cooccur -vocab-file vocab -window-size {WINDOW}", corpus_path.resolve(), "pairs")


@pytest.mark.benchmark(group="counting from ids")
def test_count_ids_fastvec(benchmark, corpus, counts, threads):
    benchmark.pedantic(lambda: fv.count_pairs(corpus, window=WINDOW, threads=threads), rounds=5)


@pytest.mark.benchmark(group="counting from ids")
def test_count_ids_scipy(benchmark, corpus, counts):
    expected = benchmark.pedantic(count_with_scipy, (corpus.ids, len(corpus.vocab)))
    assert (expected != counts.matrix).nnz == 0


@pytest.mark.benchmark(group="counting from text")
def test_count_text_fastvec(benchmark, corpus_path, counts, threads):
    options = {"window": WINDOW, "weighting": "harmonic", "threads": threads}
    benchmark.pedantic(fv.count_pairs, (corpus_path,), options, rounds=3)


@pytest.mark.benchmark(group="counting from text")
def test_count_text_stanford(benchmark, corpus_path, run_stanford):
    benchmark.pedantic(count_with_stanford, (run_stanford, corpus_path))


@pytest.mark.parametrize("source", ["marginals", "matrix"])
def test_ppmi_fastvec(benchmark, counts, matrix, threads, source):
    benchmark.group = f"PPMI from the {source}"
    arguments = (counts if source == "marginals" else counts.matrix,)
    benchmark.pedantic(fv.ppmi, arguments, {"smoothing": 0.75, "threads": threads}, rounds=15)


@pytest.mark.parametrize("source", ["marginals", "matrix"])
def test_ppmi_scipy(benchmark, counts, matrix, source):
    benchmark.group = f"PPMI from the {source}"
    arguments = counts.matrix, counts.marginals if source == "marginals" else None
    expected = benchmark.pedantic(compute_ppmi_with_scipy, arguments, rounds=5)
    assert abs(expected - matrix).max() < 1e-5


@pytest.mark.parametrize("rank", [DIM, 300, 1000])
def test_svd_fastvec(benchmark, counts, matrix, tiny_counts, threads, record_scores, rank):
    benchmark.group = f"SVD of rank {rank}"
    fv.train_svd(tiny_counts, dim=2)
    rounds = 3 if rank == DIM else 1
    u, s, _ = benchmark.pedantic(
        fv.truncated_svd, (matrix, rank), {"threads": threads}, rounds=rounds
    )
    record_scores(fv.Vectors(counts.vocab.words, u * np.sqrt(s)))


@pytest.mark.parametrize("solver", ["arpack", "propack"])
@pytest.mark.parametrize("rank", [DIM, 300])
def test_svd_scipy(benchmark, counts, matrix, threads, record_scores, rank, solver):
    benchmark.group = f"SVD of rank {rank}"
    with threadpool_limits(threads):
        u, s, _ = benchmark.pedantic(svds, (matrix, rank), {"solver": solver, "random_state": 0})
    record_scores(fv.Vectors(counts.vocab.words, u * np.sqrt(s)))
    singular_values = fv.truncated_svd(matrix, rank, threads=threads)[1]
    benchmark.extra_info["difference"] = difference = np.abs(
        singular_values / np.sort(s)[::-1] - 1
    ).max()
    assert difference < 1e-4


@pytest.mark.benchmark(group="GloVe")
@pytest.mark.parametrize("epochs", [STANFORD_EPOCHS, 15])
def test_glove_fastvec(benchmark, corpus, tiny_counts, threads, record_scores, epochs):
    fv.train_glove(tiny_counts, epochs=1)
    counts = fv.count_pairs(corpus, window=WINDOW, weighting="harmonic", threads=threads)
    options = {"dim": DIM, "epochs": epochs, "x_max": 10, "threads": threads}
    record_scores(benchmark.pedantic(fv.train_glove, (counts,), options).combined_vectors)


@pytest.mark.benchmark(group="GloVe")
def test_glove_stanford(benchmark, corpus_path, run_stanford, threads):
    count_with_stanford(run_stanford, corpus_path)
    run_stanford("shuffle", "pairs", "shuffled")
    files = "-input-file shuffled -vocab-file vocab -save-file vectors -binary 1"
    settings = f"-vector-size {DIM} -iter {STANFORD_EPOCHS} -x-max 10 -threads {threads}"
    benchmark.pedantic(run_stanford, (f"glove {files} {settings}",))


@pytest.mark.benchmark(group="SGNS from counts")
def test_sgns_fastvec(benchmark, counts, tiny_counts, threads, record_scores):
    fv.train_word2vec(tiny_counts, epochs=1)
    record_scores(
        benchmark.pedantic(fv.train_word2vec, (counts,), {"dim": DIM, "threads": threads}).vectors
    )


def read_anonymous_bytes():
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.partition("RssAnon:")[2].split()[0])


def count_within_budget(path, threads, memory):
    """Return the seconds, the peak of anonymous memory and a digest of the matrix."""
    corpus, peaks, done = fv.Corpus(path, threads=threads), [0], threading.Event()
    fv.count_pairs(fv.Corpus([["a", "b"]], min_count=1))

    def monitor_memory():
        while not done.wait(0.01):
            peaks.append(read_anonymous_bytes())

    threading.Thread(target=monitor_memory, daemon=True).start()
    start = time.perf_counter()
    matrix = fv.count_pairs(corpus, window=10, threads=threads, memory=memory).matrix
    seconds = time.perf_counter() - start
    done.set()
    return (
        seconds,
        max(peaks),
        [zlib.crc32(a) for a in (matrix.indptr, matrix.indices, matrix.data)],
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.benchmark(group="counting within 500 MB")
def test_count_within_a_budget(benchmark, corpus_path, threads):
    def count_in_new_process(memory):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(count_within_budget, corpus_path, threads, memory).result()

    unlimited, limited = (
        count_in_new_process("1TB"),
        benchmark.pedantic(count_in_new_process, ("500MB",)),
    )
    for name, (seconds, peak, _) in {"unlimited": unlimited, "budget": limited}.items():
        benchmark.extra_info |= {f"{name}_seconds": seconds, f"{name}_anonymous_mb": peak / 1e6}
    assert limited[2] == unlimited[2]
    assert limited[1] < 500e6
