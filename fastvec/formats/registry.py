"""The registry of file formats: detecting, reading and writing each through one table."""

import codecs
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastvec import validation
from fastvec.errors import DecodingError, FormatError, InputError
from fastvec.formats import (
    csv,
    fasttext_binary,
    gensim_pickle,
    layout,
    native,
    npy,
    word2vec_binary,
    word2vec_text,
)
from fastvec.formats.config import LoadConfig, ReadRequest
from fastvec.io import container
from fastvec.io.atomic import Target, open_output
from fastvec.io.container import Contents
from fastvec.io.files import get_suffix
from fastvec.io.inputs import InputStream, Source, open_input
from fastvec.io.remote import redact_url
from fastvec.runtime.parallel import map_tasks, resolve_thread_count, split_range
from fastvec.vocab import Word

_HEAD_BYTES = 512
_TASK_FLOATS = 1 << 17
_ALL_ROWS = sentinel("ALL_ROWS")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NOT_ONE_TOKEN = re.compile("[ \t\r\n\ud800-\udfff]|\\A\\Z")


@dataclass(frozen=True)
class Format:
    """A file format.

    Attributes:
        description: What a file of this format is, for error messages.
        read: Returns the contents of an open input.
        suffixes: The suffixes that select this format for writing.
        matches: Tests the first bytes of a file. Formats that start with text have no magic bytes.
        write: Writes whole contents. A format of rows has the two encoders instead.
        invalid_key: Matches the keys that the format cannot represent.
        holds_models: Whether a file is read whole. Other formats select rows while reading.
    """

    description: str
    read: Callable[[InputStream, ReadRequest], Contents]
    suffixes: tuple[str, ...] = ()
    matches: Callable[[bytes], bool] | None = None
    write: Callable[[Target, Contents], None] | None = None
    encode_header: Callable[[int, int], bytes] | None = None
    encode_rows: Callable[[Sequence[Word], np.ndarray], bytes] | None = None
    invalid_key: re.Pattern[str] | None = None
    holds_models: bool = False


def _define_table_format(name: str, delimiter: str, input_delimiter: str | None) -> Format:
    return Format(
        f"a {name.upper()} table",
        partial(csv.read_csv, delimiter=input_delimiter),
        (f".{name}",),
        encode_header=partial(csv.encode_header, delimiter=delimiter),
        encode_rows=partial(csv.encode_rows, delimiter=delimiter),
        invalid_key=_SURROGATE,
    )


def _read_fasttext(stream: InputStream, request: ReadRequest) -> Contents:
    config = request.config
    with stream.as_local_file() as path:
        return fasttext_binary.read_fasttext_file(
            path,
            stream.name,
            encoding=config.encoding,
            errors=config.errors or "strict",
            limit=config.limit,
            threads=request.threads,
        )


def _write_fasttext(target: Target, contents: Contents) -> None:
    native.check_finite(contents["words"], contents["matrix"])
    with open_output(target) as stream:
        fasttext_binary.write_fasttext_file(stream, contents)


FORMATS = {
    "text": Format(
        "word2vec text",
        word2vec_text.read_text,
        (".txt", ".vec"),
        encode_header=word2vec_text.encode_header,
        encode_rows=word2vec_text.encode_rows,
        invalid_key=_NOT_ONE_TOKEN,
    ),
    "glove": Format(
        "GloVe text",
        partial(word2vec_text.read_text, has_header=False),
        encode_rows=word2vec_text.encode_rows,
        invalid_key=_NOT_ONE_TOKEN,
    ),
    "binary": Format(
        "word2vec binary",
        word2vec_binary.read_binary,
        (".bin",),
        encode_header=word2vec_text.encode_header,
        encode_rows=word2vec_binary.encode_rows,
        invalid_key=_NOT_ONE_TOKEN,
    ),
    "csv": _define_table_format("csv", ",", None),
    "tsv": _define_table_format("tsv", "\t", "\t"),
    "npy": Format("a NumPy array", npy.read_npy, matches=npy.is_npy_file),
    "gensim": Format(
        "a gensim pickle",
        lambda stream, _: gensim_pickle.read_gensim_stream(stream, stream.path),
        matches=gensim_pickle.is_gensim_file,
        holds_models=True,
    ),
    "fv": Format(
        "a .fv file",
        lambda stream, request: native.read_stream(stream, request.config.verify, request.threads),
        (".fv",),
        matches=lambda head: container.parse_kind(head) is not None,
        write=partial(native.save, any_suffix=True),
        holds_models=True,
    ),
    "fasttext": Format(
        "a fastText model",
        _read_fasttext,
        matches=fasttext_binary.is_fasttext_file,
        write=_write_fasttext,
        holds_models=True,
    ),
}
OUTPUT_FORMATS = tuple(name for name, entry in FORMATS.items() if entry.write or entry.encode_rows)
FORMAT_BY_SUFFIX = {suffix: name for name, entry in FORMATS.items() for suffix in entry.suffixes}

