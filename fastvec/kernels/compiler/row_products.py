"""Register-blocked products on lists of rows: all the arithmetic of stochastic gradient descent.

Every argument is an integer. A list of rows is the address of an array of row addresses, and
`indptr`, `coefficients` and `scales` are addresses of int64 or float32 arrays. Rows are read and
written in whole vectors that cover `width` floats, so they need zero padding.

| Target  | Registers | Dense dot tile | Dense update tile  | Sparse panel |
| AVX2    | 16        | 2 x 4 rows     | 4 rows x 3 vectors | 13 vectors   |
| AVX-512 | 32        | 4 x 4 rows     | 4 rows x 6 vectors | 13 vectors   |
| NEON    | 32        | 4 x 4 rows     | 4 rows x 6 vectors | 13 vectors   |
"""

from collections.abc import Iterable
from itertools import batched, product

from llvmlite import ir

from fastvec.kernels.compiler.emitter import INDEX, Emitter, Value, routine
from fastvec.kernels.compiler.lowering import FLOATS, LANES, shuffle, splat
from fastvec.kernels.compiler.simd import emit_mask, emit_prefetch, emit_sums, fma, load, store
from fastvec.kernels.compiler.target import REGISTERS
from fastvec.kernels.layout import LINE_FLOATS

TILE_ROWS = 4

_FLOAT, _ZERO = ir.FloatType(), FLOATS(None)
_DOT_ROWS, _DENSE_PANEL = (4, 6) if REGISTERS > 16 else (2, 3)
_SPARSE_PANEL = 13  # with two accumulators and one operand, 16 registers


@routine
def dot_dense(
    code: Emitter,
    lefts: Value,
    rights: Value,
    count: Value,
    width: Value,
    out: Value,
    stride: Value,
) -> None:
    """Set out[i * stride + j] = lefts[i] . rights[j] for i < 4 and j < count, a multiple of 4."""
    builder = code.builder
    with code.loop(0, count, TILE_ROWS) as j, code.loop(0, TILE_ROWS, _DOT_ROWS) as i:
        left_rows = [code.read(lefts, code.add(i, k)) for k in range(_DOT_ROWS)]
        right_rows = [code.read(rights, code.add(j, k)) for k in range(TILE_ROWS)]
        sums = [code.declare(_ZERO) for _ in range(_DOT_ROWS * TILE_ROWS)]
        with code.loop(0, width, LANES) as column:
            vectors = [[load(builder, r, column) for r in rows] for rows in (left_rows, right_rows)]
            for total, pair in zip(sums, product(*vectors), strict=True):
                builder.store(fma(builder, *pair, builder.load(total)), total)
        for pair_index, eight in enumerate(batched(map(builder.load, sums), 8, strict=True)):
            dots = emit_sums(builder, eight)
            for k in range(2):
                row = code.add(i, 2 * pair_index + k)
                four = shuffle(builder, dots, dots, range(4 * k, 4 * k + 4))
                store(builder, out, code.add(j, row, stride), four)


