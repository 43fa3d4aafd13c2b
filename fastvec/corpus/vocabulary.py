"""Choosing the words of a corpus by frequency."""

from collections.abc import Sequence

import numpy as np

from fastvec.errors import InputError
from fastvec.vocab import Vocab, Word

MIN_COUNT = 5


def resolve_min_count(min_count: int | None) -> int:
    """Return the smallest count that `min_count` keeps."""
    return MIN_COUNT if min_count is None else max(1, min_count)


def select_vocab(
    words: Sequence[Word], counts: np.ndarray, min_count: int | None, max_words: int | None
) -> Vocab:
    """Return the `max_words` most frequent words that occur at least `min_count` times.

    Raises:
        InputError: No word qualifies.
    """
    if not counts.any():
        raise InputError("the corpus holds no tokens")
    threshold = min_count = resolve_min_count(min_count)
    if max_words is not None and max_words < len(counts):
        threshold = max(threshold, np.partition(counts, -max_words)[-max_words])
    indices = sort_by_frequency(words, counts, np.flatnonzero(counts >= threshold))[:max_words]
    if not len(indices):
        raise InputError(
            f"no word occurs min_count={min_count} times (the maximum is {counts.max():,}); "
            "lower min_count or use more text"
        )
    selected = [words[index] for index in indices.tolist()]
    if 2 * len(selected) < len(words):
        # Copy the strings, which would otherwise pin the allocator's arenas that hold rare words.
        selected = [(word + " ")[:-1] if isinstance(word, str) else word for word in selected]
    return Vocab(selected, counts[indices])


def assign_counts(vocab: Vocab, new_ids: np.ndarray, counts: np.ndarray) -> Vocab:
    """Return `vocab` with counts[i] added to the word new_ids[i], unless that is -1."""
    totals = np.zeros(len(vocab), np.int64)
    np.add.at(totals, new_ids[new_ids >= 0], counts[new_ids >= 0])
    return vocab.with_counts(totals)


def sort_by_frequency(words: Sequence[Word], counts: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Return `indices` by descending count. Ties are ordered by word, with integers first.

    The result therefore does not depend on the order in which threads read the text.
    """
    by_word = indices.tolist()
    try:
        by_word.sort(key=words.__getitem__)
    except TypeError:  # both integers and strings
        by_word.sort(key=lambda index: (isinstance(words[index], str), words[index]))
    indices = np.array(by_word, np.int64)
    return indices[np.argsort(-counts[indices], kind="stable")]
