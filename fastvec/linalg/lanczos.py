"""The leading eigenvectors of A A^T by block Lanczos, with thick restarts."""

import numpy as np
lazy from scipy import linalg

from fastvec.errors import TrainingError
from fastvec.kernels.layout import allocate_aligned_rows
from fastvec.kernels.sparse import PANEL_WIDTH
from fastvec.linalg.dense import (
    SparseOperator,
    compute_inner_products,
    copy_rows,
    multiply_dense,
    orthonormalize_columns,
    project_out,
)
from fastvec.runtime.progress import Advance
from fastvec.runtime.resources import Resources

TOLERANCE = 2e-4  # the relative error allowed in an eigenvalue: twice that in a singular value
EXTRA_DIMENSIONS = 4 * PANEL_WIDTH  # dimensions that the iteration needs beyond the rank

_RESOLUTION = 1e-4  # float32 cannot resolve eigenvalues below this fraction of the largest
_NOISE = 1e-12
_MAX_RESTARTS = 200
_RESTART_FRACTION = 0.85  # past this fraction of the capacity, a check waits for the restart


def get_basis_capacity(rank: int) -> int:
    """Return the basis size at which to restart. A larger one saves few products, and is slower."""
    return 2 * rank + 16 * PANEL_WIDTH


class Lanczos:
    """Finds `rank` eigenvectors of `matrix @ transpose`, of size above rank + EXTRA_DIMENSIONS."""

    def __init__(
        self,
        matrix: SparseOperator,
        transpose: SparseOperator,
        rank: int,
        resources: Resources,
        advance: Advance,
    ) -> None:
        self._matrix, self._transpose, self._rank = matrix, transpose, rank
        self._resources, self._advance = resources, advance
        row_count, column_count = matrix.shape
        capacity = min(get_basis_capacity(rank), row_count - PANEL_WIDTH)
        # Column-major, so that unused columns take no memory.
        self._basis = resources.allocate((capacity, row_count), np.float32).T
        self._block, self._product = (
            allocate_aligned_rows(row_count, PANEL_WIDTH),
            allocate_aligned_rows(row_count, PANEL_WIDTH),
        )
        self._intermediate = allocate_aligned_rows(column_count, PANEL_WIDTH)
        self._rng = np.random.default_rng(0)
        self._noise_floor = 0.0

    def compute_eigenvectors(self) -> np.ndarray:
        """Return the eigenvectors as columns, largest eigenvalue first."""
        locked = 0
        while locked < self._rank:
            locked += self._count_reliable(self._iterate_until_converged(locked))
        return self._basis[:, : self._rank]

    def _count_reliable(self, values: np.ndarray) -> int:
        """Return how many converged eigenvalues to keep. The others need a new starting block."""
        if values[0] <= self._noise_floor:
            return len(values)
        reliable_count = int(np.count_nonzero(values > _RESOLUTION * values[0]))
        # One starting block finds an eigenvalue with multiplicity at most PANEL_WIDTH.
        runs = np.flatnonzero(
            values[PANEL_WIDTH - 1 :] > (1 - 5 * TOLERANCE) * values[: 1 - PANEL_WIDTH]
        )
        if len(runs) and values[-1] < (1 - TOLERANCE / 2) * values[runs[0]]:
            return min(reliable_count, int(runs[0]) + PANEL_WIDTH)
        return reliable_count

    def _iterate_until_converged(self, locked: int) -> np.ndarray:
        """Put eigenvectors after the `locked` first columns of the basis; return their values."""
        count, active = self._rank - locked, self._basis[:, locked:]
        capacity = active.shape[1]
        # The lower triangle of Q^T A A^T Q.
        projection = np.zeros((capacity + PANEL_WIDTH, capacity), np.float32)
        self._block[:] = self._rng.random(self._block.shape, np.float32) - 0.5
        orthonormalize_columns(self._block, self._basis[:, :locked], self._rng, self._resources)
        size, coupled, next_check = 0, 0, 2 * count + 4 * PANEL_WIDTH
        for _ in range(_MAX_RESTARTS):
            while size + PANEL_WIDTH <= capacity:
                last = slice(size, size + PANEL_WIDTH)
                coupling = self._extend_basis(locked, coupled, size, projection)
                coupled, size = size, last.stop
                is_due = size >= next_check and size < _RESTART_FRACTION * capacity
                if not is_due and size + PANEL_WIDTH <= capacity:
                    continue
                values, vectors = linalg.eigh(projection[:size, :size], driver="evd")
                values, vectors = values[::-1], np.ascontiguousarray(vectors[:, ::-1])
                residuals = coupling @ vectors[last]
                residual_ratio = self._compute_residual_ratio(values, residuals[:, :count])
                if residual_ratio <= 1:
                    multiply_dense(
                        active[:, :size], vectors[:, :count], active[:, :count], self._resources
                    )
                    return values[:count]
                # A convergence check costs size^3: delay the next according to the residual.
                delay = int(size * min(0.4, 0.1 * np.log(residual_ratio)))
                next_check = size + delay
            kept = count + (size - count) // 3
            multiply_dense(active[:, :size], vectors[:, :kept], active[:, :kept], self._resources)
            projection[:] = 0
            projection[:kept, :kept] = np.diag(values[:kept])
            projection[kept : kept + PANEL_WIDTH, :kept] = residuals[:, :kept]
            size, coupled, next_check = kept, 0, kept + delay
        raise TrainingError(f"the SVD did not converge in {_MAX_RESTARTS} restarts")

    def _extend_basis(
        self, locked: int, coupled: int, size: int, projection: np.ndarray
    ) -> np.ndarray:
        """Append the block to the basis and compute the next; return their coupling matrix."""
        resources, end = self._resources, locked + size + PANEL_WIDTH
        copy_rows(self._block, self._basis[:, end - PANEL_WIDTH : end], resources)
        self._matrix.multiply(
            self._transpose.multiply(self._block, self._intermediate), self._product
        )
        if locked:
            project_out(self._basis[:, :locked], self._product, resources)
        coefficients = project_out(self._basis[:, locked + coupled : end], self._product, resources)
        copy_rows(self._product, self._block, resources)
        orthonormalize_columns(self._block, self._basis[:, :end], self._rng, resources)
        coupling = compute_inner_products(self._block, self._product, resources)
        block_column = np.vstack([coefficients[-PANEL_WIDTH:], coupling])
        projection[size : size + 2 * PANEL_WIDTH, size : size + PANEL_WIDTH] = block_column
        self._advance(PANEL_WIDTH)
        return coupling

    def _compute_residual_ratio(self, values: np.ndarray, residuals: np.ndarray) -> float:
        """Return the largest ratio of a residual to its tolerance."""
        self._noise_floor = max(self._noise_floor, _NOISE * float(values[0]))
        count = residuals.shape[1]
        errors = TOLERANCE * np.maximum(values[:count], _RESOLUTION * values[0], dtype=np.float64)
        # The error of a Ritz value is at most its residual, and about residual^2 / gap, where
        # gap is the distance to the value one block later.
        gaps = np.maximum(values[:count] - values[PANEL_WIDTH : count + PANEL_WIDTH], errors)
        allowed = np.sqrt(np.abs(errors * gaps)) + self._noise_floor
        return float(np.max(np.linalg.norm(residuals, axis=0) / allowed))
