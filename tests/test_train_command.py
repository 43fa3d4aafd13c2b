"""`fastvec train` and `fastvec demo`."""

import io
import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest

import fastvec as fv
from fastvec.cli import main
from tests.corpora import write_topic_corpus

FASTVEC = [sys.executable, "-m", "fastvec"]


@pytest.fixture(autouse=True)
def restore_sigint_handler():
    """A shell's background jobs ignore Ctrl-C, and their children inherit that."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_topic_corpus("text.txt")


@pytest.mark.parametrize(
    ("flag", "expected"),
    [
        ("--size", "--dim"),
        ("-dim", "--dim"),
        ("--min_count=3", "--min-count"),
        ("--workers", "--threads"),
    ],
)
def test_unknown_flag_suggests_the_right_one(capsys, flag, expected):
    with pytest.raises(SystemExit, match="2"):
        main(["train", "text.txt", "-o", "v.txt", flag])
    assert f"did you mean {expected}? (see fastvec train --help)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("train", "less often (default: 5)"),
        ("train", "standard error (default: on a terminal)"),
        ("equivalence", "less often (default: 100)"),
        ("equivalence", "(default: 1 5 15)"),
    ],
)
def test_help_shows_effective_defaults(capsys, command, expected):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert expected in " ".join(capsys.readouterr().out.split())


def test_word2vec_is_an_alias_of_skipgram(text):
    assert main(["train", text, "-o", "v.fv", "--algorithm", "word2vec", "--epochs", "1"]) == 0
    assert fv.load_model("v.fv").settings["algorithm"] == "skipgram"


def test_summary_counts_documents(text, capsys):
    assert main(["train", text, "-o", "v.csv", "--algorithm", "doc2vec", "--epochs", "1"]) == 0
    assert f" {len(fv.load_vectors('v.csv')):,} documents" in capsys.readouterr().out


@pytest.mark.parametrize("output", ["v.txt", "v.BIN", "v.vec.gz", "v.fv"])
def test_command_matches_python_api(text, output):
    flags = ["--dim", "7", "--threads", "1", "--no-share-negatives", "--min-count", "390"]
    assert main(["train", text, "-o", output, *flags]) == 0
    expected = fv.train_word2vec(text, dim=7, threads=1, share_negatives=False, min_count=390)
    actual = fv.load_vectors(output)
    assert actual.words == expected.vectors.words
    assert (actual.matrix == expected.vectors.matrix).all()


@pytest.mark.parametrize("from_counts", [False, True])
@pytest.mark.parametrize("algorithm", ["skipgram", "svd", "glove"])
def test_every_trainer_from_text_and_from_counts(text, algorithm, from_counts, capsys):
    assert main(["count", text, "-o", "counts.fv"]) == 0
    capsys.readouterr()
    source = "counts.fv" if from_counts else text
    flags = [f"--algorithm={algorithm}", "--dim=5", "--threads=1", "--json"]
    assert main(["train", source, "-o", "v.bin", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["settings"]["algorithm"] == algorithm
    trainer = {"skipgram": fv.train_word2vec, "svd": fv.train_svd, "glove": fv.train_glove}
    model = trainer[algorithm](source, dim=5, threads=1)
    expected = model.combined_vectors if algorithm == "glove" else model.vectors
    np.testing.assert_allclose(fv.load_vectors("v.bin").matrix, expected.matrix, atol=1e-4)


def test_fasttext_flags_and_continuation(text):
    flags = ["--architecture=cbow", "--min-n=1", "--max-n=2", "--bucket-count=50", "--dim=6"]
    assert main(["train", text, "-o", "a.fv", "--algorithm=fasttext", "--threads=1", *flags]) == 0
    options = {"algorithm": "cbow", "min_n": 1, "max_n": 2, "bucket_count": 50, "dim": 6}
    expected = fv.train_fasttext(text, threads=1, **options)
    assert (fv.load_model("a.fv").vectors["1234"] == expected.vectors["1234"]).all()
    assert main(["train", text, "-o", "b.fv", "--initial=a.fv"]) == 0
    assert fv.load_model("b.fv").settings == expected.settings


@pytest.mark.parametrize("flags", [[], ["--vectors=word"]])
def test_fasttext_bin_output_keeps_the_ngrams(text, flags):
    command = ["train", text, "--algorithm=fasttext", "--bucket-count=50", "--threads=1"]
    assert main([*command, "-o", "a.fv"]) == main([*command, "-o", "a.bin", *flags]) == 0
    actual, expected = fv.load_model("a.bin"), fv.load_model("a.fv")
    np.testing.assert_allclose(actual.vectors["1234"], expected.vectors["1234"], atol=1e-6)
    assert (actual.context_vectors.matrix == expected.context_vectors.matrix * (not flags)).all()


def test_doc2vec_writes_the_vectors_of_tags(text, tmp_path):
    tags = [[f"tag{index % 3}", "all"] if index % 5 != 1 else [] for index in range(2000)]
    (tmp_path / "tags.txt").write_text("".join(" ".join(own) + "\n" for own in tags))
    flags = ["--algorithm=doc2vec", "--architecture=dm", "--tags=tags.txt", "--threads=1"]
    expected = fv.train_doc2vec(text, algorithm="dm", tags=tags, threads=1)
    for table, extra in (expected.document_vectors, []), (expected.vectors, ["--vectors=word"]):
        assert main(["train", text, "-o", "v.bin", *flags, *extra]) == 0
        actual = fv.load_vectors("v.bin")
        assert actual.words == table.words and (actual.matrix == table.matrix).all()


def test_deterministic_flag_gives_equal_files_on_any_thread_count(text, tmp_path):
    for threads in "13":
        flags = ["--deterministic", "--threads", threads]
        assert main(["train", text, "-o", f"{threads}.bin", *flags]) == 0
    assert (tmp_path / "1.bin").read_bytes() == (tmp_path / "3.bin").read_bytes()
    expected = fv.train_word2vec(text, deterministic=True).vectors
    assert (fv.load_vectors("3.bin").matrix == expected.matrix).all()


def test_continuing_with_frozen_words(text, tmp_path):
    assert main(["train", text, "-o", "a.fv", "--algorithm=cbow", "--dim=6"]) == 0
    (tmp_path / "frozen.txt").write_bytes(b"\xef\xbb\xbf3\r\n4\r\n")
    assert main(["train", text, "-o", "b.fv", "--initial=a.fv", "--frozen=frozen.txt"]) == 0
    before, after = fv.load_model("a.fv"), fv.load_model("b.fv")
    assert after.settings == before.settings
    assert (after.vectors.counts == 2 * before.vectors.counts).all()
    is_changed = (after.vectors[["3", "4", "5"]] != before.vectors[["3", "4", "5"]]).any(axis=1)
    assert is_changed.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.txt -o v.txt", "missing.txt: No such file"),
        ("missing.txt -o nowhere/v.txt", "nowhere/v.txt: No such file"),
        ("missing.txt -o v.model", "cannot infer the format"),
        ("missing.txt -o v.txt --dim 0", "dim must be"),
        ("text.txt -o text.txt", "is also an input"),
        (". -o v.txt", "a later run would read it"),
        (". -o ../v.txt --checkpoint run.fv", "a later run would read it"),
        ("text.txt -o v.txt --no-cbow-mean", "--cbow-mean does not apply"),
        ("text.txt -o v.txt --epochs 0", "epochs must be"),
        ("text.txt -o v.txt --min-count 99999", "min_count=99999"),
        ("text.txt -o v.txt --learning-rate 10000", "diverged"),
        ("text.txt -o v.txt --algorithm svd --negative 3", "--negative does not apply"),
        ("text.txt -o v.txt --encoding klingon", "klingon"),
        ("text.txt -o v.txt --frozen /dev/null", "--frozen /dev/null: "),
        ("text.txt -o v.txt --memory 4", "needs 89,600 bytes, but only 4 bytes"),
        ("nope://text -o v.txt", "nope"),
        ("text.txt -o v.fv --checkpoint ./v.fv", "must be different files"),
        ("text.txt -o v.txt --min-n 2", "--min-n does not apply to skipgram"),
        ("text.txt -o v.txt --architecture dm", "--architecture does not apply"),
        ("text.txt -o v.txt --algorithm fasttext --architecture dm", "'dm'"),
        ("text.txt -o v.txt --algorithm fasttext --frozen text.txt", "--frozen does not apply"),
        ("text.txt -o v.txt --tags text.txt", "--tags does not apply"),
        ("text.txt -o v.txt --vectors document", "--vectors document does not apply"),
    ],
)
def test_error_is_one_line_and_writes_nothing(text, tmp_path, capsys, arguments, message):
    before = (tmp_path / text).read_bytes()
    assert main(["train", *arguments.split()]) == 1
    out, error = capsys.readouterr()
    assert not out and message in error and error.count("\n") == 1
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [(text, before)]


def test_reject_window_flags_with_saved_counts(text, capsys):
    assert main(["count", text, "-o", "counts.fv", "--window=2", "--weighting=dynamic"]) == 0
    for flag, name in ("--window=5", "window=5"), ("--no-dynamic-window", "dynamic_window=False"):
        assert main(["train", "counts.fv", "-o", "v.txt", flag]) == 1
        assert f"{name} cannot apply" in capsys.readouterr().err


def test_initial_model_of_another_algorithm_provides_vectors(text):
    assert main(["train", text, "-o", "a.fv", "--algorithm=glove", "--dim=3"]) == 0
    assert main(["train", text, "-o", "b.fv", "--initial=a.fv", "--frozen", text]) == 0
    assert (fv.load_vectors("b.fv").matrix == fv.load_vectors("a.fv").matrix).all()


def test_progress_counts_words_and_not_line_ends(capsys):
    fv.train_word2vec([["a", "b"]] * 100, epochs=2, sample=0, progress=True)
    assert "/400 " in capsys.readouterr().err


def test_standard_input_to_standard_output(text):
    command = [*FASTVEC, "train", "-", "-o", "-", "--format=text", "--dim=3"]
    with open(text) as source:
        result = subprocess.run(command, stdin=source, capture_output=True, check=True)
    header, *rows = result.stdout.decode().splitlines()
    assert header == "100 3" and np.array([row.split() for row in rows], float).shape == (100, 4)


@pytest.mark.parametrize(("source", "stage"), [("text.txt", b"training"), ("-", b"reading")])
def test_ctrl_c_stops_cleanly(text, tmp_path, source, stage):
    command = [*FASTVEC, "train", source, "-o", "v.txt", "--epochs=10000000", "--progress"]
    fv.train_word2vec(text, epochs=1)  # so that the signal does not interrupt compilation
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, "--threads=3"], **pipes) as child, ExitStack() as stack:
        stack.callback(child.kill)
        output = b""
        while stage not in output and child.poll() is None:
            output += child.stderr.read1()
        time.sleep(0.5)  # until the progress bar is rendered
        child.send_signal(signal.SIGINT)
        assert child.wait(60) == 130
        assert b"words/s" in output and b"Traceback" not in child.stderr.read()
    assert [path.name for path in tmp_path.iterdir()] == [text]


def test_ctrl_c_in_a_destructor_is_not_lost(monkeypatch):
    class Interrupted:
        def __del__(self):
            raise KeyboardInterrupt

    def run_command(arguments):
        Interrupted()
        for _ in range(3000):
            time.sleep(0.01)

    monkeypatch.setattr("fastvec.cli.demo.run_command", run_command)
    assert main(["demo"]) == 130


def test_demo_learns_from_the_standard_library(capsys):
    assert main(["demo", "socket"]) == 0
    neighbors, _, speed = capsys.readouterr().out.splitlines()
    assert any(word in neighbors.partition("->")[2] for word in ("udp", "tcp", "sock", "datagram"))
    assert "words/s" in speed


def test_glove_with_two_vocabularies_writes_word_vectors(text):
    fv.PairCounts.from_pairs([("a", "b", 5), ("b", "a", 2), ("a", "a", 1)]).save("pairs.fv")
    for output in ("v.fv", "v.bin"):
        assert main(["train", "pairs.fv", "-o", output, "--algorithm=glove", "--dim=3"]) == 0
        assert (fv.load_vectors(output).matrix == fv.load_model("v.fv").vectors.matrix).all()


@pytest.mark.parametrize("train", [fv.train_svd, fv.train_glove, fv.train_word2vec])
def test_reading_arguments_apply_to_text_and_not_to_counts(text, train):
    assert len(train(text, dim=3, max_words=30).vectors) == 30
    with pytest.raises(fv.InputError, match="max_words=30 cannot apply"):
        train(fv.count_pairs(text), dim=3, max_words=30)


def test_counts_keep_their_subsampling_and_weights(text):
    counts = fv.count_pairs(text, weighting="dynamic", sample=0.01, seed=2**70)
    assert fv.train_word2vec(counts, dim=3, epochs=1).settings["sample"] == 0.01
    for setting in ({"sample": 1e-5}, {"dynamic_window": False}):
        with pytest.raises(fv.InputError, match=next(iter(setting))):
            fv.train_word2vec(counts, **setting)


@pytest.mark.parametrize(
    "arguments",
    [
        "convert m.fv m.fv",
        "convert v.txt ./v.txt --limit 3",
        "train - -o text.txt",
        "train text.txt -o v.txt --initial v.txt",
        "train text.txt -o m.fv --initial m.fv --vectors word",
        "train text.txt -o words.txt --initial m.fv --frozen words.txt",
    ],
)
def test_no_command_overwrites_its_input(text, tmp_path, monkeypatch, capsys, arguments):
    model = fv.train_word2vec(text, dim=4, epochs=1)
    model.save("m.fv")
    model.vectors.save("v.txt")
    (tmp_path / "words.txt").write_text(model.vectors.words[0])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with open(text) as stream:
        monkeypatch.setattr(sys, "stdin", stream)
        assert main(arguments.split()) == 1
    assert "is also an input" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert main(["train", text, "-o", "m.fv", "--initial", "m.fv"]) == 0


def test_dash_means_a_standard_stream(text, tmp_path, monkeypatch):
    result = subprocess.run([*FASTVEC, "count", text, "-o", "-"], capture_output=True, check=True)
    (tmp_path / "-").write_bytes(result.stdout)
    assert (fv.load_counts("./-").matrix != fv.count_pairs(text).matrix).nnz == 0
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a b\n" * 9)))
    assert fv.Corpus("-").vocab.words == ["a", "b"]
