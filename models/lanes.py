"""Short float32 vectors for kernels, where the compiler's own vectoriser finds no loop long enough.

They are LLVM's portable vectors, which become AVX-512, AVX2 or NEON as the processor allows. These
functions exist only inside a `kernel`. They index C-contiguous arrays as flat and check no bounds.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, count: int) -> None:
        self.count = count
        self.vector = ir.VectorType(_FLOAT, count)
        super().__init__(f"Lanes{count}")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, lanes.vector)


def _intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(define))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), count)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer()), vector


def _spread(context: Any, builder: Any, value: Any, kind: Any, lanes: _Lanes) -> Any:
    if kind == lanes:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(lanes.vector(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, lanes.count)(None))


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


@_intrinsic
def zeros(_: Any, count: Any) -> Any:
    """`count` must be a constant."""
    lanes = _Lanes(count.literal_value)
    return lanes(count), lambda *_: lanes.vector(None)


@_intrinsic
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """`count` elements from `index` on, converted from integers if need be."""
    if not _is_flat(array):
        return None
    lanes = _Lanes(count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, vector = _address(context, builder, array, values[0], values[1], lanes.count)
        loaded = builder.load(address, align=1, typ=vector)
        if array.dtype == types.float32:
            return loaded
        return (builder.sitofp if array.dtype.signed else builder.uitofp)(loaded, lanes.vector)

    return lanes(array, types.intp, count), emit


@_intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    if not _is_flat(array) or array.dtype != types.float32:
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], _address(context, builder, array, values[0], values[1], lanes.count)[0], align=1
        )

    return types.void(array, types.intp, lanes), emit


@_intrinsic
def peek(_: Any, array: Any, index: Any) -> Any:
    """One element, without the test for a negative index."""
    if not _is_flat(array):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.load(builder.gep(data, [values[1]]))

    return array.dtype(array, types.intp), emit


@_intrinsic
def fma(_: Any, lanes: Any, factor: Any, addend: Any) -> Any:
    """lanes * factor + addend; the last two may be scalars."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c = (
            _spread(context, builder, *pair, lanes) for pair in zip(values, signature.args, strict=True)
        )
        return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract", "nsz"])

    return lanes(lanes, factor, addend), emit


@_intrinsic
def relu(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zero = lanes.vector(None)
        return builder.select(builder.fcmp_ordered(">", values[0], zero), values[0], zero)

    return lanes(lanes), emit


@_intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, lanes.vector])
        add = cgutils.get_or_insert_function(
            builder.module, kind, f"llvm.vector.reduce.fadd.v{lanes.count}f32"
        )
        return builder.call(add, [_FLOAT(-0.0), values[0]], fastmath=["reassoc"])

    return types.float32(lanes), emit
