import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

import fastvec as fv
from fastvec.kernels.panels import add_panel_product
from fastvec.kernels.sparse import PANEL_WIDTH


@pytest.fixture(autouse=True, scope="module")
def single_blas_thread():
    with threadpool_limits(1):  # threads slow small LAPACK calls down when the cores are busy
        yield


def make_random_matrix(height, width, density=0.05, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(height, width)) * (rng.random((height, width)) < density)


def make_matrix_with_spectrum(values, height, width):
    rng = np.random.default_rng(0)
    u, v = (np.linalg.qr(rng.normal(size=(n, len(values))))[0] for n in (height, width))
    return (u * values) @ v.T


def assert_is_svd(dense, rank, **options):
    u, s, vt = fv.truncated_svd(sparse.csr_array(dense), rank, **options)
    exact = np.linalg.svd(dense, compute_uv=False)
    np.testing.assert_allclose(s, exact[:rank], rtol=1e-4, atol=3e-6 * exact[0])
    np.testing.assert_allclose(u.T @ u, np.eye(rank), atol=1e-4)
    np.testing.assert_allclose(vt @ vt.T, np.eye(rank), atol=1e-4)
    scale = exact[0] or 1
    error, best = (
        np.linalg.norm((dense - (u * s) @ vt) / scale),
        np.linalg.norm(exact[rank:] / scale),
    )
    assert error <= best * 1.001 + 5e-5
    assert (u.max(axis=0) >= -u.min(axis=0)).all()
    return u, s, vt


@given(st.integers(1, 12), st.integers(1, 12), st.floats(0, 1), st.integers(0, 99), st.data())
def test_tiny_matrices_match_lapack(height, width, density, seed, data):
    rank = data.draw(st.integers(1, min(height, width)))
    assert_is_svd(make_random_matrix(height, width, density, seed), rank)


@given(st.integers(130, 330), st.integers(130, 330), st.floats(0, 0.05), st.integers(1, 70))
def test_medium_matrices_match_lapack(height, width, density, rank):
    assert_is_svd(make_random_matrix(height, width, density), rank)


@pytest.mark.parametrize(
    "values",
    [
        [5.0, 3.0, 1.0],
        [1.0] * 400,
        [3.0] * 10 + [2.0] * 70 + [1.0] * 300,
        [2.0] * 75 + list(np.linspace(1.5, 0.1, 300)),
        list(np.linspace(2.001, 2, 75)) + list(np.linspace(1.9, 0.1, 300)),
        [1e4, *np.linspace(2, 1, 300)],
        0.85 ** np.arange(200),
    ],
    ids=["deficient", "identity", "steps", "repeated", "clustered", "dominant", "graded"],
)
def test_degenerate_spectra(values):
    assert_is_svd(make_matrix_with_spectrum(values, 420, 450), 90)


def test_flat_spectrum_converges_through_restarts():
    size = 3000
    path = sparse.diags_array([1.0, 1.0], offsets=[0, 1], shape=(size, size + 1))
    exact = 2 * np.cos(np.arange(1, 6) * np.pi / (2 * size + 2))
    np.testing.assert_allclose(fv.truncated_svd(path, 5)[1], exact, rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-200, 1e-20, 1e20, 1e200])
def test_extreme_scales(scale):
    assert_is_svd(make_random_matrix(200, 210) * scale, 5)


@pytest.mark.kernel
def test_empty_rows_and_columns_get_exact_zeros():
    dense = make_random_matrix(300, 320)
    dense[7], dense[:, 9] = 0, 0
    u, _, vt = assert_is_svd(dense, 10)
    assert not u[7].any() and not vt[:, 9].any()


