"""The vocabulary: the one map from words to indices, with the count of each word."""

import unicodedata
from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice, repeat
from numbers import Integral
from typing import Any, NoReturn, Self
lazy import difflib

import numpy as np
from numpy.typing import ArrayLike

from fastvec.errors import FastvecError, InputError

Word = str | int

_SUGGESTION_SEARCH_LIMIT = 20_000  # bounds the time to format an error to a few milliseconds


class UnknownWordError(FastvecError, KeyError):
    """A word is not in the vocabulary. `args[0]` is the word; the message lists close matches."""

    def __init__(self, word: object, index: Mapping[Word, int] | None = None) -> None:
        super().__init__(word)
        self._index = index or {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], dict.fromkeys(self._suggestions, 0))

    def __str__(self) -> str:
        word = self.args[0]
        if (form := find_normalized_form(self._index, word)) is not word:
            return f"{word!a:.80} is in the vocabulary in another Unicode form: {form!a}"
        suggestions = " or ".join(map(repr, self._suggestions))
        hint = f"; did you mean {suggestions}?" if suggestions else ""
        return f"{word!r:.80} is not in the vocabulary{hint}"

    @cached_property
    def _suggestions(self) -> list[Word]:
        text = str(self.args[0])[:80]
        forms: list[Word] = [find_normalized_form(self._index, text), "_".join(text.split())]
        forms += [text.lower(), text.title(), text.upper()]
        forms += [int(text)] if text.isdecimal() else []
        candidates = [  # a single edit keeps the first or the last character
            word
            for word in islice(self._index, _SUGGESTION_SEARCH_LIMIT)
            if isinstance(word, str)
            and abs(len(word) - len(text)) <= 2
            and (word[:1] == text[:1] or word[-1:] == text[-1:])
        ]
        forms += difflib.get_close_matches(text, candidates, cutoff=0.7)
        return [form for form in dict.fromkeys(forms) if form in self._index][:3]


