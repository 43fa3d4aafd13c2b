"""Search in a dense float32 matrix: a scan for a few queries, and matrix products for many."""

import math
from functools import partial

import numpy as np

from fastvec.kernels import cosine, screening
from fastvec.kernels.quantization import pack_queries
from fastvec.kernels.search import sort_top_k
from fastvec.runtime.blas import limit_blas_threads
from fastvec.runtime.parallel import resolve_thread_count, run_slices, run_tasks, split_range
from fastvec.vectors import search
from fastvec.vectors.scan import check_bounds, scan_rows

_MAX_SCAN_QUERIES = 4  # up to this many, a scan for each query is faster than a matrix product
_MAX_SCAN_PRODUCTS = 1 << 23  # less work does not repay the millisecond to configure BLAS
_PRODUCT_BLOCK_FLOATS = 1 << 21
_MIN_PRODUCT_ROWS = 256
_SCAN_BLOCK_ROWS = 1 << 20
_MIN_SCREENED_ROWS = 4  # for each result; with fewer, too many rows pass the screen
_MIN_TASK_PRODUCTS, _MAX_TASK_PRODUCTS = 1 << 22, 1 << 32  # the maximum takes about 50 ms
_HEAP_ENTRY_FLOATS = 1000  # a heap entry costs as much as quantizing this many floats


def iter_cosine_blocks(
    matrix: np.ndarray, queries: np.ndarray, rows: search.Rows, threads: int | None
) -> search.Blocks:
    """Implement `Table.iter_cosine_blocks` for a float32 matrix with contiguous rows."""
    threads = None if threads is None else resolve_thread_count(threads)
    if len(queries) > _MAX_SCAN_QUERIES and queries.size * len(rows) > _MAX_SCAN_PRODUCTS:
        check_bounds(matrix, queries, rows)
        return _iter_product_blocks(
            matrix, np.ascontiguousarray(queries, np.float32), rows, threads
        )
    if len(rows) <= _SCAN_BLOCK_ROWS:  # a generator would add a tenth to a query in a small table
        return [(0, scan_rows(matrix, queries, rows, threads))] if len(rows) else []
    return (
        (start, scan_rows(matrix, queries, rows[start : start + _SCAN_BLOCK_ROWS], threads))
        for start in range(0, len(rows), _SCAN_BLOCK_ROWS)
    )


def find_top_k(
    matrix: np.ndarray, queries: np.ndarray, rows: search.Rows, k: int, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return `search.select_top_k` of the cosines of unit `queries` with `rows`."""
    if len(queries) <= _MAX_SCAN_QUERIES or not 0 < k * _MIN_SCREENED_ROWS <= len(rows):
        blocks = iter_cosine_blocks(matrix, queries, rows, threads)
        return search.select_top_k(blocks, len(queries), k)
    check_bounds(matrix, queries, rows)
    threads = min(resolve_thread_count(threads), len(rows) * queries.size // _MIN_TASK_PRODUCTS + 1)
    task_count = threads * math.ceil(len(rows) * queries.size / (threads * _MAX_TASK_PRODUCTS))
    # Splitting the queries repeats the quantization of the rows, and splitting the rows repeats
    # the filling of the heaps.
    is_small = len(rows) * matrix.shape[1] < _HEAP_ENTRY_FLOATS * len(queries) * k
    split = _split_queries if is_small else _split_rows
    return split(matrix, queries, rows, k, task_count, threads)


def _split_queries(
    matrix: np.ndarray,
    queries: np.ndarray,
    rows: search.Rows,
    k: int,
    task_count: int,
    threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    (scores, columns), indices = search.allocate_heaps(len(queries), k), search.as_index_array(rows)

    def search_queries(_: int, bounds: tuple[int, int]) -> None:
        part = slice(*bounds)
        packed = pack_queries(queries[part])
        screening.update_heaps(packed, matrix, indices, 0, scores[part], columns[part])
        sort_top_k(scores[part], columns[part])

    run_tasks(search_queries, split_range(len(queries), -(-len(queries) // task_count)), threads)
    return columns, scores


def _split_rows(
    matrix: np.ndarray,
    queries: np.ndarray,
    rows: search.Rows,
    k: int,
    task_count: int,
    threads: int,
) -> tuple[np.ndarray, np.ndarray]:
    packed = pack_queries(queries)
    scores, columns = search.allocate_heaps(threads, len(queries), k)

    def search_rows(worker: int, bounds: tuple[int, int]) -> None:
        indices = search.as_index_array(rows[slice(*bounds)])
        screening.update_heaps(packed, matrix, indices, bounds[0], scores[worker], columns[worker])

    run_tasks(search_rows, split_range(len(rows), -(-len(rows) // task_count)), threads)
    all_scores, all_columns = np.hstack(list(scores)), np.hstack(list(columns))
    order = np.lexsort((all_columns, -all_scores))[:, :k]
    return np.take_along_axis(all_columns, order, 1), np.take_along_axis(all_scores, order, 1)


def _iter_product_blocks(
    matrix: np.ndarray, queries: np.ndarray, rows: search.Rows, threads: int | None
) -> search.Blocks:
    threads = resolve_thread_count(threads)
    block_rows = _PRODUCT_BLOCK_FLOATS // max(len(queries), 2 * matrix.shape[1])
    block_rows = min(max(block_rows, threads * _MIN_PRODUCT_ROWS), len(rows))
    units = np.empty((block_rows, matrix.shape[1]), np.float32)
    buffer = np.empty(len(queries) * block_rows, np.float32)
    layout = matrix.ctypes.data, matrix.strides[0], matrix.shape[1]

    def multiply_rows(indices: np.ndarray, block: np.ndarray, part: slice) -> None:
        cosine.gather_unit_rows(*layout, indices[part], units[part])
        np.matmul(queries, units[part].T, out=block[:, part])

    with limit_blas_threads():
        for start, stop in split_range(len(rows), block_rows):
            block = buffer[: len(queries) * (stop - start)].reshape(len(queries), -1)
            multiply = partial(multiply_rows, search.as_index_array(rows[start:stop]), block)
            run_slices(
                multiply, stop - start, max(_MIN_PRODUCT_ROWS, block_rows // threads), threads
            )
            yield start, block
