"""Running the scan kernel on the calling thread and on workers that outlive one query."""

import atexit
import os
import threading
from collections import defaultdict
from contextlib import suppress

import numpy as np

from fastvec.errors import InputError, TooLargeError
from fastvec.kernels import scan as kernels
from fastvec.kernels.compiler.jit import specialize
from fastvec.runtime.parallel import resolve_thread_count, start_background_job
from fastvec.vectors.search import Rows

_MIN_TASK_FLOATS = 1 << 18  # about 25 microseconds
_MAX_POLLS = 1000  # about 0.3 milliseconds
_NO_ROWS, _NO_MATRIX = np.zeros(0, np.int64), np.zeros((0, 1), np.float32)
_STRIDED_MATRIX = np.zeros((2, 3), np.float32)[:, :2]  # its signature fits any row stride
_WORKER_ARGUMENTS = _NO_MATRIX, _STRIDED_MATRIX, _NO_ROWS, _NO_MATRIX


class _Scanner:
    """The state of one scan at a time, and the workers that poll it."""

    def __init__(self, worker_count: int) -> None:
        self._state = np.zeros(kernels.STATE_LENGTH, np.int64)
        self._state[kernels.MAX_POLLS] = _MAX_POLLS
        self._scratch = np.empty(kernels.SCRATCH_LENGTH, np.float32)
        self._kernel = specialize(kernels.run_scan, self._state, self._scratch, *_WORKER_ARGUMENTS)
        self._worker_locks = [threading.Lock() for _ in range(worker_count)]

    def run(self, *arrays: np.ndarray) -> None:
        for index, lock in enumerate(self._worker_locks):
            if not lock.locked():
                with suppress(TooLargeError):  # the calling thread can do all the work
                    self._worker_locks[index] = start_background_job(self._run_worker)
        self._kernel(self._state, self._scratch, *arrays)

    def stop_workers(self) -> None:
        self._state[kernels.MAX_POLLS] = 0
        for lock in self._worker_locks:
            with lock:
                pass

    def _run_worker(self) -> None:
        self._kernel(self._state, np.empty_like(self._scratch), *_WORKER_ARGUMENTS)


_idle_scanners: defaultdict[int, list[_Scanner]] = defaultdict(list)  # by worker count


def check_bounds(matrix: np.ndarray, queries: np.ndarray, rows: Rows) -> None:
    """Raise unless the search kernels, which check no bounds, would stay inside the arrays."""
    if not len(rows):
        is_inside = True
    elif isinstance(rows, range):
        is_inside = 0 <= rows[0] < len(matrix) and 0 <= rows[-1] < len(matrix)
    else:
        is_inside = bool(np.min(rows) >= 0 and np.max(rows) < len(matrix))
    if not is_inside or queries.shape[1:] != matrix.shape[1:]:
        raise InputError(f"the queries or rows do not fit a matrix of shape {matrix.shape}")


def scan_rows(
    matrix: np.ndarray, queries: np.ndarray, rows: Rows, threads: int | None
) -> np.ndarray:
    """Return block[q, j] = queries[q] . unit(matrix[rows[j]]), for contiguous float32 rows."""
    check_bounds(matrix, queries, rows)
    block = np.empty((len(queries), len(rows)), np.float32)
    if not block.size:
        return block
    if isinstance(rows, range) and rows.step == 1:
        matrix, rows = matrix[rows.start :], _NO_ROWS
    task_count = block.size * matrix.shape[1] // _MIN_TASK_FLOATS
    worker_count = min(resolve_thread_count(threads), task_count) - 1 if task_count > 1 else 0
    scanners = _idle_scanners[worker_count]
    try:
        scanner = scanners.pop()
    except IndexError:
        scanner = _Scanner(worker_count)
    queries, rows = np.ascontiguousarray(queries, np.float32), np.ascontiguousarray(rows, np.int64)
    scanner.run(queries, matrix, rows, block)
    scanners.append(scanner)
    return block


@atexit.register
def _stop_workers() -> None:
    for scanners in list(_idle_scanners.values()):
        with suppress(IndexError):
            while True:
                scanners.pop().stop_workers()


if hasattr(os, "register_at_fork"):  # runs before the pool's handler, which stops idle threads
    os.register_at_fork(before=_stop_workers, after_in_child=_idle_scanners.clear)
