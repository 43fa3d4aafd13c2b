import multiprocessing
import os
import pickle
import platform
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import fastvec as fv
from fastvec.kernels import quantization, screening
from fastvec.vectors import dense_search, scan, search, terms
from fastvec.vectors.table import as_vectors
from tests.peer import inputs, load_recording
from tests.subprocesses import run_python

pytestmark = pytest.mark.kernel


def make_random_vectors(rows=300, dim=21, seed=0):
    matrix = np.random.default_rng(seed).standard_normal((rows, dim), np.float32)
    return fv.Vectors([f"w{row}" for row in range(rows)], matrix)


def compute_reference_cosines(matrix):
    units = matrix / np.linalg.norm(matrix.astype(float), axis=1, keepdims=True)
    return units @ units.T


def assert_rankings_equal(actual, expected):
    assert [word for word, _ in actual] == [word for word, _ in expected]
    np.testing.assert_allclose(
        [s for _, s in actual], [s for _, s in expected], rtol=2e-5, atol=1e-6
    )


def test_queries_agree_with_gensim():
    vectors = fv.Vectors(*inputs.make_query_table())
    recordings = load_recording("queries")
    for (a, b, c, d), expected in zip(inputs.make_query_words(), recordings, strict=True):
        assert vectors.similarity(a, b) == pytest.approx(expected["similarity"], abs=1e-6)
        assert_rankings_equal(vectors.most_similar(a), expected["by_word"])
        assert_rankings_equal(vectors.most_similar(vectors[a]), expected["by_vector"])
        for method in ("3cosadd", "3cosmul"):
            assert_rankings_equal(
                vectors.most_similar([a, b], [c], method=method), expected[method]
            )
        assert vectors.odd_one_out([a, b, c, d]) == expected["odd_one_out"]
        for unit in (False, True):
            mean = vectors.mean_vector([a, "no such", b, b], unit=unit)
            np.testing.assert_allclose(mean, expected["means"][unit], atol=1e-6)


@given(st.integers(2, 200), st.integers(1, 70), st.integers(1, 12), st.integers(1, 250))
def test_neighbors_match_full_sort_without_reading_padding(rows, dim, queries, topn):
    padded = np.full((rows, dim + 3), np.nan, np.float32)
    padded[:, 1 : dim + 1] = make_random_vectors(rows, dim).matrix
    vectors = fv.Vectors(range(rows), padded[:, 1 : dim + 1])
    query_rows = list(range(rows))[:queries]
    cosines = compute_reference_cosines(vectors.matrix)[query_rows]
    np.fill_diagonal(cosines, -2)
    found, scores = vectors.neighbors(query_rows, topn)
    np.testing.assert_allclose(scores, -np.sort(-cosines)[:, : min(topn, rows - 1)], atol=1e-6)
    np.testing.assert_allclose(np.take_along_axis(cosines, found, 1), scores, atol=1e-6)


def test_results_are_independent_of_block_sizes(monkeypatch):
    vectors = make_random_vectors()
    batch, single = vectors.neighbors(vectors.words)[0], vectors.most_similar("w1")
    for name in (
        "_PRODUCT_BLOCK_FLOATS",
        "_SCAN_BLOCK_ROWS",
        "_MAX_SCAN_PRODUCTS",
        "_MIN_PRODUCT_ROWS",
    ):
        monkeypatch.setattr(dense_search, name, 100)
    monkeypatch.setattr(search, "_MAX_BATCH_QUERIES", 37)
    np.testing.assert_array_equal(vectors.neighbors(vectors.words)[0], batch)
    assert vectors.most_similar("w1") == single
    np.testing.assert_allclose(
        vectors.cosines("w1"), compute_reference_cosines(vectors.matrix)[1], atol=1e-6
    )


