"""The register-blocked row products against NumPy."""

import numpy as np
import pytest

from fastvec.kernels.compiler import row_products
from fastvec.kernels.compiler.jit import simd_kernel
from fastvec.kernels.compiler.row_products import TILE_ROWS
from fastvec.kernels.compiler.simd import LANES
from tests.training import GuardedRows

# Every vector count up to two panels, and every remainder, at 4, 8 and 16 lanes.
WIDTHS = [*range(1, 34), *range(35, 301, 7), 96, 104, 208, 209, 300, 417, 1024]

pytestmark = [pytest.mark.kernel, pytest.mark.parametrize("contiguous", [False, True])]


@simd_kernel
def dot_dense(arguments):
    row_products.dot_dense(*arguments)


@simd_kernel
def gather_dense(arguments):
    row_products.gather_dense(*arguments)


@simd_kernel
def dot_sparse(arguments):
    row_products.dot_sparse(*arguments)


@simd_kernel
def gather_sparse(arguments):
    row_products.gather_sparse(*arguments)


@simd_kernel
def scatter_sparse(arguments):
    row_products.scatter_sparse(*arguments)


def call_routine(routine, *arguments):
    routine(tuple(a.ctypes.data if isinstance(a, np.ndarray) else int(a) for a in arguments))


def create_cases(contiguous):
    """Yield a width, a generator, four padded operand rows and a matrix of six rows."""
    for width in WIDTHS:
        random = np.random.default_rng(width)
        operands = GuardedRows(random.normal(size=(TILE_ROWS, width)))
        yield width, random, operands, GuardedRows(random.normal(size=(6, width)), contiguous)


def draw_lists(random):
    """Return CSR lists of repeated and missing rows, and their dense coefficient matrix."""
    indptr = 2 + np.cumsum([0, *random.permutation([0, 1, 3, 9])])
    rows = random.integers(6, size=indptr[-1])
    coefficients = random.normal(size=indptr[-1]).astype(np.float32)
    owners, dense = np.repeat(range(TILE_ROWS), np.diff(indptr)), np.zeros((TILE_ROWS, 6))
    np.add.at(dense, (owners, rows[2:]), coefficients[2:])
    return indptr, rows, coefficients, owners, dense


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-4)


def test_dot_dense_computes_every_product(contiguous):
    for width, random, lefts, matrix in create_cases(contiguous):
        count = TILE_ROWS * (width % 4)
        rows, out = random.integers(6, size=count), np.full((6, count + 3), np.nan, np.float32)
        expected = out.copy()
        expected[1:5, :count] = lefts.read() @ matrix.read()[rows].T
        arguments = lefts.addresses, matrix.addresses[rows], count, width, out[1:], count + 3
        call_routine(dot_dense, *arguments)
        assert_close(out, expected)


@pytest.mark.parametrize("transposed", [False, True])
def test_gather_dense_overwrites_its_outputs(contiguous, transposed):
    for width, random, outs, matrix in create_cases(contiguous):
        rows, order = random.integers(6, size=width % 7), "F" if transposed else "C"
        coefficients = np.array(random.normal(size=(TILE_ROWS, len(rows))), np.float32, order=order)
        strides = (1, TILE_ROWS) if transposed else (len(rows), 1)
        arguments = matrix.addresses[rows], len(rows), coefficients, *strides, width
        arguments += (matrix.addresses[rows],)
        call_routine(gather_dense, outs.addresses, False, *arguments)
        # Contiguous rows leave the next row in the padding, which `gather_sparse` clears.
        assert_close(outs.matrix if contiguous else outs.read(), coefficients @ matrix.read()[rows])


def test_gather_dense_accumulates_into_repeated_rows(contiguous):
    for width, random, operands, matrix in create_cases(contiguous):
        rows, expected = random.integers(6, size=TILE_ROWS), matrix.read()
        coefficients = random.normal(size=(TILE_ROWS, TILE_ROWS)).astype(np.float32)
        np.add.at(expected, rows, coefficients @ operands.read())
        arguments = operands.addresses, TILE_ROWS, coefficients, TILE_ROWS, 1, width
        call_routine(gather_dense, matrix.addresses[rows], True, *arguments, matrix.addresses)
        assert_close(matrix.read(), expected)


def test_dot_sparse_computes_each_listed_product(contiguous):
    for width, random, lefts, matrix in create_cases(contiguous):
        indptr, rows, _, owners, _ = draw_lists(random)
        out = np.full((len(owners) + 2, LANES), np.nan, np.float32)
        arguments = TILE_ROWS, indptr, matrix.addresses[rows], width, out[1:]
        call_routine(dot_sparse, lefts.addresses, *arguments)
        assert_close(out[1:-1].sum(1), np.vecdot(lefts.read()[owners], matrix.read()[rows[2:]]))
        assert np.isnan(out[[0, -1]]).all()


@pytest.mark.parametrize("has_bases", [False, True])
def test_gather_sparse_sums_rows_and_measures_their_norms(contiguous, has_bases):
    for width, random, outs, matrix in create_cases(contiguous):
        indptr, rows, coefficients, _, dense = draw_lists(random)
        expected = has_bases * outs.read() + dense @ matrix.read()
        norms = np.full((TILE_ROWS + 2, LANES), np.nan, np.float32)
        arguments = TILE_ROWS, indptr, matrix.addresses[rows], coefficients, width, norms[1:]
        call_routine(gather_sparse, outs.addresses, outs.addresses if has_bases else 0, *arguments)
        assert_close(outs.read(), expected)
        assert_close(norms[1:-1].sum(1), np.vecdot(expected, expected))
        assert np.isnan(norms[[0, -1]]).all()


def test_gather_sparse_chains_its_outputs_into_prefix_sums(contiguous):
    for width, _, sums, matrix in create_cases(contiguous):
        expected = np.cumsum([sums.read()[0], *matrix.read()[:3]], axis=0)
        arguments = 3, np.arange(4), matrix.addresses, np.ones(3, np.float32), width, 0
        call_routine(gather_sparse, sums.addresses[1:], sums.addresses, *arguments)
        assert_close(sums.read(), expected)


def test_scatter_sparse_adds_to_repeated_rows(contiguous):
    for width, random, sources, matrix in create_cases(contiguous):
        indptr, rows, coefficients, _, dense = draw_lists(random)
        scales = random.normal(size=TILE_ROWS).astype(np.float32)
        expected = matrix.read() + (dense.T * scales) @ sources.read()
        arguments = TILE_ROWS, indptr, matrix.addresses[rows], coefficients, width
        call_routine(scatter_sparse, sources.addresses, scales, *arguments)
        assert_close(matrix.read(), expected)


def test_scatter_sparse_skips_rows_with_a_zero_coefficient(contiguous):
    sources = GuardedRows(np.full((1, 5), np.nan))
    matrix, coefficients = GuardedRows(np.ones((2, 5)), contiguous), np.float32([0.0, -0.0])
    arguments = np.ones(1, np.float32), 1, np.array([0, 2]), matrix.addresses, coefficients, 5
    call_routine(scatter_sparse, sources.addresses, *arguments)
    assert (matrix.read() == 1).all()
