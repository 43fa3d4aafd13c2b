"""Parsing similarity and analogy sets. Columns are found by title, and ambiguity is an error."""

import csv
import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain
from operator import itemgetter

from fastvec.datasets.download import EVALUATION_SETS, download
from fastvec.errors import DecodingError, FormatError, warn
from fastvec.io.inputs import Source, open_input
from fastvec.validation import check_encoding

type Pair = tuple[str, str, float]
type Question = tuple[str, ...]
type Row = list[str]

_MAX_BYTES = 64 << 20
_SCORE_TITLE = (
    r"(?!.*(?<![a-z])(sd|std|stdev|var|variance|count|rank)(?![a-z]))"
    r"(score|sim|similarity|simlex|relatedness|rating|gold|human|mean|average|avg)+(?![a-z]).*"
)
_PAIR_TITLES = (r"(word|w|term)[ _]?1", r"(word|w|term)[ _]?2")
_QUESTION_TITLES = (
    (r"a|\D+1", r"b|\D+2", r"c|\D+3", r"d|\D+4|target|answer|expected"),
    ("a", r"a(\*|'|_?star)", "b", r"b(\*|'|_?star)|target|answer|expected"),
)
_CATEGORY_TITLE = "category|section|type|relation"
_ANY_QUESTION_TITLE = "|".join([*chain(*_QUESTION_TITLES), _CATEGORY_TITLE])


class EvaluationFile:
    """The fields of each nonempty line, by line number. The delimiter is detected unless given."""

    def __init__(
        self,
        source: Source,
        member: str | None = None,
        delimiter: str | None = None,
        encoding: str = "utf-8",
    ) -> None:
        if isinstance(source, str) and source in EVALUATION_SETS and not os.path.isfile(source):
            source = download(source)
        with open_input(source, member) as stream:
            self.name, data = stream.name, stream.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise FormatError(f"{self.name} exceeds the 64 MiB limit of an evaluation set")
        try:
            text = data.decode(check_encoding("encoding", encoding)).removeprefix("\ufeff")
        except UnicodeError as error:
            raise DecodingError(f"{self.name}: {error}; save it as UTF-8 or set encoding") from None
        numbered = enumerate(re.split(r"\r\n?|\n", text), 1)
        lines = {n: line for n, line in numbered if line.strip(' \t,;"') and line[0] != "#"}
        delimiter = delimiter or _detect_delimiter(lines.values())
        self.rows: dict[int, Row] = {}
        for number, line in lines.items():
            try:
                row = _split_fields(line, delimiter)
            except csv.Error as error:
                raise FormatError(f"{self.name}, line {number}: {error}") from error
            if row[1:] or not row[0].isdecimal():  # pandas writes an empty row as its index
                self.rows[number] = row

    def is_analogy_set(self) -> bool:
        """Return whether the file has an analogy header, or most of its lines are four words."""
        rows = [row for row in self.rows.values() if not row[0].startswith(":")]
        question_count = sum(len(row) == 4 and not _find_number_columns(row) for row in rows)
        return 2 * question_count > len(rows) or any(map(_find_question_columns, rows[:10]))

    def parse_pairs(self) -> list[Pair]:
        """Return (word, word, score) for each data row."""
        last = next(reversed(self.rows.values()), [])

        def is_header(row: Row) -> bool:
            titles = [row[column] for column in _find_number_columns(last) if column < len(row)]
            has_words = all(re.search(rf"\b{t}\b", " ".join(row), re.I) for t in _PAIR_TITLES)
            has_score = bool(_find_columns(titles, _SCORE_TITLE))
            return has_score or (has_words and not _find_number_columns(titles))

        header, rows = self._split_header(is_header, lambda row: _find_number_columns(row, 2))
        if not rows:
            raise FormatError(f"{self.name} has no line with two words and a score, in that order")
        first_number, first = next(iter(rows.items()))
        # The first row may lack its score, and then another column must not be chosen instead.
        numeric = {*_find_number_columns(first), *_find_number_columns(last)}
        scores = [column for column in _find_columns(header, _SCORE_TITLE) if column in numeric]
        exact = [column for column in _find_columns(header, "score") if column < len(last)]
        scores = exact or scores or _find_number_columns(first, 2) or [2]
        if len(scores) > 1:
            raise self._make_parse_error(first_number, "one score, or a column titled 'score'")
        (score,) = scores
        words = _find_all_columns(header, _PAIR_TITLES) or _infer_word_columns(rows.values(), score)
        # One of two numbered titles means that the other word column is absent.
        titles = [header[column] for column in words if column < len(header)]
        is_partial = bool(_find_columns(header, "|".join(_PAIR_TITLES))) and (
            len(_find_columns(titles, r"(word|w|term)(?![a-z]).*")) < 2
        )
        if len(words) != 2 or score in words or is_partial:
            expected = "two words, or a header with 'word1' and 'word2'"
            raise self._make_parse_error(first_number, expected)
        for number, row in rows.items():
            is_complete = max(score, *words) < len(row) <= max(len(first), len(header))
            is_complete = is_complete and all(row[column] for column in words)
            if not is_complete or math.isnan(_parse_number(row[score])):
                raise self._make_parse_error(number, "two words and a score")
        self._warn_skipped_lines(header, first_number)
        return [(row[words[0]], row[words[1]], _parse_number(row[score])) for row in rows.values()]

    def parse_sections(self) -> dict[str, list[Question]]:
        """Return the questions of each `: name` section, or of each value of a category column."""
        header, rows = self._split_header(
            _is_question_header, lambda row: row[0][:1] == ":" or (len(row) == 4 and all(row))
        )
        if not (columns := _find_question_columns(header) if header else [0, 1, 2, 3]):
            raise FormatError(
                f"{self.name}: the header {header!r:.80} needs one column for each of four words; "
                "title them word1 to word4"
            )
        categories = _find_columns(header, _CATEGORY_TITLE)[:1]
        sections: dict[str, list[Question]] = {}
        name, get_words = "", itemgetter(*columns)
        lengths = range(max(columns) + 1, max(len(header), 4) + 1)
        for number, row in rows.items():
            if row[0].startswith(":") and not categories:
                name = " ".join(row)[1:].strip()
            elif len(row) in lengths and all(question := get_words(row)):
                category = [row[i].lstrip(": ") for i in categories if i < len(row)]
                sections.setdefault("".join(category) or name, []).append(question)
            else:
                raise self._make_parse_error(number, "four words or ': section'")
        if not sections:
            raise FormatError(f"{self.name} has no line with four words, and no header a b c d")
        self._warn_skipped_lines(header, next(iter(rows)))
        return sections

    def _split_header(
        self, is_header: Callable[[Row], object], is_data: Callable[[Row], object]
    ) -> tuple[Row, dict[int, Row]]:
        """Return the header, which may be empty, and the rows from the first data row on."""
        header: Row = []
        for index, row in enumerate(self.rows.values()):
            if not header and is_header(row):
                header = row
            elif is_data(row) or (header and len(row) > 1):
                if header and len(row) == len(header) + 1 and row[0].isdecimal():
                    header = ["", *header]  # R writes no title for its row numbers
                return header, dict(list(self.rows.items())[index:])
        return header, {}

    def _warn_skipped_lines(self, header: Row, first_number: int) -> None:
        """Report lines before the data that have several fields: they may be corrupt rows."""
        skipped = [n for n, row in self.rows.items() if n < first_number and len(row) > 1]
        if skipped := skipped[: -1 if header else None]:
            more = f", as were {len(skipped) - 1:,} more" if skipped[1:] else ""
            row = self.rows[skipped[0]]
            warn(f"{self.name}, line {skipped[0]} was skipped as a title{more}: {row!r:.60}")

    def _make_parse_error(self, number: int, expected: str) -> FormatError:
        row = self.rows[number]
        return FormatError(f"{self.name}, line {number}: expected {expected}, not {row!r:.80}")


