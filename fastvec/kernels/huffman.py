"""The binary tree of hierarchical softmax.

A tree over V words is an int64 array of 2V - 1 links: one for each word, then one for each inner
node in reverse, so that node n's is links[-1 - n]. A link is 2 * parent + side, or ROOT. A parent
has a lower number than its child nodes.
"""

import numpy as np

from fastvec.kernels.compiler.jit import kernel

ROOT = -1


def build_huffman_links(counts: np.ndarray) -> np.ndarray:
    """Return the Huffman tree of these counts. Its most used nodes have the lowest numbers.

    Ties are broken as in fastText, so that its files, which store no tree, can hold the nodes.
    """
    return _build_links(counts, np.argsort(-counts, kind="stable")[::-1], prefers_leaves=False)


def build_fasttext_links(counts: np.ndarray) -> np.ndarray:
    """Return the tree that fastText derives from a file's counts, which it assumes are sorted."""
    return _build_links(counts, np.arange(len(counts))[::-1], prefers_leaves=False)


def build_implicit_links(counts: np.ndarray) -> np.ndarray:
    """Return the tree of a `.fv` file or a pickle that stores nodes but no links."""
    return _build_links(counts, np.argsort(counts, kind="stable"), prefers_leaves=True)


def _build_links(counts: np.ndarray, order: np.ndarray, *, prefers_leaves: bool) -> np.ndarray:
    links = np.full(2 * len(counts) - 1, ROOT, np.int64)
    # A word with a count of 0 still needs a short path.
    weights = np.append(np.maximum(counts, 1), np.zeros(len(counts) - 1, np.int64))
    _join_nodes(order.copy(), weights, links, int(prefers_leaves))
    return links


def split_links(links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return views of the links of the words, and of the inner nodes by number."""
    word_count = (len(links) + 1) // 2
    return links[:word_count], links[word_count:][::-1]


def extend_tree(links: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the tree with leaves for the words of `counts` beyond those that it has.

    Each new word shares a new node with one of the rarest leaves. Every existing node keeps its
    number and its subtrees' words, so its trained vector stays valid.
    """
    words, nodes = split_links(links)
    while len(words) < len(counts):
        added = min(len(counts) - len(words), len(words))
        leaves = np.argsort(counts[: len(words)], kind="stable")[:added]
        parents = len(nodes) + np.arange(added)
        nodes, words = np.append(nodes, words[leaves]), np.append(words, 2 * parents + 1)
        words[leaves] = 2 * parents
    return np.append(words, nodes[::-1])


def is_valid_tree(links: np.ndarray, word_count: int) -> bool:
    """Return whether every path of `links` stays in range and ends at the root."""
    if links.shape != (2 * word_count - 1,) or links.dtype != np.int64:
        return False
    words, nodes = split_links(links)
    in_range = links.min() >= ROOT and words.max() >> 1 < len(nodes)
    return bool(in_range and (nodes >> 1 < np.arange(len(nodes))).all())


def sum_subtrees(links: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the sum of the words' weights under each inner node, and the longest path's length."""
    words, nodes = (np.array(part) for part in split_links(links))
    sums, heights = np.zeros(len(words)), np.zeros(len(words), np.int64)
    _sum_subtrees(words, nodes, np.array(weights, np.float64), sums, heights)
    return sums, int(heights.max()) + 1


@kernel
def _sum_subtrees(
    words: np.ndarray, nodes: np.ndarray, weights: np.ndarray, sums: np.ndarray, heights: np.ndarray
) -> None:
    for word in range(len(words)):
        if words[word] != ROOT:
            sums[words[word] >> 1] += weights[word]
    for node in range(len(nodes) - 1, -1, -1):
        if nodes[node] != ROOT:
            parent = nodes[node] >> 1
            sums[parent] += sums[node]
            heights[parent] = max(heights[parent], heights[node] + 1)


@kernel
def _join_nodes(order: np.ndarray, weights: np.ndarray, links: np.ndarray, leaf_bias: int) -> None:
    """Join the two lightest nodes until one is left. Inner nodes arise in order of weight.

    A leaf wins a tie with an inner node if `leaf_bias` is 1, and loses it if that is 0.
    """
    word_count = len(order)
    leaf, inner = 0, word_count
    for parent in range(word_count - 1):
        for side in range(2):
            no_inner = inner == word_count + parent
            bound = weights[inner] + leaf_bias
            if leaf < word_count and (no_inner or weights[order[leaf]] < bound):
                child = order[leaf]
                leaf += 1
            else:
                child = inner
                inner += 1
            links[child] = 2 * (word_count - 2 - parent) + side
            weights[word_count + parent] += weights[child]
