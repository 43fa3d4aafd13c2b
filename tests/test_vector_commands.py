"""The commands that read vectors."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import fastvec as fv
from fastvec.cli import main
from fastvec.gensim import Phrases
from tests.gensim_layer.record import RECORDED_DIRECTORY

WORDS = ["man", "king", "woman", "queen", "$x^$", 7]
MATRIX = [[1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 1, 1], [-1, 0, 0], [1, 0.1, 0]]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    vectors = fv.Vectors(WORDS, MATRIX)
    arrays = {"singular_values": np.array([3.0, 2, 1]), "rank_errors": np.array([0.6, 0.3, 0])}
    fv.Model(vectors, vectors, {}, [2.0, 1.0], arrays).save("m.fv")

    def run(command, status=0):
        assert main(command.split()) == status
        return capsys.readouterr()[status]

    return run


def test_similar_and_analogy(run):
    assert run("similar m.fv man 7 --topn 1") == "man\n  0.995  7\n7\n  0.995  man\n"
    assert json.loads(run("similar m.fv man --limit 2 --json")) == {
        "man": [{"word": "king", "score": pytest.approx(0.5**0.5)}]
    }
    assert run("analogy m.fv man king woman --topn 1").split()[1] == "queen"
    best = json.loads(run("analogy m.fv man king woman --method 3CosMul --json"))[0]
    assert best["word"] == "$x^$"  # the opposite of "man" divides by nearly zero
    assert "did you mean 'queen'?" in run("similar m.fv qeen", 1)


def test_argument_matches_any_unicode_form(run):
    fv.Vectors(["\u00e9", "o\u0308"], [[1], [1]]).save("v.txt")
    assert run("similar v.txt e\u0301 \u00f6").split()[2::3] == ["o\u0308", "\u00e9"]


def test_evaluate(run, tmp_path):
    (tmp_path / "pairs").write_text("man king 5\nman woman 1\nman 7 9\nman dog 2\n")
    (tmp_path / "questions").write_text(": royal\nman king woman queen\n: other\np q r s\n")
    pairs, questions = json.loads(run("evaluate m.fv pairs questions --json"))
    assert (pairs["measure"], pairs["score"], pairs["coverage"]) == ("spearman", 1, 0.75)
    assert [part["score"] for part in questions["sections"].values()] == [1, None]
    table = run("evaluate m.fv questions --max-words 4").splitlines()
    assert table[1].split() == ["accuracy", "1.000", "50.0%", "1", "of", "2", "questions"]


def test_convert(run, tmp_path):
    run("convert m.fv v.vec.gz"), run("convert v.vec.gz v --format binary")
    np.testing.assert_array_equal(fv.load_vectors("v").matrix, np.float32(MATRIX))
    run("convert v log --format projector")
    assert (tmp_path / "log/words.tsv").read_text().split() == list(map(str, WORDS))
    assert "cannot infer the format" in run("convert absent v.out", 1)


def test_plot(run, tmp_path):
    run("plot words m.fv $x^$ 7 --pair man king --pair woman queen -o w.svg")
    texts = {node.text for node in ElementTree.parse("w.svg").iterfind(".//{*}text")}
    assert texts >= set(map(str, WORDS))
    for kind in ("loss", "singular-values"):
        run(f"plot {kind} m.fv -o {kind}.png")
        assert (tmp_path / f"{kind}.png").read_bytes().startswith(b"\x89PNG")
    assert ".png or .svg" in run("plot loss m.fv -o loss.doc", 1)
    assert "from 2 to" in run("plot words m.fv man -o one.png", 1)


def test_convert_fasttext_model(run):
    rows = np.random.default_rng(0).normal(size=(12, 2))
    vectors = fv.SubwordVectors(["a", "b"], rows, min_n=2, max_n=3, bucket_count=10)
    vectors.save("v.fv")
    run("convert v.fv v.bin.gz --format fasttext"), run("convert v.bin.gz whole.fv")
    run("convert whole.fv again.bin"), run("convert whole.fv words.bin --format binary")
    assert fv.load_vectors("words.bin", format="binary").words == ["a", "b"]
    for name in ("v.bin.gz", "whole.fv", "again.bin"):
        for loaded in (fv.load_vectors(name), fv.load_model(name).vectors):
            np.testing.assert_allclose(loaded[["b", "new"]], vectors[["b", "new"]], atol=1e-6)
    run("convert v.bin.gz first.vec --limit 1")
    assert fv.load_vectors("first.vec").words == ["a"]


@pytest.mark.parametrize("name", ["phrases.model", "frozen-phrases.model"])
def test_convert_gensim_phrases(run, name):
    assert main(["convert", str(RECORDED_DIRECTORY / name), "phrases.fv"]) == 0
    expected = Phrases.load(RECORDED_DIRECTORY / "frozen-phrases.model").phrasegrams
    assert expected and dict(fv.load_phrases("phrases.fv").scores) == expected


def test_convert_tables(run, tmp_path):
    run("convert m.fv log --format projector")
    assert "keys" in run("convert log/vectors.tsv v.csv", 1)
    run("convert log/vectors.tsv v.csv --keys log/words.tsv --limit 2 --threads 1")
    assert (tmp_path / "v.csv").read_text() == ",0,1,2\nman,1,0,0\nking,1,1,0\n"
    assert "is also an input" in run(f"convert v.csv {(tmp_path / 'v.csv').as_uri()}", 1)
    assert "not a zip" in run("convert v.csv v.txt --member v.csv", 1)
    assert "not a .fv file" in run("convert v.csv v.txt --input-format fv", 1)
