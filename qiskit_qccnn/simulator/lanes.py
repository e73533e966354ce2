"""Numbers for the kernel that stand for many windows at once.

A ``Lanes`` value is a row of floats, one for each window, that the compiler keeps in a vector
register. It adds and multiplies like a float, so the kernel reads as if it ran a single window.
LLVM cuts the row to fit whatever registers the processor has.

A function here that has only a docstring can be called by the kernel alone.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import (
    lower_builtin,
    lower_cast,
    models,
    overload,
    register_model,
    type_callable,
)

intrinsic: Any = extending.intrinsic  # Numba's own annotation forgets that it hides `context`

inlined = extending.register_jitable(forceinline=True)
"""A function that is inlined is compiled anew for the constants that it is given."""


class Lanes(types.Type):
    """The Numba type of ``count`` floats side by side. A plain number is copied to all lanes."""

    def __init__(self, dtype: types.Number, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")

    def can_convert_from(self, context: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if isinstance(other, types.Number) else None


class Complex(NamedTuple):
    """A complex number in each lane."""

    re: Any
    im: Any


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        number = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, lanes.count))


@lower_cast(types.Number, Lanes)
def _copy_to_lanes(context: Any, builder: Any, source: Any, lanes: Lanes, number: Any) -> Any:
    zeros, index = context.get_value_type(lanes)(None), ir.IntType(32)
    number = context.cast(builder, number, source, lanes.dtype)
    first = builder.insert_element(zeros, number, index(0))
    return builder.shuffle_vector(first, zeros, ir.VectorType(index, lanes.count)(None))


def _define(function: Callable, emit: Callable[..., Any]) -> None:
    """Let the kernel call ``function`` on lanes. ``emit`` writes its LLVM instructions."""

    def result_type(x: Any, y: Any = None) -> Lanes | None:
        return next((each for each in (x, y) if isinstance(each, Lanes)), None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, *p, signature.return_type) for p in pairs))

    type_callable(function)(lambda context: result_type)
    for operands in (Lanes,), (Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes):
        lower_builtin(function, *operands)(lower)


def _instruction(name: str) -> Callable[..., Any]:
    # These allow fused multiply-adds, and let a product with a constant zero be left out.
    flags = ["contract", "nnan", "nsz"]
    return lambda builder, *values: getattr(builder, name)(*values, flags=flags)


def _call(builder: Any, name: str, *values: Any, result: Any = None) -> Any:
    kind = ir.FunctionType(result or values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _llvm_function(name: str) -> Callable[..., Any]:
    return lambda builder, x: _call(
        builder, f"llvm.{name}.v{x.type.count}{x.type.element.intrinsic_name}", x
    )


def larger(x: Any, y: Any) -> Any:
    """In each lane, ``y`` if it is larger than ``x``, and else ``x``."""


_OPERATIONS: dict[Any, Callable[..., Any]] = {
    operator.add: _instruction("fadd"),
    operator.iadd: _instruction("fadd"),
    operator.sub: _instruction("fsub"),
    operator.mul: _instruction("fmul"),
    operator.truediv: _instruction("fdiv"),
    operator.neg: _instruction("fneg"),
    operator.gt: lambda builder, x, y: builder.uitofp(builder.fcmp_ordered(">", x, y), x.type),
    abs: _llvm_function("fabs"),
    round: _llvm_function("rint"),
    math.sqrt: _llvm_function("sqrt"),
    larger: lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), y, x),
}
for _function, _emit in _OPERATIONS.items():
    _define(_function, _emit)


def _define_complex(function: Callable, formula: Callable) -> None:
    def choose(x, y):  # type: ignore[no-untyped-def]  # Numba compares these with the formula's.
        return formula if getattr(x, "instance_class", None) is Complex else None

    overload(function)(choose)


_define_complex(operator.add, lambda x, y: Complex(x.re + y.re, x.im + y.im))
_define_complex(operator.sub, lambda x, y: Complex(x.re - y.re, x.im - y.im))
_define_complex(
    operator.mul, lambda x, y: Complex(x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re)
)


@inlined
def star(number: Any) -> Any:
    """The complex conjugate."""
    return Complex(number.re, -number.im)


def wave(half_turns: Any) -> Any:
    """``exp(iπx)`` in each lane, as a ``Complex``."""


@overload(wave)
def _wave(half_turns):  # type: ignore[no-untyped-def]
    # Within a quarter turn of zero, Taylor's series reach full precision in this many terms.
    count = 7 if half_turns.dtype == types.float32 else 11
    terms = [(-1) ** (k // 2) * math.pi**k / math.factorial(k) for k in range(2 * count)]
    cosine_terms, sine_terms = tuple(terms[-2::-2]), tuple(terms[::-2])

    def evaluate(half_turns):  # type: ignore[no-untyped-def]
        whole = round(half_turns)
        rest = half_turns - whole
        sign = 1 - 4 * abs(0.5 * whole - round(0.5 * whole))  # -1 after an odd number of them
        square = rest * rest
        cos = cosine_terms[0] * square + cosine_terms[1]
        sin = sine_terms[0] * square + sine_terms[1]
        for k in range(2, count):
            cos = cos * square + cosine_terms[k]
            sin = sin * square + sine_terms[k]
        return Complex(sign * cos, sign * rest * sin)

    return evaluate


@intrinsic
def zero_lanes(context: Any, blank: Any) -> tuple:
    """Zero in each of as many lanes as this tuple has floats."""
    lanes = Lanes(blank.dtype, blank.count)
    return lanes(blank), lambda context, *_: context.get_value_type(lanes)(None)


@intrinsic
def at(context: Any, address: Any, example: Any) -> tuple:
    """A pointer to things like the ``example``, which lie at this address."""
    pointer = types.CPointer(types.unliteral(example))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(pointer))

    return pointer(types.intp, example), emit


@intrinsic
def further(context: Any, pointer: Any, count: Any) -> tuple:
    """A pointer to ``pointer[count]``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(values[0], values[1:])

    return pointer(pointer, types.intp), emit


