"""The corpus: a vocabulary, and the whole source as its ids."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self, Unpack

import numpy as np

from fastvec.config import ReadConfig, accepts, split_options
from fastvec.config.options import CorpusOptions
from fastvec.corpus.joining import apply_layer, find_missing_layers
from fastvec.corpus.loading import INTEGER_FIELDS, load_fields
from fastvec.corpus.raw import (
    CHUNK_TOKENS,
    RawCorpus,
    require_indices,
    split_at_sentence_ends,
    trim_heap,
)
from fastvec.corpus.reading import check_documents, read_source
from fastvec.corpus.sources import ResolvedSource, Source, resolve_source
from fastvec.corpus.tokenization import Tokenization, as_tokenization, resolve_reading
from fastvec.corpus.vocabulary import assign_counts, resolve_min_count, select_vocab
from fastvec.errors import InputError
from fastvec.formats import native
from fastvec.io.files import PathLike
from fastvec.kernels.compiler.jit import as_read_only
from fastvec.kernels.window import BOUNDARY
from fastvec.runtime.resources import Resources
from fastvec.vocab import Vocab, Word, as_vocab
lazy from fastvec.corpus.distributed import RemoteIds, read_on_cluster

_DECODED_TOKENS = 1 << 13  # their words stay in the CPU cache


class Corpus:
    """A source, read once into a vocabulary and token ids. It is immutable.

    Args:
        source: A file, glob, directory or URL, or a list of them, with a sentence on each line;
            "-" for standard input; an open file; a table; any iterable of token lists; an integer
            array with a sentence in each row; or another corpus, saved or not.
        tokenization: The `tokenization` of another corpus or of vectors, to read as it was read.
        client: A `distributed.Client`. Its workers read the files and keep the ids.
        verify: Check the checksums of a saved corpus.
        min_count: Drop words that occur less often. None is 5, or an encoded corpus's own value.
        max_words: Keep exactly this many of the most frequent words, if there are more.
        prose: Lowercase the text and drop punctuation.
        encoding, errors: How text files are decoded, as in `bytes.decode`.
        column: The table column that holds text, token lists or item ids.
        group_by: The table column whose equal values form one sentence.
        source_format: "text", "csv", "tsv", "jsonl" or "parquet", if a file's suffix is misleading.
        threads, memory, scratch, progress: The resources. Ids past a quarter of `memory`, or
            256 MiB, go to a file in `scratch`.

    Attributes:
        vocab: The words that were kept, most frequent first.
        tokens_read, sentences_read: The size of the source, before anything was dropped.
        min_count, tokenization: How it was read.
        remote: The shards of ids if a cluster holds them, or else None.

    Raises:
        InputError: The source or an option is invalid, or no word remains.
        OSError: A file cannot be read.

    Example:
        >>> corpus = Corpus([["hot", "tea"], ["hot", "rain"]], min_count=2)
        >>> list(corpus.sentences())
        [['hot'], ['hot']]
    """

    vocab: Vocab
    tokens_read: int
    sentences_read: int
    min_count: int
    tokenization: Tokenization
    remote: RemoteIds | None = None
    _ids: np.ndarray
    _sentence_indices: np.ndarray | None = None
    _resources = Resources()
    _raw: RawCorpus | None = None  # after `Phrases.transform`, the text with its rare words

    @accepts(ReadConfig, Resources)
    def __init__(
        self,
        source: Source | Corpus,
        *,
        tokenization: Tokenization | None = None,
        client: Any = None,
        verify: bool = True,
        **options: Unpack[CorpusOptions],
    ) -> None:
        reading, resource_options = split_options(options, ReadConfig, Resources)
        config, rules = resolve_reading(reading, tokenization)
        resources, source = Resources(**resource_options), resolve_source(source)
        if source.kind == "corpus":
            base = _open_encoded_corpus(source, config, resources, verify)
            if client not in (None, base.remote and base.remote.client):
                raise InputError("this corpus is not on that cluster; pass its files instead")
            fields = _derive_fields(base, config, rules, resources)
        elif client is not None:
            if "phrases" in rules:
                raise InputError("phrases cannot be joined on a cluster; omit client")
            fields = read_on_cluster(client, source, config, resources.progress)
        else:
            fields = _read_fields(source, config, rules, resources)
            if fields["tokens_read"] > CHUNK_TOKENS:
                trim_heap()
        defaults = {"min_count": resolve_min_count(config.min_count), "tokenization": rules}
        vars(self).update(defaults | fields, _resources=resources)

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str | None],
        *,
        tokenization: Tokenization | None = None,
        **options: Unpack[CorpusOptions],
    ) -> Self:
        """Read raw documents that are in memory, each as one sentence.

        Args:
            texts: Strings, such as a list, a generator or a Series. None and NaN are empty.
            tokenization, **options: As for `Corpus`.

        Returns:
            The corpus, in which sentence i of the source is `texts[i]`.

        Raises:
            InputError: An item is not a string, or no word remains.

        Example:
            >>> Corpus.from_texts(["Hot tea!", "Hot rain."], prose=True, min_count=1).vocab.words
            ['hot', 'rain', 'tea']
        """
        check_documents(texts)
        return cls(ResolvedSource("documents", texts), tokenization=tokenization, **options)

    @classmethod
    def from_raw(
        cls,
        raw: RawCorpus,
        vocab: Vocab,
        resources: Resources,
        *,
        min_count: int | None = 1,
        keep_raw: bool = False,
    ) -> Self:
        """Encode `raw`, which stays usable, under any vocabulary. The counts are this text's.

        `min_count` is only recorded. With `keep_raw`, phrases can be stacked on the result.
        """
        corpus = cls.__new__(cls)
        vars(corpus).update(
            _encode_fields(raw.copy(), vocab, resources),
            min_count=resolve_min_count(min_count),
            tokens_read=raw.token_count,
        )
        if keep_raw and corpus.vocab.counts.sum() < raw.token_count:
            vars(corpus)["_raw"] = raw
        return corpus

    @property
    def prose(self) -> bool:
        """Whether the text was lowercased and its punctuation dropped."""
        return self.tokenization["prose"]

    @property
    def ids(self) -> np.ndarray:
        """All tokens as one read-only int32 array of ids, with -1 after each sentence."""
        if self.remote:
            raise InputError(
                "this corpus is on a cluster, and its tokens stay there. Train there with client=, "
                'or from counts: train_word2vec(count_pairs(corpus, weighting="dynamic"))'
            )
        return as_read_only(self._ids)

    @property
    def sentence_indices(self) -> np.ndarray:
        """The index in the source of each sentence in `ids`, which omits empty sentences."""
        if self.remote:
            return as_read_only(self.remote.gather_sentence_indices())
        indices, ids = self._sentence_indices, self.ids
        if indices is None and np.count_nonzero(ids == BOUNDARY) == self.sentences_read:
            indices = np.arange(self.sentences_read)
        return as_read_only(require_indices(indices))

    def sentences(self) -> Iterator[list[Word]]:
        """Yield each non-empty sentence as a list of words, without those that were dropped."""
        words = np.array([*self.vocab.words, None], object)
        for ids in split_at_sentence_ends(self.ids, _DECODED_TOKENS):
            tokens, ends = words.take(ids), np.flatnonzero(ids == BOUNDARY)
            for previous_end, end in pairwise([-1, *ends.tolist()]):
                yield tokens[previous_end + 1 : end].tolist()

    def with_words(self, words: Iterable[Word]) -> Self:
        """Return the same text with exactly these words, in this order. A count may be zero.

        Raises:
            InputError: A word is repeated, or is neither a string nor an integer.

        Example:
            >>> list(Corpus([["hot", "tea"]], min_count=1).with_words(["tea"]).sentences())
            [['tea']]
        """
        vocab, corpus = as_vocab(words), copy.copy(self)
        if vocab.words == self.vocab.words:
            return corpus
        if self.remote:
            new_ids = vocab.find_indices(self.vocab.words)
            vocab = assign_counts(vocab, new_ids, self.vocab.counts)
            vars(corpus).update(vocab=vocab, remote=self.remote.renumber(new_ids, vocab.counts))
        else:
            vars(corpus).update(_encode_fields(self._to_raw(), vocab, self._resources))
        return corpus

    def save(self, path: PathLike) -> None:
        """Write a `.fv` file that `Corpus(path)` maps into memory, without tokenizing again.

        Raises:
            InputError: The ids are on a cluster, or the suffix denotes another format.
            OSError: The file cannot be written.
        """
        contents = native.Contents.from_fields(
            "corpus",
            **{name: getattr(self, name) for name in (*INTEGER_FIELDS, "prose", "tokenization")},
            words=self.vocab.words,
            counts=self.vocab.counts,
            ids=self.ids,
            sentence_indices=self._sentence_indices,
        )
        native.save(path, contents)

    def __repr__(self) -> str:
        return f"Corpus({self.vocab.counts.sum():,} tokens, {len(self.vocab):,} words)"

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot set {name}: a Corpus is immutable")

    def __getstate__(self) -> dict[str, Any]:
        """Omit the raw text, and the resources, which belong to this machine."""
        return {k: v for k, v in vars(self).items() if k not in ("_raw", "_resources")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_vocab" in state:  # written by fastvec 0.1
            state = {name: state[name] for name in (*INTEGER_FIELDS, "_ids")} | {
                "vocab": state["_vocab"],
                "tokenization": as_tokenization(None, state["prose"]),
            }
        vars(self).update(state)

    def _to_raw(self) -> RawCorpus:
        words, counts = self.vocab.words, self.vocab.counts
        raw = RawCorpus.from_ids(words, counts, self.sentences_read, self.ids)
        return replace(raw, tokenization=self.tokenization, sentence_indices=self._sentence_indices)


def read_raw_corpus(
    source: Source | Corpus,
    config: ReadConfig,
    resources: Resources,
    *,
    tokenization: Tokenization | None = None,
    normalize: bool = True,
    require_all_words: bool = False,
) -> RawCorpus:
    """Read any source into a raw corpus. `min_count` and `max_words` are not applied.

    Args:
        source, config, resources: What to read, and how.
        tokenization: Its phrases are joined. `config` decides `prose`.
        normalize: False skips Unicode normalization, so that tokens are those of `str.split`.
        require_all_words: Refuse an encoded corpus that has dropped words.
    """
    source, rules = resolve_source(source), as_tokenization(tokenization)
    if source.kind == "counts":
        raise InputError("this needs text, and the source holds pair counts")
    if source.kind != "corpus":
        raw = read_source(source, config, resources, normalize)
    else:
        corpus = _open_encoded_corpus(source, config, resources)
        raw = corpus._to_raw()
        is_complete = raw.token_count == corpus.tokens_read
        if not is_complete and (require_all_words or find_missing_layers(raw.tokenization, rules)):
            if corpus._raw is None:
                raise InputError(
                    "phrases need every word, and this corpus has dropped some, which makes their "
                    "neighbors adjacent; pass its source, or read it with min_count=1"
                )
            raw = corpus._raw.copy()
    for layer in find_missing_layers(raw.tokenization, rules):
        raw = apply_layer(raw, layer, resources)
    return raw


def _read_fields(
    source: Source | Corpus, config: ReadConfig, rules: Tokenization, resources: Resources
) -> dict[str, Any]:
    """Return the attributes of a corpus that holds `source` under its most frequent words."""
    raw = read_raw_corpus(source, config, resources, tokenization=rules)
    vocab = select_vocab(raw.words, raw.counts, config.min_count, config.max_words)
    return _encode_fields(raw, vocab, resources) | {"tokens_read": raw.token_count}


def _derive_fields(
    base: Corpus, config: ReadConfig, rules: Tokenization, resources: Resources
) -> dict[str, Any]:
    """Return the attributes of `base`, encoded again only if `config` or `rules` require it."""
    min_count = base.min_count if config.min_count is None else resolve_min_count(config.min_count)
    if min_count < base.min_count:
        raise InputError(
            f"min_count={min_count} needs the text again: "
            f"this corpus was encoded with min_count={base.min_count}"
        )
    has_new_phrases = bool(find_missing_layers(base.tokenization, rules))
    if min_count == base.min_count and config.max_words is None and not has_new_phrases:
        return vars(base)
    if base.remote and not has_new_phrases:
        vocab = select_vocab(base.vocab.words, base.vocab.counts, min_count, config.max_words)
        return vars(base.with_words(vocab.words)) | {"min_count": min_count}
    fields = _read_fields(base, replace(config, min_count=min_count), rules, resources)
    tokens_read = fields["tokens_read"] if has_new_phrases else base.tokens_read
    return fields | {"min_count": min_count, "tokens_read": tokens_read}


def _encode_fields(raw: RawCorpus, vocab: Vocab, resources: Resources) -> dict[str, Any]:
    """Consume `raw`, and return the attributes of a corpus that holds it under `vocab`."""
    new_ids = vocab.find_indices(raw.words)
    ids, sentence_indices = raw.consume_ids(resources, new_ids)
    return {
        "vocab": assign_counts(vocab, new_ids, raw.counts),
        "sentences_read": raw.sentence_count,
        "tokenization": raw.tokenization,
        "_ids": ids,
        "_sentence_indices": sentence_indices,
        "_resources": resources,
    }


def _open_encoded_corpus(
    source: ResolvedSource, config: ReadConfig, resources: Resources, verify: bool = True
) -> Corpus:
    if not isinstance(corpus := source.value, Corpus):
        corpus = Corpus.__new__(Corpus)
        vars(corpus).update(load_fields(source.value, resources, verify))
    if config.prose and not corpus.prose:
        raise InputError("prose applies to text, and this corpus was encoded without prose=True")
    return corpus
