"""How close w.c comes to shifted PMI, after Levy and Goldberg (2014)."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from fastvec import validation
from fastvec.analysis.levy_goldberg.equivalence_report import EquivalenceReport
from fastvec.analysis.levy_goldberg.objective import (
    Objective,
    build_model_objective,
    build_pmi_objective,
)
from fastvec.analysis.levy_goldberg.score_matrices import (
    FactoredScores,
    SparseScores,
    compute_softplus,
)
from fastvec.config import PmiConfig
from fastvec.counts.counting import resolve_counts
from fastvec.errors import InputError
from fastvec.kernels.compiler.jit import as_read_only
from fastvec.kernels.equivalence import DENSITY_BINS, MOMENTS_SHAPE, add_pair_statistics
from fastvec.linalg.csr import partition_rows
from fastvec.runtime.blas import limit_blas_threads
from fastvec.runtime.resources import Resources
from fastvec.train.model import Model
from fastvec.vectors.sparse import SparseVectors

MAX_EXACT_ENTRIES = 1 << 30  # about 32,000 words
SAMPLE_SIZE = 1 << 22

_TASK_SAMPLES = 1 << 19
_TASK_PAIRS = 1 << 22
_TASK_ROWS = 1024  # their vectors stay in the last-level cache


def pmi_equivalence(
    model: Model | SparseVectors | sparse.sparray,
    source: Any,
    *,
    min_count: float = 20,
    shift: float | None = None,
    smoothing: float | None = None,
    exact: bool | None = None,
    threads: int | None = None,
) -> EquivalenceReport:
    """Compare w.c with the optimum of the model's own objective, and with PMI - log k.

    Args:
        model: A skip-gram or SVD model, or a matrix from `ppmi`, whose absent entries count as 0.
        source: The corpus or the `PairCounts` that it was computed from.
        min_count: Fit only pairs with at least this count. Rare pairs are mostly noise.
        shift, smoothing: For a matrix, the arguments of `ppmi`. A model stores its own.
        exact: Sum the loss over all pairs, or else sample it. None samples only for a model of
            over 32,000 words.
        threads: The maximum thread count.

    Returns:
        The regression of w.c on the optimum, and the loss's deviation from its optimum.

    Raises:
        InputError: The model does not factorize PMI, or was not trained on `source`.

    Example:
        >>> pmi_equivalence(train_word2vec(corpus), corpus).correlation
    """
    min_count = validation.check_float("min_count", min_count, low=0)
    resources, explicit = Resources(threads=threads), {"shift": shift, "smoothing": smoothing}
    explicit = {name: value for name, value in explicit.items() if value is not None}
    scores: FactoredScores | SparseScores
    if isinstance(model, Model):
        if explicit:
            raise InputError("shift and smoothing apply to a matrix; a model stores its own")
        objective, scores = build_model_objective(model, source, resources), FactoredScores(model)
    else:
        counts = resolve_counts(source, resources)
        objective = build_pmi_objective(counts, PmiConfig.from_options(explicit))
        scores = SparseScores(model, resources)
    if scores.shape != objective.counts.shape:
        raise InputError(f"the model has shape {scores.shape}, the counts {objective.counts.shape}")

    if exact is None:
        exact = isinstance(scores, SparseScores) or math.prod(scores.shape) <= MAX_EXACT_ENTRIES
    offsets = objective.counts.indptr + np.arange(scores.shape[0] + 1) * (_TASK_PAIRS // _TASK_ROWS)
    sum_rows = partial(_sum_rows, objective, scores, min_count, exact)
    with limit_blas_threads():
        parts = resources.map(sum_rows, partition_rows(offsets, _TASK_PAIRS))
    moments, density, loss, optimal_loss = (reduce(np.add, x) for x in zip(*parts, strict=True))
    error = 0.0
    if not exact:
        noise_loss, error = _estimate_noise_loss(objective, scores, resources)
        loss += noise_loss
    return EquivalenceReport.from_moments(
        moments, objective.k, min_count, loss / optimal_loss - 1, error / optimal_loss, density
    )


def _sum_rows(
    objective: Objective,
    scores: FactoredScores | SparseScores,
    min_count: float,
    exact: bool,
    start: int,
    stop: int,
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """Return the moments, the density, the loss and the optimal loss of rows start..stop.

    The loss includes that of the negatives only if `exact`.
    """
    pairs, noise_losses = scores.score_rows(
        start, objective.counts[start:stop], objective.noise if exact else None
    )
    negative_counts = objective.k * objective.word_sums[start:stop]
    moments, density = np.zeros(MOMENTS_SHAPE), np.zeros((DENSITY_BINS, DENSITY_BINS))
    distributions = objective.noise, objective.context_sums / objective.context_sums.sum()
    optimal_loss = add_pair_statistics(
        tuple(map(as_read_only, pairs)),
        negative_counts,
        *distributions,
        min_count,
        moments,
        density,
    )
    loss = np.einsum("i,i", pairs.counts, compute_softplus(-pairs.scores), dtype=np.float64)
    if noise_losses is not None:
        loss += negative_counts @ noise_losses
    return moments, density, loss, optimal_loss


def _estimate_noise_loss(
    objective: Objective, scores: FactoredScores | SparseScores, resources: Resources
) -> tuple[float, float]:
    """Return the loss of all negatives from sampled (word, negative) pairs, and its error."""
    pair_count = objective.word_sums.sum()
    distributions = objective.word_sums / pair_count, objective.noise

    def sample_losses(seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        indices = (rng.choice(len(p), _TASK_SAMPLES, p=p) for p in distributions)
        return compute_softplus(scores.get_entries(*indices))

    seeds = [(seed,) for seed in range(SAMPLE_SIZE // _TASK_SAMPLES)]
    losses = (
        objective.k * pair_count * np.concatenate(resources.map(sample_losses, seeds), dtype=float)
    )
    return losses.mean(), losses.std() / math.sqrt(len(losses))
