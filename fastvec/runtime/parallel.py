"""The thread pool, and the three ways to run tasks on it.

Kernels release the GIL, so plain Python threads run them in parallel. Unlike Numba's threading
layers, the pool survives fork and concurrent callers, and Ctrl-C works between tasks. It grows on
demand and never queues a job, so a task may itself run tasks.

Only `SimpleQueue` and `Lock` synchronize here: Ctrl-C can leave a `Semaphore` or a `Condition`,
and so a `ThreadPoolExecutor`, locked permanently.
"""

import math
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Sequence, Sized
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Self

from fastvec import validation
from fastvec.errors import TooLargeError
from fastvec.runtime import cgroups
from fastvec.validation import MAX_THREADS

type _Job = tuple[Callable[[], None], Sequence[int], threading.Lock]

_MAX_SLICE_FACTOR = 8
_idle_threads: list[tuple[threading.Thread, SimpleQueue[_Job | None]]] = []


def resolve_thread_count(threads: int | None) -> int:
    """Return `threads`, or for None and -1 the number of cores that this process may use."""
    if threads is not None and threads != -1:
        return validation.check_int("threads", threads, high=MAX_THREADS)
    return math.ceil(min(os.process_cpu_count() or 1, cgroups.read_cpu_quota()))


def split_range(length: int, size: int) -> list[tuple[int, int]]:
    """Split range(length) into (start, stop) intervals of at most `size`."""
    return [(start, min(start + size, length)) for start in range(0, length, size)]


def run_tasks[T, R](work: Callable[[int, T], R], tasks: Iterable[T], threads: int) -> list[R]:
    """Return `work(worker_index, task)` for each task, in order, with `worker_index < threads`.

    Only the calling thread advances `tasks`, at most 2 x `threads` ahead of the workers unless it
    has a length, so `tasks` may stream a file. An exception or Ctrl-C stops every worker after its
    current task, and the exception of the earliest task is raised.
    """
    if isinstance(tasks, Sized):
        threads = min(threads, len(tasks))
    if threads <= 1:
        return [work(0, task) for task in tasks]
    lookahead = len(tasks) if isinstance(tasks, Sized) else 2 * threads
    with _TaskGroup(work, threads) as group:
        for index, task in enumerate(tasks):
            if index >= lookahead:
                group.completions.get()
            group.submit(task)
            if group.errors:
                break
    return [group.take_result(index) for index in range(group.task_count)]


def map_tasks[T, R](
    function: Callable[[T], R], tasks: Iterable[T], threads: int, lookahead: int | None = None
) -> Generator[R]:
    """Yield `function(task)` for each task, in order, while workers compute the following ones.

    At most `lookahead` tasks (by default 2 x `threads`) are submitted and not yet yielded, which
    bounds the memory of results. Closing the generator stops the workers and waits for them.
    """
    if isinstance(tasks, Sized):
        threads = min(threads, len(tasks))
    if threads <= 1:
        yield from map(function, tasks)
        return
    lookahead, next_index = lookahead or 2 * threads, 0
    with _TaskGroup[T, R](lambda _, task: function(task), threads) as group:
        for task in tasks:
            group.submit(task)
            if group.task_count - next_index >= lookahead:
                yield group.take_result(next_index)
                next_index += 1
        yield from map(group.take_result, range(next_index, group.task_count))


