"""Every example in the manual runs, on a corpus made of the manual's own words."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import fastvec as fv
from fastvec.cli import main
from tests import api_reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# Examples that need a cluster, a download or gensim itself, and the demo, which has its own test.
SKIPPED_EXAMPLE = re.compile(
    r"SCHEDULER|fv\.download|glove\.6B|GoogleNews|import gensim|fastvec demo"
)
OPTIONAL_PACKAGES = {
    "torch": r"TorchLookup|ContextualEncoder|bert\.",
    "matplotlib": "plot|equivalence ",
}


@pytest.fixture
def example_files(tmp_path, monkeypatch):
    """Create the files that examples open."""
    monkeypatch.chdir(tmp_path)
    code = " ".join(
        block for page in PAGES for _, block in CODE_BLOCK.findall(page.read_text("utf-8"))
    )
    words, random = sorted(set(re.findall("[a-z]+", code))), np.random.default_rng(0)
    for name in ("wiki.txt", "more.txt"):
        rows = random.integers(len(words), size=(600, 1)) + random.integers(30, size=(600, 40))
        np.savetxt(name, np.array(words)[rows % len(words)], "%s")
    for name in ("ws353", "men", "my-pairs.csv"):
        Path(name).write_text("cat,dog,8\nking,queen,7\ncat,king,1\n")
    items = random.choice(["tea", "milk", *words[:40]], 1500)
    purchases = [f"{index // 5},{item}\n" for index, item in enumerate(items)]
    Path("purchases.csv").write_text("invoice,item\n" + "".join(purchases))
    Path("google").write_text(": family\nman woman king queen\n")
    fv.train_word2vec("wiki.txt", dim=10).vectors.save("vectors.bin")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, example_files):
    text = page.read_text("utf-8")
    skipped, namespace = set(), {}
    for language, code in CODE_BLOCK.findall(text):
        missing = {
            name
            for name, pattern in OPTIONAL_PACKAGES.items()
            if re.search(pattern, code) and not find_spec(name)
        }
        skipped |= missing
        if missing or SKIPPED_EXAMPLE.search(code):
            continue
        if language == "python":
            exec(compile(code, page, "exec"), namespace)
        for line in re.findall("^fastvec (.*)", code, re.MULTILINE):
            assert main(shlex.split(line, comments=True)) == 0, line
    if skipped:
        pytest.skip(f"some examples need {', '.join(skipped)}; the others ran")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_api_page_is_current():
    expected = api_reference.render_page()
    assert api_reference.PAGE_PATH.read_text("utf-8") == expected, "python -m tests.api_reference"


def test_public_names_have_docstrings_with_examples():
    incomplete = [
        name
        for name, documented in api_reference.list_public_objects().items()
        if "Example:" not in documented.__doc__ and not name.endswith(("Error", "Warning"))
    ]
    assert incomplete == []
