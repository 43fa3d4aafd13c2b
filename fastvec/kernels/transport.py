"""The transportation problem with integer masses, by successive shortest augmenting paths.

Potentials keep each reduced cost, costs[i, j] - source_potentials[i] - target_potentials[j],
non-negative, and zero where mass flows. Dijkstra's algorithm therefore finds each path.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastvec.kernels.compiler.jit import inlined, kernel
from fastvec.kernels.compiler.search_simd import add_square


class _Nodes(NamedTuple):
    """The sources or the targets."""

    masses: np.ndarray  # what remains to be sent or received
    potentials: np.ndarray
    distances: np.ndarray  # from the root of the current search
    parents: np.ndarray  # the node of the other side that precedes this one on its path
    is_unvisited: np.ndarray  # 1 until the search has visited the node, then 0


def compute_transport_cost(
    sources: np.ndarray, targets: np.ndarray, supplies: np.ndarray, demands: np.ndarray
) -> float:
    """Return the least sum of mass x Euclidean distance that moves `supplies` to `demands`.

    `sources` and `targets` are finite float32 matrices. The masses are integers with equal sums.
    """
    nodes = _allocate_nodes(supplies), _allocate_nodes(demands)
    costs = np.empty((len(sources), len(targets)))
    return _solve_transport(sources, targets, *nodes, costs, np.zeros(costs.shape[::-1], np.int64))


def _allocate_nodes(masses: np.ndarray) -> _Nodes:
    floats, integers = np.zeros((2, len(masses))), np.zeros((2, len(masses)), np.int64)
    return _Nodes(masses.astype(np.int64), floats[0], floats[1], integers[0], integers[1])


@inlined
def _relax_edges(costs: np.ndarray, source: int, offset: float, targets: _Nodes) -> Any:
    """Shorten the paths to unvisited targets by the edges of one source."""
    _, potentials, distances, parents, is_unvisited = targets
    for j in range(len(costs)):  # LLVM vectorizes this loop
        distance = offset + costs[j] - potentials[j]
        is_shorter = (distance < distances[j]) & (is_unvisited[j] != 0)
        distances[j] = distance if is_shorter else distances[j]
        parents[j] = source if is_shorter else parents[j]


@inlined
def _find_path(
    costs: np.ndarray, flows: np.ndarray, root: int, sources: _Nodes, targets: _Nodes
) -> int:
    """Return the nearest target that lacks mass, and update the parents and the potentials."""
    sources.is_unvisited[:], targets.is_unvisited[:], targets.distances[:] = 1, 1, math.inf
    sources.is_unvisited[root], sources.distances[root] = 0, 0
    _relax_edges(costs[root], root, -sources.potentials[root], targets)
    while True:
        target, distance = 0, math.inf
        for j in range(len(flows)):
            if targets.is_unvisited[j] and targets.distances[j] < distance:
                target, distance = j, targets.distances[j]
        if targets.masses[target]:
            break
        targets.is_unvisited[target] = 0
        for i in range(len(costs)):  # flow can be sent back at no reduced cost
            if flows[target, i] and sources.is_unvisited[i]:
                sources.is_unvisited[i], sources.distances[i], sources.parents[i] = (
                    0,
                    distance,
                    target,
                )
                _relax_edges(costs[i], i, distance - sources.potentials[i], targets)
    for i in range(len(costs)):
        sources.potentials[i] += 0 if sources.is_unvisited[i] else distance - sources.distances[i]
    for j in range(len(flows)):
        targets.potentials[j] -= 0 if targets.is_unvisited[j] else distance - targets.distances[j]
    return target


@inlined
def _augment_path(flows: np.ndarray, root: int, end: int, sources: _Nodes, targets: _Nodes) -> None:
    """Send as much mass as the path from `root` to the target `end` allows."""
    mass, source = min(sources.masses[root], targets.masses[end]), targets.parents[end]
    while source != root:
        mass = min(mass, flows[sources.parents[source], source])
        source = targets.parents[sources.parents[source]]
    sources.masses[root] -= mass
    targets.masses[end] -= mass
    source = targets.parents[end]
    flows[end, source] += mass
    while source != root:
        target = sources.parents[source]
        flows[target, source] -= mass
        source = targets.parents[target]
        flows[target, source] += mass


@kernel
def _solve_transport(
    left: np.ndarray,
    right: np.ndarray,
    sources: _Nodes,
    targets: _Nodes,
    costs: np.ndarray,
    flows: np.ndarray,
) -> float:
    """Fill `costs` (sources, targets) and `flows` (targets, sources), and return the total cost."""
    for i in range(len(left)):
        for j in range(len(right)):
            square = 0.0
            for column in range(left.shape[1]):
                square = add_square(square, np.float64(left[i, column]) - right[j, column])
            costs[i, j] = math.sqrt(square)
    for root in range(len(left)):
        while sources.masses[root]:
            end = _find_path(costs, flows, root, sources, targets)
            _augment_path(flows, root, end, sources, targets)
    total = 0.0
    for j in range(len(right)):
        for i in range(len(left)):
            total += flows[j, i] * costs[i, j]
    return total
