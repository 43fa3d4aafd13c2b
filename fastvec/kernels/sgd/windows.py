"""The planner for text: windows on a batch become inputs and pairs."""

from typing import NamedTuple

import numpy as np

from fastvec.kernels.compiler.jit import inlined
from fastvec.kernels.compiler.pointers import Pointer
from fastvec.kernels.compiler.simd import (
    LANES,
    get_address,
    load,
    maximum,
    store,
    where_positive,
)
from fastvec.kernels.random import draw_bits, get_low_bits
from fastvec.kernels.sgd.batch import Batch, Text
from fastvec.kernels.sgd.examples import (
    Objective,
    Worker,
    finish_input,
    weigh_sources,
)
from fastvec.kernels.sgd.plan import Plan
from fastvec.kernels.sgd.replica import DOCUMENTS, resolve_row
from fastvec.kernels.window import draw_radius

# What is predicted from what. DM is CBOW with tags.
SKIPGRAM, CBOW, DBOW = range(3)

_RADIUS_CENTERS = 32  # centers that share a radius, which keeps branches predictable
_MAX_CENTER_WEIGHT = 4
_MAX_PREFETCHED_GAP = 3  # dropped centers whose new contexts the next center prefetches


class Traversal(NamedTuple):
    """The order in which centers become inputs.

    Adjacent centers are correlated, so their steps on a shared negative would add up. A batch is
    therefore cut into `stream_count` streams, which take turns to give `run_length` centers.
    """

    architecture: int
    stream_count: int
    run_length: int
    max_band: int  # skip-gram splits a wider window into inputs with this many distances each
    average: bool  # an input is the mean of its rows, not their sum
    mean_rate: float  # of a skip-gram center, if frequent words are sampled; otherwise 0


@inlined
def get_radius(text: Text, position: int, key: np.uint64) -> int:
    """Return the window radius for a position of the batch."""
    return (
        draw_radius(text.window, draw_bits(key, position)) if text.dynamic_window else text.window
    )


@inlined
def _copy_vector(target: Pointer, offset: int, source: Pointer, start: int) -> None:
    store(get_address(target, offset), 0, load(get_address(source, start), 0))


@inlined
def _copy_addresses(target: Pointer, offset: int, source: Pointer, start: int) -> None:
    """Copy LANES addresses, which fill two vectors."""
    store(get_address(target, offset), (0, LANES), load(get_address(source, start), (0, LANES)))


@inlined
def append_targets(
    plan: Plan, offset: int, batch: Batch, start: int, stop: int, weight: float
) -> int:
    """Add the targets of positions start..stop as pairs from `offset`. Return where they end."""
    first, last = batch.target_indptr[start], batch.target_indptr[stop]
    for j in range(0, last - first + 1, LANES):  # whole vectors, and usually exactly one
        _copy_addresses(plan.pair_rows, offset + j, batch.target_rows, first + j)
        labels = load(get_address(batch.target_labels, first), j)
        store(get_address(plan.pair_weights, offset), j, labels * weight)
        _copy_vector(plan.pair_rates, offset + j, batch.target_rates, first + j)
    return offset + last - first


@inlined
def _append_sources(plan: Plan, offset: int, batch: Batch, start: int, stop: int) -> int:
    """Add the sources of positions start..stop from `offset`. Return where they end."""
    first, last = batch.source_indptr[start], batch.source_indptr[stop]
    for j in range(0, last - first + 1, LANES):
        _copy_addresses(plan.source_rows, offset + j, batch.source_rows, first + j)
        _copy_vector(plan.update_rates, offset + j, batch.source_rates, first + j)
    return offset + last - first


