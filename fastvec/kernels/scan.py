"""The cosines of a few queries with every row, in chunks that several threads claim.

Waking a thread takes as long as scanning a megabyte. So after a scan, worker threads poll for
another for a moment, without the GIL. The caller claims chunks too, and waits only for those that
a worker has claimed, so a late or absent worker delays nothing.

A scan is described in `state`, which belongs to one caller at a time.
"""

from typing import Any

import numpy as np

from fastvec.kernels.compiler import simd
from fastvec.kernels.compiler.atomics import add_atomic, exchange_atomic, load_atomic, yield_thread
from fastvec.kernels.compiler.jit import inlined, kernel
from fastvec.kernels.compiler.target import LANES
from fastvec.kernels.cosine import compute_inverse_norm, is_normal
from fastvec.kernels.layout import LINE_FLOATS

# Indices in `state`. The counters have cache lines of their own.
_QUERIES, _QUERY_COUNT, _DIM, _BASE, _STRIDE, _ROWS, _ROW_COUNT, _CHUNK_ROWS, _OUT = range(9)
MAX_POLLS, _UNCLAIMED, _UNFINISHED, STATE_LENGTH = 9, 24, 40, 56

_CHUNK_FLOATS = 1 << 16  # stays in the L2 cache from one query to the next
_MAX_CHUNK_ROWS = 2048
SCRATCH_LENGTH = 2 * _MAX_CHUNK_ROWS + 16
_PREFETCH_DISTANCE = 128  # floats


@inlined
def _get_row_address(layout: tuple, index: int) -> Any:
    base, stride, rows = layout
    return base + stride * (load_atomic(rows + 8 * index) if rows else index)


@inlined
def _accumulate_products(values: tuple, query: simd.Vector, sums: tuple) -> tuple:
    """Add to four products with the query and four sums of squares."""
    return simd.fma(values, query, sums[0]), simd.fma(values, values, sums[1])


@inlined
def _multiply_rows(query: int, addresses: tuple, dim: int) -> tuple:
    """Return eight vectors that sum to four rows' products with the query, and their squares."""
    line_stop = dim - dim % LINE_FLOATS
    sums = simd.broadcast((0, 0, 0, 0)), simd.broadcast((0, 0, 0, 0))
    for line in range(0, line_stop, LINE_FLOATS):
        simd.prefetch(addresses, line + _PREFETCH_DISTANCE)
        for step in range(0, LINE_FLOATS, LANES):
            column = line + step
            sums = _accumulate_products(
                simd.load(addresses, column), simd.load(query, column), sums
            )
    for column in range(line_stop, dim, LANES):
        values = simd.load_masked(addresses, column, dim - column)
        sums = _accumulate_products(values, simd.load_masked(query, column, dim - column), sums)
    return sums[0] + sums[1]  # concatenates the tuples


@inlined
def _scan_chunk(
    query: int, dim: int, layout: tuple, start: int, count: int, scratch: np.ndarray
) -> None:
    """Set scratch[i] to the cosine with row start + i, for i < count.

    The scan is memory-bound, and four distant streams of rows reach twice the bandwidth of one.
    """
    squares, totals = scratch[_MAX_CHUNK_ROWS:], scratch[2 * _MAX_CHUNK_ROWS :]
    quarter, last = (count + 3) // 4, count - 1
    for i in range(quarter):
        indices = i, min(i + quarter, last), min(i + 2 * quarter, last), min(i + 3 * quarter, last)
        addresses = (
            _get_row_address(layout, start + indices[0]),
            _get_row_address(layout, start + indices[1]),
            _get_row_address(layout, start + indices[2]),
            _get_row_address(layout, start + indices[3]),
        )
        simd.store_sums(simd.get_address(totals, 0), 0, _multiply_rows(query, addresses, dim))
        for j in range(4):
            index = np.uint64(indices[j])
            scratch[index], squares[index] = totals[j], totals[4 + j]
    extreme_count = 0
    for i in range(count):  # LLVM vectorizes this loop
        scratch[i] /= np.sqrt(squares[i] if is_normal(squares[i]) else np.float32(1))
        extreme_count += not is_normal(squares[i])
    for i in range(count if extreme_count else 0):
        if not is_normal(squares[i]):
            scratch[i] *= compute_inverse_norm(_get_row_address(layout, start + i), dim, squares[i])


@inlined
def _run_chunk(state: np.ndarray, chunk: int, scratch: np.ndarray) -> None:
    dim, start = state[_DIM], chunk * state[_CHUNK_ROWS]
    layout = state[_BASE], state[_STRIDE], state[_ROWS]
    count = min(state[_CHUNK_ROWS], state[_ROW_COUNT] - start)
    for query in range(state[_QUERY_COUNT]):
        _scan_chunk(state[_QUERIES] + 4 * dim * query, dim, layout, start, count, scratch)
        out = state[_OUT] + 4 * (query * state[_ROW_COUNT] + start)
        for column in range(0, count, LANES):
            cosines = simd.load(simd.get_address(scratch, 0), column)
            if column + LANES <= count:
                simd.store(out, column, cosines)
            else:
                simd.store_first(out, column, cosines, count - column)


@kernel
def run_scan(
    state: np.ndarray,
    scratch: np.ndarray,
    queries: np.ndarray,
    matrix: np.ndarray,
    rows: np.ndarray,
    out: np.ndarray,
) -> None:
    """Set out[q, i] = queries[q] . unit(matrix[rows[i]]). Empty `rows` means rows[i] = i.

    With no queries, be a worker for the callers that use `state`, until state[MAX_POLLS] polls in
    a row find no chunk. One kernel has both roles so that the scan is compiled once.
    """
    unclaimed, unfinished = (
        simd.get_address(state, _UNCLAIMED),
        simd.get_address(state, _UNFINISHED),
    )
    if len(queries):
        state[_QUERIES], state[_QUERY_COUNT] = simd.get_address(queries, 0), len(queries)
        state[_BASE], state[_STRIDE] = simd.get_address(matrix, 0), matrix.strides[0]
        state[_ROWS] = simd.get_address(rows, 0) if len(rows) else 0
        state[_DIM], state[_ROW_COUNT] = queries.shape[1], out.shape[1]
        state[_CHUNK_ROWS] = min(4 * (_CHUNK_FLOATS // (4 * state[_DIM]) + 1), _MAX_CHUNK_ROWS)
        state[_OUT] = simd.get_address(out, 0)
        state[_UNFINISHED] = -(-state[_ROW_COUNT] // state[_CHUNK_ROWS])
        exchange_atomic(unclaimed, state[_UNFINISHED])  # publishes the fields above
    poll_count = 0
    while load_atomic(unfinished) if len(queries) else poll_count < state[MAX_POLLS]:
        # The fields are read after a claim, and the caller cannot change them until it is done.
        chunk = add_atomic(unclaimed, -1) - 1 if load_atomic(unclaimed) > 0 else -1
        if chunk >= 0:
            _run_chunk(state, chunk, scratch)
            add_atomic(unfinished, -1)
            poll_count = 0
        else:
            yield_thread()
            poll_count += 1
