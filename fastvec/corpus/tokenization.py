"""The rules that turn text into tokens, and the record of which rules a corpus used."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from fastvec import validation
from fastvec.config import ReadConfig
from fastvec.errors import InputError
from fastvec.vocab import Word, as_words

type Tokenization = Mapping[str, Any]
type Phrase = tuple[Word, ...]

PLAIN_TOKENIZATION: Tokenization = frozendict(prose=False)

_SPACE_WITHIN_LINE = re.compile(r"[^\S\n]")
_JOINERS = "\u200c\u200d"  # part of the spelling in Persian and in Indic scripts
_ZERO_WIDTH_SPACE = "\u200b"


def tokenize(
    text: str, *, prose: bool | None = None, tokenization: Tokenization | None = None
) -> list[Word]:
    """Return the tokens that `Corpus` reads from one document.

    Args:
        text: The document. A line end in it is ordinary whitespace.
        prose: Lowercase the text and drop punctuation. None is False, or as in `tokenization`.
        tokenization: The `tokenization` of a corpus or of vectors, to apply the same rules and
            join the same phrases.

    Returns:
        The tokens, in order.

    Raises:
        InputError: `text` is not a string, or `tokenization` is invalid.

    Example:
        >>> tokenize("It's hot.", prose=True)
        ['it', 's', 'hot']
    """
    if not isinstance(text, str):
        raise InputError(f"text must be one string, not {type(text).__name__} {text!r:.40}")
    rules = as_tokenization(tokenization, prose)
    return join_tokens(normalize_lines(text, rules["prose"]).split(), rules)


def as_tokenization(rules: Tokenization | None, prose: bool | None = None) -> Tokenization:
    """Return `rules` in immutable form, which JSON can store. This is O(1) for such a form.

    The keys are "prose" and, if there are any, "phrases": one layer for each stacked pass, as
    `create_layer` returns it. `prose` overrides the value in `rules` unless it is None.
    """
    rules = {} if rules is None else rules
    if not isinstance(rules, Mapping) or rules.keys() - {"prose", "phrases"}:
        raise InputError(
            f"tokenization must be the tokenization of a corpus or of vectors, not {rules!r:.60}"
        )
    prose = validation.check_bool("prose", rules.get("prose", False) if prose is None else prose)
    try:
        layers = tuple(
            layer if isinstance(layer, frozendict) else create_layer(**layer)
            for layer in rules.get("phrases", ())
        )
    except TypeError as error:
        raise InputError(f"the phrases of tokenization are invalid: {error}") from error
    return frozendict(prose=prose, phrases=layers) if layers else frozendict(prose=prose)


def resolve_reading(
    options: Mapping[str, Any], tokenization: Tokenization | None
) -> tuple[ReadConfig, Tokenization]:
    """Return the config of `options`, and the rules. `prose` in `options` overrides both."""
    rules = as_tokenization(tokenization, options.get("prose"))
    return ReadConfig.from_options({**options, "prose": rules["prose"]}), rules


def create_layer(delimiter: str, joins: Iterable[Iterable[Word]]) -> Mapping[str, Any]:
    """Return one pass of phrase joining. `joins` holds the words of each phrase."""
    phrases = tuple(tuple(as_words(words)) for words in joins)
    if not isinstance(delimiter, str) or min(map(len, phrases), default=2) < 2:
        raise InputError("a phrase needs a string as its delimiter, and at least two words")
    return frozendict(delimiter=delimiter, joins=phrases)


def format_phrase(words: Iterable[Word], delimiter: str) -> str:
    """Return the token that replaces the words of a phrase."""
    return delimiter.join(map(str, words))


@dataclass(frozen=True)
class PhraseMatcher:
    """Finds phrases in a token list, greedily from the left. No phrase is a prefix of another."""

    phrases: Iterable[Phrase]

    @cached_property
    def _trie(self) -> dict[Word, dict]:
        root: dict[Word, dict] = {}
        for phrase in self.phrases:
            node = root
            for word in phrase:
                node = node.setdefault(word, {})
        return root

    def find_spans(self, tokens: list[Any]) -> list[slice]:
        """Return the position of each phrase in `tokens`, in order."""
        spans, end, length = [], 0, len(tokens)
        for start, node in enumerate(map(self._trie.get, tokens)):
            if node and start >= end:
                stop = start + 1
                while node and stop < length:
                    node, stop = node.get(tokens[stop]), stop + 1
                if node is not None and not node:
                    spans.append(slice(start, end := stop))
        return spans


@lru_cache(maxsize=8)
def get_matcher(layer: Mapping[str, Any]) -> PhraseMatcher:
    """Return the cached matcher of a layer."""
    return PhraseMatcher(layer["joins"])


def join_tokens(tokens: list[Any], rules: Tokenization) -> list[Word]:
    """Return `tokens` with the phrases of `rules`, a result of `as_tokenization`, joined."""
    for layer in rules.get("phrases", ()):
        joined, end = [], 0
        for span in get_matcher(layer).find_spans(tokens):
            joined += tokens[end : span.start]
            joined.append(format_phrase(tokens[span], layer["delimiter"]))
            end = span.stop
        tokens = joined + tokens[end:]
    return tokens


def normalize_lines(lines: str, prose: bool) -> str:
    """Return the same number of lines in NFC, with tokens separated by ASCII whitespace."""
    lines = lines.replace("\ufeff", "")  # concatenated files keep their byte order marks
    if prose:
        # str.lower() turns U+0130 into "i" and a combining dot, which no lowercase text contains.
        lines = unicodedata.normalize("NFC", lines).replace("\u0130", "i")
        lines = _remove_punctuation(lines).lower()
    return replace_spaces(unicodedata.normalize("NFC", lines))


def replace_spaces(lines: str) -> str:
    """Return `lines` with non-ASCII whitespace replaced by ASCII spaces."""
    return lines if lines.isascii() else _SPACE_WITHIN_LINE.sub(" ", lines)


def _remove_punctuation(lines: str) -> str:
    """Keep runs of letters and digits with their combining marks, and replace the rest."""
    replacements: dict[int, str] = {}
    marks = _JOINERS
    for character in set(lines) - set("\n" + _JOINERS):
        category = unicodedata.category(character)
        if category[0] == "M":
            marks += character
        elif category[0] not in "LN":
            # Soft hyphens and direction marks are invisible, and occur inside words.
            is_invisible = category == "Cf" and character != _ZERO_WIDTH_SPACE
            replacements[ord(character)] = "" if is_invisible else " "
    lines = lines.translate(replacements)
    # Drop a mark whose base was dropped, such as an emoji's variation selector.
    return lines if lines.isascii() else re.sub(rf"(?<!\S)[{''.join(sorted(marks))}]+", "", lines)