def test_candidates_and_raw_queries():
    vectors = make_random_vectors()
    rows, _ = vectors.neighbors(["w1", "w2"], candidates=["w9", "w1", "w5", "w9"])
    assert rows.shape == (2, 2)
    assert set(rows[0]) == {5, 9}
    assert {word for word, _ in vectors.most_similar("w1", candidates=["w1", "w7"])} == {"w7"}
    assert vectors.neighbors(vectors.matrix[:8], 1)[0].ravel().tolist() == list(range(8))
    assert vectors.neighbors([])[0].shape == (0, 10)
    assert vectors.neighbors(["w1"], candidates=[])[0].shape == (1, 0)
    assert vectors.most_similar("w1", topn=0) == vectors.most_similar("w1", candidates=[]) == []


def test_ties_resolve_to_lower_row():
    vectors = fv.Vectors(range(100), np.repeat([[1, 1], [1, 0]], 50, axis=0))
    assert [word for word, _ in vectors.most_similar(99, topn=52)] == [*range(50, 99), 0, 1, 2]


@given(
    st.lists(st.integers(-3, 3), min_size=1, max_size=80), st.integers(1, 80), st.integers(0, 80)
)
def test_select_top_k_matches_a_stable_sort_for_any_blocks(values, topn, split):
    block, topn = np.array([values], np.float32), min(topn, len(values))
    blocks = iter([(0, block[:, :split].copy()), (split, block[:, split:].copy())])
    (columns,), (scores,) = search.select_top_k(blocks, 1, topn)
    assert columns.tolist() == np.argsort(-block[0], kind="stable")[:topn].tolist()
    assert scores.tolist() == sorted(values, reverse=True)[:topn]


def test_integer_keys_are_never_row_numbers():
    vectors = fv.Vectors(np.array([10, 20, 0]), [[1, 0], [1, 1], [0, 1]])
    assert vectors[0].tolist() == [0, 1]
    assert vectors.most_similar(np.int64(10), topn=1)[0][0] == 20
    assert vectors.neighbors(np.array([10, 0]), 1)[0].tolist() == [[1], [1]]
    with pytest.raises(KeyError):
        vectors[1]


def test_queries_follow_writes_to_a_shared_matrix():
    padded = np.zeros((300, 32), np.float32)
    padded[:, :21] = make_random_vectors().matrix
    vectors = fv.Vectors(make_random_vectors().words, padded[:, :21])
    vectors.most_similar("w0")
    padded[5] = 7 * padded[0]
    assert vectors.most_similar("w0")[0] == ("w5", pytest.approx(1))
    vectors["w0"][:] = 0
    assert vectors["w0"].any()


def test_query_does_not_copy_matrix():
    vectors = make_random_vectors(40_000, 200)
    for traced in (False, True):  # the first round compiles
        if traced:
            tracemalloc.start()
        vectors.most_similar("w0"), vectors.neighbors(vectors.words[:50])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < vectors.matrix.nbytes / 4


@pytest.mark.parametrize("queries", [1, 6])
def test_zero_huge_tiny_and_nan_rows(queries, monkeypatch):
    monkeypatch.setattr(dense_search, "_MAX_SCAN_PRODUCTS", 0)
    matrix = [[1, 0], [0, 0], [3e30, 4e30], [4e-30, 3e-30], [np.nan, 1], [np.inf, 1]]
    vectors = fv.Vectors(["a", "zero", "huge", "tiny", "nan", "inf"], matrix)
    rows, scores = vectors.neighbors(["a"] * queries, 3)
    assert rows[0].tolist() == [3, 2, 1]
    np.testing.assert_allclose(scores[0], [0.8, 0.6, 0], atol=1e-6)
    assert vectors.similarity("zero", "a") == 0
    with pytest.warns(fv.FastvecWarning, match="is zero"):
        assert vectors.most_similar("zero") == [("a", 0), ("huge", 0), ("tiny", 0)]
    assert vectors.mean_vector(["zero", "other"], unit=True).tolist() == [0, 0]
    with pytest.raises(fv.InputError, match="'nan' holds NaN"):
        vectors.most_similar("nan")
    assert vectors.similarity("huge", "tiny") == pytest.approx(0.96)
    for word in ("nan", "inf"):
        with pytest.raises(fv.InputError, match=f"'{word}' holds NaN"):
            vectors.similarity("zero", word)


