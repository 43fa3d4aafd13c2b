"""Every planner trains each pair, tree node, subword row and tag exactly once."""

from dataclasses import dataclass, replace
from itertools import product
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import fastvec as fv
from fastvec.config import Doc2VecConfig, Word2VecConfig
from fastvec.kernels.huffman import build_huffman_links
from fastvec.kernels.sampling import compute_noise_probabilities
from fastvec.runtime.resources import Resources
from fastvec.train.sgd import buffers, tuning
from fastvec.train.sgd.problem import NO_LISTS, Problem, RowLists
from fastvec.train.sgd.trainer import Trainer
from fastvec.train.weights import Weights
from tests.training import copy_matrix, get_tree_path, guard_allocations, parallelize_short_runs

pytestmark = pytest.mark.kernel

RATE = 2.0**-48  # so small that every score stays zero, and every error one half
EXTRA_ROWS = 9  # of subwords, and of tags


@dataclass
class Case:
    """A training problem. Input rows are words, subwords, then tags; targets words, then nodes."""

    corpus: fv.Corpus
    config: Word2VecConfig
    subwords: list | None = None
    tags: list | None = None
    contiguous: bool = False
    is_large: bool = False  # plan it as a large text would be
    counts: np.ndarray | None = None  # by default every negative is word 0

    def __post_init__(self):
        self.word_count = len(self.corpus.vocab)
        self.tree = build_huffman_links(self.corpus.vocab.counts)
        self.shape = self.word_count + 2 * EXTRA_ROWS, 2 * self.word_count
        if self.counts is None:
            self.counts = np.eye(1, self.word_count, dtype=int)[0] * self.corpus.vocab.counts[0]


def create_config(config_type=Word2VecConfig, **options):
    defaults = {"sample": 0, "dynamic_window": False, "epochs": 1}
    return config_type(**defaults | options, learning_rate=RATE, final_learning_rate=RATE)


def assume_text_size(is_large):
    limits = {"_MIN_SHARED_WORDS": 0, "_MAX_REPETITION": np.inf, "_MAX_SHARED_RATE": np.inf}
    return patch.multiple(tuning, _MIN_SHARED_TOKENS=0 if is_large else np.inf, **limits)


def as_row_lists(lists, offset=0):
    if lists is None:
        return NO_LISTS
    rows = np.array([offset + row for own in lists for row in own], int)
    return RowLists(np.cumsum([0, *map(len, lists)]), rows)


def measure_updates(case, side, epochs=1):
    """Return how often each input row meets each target, with its sign, and the example count.

    The rows of `side` start at zero and the others as an identity matrix, which they then sum.
    """
    (input_count, target_count), words = case.shape, case.word_count
    dim = target_count if side == "inputs" else input_count
    initial = np.eye(input_count, dim) * (side != "inputs"), np.eye(target_count, dim)
    initial = initial[0], initial[1] * (side != "targets")
    parts = [*np.split(initial[0], [words + EXTRA_ROWS]), *np.split(initial[1], [words])]
    config, total = replace(case.config, dim=dim), np.zeros(case.shape)
    with guard_allocations(), assume_text_size(case.is_large):
        inputs, documents, outputs, nodes = matrices = [
            copy_matrix(part, case.contiguous) for part in parts
        ]
        weights = Weights(inputs, outputs, nodes, case.tree, documents)
        lists = {"subwords": as_row_lists(case.subwords, words), "tags": as_row_lists(case.tags)}
        trainer = Trainer(case.corpus, case.counts, config, weights, Resources(threads=1), **lists)
        rates = np.asarray(trainer.compiled.job.objective.matrices.rates)
        rates = np.split(rates, np.cumsum([len(inputs), len(outputs), len(nodes)]))
        for epoch in range(epochs):
            for matrix, part in zip(matrices, parts, strict=True):
                matrix[:] = part
            _, example_count = trainer.run(trainer.create_tasks(epoch))
            if side == "inputs":
                total += np.vstack([inputs / rates[0][:, None], documents / rates[3][:, None]])
            else:
                total += np.vstack([outputs / rates[1][:, None], nodes / rates[2][:, None]]).T
    return total * 2 / RATE / epochs, example_count


