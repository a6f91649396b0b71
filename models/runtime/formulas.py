"""Elementwise formulas, which are written once and become one compiled loop on the CPU.

A formula is a plain function of numbers that returns a tuple of floats. It may use arithmetic, comparisons,
`abs`, the method `clip`, its own module's constants and helpers that are marked `in_formulas`. Torch calls it
as it is, with tensors. `Backend.each` is the way to call one.
"""

import inspect
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numba.core import types
from numba.extending import intrinsic, overload_method, register_jitable

from uncomb.models.arrays import Floats
from uncomb.models.runtime.jit import kernel

Formula: TypeAlias = Callable[..., tuple[Any, ...]]
F = TypeVar("F", bound=Callable[..., Any])


def in_formulas(function: F) -> F:
    """Lets formulas call a function, which stays a plain one for all other callers."""
    return cast(F, register_jitable(forceinline=True, error_model="numpy")(function))


def evaluate(formula: Formula, arguments: tuple[Any, ...]) -> Floats:
    """Returns the formula's results as a stack. Arguments are as `Backend.each` describes them."""
    arrays = [np.asarray(each, np.float32) for each in arguments]
    shape = np.broadcast(*arrays).shape
    loop, count = _compiled(formula, len(arrays))
    results = np.empty((count, *shape), np.float32)
    size = results.size // count
    if all(each.size in (1, size) for each in arrays):
        loop(_flat(arrays, size), 0, size, results.reshape(count, size))
        return results
    size //= shape[0]
    for channel in range(shape[0]):
        rows = [each[channel % len(each)] if each.ndim == len(shape) else each for each in arrays]
        loop(_flat(rows, size), channel * size, size, results.reshape(count, -1))
    return results


def _flat(arrays: list[Floats], size: int) -> tuple[Any, ...]:
    """Returns single values as numbers, and all others as flat arrays, which must have the size."""
    return tuple(each.flat[0] if each.size == 1 else each.ravel().reshape(size) for each in arrays)


@cache
def _compiled(formula: Formula, arguments: int) -> tuple[Callable[..., None], int]:
    """Returns a formula's loop, and the number of its results."""
    in_formulas(formula)
    with np.errstate(all="ignore"):
        count = len(formula(*np.ones(arguments, np.float32)))

    def loop(arguments: tuple[Any, ...], first: int, size: int, results: Floats) -> None:
        for at in range(size):
            _put(results, first + at, results.shape[1], formula(*_elements(arguments, at)))

    # Numba keeps a loop on disk under its name, which must therefore change with the formula.
    loop.__qualname__ = f"{formula.__name__}_{zlib.crc32(_source(formula).encode()):08x}"
    return kernel(loop), count


def _source(function: Callable[..., Any]) -> str:
    """Returns a function's text, with that of the constants and helpers that it names."""
    named = (function.__globals__.get(name) for name in function.__code__.co_names)
    parts = (_source(each) if inspect.isfunction(each) else repr(each) for each in named)
    return inspect.getsource(function) + " ".join(parts)


@overload_method(types.Float, "clip", jit_options={"forceinline": True})  # type: ignore[untyped-decorator]
def _clip(value: Any, low: Any, high: Any) -> Callable[..., Any]:
    """Gives numbers the method that arrays and tensors have. NaN becomes the first limit given."""

    def clip(value: Any, low: Any, high: Any) -> Any:
        value = value if value > low else low
        return value if value < high else high

    def clip_below(value: Any, low: Any, high: Any) -> Any:
        return value if value > low else low

    def clip_above(value: Any, low: Any, high: Any) -> Any:
        return value if value < high else high

    if low == types.none:
        return clip_above
    return clip_below if high == types.none else clip


@intrinsic  # type: ignore[untyped-decorator]
def _elements(_: Any, arguments: Any, at: Any) -> Any:
    """Returns each array's element at an index, and each number as it is."""
    numbers = types.UniTuple(types.float32, len(arguments))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        elements = [builder.extract_value(values[0], index) for index in range(len(arguments))]
        for index, kind in enumerate(arguments):
            if isinstance(kind, types.Array):
                data = context.make_array(kind)(context, builder, elements[index]).data
                elements[index] = builder.load(builder.gep(data, [values[1]]))
                elements[index].set_metadata("alias.scope", _scopes(builder, ["arguments"]))
        return context.make_tuple(builder, numbers, elements)

    return numbers(arguments, types.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def _put(_: Any, results: Any, at: Any, size: Any, numbers: Any) -> Any:
    """Writes the numbers down one column of the (k, size) results."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.gep(context.make_array(results)(context, builder, values[0]).data, [values[1]])
        for index, kind in enumerate(numbers):
            number = builder.extract_value(values[3], index)
            store = builder.store(context.cast(builder, number, kind, types.float32), address)
            others = [f"result {other}" for other in range(len(numbers)) if other != index]
            store.set_metadata("alias.scope", _scopes(builder, [f"result {index}"]))
            store.set_metadata("noalias", _scopes(builder, ["arguments", *others]))
            address = builder.gep(address, [values[2]])

    return types.void(results, types.intp, types.intp, numbers), emit


def _scopes(builder: Any, names: list[str]) -> Any:
    """Names arrays that do not overlap. LLVM would otherwise leave a loop over many arrays unvectorised."""
    node = builder.module.add_metadata
    return node([node([name, node(["formula"])]) for name in names])
