"""Levy and Goldberg's theorem, the report's figures and the grid."""

import json

import numpy as np
import pytest

import fastvec as fv
from fastvec.analysis.levy_goldberg import equivalence, grid, score_matrices
from fastvec.cli import main
from fastvec.kernels.equivalence import apply_softplus
from tests.corpora import write_topic_corpus

WORDS = 16


@pytest.fixture(scope="module")
def corpus():
    """A Markov chain with uneven frequencies, whose PMI changes with the distance."""
    rng = np.random.default_rng(0)
    transitions = np.exp(2 * rng.normal(size=(WORDS, WORDS))) / np.arange(1, WORDS + 1) ** 0.7
    cumulative = (transitions / transitions.sum(1, keepdims=True)).cumsum(1)
    walks = [rng.integers(WORDS, size=2000)]
    while len(walks) < 50:
        walks.append((rng.random((2000, 1)) > cumulative[walks[-1], :-1]).sum(1))
    return fv.Corpus(np.stack(walks, axis=1))


def satisfies_theorem(corpus, k, share=True, **defect):
    """`defect` changes the training, but not the settings that the model reports."""
    options = {"dim": WORDS, "window": 3, "sample": 0, "learning_rate": 0.01, "threads": 1}
    model = fv.train_word2vec(
        corpus, negative=k, share_negatives=share, epochs=8, **options, **defect
    )
    settings = {**model.settings, "ns_exponent": 0.75, "dynamic_window": True}
    model = fv.Model(model.vectors, model.context_vectors, settings)
    report = fv.pmi_equivalence(model, corpus)
    return (
        report.correlation >= 0.98
        and 0.95 <= report.slope <= 1.05
        and abs(report.shift - np.log(k)) <= 0.1
    )


@pytest.mark.parametrize("share", [True, False])
@pytest.mark.parametrize("k", [1, 5, 15])
def test_sgns_factorizes_shifted_pmi(corpus, k, share):
    assert satisfies_theorem(corpus, k, share)


@pytest.mark.parametrize("defect", [{"ns_exponent": 0.375}, {"dynamic_window": False}])
def test_theorem_detects_wrong_noise_and_window_weights(corpus, defect):
    assert not satisfies_theorem(corpus, 5, **defect)


def assert_report_matches_dense(report, scores, counts, noise, k):
    is_observed, expected = counts > 0, k * np.outer(counts.sum(1), noise)
    is_frequent = counts >= 20
    with np.errstate(divide="ignore"):
        optimum = np.log(counts / expected)
        textbook = np.log(counts * counts.sum() / np.outer(counts.sum(1), counts.sum(0)) / k)
    band = (counts >= 5) & (counts < 20)
    for fit, x, y in [
        (report, optimum[is_frequent], scores[is_frequent]),
        (report.textbook, textbook[is_frequent], scores[is_frequent]),
        (report.bands[5], optimum[band], scores[band]),
    ]:
        expected_fit = (
            len(x),
            np.corrcoef(x, y)[0, 1],
            *np.polyfit(x, y, 1),
            np.mean((x - y) ** 2) ** 0.5,
        )
        actual_fit = fit.cells, fit.correlation, fit.slope, fit.intercept, fit.rmse
        assert actual_fit == pytest.approx(expected_fit, abs=1e-4)
    loss = (counts * np.logaddexp(0, -scores) + expected * np.logaddexp(0, scores)).sum()
    x = optimum[is_observed]
    optimal_loss = (
        counts[is_observed] * np.logaddexp(0, -x) + expected[is_observed] * np.logaddexp(0, x)
    ).sum()
    assert not is_observed.all()
    assert report.deviation == pytest.approx(loss / optimal_loss - 1, abs=1e-5)
    assert report.shift == pytest.approx(
        (optimum - scores)[is_frequent].mean() + np.log(k), abs=1e-4
    )


def compute_scores(model):
    return model.vectors.matrix.astype(float) @ model.context_vectors.matrix.T


def normalize_weights(weights):
    return weights / weights.sum()


@pytest.fixture(scope="module")
def small_corpus(corpus):
    return fv.Corpus(list(corpus.sentences())[:60])


def test_report_on_sgns_equals_dense_numpy(small_corpus):
    model = fv.train_word2vec(small_corpus, dim=19, window=2, negative=3, sample=0.02, epochs=30)
    counts = fv.count_pairs(small_corpus, window=2, weighting="dynamic", sample=0.02)
    report, noise = (
        fv.pmi_equivalence(model, small_corpus),
        normalize_weights(small_corpus.vocab.counts**0.75),
    )
    assert_report_matches_dense(report, compute_scores(model), counts.matrix.toarray(), noise, 3)
    assert fv.pmi_equivalence(model, counts).to_dict() == report.to_dict()

    sampled = fv.pmi_equivalence(model, small_corpus, exact=False)
    assert 0 < abs(sampled.deviation - report.deviation) < 4 * sampled.deviation_error < 0.01
    assert json.loads(report.to_json())["bands"]["1000"]["correlation"] is None
    assert f"{report.correlation:.3f}" in str(report)


