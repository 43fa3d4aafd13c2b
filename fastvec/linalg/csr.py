"""Validating, building and transposing CSR matrices that may be larger than memory."""

import threading
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fastvec.errors import InputError
from fastvec.kernels.compiler.jit import as_read_only
from fastvec.kernels.sparse import (
    Csr,
    RowBatch,
    add_histogram,
    add_marginals,
    inspect_entries,
    scale_entries,
    scatter_columns,
    write_logarithms,
)
from fastvec.runtime.parallel import run_tasks, split_range
from fastvec.runtime.resources import Resources
from fastvec.vectors.sparse import as_csr

TASK_NNZ = 1 << 17  # a task's output stays in the CPU cache until it is copied out

type RowRange = tuple[int, int]
type Writer = Callable[[np.ndarray, np.ndarray], object]


def compute_offsets(lengths: np.ndarray) -> np.ndarray:
    """Return the prefix sums of `lengths`, from 0 to their total."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def partition_rows(offsets: np.ndarray, max_size: int = TASK_NNZ) -> list[RowRange]:
    """Split rows into ranges of at most `max_size` items. A longer row is a range by itself."""
    offsets, ranges, start = offsets.astype(np.int64), [], 0
    while start < len(offsets) - 1:
        stop = max(start + 1, int(offsets.searchsorted(offsets[start] + max_size, "right")) - 1)
        ranges.append((start, stop))
        start = stop
    return ranges


def slice_rows(matrix: sparse.csr_array, start: int, stop: int) -> Csr:
    """Return rows start..stop as a kernel argument, without copying."""
    indptr = matrix.indptr[start : stop + 1]
    return as_read_only(indptr), as_read_only(matrix.indices), as_read_only(matrix.data)


def assemble_csr(arrays: Csr, column_count: int) -> sparse.csr_array:
    """Wrap arrays whose indices are sorted and distinct within each row."""
    indptr, indices, data = arrays
    indptr = indptr.astype(indices.dtype, copy=False)
    matrix = sparse.csr_array((data, indices, indptr), (len(indptr) - 1, column_count))
    matrix.has_canonical_format = True
    return matrix


def validate_csr(matrix: Any, resources: Resources, *, signed: bool = False) -> sparse.csr_array:
    """Return any matrix as a canonical CSR of finite floats, which kernels may read unchecked.

    A matrix that already is one is not copied, and the argument is never modified.
    """
    try:
        csr = as_csr(matrix)
    except (TypeError, ValueError) as error:
        raise InputError(f"invalid matrix: {error}") from error

    def inspect_rows(start: int, stop: int) -> tuple[bool, ...]:
        return inspect_entries(slice_rows(csr, start, stop), csr.shape[1])

    results = resources.map(inspect_rows, partition_rows(csr.indptr, 8 * TASK_NNZ))
    is_in_range, is_sorted, is_finite, is_nonnegative = np.all(results, axis=0)
    if not is_in_range:
        raise InputError(f"matrix has a column index outside its shape {csr.shape}")
    if not is_finite:
        raise InputError("matrix contains NaN or infinity")
    if not (signed or is_nonnegative):
        raise InputError("matrix contains a negative count")
    if not is_sorted:
        csr = csr.copy()
        csr.sum_duplicates()
        return validate_csr(csr, resources, signed=signed)
    csr.has_canonical_format = True
    return csr


def compute_marginals(
    matrix: sparse.csr_array, resources: Resources
) -> tuple[np.ndarray, np.ndarray]:
    """Return the row sums and the column sums, with the same bits on any thread count."""
    row_sums = np.empty(matrix.shape[0])

    def sum_rows(start: int, stop: int) -> np.ndarray:
        column_sums = np.zeros(matrix.shape[1])
        add_marginals(slice_rows(matrix, start, stop), row_sums[start:stop], column_sums)
        return column_sums

    parts = resources.map(sum_rows, partition_rows(matrix.indptr, matrix.nnz // 8 + TASK_NNZ))
    return row_sums, sum(parts[1:], parts[0])


def divide_array(values: np.ndarray, divisor: float, out: np.ndarray, resources: Resources) -> None:
    """Set out = values / divisor on all threads. `out` may be a view of `values`."""

    def divide_range(start: int, stop: int) -> None:
        out[start:stop] = values[start:stop] / np.float64(divisor)

    resources.map(divide_range, split_range(len(values), TASK_NNZ // 2))


class CsrBuilder:
    """Builds a matrix of at most `max_nnz` entries from row batches computed in parallel.

    `write_values(out, values)` may transform the values as it copies them, which costs no time
    while the copy waits for memory.
    """

    def __init__(
        self,
        column_count: int,
        dtype: DTypeLike,
        max_nnz: int,
        resources: Resources,
        write_values: Writer = np.copyto,
    ):
        self._dtypes, self._writers = (np.int32, dtype), (np.copyto, write_values)
        self._column_count, self._resources, self._nnz = column_count, resources, 0
        self._lengths = [np.empty(0, np.int64)]
        # Unwritten pages use no memory, and filling them is faster than growing a buffer.
        self._in_memory = max_nnz * np.dtype(dtype).itemsize <= resources.array_budget
        self._buffers: list[Any] = [
            np.empty(max_nnz, item_type) if self._in_memory else resources.create_buffer(item_type)
            for item_type in self._dtypes
        ]

    def extend(
        self, compute_rows: Callable[[int, int, int], RowBatch], ranges: Sequence[RowRange]
    ) -> None:
        """Append `compute_rows(worker, start, stop)` for each range, in order."""
        pending: dict[int, RowBatch] = {}
        lock, next_index = threading.Lock(), 0

        def run_task(worker: int, index: int) -> None:
            nonlocal next_index
            rows, copies = compute_rows(worker, *ranges[index]), []
            with lock:
                pending[index] = rows
                while next_index in pending:
                    copies += self._reserve_rows(*pending.pop(next_index))
                    next_index += 1
            for write, destination, source in copies:
                write(destination, source)

        # Batches bound the memory of results that are pending behind a slow task.
        thread_count, task_bytes = self._resources.thread_count, 12 * TASK_NNZ
        task_bytes = max(task_bytes, 12 * self._column_count)
        batch_size = max(thread_count, self._resources.array_budget // task_bytes)
        for start, stop in split_range(len(ranges), batch_size):
            run_tasks(run_task, range(start, stop), thread_count)

    def _reserve_rows(self, lengths: np.ndarray, *arrays: np.ndarray) -> list[tuple]:
        """Assign the rows their offset, and return the copies that need no lock."""
        destination = slice(self._nnz, self._nnz + len(arrays[0]))
        self._lengths.append(lengths)
        self._nnz = destination.stop
        parts = zip(self._writers, self._buffers, arrays, self._dtypes, strict=True)
        if self._in_memory:
            return [(write, buffer[destination], array) for write, buffer, array, _ in parts]
        for write, buffer, array, dtype in parts:
            if len(array):
                write(converted := np.empty(len(array), dtype), array)
                buffer.append(converted)
        return []

    def finish(self) -> sparse.csr_array:
        """Return the matrix of all appended rows."""
        if self._in_memory:
            for buffer in self._buffers:
                buffer.resize(self._nnz, refcheck=False)
        indices, data = (buffer if self._in_memory else buffer.finish() for buffer in self._buffers)
        indptr = compute_offsets(np.concatenate(self._lengths))
        indices = _widen_indices(indices, self._resources)
        return assemble_csr((indptr, indices, data), self._column_count)


def _widen_indices(indices: np.ndarray, resources: Resources) -> np.ndarray:
    """Return `indices` as int64 if there are too many for int32. SciPy would do it in memory."""
    if len(indices) <= np.iinfo(np.int32).max:
        return indices
    widened = resources.allocate(len(indices), np.int64)
    widened[:] = indices
    return widened


def scale_matrix(
    matrix: sparse.csr_array,
    row_scales: np.ndarray,
    column_scales: np.ndarray,
    resources: Resources,
    threshold: float = 0.0,
    logarithm: bool = False,
    precision: DTypeLike = np.float32,
) -> sparse.csr_array:
    """Scale rows and columns; return the entries above `threshold`, or their logs, as float32."""

    def scale_rows(worker: int, start: int, stop: int) -> RowBatch:
        capacity = matrix.indptr[stop] - matrix.indptr[start]
        lengths = np.empty(stop - start, np.int64)
        out = lengths, np.empty(capacity, np.int32), np.empty(capacity, precision)
        rows = slice_rows(matrix, start, stop)
        nnz = scale_entries(rows, row_scales[start:stop], column_scales, threshold, out)
        return lengths, out[1][:nnz], out[2][:nnz]

    write: Writer = np.copyto
    if logarithm:
        write = write_logarithms if precision == np.float32 else lambda out, x: np.log(x, out=out)
    builder = CsrBuilder(matrix.shape[1], np.float32, matrix.nnz, resources, write)
    builder.extend(scale_rows, partition_rows(matrix.indptr))
    return builder.finish()


def plan_counting_sort(
    partitions: Sequence[np.ndarray], key_count: int, resources: Resources
) -> tuple[np.ndarray, np.ndarray]:
    """Plan a counting sort of arrays of keys, each of which one thread will scatter.

    Returns the offsets of the keys, and cursors[partition, key]: where that partition writes.
    """
    cursors = np.zeros((len(partitions) + 1, key_count), np.int64)
    resources.map(add_histogram, list(zip(map(as_read_only, partitions), cursors[1:], strict=True)))
    np.cumsum(cursors, axis=0, out=cursors)
    offsets = compute_offsets(cursors[-1])
    cursors += offsets[:-1]
    return offsets, cursors[:-1]


def get_partition_count(key_count: int, resources: Resources) -> int:
    """Return the partition count of a counting sort: one per thread, if their cursors fit."""
    return max(1, min(resources.thread_count, resources.array_budget // (8 * key_count)))


def transpose_csr(matrix: sparse.csr_array, resources: Resources) -> sparse.csr_array:
    """Return the transpose as a canonical CSR matrix."""
    row_count, column_count = matrix.shape
    splits = np.linspace(0, matrix.nnz, get_partition_count(column_count, resources) + 1)[1:-1]
    ranges = list(pairwise([0, *matrix.indptr.searchsorted(splits).tolist(), row_count]))
    keys = [matrix.indices[matrix.indptr[start] : matrix.indptr[stop]] for start, stop in ranges]
    indptr, cursors = plan_counting_sort(keys, column_count, resources)
    rows, values = (resources.allocate(matrix.nnz, dtype) for dtype in (np.int32, matrix.dtype))
    tasks = [
        (slice_rows(matrix, start, stop), start, partition_cursors, rows, values)
        for (start, stop), partition_cursors in zip(ranges, cursors, strict=True)
    ]
    resources.map(scatter_columns, tasks)
    return assemble_csr((indptr, _widen_indices(rows, resources), values), row_count)
