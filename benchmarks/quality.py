"""Quality beside gensim on many data shapes: `python -m benchmarks.quality --peer-python PATH`.

Generated data sets always run, and the others if their files are given. The exit status is 1 if a
cell scores more than 0.03 below gensim. A run that raises an error scores 0. Both
libraries get token lists, on which gensim scores higher than with `corpus_file`.
"""

import argparse
import ast
import hashlib
import json
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import fastvec as fv
from benchmarks import datasets
from benchmarks.options import add_peer_option
from fastvec.benchmark.jobs import FASTVEC, Implementation, Job
from fastvec.benchmark.runner import JobFailedError, measure_job
from fastvec.config import Word2VecConfig, split_options

TOLERANCE = 0.03
VARIANTS = {
    "default": {},
    "1-epoch": {"epochs": 1},
    "50-epochs": {"epochs": 50},
    "rate-0.1": {"learning_rate": 0.1},
    "rate-0.25": {"learning_rate": 0.25, "epochs": 1},
    "window-10": {"window": 10, "epochs": 1},
    "window-20": {"window": 20, "epochs": 2},
    "sample-0": {"sample": 0, "window": 10},
    "cbow": {"algorithm": "cbow"},
    "hs": {"hierarchical": True, "negative": 0},
    "hs-1-epoch": {"hierarchical": True, "negative": 0, "epochs": 1},
}


def list_datasets(arguments: argparse.Namespace) -> dict[str, tuple[Callable, str]]:
    """Return, by name, each data set's constructor and the names of its variants."""
    table = {
        "tree": (datasets.make_tree, "default 1-epoch window-10 rate-0.25 cbow hs"),
        "tree-small": (partial(datasets.make_tree, 1), "50-epochs"),
        "grid": (datasets.make_grid, "default 1-epoch rate-0.25"),
        "stars": (datasets.make_stars, "default 1-epoch rate-0.25"),
        "runs": (datasets.make_token_runs, "default sample-0 rate-0.1 rate-0.25 cbow hs"),
        "runs-500": (partial(datasets.make_token_runs, 500), "window-20"),
        "baskets": (datasets.make_baskets, "default 1-epoch 50-epochs rate-0.25"),
        "tiny-vocabulary": (datasets.make_tiny_vocabulary, "default 50-epochs rate-0.25 cbow"),
        "topics": (datasets.make_topics, "default"),
        "communities": (datasets.make_communities, "default"),
    }
    if arguments.english:
        path, *sets = arguments.english
        load_english = partial(datasets.load_text, path, 1_000_000, sets)
        table["english"] = load_english, "default 1-epoch rate-0.25 cbow hs-1-epoch"
    if arguments.other_language:
        path, *sets = arguments.other_language
        table["other-language"] = partial(datasets.load_text, path, 1_500_000, sets), "default"
    if arguments.documents:
        table["documents"] = (
            partial(datasets.load_documents, *arguments.documents),
            "default 1-epoch",
        )
    if arguments.graph:
        table["graph"] = partial(datasets.load_graph, *arguments.graph), "window-10 rate-0.25"
    if arguments.purchases:
        table["purchases"] = (
            partial(datasets.load_purchases, arguments.purchases),
            "default 1-epoch",
        )
    return table


def parse_setting(text: str) -> tuple[str, object]:
    name, _, value = text.partition("=")
    split_options({name: value}, Word2VecConfig)  # rejects an unknown name
    return name, ast.literal_eval(value)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_peer_option(parser, required=True)
    for flag in ("--english", "--other-language"):
        parser.add_argument(flag, type=Path, nargs="+", help="a corpus, then similarity sets")
    parser.add_argument("--documents", type=Path, nargs=2, help="text, and (split, class) lines")
    parser.add_argument("--graph", type=Path, nargs=2, help="edges, and (node, classes) lines")
    parser.add_argument("--purchases", type=Path, help="a CSV file of (order, item) rows")
    parser.add_argument("--only", default="", help="a regular expression that selects cells")
    parser.add_argument("--seeds", type=int, default=3, help="report the mean of this many runs")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--set", type=parse_setting, nargs="+", default=[], help="for fastvec: deterministic=True"
    )
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps gensim's scores")
    parser.add_argument("--peer-only", action="store_true", help="only fill the cache")
    return parser.parse_args()


def score_job(implementation: Implementation, job: Job, dataset: datasets.Dataset) -> float:
    def score_file(path: Path) -> dict[str, float]:
        return {"score": float(dataset.compute_score(fv.load_vectors(path)))}

    try:
        return measure_job(implementation, job, score_file)["score"]
    except (JobFailedError, fv.InputError) as error:  # divergence, or vectors that are not finite
        print(error, file=sys.stderr)
        return 0.0


def score_peer(arguments: argparse.Namespace, job: Job, dataset: datasets.Dataset) -> float:
    """Return gensim's score, from the cache if it has this corpus with these settings."""
    path, digest = arguments.cache, hashlib.sha256(Path(job.corpus).read_bytes()).hexdigest()[:16]
    cache = json.loads(path.read_text()) if path and path.exists() else {}
    key = f"{digest} {arguments.peer.version} {json.dumps(dict(job.settings), sort_keys=True)}"
    if key not in cache:
        cache[key] = score_job(arguments.peer, job, dataset)
        if path:
            path.write_text(json.dumps(cache, indent=0))
    return cache[key]


def compare_cell(arguments: argparse.Namespace, cell: str, job: Job, dataset: datasets.Dataset):
    """Print a cell's mean scores with their ranges over seeds, and return their difference."""
    seeds = range(1, arguments.seeds + 1)
    jobs = [job.with_settings(seed=seed, threads=arguments.threads) for seed in seeds]
    expected = [score_peer(arguments, job, dataset) for job in jobs]
    actual = [
        np.nan
        if arguments.peer_only
        else score_job(FASTVEC, job.with_settings(**dict(arguments.set)), dataset)
        for job in jobs
    ]
    difference = np.mean(actual) - np.mean(expected)
    columns = "".join(
        f"{np.mean(scores):9.3f}{np.ptp(scores):7.3f}" for scores in (actual, expected)
    )
    print(
        f"{cell:28}{columns}{difference:+12.3f}{' WORSE' * int(difference < -TOLERANCE)}",
        flush=True,
    )
    return difference


def main() -> int:
    arguments, differences = parse_arguments(), []
    print(f"{'cell':28}{'fastvec':>9}{'range':>7}{'gensim':>9}{'range':>7}{'difference':>12}")
    with tempfile.TemporaryDirectory() as directory:
        for name, (make_dataset, variants) in list_datasets(arguments).items():
            selected = [v for v in variants.split() if re.search(arguments.only, f"{name}/{v}")]
            if selected:
                dataset = make_dataset()
                corpus = datasets.write_sentences(Path(directory, name), dataset.sentences)
                job = Job(corpus, input_form="lists")
                differences += [
                    compare_cell(
                        arguments, f"{name}/{v}", job.with_settings(**VARIANTS[v]), dataset
                    )
                    for v in selected
                ]
    worse_count = sum(difference < -TOLERANCE for difference in differences)
    print(f"{worse_count} of {len(differences)} cells are more than {TOLERANCE} below gensim")
    return int(worse_count > 0)


if __name__ == "__main__":
    sys.exit(main())
