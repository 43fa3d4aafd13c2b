"""A worker's private copies of rows, and how they merge into the shared matrices.

Rows of all matrices are numbered in one sequence. `slots[index]` is the position of a row's copy,
or 0 if it has none. Under Hogwild the hot rows have permanent copies, because a row that every
thread writes bounces between caches. In synchronous training each row is copied on first use.
"""

import math
from typing import NamedTuple

import numpy as np

from fastvec.kernels.compiler.jit import inlined, simd_kernel
from fastvec.kernels.compiler.pointers import Pointer
from fastvec.kernels.compiler.simd import (
    LANES,
    Address,
    broadcast,
    fma,
    get_address,
    load,
    prefetch,
    prefetch_to_write,
    store,
    store_first,
)
from fastvec.kernels.layout import LINE_FLOATS

MATRIX_COUNT = 4
INPUT, OUTPUT, NODES, DOCUMENTS = range(MATRIX_COUNT)

# Items of `Replica.counters`.
ASSIGNED, COPIED = range(2)

_PREFETCH_ROWS = 6


class Matrices(NamedTuple):
    """Where the shared rows are."""

    addresses: Pointer  # of each matrix's first row
    strides: Pointer  # bytes from row to row in each matrix
    offsets: Pointer  # the index of each matrix's first row, then the total row count
    rates: Pointer  # float32: each row's multiple of the learning rate
    width: int  # floats in a row


class Replica(NamedTuple):
    """One worker's copies. Arrays by slot have an unused item 0."""

    slots: Pointer  # int32, by row index
    origins: Pointer  # by slot: the address of the shared row
    periods: Pointer  # by slot, ascending: the batches between two merges, a power of two
    counters: Pointer  # int64: the slots that are assigned, and those that have been filled
    copies: Address
    snapshots: Address  # each copy as it was after its last merge
    stride: int  # bytes from slot to slot
    damping: float  # the fraction of a copy's change that a merge applies
    copy_on_use: bool


@inlined
def resolve_row(matrices: Matrices, replica: Replica, matrix: int, row: int) -> tuple[int, float]:
    """Return the address at which this worker reads and writes a row, and the row's rate."""
    index = matrices.offsets[matrix] + row
    shared = matrices.addresses[matrix] + row * matrices.strides[matrix]
    slot = np.int64(replica.slots[index])
    # Arithmetic, not branches: which rows have copies cannot be predicted.
    if replica.copy_on_use:
        next_slot, is_new = replica.counters[ASSIGNED] + 1, slot == 0
        replica.origins[next_slot] = shared
        replica.counters[ASSIGNED] += is_new
        slot += next_slot * is_new
        replica.slots[index] = slot
    copy = replica.copies + slot * replica.stride
    return shared + ((copy - shared) & -np.int64(slot > 0)), matrices.rates[index]


@inlined
def prefetch_lookups(matrices: Matrices, replica: Replica, matrix: int, row: int) -> None:
    """Prefetch what `resolve_row` reads. The stream of rows keeps evicting it from the cache."""
    index = matrices.offsets[matrix] + row
    prefetch((get_address(replica.slots, index), get_address(matrices.rates, index)), 0)


@inlined
def copy_new_rows(replica: Replica, width: int) -> None:
    """Fill the slots that were assigned since the last call."""
    last = replica.counters[ASSIGNED]
    for slot in range(replica.counters[COPIED] + 1, last + 1):
        origin, copy = replica.origins[slot], replica.copies + slot * replica.stride
        upcoming = replica.origins[min(slot + _PREFETCH_ROWS, last)]
        for column in range(0, width, LANES):
            prefetch(upcoming, column)
            prefetch_to_write(copy + _PREFETCH_ROWS * replica.stride, column)
            store(copy, column, load(origin, column))
    replica.counters[COPIED] = last


@inlined
def merge_hot_rows(replica: Replica, width: int, clock: int) -> None:
    """Merge and refresh each permanent copy whose period divides `clock`."""
    last = replica.counters[ASSIGNED]
    for slot in range(1, last + 1):
        if clock & (replica.periods[slot] - 1):
            break
        origin, copy = replica.origins[slot], replica.copies + slot * replica.stride
        snapshot = replica.snapshots + slot * replica.stride
        upcoming = replica.origins[min(slot + _PREFETCH_ROWS, last)]
        for column in range(0, width, LANES):
            prefetch_to_write((upcoming, snapshot + _PREFETCH_ROWS * replica.stride), column)
            change = load(copy, column) - load(snapshot, column)
            merged = fma(change, replica.damping, load(origin, column))
            store((origin, copy, snapshot), column, merged)


@inlined
def compute_merge_factor(exposure: float, shard_count: int) -> float:
    """Return the factor of the summed changes that `shard_count` shards made to one row.

    If training a row on all shards in turn would remove 1 - exp(-exposure) of its error, each
    shard alone removes 1 - exp(-exposure / shard_count). The factor equates the two, which gives a
    sum for rare rows and a mean for hot ones.
    """
    if shard_count == 1 or exposure < 1e-3:
        return 1.0
    return math.expm1(-exposure) / (shard_count * math.expm1(-exposure / shard_count))


@simd_kernel
def merge_shards(
    matrices: Matrices,
    slots: np.ndarray,
    copies: np.ndarray,
    stride: int,
    exposures: np.ndarray,
    learning_rate: float,
    rows: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Add the shards' changes to the rows with indices start..stop, and clear their slots.

    `slots` is int32 (shards, rows) and `copies` holds each shard's `Replica.copies`. `exposures`
    is each row's exposure in one round at a learning rate of 1. `rows` is scratch, int64 (shards).
    Changes are added in shard order, so the result does not depend on the thread that adds them.
    """
    width, matrix = matrices.width, 0
    for index in range(start, stop):
        while index >= matrices.offsets[matrix + 1]:
            matrix += 1
        row = (
            matrices.addresses[matrix]
            + (index - matrices.offsets[matrix]) * matrices.strides[matrix]
        )
        count, upcoming = 0, np.uint64(min(index + _PREFETCH_ROWS, stop - 1))
        for shard in range(np.uint64(len(copies))):
            slot = slots[shard, upcoming]
            if slot:
                for column in range(0, width, LINE_FLOATS):
                    prefetch(copies[shard] + slot * stride, column)
            slot = slots[shard, np.uint64(index)]
            slots[shard, np.uint64(index)] = 0
            rows[np.uint64(count)] = copies[shard] + slot * stride
            count += slot > 0
        if count and matrices.rates[index]:
            factor = compute_merge_factor(exposures[np.uint64(index)] * learning_rate, count)
            for column in range(0, width, LANES):
                before, change = load(row, column), broadcast(0)
                for i in range(count):
                    change += load(rows[np.uint64(i)], column) - before
                if column + LANES <= width:
                    store(row, column, fma(change, factor, before))
                else:  # another thread may be merging the next row
                    store_first(row, column, fma(change, factor, before), width - column)
