import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import fastvec as fv
from fastvec.sklearn import EmbeddingVectorizer

LABELS = np.arange(240) % 3
RANDOM = np.random.default_rng(0)
# GloVe fits only pairs that occur, so it needs some off-topic words to separate the topics.
TOPICS = (LABELS[:, None] + (RANDOM.random((240, 16)) < 0.1)) % 3
TEXTS = [
    " ".join(f"The Topic{topic}word{RANDOM.integers(8)}," for topic in topics) for topics in TOPICS
]


def make_vectorizer(**parameters):
    return EmbeddingVectorizer(**{"dim": 8, "epochs": 30, "threads": 1} | parameters)


@pytest.mark.parametrize(
    "algorithm", ["skipgram", "cbow", "fasttext", "dbow", "dm", "glove", "svd"]
)
def test_every_algorithm_classifies_held_out_texts(algorithm):
    pipeline = make_pipeline(make_vectorizer(algorithm=algorithm, epochs=None), RidgeClassifier())
    assert pipeline.fit(TEXTS[:180], LABELS[:180]).score(TEXTS[180:], LABELS[180:]) > 0.9


@pytest.mark.parametrize(
    "name",
    [
        "check_estimator_cloneable",
        "check_estimator_repr",
        "check_estimator_tags_renamed",
        "check_valid_tag_types",
        "check_no_attributes_set_in_init",
        "check_do_not_raise_errors_in_init_or_set_params",
        "check_parameters_default_constructible",
        "check_mixin_order",
        "check_get_params_invariance",
        "check_set_params",
        "check_transformers_unfitted",
    ],
)
def test_estimator_check_without_numeric_input(name):
    getattr(estimator_checks, name)("EmbeddingVectorizer", EmbeddingVectorizer())


def test_transform_is_consistent_across_fits_subsets_and_pickles():
    vectorizer = make_vectorizer()
    parameters, features = vectorizer.get_params(), vectorizer.fit_transform(iter(TEXTS))
    assert vectorizer.get_params() == parameters
    assert (features.shape, features.dtype) == ((240, 8), np.float32)
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, atol=1e-6)
    np.testing.assert_array_equal(clone(vectorizer).fit(TEXTS).transform(TEXTS), features)
    restored = pickle.loads(pickle.dumps(vectorizer))
    np.testing.assert_array_equal(restored.transform(TEXTS[::-7]), features[::-7])
    with pytest.raises(NotFittedError):
        clone(vectorizer).transform(TEXTS)


def test_grid_search_runs_in_several_processes():
    pipeline = make_pipeline(make_vectorizer(), RidgeClassifier())
    grid = {"embeddingvectorizer__min_count": [1, 500]}  # 500 keeps only "the"
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2).fit(TEXTS, LABELS)
    assert search.best_params_ == {"embeddingvectorizer__min_count": 1}
    assert search.best_score_ > 0.9


def test_pandas_output_keeps_index_and_missing_rows():
    vectorizer = make_vectorizer(dim=2).set_output(transform="pandas")
    frame = vectorizer.fit_transform(pd.Series([None, *TEXTS], index=range(5, 246)))
    assert frame.columns.tolist() == ["embeddingvectorizer0", "embeddingvectorizer1"]
    assert frame.index[~frame.any(axis=1)].tolist() == [5]


def test_given_vectors_are_not_modified_and_counts_come_from_fit(tmp_path):
    vectors = fv.Vectors(["cat", "dog"], np.eye(2))
    vectors.save(tmp_path / "vectors.txt")
    for source in (vectors, tmp_path / "vectors.txt"):
        vectorizer = EmbeddingVectorizer(source, normalize=False).fit(["Cat, cat, cat; DOG."])
        expected = [[1e-3 / 0.751 / 2, 1e-3 / 0.251 / 2]]
        np.testing.assert_allclose(vectorizer.transform(["cat dog!"]), expected, rtol=1e-5)
    assert vectors.counts is vectors.tokenization is None


def test_token_lists_are_not_normalized():
    assert set(make_vectorizer().fit([["C++", "A-1"]] * 50).vectors_) == {"C++", "A-1"}


def test_defaults_fit_a_few_short_texts():
    features = EmbeddingVectorizer().fit_transform(["Good film.", "Bad film."])
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), [1, 1], atol=1e-6)


@pytest.mark.parametrize(
    ("parameters", "documents", "message"),
    [
        ({}, "one text", "not one string"),
        ({}, pd.DataFrame({"text": TEXTS}), "one of its columns"),
        ({"algorithm": "bert"}, TEXTS, "algorithm"),
        ({"weighting": "idf"}, TEXTS, "weighting"),
        ({"dim": 0}, TEXTS, "dim"),
        ({"options": {"vector_size": 5}}, TEXTS, "did you mean dim"),
        ({"vectors": fv.Vectors(["cat"], [[1]])}, TEXTS, "no token"),
    ],
)
def test_invalid_input_is_rejected_in_fit(parameters, documents, message):
    with pytest.raises(fv.InputError, match=message):
        make_vectorizer(**parameters).fit(documents)
