"""Compiling a problem into the state that all of its workers share."""

import math
from typing import NamedTuple

import numpy as np

from fastvec.kernels.compiler.jit import as_read_only
from fastvec.kernels.compiler.pointers import as_pointer
from fastvec.kernels.huffman import split_links, sum_subtrees
from fastvec.kernels.sampling import build_alias_table, compute_noise_probabilities
from fastvec.kernels.sgd.batch import Text
from fastvec.kernels.sgd.examples import NegativeSampler, Objective
from fastvec.kernels.sgd.replica import DOCUMENTS, INPUT, NODES, OUTPUT, Matrices
from fastvec.kernels.sgd.text import Job
from fastvec.kernels.sgd.windows import DBOW, SKIPGRAM, Traversal
from fastvec.kernels.window import as_thresholds, compute_keep_probabilities, find_sentence_ends
from fastvec.train.sgd import tuning
from fastvec.train.sgd.problem import Problem

BATCH_TOKENS = 1024


class CompiledProblem(NamedTuple):
    """A problem as the kernel takes it, with what the executors need to know about it."""

    job: Job
    traversals: list[Traversal]
    uses: np.ndarray  # float32, by row index: how often one batch changes the row
    update_counts: np.ndarray  # the same, with a use counted once for each of its examples
    max_path_length: int
    untrained_loss: float  # of one example when every score is zero
    curvature: float  # see `tuning.CURVATURE`


def compile_problem(problem: Problem) -> CompiledProblem:
    """Return the kernel's arguments."""
    config, counts = problem.config, problem.counts
    keep = compute_keep_probabilities(counts, config.sample)
    kept, noise = counts * keep, compute_noise_probabilities(counts, config.ns_exponent)
    batch_tokens = BATCH_TOKENS
    if problem.uses_prefix_sums:  # or the margins of a batch would outweigh its centers
        batch_tokens = max(batch_tokens, 1 << (2 * config.window).bit_length())
    text = _build_text(problem, keep)
    lengths = np.diff(np.asarray(text.sentence_ends), prepend=-1) - 1
    document_tokens = lengths * (kept.sum() / counts.sum())

    # Rates follow all text that the model has seen, so that a short update does not raise them.
    occurrences, max_path_length = _count_occurrences(problem, kept, document_tokens)
    pair_count = config.window + 1 if config.dynamic_window else 2 * config.window
    token_count = problem.text_counts.sum()
    pair_count = min(pair_count, token_count / max(1, len(problem.ids) - token_count))
    target_count = pair_count if SKIPGRAM in problem.architectures else 1
    mean_path_length = occurrences[NODES].sum() / kept.sum()

    def count_updates(occurrences: list[np.ndarray], token_count: float) -> np.ndarray:
        inputs, outputs, nodes, documents = occurrences
        if config.negative:
            negatives = (
                np.pad(noise, (0, len(outputs) - len(noise))) * token_count * config.negative
            )
            outputs = (outputs + negatives) / (1 + config.negative)
        parts = inputs * pair_count, outputs * target_count, nodes * target_count, documents
        return np.concatenate(parts, dtype=np.float32)

    update_counts = count_updates(occurrences, kept.sum()) * np.float32(config.epochs)
    offsets = np.cumsum([0, *map(len, occurrences)])
    parts = np.split(update_counts, offsets[1:-1])
    rates = np.concatenate([tuning.compute_row_rates(p, config.learning_rate) for p in parts])
    if problem.has_subwords:
        np.minimum(rates, tuning.MAX_SUBWORD_MULTIPLE, out=rates)
    if problem.frozen is not None:
        rates[np.flatnonzero(problem.frozen[: offsets[OUTPUT]])] = 0
    if problem.is_inference:
        rates[: offsets[DOCUMENTS]] = 0

    sharing = tuning.choose_sharing(problem, keep)
    shape, traversals = tuning.choose_blocks(problem, sharing, keep, rates[: len(keep)], pair_count)
    cells = update_counts * np.float32(shape.block_size / (kept.sum() * config.epochs))
    cells *= max(1, traversals[0].run_length * (problem.architectures[0] == DBOW))
    cells[offsets[OUTPUT] : offsets[NODES]] *= 1 + config.negative
    targets = slice(offsets[OUTPUT], offsets[DOCUMENTS])
    tuning.limit_target_rates(rates[targets], cells[targets], problem)

    own_count = 0 if config.share_negatives else config.negative
    kept_here = problem.text_counts * keep
    uses = _count_occurrences(problem, kept_here, document_tokens)[0]
    update_counts = count_updates(uses, kept_here.sum())
    batch_fraction = (rates > 0) * np.float32(batch_tokens / max(1, len(problem.ids)))
    if config.negative:
        draw_count = shape.shared_count / shape.block_size + own_count * target_count
        uses[OUTPUT][: len(kept)] += kept_here.sum() * draw_count * noise
    # At the optimum for independent words, this is the error on a negative.
    baselines = kept / np.maximum(kept + config.negative * kept.sum() * noise, 1e-30)
    objective = Objective(
        build_matrices(problem, offsets, rates),
        shape,
        NegativeSampler(build_alias_table(noise), as_pointer(baselines, np.float32), own_count),
    )
    return CompiledProblem(
        Job(objective, text, batch_tokens),
        traversals,
        np.concatenate(uses) * batch_fraction,
        update_counts * batch_fraction,
        max_path_length,
        math.log(2) * (config.negative + (config.negative > 0) + mean_path_length),
        tuning.CORRELATED_CURVATURE if sharing.is_correlated else tuning.CURVATURE,
    )


