"""Training on real worker processes on loopback must match the quality of one machine."""

import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastvec as fv
from fastvec.cli import main
from fastvec.corpus import shards
from fastvec.train.sgd import distributed as cluster
from fastvec.train.sgd.worker_replica import WorkerReplica
from tests.clusters import start_cluster
from tests.corpora import (
    TOPIC_WORDS,
    compute_topic_margin,
    generate_topic_walks,
    write_topic_corpus,
)

distributed = pytest.importorskip("distributed")

SETTINGS = {"dim": 12, "epochs": 4, "sample": 0}


@pytest.fixture(scope="module")
def shared_client(tmp_path_factory):
    with start_cluster(tmp_path_factory, n_workers=2, threads_per_worker=2) as client:
        yield client


@pytest.fixture
def client(shared_client, monkeypatch):
    """Shards end within sentences, and each matrix is transferred in several blocks."""
    monkeypatch.setattr(shards, "MAX_SHARD_BYTES", 60_000)
    monkeypatch.setattr(cluster, "_TRANSFER_BYTES", 4000)
    shared_client.wait_for_workers(2, timeout=120)
    yield shared_client
    deadline = time.monotonic() + 30
    while any(shared_client.run(lambda dask_worker: len(dask_worker.state.actors)).values()):
        assert time.monotonic() < deadline, "a replica was not freed"
        time.sleep(0.01)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_topic_corpus(tmp_path_factory.mktemp("text") / "topics.txt", 80_000)


def assert_same_quality(model, expected):
    assert model.vectors.words == expected.vectors.words
    assert model.settings == expected.settings
    assert len(model.losses) == len(expected.losses)
    assert model.losses[-1] == pytest.approx(expected.losses[-1], rel=0.02)
    # On this text a cluster's CBOW margin is lower by 0.03, with a standard deviation of 0.003.
    tolerance = 0.05 if model.settings["algorithm"] == "cbow" else 0.04
    min_margin = compute_topic_margin(expected.vectors) - tolerance
    assert compute_topic_margin(model.vectors) > min_margin > 0.3


@pytest.mark.parametrize(
    ("train", "options"),
    [
        (fv.train_word2vec, {}),
        (fv.train_word2vec, {"algorithm": "cbow"}),
        (fv.train_word2vec, {"hierarchical": True, "negative": 0}),
        (fv.train_fasttext, {"bucket_count": 100, "threads": 1}),  # Hogwild is noisy on so few rows
    ],
    ids=["skipgram", "cbow", "hierarchical", "subwords"],
)
def test_quality_matches_one_machine(client, path, train, options):
    model = train(path, client=client, **SETTINGS, **options)
    assert_same_quality(model, train(path, **SETTINGS, **options))


@pytest.mark.parametrize(("algorithm", "tolerance"), [("dbow", 0.01), ("dm", 0.1)])
def test_each_document_trains_its_own_tag(client, tmp_path, algorithm, tolerance):
    walks, path = generate_topic_walks(30_000), tmp_path / "documents.txt"
    lines = [" ".join(map(str, walk)) for walk in walks]
    lines[::7] = ["" if i % 2 else f"rare{i}" for i in range(0, len(lines), 7)]
    path.write_text("\n".join(lines))
    options = SETTINGS | {"algorithm": algorithm, "epochs": 8}
    is_empty, topics = np.arange(len(walks)) % 7 == 0, walks[:, 0] // TOPIC_WORDS
    accuracies = []
    for model in (
        fv.train_doc2vec(path, client=client, **options),
        fv.train_doc2vec(path, threads=1, **options),
    ):
        matrix = model.document_vectors.matrix
        assert (matrix.any(axis=1) != is_empty).all()
        matrix, labels = matrix[~is_empty] - matrix[~is_empty].mean(axis=0), topics[~is_empty]
        centroids = np.array([matrix[labels == topic].mean(axis=0) for topic in range(5)])
        accuracies.append(((matrix @ centroids.T).argmax(axis=1) == labels).mean())
    assert accuracies[0] > accuracies[1] - tolerance > 0.3


