"""Token lists and integer arrays to a raw corpus. Their tokens are not normalized."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from fastvec.corpus.raw import CHUNK_TOKENS, ChunkStore, Expansion, RawCorpus
from fastvec.corpus.token_table import TokenTable
from fastvec.errors import InputError
from fastvec.kernels.tokenizer import SPACES
from fastvec.kernels.window import BOUNDARY
from fastvec.runtime.parallel import split_range
from fastvec.runtime.progress import show_progress
from fastvec.runtime.resources import Resources
from fastvec.vocab import as_words

type WordIndex = defaultdict[Any, int]

_MIN_TOKENIZED_COUNT = 10_000  # fewer do not repay the allocation of a table


def create_word_index() -> WordIndex:
    """Return a dictionary that assigns the next id to each new key."""
    return defaultdict(count().__next__)


def is_integer_array(source: object) -> bool:
    """Return whether `source` is a NumPy array of integers."""
    return isinstance(source, np.ndarray) and source.dtype.kind in "iu"


def read_sequences(source: Iterable[Any], resources: Resources) -> RawCorpus:
    """Iterate over `source` once, and number its tokens in order of first occurrence."""
    word_index = create_word_index()
    encode = _encode_array if is_integer_array(source) else _encode_lists
    return collect_chunks(encode(source, word_index), word_index, resources)


def collect_chunks(
    chunks: Iterable[np.ndarray], word_index: WordIndex, resources: Resources
) -> RawCorpus:
    """Store and count chunks of int32 ids, whose generator fills `word_index`."""
    store, counts, sentence_count = ChunkStore(resources), np.zeros(0, np.int64), 0
    with show_progress(resources.progress, "reading", None, "words") as advance:
        for position, ids in enumerate(chunks):
            store.add_chunk(position, ids)
            if len(counts) < len(word_index):
                counts = np.pad(counts, (0, len(word_index)))
            tokens = ids[ids != BOUNDARY]
            np.add.at(counts, tokens, 1)
            sentence_count += len(ids) - len(tokens)
            advance(len(tokens))
    words = as_words(word_index)
    expansions = [Expansion.create_identity(len(words))]
    return RawCorpus(words, counts[: len(words)], sentence_count, store.pop_chunks(), expansions)


def as_token_list(sentence: Any) -> list[Any]:
    """Return the tokens of one sentence, or raise an `InputError` if it is not a token list."""
    if isinstance(sentence, str | bytes):
        raise InputError(
            f"a sentence must be a list of tokens, not the string {sentence[:40]!r}; split each "
            "sentence with [line.split() for line in lines], or wrap a single one as [tokens]"
        )
    if isinstance(sentence, Mapping):  # such as a record of a data set
        raise InputError(
            f"a sentence must be a list of tokens, not the mapping {sentence!r:.40}; "
            "select the text of each record: Corpus.from_texts(row['text'] for row in rows)"
        )
    tokens = sentence.tolist() if hasattr(sentence, "tolist") else sentence
    if not isinstance(tokens, Iterable):
        raise InputError(
            f"a sentence must be a list of tokens, not {sentence!r:.40}; "
            "wrap a single sentence as [tokens]"
        )
    return list(tokens)


def _encode_lists(sentences: Iterable[Any], word_index: WordIndex) -> Iterator[np.ndarray]:
    encoder, tokens, ends = _TokenEncoder(word_index), list[Any](), list[int]()
    for sentence in sentences:
        tokens += sentence if type(sentence) is list else as_token_list(sentence)
        ends.append(len(tokens))
        if len(tokens) + len(ends) >= CHUNK_TOKENS:
            yield np.insert(encoder.encode(tokens), ends, BOUNDARY)
            tokens, ends = [], []
    yield np.insert(encoder.encode(tokens), ends, BOUNDARY)


class _TokenEncoder:
    """Looks up tokens in a word index. For plain strings the tokenizer is faster than the dict."""

    def __init__(self, word_index: WordIndex) -> None:
        self._word_index = word_index
        self._word_ids = np.zeros(0, np.int32)  # by id in the table

    def encode(self, tokens: list[Any]) -> np.ndarray:
        """Return the int32 id of each token."""
        ids = self._tokenize(tokens) if len(tokens) >= _MIN_TOKENIZED_COUNT else None
        return self._look_up(tokens) if ids is None else ids

    @cached_property
    def _table(self) -> TokenTable:
        return TokenTable()

    def _look_up(self, tokens: list[Any]) -> np.ndarray:
        try:
            return np.fromiter(map(self._word_index.__getitem__, tokens), np.int32, len(tokens))
        except TypeError:
            as_words(tokens)  # raises an error that names the unhashable token
            raise

    def _tokenize(self, tokens: list[Any]) -> np.ndarray | None:
        """Return the ids, or None unless joining the tokens and splitting them restores them."""
        try:
            text = " ".join(tokens).encode() + b" "
        except TypeError, UnicodeEncodeError:
            return None
        if np.count_nonzero(np.frombuffer(text, np.uint8) <= max(SPACES)) > len(tokens):
            return None
        if len(table_ids := self._table.encode(text)) < len(tokens):  # one is empty
            return None
        new_words = self._table.get_bytes(len(self._word_ids)).decode().split("\n")[:-1]
        self._word_ids = np.append(self._word_ids, self._look_up(new_words))
        return self._word_ids[table_ids]


def _encode_array(source: Any, word_index: WordIndex) -> Iterator[np.ndarray]:
    if source.ndim not in (1, 2) or np.ma.is_masked(source):
        raise InputError("an array of tokens must have a sentence in each row, and no mask")
    rows = np.atleast_2d(np.asarray(source))
    if not rows.size:
        yield np.full(len(source), BOUNDARY, np.int32)
        return
    length, block_size = rows.shape[1], 4 * CHUNK_TOKENS
    for top, bottom in split_range(len(rows), max(1, block_size // length)):
        for left, right in split_range(length, block_size):
            block = rows[top:bottom, left:right]
            ids = np.full((len(block), block.shape[1] + (right == length)), BOUNDARY, np.int32)
            ids[:, : block.shape[1]] = _encode_block(block, word_index)
            yield ids.ravel()


def _encode_block(block: np.ndarray, word_index: WordIndex) -> np.ndarray:
    if block.min() >= 0 and block.max() < 8 * block.size:  # a lookup table is faster than a sort
        indices = block.astype(np.intp)
        keys = used_indices = np.flatnonzero(np.bincount(indices.ravel()))
    else:
        keys, indices = np.unique(block, return_inverse=True)
        used_indices = np.arange(len(keys))
    table = np.empty(used_indices[-1] + 1, np.int32)
    table[used_indices] = list(map(word_index.__getitem__, keys.tolist()))
    return table[indices].reshape(block.shape)