def compute_expected_updates(case):
    """Return what `measure_updates` should for each side, and the example count."""
    config, words = case.config, case.word_count
    sources, targets = np.eye(words, case.shape[0]), np.zeros((words, case.shape[1]))
    for word in range(words):
        np.add.at(sources[word, words:], case.subwords[word] if case.subwords else [], 1)
        targets[word, word] += config.negative > 0
        targets[word, 0] -= config.negative
        for node, side in get_tree_path(case.tree, word) if config.hierarchical else ():
            targets[word, words + node] = 1 - 2 * side
    expected, example_count = {"inputs": 0, "targets": 0}, 0

    def add_inputs(rows, predicted, is_mean):
        """A mean gives each row the whole gradient, and a sum divides the gradient."""
        divided = rows / np.maximum(rows.sum(1, keepdims=True), 1)
        expected["inputs"] += (rows if is_mean else divided).T @ predicted
        expected["targets"] += (divided if is_mean else rows).T @ predicted

    for index, sentence in zip(case.corpus.sentence_indices, case.corpus.sentences(), strict=True):
        ids, tags = case.corpus.vocab.get_indices(sentence), np.zeros(case.shape[0])
        tags[words + EXTRA_ROWS :][case.tags[index] if case.tags else []] = 1
        distances = abs(np.subtract.outer(*[np.arange(len(ids))] * 2))
        band = ((distances > 0) & (distances <= config.window)).astype(float)
        if config.algorithm in ("cbow", "dm"):
            add_inputs(rows := band @ sources[ids] + tags, targets[ids], config.cbow_mean)
            example_count += rows.any(axis=1).sum()
            continue
        if config.algorithm == "dbow":
            add_inputs(np.diag(tags), np.tile(targets[ids].sum(0), (len(tags), 1)), True)
            example_count += tags.sum() * len(ids)
        if config.algorithm == "skipgram" or config.train_words:
            add_inputs(sources[ids], band @ targets[ids], True)
            example_count += band.sum()
    return expected, example_count


def assert_updates_match(case):
    expected, expected_count = compute_expected_updates(case)
    for side, updates in expected.items():
        actual, example_count = measure_updates(case, side)
        assert example_count == expected_count
        tolerance = 1e-3 + 1e-6 * abs(updates).max()
        np.testing.assert_allclose(actual[:, 1:], updates[:, 1:], rtol=1e-3, atol=tolerance)
        # Word 0 is every negative, so its float32 sums have the most terms.
        np.testing.assert_allclose(actual[:, 0], updates[:, 0], rtol=1e-2, atol=tolerance)


def create_corpus(lengths, word_count=30):
    random = np.random.default_rng(sum(lengths))
    return fv.Corpus([random.integers(word_count, size=n) for n in [2, *lengths]], min_count=1)


def draw_lists(count, seed, replace=False):
    """Return lists of up to four extra rows, of which the first is not empty."""
    random = np.random.default_rng(seed)
    lengths = [1, *random.integers(5, size=count - 1)]
    return [random.choice(EXTRA_ROWS, length, replace).tolist() for length in lengths]


# The long sentences cross batch borders, or end exactly on one.
LENGTHS = st.lists(
    st.integers(0, 12) | st.sampled_from([1020, 1021, 1022, 1100]), min_size=1, max_size=4
)
WINDOWS = st.integers(1, 25) | st.sampled_from([40, 150])
LOSSES = st.one_of(
    st.fixed_dictionaries(
        {
            "negative": st.integers(1, 20),
            "share_negatives": st.booleans(),
            "hierarchical": st.booleans(),
        }
    ),
    st.just({"negative": 0, "hierarchical": True}),
)
COMMON = {
    "lengths": LENGTHS,
    "loss": LOSSES,
    "contiguous": st.booleans(),
    "is_large": st.booleans(),
}


@pytest.mark.parametrize("has_subwords", [False, True])
@pytest.mark.parametrize(
    ("algorithm", "cbow_mean"), [("skipgram", False), ("cbow", True), ("cbow", False)]
)
@settings(max_examples=20)
@given(window=WINDOWS, **COMMON)
def test_word_planners_train_each_pair_once(
    algorithm, cbow_mean, has_subwords, lengths, window, loss, contiguous, is_large
):
    corpus = create_corpus(lengths)
    config = create_config(algorithm=algorithm, cbow_mean=cbow_mean, window=window, **loss)
    if algorithm == "skipgram":
        is_large &= not config.share_negatives  # or centers are sampled, as tested below
    subwords = draw_lists(len(corpus.vocab), window, replace=True) if has_subwords else None
    assert_updates_match(Case(corpus, config, subwords, contiguous=contiguous, is_large=is_large))


