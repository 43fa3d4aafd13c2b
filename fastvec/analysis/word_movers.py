"""Word Mover's Distance between two documents, as a transportation problem."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from fastvec.kernels.transport import compute_transport_cost
from fastvec.vectors.queries import Table
from fastvec.vectors.terms import resolve_terms
from fastvec.vocab import Word, as_words


def compute_word_movers_distance(
    table: Table, first: Iterable[Word], second: Iterable[Word], *, unit: bool = True
) -> float:
    """Return the least cost of moving the word frequencies of `first` to those of `second`.

    The cost of a move is the Euclidean distance of the vectors, at length 1 if `unit`. Words
    without a vector are ignored, and the distance is infinite if a document has no other.
    """
    sources, targets = (Counter(filter(table.has_vector, as_words(d))) for d in (first, second))
    if not sources or not targets:
        return math.inf
    vectors = resolve_terms(table, [*sources, *targets], "all" if unit else "none")
    # Scaling each count by the other document's length makes the masses integers with equal sums.
    supplies = np.array([*sources.values()]) * targets.total()
    demands = np.array([*targets.values()]) * sources.total()
    cost = compute_transport_cost(
        vectors[: len(sources)], vectors[len(sources) :], supplies, demands
    )
    return cost / (sources.total() * targets.total())
