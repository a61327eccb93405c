"""Integer arithmetic that never wraps on pixels of up to 16 bits.

Each result knows its *span*: the least and the greatest value that it can hold. So a chain such as
`(a - b) ** 2` stays exact, in the narrowest type that will do. Wider pixels follow NumPy, but for a
difference of unsigned 32-bit ones.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from vicinal._compiler.ir import F64, I64, U32, U64, Type
from vicinal._kernels.numbers import bounds
from vicinal._ops.arithmetic import Term, Unknown, cast, operation
from vicinal._ops.graph import Expr, Span

_TYPES = [*map(np.dtype, ("u1", "i1", "u2", "i2", "u4", "i4", "i8", "u8"))]
_PAST_ALL = 65  # bits; a longer shift or a higher power outgrows every type just the same

# Each is greatest and least at the ends of its operands' spans, or where those are −1, 0 or 1.
_AT_ENDS: Mapping[str, Callable[..., int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": lambda a, b: a // b if b else 0,
    "remainder": lambda a, b: b - (b > 0) + (b < 0),
    "negative": operator.neg,
    "positive": operator.pos,
    "absolute": abs,
    "square": lambda a: a * a,
    "power": lambda a, b: a ** min(max(b, 0), _PAST_ALL - 1 + b % 2),
    "left_shift": lambda a, b: a << min(b, _PAST_ALL) if b >= 0 else 0,
    "right_shift": lambda a, b: a >> (min(b, _PAST_ALL) if b >= 0 else _PAST_ALL),
    "sign": lambda a: (a > 0) - (a < 0),
    **dict.fromkeys(("minimum", "fmin"), min),
    **dict.fromkeys(("maximum", "fmax"), max),
}
_BITWISE = "bitwise_and", "bitwise_or", "bitwise_xor"


class IntegerOperand(NamedTuple):
    """An integer operand. A Python number has no type of its own."""

    dtype: Type | None
    span: Span | None


class Widening(NamedTuple):
    """How to do an operation: in one type, with a result of another."""

    working: Type | None  # None if NumPy's own will do
    result: Type
    span: Span | None


def hull(*spans: Span) -> Span:
    return min(least for least, _ in spans), max(most for _, most in spans)


def _holds(dtype: Type, span: Span) -> bool:
    return bounds(dtype)[0] <= span[0] and span[1] <= bounds(dtype)[1]


def _narrowest(span: Span) -> Type | None:
    return next((dtype for dtype in _TYPES if _holds(dtype, span)), None)


def span_in(dtype: Type, known: Span | None) -> Span | None:
    """Return the span of an image: what is known of it, or else all that narrow pixels can hold."""
    if dtype.kind not in "biu":
        return None
    if known and _holds(dtype, known):
        return known
    return bounds(dtype) if dtype.itemsize <= 2 else None


def operand_of(term: Any, known: Span | None = None) -> IntegerOperand | None:
    """Describe a term of arithmetic, unless it is no integer."""
    if isinstance(term, Unknown):
        return IntegerOperand(None, term.span) if term.kind is int else None
    if term is None or isinstance(term, float):
        return None
    if isinstance(term, int):
        return IntegerOperand(None, (term, term))
    if term.dtype.kind not in "biu":
        return None
    is_number = isinstance(term, np.ndarray) and not term.ndim
    known = (int(term),) * 2 if is_number else getattr(term, "span", known)
    return IntegerOperand(term.dtype, span_in(term.dtype, known))


def _span(name: str, spans: Sequence[Span]) -> Span:
    if name in ("where", "clip"):
        return hull(*spans)
    if name in _BITWISE:
        least, most = hull(*spans)
        top = 1 << max(most, ~least).bit_length()
        return -top if least < 0 else 0, top - 1
    points = (
        {n for n in (least, most - 1, most, -1, 0, 1) if least <= n <= most}
        for least, most in spans
    )
    values = [_AT_ENDS[name](*each) for each in itertools.product(*points)]
    values += [0] * (name == "remainder")
    return min(values), max(values)


@functools.lru_cache(maxsize=1024)
def widening(name: str, operands: tuple[IntegerOperand | None, ...]) -> Widening | None:
    """Plan an operation on integers, or return None if it is simply NumPy's."""
    given = [each for each in operands[name == "where" :] if each]
    if len(given) < len(operands) - (name == "where") or name not in (
        *_AT_ENDS,
        *_BITWISE,
        "where",
        "clip",
    ):
        return None
    natural = np.result_type(*(0 if each.dtype is None else each.dtype for each in given))
    if natural.kind not in "iu":
        return None
    if name == "power" and max(given[1].span or [0]) < 0:
        return None  # which is an error
    if name in ("subtract", "negative") and natural == U32:
        given = [IntegerOperand(dtype, span or (dtype and bounds(dtype))) for dtype, span in given]
    if len(spans := [each.span for each in given if each.span]) < len(given):
        return None
    span = _span(name, spans)
    if name == "clip" or _holds(natural, whole := hull(span, *spans)):
        return Widening(None, natural, span if _holds(natural, span) else None)
    if working := _narrowest(whole):
        return Widening(
            working, natural if _holds(natural, span) else _narrowest(span) or working, span
        )
    widest = (I64 if whole[0] < 0 else U64) if "shift" in name or name in _BITWISE else F64
    return Widening(widest, widest, None)


def exactly(
    name: str,
    terms: Sequence[Term],
    shape: tuple[int, ...],
    operands: tuple[IntegerOperand | None, ...] | None = None,
) -> Expr:
    """Apply `operation` so that it does not wrap. `operands` may give the terms wider spans."""
    plan = widening(name, operands or tuple(map(operand_of, terms)))
    if plan and plan.working:
        first = name == "where"
        terms = [*terms[:first], *(_widened(term, plan.working) for term in terms[first:])]
    result = operation(name, terms, shape)
    if plan and name == "power" and plan.result == F64:
        result = operation("rint", [result], shape)  # a GPU's power may miss a whole number
    if plan:
        result = cast(result, plan.result) if plan.working else result
        result.span = plan.span
    return result


def _widened(term: Term, dtype: Type) -> Term:
    if isinstance(term, Expr):
        return cast(term, dtype)
    return term if isinstance(term, Unknown) else np.asarray(term).astype(dtype)


def retyped(image: Expr, dtype: Type) -> Expr:
    """Apply `cast`, after which the pixels keep their span if the new type holds it."""
    if (result := cast(image, dtype)) is not image:
        result.span = span_in(image.dtype, image.span)
    return result
