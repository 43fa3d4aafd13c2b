"""Callbacks, checkpoints, held-out loss and continued training."""

import json
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

import fastvec as fv
from fastvec.kernels.huffman import build_implicit_links
from fastvec.train import loop
from fastvec.train.weights import NODES, get_tree
from tests.corpora import compute_topic_margin, generate_topic_walks, write_topic_corpus
from tests.subprocesses import run_python
from tests.training import get_model_state, get_tree_path

SMALL = {"dim": 12, "sample": 0, "threads": 1}
NO_CHANGE = {"learning_rate": 1e-20, "epochs": 1}
RELEASED = Path(__file__).parent / "fixtures/released-v1"


def test_callback_sees_each_epoch_and_can_stop():
    calls = []

    def stop_after_two_epochs(epoch, model):
        calls.append((epoch, len(model.losses)))
        return epoch == 2

    assert (
        len(
            fv.train_word2vec(
                generate_topic_walks(), callback=stop_after_two_epochs, **SMALL
            ).losses
        )
        == 2
    )
    assert calls == [(1, 1), (2, 2)]


@pytest.mark.parametrize("train", [fv.train_word2vec, fv.train_doc2vec])
def test_training_continues_after_a_callback_assigns_matrices(train):
    def assign_copies(epoch, model):
        for table in (model.vectors, model.context_vectors, model.document_vectors):
            if table is not None:
                table.matrix = table.matrix.copy()
        model.arrays[NODES] = model.arrays[NODES].copy()

    actual = train(generate_topic_walks(), callback=assign_copies, hierarchical=True, **SMALL)
    expected = train(generate_topic_walks(), hierarchical=True, **SMALL)
    assert get_model_state(actual) == get_model_state(expected)


@pytest.mark.parametrize("mode", [{}, {"algorithm": "cbow", "hierarchical": True}])
@pytest.mark.parametrize("train", [fv.train_word2vec, fv.train_fasttext])
def test_held_out_loss_matches_training_and_changes_nothing(train, mode):
    model = train(generate_topic_walks().astype(str).tolist(), **SMALL, **mode)
    before, held_out = get_model_state(model), generate_topic_walks(seed=1).astype(str)
    loss = fv.held_out_loss(model, held_out.tolist())
    assert loss == pytest.approx(model.losses[-1], rel=0.05)
    assert fv.held_out_loss(model, held_out.T.tolist()) > 1.5 * loss
    assert get_model_state(model) == before


KILL_MID_EPOCH = """
import os, signal, sys
from fastvec.cli import main
from fastvec.train import loop
from fastvec.train.sgd.trainer import Trainer

loop.CHECKPOINT_TASKS, run, results = 10, Trainer.run, []
def run_then_kill(*arguments):
    results.append(run(*arguments))
    return os.kill(os.getpid(), signal.SIGKILL) if len(results) == 8 else results[-1]
Trainer.run = run_then_kill
main(sys.argv[1:])
"""


def test_killed_run_resumes_to_the_same_bits(tmp_path, monkeypatch):
    text, checkpoint = write_topic_corpus(tmp_path / "text"), tmp_path / "state.fv"
    flags = [f"--{name}={value}" for name, value in SMALL.items()] + ["--hierarchical"]
    command = ["train", text, "-o", tmp_path / "out.fv", "--checkpoint", checkpoint, *flags]
    assert run_python(KILL_MID_EPOCH, *command).returncode == -signal.SIGKILL
    assert len(fv.load_model(checkpoint).losses) == 1

    monkeypatch.setattr(loop, "CHECKPOINT_TASKS", 10)
    epochs, options = [], {"hierarchical": True, **SMALL}
    resumed = fv.train_word2vec(
        text, checkpoint=checkpoint, callback=lambda epoch, _: epochs.append(epoch), **options
    )
    assert epochs == [2, 3, 4, 5]
    assert get_model_state(resumed) == get_model_state(fv.train_word2vec(text, **options))


def test_checkpoint_of_another_run_is_rejected(tmp_path):
    path, walks = tmp_path / "state.fv", generate_topic_walks()
    model = fv.train_word2vec(walks, checkpoint=path, **SMALL)
    saved = path.read_bytes()
    for source, changes, reason in [
        (walks[::-1], {}, "another corpus"),
        (walks, {"window": 4}, "window=5, not 4"),
        (walks, {"initial": model.vectors}, "other initial vectors"),
    ]:
        with pytest.raises(fv.InputError, match=reason):
            fv.train_word2vec(source, checkpoint=path, **SMALL, **changes)
    assert path.read_bytes() == saved
    model.save(path)
    with pytest.raises(fv.InputError, match="not a checkpoint"):
        fv.train_word2vec(walks, checkpoint=path, **SMALL)


