"""A plan: the list of training examples that a planner hands to `block.run_plan`.

An input is a weighted sum of source rows. It has its own list of target rows, its pairs, and it
also meets the negative samples that its block shares. A block is `block_size` consecutive inputs.
"""

from typing import NamedTuple

from fastvec.kernels.compiler.pointers import Pointer

PLANNED_INPUTS = 256  # a plan is run at the first block boundary past either limit
PLANNED_ENTRIES = 4096


class Plan(NamedTuple):
    """Three CSR lists with one row for each input, and the shared negatives of each block."""

    updates_sources: bool  # update_rows is source_rows, and input_rates is derived from the sources
    input_rates: Pointer  # float32: how far the input moves for a unit step
    example_counts: Pointer  # float32: the examples for which the input meets the shared negatives

    source_indptr: Pointer
    source_rows: Pointer  # addresses
    source_weights: Pointer  # float32: coefficients of the input's sum
    update_rows: Pointer  # addresses that receive the gradient
    update_rates: Pointer  # float32: multiples of the learning rate; 0 freezes a row

    pair_indptr: Pointer
    pair_rows: Pointer  # addresses
    pair_weights: Pointer  # float32: positive for a positive example, negative for a negative one
    pair_rates: Pointer  # float32

    prefetch_indptr: Pointer
    prefetch_rows: Pointer  # addresses of the rows that earlier inputs have not used

    shared_rows: Pointer  # (1 + blocks, shared_stride) addresses; the first row is padding
    shared_rates: Pointer  # float32, of the same shape
    shared_baselines: Pointer  # float32, of the same shape: the expected error on each negative


class BlockShape(NamedTuple):
    """The sizes that are fixed for a run."""

    width: int  # floats in a row
    block_size: int  # inputs in a block, a power of two
    shared_count: int  # negatives that a block shares, a multiple of TILE_ROWS
    shared_stride: int  # a multiple of LANES above shared_count
    draw_scale: float  # negatives that an input uses, for each example and unit of its rate
    max_step: float  # the longest move of an input in one update