# Beside a .vec file, a .bin file is a whole fastText model. Beside a .txt file, it loads faster.
_MEMBER_SUFFIXES = (".fv", ".vec", ".bin", ".txt", ".tsv", ".csv", ".npy")
_UNSUPPORTED = {
    codecs.BOM_UTF16_LE: "UTF-16 text; set encoding='utf-16'",
    codecs.BOM_UTF16_BE: "UTF-16 text; set encoding='utf-16'",
    b"version https://git-lfs": "a Git LFS pointer; fetch the file with git lfs pull",
    b"PAR1": "a Parquet file; read it with pandas or PyArrow, and call Vectors(words, matrix)",
}


def read_vectors(source: Source, config: LoadConfig, **request_fields: Any) -> Contents:
    """Return the contents of a file of any format. `request_fields` are those of `ReadRequest`."""
    with open_contents(source, ReadRequest(config, **request_fields), "vectors", "model") as result:
        return result


@contextmanager
def open_contents(source: Source, request: ReadRequest, *kinds: str) -> Iterator[Contents]:
    """Read a file of any format. As in `native.load`, an exception in the block is corruption."""
    with open_input(source, request.config.member, _MEMBER_SUFFIXES) as stream:
        name, encoding = stream.name, request.config.encoding
        try:
            if encoding.startswith(("utf-16", "utf-32")):  # the parsers need ASCII-compatible text
                stream = InputStream(codecs.EncodedFile(stream, "utf-8", encoding), name)
                request = replace(request, config=replace(request.config, encoding="utf-8"))
            entry = FORMATS[detect_format(stream, request)]
            contents = entry.read(stream, request)
        except UnicodeError as error:
            raise DecodingError(f"{name} is not valid {encoding}; check encoding=") from error
    with native.check_kind(contents, kinds, name):
        if entry.holds_models:
            contents = native.select_words(contents, request.config.limit, request.words)
        yield contents


@contextmanager
def open_model(source: Source, *kinds: str, verify: bool = True) -> Iterator[Contents]:
    """Open a `.fv` file, a fastText model or a file that gensim saved, of one of `kinds`."""
    request = ReadRequest(LoadConfig(verify=verify))
    with open_input(source) as stream:
        format = _match_magic(stream)
        if format is None or not FORMATS[format].holds_models:
            raise FormatError(
                f"{stream.name} is not a .fv file, a fastText model or a gensim model; "
                "load_vectors and KeyedVectors.load_word2vec_format open files of vectors"
            )
        contents = FORMATS[format].read(stream, request)
    with native.check_kind(contents, kinds, stream.name):
        yield contents


def _match_magic(stream: InputStream) -> str | None:
    head = stream.peek(_HEAD_BYTES)
    for magic, description in _UNSUPPORTED.items():
        if head.startswith(magic) and (magic != b"PAR1" or b"\0" in head):
            raise FormatError(f"{stream.name} is {description}")
    return next((name for name, f in FORMATS.items() if f.matches and f.matches(head)), None)


def detect_format(stream: InputStream, request: ReadRequest) -> str:
    """Return the format of an input. Raise if it contradicts the request."""
    config, format = request.config, _match_magic(stream)
    if config.format and config.format != format and (format or FORMATS[config.format].matches):
        actual = f"{FORMATS[format].description}, " if format else ""
        raise FormatError(f"{stream.name} is {actual}not {FORMATS[config.format].description}")
    arguments = {"keys": request.keys, "header": config.header, "key_column": config.key_column}
    table_options = [name for name, value in arguments.items() if value is not None]
    format = format or config.format or _detect_text_format(stream, bool(table_options))
    if table_options and format not in ("csv", "tsv", "npy"):
        raise InputError(
            f"{table_options[0]}= does not apply to {stream.name}, which is "
            f"{FORMATS[format].description}"
        )
    return format


