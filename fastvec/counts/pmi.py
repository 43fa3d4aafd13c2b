"""Pointwise mutual information of the observed pairs."""

from typing import Any, Unpack

import numpy as np
from scipy import sparse

from fastvec.config import PmiConfig, accepts, split_options
from fastvec.config.options import PmiOptions
from fastvec.counts.pair_counts import PairCounts
from fastvec.errors import InputError
from fastvec.linalg.csr import compute_marginals, scale_matrix, validate_csr
from fastvec.runtime.resources import Resources

# A ratio of exactly 1 may round to just above 1, which must not count as positive PMI.
_MIN_POSITIVE_RATIO = 1 + 5e-8  # in float32 this is 1


@accepts(PmiConfig, Resources)
def pmi(counts: PairCounts | Any, **options: Unpack[PmiOptions]) -> sparse.csr_array:
    """Compute PMI - log(shift) for every observed pair.

    PMI(w, c) = log(#(w,c) * sum of #(c')^smoothing / (#(w) * #(c)^smoothing)).

    Args:
        counts: `PairCounts`, or a SciPy or dense matrix of counts.
        **options: `shift`, `smoothing`, `threads`, `memory` and `scratch`.

    Returns:
        A float32 matrix in which an absent entry represents minus infinity.

    Raises:
        InputError: A count is negative or not finite, or a setting is invalid.

    Example:
        >>> pmi([[2, 0], [0, 2]]).data  # log 2
        array([0.6931472, 0.6931472], dtype=float32)
    """
    settings, limits = split_options(options, PmiConfig, Resources)
    return compute_pmi(counts, PmiConfig(**settings), Resources(**limits), positive=False)


@accepts(PmiConfig, Resources)
def ppmi(counts: PairCounts | Any, **options: Unpack[PmiOptions]) -> sparse.csr_array:
    """Compute positive PMI: max(PMI - log(shift), 0).

    Args:
        counts: `PairCounts`, or a SciPy or dense matrix of counts.
        **options: `shift`, `smoothing`, `threads`, `memory` and `scratch`.

    Returns:
        A float32 matrix that stores only the positive entries.

    Raises:
        InputError: A count is negative or not finite, or a setting is invalid.

    Example:
        >>> vectors = SparseVectors(counts.vocab, ppmi(counts, smoothing=0.75))
    """
    settings, limits = split_options(options, PmiConfig, Resources)
    return compute_pmi(counts, PmiConfig(**settings), Resources(**limits), positive=True)


def compute_pmi(
    counts: PairCounts | Any, config: PmiConfig, resources: Resources, *, positive: bool
) -> sparse.csr_array:
    """Return `ppmi` if `positive`, and otherwise `pmi`."""
    if isinstance(counts, PairCounts):
        matrix, (row_sums, column_sums) = counts.matrix, counts.marginals
    else:
        matrix = validate_csr(counts, resources)
        row_sums, column_sums = compute_marginals(matrix, resources)
    with np.errstate(all="ignore"):
        smoothed = np.where(column_sums > 0, column_sums**config.smoothing, 0)
        row_scales = np.where(row_sums > 0, 1 / row_sums, 0)
        column_scales = np.where(column_sums > 0, smoothed.sum() / smoothed / config.shift, 0)
    if not all(np.isfinite(values).all() for values in (row_sums, row_scales, column_scales)):
        raise InputError("the counts or the shift are too large or too small for 64-bit floats")
    # A ratio is at most its column's scale. float32 is faster, if it can represent every ratio.
    precision = np.float32 if positive and column_scales.max() < 1e38 else np.float64
    threshold = _MIN_POSITIVE_RATIO if positive else 0.0
    return scale_matrix(
        matrix, row_scales, column_scales, resources, threshold, logarithm=True, precision=precision
    )
