"""The scores w.c of a model or of a sparse matrix, and their losses as negatives."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastvec.errors import InputError
from fastvec.kernels.equivalence import apply_softplus, compute_dot_products
from fastvec.linalg.csr import validate_csr
from fastvec.runtime.parallel import split_range
from fastvec.runtime.resources import Resources
from fastvec.train.model import Model
from fastvec.vectors.sparse import SparseVectors

_TILE_COLUMNS = 1024


class ScoredPairs(NamedTuple):
    """The observed pairs of a block of rows. `rows` count from the start of the block."""

    rows: np.ndarray
    columns: np.ndarray
    counts: np.ndarray
    scores: np.ndarray


def compute_softplus(values: np.ndarray) -> np.ndarray:
    """Return log(1 + exp(values)) as float32."""
    losses = values.astype(np.float32)
    apply_softplus(losses)
    return losses


class FactoredScores:
    """The entries of W C^T."""

    def __init__(self, model: Model) -> None:
        self._words, self._contexts = model.vectors.matrix, model.context_vectors.matrix
        if self._words.shape[1] != self._contexts.shape[1]:
            raise InputError("the model's word and context vectors differ in dim")
        self.shape = len(self._words), len(self._contexts)

    def get_entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        operands = (self._words, rows), (self._contexts, columns)
        addresses = (m.ctypes.data + m.strides[0] * ids.astype(np.intp) for m, ids in operands)
        out = np.empty(len(rows), np.float32)
        compute_dot_products(*addresses, self._words.shape[1], out)
        return out

    def score_rows(
        self, start: int, counts: sparse.csr_array, noise: np.ndarray | None
    ) -> tuple[ScoredPairs, np.ndarray | None]:
        """Score the pairs in `counts`, whose first row is word `start`.

        Given `noise`, also return each row's expected loss on a negative from that distribution.
        """
        block = counts.tocsc()  # so that each context's vector is read from memory once
        rows, columns = block.tocoo(copy=False).coords
        if noise is None:
            scores = self.get_entries(rows + start, columns)
            return ScoredPairs(rows, columns, block.data, scores), None
        words = self._words[start : start + block.shape[0]]
        scores, losses = np.empty(block.nnz, np.float32), np.zeros(len(words))
        for first, last in split_range(len(noise), _TILE_COLUMNS):
            tile = self._contexts[first:last] @ words.T
            entries, flat_tile = slice(block.indptr[first], block.indptr[last]), tile.ravel()
            scores[entries] = flat_tile[(columns[entries] - first) * len(words) + rows[entries]]
            apply_softplus(flat_tile)
            losses += noise[first:last].astype(np.float32) @ tile
        return ScoredPairs(rows, columns, block.data, scores), losses


class SparseScores:
    """The entries of a sparse matrix, with the methods of `FactoredScores`."""

    def __init__(self, matrix: Any, resources: Resources) -> None:
        matrix = matrix.matrix if isinstance(matrix, SparseVectors) else matrix
        if not sparse.issparse(matrix):
            raise InputError("expected a Model, with its context vectors, or a matrix from ppmi")
        self._matrix, self.shape = validate_csr(matrix, resources, signed=True), matrix.shape

    def get_entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if not len(rows):
            return np.empty(0, np.float32)
        # SciPy uses binary search only if the lookups are over a tenth of the stored entries.
        start, stop = rows.min(), rows.max() + 1
        return self._matrix[start:stop][rows - start, columns]

    def score_rows(
        self, start: int, counts: sparse.csr_array, noise: np.ndarray | None
    ) -> tuple[ScoredPairs, np.ndarray | None]:
        rows, columns = counts.tocoo(copy=False).coords
        pairs = ScoredPairs(rows, columns, counts.data, self.get_entries(rows + start, columns))
        if noise is None:
            return pairs, None
        # An absent entry loses softplus(0) = log 2, and `noise` sums to 1.
        block = self._matrix[start : start + counts.shape[0]]
        block.data = compute_softplus(block.data) - np.float64(math.log(2))
        return pairs, math.log(2) + block @ noise
