"""The CBOW planner whose cost does not depend on the window, or on the rows in a word.

A segment is a run of centers in one sentence, with one radius. Its inputs are differences of
prefix sums of the source rows. Their gradients go to a difference array, which is integrated and
applied after the segment. Until then the prefix sums are stale, so each input also includes the
sum of the segment's earlier gradients, weighted by how much of them its window would have received.
"""

from typing import NamedTuple

import numpy as np

from fastvec.kernels.compiler.jit import inlined
from fastvec.kernels.compiler.pointers import Pointer
from fastvec.kernels.compiler.row_products import gather_sparse, scatter_sparse
from fastvec.kernels.compiler.simd import LANES, get_address, store
from fastvec.kernels.sgd.batch import Batch, Text
from fastvec.kernels.sgd.examples import Objective, Worker, finish_input, flush_plan
from fastvec.kernels.sgd.replica import copy_new_rows
from fastvec.kernels.sgd.windows import (
    append_tags,
    append_targets,
    get_radius,
    get_tag_range,
    prefetch_targets,
)

MIN_SEGMENT_LENGTH = 16
TERM_COUNT = 5  # rows in an input, apart from tags


class PrefixSums(NamedTuple):
    """Per-thread buffers for one segment and its margins."""

    average: bool  # an input is the mean of its rows, not their sum
    sums: Pointer  # addresses of a row for each position, and one more; the first row stays zero
    differences: Pointer  # addresses of as many rows, which are zero between segments
    pending: int  # the address of the row that sums the segment's gradients
    ones: Pointer  # float32: one for each source row of a batch
    identity: Pointer  # int64 0, 1, 2, ...
    multiplicities: Pointer  # int32, by word; zero between segments


@inlined
def train_segments(
    objective: Objective,
    worker: Worker,
    text: Text,
    batch: Batch,
    buffers: PrefixSums,
    first: int,
    last: int,
    key: np.uint64,
) -> None:
    """Train CBOW on the centers at positions first..last."""
    plan, width = worker.plan, objective.shape.width
    sums, differences = buffers.sums, buffers.differences
    ones, rows = get_address(buffers.ones, 0), get_address(batch.source_rows, 0)
    indptr, stop = batch.source_indptr, first
    copy_new_rows(worker.replica, width)
    while stop < last:
        start = stop
        low, high = batch.sentence_starts[start], batch.sentence_stops[start]
        stop = max(start + 1, min(start + max(text.window, MIN_SEGMENT_LENGTH), high, last))
        first_tag, last_tag = get_tag_range(text, batch, start)
        if high == start or (high - low == 1 and first_tag == last_tag):
            continue
        radius = get_radius(text, start, key)
        low, high = max(low, start - radius), min(high, stop + radius)
        lists = get_address(indptr, low)
        gather_sparse(
            get_address(sums, 1), get_address(sums, 0), high - low, lists, rows, ones, width, 0
        )
        gain, index = _compute_gain(batch, buffers, low, high, 2 * radius + 1), np.int64(0)

        for center in range(start, stop):
            left, right = max(low, center - radius), min(high, center + radius + 1)
            row_count = indptr[right] - indptr[left] - indptr[center + 1] + indptr[center]
            fraction = np.float32(1 / (row_count + last_tag - first_tag))
            weight, step = (
                (fraction, np.float32(1)) if buffers.average else (np.float32(1), fraction)
            )
            offset = plan.source_indptr[index]
            for position, sign in ((right, 1), (left, -1), (center + 1, -1), (center, 1)):
                plan.source_rows[offset], plan.source_weights[offset] = (
                    sums[position - low],
                    sign * weight,
                )
                plan.update_rows[offset], plan.update_rates[offset] = (
                    differences[position - low],
                    -sign * step,
                )
                offset += 1
            overlap = max(0, min(right, (start + center) // 2 + radius + 1) - left) / (right - left)
            plan.source_rows[offset] = plan.update_rows[offset] = buffers.pending
            plan.source_weights[offset], plan.update_rates[offset] = (
                gain * overlap * row_count * fraction,
                1,
            )
            source_stop = append_tags(objective, worker, offset + 1, text, first_tag, last_tag)
            for j in range(offset + 1, source_stop):
                plan.update_rows[j], plan.source_weights[j] = plan.source_rows[j], weight
                plan.update_rates[j] *= step
            plan.source_indptr[index + 1], plan.input_rates[index] = source_stop, gain

            pair_stop = append_targets(
                plan, plan.pair_indptr[index], batch, center, center + 1, 1.0
            )
            fetched = prefetch_targets(plan, plan.prefetch_indptr[index], batch, center, center + 1)
            index = finish_input(objective, worker, index, pair_stop, fetched, 1, 1.0)
        flush_plan(objective, worker, index)

        changes, identity = get_address(differences, 0), get_address(buffers.identity, 0)
        gather_sparse(changes + 8, changes, high - low - 1, identity, changes + 8, ones, width, 0)
        rates = get_address(batch.source_rates, 0)
        scatter_sparse(changes, ones, high - low, lists, rows, rates, width)
        for i in range(high - low + 1):
            for column in range(0, width, LANES):
                store((differences[i], buffers.pending), column, 0)


@inlined
def _compute_gain(batch: Batch, buffers: PrefixSums, low: int, high: int, span: int) -> float:
    """Return how far the input of a window of `span` positions moves for a unit step.

    That is the mean row rate, where a word counts once more for each repetition in the window.
    """
    total, coverage = 0.0, min(1.0, span / (high - low))
    for position in range(low, high):
        word = batch.words[position]
        repetitions = 1 + 2 * coverage * buffers.multiplicities[word]
        buffers.multiplicities[word] += 1
        for j in range(batch.source_indptr[position], batch.source_indptr[position + 1]):
            total += batch.source_rates[j] * repetitions
    for position in range(low, high):
        buffers.multiplicities[batch.words[position]] = 0
    return total / (batch.source_indptr[high] - batch.source_indptr[low])
