"""Vectors for Numba kernels whose loops are only as long as the rank.

LLVM vectorises a loop 16 or 32 elements at a time, so one of 10 or 20 would run nearly all in its
scalar remainder, and take about a quarter longer. These compile to plain LLVM vectors, which every
target supports. Nothing checks bounds: a load or store touches `width(array)` elements, or 32
bytes, from its index on.

`load_line` and `splat_line` make vectors of 64 bytes, a whole cache line. That is one register
with AVX-512, and LLVM splits it elsewhere.
"""

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

_intrinsic: Callable[..., Any] = intrinsic  # kernels call these without the first argument
_FLAGS = ("contract", "reassoc", "nsz")
LINE = 16  # float32 values in a cache line


def aligned(
    make: Callable[..., np.ndarray], shape: tuple[int, ...], dtype: DTypeLike = np.float32
) -> np.ndarray:
    """`np.zeros` or `np.empty`, starting a cache line. Else every other vector may span two."""
    line = 4 * LINE // np.dtype(dtype).itemsize
    memory = make(prod(shape) + line, dtype)
    start = -memory.ctypes.data // memory.itemsize % line
    return memory[start : start + prod(shape)].reshape(shape)


def aligned_rows(height: int, length: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """Rows of zeros of at least this length, each of which starts a cache line."""
    line = 4 * LINE // np.dtype(dtype).itemsize
    return aligned(np.zeros, (height, length + -length % line), dtype)


def padded(rows: np.ndarray) -> np.ndarray:
    """A float32 copy in which each row starts a cache line, and is filled up with zeros."""
    copy = aligned_rows(*rows.shape)
    copy[:, : rows.shape[1]] = rows
    return copy


class Vector(types.Type):
    def __init__(self, dtype: Any, size: int = 32) -> None:
        self.dtype, self.count = dtype, 8 * size // dtype.bitwidth
        super().__init__(f"Vector({self.count} x {dtype})")


@register_model(Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, to: Any) -> Any:
    """`index` counts elements from the start of a C-contiguous array of any dimension."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(cgutils.gep_inbounds(builder, data, index), to.as_pointer())


@_intrinsic
def width(typing: Any, array: Any) -> Any:
    count = Vector(array.dtype).count
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


def _loader(size: int) -> Any:
    def load(typing: Any, array: Any, index: Any) -> Any:
        kind = Vector(array.dtype, size)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            (source, at), vector = arguments, context.get_value_type(kind)
            return builder.load(_address(context, builder, array, source, at, vector), align=4)

        return kind(array, types.intp), emit

    return _intrinsic(load)


load, load_line = _loader(32), _loader(64)


@_intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, at, value = arguments
        builder.store(value, _address(context, builder, array, target, at, value.type), align=4)
        return context.get_dummy_value()

    return (types.none(array, types.intp, vector), emit) if vector.dtype == array.dtype else None


def _splatter(size: int) -> Any:
    def splat(typing: Any, like: Any, value: Any) -> Any:
        """`value` in every element, with the element type of the array `like`."""
        kind = Vector(like.dtype, size)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = context.get_constant_undef(kind)
            for place in range(kind.count):
                vector = builder.insert_element(vector, arguments[1], ir.IntType(32)(place))
            return vector

        return kind(like, like.dtype), emit

    return _intrinsic(splat)


splat, splat_line = _splatter(32), _splatter(64)


@_intrinsic
def total(typing: Any, summed: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, count = arguments[0], summed.count
        while count > 1:
            count //= 2
            halves = (
                builder.shuffle_vector(
                    vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), count), list(part))
                )
                for part in (range(count), range(count, 2 * count))
            )
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, ir.IntType(32)(0))

    return summed.dtype(summed), emit


@_intrinsic
def where_greater(typing: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    """`np.where(left > right, chosen, otherwise)`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2]), *arguments[2:])

    return chosen(left, right, chosen, otherwise), emit


@_intrinsic
def any_greater(typing: Any, left: Any, right: Any) -> Any:
    """`np.any(left > right)`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(left.count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(left, right), emit


def _define(python_operator: Any, instruction: str) -> None:
    @_intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=_FLAGS)

        return left(left, right), emit

    def implement(left, right):  # type: ignore[no-untyped-def]  # Numba compares annotations
        if isinstance(left, Vector) and left == right:
            return lambda left, right: apply(left, right)

    overload(python_operator)(implement)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
