"""`fastvec equivalence`: Levy and Goldberg's tables and a figure, for any corpus."""

import argparse
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path

from fastvec.analysis.levy_goldberg import grid, grid_report
from fastvec.cli.options import add_flag, print_json
from fastvec.cli.outputs import check_output
from fastvec.cli.reading import add_corpus_arguments, read_corpus
from fastvec.config import Word2VecConfig
from fastvec.config.constraints import SETTINGS
from fastvec.errors import FastvecError, import_extra, warn
from fastvec.evaluation.files import EvaluationFile
from fastvec.io.atomic import atomic_write
from fastvec.runtime.resources import Resources

_PAPER_SETS = ("ws353", "men", "google")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", default="equivalence", help="the output directory (default: %(default)s)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of the tables")
    add_corpus_arguments(parser, min_count=grid.PAPER_MIN_COUNT)
    group = parser.add_argument_group("the grid (by default, the paper's)")
    for name, values in {"negative": grid.PAPER_NEGATIVES, "dim": grid.PAPER_DIMS}.items():
        add_flag(group, name, int, SETTINGS[name].help, values, nargs="+", dest=f"{name}s")
        parser.set_defaults(**{f"{name}s": values})
    for name in ("window", "epochs", "seed"):
        add_flag(group, name, int, SETTINGS[name].help, default=getattr(grid.PAPER_CONFIG, name))
    group.add_argument(
        "--evaluate",
        nargs="*",
        metavar="SET",
        help=f"evaluation sets for Table 2; no value omits it (default: {' '.join(_PAPER_SETS)})",
    )


def run_command(arguments: argparse.Namespace) -> None:
    import_extra("matplotlib", "plot")  # fail before the computation
    config = replace(grid.PAPER_CONFIG, **Word2VecConfig.select_options(vars(arguments)))
    files, directory = _read_sets(arguments.evaluate), Path(arguments.output).expanduser()
    (directory / "cells").mkdir(parents=True, exist_ok=True)
    check_output(str(directory / "tables.md"), arguments.source)
    corpus = read_corpus(arguments)

    resources = Resources.from_options(vars(arguments))
    runner = grid.Grid(corpus, directory / "cells", config, files, resources)
    results, densities = [], []
    for result, density in runner.run_cells(
        sorted({*arguments.negatives}), sorted({*arguments.dims})
    ):
        results.append(result)
        densities.append(density)
        name = f"{result.method}, k = {result.k}" + (f", dim {result.dim}" if result.dim else "")
        print(f"{name}: {result.report['deviation']:.1%} above the optimum", file=sys.stderr)

    settings = {k: v for k, v in config.to_dict().items() if k not in ("dim", "negative")}
    summary = {
        "tokens": corpus.tokens_read,
        "words": len(corpus.vocab),
        "settings": settings | {"min_count": corpus.min_count},
        "cells": list(map(asdict, results)),
    }
    tables = grid_report.format_tables(results)
    for name, text in (("tables.md", tables), ("results.json", json.dumps(summary, indent=1))):
        with atomic_write(directory / name) as stream:
            stream.write(text.encode())
    with atomic_write(directory / "figure.png") as stream:
        grid_report.draw_figure(results, densities).savefig(stream, format="png")
    if arguments.json:
        print_json(summary)
    else:
        print(tables, end="")


def _read_sets(names: list[str] | None) -> dict[str, EvaluationFile]:
    try:
        files = {name: EvaluationFile(name) for name in (_PAPER_SETS if names is None else names)}
    except FastvecError as error:
        if names is not None:
            raise
        warn(f"Table 2 is omitted unless --evaluate names files: {error}")
        return {}
    stems = {Path(name).stem: file for name, file in files.items()}
    return stems if len(stems) == len(files) else files