def test_report_on_svd_and_sppmi_equals_dense_numpy(small_corpus):
    counts = fv.count_pairs(small_corpus, window=1)
    dense, model = counts.matrix.toarray(), fv.train_svd(counts, dim=5, shift=2)
    noise = normalize_weights(dense.sum(0) ** 0.75)
    assert_report_matches_dense(
        fv.pmi_equivalence(model, small_corpus), compute_scores(model), dense, noise, 2
    )
    matrix = fv.ppmi(counts, shift=2)
    report = fv.pmi_equivalence(matrix, counts, shift=2)
    assert_report_matches_dense(report, matrix.toarray(), dense, normalize_weights(dense.sum(0)), 2)


@pytest.mark.kernel
@pytest.mark.parametrize("dim", [1, 67, 150])
def test_report_over_several_tasks_and_tiles_equals_dense_numpy(dim, monkeypatch):
    monkeypatch.setattr(equivalence, "_TASK_ROWS", 30)
    monkeypatch.setattr(score_matrices, "_TILE_COLUMNS", 47)
    rng = np.random.default_rng(0)
    dense = rng.poisson(np.exp(2 * rng.normal(size=(160, 171))))
    counts = fv.PairCounts(dense, range(160), range(171))
    model, noise = fv.train_svd(counts, dim=dim), normalize_weights(dense.sum(0) ** 0.75)
    report = fv.pmi_equivalence(model, counts, threads=3)
    assert_report_matches_dense(report, compute_scores(model), dense, noise, 1)
    assert fv.pmi_equivalence(model, counts, threads=1) == report
    sampled = fv.pmi_equivalence(model, counts, exact=False)
    assert (sampled.slope, sampled.rmse) == pytest.approx((report.slope, report.rmse), abs=1e-5)

    textbook = dense * dense.sum() / np.outer(dense.sum(1), dense.sum(0))
    points = np.log(textbook[dense >= 20]), compute_scores(model)[dense >= 20]
    expected = np.histogram2d(*points, 160, [(-12, 12)] * 2)[0]
    assert np.abs(report.density - expected).sum() <= 2  # a point may round across an edge


@pytest.mark.kernel
@pytest.mark.parametrize("length", [0, 1, 16, 1003])
def test_softplus_matches_numpy_between_guard_values(length):
    values = np.linspace(-100, 100, length + 2, dtype=np.float32)
    expected = values.astype(float)
    expected[1:-1] = np.logaddexp(0, expected[1:-1])
    apply_softplus(values[1:-1])
    np.testing.assert_allclose(values, expected, rtol=1e-5, atol=1e-12)


def test_sgns_from_counts_reaches_its_own_optimum(corpus):
    counts = fv.count_pairs(corpus, window=2)
    report = fv.pmi_equivalence(fv.train_word2vec(counts, dim=WORDS, sample=0.01), counts)
    assert report.correlation > 0.98 and report.shift == pytest.approx(np.log(5), abs=0.1)


def test_text_is_tokenized_as_the_model_was(tmp_path):
    path = tmp_path / "text.txt"
    path.write_text("Hot tea, cold rain. Rare\n" + "Hot tea, cold rain.\n" * 30)
    model = fv.train_svd(path, dim=2, prose=True, window=1)
    expected = fv.pmi_equivalence(model, fv.count_pairs(path, prose=True, window=1))
    assert fv.pmi_equivalence(model, path).to_dict() == expected.to_dict()
    assert model.vectors.tokenization["prose"]


def test_reject_mismatched_source(corpus, small_corpus):
    model = fv.train_word2vec(small_corpus, dim=4)
    with pytest.raises(fv.InputError, match="not the corpus"):
        fv.pmi_equivalence(model, corpus)
    with pytest.raises(fv.InputError, match="weighting='dynamic'"):
        fv.pmi_equivalence(model, fv.count_pairs(small_corpus))
    with pytest.raises(fv.InputError, match="only SVD"):
        fv.pmi_equivalence(fv.train_word2vec(small_corpus, algorithm="cbow"), small_corpus)


def test_interrupted_grid_resumes(tmp_path, monkeypatch, capsys):
    pytest.importorskip("matplotlib")
    (tmp_path / "a|b.txt").write_text("0 1 9\n0 2 8\n0 30 1\n5 50 2\n0 absent 1\n")
    out, trained = tmp_path / "out", []
    command = [
        "equivalence",
        write_topic_corpus(tmp_path / "text"),
        "-o",
        str(out),
        "--negative",
        "1",
        "2",
    ]
    command += ["--dim", "4", "8", "--evaluate", str(tmp_path / "a|b.txt")]

    def train(corpus, **settings):
        trained.append((settings["negative"], settings["dim"]))
        if len(trained) == 3:
            raise KeyboardInterrupt
        return fv.train_word2vec(corpus, **settings)

    monkeypatch.setattr(grid, "train_word2vec", train)
    assert main(command) == 130
    assert main(command) == 0
    assert trained == [(1, 4), (1, 8), (2, 4), (2, 4), (2, 8)]
    tables = (out / "tables.md").read_text()
    assert "| k | SPPMI | SVD 4 | SVD 8 | SGNS 4 | SGNS 8 |" in tables and r"| a\|b |" in tables
    assert "| Task | Coverage |" in tables and r"| a\|b | 80.0% |" in tables
    assert len(json.loads((out / "results.json").read_text())["cells"]) == 10
    assert (out / "figure.png").read_bytes().startswith(b"\x89PNG")
    assert main([*command, "--window", "3"]) == 1
    assert "differs in window" in capsys.readouterr().err
