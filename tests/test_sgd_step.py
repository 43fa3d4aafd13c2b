"""The training step, `run_plan`, against NumPy."""

from itertools import batched
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from fastvec.kernels.compiler.jit import simd_kernel, specialize
from fastvec.kernels.compiler.row_products import TILE_ROWS
from fastvec.kernels.sgd.block import run_plan
from fastvec.train.sgd.buffers import allocate_plan, allocate_scratch
from fastvec.train.sgd.tuning import create_block_shape
from tests.training import GuardedRows, guard_allocations

pytestmark = pytest.mark.kernel


class Input(NamedTuple):
    sources: list  # of (row, weight, rate)
    pairs: list  # of (row, label, rate)
    example_count: int = 1
    rate: float = 1.0


class Step(NamedTuple):
    """A plan on the rows of one matrix."""

    inputs: list
    shared: np.ndarray = np.zeros((1, 0), int)  # the rows that each block shares
    block_size: int = 16
    negative: float = 3.0
    max_step: float = np.inf
    shared_rate: float = 1.0


@simd_kernel
def call_run_plan(plan, shape, scratch, input_count, learning_rate):
    return run_plan(plan, shape, scratch, input_count, learning_rate)


def prepare_step(rows, step, baselines=None):
    """Return the arguments of `run_plan` for a step on `GuardedRows`."""
    shared_count = step.shared.shape[1]
    shape = create_block_shape(rows.matrix.shape[1], step.block_size, shared_count)
    shape = shape._replace(max_step=step.max_step)
    source_count, pair_count = (max(len(item[i]) for item in step.inputs) for i in (0, 1))
    plan, source, pair = allocate_plan(shape, source_count, pair_count), 0, 0
    for index, item in enumerate(step.inputs):
        for row, plan.source_weights[source], plan.update_rates[source] in item.sources:
            plan.source_rows[source] = plan.update_rows[source] = rows.addresses[row]
            source += 1
        for row, plan.pair_weights[pair], plan.pair_rates[pair] in item.pairs:
            plan.pair_rows[pair] = rows.addresses[row]
            pair += 1
        plan.source_indptr[index + 1], plan.pair_indptr[index + 1] = source, pair
        plan.example_counts[index], plan.input_rates[index] = item.example_count, item.rate
    for block, shared in enumerate(step.shared, start=1):
        cells = slice(block * shape.shared_stride, block * shape.shared_stride + shared_count)
        plan.shared_rows[cells], plan.shared_rates[cells] = rows.addresses[shared], step.shared_rate
        plan.shared_baselines[cells] = 0 if baselines is None else baselines[shared]
    return plan, shape, allocate_scratch(shape, pair_count, step.negative), len(step.inputs)


def run_step(matrix, step, rate, contiguous=False, baselines=None):
    """Return the kernel's loss, and the matrix after its step."""
    rows = GuardedRows(matrix, contiguous)
    with guard_allocations():
        arguments = *prepare_step(rows, step, baselines), float(rate)
        loss = specialize(call_run_plan, *arguments)(*arguments)
    return loss, rows.read()


def run_reference(matrix, step, rate):
    """Return the same from NumPy: a group reads before it writes, and so does a block."""
    matrix, loss = np.array(matrix, float), 0.0
    blocks = batched(step.inputs, step.block_size, strict=False)
    for block, shared in zip(blocks, step.shared, strict=True):
        deferred = np.zeros_like(matrix)
        for group in batched(block, TILE_ROWS, strict=False):
            before = matrix.copy()
            for sources, pairs, example_count, input_rate in group:
                vector = sum(weight * before[row] for row, weight, _ in sources)
                weight = step.negative * example_count / max(1, len(shared))
                terms = [(row, label, 1, row_rate, matrix) for row, label, row_rate in pairs]
                terms += [(row, -1, weight, step.shared_rate, deferred) for row in shared]
                gradient, updates = np.zeros_like(vector), []
                for row, label, weight, row_rate, target in terms:
                    margin = label * vector @ before[row]
                    loss += weight * np.logaddexp(0, -margin)
                    gradient += (error := weight * label * expit(-margin)) * before[row]
                    updates.append((target, row, error * row_rate * vector))
                distance = rate * input_rate * np.linalg.norm(gradient)
                size = rate * step.max_step / distance if distance > step.max_step else rate
                updates += [(matrix, row, row_rate * gradient) for row, _, row_rate in sources]
                for target, row, change in updates:
                    target[row] += size * change
        matrix += deferred
    return loss, matrix


def test_step_matches_the_worked_example():
    step = Step([Input([(0, 1, 1)], [(1, 1, 1), (2, -1, 1)])])
    loss, matrix = run_step([[1, 0.5], [0.5, 1], [1, -0.5], [0, 0]], step, 0.1)
    assert loss == pytest.approx(1.450, abs=1e-3)
    expected = [[0.946, 0.561], [0.527, 1.013], [0.932, -0.534], [0, 0]]
    np.testing.assert_allclose(matrix, expected, atol=1e-3)
    loss, unchanged = run_step(matrix, step, 0)
    assert loss == pytest.approx(1.322, abs=1e-3)
    np.testing.assert_array_equal(unchanged, matrix)


