"""Norms, sums and distances of a few float32 or float64 vectors, computed in float64."""

import math
from typing import Any

import numpy as np

from fastvec.kernels.compiler.jit import inlined, kernel
from fastvec.kernels.compiler.search_simd import add_square


@inlined
def _compute_norm(vector: np.ndarray) -> Any:
    total = 0.0
    for column in range(len(vector)):
        total = add_square(total, vector[column])
    return math.sqrt(total)


@kernel
def normalize_rows(vectors: np.ndarray, out: np.ndarray) -> float:
    """Set out[i] = vectors[i] / |vectors[i]|, or zero. Return the sum of the norms."""
    norm_sum = 0.0
    for row in range(len(vectors)):
        norm = _compute_norm(vectors[row])
        scale = 1 / norm if norm else 0.0
        norm_sum += norm
        for column in range(vectors.shape[1]):
            out[row, column] = vectors[row, column] * scale
    return norm_sum


@kernel
def combine_rows(
    vectors: np.ndarray, weights: np.ndarray, is_unit_terms: bool, total: np.ndarray
) -> float:
    """Add weights[i] * vectors[i] to `total`, and return its norm.

    With `is_unit_terms`, each nonzero vector is scaled to length 1 first.
    """
    for row in range(len(vectors)):
        norm = _compute_norm(vectors[row])
        if not norm < math.inf:
            return math.nan
        scale = weights[row] / norm if is_unit_terms and norm else weights[row]
        for column in range(len(total)):
            total[column] += scale * vectors[row, column]
    return _compute_norm(total)
