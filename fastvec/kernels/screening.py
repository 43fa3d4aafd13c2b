"""Exact top-k search for many queries, screened by integer dot products.

A row is skipped if its rounded cosine is below a query's k-th best by more than the rounding can
explain. Any other is scored in float32, so the result equals that of a float32 search.

An int8 product takes half the time of an int16 one, but its error is about 0.03 at dim 100. Each
block of rows starts in int8, and changes to int16 once its false positives cost more than it saved.
"""

from typing import Any

import numpy as np

from fastvec.kernels.compiler import simd
from fastvec.kernels.compiler.bits import count_trailing_zeros
from fastvec.kernels.compiler.jit import inlined, kernel
from fastvec.kernels.compiler.search_simd import (
    HAS_INT8,
    add_int16_pairs,
    compare_greater,
    convert_int32,
    multiply_add_int8,
    multiply_add_int16,
)
from fastvec.kernels.compiler.target import LANES
from fastvec.kernels.cosine import compute_dot, gather_unit_rows
from fastvec.kernels.quantization import (
    INT16_SCALE,
    PANEL_QUERIES,
    PackedQueries,
    quantize_rows_int8,
    quantize_rows_int16,
)
from fastvec.kernels.search import replace_heap_root

_TILE_ROWS = 5  # a tile of 2 x 5 accumulators fits 16 registers
_BLOCK_FLOATS = 1 << 15  # a block of rows stays in the L2 cache
_MIN_INT8_ROWS = 100  # for each result; until then, thresholds are too low for int8
_INITIAL_SAVINGS = 5000 if HAS_INT8 else -1  # in cycles, as are the estimates below


