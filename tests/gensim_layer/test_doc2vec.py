"""Doc2Vec: its tags, its inference and its files."""

import copy
import pickle

import numpy as np
import pytest

import fastvec as fv
from fastvec.gensim import Doc2Vec, KeyedVectors, TaggedDocument, TaggedLineDocument

SETTINGS = {"vector_size": 12, "min_count": 1, "sample": 0, "workers": 1, "epochs": 20}


@pytest.fixture
def documents(text):
    return [TaggedDocument(tokens, [index, tokens[0][0]]) for index, tokens in enumerate(text)]


@pytest.fixture
def model(documents):
    return Doc2Vec(documents, dm=0, **SETTINGS)


@pytest.mark.parametrize(
    "options",
    [
        {"dm": 0, "window": 0},
        {"dm": 0, "dbow_words": 1},
        {},
        {"dm_mean": 0},
        {"hs": 1, "negative": 0},
    ],
)
def test_every_mode_separates_topics(text, options):
    # Separators keep a word's topic out of its context, so that DM needs the document's vector.
    text = [" , ".join(tokens).split() for tokens in text]
    documents = [TaggedDocument(tokens, [index]) for index, tokens in enumerate(text)]
    model = Doc2Vec(documents, **SETTINGS | {"window": 1} | options)
    for queries in (model.infer_vectors(text), range(200)):
        rankings = [model.dv.most_similar([query], topn=20) for query in queries]
        precision = np.mean([tag % 2 == i % 2 for i in range(200) for tag, _ in rankings[i]])
        assert precision > 0.99


def test_integer_tags_are_rows_and_string_tags_follow():
    documents = [
        TaggedDocument(["a", "b"], tags) for tags in (["x", 2], [np.int64(0)], ["y", "x"], [])
    ]
    model = Doc2Vec(documents, **SETTINGS)
    assert (model.dv.index_to_key, model.dv.key_to_index) == ([0, 1, 2, "x", "y"], {"x": 3, "y": 4})
    assert np.array_equal(model[[3, "y", "a"]], [model.dv["x"], model.dv.vectors[4], model.wv["a"]])
    with pytest.raises(KeyError):
        model.dv[5]


def test_file_lines_are_tagged_with_their_index(text, tmp_path):
    text[1] = []
    (path := tmp_path / "lines.txt").write_text("".join(" ".join(line) + "\n" for line in text))
    documents = list(TaggedLineDocument(path))
    assert documents == [(tokens, [index]) for index, tokens in enumerate(text)]
    expected = Doc2Vec(documents, **SETTINGS).dv.vectors
    assert np.array_equal(Doc2Vec(corpus_file=path, **SETTINGS).dv.vectors, expected)
    assert np.array_equal(Doc2Vec(TaggedLineDocument(path), **SETTINGS).dv.vectors, expected)


def test_inference_is_repeatable_and_matches_the_core(model, text, tmp_path):
    before, actual = model.syn1neg.copy(), model.infer_vectors([text[0], ["x"], text[1]])
    assert np.array_equal(actual[2], model.infer_vector(text[1])) and not actual[1].any()
    assert not np.array_equal(actual[2], model.infer_vector(text[1], epochs=2))
    assert np.array_equal(model.syn1neg, before)
    assert model.similarity_unseen_docs(text[0], text[2]) > model.similarity_unseen_docs(*text[:2])
    model.save(tmp_path / "model")
    native = fv.load_model(tmp_path / "model")
    assert np.array_equal(native.infer_vectors([text[1]], seed=1)[0], actual[2])
    assert np.array_equal(native.document_vectors["a"], model.dv["a"])


def test_update_adds_tags_and_unseen_tags_are_reported(model, text):
    before, documents = model.dv.vectors.copy(), [TaggedDocument(text[0], ["new"])] * 20
    with pytest.warns(fv.FastvecWarning, match="'new'") as warnings:
        model.train(documents, total_examples=20, epochs=1)
    assert str(warnings[-1].message) == "no training pairs remain among known words"
    model.build_vocab(documents, update=True)
    model.train(documents, total_examples=20, epochs=5)
    assert np.array_equal(model.dv.vectors[:-1], before)
    assert model.dv.similarity("new", "a") > model.dv.similarity("new", "b") + 0.3


def test_copies_continue_training_identically(model, documents, tmp_path):
    model.save(path := tmp_path / "model")
    copies = [Doc2Vec.load(path), Doc2Vec.load(path, mmap="r"), copy.deepcopy(model)]
    copies.append(pickle.loads(pickle.dumps(model)))
    for each in (model, *copies):
        each.train(documents, total_examples=200, epochs=1)
        assert np.array_equal(each.dv[[0, "b"]], model.dv[[0, "b"]])


def test_words_and_tags_export_to_one_file(model, tmp_path):
    model.save_word2vec_format(tmp_path / "v", doctag_vec=True, binary=True)
    table = KeyedVectors.load_word2vec_format(tmp_path / "v", binary=True)
    assert np.array_equal(table[["a0", "*dt_7", "*dt_b"]], model[["a0", 7, "b"]])
    model.dv.save(tmp_path / "dv")
    assert np.array_equal(KeyedVectors.load(tmp_path / "dv")[[7, "b"]], model.dv[[7, "b"]])


def test_invalid_arguments_raise(model):
    with pytest.raises(NotImplementedError, match="dm_concat"):
        Doc2Vec(dm_concat=1)
    with pytest.raises(TypeError, match=r"\['label'\]"):
        Doc2Vec([TaggedDocument(["a"], "label")])
    with pytest.raises(TypeError, match="list of tokens"):
        model.infer_vector("a0 a1")
