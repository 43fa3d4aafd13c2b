"""A scikit-learn transformer from documents to dense features."""

import copy
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

import fastvec
from fastvec.config.jobs import Doc2VecConfig, GloveConfig, Word2VecConfig
from fastvec.corpus.corpus import Corpus
from fastvec.corpus.documents import read_documents, resolve_documents
from fastvec.corpus.reading import check_documents
from fastvec.corpus.tokenization import as_tokenization
from fastvec.corpus.vocabulary import assign_counts
from fastvec.errors import InputError, import_extra
from fastvec.runtime.resources import Resources
from fastvec.validation import check_bool, check_choice
from fastvec.vectors.search import normalize_rows
from fastvec.vectors.table import DOCUMENT_WEIGHTINGS, Vectors, as_vectors

import_extra("sklearn", "sklearn")
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin  # noqa: E402
from sklearn.utils.validation import check_is_fitted  # noqa: E402

# For each algorithm: the trainer, its fixed keywords, and its minimum number of epochs.
_TRAINERS: dict[str, tuple[str, dict[str, str], int | None]] = {
    "skipgram": ("train_word2vec", {"algorithm": "skipgram"}, Word2VecConfig.epochs),
    "cbow": ("train_word2vec", {"algorithm": "cbow"}, Word2VecConfig.epochs),
    "fasttext": ("train_fasttext", {}, Word2VecConfig.epochs),
    "dbow": ("train_doc2vec", {"algorithm": "dbow"}, Doc2VecConfig.epochs),
    "dm": ("train_doc2vec", {"algorithm": "dm"}, Doc2VecConfig.epochs),
    "glove": ("train_glove", {}, GloveConfig.epochs),
    "svd": ("train_svd", {}, None),
}
_TARGET_TOKENS = 25_000_000  # a small corpus needs more epochs to give useful vectors
_MAX_EPOCHS = 100
_MIN_SAMPLED_TOKENS = 1000  # in a smaller corpus, subsampling can remove every pair


class EmbeddingVectorizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Converts raw strings or token lists to one dense float32 row each.

    Args:
        vectors: Vectors, a KeyedVectors, or a path for `load_vectors`. None trains them in `fit`.
        algorithm: "skipgram", "cbow", "fasttext", "glove" or "svd", whose word vectors are
            averaged, or "dbow" or "dm", which infer a document vector.
        dim: The number of features.
        window: The maximum distance between a word and its context.
        epochs: None is the trainer's default, raised to at most 100 on a small corpus.
        min_count: Train only words that occur at least this often.
        prose: Lowercase and drop punctuation. None follows the tokenization that `vectors`
            records; without one, it is True for strings and False for token lists.
        weighting: "sif" or "uniform", as in `Vectors.embed_documents`. For `vectors` without
            counts, `fit` counts the words of its documents.
        normalize: Scale each row to unit length.
        seed: The seed of training.
        threads: The maximum number of threads, by default one for each core.
        options: More keywords for the trainer, such as {"negative": 10}.

    Attributes:
        vectors_: The word vectors.
        model_: The trained model, or None if `vectors` was given.

    Example:
        >>> classifier = make_pipeline(EmbeddingVectorizer(), RidgeClassifier())
        >>> classifier.fit(texts, labels).predict(["A new text."])
    """

    def __init__(
        self,
        vectors: Any = None,
        *,
        algorithm: str = "skipgram",
        dim: int = 100,
        window: int = 10,
        epochs: int | None = None,
        min_count: int = 1,
        prose: bool | None = None,
        weighting: str = "sif",
        normalize: bool = True,
        seed: int = 1,
        threads: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.vectors, self.algorithm, self.dim, self.window = vectors, algorithm, dim, window
        self.epochs, self.min_count, self.prose, self.weighting = (
            epochs,
            min_count,
            prose,
            weighting,
        )
        self.normalize, self.seed, self.threads, self.options = normalize, seed, threads, options

    def fit(self, X: Iterable[Any], y: Any = None) -> Self:
        """Train vectors on the documents `X`, or adopt the given ones. `y` is ignored.

        Raises:
            InputError: A parameter is invalid, or `X` is not a sequence of documents.
        """
        check_choice("algorithm", self.algorithm, _TRAINERS)
        check_choice("weighting", self.weighting, DOCUMENT_WEIGHTINGS)
        check_bool("normalize", self.normalize)
        documents = _list_documents(X)
        prose = any(isinstance(d, str) for d in documents) if self.prose is None else self.prose
        if self.vectors is None:
            model = self._train_model(documents, prose)
            vectors = model.combined_vectors if self.algorithm == "glove" else model.vectors
        else:
            model, vectors = None, self._prepare_vectors(documents, prose)
        self.model_, self.vectors_, self._n_features_out = model, vectors, vectors.dim
        return self

    def transform(self, X: Iterable[Any]) -> np.ndarray:
        """Return a float32 row for each document. One with no known token gets zeros.

        Raises:
            NotFittedError: `fit` has not been called.
        """
        check_is_fitted(self)
        documents, model = _list_documents(X), self.model_
        if model is not None and model.settings["algorithm"] in ("dbow", "dm"):
            features = model.infer_vectors(documents, threads=self.threads)
        else:
            features = self.vectors_.embed_documents(
                documents, self.weighting, threads=self.threads
            )
        return normalize_rows(features) if self.normalize else features

    def fit_transform(self, X: Iterable[Any], y: Any = None) -> np.ndarray:
        """Return `fit(X).transform(X)`. `X` may be a one-shot iterator."""
        documents = list(X) if isinstance(X, Iterator) else X
        return self.fit(documents).transform(documents)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.transformer_tags.preserves_dtype = []
        tags.non_deterministic = self.vectors is None and self.threads != 1
        return tags

    def _train_model(self, documents: list[Any], prose: bool) -> Any:
        source = resolve_documents(documents)
        corpus = Corpus(source, min_count=self.min_count, prose=prose, threads=self.threads)
        trainer, fixed_options, min_epochs = _TRAINERS[self.algorithm]
        options: dict[str, Any] = {"dim": self.dim, "window": self.window, "threads": self.threads}
        if min_epochs:
            scaled_epochs = min(_MAX_EPOCHS, math.ceil(_TARGET_TOKENS / corpus.tokens_read))
            options["epochs"] = (
                max(min_epochs, scaled_epochs) if self.epochs is None else self.epochs
            )
            options["seed"] = self.seed
        if min_epochs and self.algorithm != "glove" and corpus.tokens_read < _MIN_SAMPLED_TOKENS:
            options["sample"] = 0.0
        return getattr(fastvec, trainer)(
            corpus, **options | fixed_options | {**(self.options or {})}
        )

    def _prepare_vectors(self, documents: list[Any], prose: bool) -> Vectors:
        """Return a view of the given vectors that has a tokenization and, for SIF, counts."""
        is_path = isinstance(self.vectors, str | os.PathLike)
        vectors = copy.copy(
            fastvec.load_vectors(self.vectors) if is_path else as_vectors(self.vectors)
        )
        override = self.prose if vectors.tokenization else prose
        vectors.tokenization = as_tokenization(vectors.tokenization, override)
        if self.weighting == "sif" and (vectors.counts is None or not vectors.counts.any()):
            raw = read_documents(documents, vectors.tokenization, Resources(threads=self.threads))
            rows = vectors.vocab.find_indices(raw.words)
            counts = assign_counts(vectors.vocab, rows, raw.counts).counts
            if not counts.any():
                raise InputError(
                    "no token of the documents has a vector; check vectors= and prose="
                )
            vectors.counts = counts
        return vectors


def _list_documents(documents: Any) -> list[Any]:
    check_documents(documents)
    return list(documents)
