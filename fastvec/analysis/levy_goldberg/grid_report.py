"""A finished grid as Levy and Goldberg's two tables, and as a figure."""

from typing import Any

import numpy as np

from fastvec.analysis.levy_goldberg.grid import GridResult
from fastvec.errors import import_extra
from fastvec.kernels.equivalence import DENSITY_RANGE


def format_tables(results: list[GridResult]) -> str:
    """Return Markdown: the deviations, the fits, and the scores at each method's largest dim."""
    negatives = list(dict.fromkeys(result.k for result in results))
    columns = list(dict.fromkeys((result.method, result.dim) for result in results))
    by_key = {(result.method, result.dim, result.k): result for result in results}
    titles = [f"{method} {dim or ''}".strip() for method, dim in columns]

    def format_by_k(*fields: tuple[str, str]) -> str:
        def format_report(report: dict[str, Any]) -> str:
            return " / ".join(_format_value(report[name], spec) for name, spec in fields)

        rows = [
            [str(k), *(format_report(by_key[*c, k].report) for c in columns)] for k in negatives
        ]
        return _format_table(["k", *titles], rows)

    parts = [
        "Table 1. The loss's deviation from its optimum, by method and dim.",
        format_by_k(("deviation", ".1%")),
        f"Correlation / slope of w.c on the optimum, over pairs with a count of at least "
        f"{results[0].report['min_count']:g}.",
        format_by_k(("correlation", ".3f"), ("slope", ".2f")),
    ]
    if results[0].scores:
        largest = dict(sorted(columns, key=lambda column: column[1] or 0))
        methods = [(method, dim) for method, dim in columns if largest[method] == dim]
        rows = [
            [_escape_markdown(name), _format_value(results[-1].coverage.get(name), ".1%")]
            + [
                " / ".join(_format_value(by_key[*method, k].scores[name], ".3f") for k in negatives)
                for method in methods
            ]
            for name in results[0].scores
        ]
        parts += [
            f"Table 2. Scores at k = {' / '.join(map(str, negatives))}, analogies by 3CosMul.",
            _format_table(
                ["Task", "Coverage", *(titles[columns.index(method)] for method in methods)], rows
            ),
        ]
    return "\n\n".join(parts) + "\n"


def _format_value(value: float | None, format_spec: str) -> str:
    return "n/a" if value is None else format(value, format_spec)


def _escape_markdown(text: str) -> str:
    return "".join(f"\\{c}" if c in "\\`*_[]<>|$&~" else c for c in " ".join(text.split()))


def _format_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def draw_figure(results: list[GridResult], densities: list[np.ndarray]) -> Any:
    """Draw w.c against PMI - log k for the largest SGNS at the middle k, and deviation by dim."""
    figure = import_extra("matplotlib.figure", "plot").Figure((11, 4.6), 130, layout="constrained")
    left, right = figure.subplots(1, 2)
    negatives = sorted({result.k for result in results})
    selected = max(
        (i for i, result in enumerate(results) if result.method == "SGNS"),
        key=lambda i: (results[i].k == negatives[len(negatives) // 2], results[i].dim),
    )
    _draw_density(left, results[selected], densities[selected])

    for index, k in enumerate(negatives):
        for method, style in (("SGNS", "o-"), ("SVD", "s--")):
            line = [
                (c.dim, c.report["deviation"]) for c in results if (c.method, c.k) == (method, k)
            ]
            dims, deviations = np.array(sorted(line)).reshape(-1, 2).T
            right.plot(dims, 100 * deviations, style, color=f"C{index}", label=f"{method}, k = {k}")
    right.set(xlabel="dim", ylabel="loss above its optimum", yscale="log")
    ticker = import_extra("matplotlib.ticker", "plot")
    right.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    right.yaxis.set_major_formatter("{x:g}%")
    low, high = right.get_ylim()
    right.yaxis.set_minor_formatter("{x:g}%" if high < 4 * low else "")
    right.set_xticks(sorted({result.dim for result in results if result.dim}))
    right.grid(alpha=0.3)
    right.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def _draw_density(ax: Any, result: GridResult, density: np.ndarray) -> None:
    edges = np.linspace(*DENSITY_RANGE, len(density) + 1)
    used = np.flatnonzero(density.any(axis=0) | density.any(axis=1))
    limits = edges[[used[0], used[-1] + 1]] if len(used) else DENSITY_RANGE
    if len(used):
        mesh = ax.pcolormesh(edges, edges, np.ma.masked_equal(density.T, 0), norm="log")
        label = f"pairs with a count of at least {result.report['min_count']:g}"
        ax.figure.colorbar(mesh, label=label)
    ax.plot(limits, limits, color="tab:red", linewidth=1)
    ax.set(xlim=limits, ylim=limits, xlabel="PMI - log k", ylabel="w.c", aspect="equal")
    ax.set_title(f"SGNS, k = {result.k}, dim {result.dim}")
