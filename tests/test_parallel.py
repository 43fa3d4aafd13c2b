"""The thread pool."""

import gc
import itertools
import os
import sys
import threading
import weakref

import numpy as np
import pytest

from fastvec.errors import TooLargeError
from fastvec.runtime.parallel import map_tasks, run_slices, run_tasks, stop_idle_threads


@pytest.mark.parametrize("kind", [list, iter])
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_results_are_ordered_and_the_earliest_error_is_raised(kind, threads):
    assert run_tasks(lambda _, task: task * 2, kind(range(500)), threads) == [*range(0, 1000, 2)]
    completed = set()

    def work(worker, task):
        if task >= 100:
            raise ValueError(task)
        completed.add(task)

    with pytest.raises(ValueError, match=r"^100$"):
        run_tasks(work, kind(range(500)), threads)
    assert completed == set(range(100))


def test_workers_run_concurrently_and_only_the_caller_iterates():
    barrier, readers = threading.Barrier(4, timeout=30), set()

    def generate_tasks():
        for number in range(4):
            readers.add(threading.current_thread())
            yield number

    workers = run_tasks(lambda worker, task: (barrier.wait(), worker)[1], generate_tasks(), 4)
    assert sorted(workers) == [0, 1, 2, 3]
    assert readers == {threading.current_thread()}


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs Linux")
def test_workers_get_disjoint_cores_and_the_caller_keeps_its_affinity():
    cores = os.sched_getaffinity(0)
    barrier = threading.Barrier(len(cores), timeout=30)
    affinities = run_tasks(
        lambda *_: (barrier.wait(), os.sched_getaffinity(0))[1], cores, len(cores)
    )
    assert sorted(core for affinity in affinities for core in affinity) == sorted(cores)
    assert os.sched_getaffinity(0) == cores


def test_thread_limit_is_reported_and_leaves_no_worker_running(monkeypatch):
    stop_idle_threads()
    start, started = threading.Thread.start, []

    def start_at_most_two(thread):
        if len(started) == 2:
            raise RuntimeError("can't start new thread")
        started.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_at_most_two)
    with pytest.raises(TooLargeError, match="threads=3"):
        run_tasks(max, range(9), 3)
    stop_idle_threads()
    assert [thread.is_alive() for thread in started] == [False, False]


def test_ctrl_c_at_any_call_or_return_stops_task_submission(request):
    # A collection runs weakref callbacks and destructors, in which Python discards an exception.
    gc.disable()
    request.addfinalizer(gc.enable)

    def generate_tasks(event_index):
        events = itertools.count()

        def raise_interrupt(frame, event, argument):  # signals are handled at these points
            if event in ("call", "c_return") and next(events) >= event_index:
                raise KeyboardInterrupt

        sys.setprofile(raise_interrupt)
        yield from range(1000)

    def run_with_interrupt(event_index):
        try:
            run_tasks(max, generate_tasks(event_index), 2)
        except KeyboardInterrupt:
            stopped.append(event_index)

    stopped = []
    for event_index in range(60):
        caller = threading.Thread(target=run_with_interrupt, args=[event_index], daemon=True)
        caller.start()
        caller.join(30)
        assert event_index in stopped


def test_ctrl_c_during_thread_start_is_not_reported_as_a_limit(monkeypatch):
    stop_idle_threads()

    def start(thread):
        try:
            raise KeyboardInterrupt
        finally:
            threading.Lock().release()

    monkeypatch.setattr(threading.Thread, "start", start)
    with pytest.raises(KeyboardInterrupt):
        run_tasks(max, range(9), 3)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_lazy_map_is_ordered_and_bounded(threads):
    tasks = itertools.count()
    results = map_tasks(lambda task: 12 // (50 - task), tasks, threads, lookahead=3)
    assert list(itertools.islice(results, 50)) == [12 // (50 - task) for task in range(50)]
    assert next(tasks) <= 52
    with pytest.raises(ZeroDivisionError):
        list(map_tasks(lambda task: 1 / task, [2, 1, 0, "later error"], threads))


def test_closing_a_lazy_map_returns_its_threads_to_the_pool():
    stop_idle_threads()
    thread_count = threading.active_count()
    for _ in range(20):
        results = map_tasks(str, itertools.count(), 3)
        assert next(results) == "0"
        results.close()
    assert threading.active_count() <= thread_count + 3


def test_tasks_may_run_tasks():
    def sum_range(_, length):
        return sum(run_tasks(lambda _, task: task, range(length), 3))

    assert run_tasks(sum_range, range(30), 3) == [sum(range(length)) for length in range(30)]


def test_idle_threads_hold_no_arrays():
    array = np.zeros(3)
    reference = weakref.ref(array)
    run_tasks(lambda _, task: task, [array, array], 2)
    del array
    assert reference() is None


@pytest.mark.parametrize("length", [0, 19, 20, 21, 1003])
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_slices_cover_each_index_once(length, threads):
    visited = []
    run_slices(lambda rows: visited.extend(range(length)[rows]), length, 10, threads)
    assert sorted(visited) == list(range(length))
    with pytest.raises(ZeroDivisionError):
        run_slices(lambda rows: 1 / (length - rows.stop), length, 10, threads)
