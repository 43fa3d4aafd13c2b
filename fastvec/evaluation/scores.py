"""Scoring vectors on word similarity and analogy sets."""

import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from fastvec import validation
from fastvec.evaluation.files import EvaluationFile, Pair, Question
from fastvec.io.inputs import Source
from fastvec.runtime.parallel import split_range
from fastvec.vectors import search
from fastvec.vectors.queries import Table, as_table
from fastvec.vocab import Word


@dataclass(frozen=True, eq=False)
class SimilarityResult:
    """The result of `evaluate_similarity`.

    Attributes:
        score: Spearman's correlation over the answered pairs, or NaN if it is undefined.
        coverage, answered, total: The pairs whose words have vectors: fraction, count, and of all.
        pairs: (word, word, rating) for each row of the file.
        cosines: The cosine of each pair, or NaN if a word has no vector.
    """

    score: float
    coverage: float
    answered: int
    total: int
    pairs: list[Pair] = field(repr=False)
    cosines: np.ndarray = field(repr=False)


@dataclass(frozen=True)
class AnalogyResult:
    """The result of `evaluate_analogies`.

    Attributes:
        score: The accuracy over the answered questions, or NaN if there are none.
        coverage, answered, total: The questions whose words are known: fraction, count, and of all.
        correct, incorrect: The answered questions, in file order.
        sections: The result of each section, by name.
        questions: All questions, answered or not, in file order.
    """

    score: float
    coverage: float
    answered: int
    total: int
    correct: list[Question] = field(repr=False)
    incorrect: list[Question] = field(repr=False)
    sections: dict[str, AnalogyResult] = field(repr=False)
    questions: Sequence[Question] = field(default=(), repr=False)


def evaluate_similarity(
    vectors: Table | Any,
    source: Source | EvaluationFile,
    *,
    ignore_case: bool = True,
    max_words: int | None = None,
    member: str | None = None,
    delimiter: str | None = None,
    encoding: str = "utf-8",
) -> SimilarityResult:
    """Correlate the cosines of word pairs with their human ratings.

    Args:
        vectors: `Vectors`, `SparseVectors`, `SubwordVectors` or a `KeyedVectors`.
        source: A file, a URL or a binary stream, or "ws353", "men" or "simlex999".
        ignore_case: Match words by Unicode case folding.
        max_words: Use only the first rows. Without it, subwords also cover unknown words.
        member, delimiter, encoding: The file in a zip archive, and how to parse it.

    Returns:
        The score, the coverage and each pair's cosine.

    Raises:
        FormatError: A row is malformed, or the columns are ambiguous.

    Example:
        >>> result = evaluate_similarity(vectors, "ws353")
        >>> result.score, result.coverage
    """
    matcher = WordMatcher(as_table(vectors), ignore_case, max_words)
    if not isinstance(source, EvaluationFile):
        source = EvaluationFile(source, member, delimiter, encoding)
    pairs = source.parse_pairs()
    indices = np.array([[matcher.find_index(word) for word in pair[:2]] for pair in pairs])
    answered = np.flatnonzero((indices >= 0).all(axis=1))
    cosines = np.full(len(pairs), np.nan)
    for start, stop in split_range(len(answered), search.get_batch_size(matcher.table.dim)):
        batch = answered[start:stop]
        cosines[batch] = np.einsum("ij,ij->i", *map(matcher.get_unit_vectors, indices[batch].T))
    predictions, ratings = cosines[answered], np.array([pair[2] for pair in pairs])[answered]
    is_defined = len(answered) and np.ptp(predictions) and np.ptp(ratings)
    score = _compute_spearman(predictions, ratings) if is_defined else math.nan
    count = len(answered)
    return SimilarityResult(score, count / len(pairs), count, len(pairs), pairs, cosines)


def _compute_spearman(*columns: np.ndarray) -> float:
    """Return the rank correlation of two columns. Importing `scipy.stats` would take longer."""
    ranks = []
    for column in columns:
        _, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks.append((counts.cumsum() - counts / 2)[inverse])  # ties share their mean rank
    return float(np.asarray(np.corrcoef(ranks))[0, 1])


