"""Flat arrays that kernels receive as bare pointers.

A pointer is one machine word where an array is seven, and indexing it needs no wraparound test,
so a kernel with dozens of buffers compiles and runs faster. Under NUMBA_BOUNDSCHECK they stay
arrays, and every scalar access is checked.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike


class Pointer(np.ndarray):
    """A flat array that kernels can index but not slice or measure."""


def as_pointer(array: ArrayLike, dtype: Any) -> Pointer:
    """Return a flat `Pointer` view of `array`, converted to `dtype` only if necessary."""
    return np.ascontiguousarray(array, dtype).reshape(-1).view(Pointer)