def test_corrupt_large_checkpoint_is_rejected_and_kept(tmp_path):
    corpus, path = fv.Corpus(np.arange(9000).reshape(-1, 10), min_count=1), tmp_path / "run.fv"
    options = {"dim": 2000, "epochs": 2, "window": 1, "negative": 1, "checkpoint": path}
    fv.train_word2vec(corpus, callback=lambda epoch, model: True, **options)
    with path.open("r+b") as file:  # in a matrix of over 64 MiB
        file.seek(40_000_000)
        file.write(b"\1" * 16)
    modified = path.stat().st_mtime_ns
    with pytest.raises(fv.InputError, match=r"run\.fv"):
        fv.train_word2vec(corpus, **options)
    assert path.stat().st_mtime_ns == modified


def resume_released_run(name, path):
    """Repeat the call with which release 0.1.0 wrote a checkpoint."""
    text, options = RELEASED / "corpus.txt", {"epochs": 4, "threads": 1, "checkpoint": path}
    if name == "continued":
        more = [[*line.split(), "new"] for line in text.read_text().splitlines()[:100]]
        model = fv.load_model(RELEASED / "cbow-hierarchical.fv")
        return fv.continue_word2vec(model, more, frozen=["w1"], **options)
    if name == "hierarchical":
        return fv.train_word2vec(text, dim=8, sample=0, hierarchical=True, negative=0, **options)
    return fv.train_word2vec([text] * 3, dim=8, sample=0, **options)


@pytest.mark.parametrize("name", ["hierarchical", "continued", "mid-epoch"])
def test_released_checkpoints_resume(name, tmp_path):
    path = shutil.copy(RELEASED / f"checkpoint-{name}.fv", tmp_path)
    with np.load(path) as archive:
        record = json.loads(archive["fastvec.json"])
    assert (record["checkpoint"]["position"]["task"] > 0) == (name == "mid-epoch")
    model, losses = resume_released_run(name, path), record["losses"]
    assert len(model.losses) == 4 and model.losses[: len(losses)] == losses
    assert max(model.losses[len(losses) :]) < 1.02 * losses[-1]
    if NODES in model.arrays:  # its nodes were trained for that tree
        np.testing.assert_array_equal(get_tree(model), build_implicit_links(model.vectors.counts))


def test_continuing_grows_the_vocabulary_and_merges_counts(tmp_path):
    walks = generate_topic_walks()
    old, new = walks[walks[:, 0] < 60], walks[walks[:, 0] >= 60]
    fv.train_word2vec(old, algorithm="cbow", **SMALL).save(tmp_path / "old.fv")
    first = fv.load_model(tmp_path / "old.fv")
    second = fv.continue_word2vec(first, [*new.tolist(), [0, 1, 999]], threads=1)
    counts = dict(zip(second.vectors.words, second.vectors.counts, strict=True))
    assert counts == dict(enumerate(np.bincount(np.append(walks, [0, 1]))))
    assert list(counts.values()) == sorted(counts.values(), reverse=True)
    assert second.settings == first.settings and compute_topic_margin(second.vectors) > 0.4
    assert (second.vectors[5] == first.vectors[5]).all()
    assert (second.vectors[0] != first.vectors[0]).any()


def test_continuing_keeps_min_count(tmp_path):
    fv.train_word2vec(generate_topic_walks(), min_count=2, **SMALL).save(tmp_path / "model.fv")
    model, more = fv.load_model(tmp_path / "model.fv"), [[0, 998, 998, 999]]
    words = fv.continue_word2vec(model, more).vectors
    assert 998 in words and 999 not in words
    assert 999 in fv.continue_word2vec(model, more, min_count=1).vectors


@pytest.mark.parametrize("new_words", [[], ["e\u0301"], [f"new{i}" for i in range(250)]], ids=len)
def test_continuing_keeps_the_trained_tree(new_words):
    text = [*generate_topic_walks().astype(str).tolist(), ["0", "\u00e9"] * 9]
    old = fv.train_word2vec(text, hierarchical=True, negative=0, min_count=1, **SMALL)
    new = fv.continue_word2vec(old, [["99", "98"] * 500 + new_words * 30], **NO_CHANGE)
    assert len(new.vectors) == len(old.vectors) + len(new_words)
    for word, index in old.vectors.index.items():
        path = get_tree_path(get_tree(old), index)
        assert get_tree_path(get_tree(new), new.vectors.index[word])[-len(path) :] == path
    np.testing.assert_allclose(new.arrays[NODES][:100], old.arrays[NODES][:100], atol=1e-9)
    np.testing.assert_allclose(new.vectors[old.vectors.words], old.vectors.matrix, atol=1e-9)


