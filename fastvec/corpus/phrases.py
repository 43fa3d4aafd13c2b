"""Phrases: collocations that are scored from their counts, and joined into single tokens."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Unpack

import numpy as np

from fastvec.config import PhrasesConfig, ReadConfig, accepts, split_options
from fastvec.config.options import CorpusOptions, PhrasesOptions
from fastvec.corpus.corpus import Corpus, read_raw_corpus
from fastvec.corpus.phrase_counts import PhraseCounts, count_phrases, split_token
from fastvec.corpus.raw import RawCorpus
from fastvec.corpus.sequences import as_token_list
from fastvec.corpus.sources import Source, matches_files
from fastvec.corpus.tokenization import (
    PLAIN_TOKENIZATION,
    Phrase,
    Tokenization,
    as_tokenization,
    create_layer,
    format_phrase,
    get_matcher,
    join_tokens,
    resolve_reading,
    tokenize,
)
from fastvec.corpus.vocabulary import select_vocab
from fastvec.errors import InputError, SettingError, warn
from fastvec.formats import native
from fastvec.io.files import PathLike
from fastvec.io.remote import is_url, redact_url
from fastvec.runtime.resources import Resources
from fastvec.vocab import Word, as_words

NPMI_THRESHOLD = 0.5

# Arguments: both words' counts, the join's count, type_count, min_count and token_count.
type Scorer = Callable[[int, int, int, int, int, int], float]


@dataclass(frozen=True, repr=False)
class Phrases:
    """The phrases that `train_phrases` found. It is immutable.

    Attributes:
        config: The settings with which they were scored.
        phrase_scores: The score of each phrase, keyed by the tuple of its words.
        base_tokenization: How the training text was read, with any phrases joined before these.

    Example:
        >>> phrases = train_phrases([["new", "york"], ["rain"]] * 9, threshold=0.1)
        >>> phrases.transform(["rain", "in", "new", "york"])
        ['rain', 'in', 'new_york']
    """

    config: PhrasesConfig
    phrase_scores: Mapping[Phrase, float]
    base_tokenization: Tokenization = PLAIN_TOKENIZATION

    @classmethod
    def from_counts(
        cls, counts: PhraseCounts, config: PhrasesConfig, scorer: Scorer | None = None
    ) -> Phrases:
        """Keep the joins whose score exceeds `config.threshold`. `scorer` replaces `scoring`."""
        scores = _compute_scores(counts, config, scorer)
        indices = np.flatnonzero(scores > config.threshold)
        items = zip(counts.get_phrases(indices), scores[indices].tolist(), strict=True)
        # Ties are ordered by the words, because ids depend on the order in which threads read.
        return cls(config, frozendict(sorted(items, key=lambda item: (-item[1], str(item[0])))))

    @classmethod
    def from_scores(cls, scores: Mapping[str, float], config: PhrasesConfig) -> Phrases:
        """Keep the tokens whose score exceeds `config.threshold`, with every split of each."""
        connectors = frozenset(config.connector_words)
        items = (
            (phrase, score)
            for token, score in scores.items()
            if score > config.threshold
            for phrase in split_token(token, config.delimiter, connectors)
        )
        return cls(config, frozendict(items))

    @classmethod
    def from_contents(cls, contents: native.Contents) -> Phrases:
        """Invert `to_contents`."""
        config = PhrasesConfig(**contents["settings"])
        joins = create_layer(config.delimiter, contents["phrases"])["joins"]
        scores = contents.get_array("scores", np.float64, (len(joins),)).tolist()
        phrase_scores = frozendict(zip(joins, scores, strict=True))
        return cls(config, phrase_scores, as_tokenization(contents["tokenization"]))

    @cached_property
    def scores(self) -> Mapping[str, float]:
        """The score of each joined token, highest first, without those of earlier passes."""
        scores: dict[str, float] = {}
        for phrase, score in self.phrase_scores.items():
            scores.setdefault(format_phrase(phrase, self.config.delimiter), score)
        return frozendict(scores)

    @cached_property
    def tokenization(self) -> Tokenization:
        """The rules that `Corpus` and `tokenize` take to join these phrases and earlier ones."""
        layer = create_layer(self.config.delimiter, self.phrase_scores)
        layers = (*self.base_tokenization.get("phrases", ()), layer)
        return as_tokenization({**self.base_tokenization, "phrases": layers})

    @accepts(ReadConfig, Resources)
    def transform(self, source: Source | Corpus, **options: Unpack[CorpusOptions]) -> Any:
        """Join the phrases in a corpus, or in one list of tokens.

        Args:
            source: Anything that `Corpus` reads, or one list of tokens. A list of strings is
                read as files only if every string names some, and one is neither a plain word
                nor a URL.
            **options: As for `Corpus`. `min_count` applies after joining, and `prose` defaults
                to that of the training text.

        Returns:
            A `Corpus`, or a list for a list of tokens.

        Raises:
            InputError: The source is invalid, or is a corpus that has dropped words.
        """
        reading, resource_options = split_options(options, ReadConfig, Resources)
        if _is_token_list(source):
            return self.join_tokens(as_token_list(source))
        config, rules = resolve_reading(reading, self.tokenization)
        resources = Resources(**resource_options)
        raw = read_raw_corpus(source, config, resources, tokenization=rules, require_all_words=True)
        vocab = select_vocab(raw.words, raw.counts, config.min_count, config.max_words)
        return Corpus.from_raw(raw, vocab, resources, min_count=config.min_count, keep_raw=True)

    def join_tokens(self, tokens: Iterable[Word]) -> list[Word]:
        """Return one sentence as `transform` reads it. No token is ever taken for a path.

        Raises:
            InputError: `tokens` is one string, or holds anything but strings and integers.
        """
        words = as_words(tokens)
        if self.tokenization["prose"]:
            return tokenize(" ".join(map(str, words)), tokenization=self.tokenization)
        return join_tokens(words, self.tokenization)

    def iter_scored_tokens(self, tokens: Iterable[Word]) -> Iterator[tuple[Word, float | None]]:
        """Yield (phrase, score) or (word, None) for one sentence, without earlier passes."""
        words, end = list(tokens), 0
        for span in get_matcher(self.tokenization["phrases"][-1]).find_spans(words):
            yield from ((word, None) for word in words[end : span.start])
            phrase, end = tuple(words[span]), span.stop
            yield format_phrase(phrase, self.config.delimiter), self.phrase_scores[phrase]
        yield from ((word, None) for word in words[end:])

    def save(self, path: PathLike) -> None:
        """Write a `.fv` file that `load_phrases` reads.

        Raises:
            InputError: The suffix of `path` denotes another format.
            OSError: The file cannot be written.
        """
        native.save(path, self.to_contents())

    def to_contents(self) -> native.Contents:
        """Return the fields of a `.fv` file of kind "phrases"."""
        return native.Contents.from_fields(
            "phrases",
            settings=self.config.to_dict(),
            tokenization=self.base_tokenization,
            phrases=list(self.phrase_scores),
            scores=np.array(list(self.phrase_scores.values()), np.float64),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"Phrases({len(self):,} phrases, threshold={self.config.threshold:g})"


@accepts(PhrasesConfig, ReadConfig, Resources)
def train_phrases(
    source: Source | Corpus,
    *,
    tokenization: Tokenization | None = None,
    **options: Unpack[PhrasesOptions],
) -> Phrases:
    """Find the pairs of words that occur together much more often than by chance.

    Args:
        source: Anything that `Corpus` reads. The result of `transform` gives longer phrases.
        tokenization: The `tokenization` of earlier phrases, which are joined first.
        min_count: The minimum count of a phrase. No word is dropped before counting.
        threshold: A phrase's score must exceed this. With "npmi" the default is 0.5.
        scoring: "default" is (n_ab - min_count) V / (n_a n_b), where V is the number of distinct
            words and pairs. "npmi" is normalized pointwise mutual information, from -1 to 1.
        delimiter: The separator between the words of a joined token.
        connector_words: Words, such as "of", that may occur inside a phrase but not at its ends.
        **options: The reading options and resources of `Corpus`.

    Returns:
        The phrases, with their scores.

    Raises:
        InputError: The source or a setting is invalid, or a corpus has dropped words.

    Example:
        >>> list(train_phrases([["new", "york"], ["rain"]] * 9, threshold=0.1).scores)
        ['new_york']
    """
    scoring, reading, resource_options = split_options(
        options, PhrasesConfig, ReadConfig, Resources
    )
    config, resources = create_config(scoring), Resources(**resource_options)
    if reading.get("max_words") is not None:
        raise SettingError("max_words", "does not apply to phrases; pass it to transform")
    read_config, rules = resolve_reading(reading, tokenization)
    raw = read_raw_corpus(
        source, read_config, resources, tokenization=rules, require_all_words=True
    )
    return find_phrases(raw, config, resources)


def create_config(options: Mapping[str, Any]) -> PhrasesConfig:
    """Return the config of the given options, with a threshold that suits its scoring."""
    defaults = {"threshold": NPMI_THRESHOLD} if options.get("scoring") == "npmi" else {}
    config = PhrasesConfig.from_options({**defaults, **options})
    if config.scoring == "npmi" and not -1 <= config.threshold <= 1:
        raise SettingError("threshold", f"must be from -1 to 1 for npmi, not {config.threshold:g}")
    if config.scoring == "default" and config.threshold < 0:
        raise SettingError("threshold", f"must be at least 0, not {config.threshold:g}")
    return config


def find_phrases(raw: RawCorpus, config: PhrasesConfig, resources: Resources) -> Phrases:
    """Consume `raw`, and return its phrases."""
    if not raw.token_count:
        raise InputError("the corpus holds no tokens")
    phrases = Phrases.from_counts(count_phrases(raw, config, resources), config)
    return replace(phrases, base_tokenization=raw.tokenization)


def load_phrases(path: PathLike, *, verify: bool = True) -> Phrases:
    """Read a file that `Phrases.save` or `fastvec phrases` wrote.

    Args:
        path: A path or a URL.
        verify: Check the file's checksums.

    Returns:
        The phrases.

    Raises:
        InputError: The file is corrupt, or holds something else.
        OSError: The file cannot be read.

    Example:
        >>> load_phrases("phrases.fv").transform(["new", "york"])  # doctest: +SKIP
        ['new_york']
    """
    with native.load(path, "phrases", verify=verify) as contents:
        return Phrases.from_contents(contents)


def _compute_scores(
    counts: PhraseCounts, config: PhrasesConfig, scorer: Scorer | None
) -> np.ndarray:
    """Return the score of each join. The operations' order gives the same bits as gensim."""
    joins, min_count, token_count = counts.joins, config.min_count, counts.token_count
    first, last = counts.word_counts[joins.first], counts.word_counts[joins.last]
    if scorer is not None:
        rows = zip(first.tolist(), last.tolist(), joins.counts.tolist(), strict=True)
        return np.array([scorer(*row, counts.type_count, min_count, token_count) for row in rows])
    if config.scoring == "default":
        return (joins.counts - min_count) / (first.astype(np.float64) * last) * counts.type_count
    is_frequent, scores = joins.counts >= min_count, np.full(len(first), -np.inf)
    p_first, p_last, p_join = (n[is_frequent] / token_count for n in (first, last, joins.counts))
    scores[is_frequent] = _compute_logs(p_join / (p_first * p_last)) / -_compute_logs(p_join)
    return scores


def _compute_logs(values: np.ndarray) -> np.ndarray:
    """NumPy's logarithm may differ in its last bit from one CPU to another."""
    return np.fromiter(map(math.log, values.tolist()), np.float64, len(values))


def _is_token_list(source: Any) -> bool:
    """Return whether `source` is one sentence, and neither sentences nor paths."""
    if isinstance(source, np.ndarray):
        return source.ndim == 1 and source.dtype.kind in "iuU"
    if not isinstance(source, list | tuple):
        return False
    if not all(isinstance(item, str | int | np.integer) for item in source):
        return False
    if not source or not all(map(_is_path, source)):
        return True
    # A sentence may consist of links, or of words such as "data" that are also directory names.
    if is_ambiguous := all(is_url(item) or item.isalnum() for item in source):
        warn(
            f"{redact_url(source[0])!r:.60} was read as a token, not as a path; to read files, "
            "pass Corpus(paths, min_count=1), and to avoid this warning, call join_tokens"
        )
    return is_ambiguous


def _is_path(item: Word) -> bool:
    """Punctuation such as "." or "*" is a token, although it matches files."""
    if not isinstance(item, str) or not any(map(str.isalnum, item)):
        return False
    return os.path.exists(item) or matches_files(item)
