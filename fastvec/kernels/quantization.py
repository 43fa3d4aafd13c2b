"""Unit vectors rounded to int16 and to int8, and bounds on the error of their dot products.

A panel holds PANEL_QUERIES queries, one in each 32-bit lane of two vectors. Each step of a panel
has the next two int16 columns or four int8 columns of those queries.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastvec.kernels.compiler import simd
from fastvec.kernels.compiler.jit import inlined, kernel
from fastvec.kernels.compiler.search_simd import store_uint8
from fastvec.kernels.compiler.target import LANES

PANEL_QUERIES = 2 * LANES
INT16_SCALE = 32_000

_INT8_ROW_SCALE = 200
_INT8_ROW_BIAS = 128  # one operand of the int8 product is unsigned
_INT8_QUERY_LIMIT = 64  # 2 x 255 x 64 does not saturate int16
_ROUNDING_SHIFT = 1.5 * 2**23  # adding this to a float32 rounds it to an integer


class PackedQueries(NamedTuple):
    """Unit queries in each precision, zero-padded to whole panels and vectors."""

    floats: np.ndarray  # (queries, padded dim)
    int16_panels: np.ndarray  # (panels, steps, PANEL_QUERIES, 2)
    int8_panels: np.ndarray  # (panels, steps, PANEL_QUERIES, 4)
    int8_addends: np.ndarray  # (queries, 2): the int16 values that cancel the bias of the rows
    int8_scales: np.ndarray  # the int8 dot product that stands for a cosine of 1
    int8_errors: np.ndarray  # the distance of each query from its int8 approximation
    int16_margin: float  # bounds the error of an int16 cosine, and so of a float32 cosine


def pack_queries(queries: np.ndarray) -> PackedQueries:
    """Pad and quantize a matrix of unit queries."""
    count, dim = queries.shape
    panel_count = -(-count // PANEL_QUERIES)
    padded_count = panel_count * PANEL_QUERIES
    packed = PackedQueries(
        np.zeros((padded_count, dim + -dim % LANES), np.float32),
        np.zeros((panel_count, -(-dim // 2), PANEL_QUERIES, 2), np.int16),
        np.zeros((panel_count, -(-dim // 4), PANEL_QUERIES, 4), np.int8),
        np.zeros((padded_count, 2), np.int16),
        np.ones(padded_count, np.float32),
        np.zeros(padded_count, np.float32),
        _compute_margin(dim),
    )
    packed.floats[:count, :dim] = queries
    _quantize_queries(packed, count, dim)
    return packed


@inlined
def _choose_int8_scale(query: np.ndarray) -> Any:
    """Return the largest scale of a padded query at which no int8 product can overflow.

    A product has two int16 sums, of columns 0, 1 and of columns 2, 3 of each step. Each is at most
    the product of its operands' norms, and rounding adds at most sqrt(dim) / 2 to a norm.
    """
    first_square = second_square = max_square = np.float32(1e-8)
    for column in range(0, len(query), 4):
        a, b, c, d = query[column], query[column + 1], query[column + 2], query[column + 3]
        first_square, second_square = (
            first_square + (a * a + b * b),
            second_square + (c * c + d * d),
        )
        max_square = max(max_square, max(a * a, b * b, c * c, d * d))
    rounding = math.sqrt(len(query)) / 2
    max_norm = 32_700 / (_INT8_ROW_SCALE + rounding) - rounding
    scale = max_norm / math.sqrt(max(first_square, second_square))
    return np.float32(max(1, min(scale, _INT8_QUERY_LIMIT / math.sqrt(max_square))))


@kernel
def _quantize_queries(packed: PackedQueries, count: int, dim: int) -> None:
    for index in range(count):
        query, (panel, lane) = packed.floats[index], divmod(index, PANEL_QUERIES)
        scale, square = _choose_int8_scale(query), np.float32(0)
        total = second_total = 0
        for column in range(dim):
            value = query[column] * np.float32(INT16_SCALE)
            packed.int16_panels[panel, column >> 1, lane, column & 1] = np.int32(np.rint(value))
            value = query[column] * scale
            integer, error = int(np.rint(value)), value - np.rint(value)
            packed.int8_panels[panel, column >> 2, lane, column & 3] = integer
            square += error * error
            total, second_total = total + integer, second_total + (integer if column & 2 else 0)
        packed.int8_addends[index, 0] = -_INT8_ROW_BIAS * (total - second_total)  # wraps around
        packed.int8_addends[index, 1] = -_INT8_ROW_BIAS * second_total
        packed.int8_scales[index] = scale * _INT8_ROW_SCALE
        packed.int8_errors[index] = math.sqrt(square) / scale


def _compute_margin(dim: int) -> float:
    """Return a bound on the error of an int16 cosine, float32 rounding included."""
    return 1.1 * math.sqrt(dim) / INT16_SCALE + 2e-7 * dim


@inlined
def quantize_rows_int16(units: np.ndarray, integers: np.ndarray) -> None:
    """Round unit rows to int16."""
    for row in range(len(units)):
        for column in range(units.shape[1]):
            value = units[row, column] * np.float32(INT16_SCALE)
            value = value if abs(value) < 32_767 else np.float32(0)  # a NaN row never ranks
            integers[row, column] = np.int32(np.rint(value))


@inlined
def quantize_rows_int8(units: np.ndarray, integers: np.ndarray) -> Any:
    """Round unit rows to biased bytes, and return the largest distance that a finite row moved."""
    max_square = np.float32(0)
    for row in range(len(units)):
        squares = simd.broadcast(0)
        for column in range(0, units.shape[1], LANES):
            values = simd.load(simd.get_address(units, row), column) * _INT8_ROW_SCALE
            clipped = simd.maximum(values, -127)  # also replaces NaN
            clipped = simd.where_positive(clipped - 127, 127, clipped)
            rounded = clipped + _ROUNDING_SHIFT - _ROUNDING_SHIFT
            store_uint8(simd.get_address(integers, row), column, rounded + _INT8_ROW_BIAS)
            squares = simd.fma(values - rounded, values - rounded, squares)
        square = simd.reduce_sum(squares)
        max_square = square if square > max_square else max_square
    return math.sqrt(max_square) / _INT8_ROW_SCALE
