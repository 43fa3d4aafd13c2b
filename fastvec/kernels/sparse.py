"""CSR kernels: validation, marginals, scaling, transposition and the sparse-dense product.

Given a slice of `indptr`, a kernel processes only those rows.
"""

import numpy as np

from fastvec.kernels.compiler.compress import store_selected
from fastvec.kernels.compiler.jit import kernel
from fastvec.kernels.compiler.search_simd import compare_greater
from fastvec.kernels.compiler.simd import broadcast, fma, get_address, load, prefetch, store
from fastvec.kernels.compiler.target import LANES

type Csr = tuple[np.ndarray, np.ndarray, np.ndarray]  # indptr, indices, data
type RowBatch = tuple[np.ndarray, np.ndarray, np.ndarray]  # row lengths, indices, data

PANEL_WIDTH = 32  # columns of a dense operand: two cache lines per row, and a few registers
_LANE_OFFSETS = tuple(range(0, PANEL_WIDTH, LANES))
_ZEROS = (0.0,) * len(_LANE_OFFSETS)
_PREFETCH_DISTANCE = 24
_SQRT_HALF_BITS, _LOG_2 = 0x3F3504F3, np.float32(np.log(2))
_LOG_SERIES = tuple(np.float32(2 / power) for power in (9, 7, 5, 3, 1))  # 2 atanh(r) / r


@kernel
def inspect_entries(matrix: Csr, column_count: int) -> tuple[bool, bool, bool, bool]:
    """Return whether the indices are (in range, sorted) and the values (finite, nonnegative)."""
    indptr, indices, data = matrix
    out_of_range = descents = nonfinite = negative = 0
    columns, values = indices[indptr[0] : indptr[-1]], data[indptr[0] : indptr[-1]]
    previous = -1
    for entry in range(len(columns)):
        out_of_range |= (columns[entry] < 0) | (columns[entry] >= column_count)
        descents += columns[entry] <= previous
        previous = columns[entry]
        nonfinite |= not abs(values[entry]) < np.inf
        negative |= values[entry] < 0
    for row in range(1, len(indptr) - 1):  # a descent at a row boundary is valid
        if indptr[0] < indptr[row] < indptr[row + 1]:
            descents -= indices[indptr[row]] <= indices[indptr[row] - 1]
    return out_of_range == 0, descents == 0, nonfinite == 0, negative == 0


@kernel
def add_marginals(matrix: Csr, row_sums: np.ndarray, column_sums: np.ndarray) -> None:
    """Set each row's sum, and add each entry to its column's sum."""
    indptr, indices, data = matrix
    for row in range(len(indptr) - 1):
        row_sum = 0.0
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            prefetch(get_address(indices, entry), 512)  # a scalar loop would stall on memory
            prefetch(get_address(data, entry), 1024)
            column, value = indices[entry], data[entry]
            row_sum += value
            column_sums[np.uint64(column)] += value
        row_sums[row] = row_sum


@kernel
def scale_entries(
    matrix: Csr, row_scales: np.ndarray, column_scales: np.ndarray, threshold: float, out: RowBatch
) -> int:
    """Write value * row_scales[row] * column_scales[column] where > `threshold`; return the nnz."""
    indptr, indices, data = matrix
    nnz = 0
    for row in range(len(indptr) - 1):
        start, stop, row_scale = indptr[row], indptr[row + 1], row_scales[row]
        row_indices, row_data = indices[start:stop], data[start:stop]
        columns, values = out[1][nnz:], out[2][nnz:]
        for entry in range(len(row_data)):
            column = columns[entry] = row_indices[entry]
            values[entry] = row_data[entry] * row_scale * column_scales[np.uint32(column)]
        addresses, length = (get_address(columns, 0), get_address(values, 0)), 0
        tail_start = len(row_data) - len(row_data) % LANES if values.itemsize == 4 else 0
        for entry in range(0, tail_start, LANES):
            prefetch(get_address(data, stop + entry), (0, 16))  # the next row
            prefetch(get_address(indices, stop + entry), 0)
            vectors = load(addresses, entry)
            mask = compare_greater(vectors[1], threshold)
            length = store_selected(addresses, length, vectors, mask)[0]
        for entry in range(tail_start, len(row_data)):
            value = values[entry]
            columns[np.uint64(length)], values[np.uint64(length)] = columns[entry], value
            length += value > threshold
        out[0][row] = length
        nnz += length
    return nnz


@kernel
def write_logarithms(out: np.ndarray, values: np.ndarray) -> None:
    """Write the logarithms of positive normal float32 values, in a third of NumPy's time."""
    for index in range(len(values)):
        bits = np.float32(values[index]).view(np.int32)
        exponent = np.int32(bits - _SQRT_HALF_BITS) >> 23
        mantissa = np.int32(bits - (exponent << 23)).view(np.float32)  # sqrt(1/2) to sqrt(2)
        ratio = (mantissa - np.float32(1)) / (mantissa + np.float32(1))
        series = np.float32(0)
        for coefficient in _LOG_SERIES:
            series = series * (ratio * ratio) + coefficient
        out[index] = np.float32(np.int32(exponent)) * _LOG_2 + ratio * series


@kernel
def add_histogram(keys: np.ndarray, histogram: np.ndarray) -> None:
    """Count the nonnegative keys."""
    for key in keys:
        if key >= 0:
            histogram[np.uint64(key)] += 1


@kernel
def scatter_columns(
    matrix: Csr, first_row: int, cursors: np.ndarray, rows: np.ndarray, values: np.ndarray
) -> None:
    """Write each entry's row index and value at its column's cursor, and advance the cursor."""
    indptr, indices, data = matrix
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            column = np.uint64(indices[entry])
            offset = np.uint64(cursors[column])
            rows[offset], values[offset] = first_row + row, data[entry]
            cursors[column] += 1


@kernel
def multiply_panel(matrix: Csr, panel: np.ndarray, out: np.ndarray) -> None:
    """Set out = matrix @ panel. Both arrays are contiguous float32, with PANEL_WIDTH columns."""
    indptr, indices, data = matrix
    base, stride = get_address(panel, 0), 4 * PANEL_WIDTH
    for row in range(len(indptr) - 1):
        sums = broadcast(_ZEROS)
        distance = np.uint64(min(_PREFETCH_DISTANCE, len(indices) - indptr[row + 1]))
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            prefetch(base + stride * indices[entry + distance], (0, 16))
            sums = fma(data[entry], load(base + stride * indices[entry], _LANE_OFFSETS), sums)
        store(get_address(out, row), _LANE_OFFSETS, sums)
