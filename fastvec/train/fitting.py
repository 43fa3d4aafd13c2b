"""From a source to a model trained by SGD: the steps that word2vec, fastText and Doc2Vec share."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastvec.config import Doc2VecConfig, FastTextConfig, ReadConfig, Word2VecConfig
from fastvec.corpus.corpus import Corpus
from fastvec.corpus.sources import ResolvedSource, resolve_source
from fastvec.errors import InputError, TrainingError
from fastvec.io.files import PathLike
from fastvec.runtime.progress import show_progress
from fastvec.runtime.resources import Resources
from fastvec.train import warm_start
from fastvec.train.checkpoint import Checkpoint, compute_digest, list_matrices
from fastvec.train.initialization import Tags, create_model, list_subword_rows, resolve_tags
from fastvec.train.loop import Position, run_epochs
from fastvec.train.model import Model
from fastvec.train.sgd.problem import NO_LISTS, RowLists
from fastvec.train.sgd.trainer import Trainer
from fastvec.train.weights import NODES, Weights, get_model_weights, initialize_rows
from fastvec.vectors.subword import SubwordVectors
from fastvec.vectors.table import Vectors, as_vectors
from fastvec.vocab import Vocab, Word
lazy from fastvec.train.sgd.distributed import ClusterTrainer
lazy from fastvec.train.sgd.partition import RemoteText

type Callback = Callable[[int, Model], bool | None]


@dataclass(frozen=True)
class Run:
    """The arguments of a trainer that are not settings. `train_word2vec` documents them."""

    initial: Model | Vectors | None = None
    frozen: Iterable[Word] = ()
    callback: Callback | None = None
    checkpoint: PathLike | None = None
    client: Any = None
    tags: Tags | None = None


def fit_model(
    source: ResolvedSource,
    config: Word2VecConfig,
    reading: Mapping[str, Any],
    resources: Resources,
    run: Run,
) -> Model:
    """Read `source` with the given `reading` keywords, and train a new model on it."""
    initial = _check_initial(run.initial)
    if run.client is not None:
        check_cluster_config(config)
    corpus, vocab, min_count = _read_corpus(source, reading, resources, initial, run.client)
    remote_text = RemoteText(corpus.remote) if run.client is not None and corpus.remote else None
    id_count = remote_text.id_count if remote_text else len(corpus.ids)
    tags = None
    if isinstance(config, Doc2VecConfig):
        known_tags = initial.document_vectors if isinstance(initial, Model) else None
        tags = resolve_tags(run.tags, corpus, known_tags)
    else:
        require_pairs(corpus, id_count)
    frozen = warm_start.create_frozen_mask(run.frozen, initial, vocab)
    if isinstance(config, FastTextConfig) and frozen.any():
        raise InputError("a word cannot be frozen, since it shares its n-grams with other words")
    model = create_model(vocab, config, corpus.tokenization, resources, tags, initial)
    model.settings["min_count"] = min_count
    tag_lists = NO_LISTS if tags is None else tags.lists

    checkpoint, position, task_tokens = None, Position(), None
    if run.checkpoint is not None:
        digests = _iter_initial_digests(model, config, initial, frozen, tag_lists)
        checkpoint = Checkpoint(run.checkpoint, corpus, digests, remote_text)
        position, task_tokens = checkpoint.restore(model)
    options: dict[str, Any] = {"frozen": frozen, "subwords": list_subword_rows(model.vectors)}
    weights, mirrored_rows = _rebind_matrices(model), _find_mirrored_rows(config, initial, frozen)
    trainer: Trainer | ClusterTrainer
    if remote_text is None:
        options |= {"tags": tag_lists}
        create_trainer = partial(
            Trainer, corpus, vocab.counts, config, resources=resources, **options
        )
        trainer = create_trainer(weights=weights)
        trainer.executor.task_tokens = task_tokens = task_tokens or trainer.executor.task_tokens
        save_interval, task_length = None, task_tokens
    else:
        options |= {} if tags is None else {"tags": tag_lists.select(corpus.sentence_indices)}
        trainer = ClusterTrainer(
            remote_text, vocab.counts, config, weights, span_tokens=task_tokens, **options
        )
        _, round_count, task_tokens = trainer.problem.schedule
        save_interval, task_length = trainer.save_interval, id_count // round_count

    def get_trainer(epoch: int) -> Trainer | ClusterTrainer:
        """Return the trainer, after any changes that a callback has made to the matrices."""
        nonlocal trainer, weights
        if run.callback is not None and epoch > position.epoch:
            previous, weights = weights, _rebind_matrices(model)
            if not isinstance(trainer, Trainer):
                trainer.set_weights(weights)
            elif not weights.is_same(previous):
                trainer = create_trainer(weights=weights)
                trainer.executor.task_tokens = task_tokens
        return trainer

    def record_progress(totals: Position, is_finished: bool) -> None:
        if is_finished:
            model.losses.append(totals.mean_loss)
        _update_derived_vectors(model, mirrored_rows)
        if checkpoint is not None:
            checkpoint.save(model, Position() if is_finished else totals, task_tokens)

    token_count = int(corpus.vocab.counts.sum())
    words_per_id = token_count / id_count  # the other ids end sentences
    remaining = token_count * (config.epochs - position.epoch)
    remaining -= round(position.task * task_length * words_per_id)
    with (
        nullcontext() if isinstance(trainer, Trainer) else closing(trainer),
        show_progress(resources.progress, "training", remaining, "words") as advance,
    ):
        run_epochs(
            get_trainer,
            config.epochs,
            position=position,
            save_interval=save_interval,
            on_progress=record_progress,
            on_epoch_end=lambda totals: run.callback and run.callback(totals.epoch + 1, model),
            advance=lambda count: advance(int(count * words_per_id)),
        )
    if all(map(math.isnan, model.losses)):
        raise TrainingError(
            f"no pairs remain after subsampling with sample={config.sample:g}; set sample=0"
        )
    return model


def check_cluster_config(config: Word2VecConfig) -> None:
    """Raise if a cluster cannot train with these settings."""
    if config.deterministic:
        raise InputError(
            "deterministic=True (--deterministic) cannot apply on a cluster, where the result "
            "depends on the workers and on which shards each one holds; train on one machine"
        )


def require_pairs(corpus: Corpus, id_count: int | None = None) -> None:
    """Raise unless some sentence has two words. A remote corpus needs its `id_count`."""
    # Each sentence is its tokens and one boundary.
    if (len(corpus.ids) if id_count is None else id_count) >= 2 * corpus.vocab.counts.sum():
        raise InputError(
            "no sentence has two words of the vocabulary, so there are no pairs; "
            "a sentence is a line, a list of tokens, or the table rows with one group_by value"
        )


def _check_initial(initial: Any) -> Model | Vectors | None:
    if initial is None or isinstance(initial, Model):
        return initial
    try:
        return as_vectors(initial)
    except InputError as error:
        raise InputError(
            "initial must be a Model or Vectors; open a file with load_model first"
        ) from error


def _read_corpus(
    source: ResolvedSource,
    reading: Mapping[str, Any],
    resources: Resources,
    initial: Model | Vectors | None,
    client: Any,
) -> tuple[Corpus, Vocab, int]:
    """Return the corpus, the model's vocabulary with its counts, and the `min_count` to record."""
    if not isinstance(initial, Model):
        corpus = Corpus(source, client=client, **reading, **resources.to_dict())
        return corpus, corpus.vocab, corpus.min_count
    config, known = ReadConfig(**reading), warm_start.get_trained_vocab(initial)
    text = source
    if client is not None:  # the workers keep every word, as `read_for_model` would
        options = {k: v for k, v in reading.items() if k not in ("min_count", "max_words")}
        if source.kind != "corpus":
            options |= {"min_count": 1, "tokenization": initial.tokenization}
        text = resolve_source(Corpus(source, client=client, **options, **resources.to_dict()))
    corpus = warm_start.read_for_model(initial, text, reading, resources)
    min_count = warm_start.get_min_count(initial, config)
    # An encoded corpus has had its own min_count applied.
    threshold = 1 if source.kind == "corpus" and config.min_count is None else min_count
    vocab = warm_start.grow_vocabulary(known, corpus.vocab, threshold, config.max_words)
    return corpus.with_words(vocab), vocab, min_count


