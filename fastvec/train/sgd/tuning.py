"""The choices that SGD makes from the data: the shape of a block, and each row's learning rate.

None of them moves the optimum of the objective, except the step limit while it is active.
`benchmarks/quality.py` is the test of any change here.
"""

import math
from typing import NamedTuple

import numpy as np

from fastvec.kernels.compiler.row_products import TILE_ROWS
from fastvec.kernels.compiler.simd import LANES
from fastvec.kernels.sgd.plan import BlockShape
from fastvec.kernels.sgd.windows import CBOW, DBOW, SKIPGRAM, Traversal
from fastvec.kernels.window import BOUNDARY
from fastvec.train.sgd.problem import Problem


class Sharing(NamedTuple):
    """How much one step shares."""

    block_size: int  # inputs that share their negatives
    run_length: int  # adjacent centers among them
    draws: float  # negatives that an input uses, for each unit of `negative`
    max_band: int  # window distances in one skip-gram input
    is_correlated: bool = False  # the inputs of a block often use the same rows


_SKIPGRAM = Sharing(16, 8, 1.8, 10)
_CBOW = Sharing(16, 8, 0.8, 10)  # sampling its centers, as in skip-gram, costs 0.05 on analogies
_DBOW = Sharing(8, 6, 3.2, 10)
# Where neighbors are alike, sharing more than this costs up to 0.2 in precision.
_CORRELATED = Sharing(8, 1, 6.4, 10, True)
_SMALL_VOCABULARY = Sharing(8, 1, 3.2, 10, True)  # half the draws cost 0.01 in precision
# Contexts that are alike have the same path, and their steps on its nodes would add up.
_CORRELATED_TREE = Sharing(4, 1, 1.6, 1, True)

_MAX_REPETITION = 0.12  # text is near 0.04, and walks on trees or grids are above 0.4
_MAX_SHARED_RATE, _HIGH_RATE_BAND = 0.075, 2
_MIN_SHARED_WORDS = 3000
_MIN_SHARED_TOKENS = 1_000_000
_SAMPLE_COUNT, _SAMPLE_TOKENS, _REPETITION_DISTANCE = 16, 1024, 6

_MAX_DRAW_MULTIPLE = 2.2  # the negatives of the rarest words, over the mean
# An input with a number of pairs outside this range gets fewer or more negatives, in proportion.
_MIN_SCALED_PAIRS, _MAX_SCALED_PAIRS = 4, 8
_MAX_STEP = 0.5

# The fraction of a row's error that one example removes at a learning rate of 1, for merging.
# Too low a value lets merged rows oscillate, and too high a value slows the frequent ones.
CURVATURE, CORRELATED_CURVATURE = 0.5, 2.0

_REFERENCE_UPDATES = 18_000  # a row with this many updates trains at the base rate
_TYPICAL_MULTIPLE = (
    2.5  # or with this multiple of a typical token's, so that equal rows gain little
)
_RATE_EXPONENT = 0.3
_MAX_RATE_MULTIPLE = 8
MAX_SUBWORD_MULTIPLE = 2  # above it a rare word's own row takes over from its n-grams
_MAX_RAISED_RATE = 0.2
_MAX_STABLE_RATE, _MAX_BLOCK_STEP = 0.25, 3
_MAX_SUBWORD_BLOCK_STEP = 1  # words that share n-grams move together, so their inputs grow faster


def compute_row_rates(update_counts: np.ndarray, learning_rate: float) -> np.ndarray:
    """Return each row's multiple of the learning rate, from its expected updates in the run.

    Rare rows need longer steps to converge, and frequent ones shorter steps to average out noise.
    Fixed rates do this better and faster than AdaGrad with one accumulator for each row.
    """
    counts = np.maximum(update_counts, 1, dtype=np.float32)
    logs = np.log(counts)
    log_typical = (counts * logs).sum(dtype=np.float64) / max(1, counts.sum(dtype=np.float64))
    log_reference = min(math.log(_REFERENCE_UPDATES), math.log(_TYPICAL_MULTIPLE) + log_typical)
    limit = min(_MAX_RATE_MULTIPLE, max(1, _MAX_RAISED_RATE / learning_rate))
    return np.minimum(np.exp(_RATE_EXPONENT * (float(log_reference) - logs)), np.float32(limit))


