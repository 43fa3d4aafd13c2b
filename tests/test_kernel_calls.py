"""Passing arguments, results and exceptions between Python and a kernel."""

import sys
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NamedTuple

import numpy as np
import pytest

from fastvec.kernels.compiler.jit import as_read_only, kernel, specialize
from fastvec.kernels.compiler.pointers import as_pointer

pytestmark = pytest.mark.kernel


class Operands(NamedTuple):
    values: np.ndarray
    scales: tuple


@kernel
def echo(value):
    return value


@kernel
def sum_weighted(matrix):
    total = 0.0
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            total += matrix[i, j] * (10 * i + j)
    return total


@kernel
def scale_item(operands, index):
    if index is None:
        return 0.0
    return operands.values[index] * operands.scales[0] + operands.scales[1]


@kernel
def require_positive(value):
    if value <= 0:
        raise ValueError("value must be positive")


@kernel
def wait_for_flag(flags, iterations):
    """Set flags[0], and return whether another thread sets flags[1] while this one runs."""
    flags[0] = 1
    for i in range(iterations):
        flags[2 + (i & 1) * flags[0]] = i  # may alias flags[1], which is therefore loaded again
        if flags[1]:
            return True
    return False


@pytest.mark.parametrize(
    "value", [-(2**63), 0.1, True, None, np.uint64(2**64 - 1), np.float32(0.1), (1, (2.5, False))]
)
def test_scalars_and_tuples_round_trip(value):
    assert echo(value) == value


def test_integers_above_int64_have_their_own_signature():
    values = [(2**63, None), (-1, None), (2**64 - 1, None), (2**63 - 1, None)]
    assert list(map(echo, values)) == values


def test_each_array_layout_and_dtype_is_read_correctly():
    matrix = np.random.default_rng(0).integers(100, size=(4, 6)).astype(np.float32)
    views = matrix, matrix.T, matrix[::-1, ::2], matrix[:1], as_read_only(matrix), matrix[:0]
    for view in (*views, matrix.astype(np.int16)):
        rows, columns = np.indices(view.shape)
        assert sum_weighted(view) == (view * (10 * rows + columns)).sum()


def test_named_tuples_pointers_and_none():
    operands = Operands(as_pointer([1, 2, 3], np.int32), (2, 0.5))
    assert (scale_item(operands, 2), scale_item(operands, None)) == (6.5, 0)
    assert specialize(scale_item, operands, 0)(operands, np.int32(1)) == 4.5


def test_exceptions_reach_the_caller():
    assert require_positive(1) is None
    with pytest.raises(ValueError, match="value must be positive"):
        require_positive(0)
    with pytest.raises(OverflowError):
        require_positive(2**70)
    with pytest.raises(TypeError, match="cannot take an argument"):
        echo("text")


def test_calls_leak_no_references():
    matrix, value = np.ones((2, 2)), 10**12
    before = sys.getrefcount(matrix), sys.getrefcount(value)
    result = [(sum_weighted(matrix), echo(value)) for _ in range(100)][-1][1]
    assert (sys.getrefcount(matrix), sys.getrefcount(value)) == before
    assert sys.getrefcount(result) <= 2


def test_kernel_releases_the_gil():
    flags = np.zeros(4, np.int64)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(wait_for_flag, flags, 10**10)
        while not (flags[0] or future.done()):
            wait([future], 0.01)
        flags[1] = 1
    assert future.result()