def run_slices(
    work: Callable[[slice], object], length: int, min_length: int, threads: int | None = None
) -> None:
    """Call `work` on near-equal slices of range(length), for jobs of about a millisecond.

    Slices have about `min_length` items or more. The calling thread works too, and takes every
    slice that no worker has started, so that a busy core adds little latency.
    """
    if length < 2 * min_length:
        work(slice(0, length))
        return
    threads = min(resolve_thread_count(threads), length // min_length)
    slice_count = max(threads, length // (_MAX_SLICE_FACTOR * min_length))
    intervals = iter(split_range(length, math.ceil(length / slice_count)))
    errors: list[BaseException] = []

    def drain_slices(running: threading.Lock) -> None:
        with running:
            try:
                while not errors and (interval := next(intervals, None)):
                    work(slice(*interval))
            except BaseException as error:
                errors.append(error)

    locks, cores = [threading.Lock() for _ in range(threads)], _get_cores()
    with suppress(TooLargeError):  # the calling thread can do all the work
        for lock in locks[1:]:
            _start_job(partial(drain_slices, lock), cores)
    for lock in locks:  # the first call works, and the others wait for slices in progress
        drain_slices(lock)
    if errors:
        raise errors[0]


def start_background_job(function: Callable[[], None]) -> threading.Lock:
    """Call `function`, which must not raise, on the pool. The lock is held until it returns."""
    return _start_job(function, _get_cores())


class _TaskGroup[T, R]:
    """The task queue and the workers of one call. Leaving the context waits for the workers."""

    def __init__(self, work: Callable[[int, T], R], threads: int) -> None:
        self.task_count = 0
        self.errors: dict[int, BaseException] = {}
        self.completions: SimpleQueue[None] = SimpleQueue()
        self._work, self._threads = work, threads
        self._queue: SimpleQueue[tuple[int, T] | None] = SimpleQueue()
        self._results: dict[int, R] = {}
        self._worker_locks: list[threading.Lock] = []

    def __enter__(self) -> Self:
        # Linux can leave threads that pass each other the GIL on one core for seconds while
        # another core idles, so workers get disjoint cores.
        cores, threads = _get_cores(), self._threads
        try:
            for index in range(threads):
                affinity = cores[index::threads] if threads <= len(cores) else cores
                self._worker_locks.append(_start_job(partial(self._run_worker, index), affinity))
        except BaseException as error:
            self._join_workers()
            if isinstance(error, TooLargeError):
                raise TooLargeError(f"cannot run threads={threads}: {error}") from error
            raise
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if error:
            self.errors[-1] = error  # precedes every task, so that no more start
        try:
            self._join_workers()
        except BaseException as interrupt:
            self.errors[-1] = interrupt
            self._join_workers()
            raise

    def submit(self, task: T) -> None:
        self._queue.put((self.task_count, task))
        self.task_count += 1

    def take_result(self, index: int) -> R:
        """Wait for a task, and return its result or raise its exception. Call in task order."""
        while index not in self._results:
            if index in self.errors:
                raise self.errors[index]
            self.completions.get()
        return self._results.pop(index)

    def _run_worker(self, worker_index: int) -> None:
        for index, task in iter(self._queue.get, None):
            try:
                if not self.errors or index < min(self.errors):
                    self._results[index] = self._work(worker_index, task)
            except BaseException as error:
                self.errors[index] = error
            self.completions.put(None)
        self._queue.put(None)  # stops the next worker

    def _join_workers(self) -> None:
        self._queue.put(None)
        if not sys.is_finalizing():  # by then daemon threads no longer run
            for lock in self._worker_locks:
                with lock:
                    pass


def _get_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def _start_job(function: Callable[[], None], cores: Sequence[int]) -> threading.Lock:
    """Call `function` on an idle or new thread. The returned lock is held until it returns."""
    try:
        _, inbox = _idle_threads.pop()
    except IndexError:
        inbox = SimpleQueue()
        try:
            threading.Thread(target=_serve_jobs, args=[inbox], name="fastvec", daemon=True).start()
        except RuntimeError as error:  # a limit on processes or on address space
            if isinstance(error.__context__, KeyboardInterrupt):  # raised inside a lock of start()
                raise error.__context__ from None
            raise TooLargeError(str(error)) from error
    running = threading.Lock()
    running.acquire()
    inbox.put((function, cores, running))
    return running


def _serve_jobs(inbox: SimpleQueue[_Job | None]) -> None:
    for function, cores, running in iter(inbox.get, None):
        with suppress(AttributeError, OSError):  # not Linux, or not permitted
            os.sched_setaffinity(0, cores)
        function()
        del function  # an idle thread must not keep the job's arrays alive
        _idle_threads.append((threading.current_thread(), inbox))
        running.release()


def stop_idle_threads() -> None:
    """Stop the pool's idle threads, so that a fork does not see a multithreaded process."""
    with suppress(IndexError):
        while True:
            thread, inbox = _idle_threads.pop()
            inbox.put(None)
            thread.join()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=stop_idle_threads, after_in_child=_idle_threads.clear)
