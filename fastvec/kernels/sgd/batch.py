"""A batch: the tokens of a short span that subsampling keeps, each with its lists of rows."""

from typing import NamedTuple

import numpy as np

from fastvec.kernels.compiler.jit import inlined
from fastvec.kernels.compiler.pointers import Pointer
from fastvec.kernels.compiler.simd import get_address, prefetch
from fastvec.kernels.huffman import ROOT
from fastvec.kernels.sgd.replica import (
    INPUT,
    NODES,
    OUTPUT,
    Matrices,
    Replica,
    prefetch_lookups,
    resolve_row,
)
from fastvec.kernels.window import BOUNDARY, find_margin, subsample_ids

_PREFETCH_WORDS = 16


class Text(NamedTuple):
    """The token ids, and what each word and sentence stands for."""

    ids: np.ndarray
    thresholds: np.ndarray  # of subsampling
    window: int
    dynamic_window: bool
    has_word_inputs: bool
    has_negatives: bool
    has_tree: bool
    has_subwords: bool
    word_links: Pointer  # the Huffman tree: the link of each word, and of each inner node
    node_links: Pointer
    subword_indptr: Pointer  # by word: its rows of the input matrix besides its own
    subword_rows: Pointer
    sentence_count: int  # 0 unless sentences have tags
    sentence_ends: Pointer  # the position in `ids` of each sentence's boundary
    tag_indptr: Pointer  # by sentence: its rows of the document matrix
    tag_rows: Pointer


class Batch(NamedTuple):
    """Per-thread buffers by position, with two CSR lists. A boundary's lists are empty."""

    words: np.ndarray
    centers: Pointer  # positions, in the order in which they are planned
    frequent_centers: Pointer  # scratch for that order
    center_gaps: Pointer  # of a sampled center: the dropped centers directly before it
    sentence_starts: Pointer
    sentence_stops: Pointer
    sentence_indices: Pointer
    source_indptr: Pointer  # the rows that make up the word as an input
    source_rows: Pointer
    source_rates: Pointer
    source_weights: Pointer  # of the word as a sampled center
    target_indptr: Pointer  # the rows that predict the word: its output row and its tree path
    target_rows: Pointer
    target_labels: Pointer
    target_rates: Pointer


@inlined
def fill_batch(
    batch: Batch,
    text: Text,
    matrices: Matrices,
    replica: Replica,
    start: int,
    stop: int,
    key: np.uint64,
) -> tuple[int, int]:
    """Load ids[start:stop] with a window's margin on each side. Return the range of its centers."""
    ids, thresholds, words = text.ids, text.thresholds, batch.words
    head = find_margin(ids, start - 1, -1, text.window, thresholds, key) + 1
    tail = find_margin(ids, stop, 1, text.window, thresholds, key)
    first = subsample_ids(ids, head, start, thresholds, key, words)
    last = first + subsample_ids(ids, start, stop, thresholds, key, words[first:])
    length = last + subsample_ids(ids, stop, tail, thresholds, key, words[last:])

    sentence, high = 0, text.sentence_count
    while sentence < high:
        middle = (sentence + high) >> 1
        if text.sentence_ends[middle] < start:
            sentence = middle + 1
        else:
            high = middle

    sentence_start = source = target = 0
    for i in range(length):
        word = np.int64(words[np.uint64(i)])
        batch.sentence_indices[i] = sentence
        upcoming = words[np.uint64(min(i + _PREFETCH_WORDS, length - 1))]
        prefetch_lookups(matrices, replica, INPUT, upcoming)
        prefetch_lookups(matrices, replica, OUTPUT, upcoming)
        if word == BOUNDARY:
            sentence, sentence_start = sentence + 1, i + 1
        else:
            if text.has_word_inputs:
                row, rate = resolve_row(matrices, replica, INPUT, word)
                batch.source_rows[source], batch.source_rates[source] = row, rate
                source += 1
            if text.has_subwords:
                _prefetch_subwords(text, matrices, replica, words[i:length])
                for j in range(text.subword_indptr[word], text.subword_indptr[word + 1]):
                    row, rate = resolve_row(
                        matrices, replica, INPUT, np.int64(text.subword_rows[j])
                    )
                    batch.source_rows[source], batch.source_rates[source] = row, rate
                    source += 1
            if text.has_negatives:
                row, rate = resolve_row(matrices, replica, OUTPUT, word)
                batch.target_rows[target], batch.target_rates[target] = row, rate
                batch.target_labels[target] = 1
                target += 1
            link = text.word_links[word] if text.has_tree else ROOT
            while link != ROOT:
                row, rate = resolve_row(matrices, replica, NODES, link >> 1)
                batch.target_rows[target], batch.target_rates[target] = row, rate
                batch.target_labels[target] = 1 - 2 * (link & 1)
                target, link = target + 1, text.node_links[link >> 1]
        batch.sentence_starts[i] = sentence_start
        batch.source_indptr[i + 1], batch.target_indptr[i + 1] = source, target
    sentence_stop = length
    for i in range(length - 1, -1, -1):
        sentence_stop = i if words[np.uint64(i)] == BOUNDARY else sentence_stop
        batch.sentence_stops[i] = sentence_stop
    return first, last


@inlined
def _prefetch_subwords(text: Text, matrices: Matrices, replica: Replica, words: np.ndarray) -> None:
    """Prefetch each link of the chain from an upcoming word to its subwords' slots and rates."""
    if len(words) > 8:
        indptr = text.subword_indptr
        prefetch(get_address(indptr, words[8]), 0)
        prefetch(get_address(text.subword_rows, indptr[max(0, words[5])]), (0, 16))
        for j in range(indptr[max(0, words[2])], indptr[words[2] + 1]):
            prefetch_lookups(matrices, replica, INPUT, text.subword_rows[j])
