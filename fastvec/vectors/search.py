"""Exact top-k search over blocks of cosines, in bounded memory."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastvec.kernels import search as kernels
from fastvec.kernels import terms as term_kernels
from fastvec.kernels.compiler.target import LANES
from fastvec.runtime.parallel import run_slices
from fastvec.validation import check_choice
from fastvec.vocab import Word

if TYPE_CHECKING:
    from fastvec.vectors.queries import Table

METHODS = ("3cosadd", "3cosmul")

# (offset, block) pairs. A block is a contiguous float32 array that the next may overwrite.
type Blocks = Iterable[tuple[int, np.ndarray]]
type Rows = range | np.ndarray

_MAX_BATCH_QUERIES = 1024
_MAX_BATCH_FLOATS = 1 << 25  # a section of analogies, even as sparse rows of dim 200,000
_MIN_TASK_SCORES = 1 << 20


class Query(NamedTuple):
    """One parsed query, as `terms.build_query` returns it."""

    vectors: np.ndarray  # 3CosAdd: one unit vector. 3CosMul: one vector for each term
    positive_mask: np.ndarray | None  # 3CosMul: the terms of the numerator
    excluded_rows: set[int]


def get_batch_size(dim: int) -> int:
    """Return the number of dense query vectors to hold in memory at once."""
    return max(3, min(_MAX_BATCH_QUERIES, _MAX_BATCH_FLOATS // dim))


def as_index_array(rows: Rows) -> np.ndarray:
    """Return row indices as an int64 array."""
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step, dtype=np.int64)
    return np.asarray(rows, np.int64)


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Return float32 vectors of unit length along the last axis. Zero vectors stay zero."""
    out = np.empty(vectors.shape, np.float32)
    if out.size:
        dtype, dim = np.float32 if vectors.dtype == np.float32 else np.float64, out.shape[-1]
        term_kernels.normalize_rows(
            np.ascontiguousarray(vectors, dtype).reshape(-1, dim), out.reshape(-1, dim)
        )
    return out


def compute_cosine(left: np.ndarray, right: np.ndarray) -> float:
    """Return the cosine of two vectors: 0 if either is zero, NaN if either is not finite."""
    left, right = left.astype(np.float64), right.astype(np.float64)
    norm_product = math.sqrt(float(left.dot(left)) * float(right.dot(right)))
    if not norm_product < math.inf:
        return math.nan
    return max(-1.0, min(float(left.dot(right)) / (norm_product or 1), 1.0))


def allocate_heaps(*shape: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores and the indices of empty top-k heaps, which lie along the last axis."""
    scores, indices = np.empty(shape, np.float32), np.empty(shape, np.int64)
    scores.fill(-math.inf)
    indices.fill(-1)
    return scores, indices


def select_top_k(blocks: Blocks, query_count: int, topn: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns and scores of each query's `topn` highest scores, in descending order.

    Both have shape (query_count, topn). The column is -1 where too few scores are comparable.
    """
    scores, columns = allocate_heaps(query_count, topn)
    for offset, block in blocks if topn else ():
        kernels.update_top_k(block, offset, scores, columns)
    kernels.sort_top_k(scores, columns)
    return columns, scores


def compute_scores(
    table: Table, query: Query, rows: Rows | None = None, threads: int | None = None
) -> np.ndarray:
    """Return the score of `query` for each of `rows`, by default all."""
    rows = range(len(table)) if rows is None else rows
    scores = np.empty(len(rows), np.float32)
    for offset, block in table.iter_cosine_blocks(query.vectors, rows, threads):
        if query.positive_mask is not None:
            kernels.combine_cosmul(block, query.positive_mask)
        scores[offset : offset + block.shape[1]] = block[0]
    return scores


def find_top_words(
    table: Table, query: Query, topn: int, rows: Rows | None = None, threads: int | None = None
) -> list[tuple[Word, float]]:
    """Return (word, score) for the `topn` best of `rows`, without the words of the query."""
    rows = range(len(table)) if rows is None else rows
    words, excluded = table.words, query.excluded_rows
    all_scores, k = compute_scores(table, query, rows, threads), topn + len(excluded)
    while topn > 0 and (k := min(k, len(rows))):
        scores, columns = np.empty(k, np.float32), np.empty(k, np.int64)
        kernels.select_top_k(all_scores, scores, columns)
        results = [
            (word, score)
            for column, score in zip(columns.tolist(), scores.tolist(), strict=True)
            if column >= 0 and (row := rows[column]) not in excluded
            if (word := words[row]) is not None  # an unused position: see Vocab.from_containers
        ]
        if len(results) >= topn or k == len(rows):
            return results[:topn]
        k *= 8
    return []


def answer_analogies(
    table: Table,
    questions: np.ndarray,
    groups: np.ndarray,
    method: str,
    extra_words: Sequence[Word] = (),
    threads: int | None = None,
) -> np.ndarray:
    """Return the x of "a is to b as c is to x" for each question, or -1 if there is none.

    Questions share few words, so cosines are computed once per word and combined per question.

    Args:
        table: The vectors.
        questions: The rows of a, b and c, with shape (questions, 3). An index from len(table)
            denotes an item of `extra_words`.
        groups: The answer that each row stands for. Rows from len(groups) are no candidates.
        method: "3cosadd" or "3cosmul".
        extra_words: Unknown words for which `table.has_vector` is true.
        threads: The maximum number of threads, by default one for each core.
    """
    is_cosmul = check_choice("method", method, METHODS) == "3cosmul"
    scores = np.full(len(questions), -np.inf, np.float32)
    answers = np.full(len(questions), -1, np.int64)
    words = [*table.words, *extra_words]
    excluded = np.append(groups, -1)[np.minimum(questions, len(groups))]

    def update_answers(block: np.ndarray, offset: int, arrays: tuple, part: slice) -> None:
        parts, lanes = (array[part] for array in arrays), np.empty(LANES, np.float32)
        kernels.update_analogy_answers(block, groups[offset:], is_cosmul, *parts, lanes)

    for batch in _split_questions(questions, get_batch_size(table.dim)):
        indices, terms = np.unique(questions[batch], return_inverse=True)
        queries = normalize_rows(table.get_word_vectors([words[i] for i in indices.tolist()]))
        arrays = terms.reshape(-1, 3), excluded[batch], scores[batch], answers[batch]
        for offset, block in table.iter_cosine_blocks(queries, range(len(groups)), threads):
            update = partial(update_answers, block, offset, arrays)
            run_slices(update, len(terms), _MIN_TASK_SCORES // block.shape[1] + 1, threads)
    return answers


def _split_questions(questions: np.ndarray, max_words: int) -> Iterator[slice]:
    """Yield consecutive slices of `questions` with at most `max_words` distinct words each."""
    start, words = 0, set[int]()
    for index, question in enumerate(questions.tolist()):
        words.update(question)
        if len(words) > max_words:
            yield slice(start, index)
            start, words = index, set(question)
    if words:
        yield slice(start, len(questions))
