import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import sparse

import fastvec as fv
from fastvec.kernels.sparse import write_logarithms

pytestmark = pytest.mark.kernel

tables = arrays(
    np.int64, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 5)
)


@given(tables, st.sampled_from([0.5, 1, 2, 5]), st.sampled_from([0, 0.75, 1]))
def test_pmi_matches_the_dense_formula(dense, shift, smoothing):
    contexts = dense.sum(axis=0) ** smoothing * dense.any(axis=0)
    with np.errstate(all="ignore"):
        ratios = dense * contexts.sum() / np.outer(dense.sum(axis=1), contexts)
        expected = np.where(dense > 0, np.log(ratios / shift), 0)
    plain = fv.pmi(dense, shift=shift, smoothing=smoothing)
    positive = fv.ppmi(dense, shift=shift, smoothing=smoothing)
    np.testing.assert_allclose(plain.toarray(), expected, atol=1e-6)
    np.testing.assert_allclose(positive.toarray(), np.maximum(expected, 0), atol=1e-6)
    assert (plain.nnz, positive.nnz) == (np.count_nonzero(dense), np.sum(expected > 1e-7))


def test_logarithm_kernel_matches_numpy():
    values = np.float32(
        [*np.geomspace(2e-38, 3e38, 10_001), *np.linspace(0.5, 2, 10_001), 1 + 2e-7]
    )
    write_logarithms(out := np.empty_like(values), values)
    np.testing.assert_allclose(out, np.log(values, dtype=np.float64), rtol=3e-7)


def test_ppmi_keeps_the_positive_entries_of_rows_of_every_length():
    dense = np.tril(np.random.default_rng(0).integers(1, 100, (300, 300)))
    expected = np.maximum(fv.pmi(dense).toarray(), 0)
    matrix = fv.ppmi(dense)
    np.testing.assert_allclose(matrix.toarray(), expected, atol=1e-6)
    assert matrix.nnz == np.count_nonzero(expected)


def test_ppmi_of_independent_words_is_empty():
    assert fv.ppmi(np.outer(np.arange(1, 50), np.arange(1, 70))).nnz == 0


def test_ratios_beyond_float32_keep_their_logarithm():
    dense = np.diag([1, 1e-60])
    assert fv.ppmi(dense)[1, 1] == pytest.approx(60 * np.log(10))
    assert fv.pmi(np.eye(2) + 1e-60)[0, 1] == pytest.approx(np.log(2e-60))


def test_stored_zero_is_not_an_observation():
    matrix = sparse.csr_array(([0.0, 2.0, 0.0], [0, 1, 0], [0, 2, 3]), (2, 2))
    assert fv.pmi(matrix).data.tolist() == [0]


def test_ppmi_is_independent_of_threads_spilling_and_index_dtype(tmp_path):
    matrix = sparse.random_array((1500, 1000), density=0.4, format="csr", random_state=0)
    expected = fv.ppmi(matrix, threads=1)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    spilled = fv.ppmi(matrix, threads=8, memory="1MB", scratch=tmp_path)
    assert expected.nnz > 100_000
    assert (spilled != expected).nnz == 0


def test_ppmi_rows_are_word_vectors():
    text = [["cat", "purrs"], ["kitten", "purrs"], ["car", "honks"]]
    counts = fv.count_pairs(fv.Corpus(text, min_count=1))
    vectors = fv.SparseVectors(counts.vocab.words, fv.ppmi(counts))
    assert vectors.most_similar("cat", topn=1) == [("kitten", pytest.approx(1))]


@pytest.mark.parametrize("options", [{"shift": 0}, {"smoothing": 2}, {"shift": np.nan}])
def test_invalid_setting_error_names_it(options):
    with pytest.raises(fv.InputError, match=next(iter(options))):
        fv.ppmi(np.eye(2), **options)


def test_reject_counts_whose_sum_overflows():
    with pytest.raises(fv.InputError, match="too large"):
        fv.ppmi(np.full((2, 2), 1e308))