class WordList(list):
    """An immutable list. Slices, concatenations and copies are ordinary lists."""

    __slots__ = ()

    def _reject_mutation(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("words is immutable, as it labels the rows; copy it with list(words)")

    append = extend = insert = remove = pop = clear = sort = reverse = _reject_mutation
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _reject_mutation

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (list(self),)


class Vocab:
    """An immutable sequence of distinct words, with the index and the count of each.

    Args:
        words: Distinct strings or integers. The position of a word is its index.
        counts: One non-negative integer for each word, or None if the counts are unknown.

    Raises:
        InputError: A word is repeated or has another type, or `counts` does not match `words`.

    Example:
        >>> Vocab(["the", "cat"], [5, 2]).index["cat"]
        1
    """

    def __init__(self, words: Iterable[Word], counts: ArrayLike | None = None) -> None:
        self._words: list[Word] = WordList(as_words(words))
        self._index: Mapping[Word, int] = frozendict(
            zip(self._words, range(len(self)), strict=True)
        )
        if len(self._index) != len(self):
            repeated = next(word for i, word in enumerate(self._words) if self._index[word] != i)
            raise InputError(f"the word {repeated!r} is listed twice")
        self._counts = _copy_counts(counts, len(self))

    @classmethod
    def from_containers(cls, words: list[Any], index: Mapping[Word, int]) -> Self:
        """Return a vocabulary without counts that shares the caller's containers, unvalidated.

        `index` may map several words to one position, and None in `words` is an unused position.
        """
        vocab = cls.__new__(cls)
        vocab._words, vocab._index, vocab._counts = words, index, None
        return vocab

    @property
    def words(self) -> list[Word]:
        """The words in index order, as an immutable list."""
        return self._words

    @property
    def index(self) -> Mapping[Word, int]:
        """The index of each word, as an immutable mapping."""
        return self._index

    @property
    def has_counts(self) -> bool:
        """Whether the counts are known."""
        return self._counts is not None

    @property
    def counts(self) -> np.ndarray:
        """The count of each word as a read-only int64 array; zeros unless `has_counts`."""
        view = np.zeros(len(self), np.int64) if self._counts is None else self._counts.view()
        view.flags.writeable = False
        return view

    def with_counts(self, counts: ArrayLike | None) -> Self:
        """Return a vocabulary that shares these words and has other counts, or none."""
        vocab = self.from_containers(self._words, self._index)
        vocab._counts = _copy_counts(counts, len(self))
        return vocab

    def merge(self, other: Vocab) -> Vocab:
        """Return these words followed by the new words of `other`, with the counts summed."""
        merged = Vocab(self._words + [word for word in other if word not in self._index])
        counts = np.pad(self.counts, (0, len(merged) - len(self)))
        counts[merged.get_indices(other)] += other.counts
        return merged.with_counts(counts)

    def find_indices(self, words: Iterable[Word]) -> np.ndarray:
        """Return the index of each word as an int64 array, with -1 for an unknown word."""
        words = as_words(words)
        return np.fromiter(map(self._index.get, words, repeat(-1)), np.int64, len(words))

    def get_indices(self, words: Iterable[Word]) -> np.ndarray:
        """Return the index of each word as an int64 array, or raise `UnknownWordError`."""
        try:
            return np.array([self._index[word] for word in as_words(words)], np.int64)
        except KeyError as error:
            raise UnknownWordError(error.args[0], self._index) from None

    def __len__(self) -> int:
        return len(self._words)

    def __iter__(self) -> Iterator[Word]:
        return iter(self._words)

    def __contains__(self, word: object) -> bool:
        return word in self._index

    def __repr__(self) -> str:
        tokens = f", {self.counts.sum():,} tokens" if self.has_counts else ""
        return f"Vocab({len(self):,} words{tokens})"

    def __getstate__(self) -> dict[str, Any]:
        return {"words": list(self._words), "_counts": self._counts}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Vocab.__init__(self, state["words"], state["_counts"])


def as_vocab(words: Vocab | Iterable[Word], counts: ArrayLike | None = None) -> Vocab:
    """Return `words` as a Vocab, shared if it is one. `counts`, if given, replaces its counts."""
    if not isinstance(words, Vocab):
        return Vocab(words, counts)
    return words if counts is None else words.with_counts(counts)


def as_words(keys: Iterable[object]) -> list[Word]:
    """Return a new list of `keys` as built-in strings and integers, the two types of a word."""
    if isinstance(keys, str):
        raise InputError(f"expected a list of words, not one string: write [{keys[:40]!r}]")
    words: list = keys.tolist() if isinstance(keys, np.ndarray) else list(keys)
    return words if set(map(type, words)) <= {str, int} else [_as_word(key) for key in words]


def find_normalized_form(known: Container[object], word: Word) -> Word:
    """Return the Unicode normalization form of `word` that is in `known`, or else `word`."""
    if word in known or not isinstance(word, str):
        return word
    forms = unicodedata.normalize("NFC", word), unicodedata.normalize("NFD", word)
    return next((form for form in forms if form in known), word)


def _as_word(key: object) -> Word:
    if isinstance(key, str):
        return str.__str__(key)  # the value, even of an enum member
    if isinstance(key, Integral) and not isinstance(key, bool):
        return int(key)
    raise InputError(f"a word must be a string or an integer, not {type(key).__name__} {key!r:.40}")


def _copy_counts(counts: ArrayLike | None, word_count: int) -> np.ndarray | None:
    if counts is None:
        return None
    array = np.asarray(counts)
    if array.shape == (word_count,) and (array.dtype.kind in "iu" or not word_count):
        array = array.astype(np.int64)
        if not (array < 0).any():
            array.flags.writeable = False
            return array
    raise InputError(
        f"counts must hold one non-negative integer for each of {word_count:,} words, "
        f"not {array.dtype} values of shape {array.shape}"
    )