@inlined
def _append_prefetches(plan: Plan, offset: int, rows: Pointer, first: int, last: int) -> int:
    for j in range(0, last - first + 1, LANES // 2):
        _copy_vector(plan.prefetch_rows, offset + j, rows, first + j)
    return offset + last - first


@inlined
def prefetch_targets(plan: Plan, offset: int, batch: Batch, start: int, stop: int) -> int:
    """List the targets of positions start..stop for prefetching. Return where the list ends."""
    indptr = batch.target_indptr
    return _append_prefetches(plan, offset, batch.target_rows, indptr[start], indptr[stop])


@inlined
def append_tags(
    objective: Objective, worker: Worker, offset: int, text: Text, start: int, stop: int
) -> int:
    """Add text.tag_rows[start:stop] as sources from `offset`. Return where they end."""
    for j in range(start, stop):
        tag = np.int64(text.tag_rows[j])
        row, rate = resolve_row(objective.matrices, worker.replica, DOCUMENTS, tag)
        worker.plan.source_rows[offset], worker.plan.update_rates[offset] = row, rate
        offset += 1
    return offset


@inlined
def get_tag_range(text: Text, batch: Batch, position: int) -> tuple[int, int]:
    """Return the range of `text.tag_rows` for the sentence at a position."""
    if not text.sentence_count:
        return 0, 0
    sentence = batch.sentence_indices[position]
    return text.tag_indptr[sentence], text.tag_indptr[sentence + 1]


@inlined
def _order_centers(batch: Batch, traversal: Traversal, first: int, last: int) -> int:
    """List the runs of each turn in `batch.centers`, without boundaries. Return their length."""
    run_length, count = traversal.run_length, 0
    stride = ((last - first - 1) // (traversal.stream_count * run_length) + 1) * run_length
    for turn_start in range(first, first + stride, run_length):
        for run_start in range(turn_start, last, stride):
            for center in range(run_start, min(run_start + run_length, last)):
                batch.centers[count] = center
                count += batch.sentence_stops[center] > center
    return count


@inlined
def _sample_centers(
    batch: Batch, count: int, last: int, block_size: int, mean_rate: float, key: np.uint64
) -> int:
    """Spend the work where it reduces noise most. Return how many centers remain.

    A frequent word has updates to spare, and a rate below the mean. It is kept as a center with
    their ratio as probability, and weighted by the inverse, which keeps the expected gradient. It
    is still always a context. In each block the other words come first, so that the inputs of a
    group need about as many negatives.
    """
    centers, frequent, kept = batch.centers, batch.frequent_centers, 0
    indptr, weights = batch.source_indptr, batch.source_weights
    for j in range(0, indptr[last], LANES):
        ratios = mean_rate / load(get_address(batch.source_rates, 0), j)
        ratios = where_positive(ratios - _MAX_CENTER_WEIGHT, _MAX_CENTER_WEIGHT, ratios)
        store(get_address(weights, 0), j, maximum(ratios, 1))
    gap = 0
    for i in range(count):
        center = centers[kept] = centers[i]
        draw = np.int64(get_low_bits(draw_bits(key, -2 - i)))
        is_kept = int(draw * float(weights[indptr[center]]) < 2.0**32)
        batch.center_gaps[center] = min(gap, _MAX_PREFETCHED_GAP)
        kept, gap = kept + is_kept, (gap + 1) & (is_kept - 1)
    for start in range(0, kept, block_size):
        rare_stop, frequent_count = start, 0
        for i in range(start, min(start + block_size, kept)):
            center = centers[rare_stop] = frequent[frequent_count] = centers[i]
            is_rare = weights[indptr[center]] == 1
            rare_stop, frequent_count = rare_stop + is_rare, frequent_count + 1 - is_rare
        for i in range(frequent_count):
            centers[rare_stop + i] = frequent[i]
    return kept


@inlined
def plan_skipgram(
    objective: Objective,
    worker: Worker,
    text: Text,
    batch: Batch,
    traversal: Traversal,
    first: int,
    last: int,
    key: np.uint64,
) -> int:
    """Plan each center as an input that predicts its contexts. Return the inputs not yet run."""
    plan, index, indptr = worker.plan, int(np.int64(0)), batch.source_indptr
    count = _order_centers(batch, traversal, first, last)
    if traversal.mean_rate:
        count = _sample_centers(
            batch, count, last, objective.shape.block_size, traversal.mean_rate, key
        )
    for start in range(0, count, _RADIUS_CENTERS):
        radius = get_radius(text, start, key)
        band = (radius - 1) // ((radius - 1) // traversal.max_band + 1) + 1
        for near in range(0, radius, max(1, band)):
            far, is_reached = min(near + band, radius), False
            reach = min(near + traversal.max_band, text.window)  # of this band at any radius
            for i in range(start, min(start + _RADIUS_CENTERS, count)):
                center = batch.centers[i]
                low, high = batch.sentence_starts[center], batch.sentence_stops[center]
                left, left_stop = max(low, center - far), max(low, center - near)
                right, right_stop = min(high, center + near + 1), min(high, center + far + 1)
                example_count = left_stop - left + right_stop - right
                if not example_count:
                    continue
                source = _append_sources(plan, plan.source_indptr[index], batch, center, center + 1)
                weigh_sources(plan, index, source, True)
                weight = (
                    batch.source_weights[indptr[center]] if traversal.mean_rate else np.float32(1)
                )
                pair = append_targets(plan, plan.pair_indptr[index], batch, left, left_stop, weight)
                pair = append_targets(plan, pair, batch, right, right_stop, weight)
                fetched, ahead = plan.prefetch_indptr[index], min(center + reach, last - 1)
                rows = batch.source_rows
                fetched = _append_prefetches(
                    plan, fetched, rows, indptr[center], indptr[center + 1]
                )
                behind = max(0, ahead - batch.center_gaps[center])
                fetched = prefetch_targets(plan, fetched, batch, behind, ahead + 1)
                index = finish_input(objective, worker, index, pair, fetched, example_count, weight)
                is_reached = True
            if not is_reached:  # no sentence is that long
                break
    return index


@inlined
def plan_cbow(
    objective: Objective,
    worker: Worker,
    text: Text,
    batch: Batch,
    traversal: Traversal,
    first: int,
    last: int,
    key: np.uint64,
) -> int:
    """Plan each window, with its tags, as an input that predicts its center."""
    radius = text.window
    plan, index, indptr = worker.plan, int(np.int64(0)), batch.source_indptr
    for i in range(_order_centers(batch, traversal, first, last)):
        center = batch.centers[i]
        if not i & (_RADIUS_CENTERS - 1):
            radius = get_radius(text, i, key)
        left = max(batch.sentence_starts[center], center - radius)
        right = min(batch.sentence_stops[center], center + radius + 1)
        source = _append_sources(plan, plan.source_indptr[index], batch, left, center)
        source = _append_sources(plan, source, batch, center + 1, right)
        first_tag, last_tag = get_tag_range(text, batch, center)
        source = append_tags(objective, worker, source, text, first_tag, last_tag)
        if source == plan.source_indptr[index]:
            continue
        weigh_sources(plan, index, source, traversal.average)
        pair = append_targets(plan, plan.pair_indptr[index], batch, center, center + 1, 1.0)
        fetched = prefetch_targets(plan, plan.prefetch_indptr[index], batch, center, center + 1)
        fetched = _append_prefetches(
            plan, fetched, batch.source_rows, indptr[right - 1], indptr[right]
        )
        index = finish_input(objective, worker, index, pair, fetched, 1, 1.0)
    return index


@inlined
def plan_dbow(
    objective: Objective,
    worker: Worker,
    text: Text,
    batch: Batch,
    traversal: Traversal,
    first: int,
    last: int,
) -> int:
    """Plan each tag as an input that predicts the words of a run that are in its sentence."""
    plan, index, run_length = worker.plan, int(np.int64(0)), traversal.run_length
    for i in range(_order_centers(batch, traversal, first, last)):
        start = batch.centers[i]
        offset = (start - first) % run_length
        if offset and start > batch.sentence_starts[start]:
            continue
        stop = min(start - offset + run_length, batch.sentence_stops[start], last)
        first_tag, last_tag = get_tag_range(text, batch, start)
        for tag in range(first_tag, last_tag):
            source = append_tags(objective, worker, plan.source_indptr[index], text, tag, tag + 1)
            weigh_sources(plan, index, source, True)
            pair = append_targets(plan, plan.pair_indptr[index], batch, start, stop, 1.0)
            fetched = prefetch_targets(plan, plan.prefetch_indptr[index], batch, start, stop)
            index = finish_input(objective, worker, index, pair, fetched, stop - start, 1.0)
    return index
