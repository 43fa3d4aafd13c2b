"""The query methods of `KeyedVectors`: gensim's arguments, passed to `fastvec.vectors`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastvec.analysis.word_movers import compute_word_movers_distance
from fastvec.errors import InputError, warn
from fastvec.validation import check_int
from fastvec.vectors import search
from fastvec.vectors.scan import scan_rows
from fastvec.vectors.terms import as_terms, average_terms, build_query, is_word
from fastvec.vocab import Word
lazy from fastvec.gensim.keyedvectors import KeyedVectors

type Ranking = list[tuple[Word, float]] | np.ndarray  # every score, if topn is None


def most_similar(
    self: KeyedVectors,
    positive: Any = None,
    negative: Any = None,
    topn: int | None = 10,
    clip_start: int = 0,
    clip_end: int | None = None,
    restrict_vocab: int | None = None,
    indexer: Any = None,
) -> Ranking:
    """Rank keys by cosine with the weighted mean of keys, vectors and (key, weight) pairs.

    Args:
        positive, negative: The terms to add and to subtract.
        topn: The number of results, or None for the score of every row.
        clip_start, clip_end: The range of rows to search.
        restrict_vocab: Search only this many leading rows.
        indexer: An approximate index with a `most_similar(vector, topn)` method.

    Raises:
        KeyError: A key has no vector.

    Example:
        >>> wv.most_similar(["king", "woman"], ["man"], topn=1)[0][0]
        'queen'
    """
    table, (terms, weights) = self.to_vectors(), _parse_terms(positive, negative)
    query = build_query(table, terms, weights, normalize="words")
    if indexer is not None and topn:
        return indexer.most_similar(query.vectors[0], topn)
    rows = slice(restrict_vocab) if restrict_vocab else slice(clip_start, clip_end or None)
    return _rank_rows(table, query, rows, topn)


def most_similar_cosmul(
    self: KeyedVectors,
    positive: Any = None,
    negative: Any = None,
    topn: int | None = 10,
    restrict_vocab: int | None = None,
) -> Ranking:
    """Rank keys by 3CosMul. The arguments are those of `most_similar`."""
    table, (terms, weights) = self.to_vectors(), _parse_terms(positive, negative)
    if max(weights, default=0) <= 0:
        raise InputError("most_similar_cosmul needs at least one positive key")
    query = build_query(table, terms, weights, "3cosmul", normalize="words")
    return _rank_rows(table, query, slice(restrict_vocab or None), topn)


def similar_by_key(
    self: KeyedVectors, key: Word, topn: int | None = 10, restrict_vocab: int | None = None
) -> Ranking:
    """Return `most_similar` for one key."""
    return self.most_similar([key], topn=topn, restrict_vocab=restrict_vocab)


def similar_by_word(
    self: KeyedVectors, word: Word, topn: int | None = 10, restrict_vocab: int | None = None
) -> Ranking:
    """Return `most_similar` for one word."""
    return self.similar_by_key(word, topn, restrict_vocab)


def similar_by_vector(
    self: KeyedVectors, vector: ArrayLike, topn: int | None = 10, restrict_vocab: int | None = None
) -> Ranking:
    """Return `most_similar` for one vector."""
    return self.most_similar([np.asarray(vector)], topn=topn, restrict_vocab=restrict_vocab)


def get_mean_vector(
    self: KeyedVectors,
    keys: Any,
    weights: Any = None,
    pre_normalize: bool = True,
    post_normalize: bool = False,
    ignore_missing: bool = True,
) -> np.ndarray:
    """Return the weighted mean of keys and vectors. `pre_normalize` applies only to keys."""
    if not len(keys):
        raise InputError("keys must contain at least one key or vector")
    # to_vectors would convert every row of a matrix that is not float32.
    source = (
        self if self.vectors.dtype == np.float32 else self.vectors_for_all(filter(is_word, keys))
    )
    normalize: Any = "words" if pre_normalize else "none"
    table = source.to_vectors()
    mean = average_terms(table, keys, weights, normalize=normalize, skip_unknown=ignore_missing)
    return search.normalize_rows(mean) if post_normalize else mean


def similarity(self: KeyedVectors, w1: Word, w2: Word) -> np.float32:
    """Return the cosine of two keys."""
    return np.float32(search.compute_cosine(self.get_vector(w1), self.get_vector(w2)))


def n_similarity(self: KeyedVectors, ws1: Sequence[Word], ws2: Sequence[Word]) -> np.float32:
    """Return the cosine of the means of two lists of keys."""
    if not len(ws1) or not len(ws2):
        raise ZeroDivisionError("ws1 and ws2 must each contain at least one key")
    means = (self.get_mean_vector(keys, pre_normalize=False) for keys in (ws1, ws2))
    return np.float32(search.compute_cosine(*means))


def distance(self: KeyedVectors, w1: Word, w2: Word) -> np.float32:
    """Return 1 - the cosine of two keys."""
    return 1 - self.similarity(w1, w2)


def distances(
    self: KeyedVectors, word_or_vector: Any, other_words: Iterable[Word] = ()
) -> np.ndarray:
    """Return 1 - the cosine with each of `other_words`, or with every key."""
    table = self.to_vectors()
    if others := list(other_words):
        units = table.unit_vectors([*others, word_or_vector])
        return 1 - units[:-1] @ units[-1]
    return 1 - table.cosines(word_or_vector)


def cosine_similarities(vector_1: ArrayLike, vectors_all: ArrayLike) -> np.ndarray:
    """Return the cosine of a vector with each row of a matrix."""
    vector, matrix = search.normalize_rows(np.asarray(vector_1)), np.asarray(vectors_all)
    if matrix.dtype != np.float32 or matrix.strides[1:] != (4,) or vector.ndim != 1:
        return search.normalize_rows(matrix) @ vector
    return scan_rows(matrix, vector[None], range(len(matrix)), None)[0]


def most_similar_to_given(self: KeyedVectors, key1: Word, keys_list: Sequence[Word]) -> Word:
    """Return the key of `keys_list` that is closest to `key1`."""
    return max(keys_list, key=lambda key: float(self.similarity(key1, key)))


def closer_than(self: KeyedVectors, key1: Word, key2: Word) -> list[Word]:
    """Return the keys that are closer to `key1` than `key2` is."""
    keys = self.index_to_key
    return [keys[row] for row in _find_closer_rows(self, key1, key2).tolist()]


def _find_closer_rows(self: KeyedVectors, key1: Word, key2: Word) -> np.ndarray:
    distances = self.distances(key1)
    is_closer = distances < distances[self.get_index(key2)]
    is_closer[self.get_index(key1)] = False
    return is_closer.nonzero()[0]


def words_closer_than(self: KeyedVectors, word1: Word, word2: Word) -> list[Word]:
    """Return `closer_than(word1, word2)`."""
    return self.closer_than(word1, word2)


def rank(self: KeyedVectors, key1: Word, key2: Word) -> int:
    """Return the position of `key2`, from 1, among the neighbors of `key1`."""
    return len(_find_closer_rows(self, key1, key2)) + 1


def relative_cosine_similarity(self: KeyedVectors, wa: Word, wb: Word, topn: int = 10) -> float:
    """Return the cosine of two keys, divided by the summed cosines of `wa`'s `topn` neighbors."""
    if not len(neighbors := self.similar_by_word(wa, topn)):
        raise InputError(f"{wa!r} has no neighbors with topn={topn}")
    return float(self.similarity(wa, wb)) / sum(score for _, score in neighbors)


