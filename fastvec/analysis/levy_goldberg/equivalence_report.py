"""The result of `pmi_equivalence`, as an object, as text and as JSON."""

import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from fastvec.kernels.equivalence import BAND_EDGES


@dataclass(frozen=True)
class Fit:
    """The least-squares line of w.c on a reference, and their distance. NaN on too few cells."""

    cells: int
    correlation: float
    slope: float
    intercept: float
    rmse: float

    @classmethod
    def _from_sums(cls, sums: np.ndarray) -> Self:
        with np.errstate(all="ignore"):
            _, x, y, xx, xy, yy = sums / sums[0]
            variance = xx - x * x if sums[0] > 1 else np.nan
            slope = (xy - x * y) / variance
            correlation = slope * np.sqrt(variance / (yy - y * y))
            rmse = np.sqrt(np.maximum(xx - 2 * xy + yy, 0))
            return cls(int(sums[0]), *map(float, (correlation, slope, y - slope * x, rmse)))

    def _format_row(self, label: str) -> str:
        values = (self.correlation, self.slope, self.intercept, self.rmse)
        return f"{label:24}{self.cells:12,}" + "".join(f"{value:13.3f}" for value in values)


@dataclass(frozen=True)
class EquivalenceReport(Fit):
    """w.c against the optimum of its objective, over the cells with at least `min_count`.

    Attributes:
        textbook: The same against PMI - log k.
        gap: The root mean square difference between those two references.
        bands: The fit to the optimum by count. A key is the minimum count of its band.
        shift: The mean of (optimum + log k) - w.c, which should be `log_k`.
        deviation: (loss - optimal loss) / optimal loss, over all cells, observed or not.
        deviation_error: Its standard error if it was sampled, or else 0.
        density: A histogram with PMI - log k on its first axis and w.c on its second.
    """

    min_count: float
    textbook: Fit
    gap: float
    bands: dict[int, Fit]
    shift: float
    log_k: float
    deviation: float
    deviation_error: float
    density: np.ndarray = field(repr=False, compare=False)

    @classmethod
    def from_moments(
        cls,
        sums: np.ndarray,
        k: float,
        min_count: float,
        deviation: float,
        deviation_error: float,
        density: np.ndarray,
    ) -> Self:
        """`sums` has moments for the optimum, PMI - log k, the two references, and each band."""
        main, textbook, references, *bands = map(Fit._from_sums, sums)
        offset = (sums[0, 1] - sums[0, 2]) / main.cells if main.cells else math.nan
        return cls(
            **asdict(main),
            min_count=min_count,
            textbook=textbook,
            gap=references.rmse,
            bands=dict(zip(BAND_EDGES, bands, strict=True)),
            shift=math.log(k) + float(offset),
            log_k=math.log(k),
            deviation=float(deviation),
            deviation_error=float(deviation_error),
            density=density,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return all fields except `density`, with None for NaN."""
        values = {name: value for name, value in asdict(self).items() if name != "density"}
        return json.loads(json.dumps(values), parse_constant=lambda _: None)

    def to_json(self) -> str:
        """Return `to_dict()` as JSON."""
        return json.dumps(self.to_dict())

    def __str__(self) -> str:
        titles = ("correlation", "slope", "intercept", "RMSE")
        ends = [f"to {edge}" for edge in BAND_EDGES[1:]] + ["and up"]
        error = f" +- {self.deviation_error:.2%}" if self.deviation_error else ""
        lines = [
            f"{'w.c against':24}{'cells':>12}" + "".join(f"{title:>13}" for title in titles),
            self._format_row(f"optimum, count >= {self.min_count:g}"),
            self.textbook._format_row("PMI - log k, the same"),
            *(
                fit._format_row(f"  optimum, {start} {end}")
                for (start, fit), end in zip(self.bands.items(), ends, strict=True)
            ),
            "",
            f"Estimated shift {self.shift:.3f}, beside log k = {self.log_k:.3f}.",
            f"The loss is {self.deviation:.2%}{error} above its optimum.",
            f"The optimum and PMI - log k differ by {self.gap:.3f} (RMS): that is,",
            "by log(P(c) / Pn(c)), where P is a context's share of the pairs, Pn of the negatives.",
        ]
        return "\n".join(lines)