@pytest.mark.parametrize(
    "mode",
    [{}, {"train_words": True}, {"algorithm": "dm"}, {"algorithm": "dm", "cbow_mean": False}],
    ids=str,
)
@settings(max_examples=20)
@given(window=st.just(0) | WINDOWS, **COMMON)
def test_document_planners_train_each_tag_once(mode, lengths, window, loss, contiguous, is_large):
    corpus = create_corpus(lengths)
    config = create_config(Doc2VecConfig, window=window, **mode, **loss)
    tags = draw_lists(corpus.sentences_read, window)
    assert_updates_match(Case(corpus, config, tags=tags, contiguous=contiguous, is_large=is_large))


@pytest.mark.parametrize("algorithm", ["dbow", "dm"])
@pytest.mark.parametrize("window", [2, 30])
def test_short_documents_keep_their_tags_across_batches(algorithm, window):
    corpus = create_corpus(np.random.default_rng(0).integers(5, size=1200))
    config = create_config(Doc2VecConfig, algorithm=algorithm, window=window)
    assert_updates_match(Case(corpus, config, tags=draw_lists(corpus.sentences_read, 0)))


@pytest.mark.parametrize("algorithm", ["skipgram", "cbow"])
def test_deep_trees_train_each_node_once(algorithm):
    config = create_config(algorithm=algorithm, window=12, hierarchical=True, negative=0)
    assert_updates_match(Case(create_corpus([1500, 7], word_count=400), config))


@pytest.mark.parametrize("cbow_mean", [True, False])
def test_prefix_sums_equal_direct_lists(cbow_mean, monkeypatch):
    case = Case(create_corpus([1100, 1, 40]), create_config(algorithm="cbow", cbow_mean=cbow_mean))
    results = []
    for uses_prefix_sums in (False, True):
        monkeypatch.setattr(Problem, "uses_prefix_sums", uses_prefix_sums)
        results.append([measure_updates(case, side)[0].ravel() for side in ("inputs", "targets")])
    np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize(("window", "tolerance"), [(4, 0.004), (25, 0.006)])
@pytest.mark.parametrize("share_negatives", [True, False])
def test_dynamic_windows_and_negatives_match_the_expected_counts(
    share_negatives, window, tolerance
):
    corpus = fv.Corpus(np.random.default_rng(0).zipf(1.5, (800, 50)) % 6)
    options = {"window": window, "negative": 2, "share_negatives": share_negatives}
    case = Case(corpus, create_config(dynamic_window=True, **options), counts=corpus.vocab.counts)
    actual = measure_updates(case, "targets", epochs=75)[0][:6, :6]
    counts = fv.count_pairs(corpus, window=window, weighting="dynamic").matrix.toarray()
    noise = compute_noise_probabilities(corpus.vocab.counts, 0.75)
    expected = counts - 2 * np.outer(counts.sum(1), noise)
    assert abs(actual - expected).max() < tolerance * counts.sum(1).max()


def test_sampled_centers_and_negatives_match_the_expected_counts():
    corpus = fv.Corpus(np.random.default_rng(0).zipf(1.5, (400, 50)) % 40)
    config, counts = create_config(window=3, negative=5), corpus.vocab.counts
    case = Case(corpus, config, is_large=True, counts=counts)
    actual, example_count = measure_updates(case, "targets", epochs=150)
    pairs = fv.count_pairs(corpus, window=3).matrix.toarray()
    assert example_count != pairs.sum()  # so centers were sampled
    assert example_count == pytest.approx(pairs.sum(), rel=0.03)
    expected = pairs - 5 * np.outer(pairs.sum(1), compute_noise_probabilities(counts, 0.75))
    errors = (actual[:40, :40] - expected) / pairs.sum(1, keepdims=True)
    assert abs(errors).max() < 0.03 and abs(errors.sum(1)).max() < 0.03


def test_subsampling_keeps_the_same_tokens_as_counting():
    corpus = fv.Corpus(np.random.default_rng(0).zipf(1.5, (3, 5000)) % 50)
    case = Case(corpus, create_config(window=7, sample=1e-3, seed=5), counts=corpus.vocab.counts)
    expected = fv.count_pairs(corpus, window=7, sample=1e-3, seed=5).total
    assert measure_updates(case, "targets")[1] == expected