def _detect_text_format(stream: InputStream, is_table: bool) -> str:
    offset = word2vec_text.measure_preamble(stream)
    line = word2vec_text.peek_line(stream, offset)
    if not is_table and (header := word2vec_text.HEADER.fullmatch(line)):
        is_binary = word2vec_binary.has_binary_rows(stream, offset + len(line) + 1, int(header[2]))
        return "binary" if is_binary else "text"
    if not is_table and word2vec_text.HEADER.fullmatch(line.partition(b"\r")[0]):
        return "text"  # its reader reports the carriage returns
    lines = layout.peek_lines(stream)
    is_table = is_table or not layout.is_plain_table(lines, layout.detect_delimiter(lines))
    return "csv" if is_table else "glove"


def select_output_format(
    target: Target, format: str | None, words: Iterable[Word] = (), *, has_subwords: bool = False
) -> str:
    """Return the format to write, or raise if there is none or it cannot represent `words`.

    With `has_subwords`, `.bin` selects fastText's format, since word2vec's would lose the n-grams.
    """
    path = os.fspath(target) if isinstance(target, str | os.PathLike) else ""
    formats = FORMAT_BY_SUFFIX | {".bin": "fasttext"} if has_subwords else FORMAT_BY_SUFFIX
    if (format := format or formats.get(get_suffix(path))) is None:
        raise InputError(
            f"cannot infer the format of {redact_url(path) or 'a stream'}: use a suffix in "
            f"{', '.join(FORMAT_BY_SUFFIX)}, or give the format ({', '.join(OUTPUT_FORMATS)})"
        )
    entry = FORMATS[validation.check_choice("format", format, OUTPUT_FORMATS)]
    if format == "fv":
        native.check_path(target, any_suffix=True)
    if entry.invalid_key:
        _check_keys(list(words), entry.invalid_key, format)
    return format


def _check_keys(words: list[Word], invalid_key: re.Pattern[str], format: str) -> None:
    keys = list(map(str, words))
    if "" in keys or invalid_key.search("".join(keys)):
        for key in filter(invalid_key.search, keys):
            raise InputError(f"the {format} format cannot represent {key!r:.80}; save as .fv")
    if keys != words and len(set(keys)) < len(words):
        raise InputError(
            f"the {format} format cannot distinguish an integer from its string; save as .fv"
        )


def write_contents(
    target: Target, format: str | None, contents: Contents, threads: int | None = None
) -> None:
    """Write as much of `contents` as the format can represent."""
    format = select_output_format(target, format, has_subwords="subwords" in contents)
    if write := FORMATS[format].write:
        write(target, contents)
    else:
        write_vectors(target, format, contents["words"], contents["matrix"], threads=threads)


def write_vectors(
    target: Target,
    format: str,
    words: Sequence[Word],
    matrix: np.ndarray,
    *,
    header_rows: Any = _ALL_ROWS,
    append: bool = False,
    threads: int | None = None,
) -> None:
    """Write a format of rows. All checks precede the first byte.

    `header_rows` is the row count that the header declares, or None to omit the header.
    """
    entry = FORMATS[select_output_format(target, format, words)]
    encode_rows, (row_count, dim) = entry.encode_rows, matrix.shape
    if encode_rows is None or len(words) != row_count:
        raise InputError(f"cannot write {len(words):,} words and {row_count:,} rows as {format}")
    native.check_finite(words, matrix)
    tasks = [slice(*span) for span in split_range(row_count, _TASK_FLOATS // dim + 1)]
    thread_count = 1 if format == "binary" else resolve_thread_count(threads)
    with open_output(target, append) as stream:
        if entry.encode_header and header_rows is not None:
            stream.write(
                entry.encode_header(row_count if header_rows is _ALL_ROWS else header_rows, dim)
            )
        for data in map_tasks(
            lambda task: encode_rows(words[task], matrix[task]), tasks, thread_count
        ):
            stream.write(data)
