"""Skip-gram beside gensim on many shapes of job: `python -m benchmarks.matrix CORPUS`.

Each cell changes one thing in the reference settings, on the corpus's first million tokens.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.datasets import read_sentences, write_sentences
from benchmarks.options import add_peer_option
from fastvec.benchmark.jobs import FASTVEC, GENSIM_LAYER, TRAIN_COMMAND, Implementation, Job
from fastvec.benchmark.runner import compile_kernels, describe_machine, measure_job
from fastvec.benchmark.synthetic import write_zipf_corpus

TOKEN_COUNT = 1_000_000
RUN_COUNT = 3  # fastvec's time is a median, since one run of a second varies by a fifth
SETTINGS = {"dim": (32, 50, 128, 300, 1000), "negative": (1, 15, 25), "window": (2, 10, 50)}
AVX2_ONLY = frozendict(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2,+fma,+bmi,+bmi2")


class Cell(NamedTuple):
    label: str
    job: Job
    implementation: Implementation = FASTVEC
    environment: frozendict[str, str] = frozendict()


def generate_cells(corpus: Path, other_corpora: list[Path], directory: Path) -> Iterator[Cell]:
    def make_job(filename: str, sentences) -> Job:
        return Job(write_sentences(directory / filename, sentences))

    sentences = read_sentences(corpus, TOKEN_COUNT)
    base = make_job("base.txt", sentences)
    yield Cell("reference settings", base)
    yield Cell("command line", base, TRAIN_COMMAND)
    yield Cell("fastvec.gensim, file", base, GENSIM_LAYER)
    yield Cell("AVX2 only", base, environment=AVX2_ONLY)
    yield Cell("token lists", replace(base, input_form="lists"))
    yield Cell("fastvec.gensim, token lists", replace(base, input_form="lists"), GENSIM_LAYER)
    for name, values in SETTINGS.items():
        for value in values:
            yield Cell(f"{name} {value:,}", base.with_settings(**{name: value}))

    tokens = list(chain.from_iterable(sentences))
    yield Cell("3-token sentences", make_job("short.txt", batched(tokens, 3, strict=False)))
    yield Cell("one line", make_job("line.txt", [tokens]))
    yield Cell("gzip", make_job("base.txt.gz", sentences))
    yield Cell("10,000 tokens", make_job("tiny.txt", read_sentences(corpus, 10_000)))

    steps = np.random.default_rng(0).integers(-20, 21, (TOKEN_COUNT // 40, 40))
    np.save(directory / "walks.npy", (steps.cumsum(1) + np.arange(len(steps))[:, None]) % 3000)
    yield Cell("integer walks, 3,000 nodes", Job(f"{directory}/walks.npy", input_form="array"))
    yield Cell("1,000 words", Job(str(write_zipf_corpus(directory / "few.txt", TOKEN_COUNT, 1000))))
    path = write_zipf_corpus(directory / "many.txt", 4 * TOKEN_COUNT, 2_000_000)
    with path.open("a") as file:  # every word at least once
        words = (f"w{rank}" for rank in range(2_000_000))
        file.writelines(" ".join(line) + "\n" for line in batched(words, 50, strict=True))
    yield Cell("2M words, 6M tokens", Job(str(path)).with_settings(min_count=1))
    for path in other_corpora:
        yield Cell(path.name, Job(str(path)))


def sum_stages(result: dict[str, float]) -> float:
    """Return the seconds of reading and training, or NaN if the process did not report them."""
    return result.get("reading_seconds", np.nan) + result.get("training_seconds", np.nan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("others", type=Path, nargs="*", help="more corpora, a whole cell each")
    add_peer_option(parser)
    parser.add_argument("--only", nargs="+", default=[""], help="cells whose label contains this")
    parser.add_argument("--save", type=Path, help="write the results as JSON")
    arguments = parser.parse_args()
    rows, peer_results = [], {}
    print(f"{'':30}{'fastvec s':>10}{'gensim s':>10}{'ratio':>8}{'less start-up':>15}")
    with tempfile.TemporaryDirectory() as directory:
        cells = generate_cells(arguments.corpus, arguments.others, Path(directory))
        for label, job, implementation, environment in cells:
            if not any(part in f"{label} " for part in arguments.only):
                continue
            compile_kernels(implementation, job, environment)
            runs = [
                measure_job(implementation, job, environment=environment) for _ in range(RUN_COUNT)
            ]
            result = sorted(runs, key=lambda run: run["seconds"])[RUN_COUNT // 2]
            if arguments.peer and job not in peer_results:
                peer_results[job] = measure_job(arguments.peer, job)
            peer_result = peer_results.get(job, {})
            seconds, peer_seconds = result["seconds"], peer_result.get("seconds", np.nan)
            ratios = (
                f"{peer_seconds / seconds:8.1f}{sum_stages(peer_result) / sum_stages(result):15.1f}"
            )
            print(f"{label:30}{seconds:10.2f}{peer_seconds:10.2f}{ratios}", flush=True)
            rows.append({"cell": label, "fastvec": result, "gensim": peer_result})
    if arguments.save:
        results = {"machine": describe_machine(), "rows": rows}
        arguments.save.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