@routine
def gather_dense(
    code: Emitter,
    outs: Value,
    accumulate: Value,
    rows: Value,
    count: Value,
    coefficients: Value,
    out_stride: Value,
    row_stride: Value,
    width: Value,
    upcoming: Value,
) -> None:
    """Set outs[i] to the sum of coefficients[i * out_stride + j * row_stride] * rows[j].

    i < 4 and j < count. With `accumulate` the sum is added, and a row listed twice gets both sums.
    The `count` rows of `upcoming` are prefetched, so that the arithmetic hides their latency.
    """
    builder = code.builder
    for offset, columns in code.split_panels(width, _DENSE_PANEL):
        sums = [[code.declare(_ZERO) for _ in columns] for _ in range(TILE_ROWS)]
        with code.loop(0, count) as j:
            row = code.add(code.read(rows, j), offset)
            vectors = [load(builder, row, column) for column in columns]
            upcoming_row = code.add(code.read(upcoming, j), offset)
            for column in columns[:: LINE_FLOATS // LANES]:
                emit_prefetch(builder, upcoming_row, column, write=1)
            for i, totals in enumerate(sums):
                index = code.add(code.add(0, j, row_stride), i, out_stride)
                coefficient = splat(builder, code.read(coefficients, index, _FLOAT))
                for total, vector in zip(totals, vectors, strict=True):
                    builder.store(fma(builder, coefficient, vector, builder.load(total)), total)
        for i, totals in enumerate(sums):
            out = code.add(code.read(outs, i), offset)
            with code.if_nonzero(accumulate):
                for total, column in zip(totals, columns, strict=True):
                    builder.store(
                        builder.fadd(builder.load(total), load(builder, out, column)), total
                    )
            for total, column in zip(totals, columns, strict=True):
                store(builder, out, column, builder.load(total))


@routine
def dot_sparse(
    code: Emitter, lefts: Value, count: Value, indptr: Value, rows: Value, width: Value, out: Value
) -> None:
    """Set vector j - indptr[0] of `out` to one whose lanes sum to lefts[i] . rows[j].

    i < count, and indptr[i] <= j < indptr[i + 1].
    """
    builder = code.builder
    origin = code.add(out, code.read(indptr, 0), -4 * LANES)
    for offset, columns in code.split_panels(width, _SPARSE_PANEL):
        with code.loop(0, count) as i:
            left = code.add(code.read(lefts, i), offset)
            vectors = [load(builder, left, column) for column in columns]
            with code.loop(code.read(indptr, i), code.read(indptr, code.add(i, 1))) as j:
                row = code.add(code.read(rows, j), offset)
                others = (load(builder, row, column) for column in columns)
                _add_dot(code, origin, j, offset, zip(vectors, others, strict=True))


@routine
def gather_sparse(
    code: Emitter,
    outs: Value,
    bases: Value,
    count: Value,
    indptr: Value,
    rows: Value,
    coefficients: Value,
    width: Value,
    norms: Value,
) -> None:
    """Set outs[i] = bases[i] + sum of coefficients[j] * rows[j], for i < count in order.

    indptr[i] <= j < indptr[i + 1], and `bases` may be 0 for none. The padding of outs[i] is zeroed.
    Unless `norms` is 0, the lanes of its vector i then sum to the squared norm of outs[i].
    """
    builder = code.builder
    for offset, columns in code.split_panels(width, _SPARSE_PANEL):
        last_column = code.add(columns[-1], builder.lshr(offset, INDEX(2)))
        with code.loop(0, count) as i:
            sums = [code.declare(_ZERO) for _ in columns]
            with code.if_nonzero(bases):
                base = code.add(code.read(bases, i), offset)
                for total, column in zip(sums, columns, strict=True):
                    builder.store(load(builder, base, column), total)
            with code.loop(code.read(indptr, i), code.read(indptr, code.add(i, 1))) as j:
                row = code.add(code.read(rows, j), offset)
                coefficient = splat(builder, code.read(coefficients, j, _FLOAT))
                for total, column in zip(sums, columns, strict=True):
                    vector = load(builder, row, column)
                    builder.store(fma(builder, coefficient, vector, builder.load(total)), total)
            out = code.add(code.read(outs, i), offset)
            vectors = [builder.load(total) for total in sums]
            mask = emit_mask(builder, builder.sub(width, last_column))
            vectors[-1] = builder.select(mask, vectors[-1], _ZERO)
            for vector, column in zip(vectors, columns, strict=True):
                store(builder, out, column, vector)
            with code.if_nonzero(norms):
                _add_dot(code, norms, i, offset, [(vector, vector) for vector in vectors])


@routine
def scatter_sparse(
    code: Emitter,
    sources: Value,
    scales: Value,
    count: Value,
    indptr: Value,
    rows: Value,
    coefficients: Value,
    width: Value,
) -> None:
    """Add scales[i] * coefficients[j] * sources[i] to rows[j], for i < count in order.

    indptr[i] <= j < indptr[i + 1]. A row whose coefficient is zero is not written, so it may be
    read-only.
    """
    builder = code.builder
    for offset, columns in code.split_panels(width, _SPARSE_PANEL):
        with code.loop(0, count) as i:
            source, scale = code.add(code.read(sources, i), offset), code.read(scales, i, _FLOAT)
            vectors = [load(builder, source, column) for column in columns]
            with code.loop(code.read(indptr, i), code.read(indptr, code.add(i, 1))) as j:
                bits = code.read(coefficients, j, ir.IntType(32))
                with code.if_nonzero(builder.shl(bits, bits.type(1))):  # without the sign
                    factor = builder.fmul(code.read(coefficients, j, _FLOAT), scale)
                    row, factors = code.add(code.read(rows, j), offset), splat(builder, factor)
                    for vector, column in zip(vectors, columns, strict=True):
                        result = fma(builder, factors, vector, load(builder, row, column))
                        store(builder, row, column, result)


def _add_dot(
    code: Emitter, out: Value, index: Value, offset: Value, pairs: Iterable[tuple[Value, Value]]
) -> None:
    """Emit the sum of products into vector `index` of `out`, added to that of earlier panels."""
    builder, column = code.builder, code.add(0, index, LANES)
    chains: list[Value] = []  # two independent sums hide the latency
    for k, pair in enumerate(pairs):
        if k < 2:
            chains.append(builder.fmul(*pair))
        else:
            chains[k % 2] = fma(builder, *pair, chains[k % 2])
    total = code.declare(builder.fadd(*chains) if chains[1:] else chains[0])
    with code.if_nonzero(offset):
        builder.store(builder.fadd(builder.load(total), load(builder, out, column)), total)
    store(builder, out, column, builder.load(total))