def test_continue_with_new_and_frozen_words(client, path):
    old = fv.train_word2vec(generate_topic_walks(20_000, topics=3).astype(str).tolist(), **SETTINGS)
    model = fv.continue_word2vec(old, path, frozen=["3"], client=client)
    expected = fv.continue_word2vec(old, path, frozen=["3"])
    assert_same_quality(model, expected)
    assert (model.vectors.counts == expected.vectors.counts).all()
    assert (model.vectors["3"] == old.vectors["3"]).all()


def test_callback_can_read_modify_and_stop(client, path):
    margins = []

    def callback(epoch, model):
        margins.append(compute_topic_margin(model.vectors))
        if epoch == 1:
            model.vectors.matrix = model.vectors.matrix.copy()
            model.vectors.matrix[model.vectors.index["3"]] = 0.125
        return epoch == 2

    initial = fv.Vectors(["3"], np.full((1, 12), 0.25))
    options = {"initial": initial, "frozen": ["3"], "callback": callback}
    model = fv.train_word2vec(path, client=client, **options, **SETTINGS)
    assert len(model.losses) == len(margins) == 2 and min(margins) > 0.3
    assert (model.vectors["3"] == 0.125).all()


@pytest.mark.parametrize("starts_remote", [True, False])
def test_checkpoint_moves_between_cluster_and_machine(client, path, tmp_path, starts_remote):
    first, second = (client, None) if starts_remote else (None, client)
    options = SETTINGS | {"checkpoint": tmp_path / "run.fv"}
    stopped = fv.train_word2vec(path, client=first, callback=lambda e, _: e == 3, **options)
    assert (fv.load_vectors(tmp_path / "run.fv").matrix == stopped.vectors.matrix).all()
    model = fv.train_word2vec(path, client=second, **options)
    assert model.losses[:3] == stopped.losses
    assert_same_quality(model, fv.train_word2vec(path, **SETTINGS))