def test_unknown_word_suggests_close_matches():
    vectors = fv.Vectors(["king", "queen", "new_york", 12], np.eye(4))
    for query, suggestion in [
        ("qeen", "queen"),
        ("KING", "king"),
        ("new york", "new_york"),
        ("12", 12),
    ]:
        with pytest.raises(KeyError, match=f"did you mean {suggestion!r}") as caught:
            vectors.most_similar(query)
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda v: fv.Vectors(["a", "a"], np.eye(2)), "'a' is listed twice"),
        (lambda v: fv.Vectors(["a"], np.eye(2)), "one row for each word"),
        (lambda v: fv.Vectors(["a"], [1.0]), "one row for each word"),
        (lambda v: fv.Vectors(["a"], [["x"]]), "array of numbers"),
        (lambda v: fv.Vectors(["a", "b"], [[1], [1, 2]]), "same length"),
        (lambda v: fv.Vectors(["a"], [[1]], [0.5]), "counts"),
        (lambda v: setattr(v, "matrix", np.eye(3)), "one row for each word"),
        (lambda v: v.most_similar(), "at least one"),
        (lambda v: v.most_similar(np.ones(3)), "21 numbers"),
        (lambda v: v.most_similar(v.mean_vector(["unknown"])), "is zero"),
        (lambda v: v.neighbors(["w1", np.zeros(21)]), "is zero"),
        (lambda v: v.neighbors(v.words, threads=0), "threads"),
        (lambda v: setattr(v, "counts", np.full(300, -0.5)), "counts"),
        (lambda v: terms.average_terms(v, ["w1"], [1, 2]), "weights"),
        (lambda v: as_vectors(v.matrix), "expected Vectors"),
        (lambda v: v.most_similar(None), "21 numbers"),
        (lambda v: v.most_similar("w1", topn=-1), "topn"),
        (lambda v: v.most_similar("w1", method="cosine"), "method"),
        (lambda v: v.mean_vector("w1 w2"), "not one string"),
        (lambda v: v.odd_one_out(["w1", "w2"]), "three"),
        (lambda v: v.iter_cosine_blocks(v.matrix[:1], np.array([300])), "do not fit"),
        (lambda v: fv.SparseVectors(v.words, v.matrix), "sparse"),
    ],
)
def test_invalid_input_raises_with_cause(call, message):
    with pytest.raises(fv.InputError, match=message):
        call(make_random_vectors())


def test_unpickled_table_supports_concurrent_queries():
    vectors = make_random_vectors()
    expected = [vectors.most_similar(word) for word in vectors.words[:40]]
    with ThreadPoolExecutor(4) as pool:
        copy = pickle.loads(pickle.dumps(vectors))
        assert list(pool.map(copy.most_similar, vectors.words[:40])) == expected


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_queries_work_in_a_forked_child(monkeypatch):
    monkeypatch.setattr(scan, "_MIN_TASK_FLOATS", 100)
    vectors = make_random_vectors()
    expected = vectors.most_similar("w0")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(vectors.most_similar, ["w0"]).get(30) == expected


def test_sparse_results_match_dense():
    matrix = make_random_vectors(2500, 90).matrix.clip(1, None) - 1
    matrix[[0, 7, -1]] = 0
    words = list(range(2500))
    dense, sparse = (
        fv.Vectors(words, matrix),
        fv.SparseVectors(words, scipy.sparse.coo_array(matrix)),
    )
    for method in search.METHODS:
        assert_rankings_equal(
            *(t.most_similar([1, 2], [3], method=method) for t in (sparse, dense))
        )
    with pytest.warns(fv.FastvecWarning, match=r"\[0, 7\] is zero"):
        cosines = [table.neighbors(words[:150])[1] for table in (sparse, dense)]
    np.testing.assert_allclose(*cosines, atol=1e-6)
    assert sparse.similarity(4, 5) == dense.similarity(4, 5)


