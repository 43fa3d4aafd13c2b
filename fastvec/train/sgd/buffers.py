"""Allocation of the buffers that each worker has to itself."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastvec.kernels.compiler.jit import specialize
from fastvec.kernels.compiler.pointers import Pointer, as_pointer
from fastvec.kernels.compiler.row_products import TILE_ROWS
from fastvec.kernels.compiler.simd import LANES
from fastvec.kernels.layout import allocate_aligned_rows
from fastvec.kernels.sgd.batch import Batch
from fastvec.kernels.sgd.block import Scratch
from fastvec.kernels.sgd.examples import Worker
from fastvec.kernels.sgd.plan import PLANNED_ENTRIES, PLANNED_INPUTS, BlockShape, Plan
from fastvec.kernels.sgd.prefix_sums import TERM_COUNT, PrefixSums
from fastvec.kernels.sgd.replica import Replica
from fastvec.kernels.sgd.text import TASK, train_text
from fastvec.kernels.sgd.windows import CBOW, DBOW, SKIPGRAM
from fastvec.train.sgd.job import CompiledProblem
from fastvec.train.sgd.problem import Problem

type TaskRunner = Callable[[np.ndarray], None]

_SLACK = 32  # items past the end of a buffer, which vector accesses may touch


def allocate_buffer(length: int, dtype: Any) -> Pointer:
    """Return zeros that share no cache line with another buffer."""
    float_count = (length + _SLACK) * np.dtype(dtype).itemsize // 4
    return as_pointer(allocate_aligned_rows(1, float_count).view(dtype), dtype)


def allocate_row_addresses(row_count: int, width: int) -> Pointer:
    """Return the addresses of padded rows of zeros. The result keeps the rows alive."""
    rows = allocate_aligned_rows(row_count, width)
    addresses = as_pointer(rows.ctypes.data + rows.strides[0] * np.arange(row_count), np.int64)
    vars(addresses)["rows"] = rows
    return addresses


def allocate_plan(
    shape: BlockShape, source_count: int, pair_count: int, updates_sources: bool = False
) -> Plan:
    """Return an empty plan for inputs with at most this many sources and pairs each."""
    input_count = PLANNED_INPUTS + shape.block_size
    sources = PLANNED_ENTRIES + shape.block_size * source_count
    pairs = PLANNED_ENTRIES + shape.block_size * pair_count
    shared = (input_count // shape.block_size + 2) * shape.shared_stride
    integers, floats = (partial(allocate_buffer, dtype=dtype) for dtype in (np.int64, np.float32))
    source_rows = integers(sources)
    return Plan(
        updates_sources=updates_sources,
        input_rates=floats(input_count),
        example_counts=floats(input_count),
        source_indptr=integers(input_count),
        source_rows=source_rows,
        source_weights=floats(sources),
        update_rows=source_rows if updates_sources else integers(sources),
        update_rates=floats(sources),
        pair_indptr=integers(input_count),
        pair_rows=integers(pairs),
        pair_weights=floats(pairs),
        pair_rates=floats(pairs),
        prefetch_indptr=integers(input_count),
        prefetch_rows=integers(sources + pairs + shape.shared_count),  # see `run_plan`
        shared_rows=integers(shared),
        shared_rates=floats(shared),
        shared_baselines=floats(shared),
    )


def allocate_scratch(shape: BlockShape, pair_count: int, negative: float) -> Scratch:
    """Return the buffers of `run_plan`. The shared negatives weigh `negative` for each example."""
    floats, stride = partial(allocate_buffer, dtype=np.float32), shape.shared_stride
    return Scratch(
        inputs=allocate_row_addresses(shape.block_size + TILE_ROWS, shape.width),
        gradients=allocate_row_addresses(TILE_ROWS, shape.width),
        noise_mean=allocate_row_addresses(1, shape.width),
        indptr=allocate_buffer(2, np.int64),
        partial_sums=floats((TILE_ROWS * pair_count + 8) * LANES),
        pair_errors=floats(PLANNED_ENTRIES + shape.block_size * pair_count),
        input_stops=allocate_buffer(stride // TILE_ROWS, np.int64),
        steps=floats(TILE_ROWS),
        negative=float(negative),
        input_coefficients=floats((1 + TILE_ROWS) * stride),
        shared_coefficients=floats((shape.block_size + TILE_ROWS) * stride),
        statistics=floats(3),
    )


def allocate_replica(slots: np.ndarray, capacity: int, width: int, *, copy_on_use: bool) -> Replica:
    """Return a replica with no copies, and capacity for this many."""
    copies = allocate_aligned_rows(capacity + 1, width)
    snapshots = allocate_aligned_rows(0 if copy_on_use else capacity + 1, width)
    origins = allocate_buffer(capacity + 2, np.int64)
    vars(origins).update(copies=copies, snapshots=snapshots)  # their addresses must stay valid
    return Replica(
        slots=as_pointer(slots, np.int32),
        origins=origins,
        periods=allocate_buffer(0 if copy_on_use else capacity + 1, np.int64),
        counters=allocate_buffer(2, np.int64),
        copies=copies.ctypes.data,
        snapshots=snapshots.ctypes.data,
        stride=copies.strides[0],
        damping=1.0,
        copy_on_use=copy_on_use,
    )


def count_sources(problem: Problem, position_count: int) -> int:
    """Return an upper bound of the input rows in this many positions of the text."""
    if not problem.has_subwords:
        return position_count
    lengths = 1 + np.diff(problem.subwords.indptr)
    return int(min(position_count * lengths.max(), lengths @ problem.text_counts))


def create_task_runner(problem: Problem, compiled: CompiledProblem, replica: Replica) -> TaskRunner:
    """Allocate one worker's buffers, and return the function that runs tasks on them."""
    job, config = compiled.job, problem.config
    shape, traversal = job.objective.shape, compiled.traversals[0]
    positions = min(job.batch_tokens + 2 * config.window, len(problem.ids)) + 2
    sources = count_sources(problem, positions)
    targets = 1 + compiled.max_path_length
    integers, floats = (partial(allocate_buffer, dtype=dtype) for dtype in (np.int64, np.float32))
    batch = Batch(
        words=np.zeros(positions, np.int32),
        centers=integers(positions),
        frequent_centers=integers(shape.block_size),
        center_gaps=integers(positions),
        sentence_starts=integers(positions),
        sentence_stops=integers(positions),
        sentence_indices=integers(positions),
        source_indptr=integers(positions),
        source_rows=integers(sources),
        source_rates=floats(sources),
        source_weights=floats(sources),
        target_indptr=integers(positions),
        target_rows=integers(positions * targets),
        target_labels=floats(positions * targets),
        target_rates=floats(positions * targets),
    )

    prefix_sums, input_sources = None, count_sources(problem, 1)
    if problem.uses_prefix_sums:
        input_sources, rows = TERM_COUNT, allocate_row_addresses(positions + 2, config.dim)
        prefix_sums = PrefixSums(
            average=traversal.average,
            sums=rows,
            differences=allocate_row_addresses(positions + 1, config.dim),
            pending=int(rows[-1]),
            ones=as_pointer(np.ones(max(sources, positions)), np.float32),
            identity=as_pointer(np.arange(positions + 1), np.int64),
            multiplicities=allocate_buffer(len(problem.counts), np.int32),
        )
    elif traversal.architecture == CBOW:
        input_sources = 2 * config.window
    input_sources += 1 + int(np.diff(problem.tags.indptr).max(initial=0))
    examples = max(2 * traversal.max_band, traversal.run_length)
    pairs = examples * (targets + job.objective.sampler.own_count)
    worker = Worker(
        replica,
        allocate_plan(shape, input_sources, pairs, prefix_sums is None),
        allocate_scratch(shape, pairs, config.negative),
        allocate_buffer(1, np.uint64),
        allocate_buffer(3, np.float64),
    )
    planners = {} if prefix_sums else {order.architecture: order for order in compiled.traversals}
    arguments = job, worker, batch, *map(planners.get, (DBOW, SKIPGRAM, CBOW)), prefix_sums
    return partial(specialize(train_text, *arguments, np.zeros(0, TASK)), *arguments)


def create_direct_runner(problem: Problem, compiled: CompiledProblem) -> TaskRunner:
    """Return a task runner that has no private copies of rows, and that skips no center."""
    traversals = [order._replace(mean_rate=0.0) for order in compiled.traversals]
    compiled = compiled._replace(traversals=traversals)
    slots = np.zeros(len(compiled.uses), np.int32)
    replica = allocate_replica(slots, 0, problem.config.dim, copy_on_use=False)
    return create_task_runner(problem, compiled, replica)