def build_matrices(problem: Problem, offsets: np.ndarray, rates: np.ndarray) -> Matrices:
    """Return the locations of a problem's weights, with these row offsets and rates."""
    matrices = problem.weights.matrices
    return Matrices(
        as_pointer([0 if m is None else m.ctypes.data for m in matrices], np.int64),
        as_pointer([0 if m is None else m.strides[0] for m in matrices], np.int64),
        as_pointer(offsets, np.int64),
        as_pointer(rates, np.float32),
        problem.config.dim,
    )


def _count_occurrences(
    problem: Problem, word_tokens: np.ndarray, document_tokens: np.ndarray
) -> tuple[list[np.ndarray], int]:
    """Return how many tokens use each row of each matrix, and the length of the longest path."""
    config, weights, word_count = problem.config, problem.weights, len(word_tokens)
    counts = [np.zeros(0 if m is None else len(m), np.float32) for m in weights.matrices]
    max_path_length = 0
    if problem.architectures != [DBOW]:
        counts[INPUT][:word_count] = word_tokens
    if problem.has_subwords:
        counts[INPUT] += problem.subwords.sum_by_row(word_tokens, len(counts[INPUT]))
    if config.negative:
        counts[OUTPUT][:word_count] = word_tokens
    if config.hierarchical and weights.tree is not None:
        sums, max_path_length = sum_subtrees(weights.tree, word_tokens)
        counts[NODES][: word_count - 1] = sums[:-1]
    if len(problem.tags.rows):
        counts[DOCUMENTS] += problem.tags.sum_by_row(document_tokens, len(counts[DOCUMENTS]))
    return counts, max_path_length


def _build_text(problem: Problem, keep_probabilities: np.ndarray) -> Text:
    config, ids, tree = problem.config, problem.ids, problem.weights.tree
    word_links, node_links = split_links(np.zeros(1) if tree is None else tree)
    sentence_ends = find_sentence_ends(ids if len(problem.tags.rows) else ids[:0])
    return Text(
        ids=as_read_only(ids),
        thresholds=as_thresholds(keep_probabilities),
        window=config.window,
        dynamic_window=config.dynamic_window and config.window > 0,
        has_word_inputs=problem.architectures != [DBOW],
        has_negatives=config.negative > 0,
        has_tree=config.hierarchical,
        has_subwords=problem.has_subwords,
        word_links=as_pointer(word_links, np.int64),
        node_links=as_pointer(node_links, np.int64),
        subword_indptr=as_pointer(problem.subwords.indptr, np.int64),
        subword_rows=as_pointer(problem.subwords.rows, np.int32),
        sentence_count=len(sentence_ends),
        sentence_ends=as_pointer(sentence_ends, np.int64),
        tag_indptr=as_pointer(problem.tags.indptr, np.int64),
        tag_rows=as_pointer(problem.tags.rows, np.int32),
    )