def _detect_delimiter(lines: Iterable[str]) -> str | None:
    """Return the delimiter that occurs at least twice in most lines, or None for whitespace."""
    lines = [line for line in lines if not line.startswith(":")]
    delimiters = filter("".join(lines).__contains__, "\t;,|")
    return next(
        (d for d in delimiters if 2 * sum(s.count(d) > 1 for s in lines) > len(lines)), None
    )


def _split_fields(line: str, delimiter: str | None) -> Row:
    if delimiter is None:
        return [*filter(None, line.replace("\t", " ").split(" "))]
    if len(delimiter) > 1:
        line, delimiter = line.replace(delimiter, "\t"), "\t"
    fields = next(csv.reader([line + "\n"], delimiter=delimiter, skipinitialspace=True))
    if fields[-1].endswith("\n"):
        raise csv.Error("a quoted field is not closed on its line")
    fields = [field.strip() for field in fields]
    while len(fields) > 1 and not fields[-1]:
        fields.pop()
    return fields


def _parse_number(field: str) -> float:
    """Return a field's value, with a decimal point or comma, or NaN if it is not finite."""
    with suppress(ValueError):
        if math.isfinite(value := float(unicodedata.normalize("NFKC", field).replace(",", "."))):
            return value
    return math.nan


def _find_number_columns(row: Row, start: int = 0) -> list[int]:
    return [i for i in range(start, len(row)) if not math.isnan(_parse_number(row[i]))]


def _find_columns(header: Row, pattern: str) -> list[int]:
    return [i for i, title in enumerate(header) if re.fullmatch(pattern, title, re.IGNORECASE)]


def _find_all_columns(header: Row, patterns: tuple[str, ...]) -> list[int]:
    """Return the one column that matches each pattern, or an empty list."""
    matches = [_find_columns(header, pattern) for pattern in patterns]
    return [match[0] for match in matches] if all(len(match) == 1 for match in matches) else []


def _find_question_columns(header: Row) -> list[int]:
    return max((_find_all_columns(header, patterns) for patterns in _QUESTION_TITLES), key=len)


def _is_question_header(row: Row) -> bool:
    """Return whether a row holds the titles of an analogy table, even if one is absent."""
    title_count = len(_find_columns(row, _ANY_QUESTION_TITLE))
    has_word_titles = len(_find_columns(row, r"word[ _]?\d")) > 1
    return not row[0].startswith(":") and (title_count > 2 or has_word_titles)


def _infer_word_columns(rows: Iterable[Row], score: int) -> list[int]:
    """Return the columns before the score; of more than two, not numbers or one-letter tags."""
    fields = ((i, f) for row in rows for i, f in enumerate(row[:score]) if f[1:] or not f.isascii())
    return [0, 1] if score == 2 else sorted({i for i, f in fields if math.isnan(_parse_number(f))})
