"""The one training step: logistic losses of a plan's inputs against their targets.

Inputs are processed in groups of TILE_ROWS. A group's own pairs are a sparse product, and a prefix
of its block's shared negatives a dense one. Each group is scored from the rows as they are, then
its targets and sources are updated. The shared negatives are updated once, after the block.
"""

import math
from typing import NamedTuple

import numpy as np

from fastvec.kernels.compiler.jit import inlined, subroutine
from fastvec.kernels.compiler.pointers import Pointer
from fastvec.kernels.compiler.row_products import (
    TILE_ROWS,
    dot_dense,
    dot_sparse,
    gather_dense,
    gather_sparse,
    scatter_sparse,
)
from fastvec.kernels.compiler.simd import (
    LANES,
    Address,
    Vector,
    absolute,
    broadcast,
    exp2,
    fma,
    get_address,
    keep_first,
    load,
    maximum,
    prefetch_to_write,
    reduce_sum,
    store,
    store_sums,
    where_positive,
)
from fastvec.kernels.layout import LINE_FLOATS
from fastvec.kernels.sgd.plan import BlockShape, Plan

PREFETCH_INPUTS = 8  # the distance at which rows are prefetched

# Items of `Scratch.statistics`.
BLOCK_COUNT, ERROR_SUM, BASELINE_SUM = range(3)

_PREFETCH_FLOATS = 128  # the hardware prefetches the rest of a longer row, without stalling
_WARMUP_BLOCKS = 16  # before the mean of the control variate is accurate enough to use
_AVERAGED_BLOCKS = 128  # the memory of that running mean
_EIGHT_VECTORS = tuple(range(0, 8 * LANES, LANES))
_LOG2_E = math.log2(math.e)


class Scratch(NamedTuple):
    """Per-thread buffers of `run_plan`."""

    inputs: Pointer  # addresses of a row for each input of a block
    gradients: Pointer  # addresses of a row for each input of a group
    noise_mean: Pointer  # the address of a row: the running mean of baseline * negative
    indptr: Pointer  # int64 (2)
    partial_sums: Pointer  # float32: a vector for each pair of a group
    pair_errors: Pointer  # float32: one for each pair of the plan
    steps: Pointer  # float32 (TILE_ROWS): the step size of each input of a group
    input_stops: Pointer  # int64: for each tile of negatives, the block's inputs that may use it
    negative: float  # the total weight of the shared negatives for one example
    input_coefficients: Pointer  # float32 (1 + TILE_ROWS, shared_stride); the first row is padding
    shared_coefficients: Pointer  # float32 (block_size + TILE_ROWS, shared_stride)
    statistics: Pointer  # float32 (3), zeroed after each task


