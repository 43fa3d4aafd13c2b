"""Parsing of query terms. A term is a word or a raw vector."""

import math
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from fastvec.errors import InputError, warn
from fastvec.kernels import terms as kernels
from fastvec.validation import check_choice
from fastvec.vectors.search import METHODS, Query, get_batch_size, normalize_rows
from fastvec.vocab import Word, as_words

if TYPE_CHECKING:
    from fastvec.vectors.queries import Table

type Term = Word | np.ndarray
type Normalization = Literal["all", "words", "none"]  # the terms that are scaled to unit length

_WORD_TYPES: Any = (str, int, np.integer)


def is_word(term: object) -> bool:
    """Return whether a term is a word, as opposed to a raw vector."""
    return isinstance(term, _WORD_TYPES)


def as_terms(terms: Any) -> list[Any]:
    """Return a list of terms. One word, or one flat sequence of floats, is a single term."""
    if type(terms) in (list, tuple) and (not terms or type(terms[0]) is str):
        return list(terms)  # the common case, without the slower checks below
    if isinstance(terms, (str, bytes)) or not isinstance(terms, Iterable):
        return [terms]
    if isinstance(terms, np.ndarray) and terms.ndim == 1 and terms.dtype.kind == "f":
        return [terms] if len(terms) else []
    items = list(terms)
    return [items] if items and isinstance(items[0], (float, np.floating)) else items


def as_pairs(pairs: Iterable[Any]) -> list[list[Word]]:
    """Return pairs of words as lists of length two."""
    lists = [[pair] if is_word(pair) else as_words(pair) for pair in pairs]
    if invalid := [pair for pair in lists if len(pair) != 2]:
        raise InputError(f"expected pairs such as [('she', 'he')], but one is {invalid[0]!r:.60}")
    return lists


def get_term_vector(table: Table, term: Any) -> np.ndarray:
    """Return the vector of one term. A raw vector keeps its dtype."""
    if is_word(term):
        return table[term]
    vector = np.asarray(term)
    if vector.dtype.kind not in "fiu" or vector.shape != (table.dim,):
        raise InputError(f"expected a word or {table.dim} numbers, not {term!r:.60}")
    return vector


def find_term_rows(table: Table, terms: Iterable[Any]) -> list[int]:
    """Return the row of each term, with -1 for a raw vector or an unknown word."""
    index = table.index
    return [index.get(term, -1) if isinstance(term, _WORD_TYPES) else -1 for term in terms]


def resolve_terms(
    table: Table, terms: Sequence[Any], normalize: Normalization = "all"
) -> np.ndarray:
    """Return a new float32 matrix with the vector of each term.

    Raises:
        UnknownWordError: A word has no vector.
        InputError: A raw vector has the wrong shape, or a vector is not finite.
    """
    return _normalize_terms(table, terms, normalize)[0]


def _normalize_terms(
    table: Table, terms: Sequence[Any], normalize: Normalization
) -> tuple[np.ndarray, float]:
    """Return the result of `resolve_terms`, and the sum of the original norms."""
    vectors, is_unit = _gather_terms(table, terms, normalize)
    units = np.empty(vectors.shape, np.float32)
    if not (norm_sum := kernels.normalize_rows(vectors, units)) < math.inf:
        _report_nonfinite_term(terms, vectors)
    return units if is_unit else vectors.astype(np.float32, copy=False), norm_sum


def _gather_terms(
    table: Table, terms: Sequence[Any], normalize: Normalization
) -> tuple[np.ndarray, bool]:
    """Return a new matrix of the vectors, and whether its rows must still be scaled to length 1."""
    if len(terms) == 1 and type(terms[0]) is str:  # the common query, without an index array
        return table[terms[0]][None], normalize != "none"
    word_mask = [isinstance(term, _WORD_TYPES) for term in terms]
    if all(word_mask):
        return table.get_word_vectors(terms), normalize != "none"
    vectors = np.array([get_term_vector(table, term) for term in terms], np.float64)
    if normalize == "words" and any(word_mask):
        vectors[word_mask] = normalize_rows(vectors[word_mask])
    return vectors, normalize == "all"


def _report_nonfinite_term(terms: Sequence[Any], vectors: np.ndarray) -> None:
    with np.errstate(over="ignore"):
        is_finite = np.isfinite(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))
    if not is_finite.all():
        raise InputError(f"the vector of {terms[is_finite.argmin()]!r:.60} holds NaN or infinity")


def _sum_terms(
    table: Table, terms: Sequence[Any], weights: np.ndarray, normalize: Normalization
) -> tuple[np.ndarray, float]:
    """Return the float64 sum of weight * vector, and its norm."""
    total, norm = np.zeros(table.dim), 0.0
    batch_size = get_batch_size(len(total))
    for start in range(0, len(terms), batch_size):
        batch = terms[start : start + batch_size]
        vectors, is_unit = _gather_terms(table, batch, normalize)
        norm = kernels.combine_rows(vectors, weights[start:], is_unit, total)
        if not norm < math.inf:
            _report_nonfinite_term(batch, vectors)
            raise InputError(f"weights must be finite, not {weights.tolist()!r:.60}")
    return total, norm


def average_terms(
    table: Table,
    terms: Sequence[Any],
    weights: Sequence[float] | np.ndarray | None = None,
    *,
    normalize: Normalization = "none",
    skip_unknown: bool = False,
) -> np.ndarray:
    """Return sum(weight * vector) / sum(|weight|) as float32, or zeros if no term is left."""
    if weights is not None and np.shape(weights) != (len(terms),):
        raise InputError(f"weights has shape {np.shape(weights)}, but there are {len(terms)} terms")
    if skip_unknown and -1 in find_term_rows(table, terms):
        kept = [not is_word(term) or table.has_vector(term) for term in terms]
        terms = list(compress(terms, kept))
        weights = None if weights is None else list(compress(weights, kept))
    if weights is None:
        scales = np.empty(len(terms))
        scales.fill(1 / (len(terms) or 1))
    else:
        scales = np.array(weights, np.float64)
        scales /= np.abs(scales).sum() or 1
    return _sum_terms(table, terms, scales, normalize)[0].astype(np.float32)


def build_query(
    table: Table,
    terms: Sequence[Any],
    weights: list[float],
    method: str = "3cosadd",
    normalize: Normalization = "all",
) -> Query:
    """Combine weighted terms into one query. 3CosMul uses only the sign of each weight."""
    if not len(terms):
        raise InputError("a query needs at least one positive or negative word")
    positive_mask = None
    if check_choice("method", method, METHODS) == "3cosmul":
        vectors, norm = _normalize_terms(table, terms, normalize)
        positive_mask = np.array(weights) > 0
    elif weights == [1]:
        vectors, norm = _normalize_terms(table, terms, "all")
    else:
        scales = np.array(weights, np.float64).reshape(len(terms))
        total, norm = _sum_terms(table, terms, scales, normalize)
        vectors = (total / (norm or 1)).astype(np.float32)[None]
    rows = set(find_term_rows(table, terms))
    if not norm:
        report_zero_query(terms, is_stored=-1 not in rows)
    rows.discard(-1)
    return Query(vectors, positive_mask, rows)


def report_zero_query(terms: Sequence[Any], is_stored: bool) -> None:
    """Raise for a zero query, or only warn if it is stored in the table, as a padding row is."""
    names = [term if is_word(term) else "<raw vector>" for term in terms]
    message = f"the query vector of {names!r:.80} is zero, so every cosine is 0"
    if not is_stored:
        raise InputError(f"{message}; a mean over unknown words is one cause")
    warn(message)
