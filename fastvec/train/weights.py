"""The matrices that SGD trains in place."""

from dataclasses import dataclass
from operator import is_
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fastvec.kernels.huffman import build_implicit_links
from fastvec.kernels.layout import LINE_FLOATS, allocate_aligned_rows
from fastvec.runtime.parallel import split_range
from fastvec.vectors.subword import SubwordVectors
from fastvec.vectors.table import Vectors

if TYPE_CHECKING:
    from fastvec.train.model import Model

NODES, TREE = "node_matrix", "tree_links"  # in `Model.arrays`, for hierarchical softmax

_CHUNK_FLOATS = 1 << 18
_MIN_WIDE_START_TOKENS, _MIN_WIDE_START_SKEW = 4_000_000, 1000
_FLOAT = np.dtype(np.float32)


@dataclass(frozen=True)
class Weights:
    """Float32 matrices of one width and any row counts, each from `allocate_matrix`.

    Attributes:
        input: A row for each word, then any rows of subwords.
        output: A row for each word, for negative sampling.
        nodes: A row for each inner node of `tree`, for hierarchical softmax.
        tree: The links of `kernels.huffman`.
        documents: A row for each document tag.
    """

    input: np.ndarray
    output: np.ndarray | None = None
    nodes: np.ndarray | None = None
    tree: np.ndarray | None = None
    documents: np.ndarray | None = None

    @property
    def matrices(self) -> tuple[np.ndarray | None, ...]:
        """The matrices, in the order in which `kernels.sgd.replica` numbers them."""
        return self.input, self.output, self.nodes, self.documents

    def is_same(self, other: Weights) -> bool:
        """Return whether both consist of the same array objects."""
        return all(map(is_, self.matrices, other.matrices, strict=True))


def allocate_matrix(row_count: int, dim: int, *, contiguous: bool = False) -> np.ndarray:
    """Return float32 zeros that can be trained in place.

    Each row starts on a cache line, unless the matrix must be `contiguous`, which trains more
    slowly. The last row is followed by the slack that a vector access needs.
    """
    if not contiguous:
        return allocate_aligned_rows(row_count + 1, dim)[:row_count, :dim]
    values = allocate_aligned_rows(1, row_count * dim + LINE_FLOATS)[0]
    return values[: row_count * dim].reshape(row_count, dim)


def is_trainable(matrix: np.ndarray) -> bool:
    """Return whether a kernel may write whole vectors to every row of `matrix`."""
    base = matrix.base
    if not isinstance(base, np.ndarray) or base.ndim != 1 or not base.flags.owndata:
        return False
    if matrix.ndim != 2 or not matrix.flags.writeable or {base.dtype, matrix.dtype} != {_FLOAT}:
        return False
    is_row_major = matrix.strides[1] == 4 and matrix.strides[0] >= 4 * matrix.shape[1]
    slack = byte_bounds(base)[1] - byte_bounds(matrix)[1]
    return not matrix.size or (is_row_major and slack >= 4 * LINE_FLOATS)


def as_trainable(matrix: np.ndarray, *, contiguous: bool = False) -> np.ndarray:
    """Return `matrix` if it can be trained in place, and otherwise a copy that can."""
    if is_trainable(matrix := np.asarray(matrix)):
        return matrix
    copy = allocate_matrix(*matrix.shape, contiguous=contiguous)
    copy[:] = matrix
    return copy


def initialize_rows(
    rows: np.ndarray, seed: int | np.random.Generator, scale: float | None = None
) -> None:
    """Fill input rows uniformly on +-scale, by default word2vec's 1 / dim."""
    generator, dim = np.random.default_rng(seed), rows.shape[1]
    scale = 1 / dim if scale is None else scale
    for start, stop in split_range(len(rows), max(1, _CHUNK_FLOATS // dim)):
        values = generator.random((stop - start, dim), np.float32)
        values -= 0.5
        np.multiply(values, 2 * scale, out=rows[start:stop])


def choose_initial_scale(dim: int, counts: np.ndarray) -> float:
    """Return the range of the initial word vectors, for a vocabulary with these counts.

    On a large text a wider start leaves the saddle point at zero sooner, which gains 0.01 on
    analogies. In a short run, or on a graph, the random start would remain in the result.
    """
    is_large = counts.sum() >= _MIN_WIDE_START_TOKENS
    return (
        dim**-0.5
        if is_large and counts.max() >= _MIN_WIDE_START_SKEW * np.median(counts)
        else 1 / dim
    )


def get_input_matrix(vectors: Vectors) -> np.ndarray:
    """Return the rows that training changes: those of the words, then any of subwords."""
    return vectors.input_matrix if isinstance(vectors, SubwordVectors) else vectors.matrix


def get_tree(model: Model) -> np.ndarray:
    """Return the stored tree of a model, or else the Huffman tree of its counts."""
    if TREE in model.arrays:
        return np.asarray(model.arrays[TREE])
    return build_implicit_links(model.vectors.vocab.counts)


def get_model_weights(model: Model) -> Weights:
    """Return a model's matrices, as copies wherever they cannot be trained in place."""
    has_tree, documents = NODES in model.arrays, model.document_vectors
    return Weights(
        as_trainable(get_input_matrix(model.vectors)),
        as_trainable(model.context_vectors.matrix),
        as_trainable(model.arrays[NODES]) if has_tree else None,
        get_tree(model) if has_tree else None,
        None if documents is None else as_trainable(documents.matrix),
    )