def test_resume_within_an_epoch(client, path, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_SAVE_TOKENS", 45_000)
    run_rounds, rounds, calls = cluster.ClusterTrainer.run, [], itertools.count()

    def interrupt_fourth_call(trainer, tasks, advance):
        if next(calls) == 3:
            raise KeyboardInterrupt
        rounds.extend(tasks["start"])
        return run_rounds(trainer, tasks, advance)

    monkeypatch.setattr(cluster.ClusterTrainer, "run", interrupt_fourth_call)
    options = SETTINGS | {"checkpoint": tmp_path / "run.fv"}
    with pytest.raises(KeyboardInterrupt):
        fv.train_word2vec(path, client=client, **options)
    with pytest.raises(fv.InputError, match="within an epoch on a cluster"):
        fv.train_word2vec(path, **options)
    np.savetxt(tmp_path / "reversed.txt", generate_topic_walks(80_000)[::-1], "%d")
    with pytest.raises(fv.InputError, match="another corpus"):
        fv.train_word2vec(tmp_path / "reversed.txt", client=client, **options)
    monkeypatch.setattr(shards, "MAX_SHARD_BYTES", 1 << 20)
    model = fv.train_word2vec(path, client=client, **options)
    assert np.bincount(rounds).tolist() == [4] * 10
    assert_same_quality(model, fv.train_word2vec(path, **SETTINGS))


def exit_on_call(method_name, call_number):
    """Make this worker's process exit at a call of a method of its replica."""
    method, calls = getattr(WorkerReplica, method_name), itertools.count(1)

    def call_or_exit(*arguments):
        return os._exit(1) if next(calls) == call_number else method(*arguments)

    setattr(WorkerReplica, method_name, call_or_exit)


def record_rounds():
    """Make this worker list the learning rate of each round that it trains."""
    method = vars(WorkerReplica).get("unrecorded", WorkerReplica.train_round)
    WorkerReplica.unrecorded, WorkerReplica.rates = method, []
    WorkerReplica.train_round = lambda r, task: r.rates.append(task["rate"]) or method(r, task)


@pytest.mark.parametrize(
    ("method_name", "call_number"),
    [("add_segment", 1), ("train_round", 15), ("apply_merges", 3), ("read_rows", 2)],
)
def test_killed_worker_costs_at_most_a_round(client, path, method_name, call_number):
    killed_worker, other_worker = sorted(client.nthreads())
    client.run(exit_on_call, method_name, call_number, workers=[killed_worker])
    client.run(record_rounds, workers=[other_worker])
    with pytest.warns(fv.FastvecWarning, match="training continues"):
        model = fv.train_word2vec(path, client=client, **SETTINGS)
    assert killed_worker not in client.nthreads()
    rates = client.run(lambda: WorkerReplica.rates, workers=[other_worker])[other_worker]
    assert len(set(rates)) == 40 and len(rates) <= 41
    assert_same_quality(model, fv.train_word2vec(path, **SETTINGS))


def test_losing_every_worker_repeats_the_epoch(client, path):
    client.run(exit_on_call, "train_round", 15)
    with pytest.warns(fv.FastvecWarning):
        model = fv.train_word2vec(path, client=client, **SETTINGS)
    assert_same_quality(model, fv.train_word2vec(path, **SETTINGS))


def test_repeated_failures_raise(client, path, monkeypatch):
    def fail_to_connect(*arguments):
        raise cluster.WorkerLostError("the connection is refused")

    monkeypatch.setattr(cluster.WorkerGroup, "call_collective", fail_to_connect)
    with (
        pytest.warns(fv.FastvecWarning),
        pytest.raises(fv.FastvecError, match=r"failed 4 times.*connection is refused"),
    ):
        fv.train_word2vec(path, client=client, **SETTINGS)


def test_concurrent_runs_share_the_workers(client, path):
    corpus, expected = fv.Corpus(path, client=client), fv.train_word2vec(path, **SETTINGS)
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(fv.train_word2vec, corpus, client=client, **SETTINGS) for _ in range(3)]
    for run in runs:
        assert_same_quality(run.result(), expected)


def test_tiny_corpus_trains(client, tmp_path):
    (path := tmp_path / "tiny.txt").write_text("a b")
    model = fv.train_word2vec(path, client=client, min_count=1, **SETTINGS)
    assert model.context_vectors.matrix.all() and np.isfinite(model.losses).all()
    path.write_text("a\nb")
    with pytest.raises(fv.InputError, match="no sentence has two words"):
        fv.train_word2vec(path, client=client, min_count=1)


def test_divergence_raises(client, path):
    with pytest.raises(fv.TrainingError, match="diverged"):
        fv.train_word2vec(path, client=client, learning_rate=10_000, **SETTINGS)


def test_reject_deterministic_and_local_corpus(client, path, capsys):
    with pytest.raises(fv.InputError, match=r"deterministic=True .* cannot apply on a cluster"):
        fv.train_word2vec(path, client=client, deterministic=True)
    flags = ["--deterministic", "--scheduler", client.scheduler.address]
    assert main(["train", path, "-o", f"{path}.fv", *flags]) == 1
    assert "cannot apply on a cluster" in capsys.readouterr().err
    with pytest.raises(fv.InputError, match="not on that cluster"):
        fv.train_word2vec(fv.Corpus(path), client=client)


@pytest.mark.parametrize("flag", ["--algorithm=skipgram", "--algorithm=cbow", "--hierarchical"])
def test_train_command(client, path, tmp_path, monkeypatch, flag):
    monkeypatch.chdir(tmp_path)
    command = ["train", path, flag, "--dim=12", "--epochs=4", "--sample=0"]
    remote = ["--scheduler", client.scheduler.address, "--checkpoint=run.fv"]
    assert main([*command, "-o", "remote.fv", *remote]) == main([*command, "-o", "local.fv"]) == 0
    assert_same_quality(fv.load_model("remote.fv"), fv.load_model("local.fv"))
    assert fv.load_model("run.fv").losses == fv.load_model("remote.fv").losses