@intrinsic
def claim(context: Any, counter: Any) -> tuple:
    """Give ``counter[0]`` and add one to it, so that no two threads get the same number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.atomic_rmw("add", values[0], ir.IntType(64)(1), "monotonic")

    return types.int64(counter), emit


@intrinsic
def gather(context: Any, source: Any, indices: Any, example: Any) -> tuple:
    """Lanes like the ``example``, of which each has ``source[indices[lane]]``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers, places, result = values
        for lane in map(ir.IntType(32), range(example.count)):
            place = builder.load(builder.gep(places, [lane]))
            result = builder.insert_element(
                result, builder.load(builder.gep(numbers, [place])), lane
            )
        return result

    return example(source, indices, example), emit


@intrinsic
def copy(context: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> tuple:
    """``target[to : to + count] = source[start : start + count]``, for two pointers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        ends = builder.gep(values[0], values[1:2]), builder.gep(values[2], values[3:4])
        cgutils.raw_memcpy(builder, *ends, values[4], target.dtype.bitwidth // 8)

    return types.void(target, types.intp, source, types.intp, types.intp), emit


@intrinsic
def count_bits(context: Any, number: Any) -> tuple:
    """How many bits of a whole number are set."""
    return types.intp(types.intp), lambda context, builder, _, values: builder.ctpop(values[0])


@intrinsic
def lowest_bit(context: Any, number: Any) -> tuple:
    """The position of the lowest bit that is set in a whole number, which is not zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.intp(types.intp), emit


@intrinsic
def prefetch(context: Any, pointer: Any, index: Any) -> tuple:
    """Start to bring ``pointer[index]`` into the cache. It may lie outside any array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(builder.gep(values[0], values[1:]), cgutils.voidptr_t)
        options = map(ir.IntType(32), [0, 3, 1])  # to read, for every level of cache, and as data
        _call(builder, "llvm.prefetch.p0", address, *options, result=ir.VoidType())

    return types.void(pointer, types.intp), emit


@intrinsic
def swap_lanes(context: Any, lanes: Any, mask: Any) -> tuple:
    """Each lane gets the number in lane ``lane ^ mask``."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (x, mask), count, whole = values, lanes.count, ir.IntType(32)
        if count > 1 and "+avx2" in context.codegen().magic_tuple()[2]:
            # One instruction does it, to which a double is two floats.
            floats, order = ir.VectorType(ir.FloatType(), 8), ir.VectorType(whole, 8)
            mask = builder.mul(mask, mask.type(8 // count))
            masks = _copy_to_lanes(context, builder, types.intp, Lanes(types.int32, 8), mask)
            operands = builder.bitcast(x, floats), builder.xor(masks, order(list(range(8))))
            return builder.bitcast(_call(builder, "llvm.x86.avx2.permps", *operands), x.type)
        for bit in range(count.bit_length() - 1):
            order = ir.VectorType(whole, count)([lane ^ 1 << bit for lane in range(count)])
            is_set = builder.trunc(builder.lshr(mask, mask.type(bit)), ir.IntType(1))
            x = builder.select(is_set, builder.shuffle_vector(x, x, order), x)
        return x

    return lanes(lanes, types.intp), emit


@intrinsic
def all_finite(context: Any, lanes: Any) -> tuple:
    """Whether no lane holds NaN or an infinity, which alone give NaN when taken from themselves."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        difference = builder.fsub(values[0], values[0])
        is_nan = builder.fcmp_unordered("!=", difference, difference)
        bits = builder.bitcast(is_nan, ir.IntType(lanes.count))
        return builder.icmp_unsigned("==", bits, bits.type(0))

    return types.boolean(lanes), emit
