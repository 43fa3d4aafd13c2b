"""The methods of `Word2Vec` that run the core's trainer, in place on the model's own matrices."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np

from fastvec.config import Word2VecConfig
from fastvec.corpus.corpus import Corpus
from fastvec.errors import DivergenceError, InputError, warn
from fastvec.gensim.callbacks import CallbackAny2Vec
from fastvec.gensim.errors import ModelStateError, UnsupportedError
from fastvec.gensim.matrices import bind_matrix
from fastvec.gensim.parameters import as_integer, create_config, create_resources, derive_seed
from fastvec.gensim.reading import Text, check_source, is_read_once, read_sentences
from fastvec.io.files import PathLike
from fastvec.kernels.huffman import build_huffman_links, build_implicit_links, extend_tree
from fastvec.kernels.window import compute_keep_probabilities
from fastvec.train.loop import Position, run_epochs
from fastvec.train.sgd.trainer import Trainer
from fastvec.train.weights import Weights
from fastvec.validation import check_int
from fastvec.vocab import Word
lazy from fastvec.gensim.word2vec import Word2Vec
lazy from fastvec.train.prediction import rank_contexts

_MAX_STABLE_RATE = 0.25  # above it, the weights are backed up in case training diverges


def train(
    self: Word2Vec,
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
    compute_loss: bool = False,
    callbacks: Iterable[CallbackAny2Vec] = (),
) -> tuple[int, int]:
    """Train for `epochs` passes, with a rate that falls from `start_alpha` to `end_alpha`.

    A list, an array, a file or a one-shot iterator is read once; any other iterable in each epoch.
    One of `total_examples` and `total_words` is required, but only checked against the corpus.

    Returns:
        The number of tokens that subsampling is expected to keep, and the number of all tokens.

    Raises:
        RuntimeError: There is no vocabulary.
        DivergenceError: Training ended worse than it began.

    Example:
        >>> model.train(sentences, total_examples=model.corpus_count, epochs=model.epochs)
    """
    get_counts(self)
    check_source(corpus_iterable, corpus_file)
    if epochs is None or (total_examples is None and total_words is None):
        raise InputError("pass epochs, and total_examples=model.corpus_count or total_words")
    if word_count:
        raise UnsupportedError("word_count is not supported; set the rate with start_alpha")
    self.epochs = epochs = check_int("epochs", as_integer(epochs))
    self.alpha = self.alpha if start_alpha is None else start_alpha
    self.min_alpha = self.min_alpha if end_alpha is None else end_alpha
    self.compute_loss, self.running_training_loss, self.losses = bool(compute_loss), 0.0, []
    text, seed = self._read_corpus(corpus_iterable, corpus_file), derive_seed(self)
    if not text.raw.sentence_count and isinstance(corpus_iterable, Iterator):
        raise InputError("the iterator of sentences is empty or exhausted")
    _check_total("total_examples", total_examples, text.raw.sentence_count)
    _check_total("total_words", total_words, text.raw.token_count)
    callbacks, start_time, token_counts = list(callbacks or ()), time.perf_counter(), np.zeros(2)
    trainer: Any = None
    kept_count = 0.0
    backups: list[tuple[np.ndarray, np.ndarray]] = []

    def notify(event: str) -> None:
        for callback in callbacks:
            getattr(callback, event)(self)

    def begin_epoch(epoch: int) -> Trainer:
        nonlocal text, trainer, kept_count, backups
        notify("on_epoch_begin")
        if self.epochs != epochs:
            raise UnsupportedError("epochs cannot change during training; raise to stop early")
        if is_reread := epoch and not is_read_once(corpus_iterable):
            text = self._read_corpus(corpus_iterable, corpus_file)
        if is_reread or callbacks or not epoch:  # a callback may have changed any attribute
            trainer = _create_trainer(
                self, encode_text(self, text), text, create_config(self, seed)
            )
            probabilities = compute_keep_probabilities(get_counts(self), trainer.config.sample)
            kept_count = (trainer.problem.text_counts * probabilities).sum()
        token_counts[:] += kept_count, text.raw.token_count
        if trainer.config.learning_rate > _MAX_STABLE_RATE and not backups:
            backups = [(m, m.copy()) for m in trainer.problem.weights.matrices if m is not None]
        return trainer

    def end_epoch(totals: Position) -> None:
        self.losses.append(totals.mean_loss)
        self.running_training_loss += totals.loss if self.compute_loss else 0.0
        self.min_alpha_yet_reached = trainer.config.get_learning_rate((totals.epoch + 1) / epochs)
        if hasattr(self.wv, "adjust_vectors") and (callbacks or totals.epoch + 1 == epochs):
            self.wv.adjust_vectors()
        notify("on_epoch_end")

    notify("on_train_begin")
    try:
        run_epochs(begin_epoch, epochs, on_epoch_end=end_epoch)
    except DivergenceError as error:
        for matrix, backup in backups:
            matrix[:] = backup
        raise DivergenceError(error.learning_rate, "alpha") from None
    if np.isnan(self.losses).all():
        hint = f" with sample={self.sample}; try sample=0" if self.sample else ""
        warn(f"no training pairs remain among known words{hint}")
    self.train_count += 1
    self.total_train_time += time.perf_counter() - start_time
    self.add_lifecycle_event("train", epochs=epochs, sentences=text.raw.sentence_count)
    notify("on_train_end")
    return round(token_counts[0]), round(token_counts[1])


def score(
    self: Word2Vec,
    sentences: Iterable[Any],
    total_sentences: int = 1_000_000,
    chunksize: int = 100,
    queue_factor: int = 2,
    report_delay: float = 1,
) -> np.ndarray:
    """Return the log probability of each sentence under hierarchical softmax, in full windows."""
    if not self.hs or self._config_type.algorithm == "dbow":
        raise ModelStateError("score needs a word model that was trained with hs=1")
    sentences = iter(sentences)
    limit = check_int("total_sentences", as_integer(total_sentences))
    text = Text(read_sentences(islice(sentences, limit), create_resources(1)))
    if next(sentences, None) is not None:
        warn(f"only the first total_sentences={limit} sentences were scored")
    config = create_config(self, negative=0, sample=0, dynamic_window=False)
    corpus, scores = encode_text(self, text), np.zeros(text.raw.sentence_count, np.float32)
    trainer = _create_trainer(self, corpus, text, config)
    scores[corpus.sentence_indices] -= trainer.compute_sentence_losses()
    return scores


def predict_output_word(
    self: Word2Vec, context_words_list: Iterable[Word], topn: int = 10
) -> list[tuple[Word, float]] | None:
    """Return the `topn` most probable center words, or None if no context word is known.

    If all keys are strings, an integer in the context is a row index.
    """
    if not self.negative or not hasattr(self, "syn1neg"):
        raise ModelStateError("predict_output_word needs a model trained with negative above 0")
    keys, context = self.wv.index_to_key, list[Any](context_words_list)
    if any(isinstance(word, Integral) for word in context) and set(map(type, keys)) == {str}:
        context = [keys[word] if word in range(len(keys)) else word for word in context]
    if not (known := list(filter(self.wv.has_index_for, context))):
        warn("no word of the context is in the vocabulary")
        return None
    hidden = self.wv[known].sum(axis=0) / (len(known) if self.cbow_mean else 1)
    rows, probabilities = rank_contexts(hidden[None], self.syn1neg, topn)
    return [(keys[row], p) for row, p in zip(rows[0], probabilities[0], strict=True) if row >= 0]


def get_counts(model: Word2Vec) -> np.ndarray:
    """Return the count of each word, or raise if there is no usable vocabulary."""
    if not len(model.wv):
        raise ModelStateError(
            "you must first build vocabulary: call build_vocab on a corpus in which some word "
            f"occurs min_count={model.min_count} times"
        )
    counts = np.asarray(model.wv.expandos.get("count", ()), np.int64)
    if counts.shape != (len(model.wv),) or counts.min() < 0 or not counts.any():
        raise InputError("every word needs a nonnegative count; build_vocab sets them")
    return counts


def encode_text(model: Word2Vec, text: Text) -> Corpus:
    """Return `text` as ids of the model's current vocabulary."""
    return Corpus.from_raw(text.raw, model.wv._get_vocab(), create_resources(model.workers))


