"""Plot quality against time: `python -m benchmarks.chart OUTPUT.png REPORT...`.

Each REPORT is the output of `fastvec benchmark --json` with evaluation sets.
"""

import argparse
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure

from fastvec.benchmark.report import SCORE_PREFIX, read_report


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("reports", type=Path, nargs="+")
    arguments = parser.parse_args()
    rows = [row for path in arguments.reports for row in read_report(path)["rows"]]
    score_keys = [key for key in rows[0] if key.startswith(SCORE_PREFIX)]
    series = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["seconds"]):
        if all(row.get(key) is not None for key in score_keys):
            series["{implementation}, {job}, {threads} threads".format_map(row)].append(row)
    figure = Figure((11, 3.6), 130, layout="constrained")
    for ax, key in zip(
        figure.subplots(1, len(score_keys), squeeze=False)[0], score_keys, strict=True
    ):
        for label, runs in series.items():
            ax.plot([run["seconds"] for run in runs], [run[key] for run in runs], "o-", label=label)
            for run in runs:
                style = {"xytext": (4, -10), "textcoords": "offset points", "fontsize": 8}
                ax.annotate(run["epochs"], (run["seconds"], run[key]), **style)
        ax.set(
            title=key.removeprefix(SCORE_PREFIX),
            xscale="log",
            xlabel="seconds from text to vectors",
        )
        ax.margins(0.1)
        ax.grid(alpha=0.3)
    lines = figure.axes[0].get_lines()
    figure.legend(handles=lines, title="Numbers are epochs", loc="outside right upper")
    figure.savefig(arguments.output)


if __name__ == "__main__":
    main()
