"""The kernel that trains on spans of text."""

from typing import NamedTuple

import numpy as np

from fastvec.kernels.compiler.jit import simd_kernel
from fastvec.kernels.random import draw_bits
from fastvec.kernels.sgd.batch import Batch, Text, fill_batch
from fastvec.kernels.sgd.block import BASELINE_SUM, BLOCK_COUNT, ERROR_SUM
from fastvec.kernels.sgd.examples import (
    EXAMPLE_COUNT,
    LEARNING_RATE,
    LOSS,
    Objective,
    Worker,
    flush_plan,
)
from fastvec.kernels.sgd.prefix_sums import PrefixSums, train_segments
from fastvec.kernels.sgd.replica import merge_hot_rows
from fastvec.kernels.sgd.windows import Traversal, plan_cbow, plan_dbow, plan_skipgram

# A span of token ids. The learning rate falls by `slope` for each token. The kernel sets the last
# two fields. Unless it `is_partial`, a task leaves no state behind but the shared rows.
TASK = np.dtype(
    [
        ("start", np.int64),
        ("stop", np.int64),
        ("rate", np.float64),
        ("slope", np.float64),
        ("key", np.uint64),
        ("is_partial", np.int64),
        ("loss", np.float64),
        ("example_count", np.float64),
    ]
)


class Job(NamedTuple):
    """What all workers share."""

    objective: Objective
    text: Text
    batch_tokens: int


@simd_kernel
def train_text(
    job: Job,
    worker: Worker,
    batch: Batch,
    dbow: Traversal | None,
    skipgram: Traversal | None,
    cbow: Traversal | None,
    prefix_sums: PrefixSums | None,
    tasks: np.ndarray,
) -> None:
    """Run `tasks`, an array of TASK, in order.

    Each planner that has an argument makes a pass over each batch. The others are not compiled.
    """
    objective, text, batch_tokens = job
    totals, statistics, replica = worker.totals, worker.scratch.statistics, worker.replica
    for task_index in range(len(tasks)):
        task = tasks[task_index]
        totals[LOSS] = totals[EXAMPLE_COUNT] = 0
        for start in range(task.start, task.stop, batch_tokens):
            stop = min(start + batch_tokens, task.stop)
            first, last = fill_batch(
                batch, text, objective.matrices, replica, start, stop, task.key
            )
            key = ~draw_bits(task.key, start)
            worker.key[0] = draw_bits(key, -1)
            totals[LEARNING_RATE] = task.rate - task.slope * (start - task.start)
            if dbow is not None:
                count = plan_dbow(objective, worker, text, batch, dbow, first, last)
                flush_plan(objective, worker, count)
            if skipgram is not None:
                count = plan_skipgram(objective, worker, text, batch, skipgram, first, last, key)
                flush_plan(objective, worker, count)
            if cbow is not None:
                count = plan_cbow(objective, worker, text, batch, cbow, first, last, key)
                flush_plan(objective, worker, count)
            if prefix_sums is not None:
                train_segments(objective, worker, text, batch, prefix_sums, first, last, key)
            if not replica.copy_on_use:
                clock = 0 if stop == task.stop and not task.is_partial else stop // batch_tokens
                merge_hot_rows(replica, objective.shape.width, clock)
        if not task.is_partial:
            statistics[BLOCK_COUNT] = statistics[ERROR_SUM] = statistics[BASELINE_SUM] = 0
        task.loss, task.example_count = totals[LOSS], totals[EXAMPLE_COUNT]
