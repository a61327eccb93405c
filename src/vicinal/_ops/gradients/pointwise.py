"""The derivatives of functions of single pixels. Where one does not exist, it is finite."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from vicinal._compiler.ir import BOOL
from vicinal._kernels.pointwise.derivatives import Moment, ScaleGradient
from vicinal._kernels.pointwise.elementary import Root
from vicinal._kernels.pointwise.functions import Convert, Difference, Sharpen
from vicinal._kernels.pointwise.ufuncs import Ufunc, Where
from vicinal._kernels.pointwise.validity import Premultiply, Renormalise, Substitute
from vicinal._ops.arithmetic import add, applied, divide, multiply, scaled, subtract, where
from vicinal._ops.elementwise import Elementwise, Fill, converted, everywhere, mapped, substituted
from vicinal._ops.gradients.reverse import BackwardStep, Gradients, NoGradientError
from vicinal._ops.graph import Expr

# Of the gradient, the result and the arguments.
_Derivative: TypeAlias = Callable[..., Gradients]


def of_function(step: BackwardStep[Elementwise]) -> Gradients:
    g, function = step.gradient, step.op.function

    def operand(image: Expr) -> Expr:
        if isinstance(image.op, Fill):  # or it would keep the image whose shape it took
            image = image.op(g, parameters=image.parameters)
        return image if image.dtype == BOOL else converted(image, g.dtype)

    operands = [*map(operand, (step.result, *step.inputs))]
    if isinstance(function, Moment):
        return [scaled(g, mapped(replace(function, n=function.n + 2), *step.inputs))]
    if isinstance(function, Root):
        return [scaled(g, divide(operands[0], multiply(operands[1], function.n)))]
    key = function.name if isinstance(function, Ufunc) else type(function)
    if key not in _DERIVATIVES:
        raise NoGradientError
    return _DERIVATIVES[key](g, *operands)


def _negative(x: Expr) -> Expr:
    return applied("negative", x)


def _over(numerator: Any, denominator: Expr) -> Expr:
    """0 where the denominator is, as at the tip of a cone."""
    return where(applied("equal", denominator, 0), 0, divide(numerator, denominator))


def _times(derivative: Callable[..., Any]) -> _Derivative:
    """Return the rule for a function of one argument, from its derivative at (result, argument)."""
    return lambda g, y, x: [scaled(g, derivative(y, x))]


def _either(condition: Expr, g: Expr) -> Sequence[Expr]:
    return where(condition, g, 0), where(condition, 0, g)


def _of_choice(g: Expr, y: Expr, a: Expr, b: Expr) -> Gradients:
    """Return the gradients of a minimum or a maximum. Of two equal values, the first takes it."""
    return _either(applied("equal", a, y), g)


def _of_product(g: Expr, y: Expr, a: Expr, b: Expr) -> Gradients:
    return scaled(g, b), scaled(g, a)


def _of_quotient(g: Expr, y: Expr, a: Expr, b: Expr) -> Gradients:
    return (share := scaled(g, divide(1, b))), _negative(scaled(share, y))


def _of_power(g: Expr, y: Expr, a: Expr, b: Expr) -> Gradients:
    has_tip = applied("logical_and", applied("equal", a, 0), applied("less", b, 1))
    slope = where(has_tip, 0, multiply(b, applied("power", a, subtract(b, 1))))
    return scaled(g, slope), scaled(scaled(g, y), applied("log", a))


def _of_angle(g: Expr, y: Expr, a: Expr, b: Expr) -> Gradients:
    length = applied("hypot", a, b)
    return [scaled(g, _over(_over(side, length), length)) for side in (b, _negative(a))]


def _of_sharpening(g: Expr, y: Expr, blurred: Expr, x: Expr, amount: Expr) -> Gradients:
    return _negative(gain := scaled(g, amount)), add(g, gain), scaled(g, subtract(x, blurred))


def _of_renormalising(g: Expr, y: Expr, total: Expr, valid: Expr, whole: Expr) -> Gradients:
    share = scaled(g, divide(1, valid))
    return scaled(share, whole), _negative(scaled(share, y)), scaled(share, total)


def _zero(g: Expr, y: Expr, *operands: Expr) -> Gradients:
    return [where(everywhere(g), 0, g)] * len(operands)


_DERIVATIVES: Mapping[object, _Derivative] = {
    **dict.fromkeys((Convert, "positive"), lambda g, y, x: [g]),
    **dict.fromkeys((Difference, "subtract"), lambda g, y, a, b: [g, _negative(g)]),
    **dict.fromkeys((ScaleGradient, Premultiply, "multiply"), _of_product),
    **dict.fromkeys(("minimum", "maximum", "fmin", "fmax"), _of_choice),
    **dict.fromkeys(("sign", "rint", "floor", "ceil", "trunc", "floor_divide"), _zero),
    **dict.fromkeys(("absolute", "fabs"), _times(lambda y, x: applied("sign", x))),
    **dict.fromkeys(("degrees", "rad2deg"), _times(lambda y, x: 180 / math.pi)),
    **dict.fromkeys(("radians", "deg2rad"), _times(lambda y, x: math.pi / 180)),
    Where: lambda g, y, condition, a, b: [None, *_either(condition, g)],
    Substitute: lambda g, y, x, valid: [substituted(g, valid, 0)],
    Sharpen: _of_sharpening,
    Renormalise: _of_renormalising,
    "add": lambda g, y, a, b: [g, g],
    "negative": lambda g, y, x: [_negative(g)],
    "divide": _of_quotient,
    "remainder": lambda g, y, a, b: [g, _negative(scaled(g, applied("floor_divide", a, b)))],
    "power": _of_power,
    "copysign": lambda g, y, a, b: [
        scaled(g, multiply(applied("sign", a), applied("sign", y))),
        *_zero(g, y, b),
    ],
    "hypot": lambda g, y, a, b: [scaled(g, _over(a, y)), scaled(g, _over(b, y))],
    "arctan2": _of_angle,
    "square": _times(lambda y, x: add(x, x)),
    "sqrt": _times(lambda y, x: _over(0.5, y)),
    "cbrt": _times(lambda y, x: _over(1 / 3, multiply(y, y))),
    "reciprocal": _times(lambda y, x: _negative(multiply(y, y))),
    "exp": _times(lambda y, x: y),
    "exp2": _times(lambda y, x: multiply(y, math.log(2))),
    "expm1": _times(lambda y, x: add(y, 1)),
    "log": _times(lambda y, x: divide(1, x)),
    "log2": _times(lambda y, x: divide(1 / math.log(2), x)),
    "log10": _times(lambda y, x: divide(1 / math.log(10), x)),
    "log1p": _times(lambda y, x: divide(1, add(x, 1))),
    "sin": _times(lambda y, x: applied("cos", x)),
    "cos": _times(lambda y, x: _negative(applied("sin", x))),
    "tanh": _times(lambda y, x: subtract(1, multiply(y, y))),
    "arctan": _times(lambda y, x: divide(1, add(multiply(x, x), 1))),
}