def limit_target_rates(rates: np.ndarray, block_cells: np.ndarray, problem: Problem) -> None:
    """Lower the rates of rows that a block scores so often that their summed steps overshoot.

    That happens only with a few words or very many negatives. A learning rate that is itself too
    high is left to fail.
    """
    steps = min(problem.config.learning_rate, _MAX_STABLE_RATE) * np.maximum(block_cells, 1e-9)
    max_step = _MAX_SUBWORD_BLOCK_STEP if problem.has_subwords else _MAX_BLOCK_STEP
    np.minimum(rates, max_step / steps, out=rates)


def create_block_shape(
    dim: int, block_size: int, shared_count: float, draw_scale: float = 0.0
) -> BlockShape:
    """Return the shape of a block that shares at least `shared_count` negatives.

    With a `draw_scale` of 0, every input uses all of them.
    """
    shared_count = TILE_ROWS * math.ceil(shared_count / TILE_ROWS)
    stride = (shared_count // LANES + 1) * LANES
    return BlockShape(dim, block_size, shared_count, stride, draw_scale, _MAX_STEP)


def choose_blocks(
    problem: Problem, sharing: Sharing, keep: np.ndarray, rates: np.ndarray, pair_count: float
) -> tuple[BlockShape, list[Traversal]]:
    """Return the shape of a block, and how each architecture fills it.

    `keep` and `rates` are each word's probability of being kept by subsampling and its rate as an
    input. `pair_count` is the mean number of contexts in a window.
    """
    config, architectures = problem.config, problem.architectures
    block_size, run_length, draws, max_band, is_correlated = sharing
    shared_count = config.negative * draws * config.share_negatives
    draw_scale = mean_rate = 0.0
    if architectures == [SKIPGRAM] and config.share_negatives and not is_correlated and rates.all():
        mean_rate = float(np.average(rates, weights=problem.text_counts * keep))
        if not problem.has_subwords:  # beside the rows of its n-grams, a word's negatives are cheap
            shared_count *= min(1, pair_count / _MIN_SCALED_PAIRS)
            draw_scale = shared_count / (mean_rate * min(pair_count, _MAX_SCALED_PAIRS))
        shared_count *= _MAX_DRAW_MULTIPLE
    traversals = [
        Traversal(architecture, block_size, _DBOW.run_length, max_band, True, 0.0)
        if architecture == DBOW
        else Traversal(
            architecture,
            block_size // run_length,
            run_length,
            max_band,
            config.cbow_mean,
            mean_rate,
        )
        for architecture in architectures
    ]
    return create_block_shape(config.dim, block_size, shared_count, draw_scale), traversals


def measure_repetition(ids: np.ndarray, keep: np.ndarray) -> float:
    """Estimate the fraction of kept tokens that recur within a few positions."""
    starts = np.linspace(0, len(ids), _SAMPLE_COUNT, endpoint=False).astype(np.int64)
    sample = ids[starts[:, None] + np.arange(min(_SAMPLE_TOKENS, len(ids) // _SAMPLE_COUNT))]
    recurs = np.zeros(sample.shape, bool)
    for distance in range(1, _REPETITION_DISTANCE + 1):
        recurs[:, :-distance] |= sample[:, :-distance] == sample[:, distance:]
    weights = keep[sample] * (sample != BOUNDARY)
    return float((weights**2 * recurs).sum() / max(weights.sum(), 1e-9))


def choose_sharing(problem: Problem, keep: np.ndarray) -> Sharing:
    """Share less if steps are correlated or long, or the run is so short that speed is no gain."""
    config = problem.config
    default = {SKIPGRAM: _SKIPGRAM, CBOW: _CBOW, DBOW: _DBOW}[problem.architectures[-1]]
    if problem.is_inference:
        return default
    if config.learning_rate > _MAX_SHARED_RATE:  # an input then takes its pairs in smaller steps
        sharing = _CORRELATED._replace(max_band=_HIGH_RATE_BAND)
    elif (
        problem.text_counts * keep
    ).sum() * config.epochs < _MIN_SHARED_TOKENS or measure_repetition(
        problem.ids, keep
    ) > _MAX_REPETITION:
        sharing = _CORRELATED
    elif len(keep) < _MIN_SHARED_WORDS:
        sharing = _SMALL_VOCABULARY
    else:
        return default
    return _CORRELATED_TREE if config.hierarchical else sharing
