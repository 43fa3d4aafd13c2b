"""A growing hash table of distinct byte strings, filled by the tokenizer."""

import mmap
from contextlib import suppress

import numpy as np

from fastvec.errors import InputError
from fastvec.kernels.compiler.jit import as_read_only
from fastvec.kernels.tokenizer import tokenize_bytes
from fastvec.validation import MAX_WORDS

_INITIAL_CAPACITY, _MIN_GROWN_CAPACITY = 1 << 14, 1 << 16


class TokenTable:
    """Counts distinct tokens and numbers them in order of first occurrence. Not thread-safe."""

    _token_count: int
    _slots: np.ndarray
    _offsets: np.ndarray
    _counts: np.ndarray

    def __init__(self) -> None:
        self._token_bytes = np.empty(0, np.uint8)
        self._allocate_table(_INITIAL_CAPACITY)

    def __len__(self) -> int:
        return self._token_count

    @property
    def counts(self) -> np.ndarray:
        """The number of occurrences of each token."""
        return self._counts[: len(self)]

    def get_bytes(self, first_id: int = 0) -> bytes:
        """Return the tokens from `first_id` on, each followed by a line feed."""
        return self._token_bytes[self._offsets[first_id] : self._offsets[len(self)]].tobytes()

    def encode(self, text: bytes) -> np.ndarray:
        """Return the ids of `text`, which is empty or ends in whitespace, with line ends as -1."""
        used = self._offsets[len(self)]
        if used + len(text) > len(self._token_bytes):
            grown = _allocate_zeros(2 * used + 2 * len(text), np.uint8)
            grown[:used] = self._token_bytes[:used]
            self._token_bytes = grown
        ids = np.empty(len(text), np.int32)
        remaining, length = as_read_only(np.frombuffer(text, np.uint8)), 0
        while True:
            bytes_read, ids_written, self._token_count = tokenize_bytes(
                remaining,
                self._slots,
                self._token_bytes,
                self._offsets,
                self._counts,
                self._token_count,
                ids[length:],
            )
            remaining, length = remaining[bytes_read:], length + ids_written
            if not len(remaining):
                return ids[:length]
            self._grow_table()

    def _allocate_table(self, capacity: int) -> None:
        self._token_count = 0
        self._slots = _allocate_zeros(4 * capacity, np.uint64).reshape(-1, 2)
        self._offsets = _allocate_zeros(capacity + 1, np.int64)
        self._counts = _allocate_zeros(capacity, np.int64)

    def _grow_table(self) -> None:
        if len(self) >= MAX_WORDS:
            raise InputError(f"a corpus may hold at most {MAX_WORDS:,} distinct tokens")
        tokens, counts = self.get_bytes(), self.counts
        self._allocate_table(max(2 * len(self), _MIN_GROWN_CAPACITY))
        self.encode(tokens)  # the same order gives the same ids
        self._counts[: len(counts)] = counts


def _allocate_zeros(length: int, dtype: type) -> np.ndarray:
    """Return zeros that go back to the system when freed. A thread's heap would retain them."""
    size = int(length) * np.dtype(dtype).itemsize
    if size < 1 << 20:
        return np.zeros(length, dtype)
    memory = mmap.mmap(-1, size, access=mmap.ACCESS_COPY)
    with suppress(AttributeError, OSError):  # no huge pages here
        memory.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(memory, dtype)