@pytest.mark.parametrize("algorithm", ["skipgram", "cbow"])
@pytest.mark.parametrize("executor", [{}, {"threads": 2}, {"deterministic": True}, {"window": 30}])
def test_frozen_words_keep_their_vectors(algorithm, executor):
    given = fv.Vectors([3, 4, "absent"], np.random.default_rng(0).normal(size=(3, 12)))
    options = SMALL | executor | {"algorithm": algorithm, "initial": given}
    vectors = fv.train_word2vec(generate_topic_walks(), frozen=[3, "absent"], **options).vectors
    assert (vectors[3] == given[3]).all() and (vectors[4] != given[4]).all()
    with pytest.raises(fv.InputError, match="cannot freeze 5"):
        fv.train_word2vec(generate_topic_walks(), frozen=[5], **options)
    with pytest.raises(fv.InputError, match="dim=12"):
        fv.train_word2vec(generate_topic_walks(), initial=given)


def test_initial_and_frozen_words_match_in_any_unicode_form():
    initial = fv.Vectors(["e\u0301", "b"], np.full((2, 12), 0.25))
    model = fv.train_word2vec([["\u00e9", "b"] * 9], initial=initial, frozen=["e\u0301"], **SMALL)
    assert (model.vectors[["\u00e9", "b"]] == 0.25).all(axis=1).tolist() == [True, False]


@pytest.mark.parametrize("table", ["vectors", "context_vectors"])
def test_initial_nan_is_rejected_even_in_an_unused_row(table):
    model = fv.train_word2vec(generate_topic_walks(), epochs=1, **SMALL)
    getattr(model, table).matrix[model.vectors.index[99], 3] = np.nan
    with pytest.raises(fv.InputError, match="NaN"):
        fv.continue_word2vec(model, [[0, 1]])


def test_wrong_kind_of_model_or_table_is_named(tmp_path):
    model = fv.train_glove(generate_topic_walks(), dim=4, epochs=1)
    for other in (model, model.vectors):
        with pytest.raises(fv.InputError, match="needs a word2vec Model"):
            fv.continue_word2vec(other, generate_topic_walks())
    with pytest.raises((AttributeError, fv.InputError), match=r"model\.vectors"):
        fv.offset_cosine(model, (1, 2), (3, 4))
    model.vectors.matrix = model.vectors.matrix[:, :2]
    with pytest.raises(fv.InputError, match="differ in dim"):
        model.save(tmp_path / "unreadable.fv")


@pytest.mark.parametrize("from_counts", [False, True])
def test_more_text_uses_the_tokenization_and_window_of_the_model(tmp_path, from_counts):
    text, corpus = tmp_path / "text", tmp_path / "corpus.fv"
    text.write_text("The King, the queen. A king!\n" * 50)
    fv.Corpus(text, prose=True).save(corpus)
    source = fv.count_pairs(corpus, window=2) if from_counts else corpus
    model = fv.train_word2vec(source, window=2, dynamic_window=False, **SMALL)
    newer = fv.continue_word2vec(model, text)
    assert newer.vectors.words == ["king", "the", "a", "queen"]
    assert newer.settings.items() >= {"window": 2, "dynamic_window": False, "prose": True}.items()
    assert fv.pmi_equivalence(model, text).cells > 0
    assert fv.held_out_loss(model, text) == pytest.approx(model.losses[-1], rel=0.1)


def test_saved_corpus_adds_the_same_words_as_its_object(tmp_path):
    model, more = (
        fv.train_word2vec(generate_topic_walks(), **SMALL),
        fv.Corpus([[0, 1, 999]], min_count=1),
    )
    more.save(tmp_path / "more.fv")
    assert all(999 in fv.continue_word2vec(model, s).vectors for s in (more, tmp_path / "more.fv"))
    with pytest.raises(fv.InputError, match="max_words"):
        fv.continue_word2vec(model, more, max_words=-3)


@pytest.mark.parametrize("function", [fv.continue_word2vec, fv.held_out_loss])
def test_corpus_with_another_tokenization_is_rejected(function):
    walks = generate_topic_walks()
    text = walks.astype(str).tolist()
    prose = fv.train_word2vec(text, prose=True, dim=4, epochs=1)
    with pytest.raises(fv.InputError, match="read as prose"):
        function(prose, fv.Corpus(text))
    results = [function(prose, s, prose=False, threads=1) for s in (fv.Corpus(text), text)]
    if function is fv.continue_word2vec:
        results = [model.vectors.matrix for model in results]
    np.testing.assert_array_equal(*results)
    for model, more in ((prose, fv.Corpus(walks)), (fv.train_word2vec(walks, dim=4), text)):
        with pytest.raises(fv.InputError, match="integers and strings"):
            function(model, more, prose=False)