def bind_weights(model: Word2Vec, inputs: np.ndarray) -> Weights:
    """Return the weights that consist of `inputs` and the model's output matrices."""
    shape = len(model.wv), model.vector_size
    nodes, tree = (bind_matrix(model, "syn1", shape), get_tree(model)) if model.hs else (None, None)
    outputs = bind_matrix(model, "syn1neg", shape) if model.negative else None
    return Weights(inputs, outputs, nodes, tree)


def get_tree(model: Word2Vec) -> np.ndarray:
    """Return the tree in which `syn1` was trained, extended with leaves for any new words."""
    counts, tree = model.wv.expandos["count"], model._tree
    if tree is None:
        nodes = getattr(model, "syn1", None)
        tree = (
            build_huffman_links(counts)
            if nodes is None
            else build_implicit_links(counts[: len(nodes)])
        )
    return extend_tree(tree, counts)


def _create_trainer(model: Word2Vec, corpus: Corpus, text: Text, config: Word2VecConfig) -> Trainer:
    counts, (weights, options) = get_counts(model), model._get_training_inputs(text)
    return Trainer(corpus, counts, config, weights, create_resources(model.workers), **options)


def _check_total(name: str, stated: int | None, actual: int) -> None:
    if stated and stated != actual:
        warn(f"{name}={stated}, but the corpus has {actual}; the rate decays over that size")