def _iter_initial_digests(
    model: Model,
    config: Word2VecConfig,
    initial: Model | Vectors | None,
    frozen: np.ndarray,
    tags: RowLists,
) -> Iterator[str]:
    """Yield the digest of this run's initial state, then the one that fastvec 0.1 would save."""
    yield compute_digest([*list_matrices(model), frozen, *(() if tags is NO_LISTS else tags)])
    if type(config) is Word2VecConfig:
        vocab = model.vectors.vocab
        legacy = create_model(vocab, config, model.tokenization, Resources())
        initialize_rows(legacy.vectors.matrix, config.seed, 1 / config.dim)
        if initial is not None:
            warm_start.copy_rows(initial, legacy)
        if isinstance(initial, Model) and NODES in legacy.arrays:  # kept only for an equal tree
            is_same_tree = np.array_equal(initial.vectors.vocab.counts, vocab.counts)
            legacy.arrays[NODES][:] = legacy.arrays[NODES] if is_same_tree else 0
        yield compute_digest([*list_matrices(legacy), frozen])


def _rebind_matrices(model: Model) -> Weights:
    """Return a model's weights, after replacing each matrix that cannot be trained in place."""
    weights = get_model_weights(model)
    if not isinstance(model.vectors, SubwordVectors):
        model.vectors.matrix = weights.input
    elif weights.input is not model.vectors.input_matrix:
        raise InputError("a callback must not replace model.vectors; modify input_matrix in place")
    model.context_vectors.matrix = weights.output
    if weights.nodes is not None:
        model.arrays[NODES] = weights.nodes
    if model.document_vectors is not None:
        model.document_vectors.matrix = weights.documents
    return weights


def _is_dbow_alone(config: object) -> bool:
    if not isinstance(config, Doc2VecConfig):
        return False
    return config.algorithm == "dbow" and not config.train_words and config.negative > 0


def _find_mirrored_rows(
    config: Word2VecConfig, initial: Model | Vectors | None, frozen: np.ndarray
) -> np.ndarray | None:
    """Return a mask of the rows of W that copy C, if training would leave W random."""
    is_untrained = initial is None or (
        isinstance(initial, Model) and _is_dbow_alone(initial.config)
    )
    return ~frozen if is_untrained and _is_dbow_alone(config) else None


def _update_derived_vectors(model: Model, mirrored_rows: np.ndarray | None) -> None:
    if isinstance(model.vectors, SubwordVectors):
        model.vectors.matrix = None
    if mirrored_rows is not None:
        np.copyto(model.vectors.matrix, model.context_vectors.matrix, where=mirrored_rows[:, None])
