"""`Doc2Vec` and its tagged documents."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Any, NamedTuple

import numpy as np

from fastvec.config import Doc2VecConfig
from fastvec.corpus.lines import iter_lines, read_lines
from fastvec.corpus.trimming import TrimRule
from fastvec.errors import warn
from fastvec.formats.gensim_fields import decode_expandos, encode_group
from fastvec.gensim import matrices, reading, training
from fastvec.gensim.callbacks import CallbackAny2Vec
from fastvec.gensim.errors import CorpusTypeError, UnsupportedError
from fastvec.gensim.keyedvectors import KeyedVectors
from fastvec.gensim.parameters import as_integer, create_config, create_resources, derive_seed
from fastvec.gensim.vocabulary import record_counts
from fastvec.gensim.word2vec import Word2Vec
from fastvec.io.container import Contents
from fastvec.io.files import PathLike
from fastvec.runtime.buffers import require_memory
from fastvec.runtime.resources import Resources
from fastvec.train.inference import infer_document_vectors
from fastvec.train.sgd.problem import RowLists
from fastvec.train.weights import Weights
from fastvec.validation import check_bool
from fastvec.vectors.search import compute_cosine
from fastvec.vectors.terms import is_word
from fastvec.vocab import Word, as_words

__all__ = ["Doc2Vec", "TaggedDocument", "TaggedLineDocument"]


class TaggedDocument(NamedTuple):
    """The tokens of one document for `Doc2Vec`, and a list of its tags: strings or integers."""

    words: Any
    tags: Any

    def __str__(self) -> str:
        return f"TaggedDocument<{self.words}, {self.tags}>"


@dataclass(eq=False)
class TaggedLineDocument:
    """Each line of the path or open file `source` as a `TaggedDocument`, tagged with its index."""

    source: PathLike | IO[Any]

    def __iter__(self) -> Iterator[TaggedDocument]:
        lines = enumerate(iter_lines([self.source]))
        return (TaggedDocument(tokens, [index]) for index, tokens in lines)

    def _is_constant(self) -> bool:
        return type(self).__iter__ is TaggedLineDocument.__iter__


class _TagIndex(dict):
    """The rows of string tags. As in gensim, an integer tag is not listed: it is its own row."""

    def __init__(self, tags: list[Word]) -> None:
        super().__init__((tag, row) for row, tag in enumerate(tags) if tag != row)
        self.tags = tags

    def __missing__(self, tag: Any) -> int:
        if (row := self.get(tag)) is None:
            raise KeyError(tag)
        return row

    def get(self, tag: Any, default: Any = None) -> Any:
        if isinstance(tag, (int, np.integer)) and 0 <= tag < len(self.tags):
            default = int(tag)
        return dict.get(self, tag, default)

    def __contains__(self, tag: object) -> bool:
        return self.get(tag) is not None


class Doc2Vec(Word2Vec):
    """Paragraph vectors, with the arguments and defaults of gensim's class.

    Args:
        documents: Objects with `words` and `tags`, such as `TaggedDocument`.
        corpus_file: A file with a document on each line, whose tag is its index.
        dm, dm_mean: DM or DBOW, and whether DM averages or sums its inputs.
        dbow_words: With DBOW, also train word vectors by skip-gram.
        dm_concat, dv_mapfile: Must have their defaults. `dm_tag_count` is only stored.
        dv: The `KeyedVectors` in which to keep the document vectors.
        **kwargs: The other arguments of `Word2Vec`.

    Attributes:
        dv: The vector of each tag. An integer tag is a row index, and string tags follow.

    Example:
        >>> model = Doc2Vec([TaggedDocument(["hot", "tea"], ["drink"])], min_count=1, sample=0)
        >>> model.dv.most_similar([model.infer_vector(["tea"])])[0][0]
        'drink'
    """

    _config_type = Doc2VecConfig
    _scanned_tags: Collection[Word] = ()  # from `scan_vocab` until the weights are allocated

    def __init__(
        self,
        documents: Any = None,
        corpus_file: PathLike | None = None,
        vector_size: int = 100,
        dm_mean: int | None = None,
        dm: int = 1,
        dbow_words: int = 0,
        dm_concat: int = 0,
        dm_tag_count: int = 1,
        dv: KeyedVectors | None = None,
        dv_mapfile: None = None,
        comment: Any = None,
        trim_rule: TrimRule | None = None,
        callbacks: Iterable[CallbackAny2Vec] = (),
        window: int = 5,
        epochs: int = 10,
        shrink_windows: bool = True,
        **kwargs: Any,
    ) -> None:
        self.dbow_words, self.dm_concat, self.dm_tag_count = dbow_words, dm_concat, dm_tag_count
        self.dv = (
            KeyedVectors(as_integer(vector_size), mapfile_path=dv_mapfile) if dv is None else dv
        )
        kwargs |= {} if dm_mean is None else {"cbow_mean": dm_mean}
        super().__init__(
            documents,
            corpus_file,
            vector_size,
            sg=int(not check_bool("dm", dm)),
            comment=comment,
            trim_rule=trim_rule,
            callbacks=callbacks,
            window=window,
            epochs=epochs,
            shrink_windows=shrink_windows,
            **kwargs,
        )

    dm = property(lambda self: not self.sg, doc="Whether the algorithm is DM.")
    dbow = property(lambda self: self.sg, doc="Whether the algorithm is DBOW.")
    docvecs = property(lambda self: self.dv, doc="The name of `dv` before gensim 4.")

    def __getitem__(self, tag: Any) -> np.ndarray:
        """Return the vector of a tag or else of a word, or a matrix for a list of them."""
        if not is_word(tag):
            return np.vstack([self[item] for item in tag])
        return self.dv[tag] if tag in self.dv else self.wv[tag]

    def scan_vocab(  # type: ignore[override]
        self,
        corpus_iterable: Any = None,
        corpus_file: PathLike | None = None,
        progress_per: int = 100_000,
        trim_rule: TrimRule | None = None,
    ) -> tuple[int, int]:
        """Count the words and list the tags. Return the numbers of tokens and of documents."""
        text = self._read_corpus(corpus_iterable, corpus_file)
        self._scanned_tags = dict.fromkeys(tag for tags in text.tags for tag in tags)
        return record_counts(self, text.raw)

    def train(  # type: ignore[override]
        self,
        corpus_iterable: Any = None,
        corpus_file: PathLike | None = None,
        total_examples: int | None = None,
        total_words: int | None = None,
        epochs: int | None = None,
        start_alpha: float | None = None,
        end_alpha: float | None = None,
        word_count: int = 0,
        queue_factor: int = 2,
        report_delay: float = 1.0,
        callbacks: Iterable[CallbackAny2Vec] = (),
        **kwargs: Any,
    ) -> None:
        """Train on tagged documents. The arguments are those of `Word2Vec.train`."""
        sizes = total_examples, total_words, epochs, start_alpha, end_alpha, word_count
        super().train(corpus_iterable, corpus_file, *sizes, callbacks=callbacks, **kwargs)

    def init_weights(self) -> None:
        """Reset all weights to their initial values."""
        if self._scanned_tags:
            self._set_tags([])
        self.dv._clear_vectors()
        super().init_weights()

    def update_weights(self) -> None:
        """Add rows for new words and new tags."""
        super().update_weights()
        dv, new_tags = self.dv, [tag for tag in as_words(self._scanned_tags) if tag not in self.dv]
        row_count = max((tag + 1 for tag in new_tags if isinstance(tag, int)), default=0)
        require_memory(row_count * (100 + 4 * self.vector_size), f"the integer tag {row_count - 1}")
        names = [tag for tag in new_tags if isinstance(tag, str) or tag < 0]
        self._scanned_tags = ()
        self._set_tags([*dv.index_to_key, *range(len(dv), row_count), *names])
        dv.resize_vectors(derive_seed(self) + 1)

    def reset_from(self, other_model: Doc2Vec) -> None:  # type: ignore[override]
        """Copy the vocabulary and the tags of `other_model`, and reset all weights."""
        self._set_tags(list(other_model.dv.index_to_key))
        super().reset_from(other_model)

    def estimate_memory(
        self, vocab_size: int | None = None, report: dict[str, int] | None = None
    ) -> dict[str, int]:
        """Return the bytes of each part of the model, and their total."""
        size = 4 * self.vector_size * max(len(self.dv), len(self._scanned_tags))
        return super().estimate_memory(vocab_size, (report or {}) | {"doctag_syn0": size})

    def infer_vector(
        self,
        doc_words: Iterable[Word],
        alpha: float | None = None,
        min_alpha: float | None = None,
        epochs: int | None = None,
    ) -> np.ndarray:
        """Return `infer_vectors` for one token list."""
        return self.infer_vectors([doc_words], alpha, min_alpha, epochs)[0]

    def infer_vectors(
        self,
        documents: Iterable[Iterable[Word]],
        alpha: float | None = None,
        min_alpha: float | None = None,
        epochs: int | None = None,
    ) -> np.ndarray:
        """Return a vector for each token list, fitted on `workers` threads with the model fixed.

        The result is repeatable, and is zero for a document with no known word. The other
        arguments default to the model's attributes.

        Raises:
            TypeError: A document is a string.
        """
        settings = {"learning_rate": alpha, "final_learning_rate": min_alpha, "epochs": epochs}
        overrides = {name: value for name, value in settings.items() if value}
        config: Any = create_config(self, self.seed or 0, **overrides)
        resources, counts = create_resources(self.workers), training.get_counts(self)
        text = reading.Text(reading.read_sentences(documents, resources))
        weights, _ = super()._get_training_inputs(text)
        corpus = training.encode_text(self, text)
        return infer_document_vectors(corpus, counts, config, weights, resources)

    def similarity_unseen_docs(
        self,
        doc_words1: Iterable[Word],
        doc_words2: Iterable[Word],
        alpha: float | None = None,
        min_alpha: float | None = None,
        epochs: int | None = None,
    ) -> float:
        """Return the cosine of the inferred vectors of two token lists."""
        return compute_cosine(
            *self.infer_vectors([doc_words1, doc_words2], alpha, min_alpha, epochs)
        )

    def init_sims(self, replace: bool = False) -> None:
        """Scale the document vectors to length 1 if `replace`."""
        self.dv.init_sims(replace)

    def save_word2vec_format(
        self,
        fname: PathLike,
        doctag_vec: bool = False,
        word_vec: bool = True,
        prefix: str = "*dt_",
        fvocab: PathLike | None = None,
        binary: bool = False,
    ) -> None:
        """Write the words if `word_vec`, then the tags, each after `prefix`, if `doctag_vec`."""
        if word_vec:
            row_count = len(self.wv) + (len(self.dv) if doctag_vec else 0)
            self.wv.save_word2vec_format(fname, fvocab, binary, row_count)
        if doctag_vec:
            options: Any = {"write_header": not word_vec, "append": word_vec, "prefix": prefix}
            self.dv.save_word2vec_format(fname, binary=binary, **options)

    def _set_tags(self, tags: list[Word]) -> None:
        self.dv.index_to_key, self.dv.key_to_index = tags, _TagIndex(tags)

    def _get_own_settings(self) -> dict[str, Any]:
        if self.dm_concat and self.dm:
            raise UnsupportedError("dm_concat=1 is not supported; use DM's mean or sum, or DBOW")
        return {}

    def _restore(self, contents: Contents, mmap: str | None) -> None:
        super()._restore(contents, mmap)
        self.dv = KeyedVectors(self.vector_size)
        self._set_tags(list(contents["tags"]))
        self.dv.vectors = matrices.load_matrix(contents["document_matrix"], mmap)
        self.dv.expandos = decode_expandos("tag_expandos", contents)

    def _to_contents(self, ignore: Collection[str]) -> Contents:
        contents, dv = super()._to_contents(ignore), self.dv
        fields = encode_group("tag_expandos", dv.expandos, ignore)
        fields |= {"tags": dv.index_to_key, "document_matrix": np.asarray(dv.vectors, np.float32)}
        return Contents.from_fields("model", **contents.record, **contents.arrays, **fields)

    def _get_training_inputs(self, text: reading.Text) -> tuple[Weights, dict[str, Any]]:
        weights, options = super()._get_training_inputs(text)
        if matrices.get_frozen_mask(self.dv, "vectors_lockf", len(self.dv)).any():
            raise UnsupportedError("dv.vectors_lockf cannot freeze document vectors")
        tags = [tag for document_tags in text.tags for tag in document_tags]
        rows = self.dv._get_vocab().find_indices(tags)
        if (is_unknown := rows < 0).any():
            warn(f"tags unknown to build_vocab are ignored, such as {tags[is_unknown.argmax()]!r}")
        indptr = np.append(0, np.cumsum(~is_unknown))[np.cumsum([0, *map(len, text.tags)])]
        documents = matrices.bind_matrix(self.dv, "vectors", (len(self.dv), self.vector_size))
        options["tags"] = RowLists(indptr, rows[~is_unknown])
        return replace(weights, documents=documents), options

    def _read_text(self, sentences: Any, corpus_file: Any, resources: Resources) -> reading.Text:
        if sentences is None or type(sentences) is TaggedLineDocument:
            raw = read_lines([corpus_file if sentences is None else sentences.source], resources)
            return reading.Text(raw, [(index,) for index in range(raw.sentence_count)])
        tags: list[tuple[Word, ...]] = []

        def get_words(document: Any) -> Any:
            if isinstance(document.tags, str):
                raise CorpusTypeError(f"tags must be a list; write [{document.tags!r}]")
            tags.append(tuple(document.tags))
            return document.words

        return reading.Text(reading.read_sentences(map(get_words, sentences), resources), tags)