def test_sparse_duplicates_are_summed_and_invalid_indices_rejected():
    matrix = scipy.sparse.csr_array(([1.0, 2.0, 4.0, 1.0], [0, 0, 1, 0], [0, 3, 4]), (2, 2))
    assert fv.SparseVectors([1, 2], matrix).most_similar(2) == [(1, pytest.approx(0.6))]
    matrix.indices[0] = 99
    with pytest.raises(fv.InputError, match="malformed"):
        fv.SparseVectors([1, 2], matrix)


def test_malformed_sparse_matrices_are_rejected():
    invalid_coordinates, decreasing_indptr = (
        scipy.sparse.coo_array(np.eye(2)),
        scipy.sparse.csr_array((2, 2)),
    )
    invalid_coordinates.coords[0][0] = decreasing_indptr.indptr[1] = 10**9
    for matrix in (invalid_coordinates, decreasing_indptr):
        with pytest.raises(fv.InputError, match="malformed"):
            fv.SparseVectors([1, 2], matrix)


def test_unknown_word_error_names_other_unicode_form():
    with pytest.raises(KeyError, match=r"another Unicode form: 'caf\\xe9'"):
        fv.Vectors(["caf\u00e9"], [[1]])["cafe\u0301"]


@pytest.mark.parametrize("array", ["indices", "indptr"])
@pytest.mark.parametrize("value", [-5, 10**9])
def test_sparse_indices_modified_after_construction_are_rejected(array, value):
    vectors = fv.SparseVectors([1, 2, 3], scipy.sparse.csr_array(np.eye(3)))
    getattr(vectors.matrix, array)[1] = value
    for query in (lambda: vectors[2], lambda: vectors.most_similar(3)):
        with pytest.raises(fv.InputError, match="malformed"):
            query()


def select_precision(monkeypatch, savings):
    """Screen small blocks of rows in int8, until false positives have used up `savings`."""
    monkeypatch.setattr(screening, "_INITIAL_SAVINGS", savings if screening.HAS_INT8 else -1)
    monkeypatch.setattr(screening, "_MIN_INT8_ROWS", 0)
    monkeypatch.setattr(screening, "_BLOCK_FLOATS", 1)


@pytest.mark.parametrize("dim", [2, 5, 64, 301, 3000])
@pytest.mark.parametrize("power", [0, 1, 3, 9])
def test_int8_screening_is_exact_for_extreme_components(dim, power, monkeypatch):
    """Equal magnitudes maximize the sums, and a high power makes components that are clipped."""
    values = make_random_vectors(100, dim).matrix
    matrix = np.tile(np.sign(values) * np.abs(values) ** power, (9, 1))
    matrix *= 1 + 0.01 * make_random_vectors(900, dim, seed=1).matrix
    matrix[1::2] = np.abs(matrix[1::2])
    vectors, results = fv.Vectors(range(900), matrix), []
    for savings in (-1, 1 << 40):
        select_precision(monkeypatch, savings)
        results.append(vectors.neighbors(matrix[-70:], 1, threads=1))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("dim", [1, 7, 32, 101])
@pytest.mark.parametrize("spread", [1, 1e-2])
@pytest.mark.parametrize("heap_entry_floats", [0, 1000], ids=["split rows", "split queries"])
@pytest.mark.parametrize("savings", [-1, 500, 1 << 40], ids=["int16", "both", "int8"])
def test_screening_skips_no_row_of_the_float32_result(
    dim, spread, heap_entry_floats, savings, monkeypatch
):
    """With a small spread, cosines differ by less than the quantization error."""
    monkeypatch.setattr(dense_search, "_MIN_TASK_PRODUCTS", 1)
    monkeypatch.setattr(dense_search, "_MAX_TASK_PRODUCTS", 30_000 * dim)
    monkeypatch.setattr(dense_search, "_HEAP_ENTRY_FLOATS", heap_entry_floats)
    select_precision(monkeypatch, savings)
    matrix = 1 + spread * make_random_vectors(1203, dim).matrix
    matrix[[3, 500, 900]] = np.array([[0], [np.nan], [np.inf]])
    vectors, queries = fv.Vectors(range(1203), matrix), list(range(10, 47))
    results = [vectors.neighbors(queries, 5, threads=threads) for threads in (1, 3)]
    monkeypatch.setattr(quantization, "_compute_margin", lambda dim: 4.0)  # every row passes
    expected = vectors.neighbors(queries, 5, threads=1)
    np.testing.assert_array_equal(results, [expected, expected])
    with np.errstate(invalid="ignore"):
        cosines = np.nan_to_num(compute_reference_cosines(matrix)[queries])
    cosines[range(len(queries)), queries] = -2
    np.testing.assert_allclose(expected[1], -np.sort(-cosines)[:, :5], atol=1e-6)
    np.testing.assert_allclose(np.take_along_axis(cosines, expected[0], 1), expected[1], atol=1e-6)


