"""word2vec binary: a text header, then each key, a space, float32 values and an optional LF."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from fastvec.errors import FormatError, TruncatedFileError
from fastvec.formats import rows
from fastvec.formats.config import ReadRequest
from fastvec.formats.word2vec_text import CONTROL_BYTE, count_values, peek_line, read_header
from fastvec.io.container import Contents
from fastvec.io.inputs import InputStream
from fastvec.vocab import Word

_MAX_KEY_BYTES = 1 << 16
_LOOKAHEAD_BYTES = 128
_PREFIX_FLOATS = 12
_LINE_BREAKS = b"\r\n"
_DECIMAL_TEXT = re.compile(rb"\d[.,]\d|[ \t]\d+[ \t\r\n]")
_KEY_TOKEN = re.compile(rb"([!-~]|[\xc2-\xf4][\x80-\xbf]{1,3}){0,63} ")
_NON_TEXT = re.compile(r"[\x00-\x1f\x7f-\x9f\udc80-\udcff]")  # controls and undecodable bytes


def has_binary_rows(stream: InputStream, offset: int, dim: int) -> bool:
    """Return whether the rows at `offset` are binary. Malformed text still counts as text."""
    head = stream.peek(offset + 4096)[offset:]
    if count_values(peek_line(stream, offset)) >= 3:  # too many to occur by chance
        return False
    if all(count_values(line) == dim for line in head.split(b"\n")[:3] if line):
        return False
    return bool(CONTROL_BYTE.search(head)) or not _DECIMAL_TEXT.search(head)


def read_binary(stream: InputStream, request: ReadRequest) -> Contents:
    """Read a header and binary rows."""
    row_count, dim, _ = read_header(stream, has_header=True)
    if count_values(peek_line(stream)) == dim and not has_binary_rows(stream, 0, dim):
        raise FormatError(f"{stream.name} is in the text format, not the binary format")
    read_batches = partial(_read_batches, stream, dim, request.config.encoding)
    return rows.collect_rows(read_batches, dim, stream.name, request, row_count)


def _read_batches(stream: InputStream, dim: int, encoding: str, limit: int) -> Iterator[rows.Batch]:
    data, row_bytes, row_count = b"", 4 * dim, 0
    head = stream.peek(_MAX_KEY_BYTES + row_bytes)
    has_line_breaks = head.startswith((b"\n", b"\r\n"), head.find(b" ") + 1 + row_bytes)
    while row_count < limit and (block := stream.read(rows.BLOCK_BYTES)):
        data += block
        keys, starts, offset, last_start = [], [], 0, len(data) - row_bytes
        for _ in range(limit - row_count):
            start = data.find(b" ", offset) + 1
            if not 0 < start <= last_start:
                break
            keys.append(data[offset : start - 1].lstrip(_LINE_BREAKS))
            starts.append(start)
            offset = start + row_bytes
        # Item i of this view starts at byte i, so indexing it gathers the unaligned rows.
        windows = np.ndarray(max(0, last_start + 1), f"V{row_bytes}", data, strides=(1,))
        matrix = windows[starts].view("<f4").reshape(-1, dim)
        has_lookahead = len(data) - offset >= _LOOKAHEAD_BYTES
        context = data if has_lookahead else data + stream.peek(_LOOKAHEAD_BYTES)
        index = _find_invalid_row(matrix, keys, starts, context, encoding, has_line_breaks)
        data = data[offset:]
        if index is not None:
            raise FormatError(
                f"{stream.name}, row {row_count + index + 1:,}: the vector of {keys[index][:60]!r} "
                "is misaligned or not finite; either a key contains a space, which the binary "
                "format cannot represent, or the header's dimension is wrong"
            )
        yield keys, matrix
        row_count += len(keys)
        if len(data) > row_bytes + _MAX_KEY_BYTES:
            break
    if row_count < limit and data.strip():
        raise TruncatedFileError(
            f"{stream.name}, row {row_count + 1:,}: expected a word and {dim} binary values; "
            "the file is truncated, its header is wrong, or a key contains a space"
        )


def _find_invalid_row(
    matrix: np.ndarray,
    keys: list[bytes],
    starts: list[int],
    data: bytes,
    encoding: str,
    has_line_breaks: bool,
) -> int | None:
    """Return the first row that is misaligned or not finite. Row i is at `data[starts[i]]`.

    After a key with a space, a row starts with the rest of that key, and its own last bytes start
    the next key. If rows end in line breaks, that next key contains one.
    """
    if not keys:
        return None
    dim = matrix.shape[1]
    ends = np.array(starts) + 4 * dim
    next_keys = [*keys[1:], data[ends[-1] :].partition(b" ")[0].lstrip(_LINE_BREAKS)]
    is_invalid = np.zeros(len(matrix), bool)
    if not (is_finite := np.isfinite(matrix)).all():
        is_invalid |= ~is_finite.all(axis=1)
    if b"\n" in b"".join(next_keys):
        is_invalid |= [b"\n" in key for key in next_keys]
    following = np.frombuffer(data, np.uint8).take(ends, mode="clip")
    prefixes = matrix[:, :_PREFIX_FLOATS]
    is_candidate = is_implausible = ~_is_plausible(prefixes).all(axis=1)
    if dim < _PREFIX_FLOATS:  # so few misaligned values are often plausible by chance
        has_space = (prefixes.view(np.uint8) == ord(" ")).any(axis=1) | (following == ord(" "))
        is_candidate = is_implausible | has_space
    is_terminated = has_line_breaks & ((following == ord("\n")) | (following == ord("\r")))
    is_terminated |= ends == len(data)  # a misaligned row would leave bytes after it
    for index in np.flatnonzero(is_candidate & ~is_terminated):
        if is_implausible[index] or not _is_text(next_keys[index], encoding):
            is_invalid[index] |= _is_shifted(data, starts[index], dim)
    return int(is_invalid.argmax()) if is_invalid.any() else None


def _is_plausible(values: np.ndarray) -> np.ndarray:
    magnitudes = np.abs(values)
    return ((magnitudes > 1e-10) & (magnitudes < 1e9)) | (magnitudes == 0)


def _is_text(key: bytes, encoding: str) -> bool:
    return bool(key) and not _NON_TEXT.search(key.decode(encoding, "surrogateescape"))


def _is_shifted(data: bytes, offset: int, dim: int) -> bool:
    """Return whether the bytes at `offset` are the rest of a key, and then plausible values."""
    stop = offset + 4 * dim + _LOOKAHEAD_BYTES
    while match := _KEY_TOKEN.match(data, offset, stop):
        offset = match.end()
        value_count = min(dim, (len(data) - offset) // 4)
        if value_count and _is_plausible(np.frombuffer(data, "<f4", value_count, offset)).all():
            return True
    return False


def encode_rows(words: Sequence[Word], matrix: np.ndarray) -> bytes:
    """Return the binary rows, each followed by a line feed as in word2vec.c."""
    data, size = np.ascontiguousarray(matrix, "<f4").tobytes(), 4 * matrix.shape[1]
    pairs = zip(words, range(0, len(data), size), strict=True)
    return b"".join([b"%b %b\n" % (str(word).encode(), data[i : i + size]) for word, i in pairs])
