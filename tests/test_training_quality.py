"""Data whose neighboring tokens are alike, on which shared negatives can lose quality.

Each bound is a little below what gensim 4.4 scores with the same settings.
"""

from contextlib import suppress

import numpy as np
import pytest

import fastvec as fv

TOPIC_COUNT = 10


def draw_topic_rows(word_count, shape, zipf_exponent=0):
    """Return rows in which 70% of the tokens are from the row's topic: word % TOPIC_COUNT."""
    random, ranks = np.random.default_rng(7), np.arange(word_count // TOPIC_COUNT)
    topics = random.integers(TOPIC_COUNT, size=shape)
    topics = np.where(random.random(shape) < 0.7, random.permutation(topics[:, :1]), topics)
    weights = (1.0 + ranks) ** -zipf_exponent
    return TOPIC_COUNT * random.choice(ranks, shape, p=weights / weights.sum()) + topics


def draw_event_logs(word_count):
    """Return topic rows in which each token is repeated 15 times on average."""
    rows = draw_topic_rows(word_count, (500, 15))
    lengths = np.random.default_rng(8).geometric(1 / 15, rows.shape)
    return list(map(np.repeat, rows, lengths, strict=True))


def draw_tree_walks():
    """Return five walks of 40 steps from each node of a binary tree, numbered 1..511."""
    random = np.random.default_rng(9)
    steps = [np.concatenate([random.permutation(511) + 1 for _ in range(5)])]
    while len(steps) < 40:
        nodes = steps[-1]
        move = random.integers(np.where(nodes == 1, 1, 0), np.where(nodes < 256, 3, 1))
        steps.append(np.where(move == 0, nodes // 2, 2 * nodes + move - 1))
    return np.stack(steps, axis=1)


def compute_r_precision(vectors, labels=None):
    """Return the fraction of a word's R nearest words that have its label, where R others do."""
    labels = labels or {word: word % TOPIC_COUNT for word in vectors.words}
    units, values = vectors.unit_vectors(list(labels)), np.array(list(labels.values()))
    precisions = []
    for value, order in zip(values, np.argsort(-units @ units.T, axis=1), strict=True):
        precisions.append(np.mean(values[order[1 : np.sum(values == value)]] == value))
    return np.mean(precisions)


def get_max_norm(model):
    return np.linalg.norm(model.vectors.matrix, axis=1).max()


RUN_CASES = [
    (500, {"window": 20, "epochs": 2}, 0.45),
    (100, {"window": 10, "sample": 0}, 0.72),
    (100, {"learning_rate": 0.1}, 0.8),
    (100, {"hierarchical": True, "negative": 0}, 0.5),
]
each_executor = pytest.mark.parametrize(
    "executor", [{"threads": 1}, {"deterministic": True}], ids=str
)


@each_executor
@pytest.mark.parametrize(("word_count", "options", "min_precision"), RUN_CASES, ids=str)
def test_token_runs_are_embedded_by_topic(word_count, options, min_precision, executor):
    model = fv.train_word2vec(draw_event_logs(word_count), **options, **executor)
    assert compute_r_precision(model.vectors) > min_precision
    assert get_max_norm(model) < 10


@each_executor
def test_tree_walks_are_embedded_by_subtree(executor):
    subtrees = {node: node >> (node.bit_length() - 5) for node in range(16, 512)}
    vectors = fv.train_word2vec(draw_tree_walks(), **executor).vectors
    assert compute_r_precision(vectors, subtrees) > 0.77


@pytest.mark.parametrize("zipf_exponent", [1.5, 3])
@pytest.mark.parametrize(
    "options",
    [{}, {"window": 7, "negative": 15}, {"window": 15}, {"window": 10, "learning_rate": 0.1}],
    ids=str,
)
def test_shared_negatives_match_own_negatives_on_skewed_text(zipf_exponent, options):
    random = np.random.default_rng(0)
    walks = random.integers(5, size=(1000, 1)) * 20 + random.zipf(zipf_exponent, (1000, 40)) % 20
    shared, own = (
        fv.train_word2vec(walks, dim=16, sample=0, threads=1, share_negatives=share, **options)
        for share in (True, False)
    )
    assert shared.losses[-1] < 1.25 * own.losses[-1]
    assert abs(shared.vectors.matrix).max() < 2 * abs(own.vectors.matrix).max()


@pytest.mark.parametrize("learning_rate", [0.2, 0.25])
def test_zipf_text_converges_at_a_high_rate(learning_rate):
    rows = draw_topic_rows(20_000, (5000, 60), zipf_exponent=1)
    model = fv.train_word2vec(rows, learning_rate=learning_rate, epochs=1, threads=1)
    assert model.losses[-1] < 0.75 * 6 * np.log(2) and get_max_norm(model) < 10


def test_sgns_from_counts_never_returns_a_diverged_model():
    rows = draw_topic_rows(500, (3000, 50), zipf_exponent=1)
    rows[
        np.arange(50) > np.random.default_rng(1).integers(2, 15, (3000, 1))
    ] = -1  # a padding token
    with suppress(fv.TrainingError):
        model = fv.train_word2vec(fv.count_pairs(rows), learning_rate=0.25, sample=0, epochs=1)
        assert get_max_norm(model) < 100


@pytest.mark.parametrize(("word_count", "negative"), [(1, 5), (2, 5), (1, 25), (3, 25), (10, 25)])
@pytest.mark.parametrize("train", [fv.train_word2vec, fv.train_fasttext, fv.train_doc2vec])
def test_tiny_vocabularies_converge_at_the_default_rate(train, negative, word_count):
    rows = np.random.default_rng(0).integers(word_count, size=(20, 40)).astype(str).tolist()
    model = train(rows, negative=negative, sample=0, threads=1)
    assert model.losses[-1] < 0.8 * (1 + negative) * np.log(2)


@pytest.mark.parametrize("algorithm", ["skipgram", "cbow"])
@pytest.mark.parametrize("stem", ["word", "internationalization"])
def test_two_words_that_share_ngrams_do_not_oscillate(stem, algorithm):
    for seed in range(3):
        rows = np.random.default_rng(seed).choice([f"{stem}0", f"{stem}1"], (60, 30)).tolist()
        model = fv.train_fasttext(rows, algorithm=algorithm, negative=25, sample=0, threads=1)
        assert max(model.losses[1:]) < 0.5 * 26 * np.log(2)