@pytest.mark.kernel
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (5, 17), (6, 16), (43, 35)])
def test_panel_product_matches_numpy_between_guard_rows(shape, order):
    rng = np.random.default_rng(0)
    padded = np.full(np.add(shape, 2), np.nan, np.float32, order=order)
    matrix = padded[1:-1, 1:-1]
    matrix[:] = rng.normal(size=shape)
    panel, out = (rng.random((size, PANEL_WIDTH), np.float32) for size in (shape[1], shape[0] + 2))
    expected = out.copy()
    expected[1:-1] += matrix @ panel
    add_panel_product(matrix.ctypes.data, matrix.strides, panel, out[1:-1])
    np.testing.assert_allclose(out, expected, atol=1e-5)


def test_svd_is_independent_of_threads_and_spilling(tmp_path):
    matrix = sparse.random_array((5000, 4500), density=0.015, random_state=0)
    first = fv.truncated_svd(matrix, 4, threads=1)
    other = fv.truncated_svd(matrix, 4, threads=8, memory="4MB", scratch=tmp_path)
    for expected, actual in zip(first, other, strict=True):
        np.testing.assert_array_equal(expected, actual)


@threadpool_limits.wrap(2)
def test_concurrent_calls_restore_blas_thread_count():
    matrix = make_random_matrix(200, 200)
    fv.truncated_svd(matrix, 5)
    before = threadpool_info()
    callers = [threading.Thread(target=fv.truncated_svd, args=(matrix, k)) for k in (5, 30)]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert threadpool_info() == before


@pytest.mark.parametrize("rank", [0, 4, 1.5])
def test_reject_invalid_rank(rank):
    with pytest.raises(fv.InputError, match="rank"):
        fv.truncated_svd(np.eye(3), rank)


@pytest.mark.parametrize("exponent", [0, 0.5, 1])
def test_model_equals_low_rank_ppmi(exponent, tmp_path):
    dense = np.random.default_rng(0).poisson(0.5, (30, 40))
    counts = fv.PairCounts(dense, range(30), range(100, 140))
    model = fv.train_svd(counts, dim=6, shift=1.5, singular_exponent=exponent)
    target = fv.ppmi(counts, shift=1.5, smoothing=0.75).toarray().astype(float)
    u, s, vt = np.linalg.svd(target)
    words, contexts = model.vectors.matrix, model.context_vectors.matrix
    np.testing.assert_allclose(words @ contexts.T, (u[:, :6] * s[:6]) @ vt[:6], atol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(words, axis=0), s[:6] ** exponent, rtol=1e-4)
    errors = [np.linalg.norm(s[k:]) / np.linalg.norm(s) for k in range(1, 7)]
    model.save(tmp_path / "svd.fv")
    loaded = fv.load_model(tmp_path / "svd.fv")
    np.testing.assert_allclose(loaded.arrays["rank_errors"], errors, rtol=1e-4)
    assert loaded.context_vectors.words == list(range(100, 140))


def test_corpus_and_a_counts_file_give_the_same_model(tmp_path):
    corpus = fv.Corpus(np.random.default_rng(0).integers(20, size=(50, 10)), min_count=1)
    fv.count_pairs(corpus, window=2).save(tmp_path / "counts.fv")
    direct, saved = (
        fv.train_svd(corpus, dim=3, window=2),
        fv.train_svd(tmp_path / "counts.fv", dim=3),
    )
    np.testing.assert_array_equal(direct.vectors.matrix, saved.vectors.matrix)
    assert saved.settings["counting"]["window"] == 2
    with pytest.raises(fv.InputError, match="already counted"):
        fv.train_svd(tmp_path / "counts.fv", dim=3, window=4)


def test_reject_invalid_dim_shift_and_memory():
    counts = fv.PairCounts(np.eye(3), ["a", "b", "c"])
    with pytest.raises(fv.InputError, match="dim must be at most 3"):
        fv.train_svd(counts)
    with pytest.raises(fv.InputError, match="shift=50"):
        fv.train_svd(counts, dim=2, shift=50)
    with pytest.raises(fv.TooLargeError, match=r"needs \d+ MB"):
        fv.train_svd(fv.PairCounts(sparse.eye_array(9000), range(9000)), memory="1MB")
