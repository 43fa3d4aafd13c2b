"""Scores, losses and regression statistics for the Levy-Goldberg report."""

import math

import numpy as np

from fastvec.kernels.compiler import simd
from fastvec.kernels.compiler.jit import inlined, kernel
from fastvec.kernels.compiler.target import LANES
from fastvec.kernels.cosine import compute_dot

BAND_EDGES = (0, 2, 5, 20, 100, 1000)
DENSITY_RANGE = (-12.0, 12.0)
DENSITY_BINS = 160
MOMENTS_SHAPE = (3 + len(BAND_EDGES), 6)

_ATANH_SERIES = tuple(np.float32(2 / power) for power in (11, 9, 7, 5, 3, 1))  # 2 atanh(r) / r
_LOG2_E = math.log2(math.e)
_MIN_POWER = -40  # the square of 2 ** _MIN_POWER is a normal float32


@kernel
def compute_dot_products(lefts: np.ndarray, rights: np.ndarray, dim: int, out: np.ndarray) -> None:
    """Set out[i] to the dot product of the `dim` floats at addresses lefts[i] and rights[i]."""
    for i in range(len(out)):
        out[i] = compute_dot(lefts[i], rights[i], dim)


@inlined
def _compute_softplus(scores: simd.Vector) -> simd.Vector:
    power = simd.exp2(simd.maximum(_MIN_POWER, simd.absolute(scores) * -_LOG2_E))
    ratio, series = power / (power + 2), simd.broadcast(0)
    for coefficient in _ATANH_SERIES:  # log(1 + power) = 2 atanh(ratio)
        series = simd.fma(series, ratio * ratio, coefficient)
    return simd.fma(series, ratio, simd.maximum(0, scores))


@kernel
def apply_softplus(values: np.ndarray) -> None:
    """Replace each float32 x by log(1 + exp(x)), within 1e-12 + a relative error of 1e-5."""
    address, tail_length = simd.get_address(values, 0), len(values) % LANES
    tail_start = len(values) - tail_length
    for start in range(0, tail_start, LANES):
        simd.store(address, start, _compute_softplus(simd.load(address, start)))
    tail = _compute_softplus(simd.load_masked(address, tail_start, tail_length))
    simd.store_first(address, tail_start, tail, tail_length)


@inlined
def _add_moments(moments: np.ndarray, x: float, y: float) -> None:
    for index, term in enumerate((1.0, x, y, x * x, x * y, y * y)):
        moments[index] += term


@kernel
def add_pair_statistics(
    pairs: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    negative_counts: np.ndarray,
    noise: np.ndarray,
    context_probabilities: np.ndarray,
    min_count: float,
    moments: np.ndarray,
    density: np.ndarray,
) -> float:
    """Add observed pairs to `moments` and `density`, and return their optimal loss.

    `pairs` holds rows, columns, counts and scores. Row w draws negative_counts[w] negatives from
    `noise`. `moments` has MOMENTS_SHAPE, in the order of `EquivalenceReport.from_moments`.
    """
    rows, columns, counts, scores = pairs
    optimal_loss, (low, high) = 0.0, DENSITY_RANGE
    for i in range(len(counts)):
        count, score, column = np.float64(counts[i]), np.float64(scores[i]), columns[i]
        if count == 0:  # zero loss at its optimum, which is minus infinity
            continue
        negatives = negative_counts[rows[i]] * noise[column]
        optimum = math.log(count / negatives)
        # count * softplus(-optimum) + negatives * softplus(optimum), without cancellation
        smaller, larger = min(count, negatives), max(count, negatives)
        optimal_loss += smaller * abs(optimum) + (smaller + larger) * math.log1p(smaller / larger)
        band = 0
        for edge in BAND_EDGES:
            band += int(count >= edge)
        _add_moments(moments[2 + band], optimum, score)
        if count >= min_count:
            textbook = optimum + math.log(noise[column] / context_probabilities[column])
            _add_moments(moments[0], optimum, score)
            _add_moments(moments[1], textbook, score)
            _add_moments(moments[2], optimum, textbook)
            scale = DENSITY_BINS / (high - low)
            x, y = (textbook - low) * scale, (score - low) * scale
            if 0 <= x < DENSITY_BINS and 0 <= y < DENSITY_BINS:
                density[int(x), int(y)] += 1
    return optimal_loss
