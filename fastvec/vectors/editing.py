"""Adding and reordering the keys of a table whose containers its user may also modify."""

from collections.abc import Mapping
from itertools import takewhile
from operator import is_none
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastvec.errors import InputError
from fastvec.vocab import Word, as_words


class MutableTable(Protocol):
    """Keys, with None for a preallocated row, and for each row a vector and attributes."""

    index_to_key: list[Any]
    key_to_index: dict[Word, int]
    next_index: int  # the row after the latest key that was added
    vector_size: int
    vectors: np.ndarray
    vectors_lockf: np.ndarray  # one value, or one for each row
    expandos: dict[str, np.ndarray]


def set_keys(table: MutableTable, keys: list[Any]) -> None:
    """Replace the keys, and index them. The arrays do not change."""
    index: dict[Any, int] = dict(zip(keys, range(len(keys)), strict=True))
    index.pop(None, None)
    if len(index) != len(keys) - keys.count(None):
        raise InputError("the keys contain duplicates")
    table.index_to_key, table.key_to_index, table.next_index = keys, index, len(index)


def append_keys(table: MutableTable, new_keys: list[Word]) -> None:
    """Put keys in the preallocated rows, then at the end. Every array but `vectors` grows."""
    keys, start = table.index_to_key, table.next_index
    free_count = len([*takewhile(is_none, keys[start : start + len(new_keys)])])
    for row, part in (start, new_keys[:free_count]), (len(keys), new_keys[free_count:]):
        if part:
            keys[row : row + len(part)], table.next_index = part, row + len(part)
            table.key_to_index.update(zip(part, range(row, table.next_index), strict=True))
    for name in table.expandos:
        allocate_attribute(table, name)
    if 1 < len(locks := table.vectors_lockf) < len(keys):
        table.vectors_lockf = np.pad(locks, (0, len(keys) - len(locks)), constant_values=1)


def add_rows(
    table: MutableTable, keys: Any, rows: Any, extras: Mapping[str, ArrayLike], replace: bool
) -> None:
    """Add keys with their vectors and attributes. A known key changes only with `replace`."""
    keys, matrix = as_words(keys), np.asarray(rows, table.vectors.dtype)
    columns, index = {name: np.asarray(v) for name, v in extras.items()}, table.key_to_index
    if matrix.shape != (shape := (len(keys), table.vector_size)) and (keys or matrix.size):
        raise InputError(f"the vectors must have shape {shape}, not {matrix.shape}")
    if any(values.shape != (len(keys),) for values in columns.values()):
        raise InputError(f"each item of extras must have {len(keys)} values, one for each key")
    distinct_keys = dict.fromkeys(keys)
    new_keys = [key for key in distinct_keys if key not in index]
    if len(changed_keys := [*distinct_keys] if replace else new_keys) < len(keys):
        step = 1 if replace else -1  # a repeated key gets its last vector, or else its first
        positions = dict(zip(keys[::step], range(len(keys))[::step], strict=True))
        sources = [positions[key] for key in changed_keys]
        matrix, columns = matrix[sources], {name: v[sources] for name, v in columns.items()}
    append_keys(table, new_keys)
    if (missing := len(table.index_to_key) - len(table.vectors)) > 0:
        table.vectors = np.pad(table.vectors, ((0, missing), (0, 0)))
    targets = np.fromiter(map(index.__getitem__, changed_keys), np.int64, len(changed_keys))
    if changed_keys:
        table.vectors[targets] = matrix
    for name, values in columns.items():
        allocate_attribute(table, name, values.dtype)[targets] = values


def add_counts(table: MutableTable, counts: Mapping[Word, int]) -> None:
    """Add `counts` to the "count" attribute of the keys that the table has."""
    totals = allocate_attribute(table, "count", np.int64)
    for key, count in counts.items():
        if (row := table.key_to_index.get(key)) is not None:
            totals[row] += count


def allocate_attribute(table: MutableTable, name: str, dtype: DTypeLike = bool) -> np.ndarray:
    """Return an attribute's array, resized to the key count and promoted to hold `dtype`."""
    dtype = np.dtype(dtype if np.dtype(dtype).kind in "biuf" else object)
    values, key_count = table.expandos.get(name, np.zeros(0, dtype)), len(table.index_to_key)
    dtype = np.promote_types(values.dtype, dtype)
    if len(values) != key_count or values.dtype != dtype:
        previous, values = values[:key_count], np.zeros(key_count, dtype)
        values[: len(previous)] = previous
    table.expandos[name] = values
    return values


def sort_rows(table: MutableTable, attribute: str) -> np.ndarray:
    """Reorder the rows by descending `attribute`, and return the previous index of each."""
    order = get_descending_order(table.expandos[attribute] if table.index_to_key else np.zeros(0))
    set_keys(table, [table.index_to_key[row] for row in order])
    table.expandos = {name: values[order] for name, values in table.expandos.items()}
    table.vectors, table.vectors_lockf = (
        array[order] if len(array) > 1 else array for array in (table.vectors, table.vectors_lockf)
    )
    return order


def get_descending_order(values: np.ndarray) -> np.ndarray:
    """Return the indices of `values` in descending order. Ties keep their order."""
    return np.argsort(-values.astype(np.float64), kind="stable")
