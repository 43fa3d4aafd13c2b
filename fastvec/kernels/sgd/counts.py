"""The planner for one block of a count matrix: sampled positives, and dense blocks of negatives.

Negatives come from the block's own rows and columns, so blocks can run in parallel. They are drawn
independently of the positives, since a word also has negatives in blocks where it has no entry.
"""

from typing import NamedTuple

import numpy as np

from fastvec.kernels.blocks import Entries, shuffle
from fastvec.kernels.compiler.jit import kernel, simd_kernel
from fastvec.kernels.compiler.simd import get_address
from fastvec.kernels.random import draw_bits, get_low_bits
from fastvec.kernels.sampling import AliasTable, draw_outcome
from fastvec.kernels.sgd.block import Scratch, run_plan
from fastvec.kernels.sgd.plan import PLANNED_INPUTS, BlockShape, Plan


class Group(NamedTuple):
    """The words, or the contexts, of a block."""

    rows: np.ndarray
    rates: np.ndarray  # float32: each row's multiple of the learning rate
    table: AliasTable  # draws each row as often as it is in a negative pair


@kernel
def draw_positives(counts: np.ndarray, scale: float, key: np.uint64, out: np.ndarray) -> int:
    """List entry i counts[i] * scale times, rounded at random, and shuffled. Return the length."""
    cumulative, length = get_low_bits(draw_bits(key, 0)) / 2.0**32, 0
    for entry in range(len(counts)):
        cumulative += counts[entry] * scale
        stop = min(int(cumulative), len(out))
        for index in range(length, stop):
            out[index] = entry
        length = stop
    shuffle(out[:length], key)
    return length


@simd_kernel
def train_entries(
    plan: Plan,
    shape: BlockShape,
    scratch: Scratch,
    entries: Entries,
    positives: np.ndarray,
    negative_weight: float,
    max_cell_weight: float,
    words: Group,
    contexts: Group,
    rates: tuple[float, float],
    key: np.uint64,
) -> float:
    """Train on the listed entries, and on negatives of this total weight. Return the summed loss.

    The learning rate moves from rates[0] to rates[1]. In `scratch` each shared negative weighs 1.
    """
    size, cell_count = shape.block_size, shape.block_size * shape.shared_count
    positive_blocks = (len(positives) + size - 1) // size
    negative_blocks = int(np.ceil(negative_weight / (max_cell_weight * cell_count)))
    block_count, loss = positive_blocks + negative_blocks, 0.0
    index = last = draw = 0
    for block in range(block_count):
        # The two kinds of block are interleaved evenly.
        first, last = (
            last,
            min(size * ((block + 1) * positive_blocks // block_count), len(positives)),
        )
        offset = (1 + index // size) * shape.shared_stride
        plan.shared_rows[offset] = 0  # none
        for j in range(offset, offset + shape.shared_count * (first == last)):
            context, draw = draw_outcome(contexts.table, draw_bits(key, draw)), draw + 1
            plan.shared_rows[j] = get_address(contexts.rows, context)
            plan.shared_rates[j] = contexts.rates[context]
        for i in range(first, first + size):
            pair, fetched = plan.pair_indptr[index], plan.prefetch_indptr[index]
            if i < last:
                word, context = entries[0][positives[i]], entries[1][positives[i]]
                row = get_address(contexts.rows, context)
                plan.pair_rows[pair] = plan.prefetch_rows[fetched] = row
                plan.pair_weights[pair], plan.pair_rates[pair] = 1, contexts.rates[context]
            else:  # an input of negatives, or one that pads the last block of positives
                word, draw = draw_outcome(words.table, draw_bits(key, draw)), draw + 1
            row, rate = get_address(words.rows, word), words.rates[word]
            plan.source_rows[index] = plan.update_rows[index] = row
            plan.source_weights[index], plan.update_rates[index], plan.input_rates[index] = (
                1,
                rate,
                rate,
            )
            plan.example_counts[index] = negative_weight / (max(1, negative_blocks) * cell_count)
            plan.prefetch_rows[fetched + (i < last)] = row
            index += 1
            plan.source_indptr[index], plan.pair_indptr[index] = index, pair + (i < last)
            plan.prefetch_indptr[index] = fetched + 1 + (i < last)
        if index == PLANNED_INPUTS or block == block_count - 1:
            rate = rates[0] + (rates[1] - rates[0]) * block / block_count
            loss += run_plan(plan, shape, scratch, index, rate)
            index = 0
    return loss
