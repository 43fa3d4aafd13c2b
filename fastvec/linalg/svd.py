"""The truncated SVD of a sparse matrix."""

from typing import Any, Unpack

import numpy as np
from scipy import sparse

from fastvec import validation
from fastvec.config import accepts, split_options
from fastvec.config.options import ResourceOptions
from fastvec.kernels.layout import allocate_aligned_rows
from fastvec.kernels.sparse import PANEL_WIDTH
from fastvec.linalg.csr import assemble_csr, divide_array, transpose_csr, validate_csr
from fastvec.linalg.dense import (
    SparseOperator,
    compute_inner_products,
    multiply_dense,
    orthonormalize_columns,
)
from fastvec.linalg.lanczos import EXTRA_DIMENSIONS, Lanczos, get_basis_capacity
from fastvec.runtime.blas import limit_blas_threads
from fastvec.runtime.parallel import split_range
from fastvec.runtime.progress import show_progress
from fastvec.runtime.resources import Resources

type Factors = tuple[np.ndarray, np.ndarray, np.ndarray]

_ZERO_THRESHOLD = 1e-6  # float32 resolution, relative to the largest singular value


@accepts(Resources)
def truncated_svd(matrix: Any, rank: int, **options: Unpack[ResourceOptions]) -> Factors:
    """Compute the best approximation of a given rank, by block Lanczos in float32.

    Args:
        matrix: A real matrix, SciPy sparse or dense.
        rank: The number of singular values, at most the smaller dimension.
        **options: `threads`, `memory`, `scratch` and `progress`.

    Returns:
        `u, s, vt`, where `(u * s) @ vt` is the approximation and `s` is in descending order. The
        entry of greatest magnitude in each column of `u` is positive.

    Raises:
        InputError: The matrix is malformed or not finite, or `rank` is out of range.
        TooLargeError: The factors do not fit in `memory`.

    Example:
        >>> u, s, vt = truncated_svd(ppmi(counts), 100)
    """
    resources = Resources(**split_options(options, Resources)[0])
    matrix = validate_csr(matrix, resources, signed=True)
    rank = validation.check_int("rank", rank, high=min(matrix.shape))
    require_svd_memory(matrix.shape, rank, resources)
    return compute_svd(matrix, rank, resources)


def compute_svd(matrix: sparse.csr_array, rank: int, resources: Resources) -> Factors:
    """Return `truncated_svd` of a validated matrix."""
    matrix, scale = _rescale_to_float32(matrix, resources)
    transpose = transpose_csr(matrix, resources)
    with limit_blas_threads():
        if matrix.shape[0] <= matrix.shape[1]:
            u, s, v = _compute_wide_svd(matrix, transpose, rank, resources)
        else:
            v, s, u = _compute_wide_svd(transpose, matrix, rank, resources)
    signs = np.where(u.max(axis=0) >= -u.min(axis=0), 1, -1).astype(np.float32)
    u *= signs
    v *= signs
    return u, s * scale, v.T


def require_svd_memory(shape: tuple[int, int], rank: int, resources: Resources) -> None:
    """Raise if the factors and the projected eigenproblem, which cannot spill, do not fit."""
    projected_size = min(4 * rank, get_basis_capacity(rank), *shape)
    size = 4 * (sum(shape) * (rank + 2 * PANEL_WIDTH) + 4 * projected_size**2)
    resources.require_memory(size, f"an SVD of rank {rank:,}")


def _rescale_to_float32(
    matrix: sparse.csr_array, resources: Resources
) -> tuple[sparse.csr_array, float]:
    """Return matrix / scale, whose fourth powers are within float32's range, and the scale."""
    scale = max(float(matrix.data.max(initial=0)), -float(matrix.data.min(initial=0))) or 1.0
    if matrix.dtype == np.float32 and 0.1 < scale < 100:
        return matrix, 1.0
    data = resources.allocate(len(matrix.data), np.float32)
    divide_array(matrix.data, scale, data, resources)
    return assemble_csr((matrix.indptr, matrix.indices, data), matrix.shape[1]), scale


def _compute_wide_svd(
    matrix: sparse.csr_array, transpose: sparse.csr_array, rank: int, resources: Resources
) -> Factors:
    """Return u, s, v of a matrix that has no more rows than columns."""
    forward, backward = SparseOperator(matrix, resources), SparseOperator(transpose, resources)
    if matrix.shape[0] <= 2 * rank + EXTRA_DIMENSIONS or not matrix.data.any():
        basis = _solve_dense_eigenproblem(transpose, rank)
    else:
        with show_progress(resources.progress, "SVD", None, "directions") as advance:
            basis = Lanczos(forward, backward, rank, resources, advance).compute_eigenvectors()

    v = np.empty((matrix.shape[1], rank), np.float32)
    panel, product = (allocate_aligned_rows(length, PANEL_WIDTH) for length in matrix.shape)
    for start, stop in split_range(rank, PANEL_WIDTH):
        panel[:, : stop - start] = basis[:, start:stop]
        v[:, start:stop] = backward.multiply(panel, product)[:, : stop - start]

    # The float64 SVD of A^T U gives more accurate values than the Ritz values.
    squares, rotation = np.linalg.eigh(compute_inner_products(v, v, resources, np.float64))
    s, rotation = np.sqrt(np.maximum(squares[::-1], 0)), np.ascontiguousarray(rotation[:, ::-1])
    nonzero = int(np.count_nonzero(s > _ZERO_THRESHOLD * s[0]))
    s[nonzero:] = 0
    u = np.empty(basis.shape, np.float32)
    multiply_dense(basis, rotation.astype(np.float32), u, resources)
    multiply_dense(v, rotation / np.where(s > 0, s, np.inf), v, resources)
    if nonzero < rank:
        orthonormalize_columns(v[:, nonzero:], v[:, :nonzero], np.random.default_rng(0), resources)
    # Empty rows keep a residue of the random starting block, which cosines would amplify.
    u[np.diff(matrix.indptr) == 0, :nonzero] = 0
    return u, s, v


def _solve_dense_eigenproblem(transpose: sparse.csr_array, rank: int) -> np.ndarray:
    """Return the leading eigenvectors of A A^T, for a matrix that is too small for Lanczos."""
    length, size = transpose.shape
    if not transpose.data.any():
        return np.eye(size, rank, dtype=np.float32)
    gram = np.zeros((size, size))
    for start, stop in split_range(length, 1024):
        rows = transpose[start:stop].toarray().astype(np.float64)
        gram += rows.T @ rows
    return np.linalg.eigh(gram)[1][:, ::-1][:, :rank].astype(np.float32)