def test_step_is_the_finite_difference_gradient():
    random = np.random.default_rng(0)
    matrix, shared = random.normal(0, 0.5, (12, 19)), np.array([[8, 9, 9, 11]])
    weights, labels = random.random((3, 4)), random.choice([-1, 1], (3, 5))
    inputs = [
        Input(
            [(row, weight, weight) for row, weight in enumerate(weights[i])],
            [(4 + j, label, 1) for j, label in enumerate(labels[i])],
            example_count=1 + i,
        )
        for i in range(3)
    ]

    def compute_loss(matrix):
        scores = weights @ matrix[:4] @ matrix.T
        negatives = np.logaddexp(0, scores[:, shared[0]]).mean(1) @ [3, 6, 9]
        return np.logaddexp(0, -labels * scores[:, 4:9]).sum() + negatives

    loss, moved = run_step(matrix, Step(inputs, shared), 0.02)
    assert loss == pytest.approx(compute_loss(matrix), rel=1e-4)
    for index in np.ndindex(matrix.shape):
        offset = np.zeros_like(matrix)
        offset[index] = 1e-5
        slope = (compute_loss(matrix + offset) - compute_loss(matrix - offset)) / 2e-5
        assert (matrix[index] - moved[index]) / 0.02 == pytest.approx(slope, abs=1e-4)


@given(
    dim=st.integers(1, 300),
    input_count=st.integers(1, 40),
    row_count=st.integers(1, 20),
    block_size=st.sampled_from([1, 2, 4, 8, 16, 32]),
    shared_count=st.sampled_from([0, 4, 8, 12, 16, 36]),
    contiguous=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_step_matches_numpy_at_any_size_with_repeated_rows(
    dim, input_count, row_count, block_size, shared_count, contiguous, seed
):
    random = np.random.default_rng(seed)

    def draw_entries(count, values):
        rows, rates = random.integers(row_count, size=count), random.choice([0, 0.5, 1], count)
        return list(zip(rows, random.choice(values, count), rates, strict=True))

    inputs = [
        Input(
            draw_entries(random.integers(1, 4), [0.5, -0.25]),
            draw_entries(random.integers(20), [1, -1]),
            random.integers(4),
            random.choice([0.5, 2]),
        )
        for _ in range(input_count)
    ]
    shared = random.integers(row_count, size=(-(-input_count // block_size), shared_count))
    step = Step(inputs, shared, block_size, max_step=random.choice([0.02, np.inf]), shared_rate=0.5)
    matrix, rate = random.normal(0, 1 / dim**0.25, (row_count, dim)), random.choice([0.001, 0.005])
    loss, actual = run_step(matrix, step, rate, contiguous)
    expected_loss, expected = run_reference(matrix, step, rate)
    assert loss == pytest.approx(expected_loss, rel=1e-4, abs=1e-3)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("score", [7.0, 100.0, 1e6])
def test_step_corrects_a_saturated_wrong_score(score):
    loss, matrix = run_step([[1.0], [score]], Step([Input([(0, 1, 1)], [(1, -1, 1)])]), 0.5)
    assert loss == pytest.approx(score, rel=1e-3)
    assert matrix[1, 0] == pytest.approx(score - 0.5, abs=1e-3)


@pytest.mark.parametrize("rate", [1, 1e4])
def test_step_limit_scales_the_whole_gradient(rate):
    matrix = np.random.default_rng(0).normal(0, 0.5, (6, 9))
    step = Step([Input([(0, 1, 1)], [(1, 1, 1)])], np.array([[2, 3, 4, 5]]))
    unlimited = run_step(matrix, step, 1)[1] - matrix
    limited = run_step(matrix, step._replace(max_step=0.25), rate)[1] - matrix
    assert np.linalg.norm(unlimited[0]) > 0.25
    np.testing.assert_allclose(limited, unlimited * 0.25 / np.linalg.norm(unlimited[0]), atol=1e-5)


def test_control_variate_keeps_the_expected_gradient_with_less_variance():
    """Each input starts at zero and the negatives barely move, so its change is one sample."""
    random, input_count, rate = np.random.default_rng(0), 256, 1e-3
    negatives, baselines = random.normal(1, 1, (10, 6)), random.uniform(0.4, 0.5, 10)
    matrix = np.concatenate([negatives, np.zeros((input_count, 6))])
    inputs = [Input([(10 + i, 1, 1)], [], example_count=2) for i in range(input_count)]
    samples = {"plain": [], "corrected": []}
    for _ in range(16):
        step = Step(inputs, random.integers(10, size=(input_count, 4)), block_size=1)
        for name, expected_errors in (("plain", None), ("corrected", baselines)):
            after = run_step(matrix, step, rate, baselines=expected_errors)[1]
            samples[name] += list(after[10 + input_count // 4 :] / rate)
    expected = -0.5 * 2 * step.negative * negatives.mean(0)
    for gradients in samples.values():
        np.testing.assert_allclose(np.mean(gradients, axis=0), expected, atol=0.1)
    assert np.var(samples["corrected"], axis=0).sum() < 0.2 * np.var(samples["plain"], axis=0).sum()
