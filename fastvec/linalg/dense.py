"""Products of tall matrices on fastvec's threads, with the same bits on any thread count."""

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastvec.kernels.panels import add_panel_product
from fastvec.kernels.sparse import PANEL_WIDTH, multiply_panel
from fastvec.linalg.csr import TASK_NNZ, partition_rows, slice_rows
from fastvec.runtime.parallel import split_range
from fastvec.runtime.resources import Resources

_MIN_TASK_ROWS, _MAX_TASK_ROWS = 2048, 5120
_TASK_MULTIPLE = 16


class SparseOperator:
    """A validated float32 CSR matrix that multiplies panels of PANEL_WIDTH columns."""

    def __init__(self, matrix: sparse.csr_array, resources: Resources) -> None:
        self.shape, self._resources = matrix.shape, resources
        size = max(TASK_NNZ, matrix.nnz // (16 * resources.thread_count))
        self._parts = [
            (slice_rows(matrix, *span), span) for span in partition_rows(matrix.indptr, size)
        ]

    def multiply(self, panel: np.ndarray, out: np.ndarray) -> np.ndarray:
        """Set and return out = matrix @ panel."""
        tasks = [(rows, panel, out[start:stop]) for rows, (start, stop) in self._parts]
        self._resources.map(multiply_panel, tasks)
        return out


def _split_rows(matrix: np.ndarray) -> list[tuple[int, int]]:
    """Return row ranges that threads can share evenly, and that are the same for any count."""
    count = _TASK_MULTIPLE * (len(matrix) // (_TASK_MULTIPLE * _MAX_TASK_ROWS) + 1)
    return split_range(len(matrix), max(_MIN_TASK_ROWS, len(matrix) // count + 1))


def _add_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """Add left @ right to `out`, by the kernel if those two are panels of float32."""
    is_contiguous = right.flags.c_contiguous and out.flags.c_contiguous
    if is_contiguous and right.shape[1] == PANEL_WIDTH and out.dtype == np.float32:
        add_panel_product(left.ctypes.data, left.strides, right, out)
    else:
        out += left @ right


def compute_inner_products(
    left: np.ndarray, right: np.ndarray, resources: Resources, dtype: DTypeLike = np.float32
) -> np.ndarray:
    """Return left.T @ right as float64, from partial products in `dtype`."""

    def multiply_rows(start: int, stop: int) -> np.ndarray:
        rows = np.asarray(left[start:stop], dtype)
        if right is left:
            return rows.T @ rows
        product = np.zeros(total.shape, dtype)
        _add_product(rows.T, np.asarray(right[start:stop], dtype), product)
        return product

    total, tasks = np.zeros((left.shape[1], right.shape[1])), _split_rows(left)
    lookahead = max(resources.thread_count, resources.array_budget // 4 // (total.nbytes + 1))
    for product in resources.iter_results(multiply_rows, tasks, lookahead):
        total += product
    return total


def multiply_dense(
    matrix: np.ndarray, coefficients: np.ndarray, out: np.ndarray, resources: Resources
) -> None:
    """Set out = matrix @ coefficients, in the latter's precision. `out` may overlap `matrix`."""

    def multiply_rows(start: int, stop: int) -> None:
        out[start:stop] = matrix[start:stop] @ coefficients

    resources.map(multiply_rows, _split_rows(matrix))


def copy_rows(source: np.ndarray, out: np.ndarray, resources: Resources) -> None:
    """Set out = source in blocks, which stay in the cache if the two layouts differ."""
    ranges = _split_rows(source)
    resources.map(np.copyto, [(out[start:stop], source[start:stop]) for start, stop in ranges])


def project_out(basis: np.ndarray, block: np.ndarray, resources: Resources) -> np.ndarray:
    """Subtract the projection of `block` on an orthonormal basis; return its coefficients."""
    coefficients = compute_inner_products(basis, block, resources).astype(np.float32)
    ranges, negated = _split_rows(block), -coefficients
    resources.map(_add_product, [(basis[a:b], negated, block[a:b]) for a, b in ranges])
    return coefficients


def orthonormalize_columns(
    block: np.ndarray, basis: np.ndarray, rng: np.random.Generator, resources: Resources
) -> None:
    """Make `block` orthonormal, and orthogonal to `basis`. Null directions become random."""
    projected = False
    while True:
        eigenvalues, eigenvectors = np.linalg.eigh(compute_inner_products(block, block, resources))
        # If the projection barely shortened the unit vectors, another pass gains nothing.
        converged = projected and eigenvalues[0] > 0.25 and eigenvalues[-1] < 2
        is_null = eigenvalues <= max(1e-12 * eigenvalues[-1], 1e-10 if projected else 1e-36)
        coefficients = eigenvectors / np.sqrt(np.where(is_null, np.inf, eigenvalues))
        multiply_dense(block, coefficients.astype(np.float32), block, resources)
        if converged:
            return
        if is_null.any():
            block[:, is_null] = rng.standard_normal((len(block), is_null.sum()), np.float32)
            block[:, is_null] /= np.sqrt(len(block))
        project_out(basis, block, resources)
        projected = True