def rank_by_centrality(
    self: KeyedVectors, words: Iterable[Word], use_norm: bool = True
) -> list[tuple[float, Word]]:
    """Return (score, key) for the keys that have a vector, from the closest to their mean."""
    words = list(words)
    if not (known := [word for word in words if word in self]):
        raise InputError(f"none of the keys {words!r:.60} has a vector")
    if len(known) < len(words):
        warn(f"keys without a vector are ignored: {[w for w in words if w not in self]!r:.200}")
    ranking = self.to_vectors().rank_by_centrality(known, unit=use_norm)
    return [(score, word) for word, score in ranking]


def doesnt_match(self: KeyedVectors, words: Iterable[Word]) -> Word:
    """Return the key that is furthest from the mean of `words`."""
    return self.rank_by_centrality(words)[-1][1]


def wmdistance(
    self: KeyedVectors, document1: Iterable[Word], document2: Iterable[Word], norm: bool = True
) -> float:
    """Return the Word Mover's Distance of two token lists; infinity if one has no known token."""
    return compute_word_movers_distance(self.to_vectors(), document1, document2, unit=norm)


def _parse_terms(positive: Any, negative: Any) -> tuple[list[Any], list[float]]:
    pairs = [
        item if isinstance(item, (tuple, list)) and len(item) == 2 else (item, sign)
        for terms, sign in ((positive, 1.0), (negative, -1.0))
        if terms is not None
        for item in as_terms(terms)
    ]
    return [term for term, _ in pairs], [weight for _, weight in pairs]


def _rank_rows(table: Any, query: search.Query, rows: slice, topn: int | None) -> Ranking:
    if topn is None:
        return search.compute_scores(table, query, range(len(table))[rows])
    topn = check_int("topn", topn or 0, low=-(2**63))
    return search.find_top_words(table, query, topn, range(len(table))[rows])