@pytest.mark.parametrize("dim", [4, 17, 40, 64, 70, 100, 129])
def test_cbow_gives_each_input_the_undivided_gradient(dim):
    """At this rate the order of the three centers has no measurable effect."""
    corpus, rate = fv.Corpus([["a", "b", "c"]], min_count=1), 1e-3
    config = create_config(algorithm="cbow", dim=dim, window=2, negative=1)
    config = replace(config, learning_rate=rate)
    words, contexts = np.random.default_rng(0).normal(0, dim**-0.25, (2, 3, dim))
    weights = Weights(copy_matrix(words), copy_matrix(contexts))
    trainer = Trainer(corpus, np.array([1, 0, 0]), config, weights, Resources(threads=1))
    trainer.compiled.job.objective.matrices.rates[:] = 1
    trainer.run(trainer.create_tasks(0))
    others = 1 - np.eye(3)
    scores = others @ words / 2 @ contexts.T
    gradients = expit(-np.diag(scores))[:, None] * contexts - expit(scores[:, :1]) * contexts[0]
    np.testing.assert_allclose(weights.input, words + rate * others @ gradients, atol=1e-5)


def create_zipf_text(word_count, lengths):
    random = np.random.default_rng(0)
    return [[f"w{word}" for word in random.zipf(1.2, length) % word_count] for length in lengths]


TEXT = create_zipf_text(300, [1500, 1, 0, 2, 30, 700])
LONG_WORDS = [["a" * 5000, "é" * 900, "b"] * 8, ["b", "c"]]
MANY_TAGS = [range(3000), [], [1], range(2000, 6000), 5, [7, 7]]
MODES = {
    "skipgram": (fv.train_word2vec, {}),
    "cbow": (fv.train_word2vec, {"algorithm": "cbow"}),
    "subword skipgram": (fv.train_fasttext, {}),
    "subword cbow": (fv.train_fasttext, {"algorithm": "cbow"}),
    "dbow": (fv.train_doc2vec, {"train_words": True}),
    "dm": (fv.train_doc2vec, {"algorithm": "dm"}),
}
EXTREMES = {
    "wide window": (TEXT[2:], {"window": 100_000, "hierarchical": True}),
    "wide fixed window": (TEXT, {"window": 300, "dynamic_window": False}),
    "widest direct window": (TEXT, {"window": 16, "dynamic_window": False, "hierarchical": True}),
    "many shared negatives": (TEXT[1:5], {"negative": 10_000}),
    "many own negatives": (TEXT[1:5], {"negative": 10_000, "share_negatives": False}),
    "dim 1": (TEXT, {"dim": 1}),
    "dim 2000": (TEXT, {"dim": 2000}),
    "long words": (LONG_WORDS, {}),
    "one word": ([["a"] * 40], {"hierarchical": True}),
    "one word, tree only": ([["a"] * 40], {"hierarchical": True, "negative": 0}),
    "two tokens": ([["a", "b"]], {}),
}


def train_between_guards(train, text, **options):
    """Train for two epochs with every buffer between guard values, and check the model."""
    defaults = {"dim": 5, "epochs": 2, "sample": 0, "min_count": 1, "learning_rate": 1e-6}
    with guard_allocations():
        model = train(text, **defaults | options)
        if model.document_vectors is not None:
            assert np.isfinite(model.infer_vectors(text, epochs=1)).all()
    assert np.isfinite([*model.losses, model.combined_vectors.matrix.sum()]).all()
    return model


def test_prefetch_list_has_an_entry_for_each_negative():
    """The step reads that many, and guard values cannot detect a read."""
    shape = tuning.create_block_shape(5, 8, 64_000)
    assert len(buffers.allocate_plan(shape, 1, 1).prefetch_rows) > shape.shared_count


@pytest.mark.parametrize("extreme", EXTREMES)
@pytest.mark.parametrize("mode", MODES)
def test_extreme_settings_stay_inside_their_buffers(mode, extreme):
    (train, options), (text, changes) = MODES[mode], EXTREMES[extreme]
    for deterministic, is_large in product([False, True], repeat=2):
        with assume_text_size(is_large):
            train_between_guards(train, text, deterministic=deterministic, **options, **changes)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("mode", [{}, {"algorithm": "dm"}, {"algorithm": "dm", "window": 30}])
def test_thousands_of_tags_stay_inside_their_buffers(mode, deterministic):
    text = [sentence[:100] for sentence in TEXT]
    options = {"tags": MANY_TAGS, "deterministic": deterministic, **mode}
    assert len(train_between_guards(fv.train_doc2vec, text, **options).document_vectors) == 6000


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("mode", MODES)
def test_distinct_words_fill_the_private_copies(mode, deterministic):
    """No token repeats, so a task uses as many distinct rows as it can."""
    (train, options), text = MODES[mode], np.arange(36_000).astype(str).reshape(-1, 4).tolist()
    options = options | {"deterministic": deterministic, "hierarchical": True, "threads": 2}
    with parallelize_short_runs():
        train_between_guards(train, text, **options, window=1, epochs=1)
