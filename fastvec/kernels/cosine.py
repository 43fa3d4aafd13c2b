"""Dot products and norms of the rows of a float32 matrix, computed as the rows are read.

Nothing is cached, so the matrix may change between calls. It is given as the address `base` and
the row `stride` in bytes. Rows need no padding.
"""

import math
from typing import Any

import numpy as np

from fastvec.kernels.compiler import simd
from fastvec.kernels.compiler.jit import inlined, kernel
from fastvec.kernels.compiler.simd import load_masked
from fastvec.kernels.compiler.target import LANES

_FOUR_VECTORS = tuple(range(0, 4 * LANES, LANES))


@inlined
def compute_dot(left: int, right: int, dim: int) -> Any:
    """Return the dot product of two rows. Four independent sums hide the latency."""
    sums = simd.broadcast((0, 0, 0, 0))
    block_stop, tail_start = dim - dim % (4 * LANES), dim - dim % LANES
    for column in range(0, block_stop, 4 * LANES):
        vectors = simd.load(left + 4 * column, _FOUR_VECTORS)
        sums = simd.fma(vectors, simd.load(right + 4 * column, _FOUR_VECTORS), sums)
    total = (sums[0] + sums[1]) + (sums[2] + sums[3])
    for column in range(block_stop, tail_start, LANES):
        total = simd.fma(simd.load(left, column), simd.load(right, column), total)
    if tail_start < dim:
        tails = load_masked((left, right), tail_start, dim - tail_start)
        total = simd.fma(tails[0], tails[1], total)
    return simd.reduce_sum(total)


@inlined
def is_normal(square: float) -> Any:
    """Return whether a float32 sum of squares is far from overflow and underflow."""
    return (square > np.float32(1e-30)) & (square < np.float32(1e30))


@inlined
def compute_inverse_norm(row: int, dim: int, float32_sum: float) -> Any:
    """Return 1 / |row|, or 0 for a zero row, from the float32 sum of its squares."""
    if is_normal(float32_sum):
        return np.float32(1) / math.sqrt(float32_sum)
    float64_sum = 0.0  # float32 may have overflowed or underflowed
    for column in range(dim):
        value = np.float64(simd.load_scalar(row, column))
        float64_sum += value * value
    return np.float32(0 if float64_sum < 1e-76 else 1 / math.sqrt(float64_sum))


@kernel
def gather_unit_rows(base: int, stride: int, dim: int, rows: np.ndarray, out: np.ndarray) -> None:
    """Set out[i, :dim] = matrix[rows[i]] / |matrix[rows[i]]|."""
    tail_start = dim - dim % LANES
    for i in range(len(rows)):
        row = base + stride * rows[i]
        values = load_masked(row, tail_start, dim - tail_start)
        squares = values * values
        for column in range(0, tail_start, LANES):
            values = simd.load(row, column)
            squares = simd.fma(values, values, squares)
        scale = compute_inverse_norm(row, dim, simd.reduce_sum(squares))
        for column in range(0, tail_start, LANES):
            simd.store(simd.get_address(out, i), column, simd.load(row, column) * scale)
        for column in range(tail_start, dim):
            out[i, column] = simd.load_scalar(row, column) * scale