@subroutine
def run_plan(
    plan: Plan, shape: BlockShape, scratch: Scratch, input_count: int, learning_rate: float
) -> float:
    """Take one step on each of the first `input_count` inputs. Return their loss before it."""
    width, stride, rate = shape.width, shape.shared_stride, np.float32(learning_rate)
    gradients, steps = get_address(scratch.gradients, 0), get_address(scratch.steps, 0)
    partial_sums = get_address(scratch.partial_sums, 0)
    pair_rows, errors = get_address(plan.pair_rows, 0), get_address(scratch.pair_errors, 0)
    coefficients = get_address(scratch.input_coefficients, stride)
    statistics, loss, offset = scratch.statistics, 0.0, 0

    for block_start in range(0, input_count, shape.block_size):
        block_stop, offset = min(block_start + shape.block_size, input_count), offset + stride
        shared, baselines = (
            get_address(plan.shared_rows, offset),
            get_address(plan.shared_baselines, offset),
        )
        shared_count = shape.shared_count if plan.shared_rows[offset] else 0
        plan.shared_rows[offset - 1] = scratch.noise_mean[0]  # as negative number -1
        baseline_scale = _get_baseline_scale(statistics)
        losses = error_sums = baseline_sums = broadcast(0)
        for tile in range(shared_count // TILE_ROWS):
            scratch.input_stops[tile] = 0

        for start in range(block_start, block_stop, TILE_ROWS):
            count, position = min(TILE_ROWS, block_stop - start), start - block_start
            inputs = get_address(scratch.inputs, position)
            sources = get_address(plan.source_indptr, start)
            pairs = get_address(plan.pair_indptr, start)
            first_pair, last_pair = plan.pair_indptr[start], plan.pair_indptr[start + count]
            first = plan.prefetch_indptr[min(start + PREFETCH_INPUTS, input_count)]
            last = plan.prefetch_indptr[min(start + PREFETCH_INPUTS + count, input_count)]
            draw_count = min(shared_count, _count_draws(plan, shape, start, count))
            if draw_count and rate:  # `gather_dense` prefetches draw_count + 1 rows from `last`
                last = max(0, last - draw_count - 1)
            middle = (first + last) >> 1
            for tile in range(draw_count // TILE_ROWS):
                scratch.input_stops[tile] = position + count

            # Scores.
            rows, factors = get_address(plan.source_rows, 0), get_address(plan.source_weights, 0)
            gather_sparse(inputs, 0, count, sources, rows, factors, width, 0)
            _prefetch_rows(plan.prefetch_rows, first, middle, width)
            dot_sparse(inputs, count, pairs, pair_rows, width, partial_sums)
            dot_dense(inputs, shared, draw_count, width, coefficients, stride)
            for j in range(first_pair, last_pair, 8):
                vectors = load(partial_sums + 4 * LANES * (j - first_pair), _EIGHT_VECTORS)
                store_sums(errors, j, vectors)

            # Errors: the derivative of the log likelihood by each score.
            draw_weight = np.float32(scratch.negative) / np.float32(max(1, draw_count))
            for i in range(count if draw_count else 0):
                weight, own = (
                    plan.example_counts[start + i] * draw_weight,
                    coefficients + 4 * i * stride,
                )
                updates = get_address(scratch.shared_coefficients, (position + i) * stride)
                for j in range(0, shared_count, LANES):
                    store(updates, j, 0)
                for j in range(0, draw_count, LANES):
                    weights = keep_first(weight, draw_count - j)
                    error, log_loss = compute_logistic(0 - load(own, j))
                    error, expected = error * weights, load(baselines, j) * weights
                    losses = fma(weights, log_loss, losses)
                    error_sums, baseline_sums = error_sums + error, baseline_sums + expected
                    store(own, j, expected * baseline_scale - error)
                    rates = load(get_address(plan.shared_rates, offset), j)
                    store(updates, j, error * rates * -rate)
                mean_weight = -baseline_scale * weight * np.float32(draw_count)
                scratch.input_coefficients[(1 + i) * stride - 1] = mean_weight
            for j in range(first_pair, last_pair, LANES):
                labels = keep_first(load(get_address(plan.pair_weights, 0), j), last_pair - j)
                error, log_loss = compute_logistic(load(errors, j) * where_positive(labels, 1, -1))
                store(errors, j, labels * error)
                losses = fma(absolute(labels), log_loss, losses)
            if not rate:
                continue

            # Gradients of the inputs, and the step limit.
            _prefetch_rows(plan.prefetch_rows, middle, last, width)
            if draw_count:
                rows, factors = shared - 8, coefficients - 4
                upcoming = get_address(plan.prefetch_rows, last)
                gather_dense(
                    gradients, False, rows, draw_count + 1, factors, stride, 1, width, upcoming
                )
            bases = gradients if draw_count else 0
            gather_sparse(gradients, bases, count, pairs, pair_rows, errors, width, partial_sums)
            for i in range(count):
                step = rate * plan.input_rates[start + i]
                squared_norm = reduce_sum(load(partial_sums, i * LANES))
                scratch.steps[i] = rate
                if step * step * squared_norm > shape.max_step * shape.max_step:
                    shrink = np.float32(shape.max_step / (step * math.sqrt(squared_norm)))
                    scratch.steps[i] = rate * shrink
                    updates = get_address(scratch.shared_coefficients, (position + i) * stride)
                    for j in range(0, draw_count, LANES):
                        store(updates, j, load(updates, j) * shrink)

            # Updates.
            for j in range(first_pair, last_pair, LANES):
                rates = load(get_address(plan.pair_rates, 0), j)  # 0 must also win over NaN
                store(errors, j, where_positive(rates, load(errors, j) * rates, 0))
            scatter_sparse(inputs, steps, count, pairs, pair_rows, errors, width)
            rows, factors = get_address(plan.update_rows, 0), get_address(plan.update_rates, 0)
            scatter_sparse(gradients, steps, count, sources, rows, factors, width)

        loss += reduce_sum(losses)
        first, last = offset + stride, offset + stride + shape.shared_count  # the next negatives
        if shared_count and rate and plan.shared_rates[offset]:
            statistics[ERROR_SUM] += reduce_sum(error_sums)
            statistics[BASELINE_SUM] += reduce_sum(baseline_sums)
            _update_noise_mean(scratch, shared, baselines, width)
            inputs = get_address(scratch.inputs, 0)
            for j in range(0, shared_count, TILE_ROWS):
                rows, factors = shared + 8 * j, get_address(scratch.shared_coefficients, j)
                stop = scratch.input_stops[j // TILE_ROWS]
                if stop:
                    upcoming = inputs
                    if first < last and stop <= shared_count:
                        last = max(first, last - stop)
                        upcoming = get_address(plan.shared_rows, last)
                    gather_dense(rows, True, inputs, stop, factors, 1, stride, width, upcoming)
        _prefetch_rows(plan.shared_rows, first, last, width)
    return loss


@inlined
def _count_draws(plan: Plan, shape: BlockShape, start: int, count: int) -> int:
    """Return how many of the block's negatives a group of inputs should use.

    Sampled negatives add noise to an input in proportion to its examples and its rate, and a
    frequent word averages that noise out. Any count keeps the expected gradient.
    """
    demand = np.float32(0)
    for i in range(start, start + count):
        demand += plan.example_counts[i] * plan.input_rates[i]
    tiles = min(1e6, float(demand) * shape.draw_scale / (count * TILE_ROWS) + 0.5)
    return TILE_ROWS * max(1, int(tiles)) if shape.draw_scale else shape.shared_count


@inlined
def _get_baseline_scale(statistics: Pointer) -> np.float32:
    """Return the strength of the control variate, from 0 to 1.

    Much of the variance that sampled negatives give an input's gradient is in baseline * row. That
    is subtracted for each draw and its mean is added back, which keeps the expected gradient. It
    fades as the real errors fall below the baselines, as on graphs, where it would add variance.
    """
    if statistics[BLOCK_COUNT] < _WARMUP_BLOCKS or not statistics[BASELINE_SUM] > 0:
        return np.float32(0)
    ratio = min(np.float32(1), statistics[ERROR_SUM] / statistics[BASELINE_SUM])
    return ratio * ratio * ratio * ratio


@inlined
def _update_noise_mean(scratch: Scratch, shared: Address, baselines: Address, width: int) -> None:
    """Add a block's first negatives to the running mean, which is the row listed before them."""
    scratch.statistics[BLOCK_COUNT] += 1
    weight = np.float32(1) / min(scratch.statistics[BLOCK_COUNT], np.float32(_AVERAGED_BLOCKS))
    coefficients, mean = (
        get_address(scratch.input_coefficients, 0),
        get_address(scratch.noise_mean, 0),
    )
    store(coefficients, 1, load(baselines, 0) * (weight / TILE_ROWS))
    scratch.input_coefficients[0], scratch.indptr[1] = 1 - weight, 1 + TILE_ROWS
    gather_sparse(mean, 0, 1, get_address(scratch.indptr, 0), shared - 8, coefficients, width, 0)


@inlined
def _prefetch_rows(rows: Pointer, start: int, stop: int, width: int) -> None:
    width = min(width, _PREFETCH_FLOATS)
    for i in range(start, stop):
        row = rows[i]
        for column in range(0, width - 1, LINE_FLOATS):
            prefetch_to_write(row, column)
        prefetch_to_write(row, width - 1)


@inlined
def compute_logistic(margin: Vector) -> tuple[Vector, Vector]:
    """Return 1 - sigmoid(margin) and -log(sigmoid(margin)), without overflow."""
    # The floor keeps products of small gradients clear of slow subnormal numbers.
    small = exp2(maximum(-40, absolute(margin) * -_LOG2_E))
    error = where_positive(margin, small, 1) / (small + 1)
    # log(1 + small), to within 1e-5.
    series = fma(fma(small, 0.03215845, -0.13606275), small, 0.28947478)
    series = fma(fma(series, small, -0.49190896), small, 0.99949556)
    return error, fma(series, small, maximum(0, 0 - margin))
