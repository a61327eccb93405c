"""NumPy's functions of single pixels, with NumPy's answers where C has none or another."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from vicinal._compiler.ir import BOOL, U8, U32, U64, Type
from vicinal._compiler.language import (
    Value,
    Variable,
    constant,
    fabs,
    fma,
    loop,
    math,
    maximum,
    minimum,
    opaque,
    rint,
    select,
    sqrt,
)
from vicinal._kernels.numbers import bounds, decode, encode, integer, is_float
from vicinal._kernels.pointwise import elementary, trigonometry
from vicinal._records import frozen

_Table: TypeAlias = Mapping[str, Callable[..., Value]]


def _is_nan(x: Value) -> Value:
    return x.differs(x)


def _sign_bit(x: Value) -> Value:
    return x.bitcast(integer("i", x.type.itemsize)) < 0


def _copysign(x: Value, sign: Value) -> Value:
    return select(_sign_bit(sign), -fabs(x), fabs(x))


def _floor(x: Value) -> Value:
    return select(rint(x) > x, rint(x) - 1.0, rint(x))


def _hypot(x: Value, y: Value) -> Value:
    """Scaled by a power of two where a square would overflow or vanish."""
    half, one = np.finfo(x.type).maxexp // 2, constant(1, x.type)
    edge, factor, size = 2.0 ** (half - 32), 2.0 ** (half + half // 2 - 6), fabs(x) + fabs(y)
    is_large, is_small = size > edge, size < 1 / edge
    scale, back = (select(is_large, 1 / f, select(is_small, f, one)) for f in (factor, 1 / factor))
    root = sqrt(fma(x * scale, x * scale, (y * scale) * (y * scale))) * back
    return select(fabs(x).equals(np.inf) | fabs(y).equals(np.inf), np.inf, root)


def _float_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    rest, zero = math("fmod", a, b), constant(0, a.type)
    is_short = rest.differs(0) & (b < 0).differs(rest < 0)
    nearly = (a - rest) / b - is_short.cast(a.type)
    quotient = select(nearly - _floor(nearly) > 0.5, _floor(nearly) + 1.0, _floor(nearly))
    quotient = select(nearly.equals(0), _copysign(zero, a / b), quotient)
    rest = select(rest.equals(0), _copysign(zero, b), select(is_short, rest + b, rest))
    return select(b.equals(0), a / b, quotient), rest


def _word(x: Value) -> Value:
    """Return a number as an unsigned one that C does not promote, and so is sure to wrap."""
    return x.cast(U64 if x.type.itemsize == 8 else U32)


def _negative(x: Value) -> Value:
    return (opaque(constant(0, _word(x).type)) - _word(x)).cast(x.type)


def _integer_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """Dividing by 0 gives 0. That, and the least integer by −1, would trap."""
    if a.type.kind == "u":
        return select(b.equals(0), b, a // maximum(b, 1)), a % maximum(b, 1)
    divisor = select(b.equals(0) | b.equals(-1), 1, b)
    quotient, rest = a // divisor, a % divisor
    is_short = rest.differs(0) & (rest < 0).differs(b < 0)
    quotient = select(b.equals(-1), _negative(a), quotient - is_short.cast(a.type))
    return select(b.equals(0), b, quotient), rest + select(is_short, b, 0)


def _integer_power(base: Value, exponent: Value) -> Value:
    lanes = max(base.lanes, exponent.lanes)
    square, bits = (Variable("power", _word(x).splat(lanes)) for x in (base, exponent))
    total = Variable("power", constant(1, bits.value.type, lanes))
    for _ in loop(0, 8 * base.type.itemsize):
        total.value *= select((bits.value & 1).equals(1), square.value, 1)
        square.value *= square.value
        bits.value >>= 1
    return total.value


def _shift(x: Value, count: Value, *, is_left: bool) -> Value:
    """Shifting by the width or more leaves only the sign."""
    last = 8 * x.type.itemsize - 1
    fits = count.cast(integer("u", x.type.itemsize)) <= last
    count = select(fits, count, last)
    if is_left:
        return select(fits, _word(x) << _word(count), 0)
    return x >> count if x.type.kind == "i" else select(fits, x >> count, 0)


def _logical(function: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    """The results of comparisons are combined where they are, which is in mask registers."""

    def combined(a: Value, b: Value) -> Value:
        first, second = a.truth, b.truth
        return function(a, b) if first is None or second is None else function(first, second)

    return combined


_COMMON: _Table = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Value.equals,
    "not_equal": Value.differs,
    "positive": lambda x: x,
    "isnan": _is_nan,
}
_ELEMENTARY = "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "power", "cbrt", "tanh"
_FLOATS: _Table = {
    **_COMMON,
    **{name: getattr(elementary, name) for name in _ELEMENTARY},
    **{name: getattr(trigonometry, name) for name in ("sin", "cos", "arctan", "arctan2")},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": lambda a, b: _float_divmod(a, b)[0],
    "remainder": lambda a, b: _float_divmod(a, b)[1],
    "negative": operator.neg,
    "absolute": fabs,
    "fabs": fabs,
    "sign": lambda x: select(_is_nan(x), x, (x > 0).cast(x.type) - (x < 0).cast(x.type)),
    "signbit": _sign_bit,
    "copysign": _copysign,
    "square": lambda x: x * x,
    "sqrt": sqrt,
    "reciprocal": lambda x: 1.0 / x,
    "hypot": _hypot,
    **dict.fromkeys(("degrees", "rad2deg"), lambda x: x * (180 / x.type.type(np.pi))),
    **dict.fromkeys(("radians", "deg2rad"), lambda x: x * (x.type.type(np.pi) / 180)),
    "minimum": lambda a, b: select((a < b) | _is_nan(a), a, b),
    "maximum": lambda a, b: select((a > b) | _is_nan(a), a, b),
    "fmin": lambda a, b: select((a < b) | _is_nan(b), a, b),
    "fmax": lambda a, b: select((a > b) | _is_nan(b), a, b),
    "rint": rint,
    "floor": _floor,
    "ceil": lambda x: -_floor(-x),
    "trunc": lambda x: _copysign(_floor(fabs(x)), x),
    "isinf": lambda x: fabs(x).equals(np.inf),
    "isfinite": lambda x: fabs(x) < np.inf,
}
_WHOLE: _Table = {
    **_COMMON,
    **dict.fromkeys(("floor", "ceil", "trunc"), _COMMON["positive"]),
    **dict.fromkeys(("minimum", "fmin"), minimum),
    **dict.fromkeys(("maximum", "fmax"), maximum),
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "multiply": lambda a, b: _word(a) * _word(b),
    "absolute": lambda x: select(x < 0, _negative(x), x),
    "isinf": _is_nan,
    "isfinite": lambda x: x.equals(x),
}
_INTEGERS: _Table = {
    **_WHOLE,
    "add": lambda a, b: _word(a) + _word(b),
    "subtract": lambda a, b: _word(a) - _word(b),
    "floor_divide": lambda a, b: _integer_divmod(a, b)[0],
    "remainder": lambda a, b: _integer_divmod(a, b)[1],
    "power": _integer_power,
    "negative": _negative,
    "sign": lambda x: (x > 0).cast(x.type) - (x < 0).cast(x.type),
    "square": lambda x: _word(x) * _word(x),
    "invert": lambda x: x ^ sum(bounds(x.type)),
    "left_shift": functools.partial(_shift, is_left=True),
    "right_shift": functools.partial(_shift, is_left=False),
}
_BOOLS: _Table = {
    **_WHOLE,
    **dict.fromkeys(("add", "bitwise_or", "logical_or"), _logical(operator.or_)),
    **dict.fromkeys(("bitwise_and", "logical_and"), _logical(operator.and_)),
    "invert": lambda x: x ^ 1,
    "logical_not": lambda x: x ^ 1,
    "logical_xor": operator.xor,
}
NAMES = frozenset({*_FLOATS, *_INTEGERS, *_BOOLS})


def table_for(type: Type) -> _Table:
    return _FLOATS if is_float(type) else _BOOLS if type == BOOL else _INTEGERS


@frozen
class Ufunc:
    """One of NumPy's functions, whose arguments all have one `type`."""

    name: str
    type: Type
    result: Type

    def __call__(self, *values: Value) -> Value:
        value = table_for(self.type)[self.name](*(decode(each, self.type) for each in values))
        if is_float(self.result):
            return encode(value, self.result)
        return value.cast(U8 if self.result == BOOL else self.result)


@frozen
class Where:
    result: Type

    def __call__(self, *values: Value) -> Value:
        return select(values[0].differs(0), *values[1:])
