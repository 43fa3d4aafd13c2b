"""A table whose vectors are the rows of a sparse matrix, such as PPMI."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from fastvec import validation
from fastvec.errors import InputError
from fastvec.kernels.compiler.jit import as_read_only
from fastvec.kernels.layout import allocate_aligned_rows
from fastvec.kernels.sparse import PANEL_WIDTH, multiply_panel
from fastvec.runtime.parallel import resolve_thread_count, run_tasks, split_range
from fastvec.vectors import search
from fastvec.vectors.queries import Table
from fastvec.vocab import Word

_BLOCK_ROWS = 2048
_MIN_PANEL_QUERIES = 8  # fewer do not repay the padding to PANEL_WIDTH


class SparseVectors(Table):
    """Words and their sparse vectors, with the queries of `Vectors`. It is never made dense.

    Args:
        words: Distinct strings or integers, or a `Vocab`, which is shared.
        matrix: A SciPy sparse matrix with one row for each word.
        counts: The count of each word, if known.

    Raises:
        InputError: `matrix` is dense or malformed, or does not match `words`.

    Example:
        >>> SparseVectors(counts.vocab, ppmi(counts)).most_similar("cat", topn=1)[0][0]
        'dog'
    """

    def _convert_matrix(self, matrix: Any) -> scipy.sparse.csr_array:
        if not scipy.sparse.issparse(matrix) or matrix.dtype.kind not in "fiub":
            raise InputError("the matrix must be a SciPy sparse matrix of real numbers")
        try:
            csr = as_csr(matrix).astype(np.float32, copy=False)
            csr.check_format(full_check=True)
        except ValueError as error:
            raise InputError(f"the sparse matrix is malformed: {error}") from error
        if not csr.has_canonical_format:
            csr = csr.copy()
            csr.sum_duplicates()
        return csr

    def get_word_vectors(self, words: Sequence[Word]) -> np.ndarray:
        return self._select_rows(self.rows(words)).toarray()

    def iter_cosine_blocks(
        self, queries: np.ndarray, rows: search.Rows, threads: int | None = None
    ) -> search.Blocks:
        if queries.shape[1:] != (self.dim,):
            raise InputError(f"queries of shape {queries.shape} do not have dim {self.dim}")
        thread_count = resolve_thread_count(threads)
        ranges = split_range(len(queries), PANEL_WIDTH)
        panels = run_tasks(
            lambda _, span: _build_panel(queries[slice(*span)]), ranges, thread_count
        )
        for start, stop in split_range(len(rows), _BLOCK_ROWS):
            block = self._select_rows(search.as_index_array(rows[start:stop]))
            yield start, _compute_cosines(block, panels, thread_count)[: len(queries)]

    def _select_rows(self, rows: np.ndarray) -> scipy.sparse.csr_array:
        """Return a copy of `rows`. SciPy trusts the index arrays, which the user can modify."""
        csr = self.matrix
        starts, stops = csr.indptr[rows], csr.indptr[rows + 1]
        if (
            (starts >= 0) & (starts <= stops) & (stops <= min(csr.indices.size, csr.data.size))
        ).all():
            block = csr[rows]
            if not block.nnz or 0 <= block.indices.min() <= block.indices.max() < self.dim:
                return block
        raise InputError("the sparse matrix is malformed: indptr or indices is out of range")


def as_csr(matrix: Any) -> scipy.sparse.csr_array:
    """Return any matrix as a float CSR array. The caller must validate its column indices."""
    matrix = matrix if scipy.sparse.issparse(matrix) else np.asarray(matrix)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
        raise ValueError(
            f"expected a 2-D numeric matrix, not {matrix.dtype} of shape {matrix.shape}"
        )
    validation.check_int("the larger dimension", max(matrix.shape), high=validation.MAX_WORDS)
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    # SciPy's conversions trust the indices too, so the matrix is rebuilt and validated first.
    layout = getattr(matrix, "format", None)
    if layout == "coo":
        matrix = scipy.sparse.coo_array((matrix.data.astype(dtype), matrix.coords), matrix.shape)
    elif layout in ("csr", "csc", "bsr"):
        data = np.ascontiguousarray(matrix.data, dtype)
        indices, indptr = map(np.ascontiguousarray, (matrix.indices, matrix.indptr))
        matrix = type(matrix)((data, indices, indptr), matrix.shape)
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("its index pointers decrease")
        matrix.check_format(full_check=layout != "csr")
    return scipy.sparse.csr_array(matrix.astype(dtype, copy=False))


def _build_panel(queries: np.ndarray) -> np.ndarray:
    """Return the queries as columns, padded to PANEL_WIDTH unless they are few."""
    if len(queries) < _MIN_PANEL_QUERIES:
        return np.ascontiguousarray(queries.T, np.float32)
    panel = allocate_aligned_rows(queries.shape[1], PANEL_WIDTH)
    panel[:, : len(queries)] = queries.T
    return panel


def _compute_cosines(
    rows: scipy.sparse.csr_array, panels: list[np.ndarray], threads: int
) -> np.ndarray:
    """Return the cosines of `rows` with the panels' unit columns, as (columns, rows)."""
    nonempty = np.flatnonzero(np.diff(rows.indptr))
    squares = np.zeros(rows.shape[0])
    squares[nonempty] = np.add.reduceat(
        np.square(rows.data, dtype=np.float64), rows.indptr[nonempty]
    )
    norms = np.sqrt(np.where(squares > 0, squares, 1))
    arrays = rows.indptr, rows.indices, rows.data.astype(np.float32, copy=False)
    cosines = np.empty((len(panels) * PANEL_WIDTH, len(norms)), np.float32)

    def multiply_rows(worker: int, index: int) -> None:
        if (panel := panels[index]).shape[1] < PANEL_WIDTH:
            products = rows @ panel
        else:
            products = allocate_aligned_rows(len(norms), PANEL_WIDTH)
            multiply_panel(tuple(map(as_read_only, arrays)), panel, products)
        cosines[index * PANEL_WIDTH :][: panel.shape[1]] = products.T / norms

    run_tasks(multiply_rows, range(len(panels)), threads)
    return cosines
