"""A short vector of floats as a Numba type, with the few operations that distance loops need.

Numba's own vectorizer keeps running sums in memory. A `Lanes` value stays in registers: it is an
LLVM vector, two registers wide, which LLVM maps to whatever the processor offers. Each lane holds
one row, so a row's result does not depend on its neighbors or on the vector's width.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

#: The features that Numba compiles for. `NUMBA_CPU_NAME=generic` enables none.
CPU_FEATURES: str = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
#: Bytes in a `Lanes` value.
WIDTH = 128 if "+avx512f" in CPU_FEATURES.split(",") else 64


class Lanes(types.Type):
    """The Numba type of `WIDTH` bytes of float32 or float64."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        element = ir.FloatType() if dtype.bitwidth == 32 else ir.DoubleType()
        self.count = WIDTH * 8 // dtype.bitwidth
        self.vector = ir.VectorType(element, self.count)
        super().__init__(name=f"Lanes({dtype})")

    def __reduce__(self) -> tuple[Any, ...]:
        return Lanes, (self.dtype,)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _get_row_address(context: Any, builder: Any, array: Any, value: Any, row: Any) -> Any:
    """Where a row starts, in a C-ordered matrix that is one `Lanes` wide."""
    data = context.make_array(array)(context, builder, value).data
    return builder.gep(builder.bitcast(data, Lanes(array.dtype).vector.as_pointer()), [row])


@intrinsic
def load(_: Any, tile: Any, row: Any) -> Any:
    """`tile[row]`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_get_row_address(context, builder, tile, *args), align=4)

    return Lanes(tile.dtype)(tile, types.intp), emit


@intrinsic
def store(_: Any, tile: Any, row: Any, value: Any) -> Any:
    """`tile[row] = value`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _get_row_address(context, builder, tile, *args[:2]), align=4)

    return types.void(tile, types.intp, Lanes(tile.dtype)), emit


@intrinsic
def store_scaled(_: Any, array: Any, start: Any, value: Any, factor: Any) -> Any:
    """`array.flat[start:start + lanes] = value * factor`, multiplied in float64."""
    lanes = Lanes(array.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        wide = builder.fpext(args[2], ir.VectorType(ir.DoubleType(), lanes.count))
        product = builder.fmul(wide, _broadcast(builder, args[3], lanes.count))
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        address = builder.bitcast(address, lanes.vector.as_pointer())
        builder.store(builder.fptrunc(product, lanes.vector), address, align=4)

    return types.void(array, types.intp, lanes, types.float64), emit


@intrinsic
def transpose_block(
    _: Any, X: Any, row: Any, column: Any, origin: Any, scale: Any, tile: Any, lane: Any
) -> Any:
    """`tile[column:, lane:] = ((X[row:, column:] - origin[column:]) * scale).T`, for 8 by 8."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        def get_vector_pointer(array: Any, value: Any, *address: Any) -> Any:
            array_struct = context.make_array(array)(context, builder, value)
            start = cgutils.get_item_pointer(context, builder, array, array_struct, address)
            return builder.bitcast(start, ir.VectorType(start.type.pointee, 8).as_pointer())

        def step(index: Any, offset: int) -> Any:
            return builder.add(index, index.type(offset))

        shift = builder.load(get_vector_pointer(origin, args[3], args[2]), align=4)
        narrow, rows = ir.VectorType(Lanes(tile.dtype).vector.element, 8), []
        for i in range(8):
            values = builder.load(
                get_vector_pointer(X, args[0], step(args[1], i), args[2]), align=4
            )
            moved = builder.fsub(builder.fpext(values, shift.type), shift)
            rows.append(
                builder.fptrunc(builder.fmul(moved, _broadcast(builder, args[4], 8)), narrow)
            )
        for span in (1, 2, 4):  # swap the off-diagonal quarters of ever larger squares
            low = [j - span + 8 if j & span else j for j in range(8)]
            masks = [
                ir.VectorType(ir.IntType(32), 8)([j + offset for j in low]) for offset in (0, span)
            ]
            rows = [
                builder.shuffle_vector(rows[i & ~span], rows[i | span], masks[bool(i & span)])
                for i in range(8)
            ]
        for i in range(8):
            builder.store(
                rows[i], get_vector_pointer(tile, args[5], step(args[2], i), args[6]), align=4
            )

    return types.void(X, types.intp, types.intp, origin, types.float64, tile, types.intp), emit


@intrinsic
def disable_unrolling(_: Any) -> Any:
    """Stops LLVM from unrolling the loop around it, which would run out of vector registers."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        empty_asm = builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        empty_asm.attributes.add("convergent")

    return types.void(), emit


def _broadcast(builder: Any, number: Any, count: int) -> Any:
    index = ir.IntType(32)
    first = builder.insert_element(ir.VectorType(number.type, count)(None), number, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, count)(None))


@intrinsic
def splat(_: Any, like: Any, number: Any) -> Any:
    """`number` in every lane, with the precision of the array `like`."""
    lanes = Lanes(like.dtype)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _broadcast(builder, args[1], lanes.count)

    return lanes(like, lanes.dtype), emit


def _define_operation(build: Callable[..., Any]) -> Any:
    """An operation on `Lanes` values of one type, from a function that builds its LLVM code."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return build(builder, *cgutils.unpack_tuple(builder, args[0]))

    def operation(_: Any, *operands: Any) -> Any:
        return operands[0](types.StarArgTuple.from_types(operands)), emit

    return intrinsic(operation)


def _call_intrinsic(builder: Any, name: str, *args: Any) -> Any:
    vector = args[0].type
    function = cgutils.get_or_insert_function(
        builder.module,
        ir.FunctionType(vector, [vector] * len(args)),
        f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}",
    )
    return builder.call(function, args)


@_define_operation
def add_square(builder: Any, total: Any, x: Any, y: Any) -> Any:
    """`total + (x - y) ** 2`."""
    difference = builder.fsub(x, y)
    return _call_intrinsic(builder, "fmuladd", difference, difference, total)


@_define_operation
def add_absolute(builder: Any, total: Any, x: Any, y: Any) -> Any:
    """`total + abs(x - y)`."""
    return builder.fadd(total, _call_intrinsic(builder, "fabs", builder.fsub(x, y)))


@_define_operation
def add_product(builder: Any, total: Any, x: Any, y: Any) -> Any:
    """`total + x * y`."""
    return _call_intrinsic(builder, "fmuladd", x, y, total)


@_define_operation
def if_less(builder: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `x < y`, else `otherwise`."""
    return builder.select(builder.fcmp_ordered("<", x, y), then, otherwise)


@_define_operation
def square_root(builder: Any, x: Any) -> Any:
    """`sqrt(x)`."""
    return _call_intrinsic(builder, "sqrt", x)
