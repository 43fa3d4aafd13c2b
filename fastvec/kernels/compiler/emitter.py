"""Loops, variables and memory access for routines that are emitted as LLVM IR."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
lazy from numba.core import cgutils

from fastvec.kernels.compiler.lowering import LANES, primitive

INDEX = ir.IntType(64)

type Value = Any  # an LLVM value, or a Python integer for a constant index


class Emitter:
    """Builds the body of one routine. Addresses, counts and indices are all 64-bit integers."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def add(self, left: Value, right: Value, scale: Value = 1) -> Value:
        """Return left + right * scale."""
        left, right, scale = map(_as_value, (left, right, scale))
        return self.builder.add(left, self.builder.mul(right, scale))

    def read(self, address: Value, index: Value, item_type: Any = INDEX) -> Value:
        """Return item `index` of the array of `item_type` at `address`."""
        pointer = self.builder.inttoptr(address, item_type.as_pointer())
        item = self.builder.gep(pointer, [_as_value(index)], source_etype=item_type)
        return self.builder.load(item, typ=item_type)

    def declare(self, initial: Value) -> Value:
        """Return a variable, which LLVM keeps in a register."""
        return cgutils.alloca_once_value(self.builder, initial)

    @contextmanager
    def loop(self, start: Value, stop: Value, step: int = 1) -> Iterator[Value]:
        """Emit `for index in range(start, stop, step)` around the body, and yield the index."""
        bounds = map(_as_value, (start, stop, step))
        with cgutils.for_range_slice(self.builder, *bounds, INDEX) as (index, _):
            yield index

    def if_nonzero(self, value: Value) -> Any:
        """Return a context manager that emits `if value:` around its body."""
        return self.builder.if_then(self.builder.icmp_signed("!=", value, value.type(0)))

    def split_panels(self, width: Value, max_size: int) -> Iterator[tuple[Value, list[Value]]]:
        """Emit a loop over panels of at most `max_size` vectors that cover `width` floats.

        The caller's loop body is emitted once for each panel size, so that every panel stays in
        registers at any width. Yields the panel's byte offset and its vectors' columns in it.
        The last two panels are balanced, since a panel of one vector is bound by latency.
        """
        builder = self.builder
        vector_count = builder.udiv(self.add(width, LANES - 1), INDEX(LANES))
        position = self.declare(INDEX(0))
        head, tail, end = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        first = builder.load(position)
        remaining = builder.sub(vector_count, first)
        half = builder.lshr(self.add(remaining, 1), INDEX(1))
        size = builder.select(
            builder.icmp_signed("<", half, INDEX(max_size)), half, INDEX(max_size)
        )
        size = builder.select(builder.icmp_signed(">", remaining, INDEX(max_size)), size, remaining)
        switch = builder.switch(size, end)
        for case in range(1, max_size + 1):
            switch.add_case(INDEX(case), block := builder.append_basic_block())
            builder.position_at_end(block)
            yield self.add(0, first, 4 * LANES), [INDEX(i * LANES) for i in range(case)]
            builder.branch(tail)
        builder.position_at_end(tail)
        builder.store(builder.add(first, size), position)
        builder.cbranch(builder.icmp_signed(">", remaining, size), head, end)
        builder.position_at_end(end)


def routine(emit: Callable[..., None]) -> Any:
    """Make `emit(emitter, *integers)` callable in a `simd_kernel`, and never inlined."""
    parameter_count = len(inspect.signature(emit).parameters) - 1

    def emit_call(builder: Any, *arguments: Value) -> None:
        signature = ir.FunctionType(ir.VoidType(), [INDEX] * parameter_count)
        name = f"fastvec_{emit.__name__}"
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        if function.is_declaration:
            function.linkage = "linkonce_odr"
            for attribute in ("noinline", "nounwind"):
                function.attributes.add(attribute)
            body = ir.IRBuilder(function.append_basic_block())
            emit(Emitter(body), *function.args)
            body.ret_void()
        builder.call(function, arguments)

    emit_call.__name__, emit_call.__doc__ = emit.__name__, emit.__doc__
    return primitive("void", *["intp"] * parameter_count)(emit_call)


def _as_value(value: Value) -> Value:
    return INDEX(value) if isinstance(value, int) else value
