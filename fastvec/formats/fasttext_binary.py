"""fastText's `.bin` models: a header, a dictionary, the input matrix and the output matrix.

All fields are little-endian and unpadded. Files from before May 2017 lack the signature, the size
of the pruning index and the quantization flag of each matrix.
"""

import mmap
import os
import struct
from dataclasses import asdict
from typing import IO, NamedTuple

import numpy as np

from fastvec.errors import (
    CorruptFileError,
    DecodingError,
    FormatError,
    InputError,
    TruncatedFileError,
    warn,
)
from fastvec.io.container import Contents
from fastvec.kernels import huffman
from fastvec.kernels.ngrams import NgramHasher
from fastvec.runtime.parallel import split_range
from fastvec.validation import MAX_DIM

_MAGIC = struct.pack("<i", 793712314)
_VERSION = 12
_SIGNATURE = struct.Struct("<4si")
_HEADER = struct.Struct("<12id3iq")
_FLORET_HEADER = struct.Struct("<11i8xid3iq")  # two more fields: the mode and the number of hashes
_PRUNING_SIZE = struct.Struct("<q")
_ENTRY_SUFFIX = struct.Struct("<xqb")  # NUL, the count, and whether the entry is a label
_SHAPE = struct.Struct("<2q")
_HIERARCHICAL_SOFTMAX, _NEGATIVE_SAMPLING = 1, 2
_CBOW, _SKIPGRAM, _SUPERVISED = 1, 2, 3
_BLOCK_FLOATS = 1 << 21


class _Header(NamedTuple):
    dim: int
    window: int
    epochs: int
    min_count: int
    negative: int
    word_ngrams: int
    loss: int
    model: int
    bucket_count: int
    min_n: int
    max_n: int
    rate_update_interval: int
    sample: float
    entry_count: int
    word_count: int
    label_count: int
    token_count: int

    def is_valid(self) -> bool:
        return (
            1 <= self.dim <= MAX_DIM
            and 1 <= self.loss <= 4
            and _CBOW <= self.model <= _SUPERVISED
            and min(self.bucket_count, self.min_n, self.max_n, self.label_count) >= 0
            and 0 < self.word_count == self.entry_count - self.label_count
        )


def is_fasttext_file(head: bytes) -> bool:
    """Return whether the first 100 or more bytes of a file are those of a fastText model."""
    if head.startswith(_MAGIC):
        return True
    return len(head) >= _HEADER.size and _Header(*_HEADER.unpack_from(head)).is_valid()


def read_fasttext_file(
    path: str | os.PathLike[str],
    name: str | None = None,
    *,
    encoding: str = "utf-8",
    errors: str = "strict",
    limit: int | None = None,
    threads: int | None = None,
) -> Contents:
    """Map a local fastText model, and compose the vectors of its words.

    Args:
        path: The file.
        name: The name of the file in error messages, by default `path`.
        encoding: The encoding of the words.
        errors: The handler for undecodable words, as in `bytes.decode`.
        limit: Read only this many words. The buckets are then copied into memory.
        threads: The maximum number of threads, by default one for each core.

    Returns:
        The fields of a `.fv` model, or of `.fv` vectors for a supervised model. With hierarchical
        softmax `context_matrix` is zero, and the tree is omitted if `limit` drops a word.

    Raises:
        FormatError: The file is quantized, a floret model, truncated, corrupt or undecodable.
    """
    name = name or os.fspath(path)
    with open(path, "rb") as stream:
        if not is_fasttext_file(stream.read(_HEADER.size)):
            raise FormatError(f"{name} is not a fastText model")
        data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
    try:
        header = _read_header(data, name)
        entries, counts = _read_dictionary(data, header, name)
        inputs = _map_matrix(data, header.word_count + header.bucket_count, header.dim, name)
        output_count = header.label_count if header.model == _SUPERVISED else header.word_count
        outputs = _map_matrix(data, output_count, header.dim, name)
    except (struct.error, EOFError) as error:
        raise TruncatedFileError(f"{name} is a truncated fastText model") from error
    entries, bucket_rows = entries[:limit], inputs[header.word_count :]
    kept = slice(len(entries))
    hasher = NgramHasher(header.min_n, header.max_n, header.bucket_count, encoding)
    fields = {
        "words": _decode_words(entries, encoding, errors, name),
        "counts": counts[kept],
        "subwords": asdict(hasher),
        "matrix": hasher.compose_vectors(entries, inputs[kept], bucket_rows, threads=threads),
        "input_matrix": (
            inputs if len(entries) == header.word_count else np.vstack([inputs[kept], bucket_rows])
        ),
    }
    if header.model == _SUPERVISED:
        return Contents.from_fields("vectors", **fields)
    is_hierarchical = header.loss == _HIERARCHICAL_SOFTMAX
    if is_hierarchical and len(entries) == header.word_count:
        fields["node_matrix"] = _reverse_nodes(outputs[:-1])
        fields["tree_links"] = huffman.build_fasttext_links(counts[kept])
    return Contents.from_fields(
        "model",
        **fields,
        context_matrix=np.zeros(outputs[kept].shape, np.float32)
        if is_hierarchical
        else outputs[kept],
        settings=_build_settings(header),
        losses=[],
        header_negative=header.negative,  # stored even where the loss does not use it
    )


