"""Measuring a job in a child process."""

import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from statistics import mean
from typing import Any

import fastvec
from fastvec.benchmark.jobs import Implementation, Job
from fastvec.benchmark.synthetic import write_zipf_corpus
from fastvec.errors import FastvecError
from fastvec.runtime.parallel import resolve_thread_count
lazy from fastvec.kernels.compiler.target import LANES

type Scorer = Callable[[Path], Mapping[str, float]]

_MEMORY_FIELDS = {"peak_mb": "VmHWM", "anonymous_mb": "RssAnon"}


class JobFailedError(FastvecError):
    """The process of a benchmark job exited with an error."""


def measure_job(
    implementation: Implementation,
    job: Job,
    scorer: Scorer | None = None,
    environment: Mapping[str, str] = frozendict(),
) -> dict[str, float]:
    """Run a job, and return its wall time, peak memory, stage timings and scores.

    "seconds" covers the whole process, from interpreter start-up to the saved result.

    Args:
        implementation: The library or program to run.
        job: The corpus and the settings.
        scorer: Receives the path of the result, and returns scores by name.
        environment: Additional environment variables of the process.
    """
    variables = {**os.environ, **environment}
    if implementation.executable == sys.executable:  # this copy of fastvec, installed or not
        paths = [str(Path(fastvec.__file__).parents[1]), os.environ.get("PYTHONPATH")]
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    with tempfile.TemporaryDirectory() as directory:
        output, log_path = Path(directory, "result.bin"), Path(directory, "log")
        command, started = implementation.build_command(job, str(output)), time.perf_counter()
        with (
            log_path.open("wb") as log,
            subprocess.Popen(command, stdout=log, stderr=log, env=variables) as child,
        ):
            try:
                result = _monitor_memory(child) | {"seconds": time.perf_counter() - started}
            finally:
                child.kill()  # after Ctrl-C it may still be running
        if child.returncode:
            reason = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
            message = f"{implementation.name} exited with status {child.returncode}: {reason}"
            raise JobFailedError(message)
        with suppress(FileNotFoundError):  # only the worker script reports its stages
            result |= json.loads(Path(f"{output}.json").read_text())
        result["seconds"] -= result.pop("setup_seconds", 0)
        return {**result, **(scorer(output) if scorer else {})}


def measure_mean(
    implementation: Implementation, job: Job, seed_count: int, scorer: Scorer | None = None
) -> dict[str, float]:
    """Return the mean results of `measure_job` over the seeds 1 to `seed_count`."""
    jobs = [job.with_settings(seed=seed) for seed in range(1, seed_count + 1)]
    results = [measure_job(implementation, seeded_job, scorer) for seeded_job in jobs]
    return {key: mean(result[key] for result in results) for key in results[0]}


def compile_kernels(
    implementation: Implementation, job: Job, environment: Mapping[str, str] = frozendict()
) -> None:
    """Fill the kernel cache for `job`, by running its settings on a small corpus."""
    with tempfile.TemporaryDirectory() as directory:
        corpus = write_zipf_corpus(Path(directory, "small.txt"), 50_000, 2000)
        small_job = replace(job, corpus=str(corpus), input_form="file")
        measure_job(
            implementation, small_job.with_settings(epochs=1, min_count=1), None, environment
        )


def describe_machine() -> dict[str, Any]:
    """Return the CPU model, the core count, the SIMD width and the library versions."""
    cpu = platform.processor() or platform.machine()
    with suppress(OSError):
        if match := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            cpu = match[1]
    return {
        "cpu": cpu,
        "cores": resolve_thread_count(None),
        "vector_bits": 32 * LANES,
        "python": platform.python_version(),
        "fastvec": fastvec.__version__,
        **{name: version(name) for name in ("numba", "numpy")},
    }


def _monitor_memory(child: subprocess.Popen) -> dict[str, float]:
    """Wait for a process. On Linux, return its peak resident and anonymous memory in MB."""
    peaks: dict[str, float] = {}
    while True:
        with suppress(OSError):
            status = Path(f"/proc/{child.pid}/status").read_text()
            for key, field in _MEMORY_FIELDS.items():
                if match := re.search(rf"{field}:\s*(\d+)", status):
                    peaks[key] = max(int(match[1]) * 1024 / 1e6, peaks.get(key, 0))
        with suppress(subprocess.TimeoutExpired):
            child.wait(0.01)
            return peaks