def update_heaps(
    queries: PackedQueries,
    matrix: np.ndarray,
    rows: np.ndarray,
    offset: int,
    scores: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Merge the cosines with matrix[rows] into the heaps of `search.update_top_k`."""
    padded_dim = queries.floats.shape[1]
    block_rows = _TILE_ROWS * max(4, _BLOCK_FLOATS // (_TILE_ROWS * padded_dim))
    units = np.zeros((block_rows, padded_dim), np.float32)
    roots = np.full(len(queries.floats), np.inf, np.float32)  # no row passes for the padding
    roots[: len(scores)] = scores[:, 0]
    layout = matrix.ctypes.data, matrix.strides[0], matrix.shape[1]
    buffers = units, np.zeros(units.shape, np.int16)
    heaps, policy = (scores, indices, roots), (_MIN_INT8_ROWS * scores.shape[1], _INITIAL_SAVINGS)
    _screen_rows(queries, *layout, rows, offset, *buffers, heaps, *policy)


@inlined
def _multiply_tile(queries: PackedQueries, panel: int, rows: tuple, is_int8: bool) -> tuple:
    """Return the integer products of five rows with each half of a panel, as ten vectors."""
    low = high = simd.broadcast((0, 0, 0, 0, 0))
    if is_int8:
        address = simd.get_address(queries.int8_panels, panel)
        addends = simd.get_address(queries.int8_addends, panel * PANEL_QUERIES)
        low = simd.load(addends, (0, 0, 0, 0, 0))
        high = simd.load(addends + 4 * LANES, (0, 0, 0, 0, 0))
        for step in range(queries.int8_panels.shape[1]):
            values, column = simd.load_scalar(rows, step), step * PANEL_QUERIES
            low = multiply_add_int8(values, simd.load(address, column), low)
            high = multiply_add_int8(values, simd.load(address, column + LANES), high)
        low, high = add_int16_pairs(low), add_int16_pairs(high)
    else:
        address = simd.get_address(queries.int16_panels, panel)
        for step in range(queries.int16_panels.shape[1]):
            values, column = simd.load_scalar(rows, step), step * PANEL_QUERIES
            low = multiply_add_int16(values, simd.load(address, column), low)
            high = multiply_add_int16(values, simd.load(address, column + LANES), high)
    return convert_int32(low), convert_int32(high)


@inlined
def _compute_thresholds(
    queries: PackedQueries, first: int, roots: np.ndarray, is_int8: bool, row_error: float
) -> simd.Vector:
    """Return the integer products that a row must exceed for LANES queries from `first`."""
    cosines = simd.load(simd.get_address(roots, first), 0) - queries.int16_margin
    if not is_int8:
        return cosines * INT16_SCALE**2
    # For approximations q' and r': q . r - q' . r' = q . (r - r') + (q - q') . r'
    errors = (
        simd.load(simd.get_address(queries.int8_errors, first), 0) * (1 + row_error) + row_error
    )
    return (cosines - errors) * simd.load(simd.get_address(queries.int8_scales, first), 0)


@inlined
def _get_maximum(vectors: tuple) -> simd.Vector:
    first, second = simd.maximum(vectors[:2], vectors[2:4])
    return simd.maximum(simd.maximum(first, second), vectors[4])


@inlined
def _score_row(
    queries: np.ndarray, first: int, mask: int, row: int, index: int, heaps: tuple
) -> Any:
    """Offer a unit row to the heap of each query first + bit in `mask`. Return the rejections."""
    (scores, indices, roots), rejected_count = heaps, 0
    while mask:
        query, mask = first + count_trailing_zeros(mask), mask & mask - 1
        score = compute_dot(simd.get_address(queries, query), row, queries.shape[1])
        if score > roots[query]:
            replace_heap_root(scores[query], indices[query], score, index)
            roots[query] = scores[query, 0]
        else:
            rejected_count += 1
    return rejected_count


@kernel
def _screen_rows(
    queries: PackedQueries,
    base: int,
    stride: int,
    dim: int,
    rows: np.ndarray,
    offset: int,
    units: np.ndarray,
    integers: np.ndarray,
    heaps: tuple,
    int8_start: int,
    initial_savings: int,
) -> None:
    """`heaps` has the scores, the indices, and a contiguous copy of each heap's lowest score."""
    for start in range(0, len(rows), len(units)):
        row_count = min(len(units), len(rows) - start)
        gather_unit_rows(base, stride, dim, rows[start : start + row_count], units)
        is_int8, savings = True, initial_savings if offset + start >= int8_start else -1
        row_error = quantize_rows_int8(units[:row_count], integers) if savings >= 0 else 0.0
        for panel in range(len(queries.int8_panels)):
            first, is_stale = panel * PANEL_QUERIES, True
            low_limit = high_limit = simd.broadcast(0)
            for tile in range(0, row_count, _TILE_ROWS):
                if is_stale:
                    if is_int8 and savings < 0:
                        quantize_rows_int16(units[:row_count], integers)
                        is_int8 = False
                    low_limit = _compute_thresholds(queries, first, heaps[2], is_int8, row_error)
                    high_limit = _compute_thresholds(
                        queries, first + LANES, heaps[2], is_int8, row_error
                    )
                addresses = simd.get_address(
                    integers, (tile, tile + 1, tile + 2, tile + 3, tile + 4)
                )
                low, high = _multiply_tile(queries, panel, addresses, is_int8)
                savings += dim + dim // 4
                low_mask = compare_greater(_get_maximum(low), low_limit)
                is_stale = (low_mask | compare_greater(_get_maximum(high), high_limit)) != 0
                if not is_stale:
                    continue
                low_masks, high_masks = (
                    compare_greater(low, low_limit),
                    compare_greater(high, high_limit),
                )
                for row in range(tile, min(tile + _TILE_ROWS, row_count)):
                    mask = low_masks[row - tile] | high_masks[row - tile] << LANES
                    address, index = simd.get_address(units, row), offset + start + row
                    rejected_count = _score_row(queries.floats, first, mask, address, index, heaps)
                    savings -= rejected_count * (60 + dim // 4)
