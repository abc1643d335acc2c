"""A vector of float32 for Numba, as wide as the CPU's registers.

LLVM vectorises long loops well, but not attention's short rows, register tiles or `exp`.
Vectors take +, -, * and /, and `maximum`. Loads and stores check no bounds.
"""

import math
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, registry
from numba.extending import models, overload, register_model

from .jit import helper, instruction

_FEATURES = registry.cpu_target.target_context.codegen().magic_tuple()[2]
LANES, REGISTERS = (16, 32) if "+avx512f" in _FEATURES else (8, 16)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class VectorType(types.Type):  # type: ignore[misc]
    pass


vector = VectorType(f"float32x{LANES}")
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _at(builder: Any, array: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(array, [index]), _FLOATS.as_pointer())


def _shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(_INTEGERS, lanes))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@instruction(vector)
def load(builder: Any, array: Any, index: Any) -> Any:
    """LANES values, from the flat position `index` of a contiguous array."""
    return builder.load(_at(builder, array, index), align=4)


@instruction(types.none)
def store(builder: Any, array: Any, index: Any, value: Any) -> None:
    builder.store(value, _at(builder, array, index), align=4)


@instruction(types.CPointer(types.float32))
def registers(builder: Any) -> Any:
    """Room to `load` and `store` REGISTERS vectors. At constant positions, no memory is used."""
    room = cgutils.alloca_once(builder, ir.ArrayType(_FLOATS, REGISTERS))
    return builder.bitcast(room, ir.FloatType().as_pointer())


def _splat(builder: Any, value: Any) -> Any:
    if value.type != ir.FloatType():
        value = builder.fptrunc(value, ir.FloatType())
    first = builder.insert_element(_FLOATS(None), value, ir.IntType(32)(0))
    return _shuffle(builder, first, first, [0] * LANES)


splat = instruction(vector)(_splat)  # a number in every lane
maximum = instruction(vector)(_larger)  # where either is NaN, the second


@instruction(vector)
def load_one(builder: Any, array: Any, index: Any) -> Any:
    """The value at the flat position `index`, in every lane."""
    return _splat(builder, builder.load(builder.gep(array, [index])))


@instruction(types.float32)
def sum_lanes(builder: Any, value: Any) -> Any:
    for bit in range(int(math.log2(LANES))):
        partners = [lane ^ (1 << bit) for lane in range(LANES)]
        value = builder.fadd(value, _shuffle(builder, value, value, partners))
    return builder.extract_element(value, ir.IntType(32)(0))


@instruction(vector)
def where_equal(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", a, b), then, otherwise)


@instruction(types.none)
def prefetch(builder: Any, array: Any, index: Any) -> None:
    """Start to bring a cache line in. The position may lie outside the array."""
    address = builder.bitcast(_at(builder, array, index), cgutils.voidptr_t)
    options = [cgutils.int32_t(n) for n in (0, 2, 1)]  # for reading, into level 2, as data
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *options)])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, *options])


@instruction(types.none)
def transpose_tile(
    builder: Any, source: Any, start: Any, stride: Any, target: Any, to: Any, to_stride: Any
) -> None:
    """Transpose LANES × LANES values, between flat positions with the given row strides."""

    def row(array: Any, first: Any, step: Any, number: int) -> Any:
        return _at(builder, array, builder.add(first, builder.mul(step, step.type(number))))

    rows = [builder.load(row(source, start, stride, n), align=4) for n in range(LANES)]
    half = LANES // 2
    low = [lane // 2 + lane % 2 * LANES for lane in range(LANES)]
    for _ in range(int(math.log2(LANES))):  # so many perfect shuffles make a transposition
        rows = [
            _shuffle(builder, rows[n], rows[n + half], [lane + shift for lane in low])
            for n in range(half)
            for shift in (0, half)
        ]
    for n, value in enumerate(rows):
        builder.store(value, row(target, to, to_stride, n), align=4)


def _define_operator(function: Any, opcode: str) -> None:
    @instruction(vector)
    def apply(builder: Any, a: Any, b: Any) -> Any:
        return getattr(builder, opcode)(a, b, flags=["contract"])

    @overload(function)  # type: ignore[untyped-decorator]
    def _(a: Any, b: Any) -> Any:
        def implementation(a: Any, b: Any) -> Any:
            return apply(a, b)

        return implementation if a == b == vector else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")

LOWEST_EXPONENT = -80.0  # 2⁻⁸⁰ is nothing beside softmax's largest term, 1, and is no denormal


@instruction(vector)
def nearest_integer(builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    rint = cgutils.get_or_insert_function(builder.module, kind, f"llvm.rint.v{LANES}f32")
    return builder.call(rint, [value])


@instruction(vector)
def _power_of_two(builder: Any, exponent: Any) -> Any:
    """2 to a whole power, written straight into the exponent's bits; 0 at LOWEST_EXPONENT."""
    biased = builder.add(builder.fptosi(exponent, _INTEGERS), _INTEGERS([127] * LANES))
    power = builder.bitcast(builder.shl(biased, _INTEGERS([23] * LANES)), _FLOATS)
    above = builder.fcmp_ordered(">", exponent, _FLOATS([LOWEST_EXPONENT] * LANES))
    return builder.select(above, power, _FLOATS(None))


_TAYLOR = tuple(math.log(2) ** n / math.factorial(n) for n in range(7))


@helper
def exp2(x: Any) -> Any:
    """2ˣ for x ≤ 0, to a relative error of 3e-7. Minus infinity gives 0 and NaN gives NaN."""
    x = maximum(splat(LOWEST_EXPONENT), x)
    whole = nearest_integer(x)
    fraction = x - whole
    series = splat(_TAYLOR[6])
    for n in range(5, -1, -1):
        series = series * fraction + splat(_TAYLOR[n])
    return series * _power_of_two(whole)
