"""Use inside other programs: threads, forks, pipes and full disks."""

import http.server
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import threadpoolctl  # noqa: F401 (importing it sets KMP_DUPLICATE_LIB_OK, as docs/api.md says)

import fastvec as fv
from tests.corpora import generate_topic_walks, write_topic_corpus
from tests.subprocesses import run_python
from tests.training import parallelize_short_runs


def train_matrix_bytes(seed=1, threads=1):
    with parallelize_short_runs() if threads > 1 else nullcontext():
        model = fv.train_word2vec(generate_topic_walks(), dim=8, seed=seed, threads=threads)
    return model.vectors.matrix.tobytes()


def test_heavy_dependencies_are_imported_lazily(tmp_path):
    code = """
import sys, fastvec
heavy = set("numpy numba scipy.sparse fsspec matplotlib torch dask gensim pooch".split())
print(sorted(heavy & set(sys.modules)))
fastvec.train_word2vec(sys.argv[1], dim=4)
print(sorted(heavy & set(sys.modules)))
"""
    text = write_topic_corpus(tmp_path / "text")
    fv.train_word2vec(text, dim=4)  # compiling would import Numba and SciPy
    result = run_python(code, text)
    assert (result.stdout, result.stderr) == ("[]\n['numpy']\n", "")


def test_global_state_is_unchanged():
    def get_global_state():
        legacy = np.random.get_state()[1].tobytes()  # noqa: NPY002
        return dict(os.environ), legacy, np.geterr(), signal.getsignal(signal.SIGINT)

    before = get_global_state()
    (
        train_matrix_bytes(threads=2),
        fv.train_svd(generate_topic_walks(), dim=4),
        fv.train_glove(generate_topic_walks(), dim=4),
    )
    assert get_global_state() == before


def test_concurrent_callers_get_independent_results():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(train_matrix_bytes, range(4))) == list(
            map(train_matrix_bytes, range(4))
        )


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_process_trains_after_its_parent(method):
    train_matrix_bytes(threads=2)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply_async(train_matrix_bytes).get(120) == train_matrix_bytes()
        matrix = np.frombuffer(pool.apply_async(train_matrix_bytes, (1, 2)).get(120), np.float32)
    # Hogwild is not reproducible, but an untrained or diverged matrix has a different norm.
    expected = np.frombuffer(train_matrix_bytes(threads=2), np.float32)
    assert matrix.shape == (100 * 8,)
    assert np.linalg.norm(matrix) == pytest.approx(np.linalg.norm(expected), rel=0.2)


def test_model_survives_pickle():
    model = fv.train_word2vec(generate_topic_walks(), dim=8)
    assert pickle.loads(pickle.dumps(model)).vectors.most_similar(3) == model.vectors.most_similar(
        3
    )


def test_command_handles_a_closed_pipe_and_an_ascii_locale(tmp_path):
    words = [f"caf\u00e9{number:0100}" for number in range(20_000)]
    fv.Vectors(["a", *words], np.ones((20_001, 2))).save(tmp_path / "v.fv")
    command = [sys.executable, "-m", "fastvec", "similar", tmp_path / "v.fv", "a", "--topn=20000"]
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=ascii_only, **pipes) as child:
        assert b"caf\\xe90" in child.stdout.readline() + child.stdout.readline()
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)


SAVE_UNDER_A_LIMIT = """
import os, resource, signal, sys, fastvec as fv
from tests.corpora import generate_topic_walks

directory, corpus = sys.argv[1], fv.Corpus(generate_topic_walks())
model, counts = fv.train_word2vec(corpus, epochs=1), fv.count_pairs(corpus)
model.vectors.save(os.devnull, "text")
saves = {name: model.vectors.save for name in ("v.txt", "v.bin.gz", "v.txt.zip", "v.fv")}
saves |= {"model.fv": model.save, "counts.fv": counts.save, "corpus.fv": corpus.save}
for name, save in saves.items():
    for handler in (signal.SIG_IGN, lambda *_: os.kill(os.getpid(), signal.SIGKILL)):
        with open(f"{directory}/{name}", "w") as file:
            file.write("previous")
        if not os.fork():
            signal.signal(signal.SIGXFSZ, handler)
            resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
            try:
                save(f"{directory}/{name}")
            except OSError as error:
                os._exit(7 if error.filename.endswith(name) else 1)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.wait()[1])
        print(status, open(f"{directory}/{name}").read())

resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
try:
    fv.Corpus(generate_topic_walks(), memory="1kB", scratch=directory)
except OSError as error:
    print("scratch=" in str(error), error.filename == directory)
"""


def test_full_disk_or_a_kill_leaves_the_previous_file(tmp_path):
    result = run_python(SAVE_UNDER_A_LIMIT, tmp_path, cwd=Path(__file__).parents[1])
    assert result.stdout == "7 previous\n-9 previous\n" * 7 + "True True\n", result.stderr


def test_http_corpus_is_complete_or_raises(tmp_path):
    with zipfile.ZipFile(tmp_path / "text.zip", "w") as archive:
        archive.write(write_topic_corpus(tmp_path / "text"), "text")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            data = (tmp_path / self.path.rpartition("/")[2]).read_bytes()
            self.send_response(200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data[:1000] if "dropped" in self.path else data)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        base_url = f"http://127.0.0.1:{server.server_port}"
        try:
            assert [fv.Corpus(f"{base_url}/{n}").tokens_read for n in ("text", "text.zip")] == [
                40_000
            ] * 2
            with pytest.raises(fv.FastvecError, match=r"cut short|truncated"):
                fv.Corpus(f"{base_url}/dropped/text")
        finally:
            server.shutdown()