@pytest.mark.skipif(
    (platform.libc_ver()[0], platform.machine()) != ("glibc", "x86_64"), reason="sets MXCSR"
)
def test_screening_compiled_in_flush_to_zero_mode_is_exact(tmp_path):
    """`torch.set_flush_denormal` sets this mode, as does loading some -ffast-math libraries."""
    code = """
import ctypes, numpy as np, fastvec as fv
libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
libm.fegetenv(environment)
environment[7] |= 0x8040  # the flush-to-zero and denormals-are-zero bits of MXCSR
libm.fesetenv(environment)
matrix = np.random.default_rng(0).standard_normal((3000, 32), np.float32)
print(fv.Vectors(range(3000), matrix).neighbors(matrix[-40:], 1, threads=1)[0].ravel().tolist())
"""
    empty_caches = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"], str(tmp_path))
    result = run_python(code, env=os.environ | empty_caches)
    assert result.stdout == f"{list(range(2960, 3000))}\n", result.stderr


def test_screened_search_maps_candidates_to_rows():
    vectors = make_random_vectors(900)
    rows, _ = vectors.neighbors(vectors.words[:9], 2, candidates=vectors.words[100::2])
    best = np.argsort(-compute_reference_cosines(vectors.matrix)[:9, 100::2])[:, :2]
    np.testing.assert_array_equal(rows, 100 + 2 * best)


def test_one_thread_starts_no_worker(monkeypatch):
    monkeypatch.setattr(scan, "_MIN_TASK_FLOATS", 100)
    monkeypatch.setattr("fastvec.runtime.parallel._start_job", None)
    vectors = make_random_vectors(2000)
    (word, _), *_ = vectors.most_similar("w0", threads=1)
    assert vectors.neighbors(vectors.words[:9], threads=1)[0][0, 0] == vectors.index[word]


def test_raw_terms_can_keep_their_norm():
    vectors = fv.Vectors(["a", "b", "c"], [[2, 0], [0, 2], [-3, 0]])
    mean = terms.average_terms(vectors, ["a", np.array([0, 8])], [3, -1], normalize="words")
    assert mean.tolist() == [0.75, -2]
    query = terms.build_query(vectors, [np.array([5, 0])], [1], "3cosmul", "words")
    np.testing.assert_allclose(search.compute_scores(vectors, query), [3, 0.5, -2], rtol=1e-5)


def test_search_skips_aliases_and_unused_rows():
    vocab = fv.Vocab.from_containers(["a", None, None, "b"], {"a": 0, "alias": 0, "b": 3})
    vectors = fv.Vectors(vocab, [[1, 0], [1, 0], [1, 0], [0, 1]])
    assert vectors.most_similar("alias", topn=1) == [("b", 0)]


@pytest.mark.parametrize("method", search.METHODS)
def test_analogy_answers_match_single_queries(method, monkeypatch):
    monkeypatch.setattr(search, "_MIN_TASK_SCORES", 1000)
    monkeypatch.setattr(dense_search, "_MAX_SCAN_PRODUCTS", 0)
    vectors = fv.Vectors(range(1203), make_random_vectors(1203).matrix)
    vectors.matrix[200::8] = np.nan
    questions = np.random.default_rng(0).integers(0, 200, (60, 3))
    expected = [vectors.most_similar([b, c], [a], 1, method=method)[0][0] for a, b, c in questions]
    answers = search.answer_analogies(vectors, questions, np.arange(1203), method, threads=3)
    assert answers.tolist() == expected