def evaluate_analogies(
    vectors: Table | Any,
    source: Source | EvaluationFile,
    *,
    method: str = "3cosadd",
    ignore_case: bool = True,
    max_words: int | None = None,
    member: str | None = None,
    delimiter: str | None = None,
    encoding: str = "utf-8",
    threads: int | None = None,
) -> AnalogyResult:
    """Answer questions of the form "a is to b as c is to d", where d may list alternatives: x/y.

    Args:
        vectors: `Vectors`, `SparseVectors`, `SubwordVectors` or a `KeyedVectors`.
        source: A file, a URL or a binary stream, or "google".
        method: "3cosadd" or "3cosmul".
        ignore_case: Match words by Unicode case folding.
        max_words: Use only the first rows. Without it, subwords also cover an unknown a, b or c.
        member, delimiter, encoding: The file in a zip archive, and how to parse it.
        threads: The maximum thread count.

    Returns:
        The accuracy and the coverage, overall and for each section.

    Raises:
        FormatError: A row is malformed.

    Example:
        >>> evaluate_analogies(vectors, "google", max_words=30_000).sections["family"].score
    """
    matcher = WordMatcher(as_table(vectors), ignore_case, max_words)
    if not isinstance(source, EvaluationFile):
        source = EvaluationFile(source, member, delimiter, encoding)
    sections = source.parse_sections()
    questions = [question for section in sections.values() for question in section]
    words = list(chain.from_iterable(questions))
    fields = dict.fromkeys(words)
    rows = {word: matcher.find_alternatives(word) for word in fields}
    indices = {word: rows[word][0] if rows[word] else matcher.find_index(word) for word in fields}
    terms = np.fromiter(map(indices.get, words), np.int64, len(words)).reshape(-1, 4)[:, :3]
    is_answered = (terms.min(axis=1) >= 0) & [bool(rows[question[3]]) for question in questions]
    answers = np.full(len(questions), -1)
    answers[is_answered] = search.answer_analogies(
        matcher.table, terms[is_answered], matcher.groups, method, matcher.extra_words, threads
    )
    is_correct = np.array(
        [x in rows[q[3]] for x, q in zip(answers.tolist(), questions, strict=True)]
    )
    results, stop = {}, 0
    for name, section in sections.items():
        span = slice(stop, stop := stop + len(section))
        results[name] = _build_result(section, is_answered[span], is_correct[span], {})
    return _build_result(questions, is_answered, is_correct, results)


def evaluate_set(
    vectors: Table,
    file: EvaluationFile,
    method: str = "3cosadd",
    threads: int | None = None,
    ignore_case: bool = True,
    max_words: int | None = None,
) -> AnalogyResult | SimilarityResult:
    """Run the evaluation that fits the contents of `file`."""
    matching: dict[str, Any] = {"ignore_case": ignore_case, "max_words": max_words}
    if file.is_analogy_set():
        return evaluate_analogies(vectors, file, method=method, threads=threads, **matching)
    return evaluate_similarity(vectors, file, **matching)


def _build_result(
    questions: list[Question],
    is_answered: np.ndarray,
    is_correct: np.ndarray,
    sections: dict[str, AnalogyResult],
) -> AnalogyResult:
    correct = [questions[index] for index in np.flatnonzero(is_correct)]
    incorrect = [questions[index] for index in np.flatnonzero(is_answered & ~is_correct)]
    count, total = len(correct) + len(incorrect), len(questions)
    score = len(correct) / count if count else math.nan
    return AnalogyResult(
        score, count / total, count, total, correct, incorrect, sections, questions
    )


class WordMatcher:
    """Maps the words of an evaluation set to rows.

    `groups[r]` is the first row whose word has the same normalized form as row r. Index
    len(table) + i denotes `extra_words[i]`, an unknown word whose vector subwords compose.
    """

    def __init__(self, table: Table, ignore_case: bool, max_words: int | None) -> None:
        self.table, self._is_restricted = table, max_words is not None
        self._ignore_case = validation.check_bool("ignore_case", ignore_case)
        limit = None if max_words is None else validation.check_int("max_words", max_words)
        words = table.words[:limit]
        self._rows: dict[str, int] = {}
        rows = (self._rows.setdefault(self._normalize(word), row) for row, word in enumerate(words))
        self.groups = np.fromiter(rows, np.int64, len(words))
        self.extra_words: list[str] = []

    def _normalize(self, word: Word | None) -> str:
        text = "" if word is None else str(word)  # None is an unused slot of a KeyedVectors
        return unicodedata.normalize("NFC", text.casefold() if self._ignore_case else text)

    def find_index(self, word: str) -> int:
        """Return a word's row, or else its index as an extra word, or -1."""
        if (row := self._rows.get(self._normalize(word))) is not None:
            return row
        word = unicodedata.normalize("NFC", word.lower() if self._ignore_case else word)
        if self._is_restricted or not self.table.has_vector(word):
            return -1
        self.extra_words.append(word)
        return len(self.table) + len(self.extra_words) - 1

    def find_alternatives(self, text: str) -> list[int]:
        """Return the row of a word, or else the rows of its known slash-separated alternatives."""
        key = self._normalize(text)
        keys = [key] if key in self._rows else filter(None, key.split("/"))
        return [self._rows[key] for key in keys if key in self._rows]

    def get_unit_vectors(self, indices: np.ndarray) -> np.ndarray:
        """Return the unit vectors of rows and extra words."""
        words, size = self.table.words, len(self.table)
        terms = [words[i] if i < size else self.extra_words[i - size] for i in indices.tolist()]
        return self.table.unit_vectors(terms)