def write_fasttext_file(stream: IO[bytes], contents: Contents) -> None:
    """Write the fields of `.fv` vectors or of a `.fv` model as a file that fastText opens.

    Buckets that are not stored, and an absent output matrix, are written as zeros.

    Raises:
        InputError: There are no words, or fastText cannot represent one of them.
    """
    hasher = NgramHasher(**contents.get("subwords", {"min_n": 0, "max_n": 0, "bucket_count": 0}))
    entries = [hasher.encode_word(str(word)) for word in contents["words"]]
    if not entries or len(set(entries)) < len(entries) or b"\0" in b"".join(entries):
        raise InputError("the fasttext format needs one or more distinct words, without NUL")
    matrix, counts = contents["matrix"], contents.get("counts", np.ones(len(entries), np.int64))
    if counts.dtype.kind not in "iu":
        raise InputError(f"the fasttext format needs integer counts, not {counts.dtype}")
    inputs, bucket_ids = contents.get("input_matrix", matrix), contents.get("bucket_ids")
    header = _build_header(contents, hasher, int(counts.sum()))
    stream.write(_SIGNATURE.pack(_MAGIC, _VERSION) + _HEADER.pack(*header) + _PRUNING_SIZE.pack(-1))
    suffixes = (_ENTRY_SUFFIX.pack(count, False) for count in counts.clip(1).tolist())
    stream.write(b"".join(map(bytes.__add__, entries, suffixes, strict=True)))

    stream.write(b"\0" + _SHAPE.pack(len(entries) + hasher.bucket_count, header.dim))
    bucket_rows = inputs[len(entries) :]
    for start, stop in split_range(len(entries), _BLOCK_FLOATS // header.dim):
        # fastText stores no composed vectors, so each word's own row absorbs any edit of `matrix`.
        words, word_rows = entries[start:stop], inputs[start:stop]
        edits = matrix[start:stop] - hasher.compose_vectors(
            words, word_rows, bucket_rows, bucket_ids
        )
        row_counts = np.diff(hasher.hash_words(words)[0])[:, None] + 1
        stream.write((word_rows + edits * row_counts).astype("<f4").data)
    _write_rows(stream, bucket_rows, bucket_ids, hasher.bucket_count)

    stream.write(b"\0" + _SHAPE.pack(len(entries), header.dim))
    outputs = contents.get("output_matrix", matrix[:0])  # in a `.fv` file, fastText's own rows
    if header.loss == _NEGATIVE_SAMPLING and "context_words" not in contents:
        outputs = contents.get("context_matrix", outputs)
    elif header.loss == _HIERARCHICAL_SOFTMAX and "node_matrix" in contents:
        outputs = _reverse_nodes(_select_nodes(contents, counts))
    _write_rows(stream, outputs, None, len(entries))


def _select_nodes(contents: Contents, counts: np.ndarray) -> np.ndarray:
    """Return a model's node vectors, or none if fastText derives another tree from `counts`."""
    nodes = contents["node_matrix"][: len(counts) - 1]
    links = (
        contents["tree_links"] if "tree_links" in contents else huffman.build_implicit_links(counts)
    )
    if not np.array_equal(links, huffman.build_fasttext_links(counts)):
        warn(
            "a fastText file cannot hold this model's hierarchical softmax nodes, because its tree "
            "is not the one that fastText derives from the word counts; save it as .fv to keep them"
        )
        return nodes[:0]
    if contents["settings"].get("negative") and contents["context_matrix"].any():
        warn(
            "a fastText file has one output layer: it holds the hierarchical softmax nodes, not "
            "the context vectors of negative sampling; save the model as .fv to keep both"
        )
    return nodes


def _reverse_nodes(nodes: np.ndarray) -> np.ndarray:
    """Convert node vectors to or from fastText's, whose root is last and whose labels are negated.

    The result has a row for each word, so its last row is unused.
    """
    return np.pad(-nodes[::-1], ((0, 1), (0, 0)))


def _read_header(data: mmap.mmap, name: str) -> _Header:
    version = _read_struct(data, _SIGNATURE)[1] if data[:4] == _MAGIC else 0
    if version > _VERSION:
        raise FormatError(f"{name} has fastText version {version}; the latest known is {_VERSION}")
    start = data.tell()
    if not (header := _Header(*_read_struct(data, _HEADER))).is_valid():
        if _Header(*_FLORET_HEADER.unpack_from(data, start)).is_valid():
            raise FormatError(f"{name} is a floret model, whose n-gram hashing is not supported")
        raise CorruptFileError(f"{name} has an invalid fastText header")
    if version and _read_struct(data, _PRUNING_SIZE)[0] >= 0:
        raise _make_quantization_error(name)
    return header._replace(max_n=0) if (version, header.model) == (11, _SUPERVISED) else header


def _read_dictionary(data: mmap.mmap, header: _Header, name: str) -> tuple[list[bytes], np.ndarray]:
    """Return the words and their counts. The labels, which follow them, are skipped."""
    entries, counts, offset = [], [], data.tell()
    for _ in range(header.entry_count):
        if (end := data.find(b"\0", offset)) < 0:
            raise EOFError
        entries.append(data[offset:end])
        counts.append(_ENTRY_SUFFIX.unpack_from(data, end)[0])
        offset = end + _ENTRY_SUFFIX.size
    if min(counts) < 0:
        raise CorruptFileError(f"{name} has a negative count in its fastText dictionary")
    data.seek(offset)
    return entries[: header.word_count], np.array(counts, np.int64)


def _map_matrix(data: mmap.mmap, row_count: int, dim: int, name: str) -> np.ndarray:
    if data[:4] == _MAGIC and data.read(1) == b"\1":
        raise _make_quantization_error(name)
    if (shape := _read_struct(data, _SHAPE)) != (row_count, dim):
        raise CorruptFileError(f"{name} has a matrix of shape {shape}, not {(row_count, dim)}")
    if data.tell() + 4 * row_count * dim > len(data):
        raise EOFError
    matrix = np.frombuffer(data, "<f4", row_count * dim, data.tell()).reshape(shape)
    data.seek(matrix.nbytes, os.SEEK_CUR)
    return matrix


def _read_struct(data: mmap.mmap, layout: struct.Struct) -> tuple:
    return layout.unpack(data.read(layout.size))


def _make_quantization_error(name: str) -> FormatError:
    return FormatError(f"{name} is a quantized fastText model (.ftz); load the original .bin file")


def _decode_words(entries: list[bytes], encoding: str, errors: str, name: str) -> list[str]:
    advice = "pass encoding=, or errors='backslashreplace'"
    try:
        words = [entry.decode(encoding, errors) for entry in entries]
    except UnicodeDecodeError as error:
        message = f"{name}: the word {error.object!r:.60} is not valid {encoding}; {advice}"
        raise DecodingError(message) from error
    if errors != "strict" and len(set(words)) < len(words):
        raise DecodingError(f"{name}: errors={errors!r} makes distinct words equal; {advice}")
    return words


def _build_settings(header: _Header) -> dict[str, object]:
    names = "dim", "window", "epochs", "min_count", "sample", "min_n", "max_n", "bucket_count"
    is_hierarchical = header.loss == _HIERARCHICAL_SOFTMAX
    return {name: getattr(header, name) for name in names} | {
        "algorithm": "cbow" if header.model == _CBOW else "skipgram",
        "hierarchical": is_hierarchical,
        "negative": 0 if is_hierarchical else header.negative,
        "ns_exponent": 0.5,
        "learning_rate": 0.05,  # fastText's default; the file does not record the value
    }


def _build_header(contents: Contents, hasher: NgramHasher, token_count: int) -> _Header:
    settings, (word_count, dim) = contents.get("settings", {}), contents["matrix"].shape
    return _Header(
        dim=dim,
        window=settings.get("window", 5),
        epochs=settings.get("epochs", 5),
        min_count=settings.get("min_count") or 1,
        negative=settings.get("negative") or contents.get("header_negative", 5),
        word_ngrams=1,
        loss=_HIERARCHICAL_SOFTMAX if settings.get("hierarchical") else _NEGATIVE_SAMPLING,
        model=_CBOW if settings.get("algorithm") == "cbow" else _SKIPGRAM,
        bucket_count=hasher.bucket_count,
        min_n=hasher.min_n,
        max_n=hasher.max_n if hasher.has_ngrams else 0,
        rate_update_interval=100,
        sample=settings.get("sample", 1e-4),
        entry_count=word_count,
        word_count=word_count,
        label_count=0,
        token_count=token_count,
    )


def _write_rows(
    stream: IO[bytes], rows: np.ndarray, positions: np.ndarray | None, row_count: int
) -> None:
    """Write `row_count` rows: `rows` at the sorted `positions`, or first, and zeros elsewhere."""
    positions = np.arange(len(rows)) if positions is None else positions.astype(np.int64)
    for start, stop in split_range(row_count, _BLOCK_FLOATS // rows.shape[1]):
        block = np.zeros((stop - start, rows.shape[1]), "<f4")
        stored = slice(*np.searchsorted(positions, [start, stop]))
        block[positions[stored] - start] = rows[stored]
        stream.write(block.data)
