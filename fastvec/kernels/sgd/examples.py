"""Appending examples to a plan, drawing their negatives, and running the plan when it is full."""

from typing import NamedTuple

import numpy as np

from fastvec.kernels.compiler.jit import inlined, subroutine
from fastvec.kernels.compiler.pointers import Pointer
from fastvec.kernels.compiler.simd import (
    LANES,
    broadcast,
    get_address,
    keep_first,
    load,
    prefetch,
    reduce_sum,
    store,
)
from fastvec.kernels.random import advance_key, draw_bits
from fastvec.kernels.sampling import AliasTable, draw_outcome
from fastvec.kernels.sgd.block import Scratch, run_plan
from fastvec.kernels.sgd.plan import PLANNED_ENTRIES, PLANNED_INPUTS, BlockShape, Plan
from fastvec.kernels.sgd.replica import (
    OUTPUT,
    Matrices,
    Replica,
    copy_new_rows,
    prefetch_lookups,
    resolve_row,
)

# Items of `Worker.totals`.
LOSS, EXAMPLE_COUNT, LEARNING_RATE = range(3)


class NegativeSampler(NamedTuple):
    """The noise distribution."""

    table: AliasTable
    baselines: Pointer  # float32, by word: the expected error on it as a negative
    own_count: int  # negatives that each example draws for itself


class Objective(NamedTuple):
    """What all workers share, apart from the text."""

    matrices: Matrices
    shape: BlockShape
    sampler: NegativeSampler


class Worker(NamedTuple):
    """Per-thread state."""

    replica: Replica
    plan: Plan
    scratch: Scratch
    key: Pointer  # uint64 (1): the stream from which negatives are drawn
    totals: Pointer  # float64 (3)


@inlined
def weigh_sources(plan: Plan, index: int, source_stop: int, average: bool) -> None:
    """End the source list of input `index`, whose rows and rates are in place.

    An average gives each row the undivided gradient, and a sum divides it among them.
    """
    source_start = plan.source_indptr[index]
    fraction = np.float32(1) / np.float32(source_stop - source_start)
    weights, rates = get_address(plan.source_weights, 0), get_address(plan.update_rates, 0)
    for j in range(source_start, source_stop, LANES):
        store(weights, j, fraction if average else np.float32(1))
        if not average:
            store(rates, j, load(rates, j) * fraction)
    plan.source_indptr[index + 1] = source_stop


@inlined
def finish_input(
    objective: Objective,
    worker: Worker,
    index: int,
    pair_stop: int,
    prefetch_stop: int,
    example_count: int,
    weight: float,
) -> int:
    """Add input `index`'s own negatives, and run a full plan. Return the next input's index."""
    plan, sampler = worker.plan, objective.sampler
    draw_count = sampler.own_count * example_count
    if draw_count:
        key = worker.key[0]
        for j in range(draw_count):
            word = draw_outcome(sampler.table, draw_bits(key, j))
            row, rate = resolve_row(objective.matrices, worker.replica, OUTPUT, word)
            plan.pair_rows[pair_stop + j] = plan.prefetch_rows[prefetch_stop + j] = row
            plan.pair_rates[pair_stop + j], plan.pair_weights[pair_stop + j] = rate, -weight
        worker.key[0] = advance_key(key, draw_count)
    plan.example_counts[index] = example_count * weight
    worker.totals[EXAMPLE_COUNT] += example_count * weight
    index += 1
    plan.pair_indptr[index] = pair_stop + draw_count
    plan.prefetch_indptr[index] = prefetch_stop + draw_count
    if index & (objective.shape.block_size - 1):
        return index
    entry_count = plan.pair_indptr[index] + plan.source_indptr[index] + plan.prefetch_indptr[index]
    if index < PLANNED_INPUTS and entry_count < PLANNED_ENTRIES:
        return index
    return flush_plan(objective, worker, index)


@subroutine
def flush_plan(objective: Objective, worker: Worker, input_count: int) -> int:
    """Draw each block's shared negatives and run the plan. Return 0, the next input's index."""
    matrices, shape, sampler = objective
    plan, key, stride = worker.plan, worker.key[0], shape.shared_stride
    stop = ((input_count - 1) // shape.block_size + 2) * stride
    if plan.updates_sources:  # not while planning, when loads would wait for overlapping stores
        for i in range(input_count):
            sums, last = broadcast(0), plan.source_indptr[i + 1]
            for j in range(plan.source_indptr[i], last, LANES):
                rates = load(get_address(plan.update_rates, 0), j)
                sums += keep_first(rates * load(get_address(plan.source_weights, 0), j), last - j)
            plan.input_rates[i] = reduce_sum(sums)
    # Two passes, so that the cache misses of one draw overlap with those of the next.
    for offset in range(stride, stop, stride):
        for j in range(offset, offset + shape.shared_count):
            word = plan.shared_rows[j] = draw_outcome(sampler.table, draw_bits(key, j))
            prefetch_lookups(matrices, worker.replica, OUTPUT, word)
            prefetch(get_address(sampler.baselines, word), 0)
    for offset in range(stride, stop, stride):
        for j in range(offset, offset + shape.shared_count):
            word = plan.shared_rows[j]
            row, rate = resolve_row(matrices, worker.replica, OUTPUT, word)
            plan.shared_rows[j], plan.shared_rates[j] = row, rate
            plan.shared_baselines[j] = sampler.baselines[word]
            prefetch(row, 0)
    # One line of each row, back to back, so that their TLB misses overlap too.
    for j in range(plan.prefetch_indptr[input_count]):
        prefetch(plan.prefetch_rows[j], 0)
    worker.key[0] = advance_key(key, stop)
    copy_new_rows(worker.replica, shape.width)
    rate = worker.totals[LEARNING_RATE]
    worker.totals[LOSS] += run_plan(plan, shape, worker.scratch, input_count, rate)
    return 0
