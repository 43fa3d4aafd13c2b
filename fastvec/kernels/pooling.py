"""Sums of matrix rows: the product of a sparse selection matrix and a dense one."""

import numpy as np

from fastvec.kernels.compiler import simd
from fastvec.kernels.compiler.jit import as_read_only, kernel
from fastvec.kernels.compiler.target import LANES

_PREFETCH_ROWS = 8


def sum_rows(matrix: np.ndarray, indptr: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return out[i] = the sum of matrix[r] for r in rows[indptr[i] : indptr[i + 1]].

    `matrix` is float32 with contiguous rows, aligned or not. A negative r is skipped.
    """
    if matrix.dtype != np.float32 or (matrix.size > len(matrix) and matrix.strides[1] != 4):
        raise ValueError(f"expected contiguous float32 rows, not {matrix.dtype} {matrix.strides}")
    if rows.max(initial=-1) >= len(matrix):
        raise IndexError(f"row {rows.max()} is outside a matrix of shape {matrix.shape}")
    out = np.zeros((len(indptr) - 1, matrix.shape[1]), np.float32)
    _add_rows(
        matrix.ctypes.data,
        matrix.strides[0],
        as_read_only(indptr.astype(np.int64, copy=False)),
        as_read_only(rows.astype(np.int32, copy=False)),
        out,
    )
    return out


@kernel
def _add_rows(
    base: int,
    stride: int,
    indptr: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    dim = out.shape[1]
    tail_start = dim - dim % LANES
    for i in range(len(out)):
        total = simd.get_address(out, i)
        for entry in range(indptr[i], indptr[i + 1]):
            row = rows[entry]
            if row < 0:
                continue
            address = base + stride * row
            upcoming = base + stride * rows[min(entry + _PREFETCH_ROWS, len(rows) - 1)]
            for column in range(0, tail_start, LANES):
                simd.prefetch(upcoming, column)
                simd.add_to(total, column, simd.load(address, column))
            for column in range(tail_start, dim):
                out[i, column] += simd.load_scalar(address, column)
