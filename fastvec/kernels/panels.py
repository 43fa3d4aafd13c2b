"""Products of a dense matrix and a panel, which read the matrix once, in any layout.

BLAS packs the matrix first, which at this width takes nearly as long as the arithmetic.
"""

import numpy as np

from fastvec.kernels.compiler.jit import inlined, simd_kernel
from fastvec.kernels.compiler.simd import (
    Address,
    fma,
    get_address,
    load,
    load_scalar,
    prefetch,
    store,
)
from fastvec.kernels.compiler.target import LANES
from fastvec.kernels.sparse import PANEL_WIDTH

_TILE_ROWS = 6  # by two vectors: 12 of AVX2's 16 registers
_STREAM_COUNT = 16  # columns of a column-major matrix that are read at the same time
_PREFETCH_BYTES = 384


@inlined
def _get_tile_rows(address: Address, stride: int, last: int) -> tuple:
    """Return the addresses of rows 0.._TILE_ROWS, where row `last` stands for all later ones."""
    return (
        address,
        address + stride * min(1, last),
        address + stride * min(2, last),
        address + stride * min(3, last),
        address + stride * min(4, last),
        address + stride * min(5, last),
    )


@inlined
def _add_tile_product(
    sources: tuple, targets: tuple, lane: int, panel: np.ndarray, strides: tuple[int, int]
) -> None:
    """Add the product of six rows and two vectors of columns, from `lane`, to `targets`."""
    row_stride, column_stride = strides
    upcoming = sources[0] + max(_PREFETCH_BYTES, _TILE_ROWS * row_stride)
    lanes = lane, lane + LANES
    a, b, c = load(targets[0], lanes), load(targets[1], lanes), load(targets[2], lanes)
    d, e, f = load(targets[3], lanes), load(targets[4], lanes), load(targets[5], lanes)
    for index in range(len(panel)):
        column = index * (column_stride >> 2)
        prefetch(upcoming + (index & 7) * row_stride, column)
        values = load(get_address(panel, index), lanes)
        a = fma(load_scalar(sources[0], column), values, a)
        b = fma(load_scalar(sources[1], column), values, b)
        c = fma(load_scalar(sources[2], column), values, c)
        d = fma(load_scalar(sources[3], column), values, d)
        e = fma(load_scalar(sources[4], column), values, e)
        f = fma(load_scalar(sources[5], column), values, f)
    store(targets, lanes[0], (a[0], b[0], c[0], d[0], e[0], f[0]))
    store(targets, lanes[1], (a[1], b[1], c[1], d[1], e[1], f[1]))


@simd_kernel
def add_panel_product(
    matrix: Address, strides: tuple[int, int], panel: np.ndarray, out: np.ndarray
) -> None:
    """Add matrix @ panel to `out`. All are float32, and `strides` are those of `matrix` in bytes.

    `panel` and `out` have PANEL_WIDTH contiguous columns, and determine the shape of `matrix`.
    """
    row_stride, column_stride = strides
    step = _STREAM_COUNT if row_stride < column_stride else max(len(panel), 1)
    for start in range(0, len(panel), step):
        for row in range(0, len(out), _TILE_ROWS):
            first, last = matrix + row * row_stride + start * column_stride, len(out) - 1 - row
            sources = _get_tile_rows(first, row_stride, last)
            targets = _get_tile_rows(get_address(out, row), 4 * PANEL_WIDTH, last)
            for lane in range(0, PANEL_WIDTH, 2 * LANES):
                _add_tile_product(sources, targets, lane, panel[start : start + step], strides)
