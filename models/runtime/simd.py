"""SIMD vectors for kernels, where the compiler's own vectoriser finds no loop long enough.

They are LLVM's portable vectors, which become AVX-512, AVX2 or NEON as the CPU allows. They hold
float32, except for those of `load_ints` and `madd_pairs`. These functions exist only inside a `kernel`.
They index C-contiguous arrays as flat and check no bounds.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

HAS_AVX512 = "+avx512bw" in get_host_cpu_features()
"""It only sets how much a kernel takes on at once. Results are the same either way."""

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, count: int, element: Any = _FLOAT) -> None:
        self.count = count
        self.llvm_type = ir.VectorType(element, count)
        super().__init__(f"Vector{count}{element}")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm_type)


def _intrinsic(define: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(define))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, count: int) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), count)
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer()), vector


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: _Vector) -> Any:
    if kind == vector:
        return value
    return _splat(builder, context.cast(builder, value, kind, types.float32), vector.count)


def _splat(builder: Any, scalar: Any, count: int) -> Any:
    first = builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, count)(None))


def _call(builder: Any, name: str, result: Any, arguments: list[Any], **options: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments, **options)


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


@_intrinsic
def zeros(_: Any, count: Any) -> Any:
    """Returns a vector of float32 zeros. `count` must be a constant."""
    vector = _Vector(count.literal_value)
    return vector(count), lambda *_: vector.llvm_type(None)


@_intrinsic
def load(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Loads `count` elements from `index` on as float32, converted from integers if need be."""
    if not _is_flat(array):
        return None
    vector = _Vector(count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, stored_type = _address(context, builder, array, values[0], values[1], vector.count)
        loaded = builder.load(address, align=1, typ=stored_type)
        if array.dtype == types.float32:
            return loaded
        return (builder.sitofp if array.dtype.signed else builder.uitofp)(loaded, vector.llvm_type)

    return vector(array, types.intp, count), emit


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Stores a vector from `index` on. For an integer array it is rounded, and must lie within range."""
    if not _is_flat(array):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, stored_type = _address(context, builder, array, values[0], values[1], vector.count)
        stored = values[2]
        if array.dtype != types.float32:
            rounded = _call(builder, f"llvm.rint.v{vector.count}f32", vector.llvm_type, [stored])
            stored = builder.trunc(builder.fptosi(rounded, ir.VectorType(_INT, vector.count)), stored_type)
        builder.store(stored, address, align=1)

    return types.void(array, types.intp, vector), emit


@_intrinsic
def load_scalar(_: Any, array: Any, index: Any) -> Any:
    """Loads one element, without the test for a negative index."""
    if not _is_flat(array):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.load(builder.gep(data, [values[1]]))

    return array.dtype(array, types.intp), emit


@_intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Starts to fetch an element into the cache. An index beyond the array does no harm."""
    if not _is_flat(array):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, _ = _address(context, builder, array, values[0], values[1], 1)
        for_reading, into_every_cache, as_data = _INT(0), _INT(3), _INT(1)
        arguments = [builder.bitcast(address, cgutils.voidptr_t), for_reading, into_every_cache, as_data]
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), arguments)

    return types.void(array, types.intp), emit


@_intrinsic
def fma(_: Any, vector: Any, factor: Any, addend: Any) -> Any:
    """Returns vector * factor + addend, fused. The last two may be scalars."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c = (
            _broadcast(context, builder, *pair, vector) for pair in zip(values, signature.args, strict=True)
        )
        return builder.fadd(builder.fmul(a, b, flags=["contract"]), c, flags=["contract", "nsz"])

    return vector(vector, factor, addend), emit


@_intrinsic
def clip(_: Any, vector: Any, low: Any, high: Any) -> Any:
    """Clips each lane between two scalars or vectors. NaN becomes `low`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = values[0]
        for inside, value, kind in zip("><", values[1:], signature.args[1:], strict=True):
            bound = _broadcast(context, builder, value, kind, vector)
            result = builder.select(builder.fcmp_ordered(inside, result, bound), result, bound)
        return result

    return vector(vector, low, high), emit


@_intrinsic
def reduce_add(_: Any, vector: Any) -> Any:
    """Returns the sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{vector.count}f32"
        return _call(builder, name, _FLOAT, [_FLOAT(-0.0), values[0]], fastmath=["reassoc"])

    return types.float32(vector), emit


@_intrinsic
def int_zeros(_: Any, count: Any) -> Any:
    """Returns a vector of int32 zeros, for `madd_pairs`."""
    sums = _Vector(count.literal_value, _INT)
    return sums(count), lambda *_: sums.llvm_type(None)


@_intrinsic
def load_ints(_: Any, array: Any, index: Any, count: Any) -> Any:
    """Loads `count` integers from `index` on, and keeps their type."""
    if not _is_flat(array):
        return None
    vector = _Vector(count.literal_value, ir.IntType(array.dtype.bitwidth))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, stored_type = _address(context, builder, array, values[0], values[1], vector.count)
        return builder.load(address, align=1, typ=stored_type)

    return vector(array, types.intp, count), emit


@_intrinsic
def store_ints(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Stores a vector of the array's own integer type from `index` on."""
    if not _is_flat(array) or vector.llvm_type.element != ir.IntType(array.dtype.bitwidth):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, _ = _address(context, builder, array, values[0], values[1], vector.count)
        builder.store(values[2], address, align=1)

    return types.void(array, types.intp, vector), emit


@_intrinsic
def add_ints(_: Any, first: Any, second: Any) -> Any:
    """Returns the sum of two vectors of one integer type, which wraps around on overflow."""
    return first(first, first), lambda context, builder, signature, values: builder.add(*values)


@_intrinsic
def subtract_ints(_: Any, first: Any, second: Any) -> Any:
    """Returns `first` less `second`, two vectors of one integer type, which wraps around on overflow."""
    return first(first, first), lambda context, builder, signature, values: builder.sub(*values)


@_intrinsic
def madd_pairs(_: Any, sums: Any, weights: Any, first: Any, source: Any, at: Any) -> Any:
    """Adds to lane i: weights[first + 2i] * source[at] + weights[first + 2i + 1] * source[at + 1].

    Both arrays are int16. On x86 this is one instruction, pmaddwd, with twice the products of `fma`.
    """
    if not all(_is_flat(array) and array.dtype == types.int16 for array in (weights, source)):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, stored_type = _address(context, builder, weights, values[1], values[2], 2 * sums.count)
        pair = builder.bitcast(
            _address(context, builder, source, values[3], values[4], 2)[0], _INT.as_pointer()
        )
        pairs = builder.bitcast(
            _splat(builder, builder.load(pair, align=1, typ=_INT), sums.count), stored_type
        )
        wide = ir.VectorType(_INT, 2 * sums.count)
        products = builder.mul(
            builder.sext(builder.load(address, align=1, typ=stored_type), wide), builder.sext(pairs, wide)
        )
        even, odd = (
            builder.shuffle_vector(products, products, sums.llvm_type(list(range(start, wide.count, 2))))
            for start in (0, 1)
        )
        return builder.add(values[0], builder.add(even, odd))

    return sums(sums, weights, types.intp, source, types.intp), emit


@_intrinsic
def to_float(_: Any, sums: Any) -> Any:
    """Converts a vector of int32 to float32."""
    vector = _Vector(sums.count)
    return vector(sums), lambda context, builder, signature, values: builder.sitofp(
        values[0], vector.llvm_type
    )
