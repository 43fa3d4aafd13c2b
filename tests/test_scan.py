import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastvec.errors import TooLargeError
from fastvec.vectors import scan

pytestmark = pytest.mark.kernel

EXIT_AND_FORK = """
import os, numpy as np
from fastvec.vectors import scan

scan._MIN_TASK_FLOATS, scan._MAX_POLLS = 1, 1 << 60  # workers poll until they are stopped
matrix = np.ones((5000, 4), np.float32)
scan.scan_rows(matrix, matrix[:1], range(5000), 3)
child = os.fork()
assert (scan.scan_rows(matrix, matrix[:1], range(5000), 3) == 2).all()
assert not child or os.waitpid(child, 0)[1] == 0
"""


@pytest.fixture(autouse=True)
def start_workers_for_any_size(monkeypatch):
    monkeypatch.setattr(scan, "_MIN_TASK_FLOATS", 1)


def make_problem(row_count, dim):
    """Return a matrix between NaN guard values, queries, and the expected scores."""
    padded = np.full((row_count + 2, dim + 3), np.nan, np.float32)
    matrix, generator = padded[1:-1, 1 : dim + 1], np.random.default_rng(dim)
    matrix[:] = generator.standard_normal(matrix.shape)
    queries = generator.standard_normal((3, dim), np.float32) / np.float32(dim**0.5)
    return matrix, queries, queries @ matrix.T.astype(float) / np.linalg.norm(matrix, axis=1)


@pytest.mark.parametrize(("row_count", "dim"), [(1, 1), (4099, 3), (2051, 47), (19, 20_001)])
@pytest.mark.parametrize("threads", [1, 3])
def test_scan_matches_the_reference_for_any_rows(row_count, dim, threads):
    matrix, queries, expected = make_problem(row_count, dim)
    every_row = range(row_count)
    for rows in (every_row, every_row[3:-2], every_row[::-2], np.arange(row_count)[::3]):
        block = scan.scan_rows(matrix, queries, rows, threads)
        np.testing.assert_allclose(block, expected[:, rows], atol=1e-5)


def test_concurrent_scans_of_different_sizes_are_independent():
    matrix, queries, _ = make_problem(9000, 5)
    expected = scan.scan_rows(matrix, queries, range(9000), 1)

    def check_scan(start):
        block = scan.scan_rows(matrix, queries, range(start, 9000), 3)
        return np.array_equal(block, expected[:, start:])

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(check_scan, range(0, 9000, 17)))


def test_caller_scans_alone_if_no_worker_can_start(monkeypatch):
    def reject_job(function):
        raise TooLargeError("can't start new thread")

    monkeypatch.setattr(scan, "start_background_job", reject_job)
    matrix, queries, expected = make_problem(5000, 5)
    np.testing.assert_allclose(scan.scan_rows(matrix, queries, range(5000), 7), expected, atol=1e-5)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_polling_workers_stop_before_fork_and_exit():
    subprocess.run([sys.executable, "-c", EXIT_AND_FORK], check=True, timeout=120)
