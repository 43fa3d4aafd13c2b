"""Streaming top-k selection over blocks of cosines.

A block has shape (queries, rows). A tie goes to the lower index, and NaN is never selected.
"""

import numpy as np

from fastvec.kernels.compiler import simd
from fastvec.kernels.compiler.bits import count_trailing_zeros
from fastvec.kernels.compiler.jit import inlined, kernel
from fastvec.kernels.compiler.search_simd import compare_greater
from fastvec.kernels.compiler.target import LANES

COSMUL_EPSILON = 1e-6  # prevents division by zero in 3CosMul
_TILE_COLUMNS = 128


@inlined
def _ranks_lower(score: float, index: int, other_score: float, other_index: int) -> bool:
    return (score < other_score) | ((score == other_score) & (index > other_index))


@inlined
def replace_heap_root(scores: np.ndarray, indices: np.ndarray, score: float, index: int) -> None:
    """Replace the root of a min-heap and restore the heap order."""
    node = 0
    while 2 * node + 1 < len(scores):
        child, sibling = 2 * node + 1, min(2 * node + 2, len(scores) - 1)
        child += _ranks_lower(scores[sibling], indices[sibling], scores[child], indices[child])
        if not _ranks_lower(scores[child], indices[child], score, index):
            break
        scores[node], indices[node] = scores[child], indices[child]
        node = child
    scores[node], indices[node] = score, index


@inlined
def _update_heap(values: np.ndarray, offset: int, heap: np.ndarray, indices: np.ndarray) -> None:
    address, width = simd.get_address(values, 0), len(values)
    for start in range(0, width, LANES):
        mask = compare_greater(simd.load_masked(address, start, width - start), heap[0])
        while mask:
            column, mask = start + count_trailing_zeros(mask), mask & mask - 1
            if column < width and values[column] > heap[0]:
                replace_heap_root(heap, indices, values[column], offset + column)


@inlined
def _sort_heap(heap: np.ndarray, indices: np.ndarray) -> None:
    for end in range(len(heap) - 1, 0, -1):
        score, index = heap[end], indices[end]
        heap[end], indices[end] = heap[0], indices[0]
        replace_heap_root(heap[:end], indices[:end], score, index)


@kernel
def update_top_k(block: np.ndarray, offset: int, scores: np.ndarray, indices: np.ndarray) -> None:
    """Merge block[q] into the heap (scores[q], indices[q]). Column j has the index offset + j."""
    for query in range(len(block)):
        _update_heap(block[query], offset, scores[query], indices[query])


@kernel
def sort_top_k(scores: np.ndarray, indices: np.ndarray) -> None:
    """Sort each heap of `update_top_k` in place, in descending order."""
    for query in range(len(scores)):
        _sort_heap(scores[query], indices[query])


@kernel
def select_top_k(values: np.ndarray, scores: np.ndarray, indices: np.ndarray) -> None:
    """Fill `scores` with the highest `values` in descending order. An unused index is -1."""
    scores[:], indices[:] = -np.inf, -1
    _update_heap(values, 0, scores, indices)
    _sort_heap(scores, indices)


@kernel
def combine_cosmul(block: np.ndarray, positive_mask: np.ndarray) -> None:
    """Set block[0] to the 3CosMul score of each column, given a row of cosines for each term."""
    for start in range(0, block.shape[1], LANES):
        count = block.shape[1] - start
        numerator = denominator = simd.broadcast(1)
        for term in range(len(block)):
            shifted = (simd.load_masked(simd.get_address(block, term), start, count) + 1) * 0.5
            if positive_mask[term]:
                numerator = numerator * shifted
            else:
                denominator = denominator * shifted
        scores = numerator / (denominator + COSMUL_EPSILON)
        simd.store_first(simd.get_address(block, 0), start, scores, count)


@inlined
def _score_analogy(cosines: tuple, is_cosmul: bool) -> simd.Vector:
    a, b, c = cosines
    if is_cosmul:
        return (b + 1) * (c + 1) / (simd.maximum(-1, a) * 2 + 2 + 4 * COSMUL_EPSILON)
    return b - a + c


@inlined
def _has_higher_score(addresses: tuple, start: int, is_cosmul: bool, best: float) -> int:
    """Test a whole tile without a branch for each vector. Few tiles hold a better answer."""
    highest = simd.broadcast(best)
    for step in range(0, _TILE_COLUMNS, 2 * LANES):
        left = _score_analogy(simd.load(addresses, start + step), is_cosmul)
        right = _score_analogy(simd.load(addresses, start + step + LANES), is_cosmul)
        highest = simd.maximum(right, simd.maximum(left, highest))
    return compare_greater(highest, best)


@kernel
def update_analogy_answers(
    block: np.ndarray,
    groups: np.ndarray,
    is_cosmul: bool,
    terms: np.ndarray,
    excluded: np.ndarray,
    scores: np.ndarray,
    answers: np.ndarray,
    lanes: np.ndarray,
) -> None:
    """Update the best answer to each question "a is to b as c is to x", and its score.

    terms[q] holds the rows of `block` with the cosines of a, b and c. 3CosAdd is b - a + c, and
    3CosMul is b c / (a + epsilon) on (cosine + 1) / 2. Column j answers groups[j], unless that is
    in excluded[q]. `lanes` is scratch for one vector.
    """
    width = block.shape[1]
    for tile in range(0, width, _TILE_COLUMNS):  # the words of a section stay in the L1 cache
        stop = min(tile + _TILE_COLUMNS, width)
        for q in range(len(terms)):
            addresses = (
                simd.get_address(block, terms[q, 0]),
                simd.get_address(block, terms[q, 1]),
                simd.get_address(block, terms[q, 2]),
            )
            is_whole = stop - tile == _TILE_COLUMNS
            if is_whole and not _has_higher_score(addresses, tile, is_cosmul, scores[q]):
                continue
            for start in range(tile, stop, LANES):
                score = _score_analogy(simd.load_masked(addresses, start, stop - start), is_cosmul)
                if not compare_greater(score, scores[q]):
                    continue
                simd.store(simd.get_address(lanes, 0), 0, score)
                for lane in range(min(LANES, stop - start)):
                    group = groups[start + lane]
                    is_excluded = group in (excluded[q, 0], excluded[q, 1], excluded[q, 2])
                    if lanes[lane] > scores[q] and not is_excluded:
                        scores[q], answers[q] = lanes[lane], group
