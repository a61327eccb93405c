"""Arithmetic on images, by the rules of NumPy 2: its promotion, its wrapping and its casts."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, I64, U64, Type
from vicinal._kernels.numbers import bounds, is_float
from vicinal._kernels.pointwise.derivatives import ScaleGradient
from vicinal._kernels.pointwise.functions import Convert, Difference, Wrap
from vicinal._kernels.pointwise.ufuncs import Ufunc, Where, table_for
from vicinal._ops.elementwise import both, converted, filled, mapped
from vicinal._ops.graph import Expr, Quantity, Span
from vicinal._ops.indexing import broadcast
from vicinal._records import frozen


@frozen
class Unknown:
    """A Python number whose value comes only at the call."""

    kind: type[int | float]
    as_type: Callable[[Type], Expr]
    span: Span | None = None  # within which an integer will lie


# Python's own numbers are weak: they take the type of what they meet.
Term: TypeAlias = Expr | NDArray[Any] | int | float | Unknown

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_OF_A_DOMAIN = "sqrt", "power", "log", "log2", "log10", "log1p"
_QUOTIENTS = "divide", "floor_divide", "remainder"
_PLAIN_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}


def cast(image: Expr, dtype: Type) -> Expr:
    if image.dtype.kind in "iu" and dtype.kind in "iu" and image.dtype != dtype:
        return mapped(Wrap(dtype), image)
    return converted(image, dtype, truncate=True)


def operation(name: str, terms: Sequence[Term], shape: tuple[int, ...]) -> Expr:
    """A ufunc, "where", "clip" or "difference", of terms that broadcast to `shape`.

    One of them is an image.
    """
    terms = [broadcast(term, shape) if isinstance(term, Expr) else term for term in terms]
    like = next(term for term in terms if isinstance(term, Expr))
    if name == "where":
        return _where(like, *terms)
    if name == "difference":
        dtype = _common_type(terms)
        return mapped(Difference(dtype, dtype), *(_as(term, dtype, like) for term in terms))
    return _clip(like, *terms) if name == "clip" else _ufunc(like, name, *terms)


def validity(
    name: str, terms: Sequence[Term], masks: Sequence[Expr | None], shape: tuple[int, ...]
) -> Expr | None:
    """Return an operation's validity from its terms'. "where" needs only the pixel it takes."""
    whole = {mask: broadcast(mask, shape) for mask in masks if mask}
    first, *others = (mask and whole[mask] for mask in masks)
    if name != "where" or others[0] is others[1] or {*others} <= {first, None}:
        return both(first, *others)
    choices = (np.array(True) if mask is None else mask for mask in others)
    return both(first, operation("where", [terms[0], *choices], shape))


def may_make_nan(name: str, terms: Sequence[Term], masks: Sequence[Expr | None]) -> bool:
    """Whether a result can be NaN where its operands are valid, as 0 / 0 is."""
    if name in _OF_A_DOMAIN or (name in _QUOTIENTS and not (_is_weak(terms[1]) and terms[1])):
        return True
    return any(
        not mask and is_float(term.dtype) if isinstance(term, Expr) else np.any(term != term)
        for term, mask in zip(terms, masks, strict=True)
    )


def quantity(name: str, images: int, result: Type) -> Quantity:
    """What an operation makes of so many images of one quantity."""
    if name in ("astype", "where", "clip", "minimum", "maximum", "fmin", "fmax", "positive"):
        return Quantity.OTHER if result == BOOL else Quantity.PIXEL
    is_difference = name in ("subtract", "difference") and images == 2
    return Quantity.DIFFERENCE if is_difference else Quantity.OTHER


def _is_weak(term: Term) -> bool:
    return isinstance(term, int | float)


def _example(term: Any) -> Any:
    """Something that promotes as a term does."""
    return term.kind() if isinstance(term, Unknown) else term if _is_weak(term) else term.dtype


def _as(term: Term, dtype: Type, like: Expr) -> Expr:
    if isinstance(term, Expr):
        return cast(term, dtype)
    if isinstance(term, Unknown):
        return term.as_type(dtype)
    values = term.astype(dtype) if isinstance(term, np.ndarray) else np.array(term, dtype)
    return filled(like, values[(None,) * (len(like.shape) - values.ndim)])


def _is_beyond(term: Term, dtype: Type) -> bool:
    if not isinstance(term, int) or dtype.kind not in "iu":
        return False
    return not bounds(dtype)[0] <= term <= bounds(dtype)[1]


def _ufunc(like: Expr, name: str, *terms: Any) -> Expr:
    ufunc, given = getattr(np, name), [type(t) if _is_weak(t) else t for t in map(_example, terms)]
    *types, result = ufunc.resolve_dtypes((*given, None))
    common = BOOL if name.startswith("logical") else next(t for t in types if t.kind != "O")
    if name in COMPARISONS and any(_is_beyond(term, common) for term in terms):
        holds = ufunc(*(term if _is_weak(term) else common.type(0) for term in terms))
        return _ufunc(like, "equal" if holds else "not_equal", like, like)
    if set(types) == {I64, U64}:
        return _compare_across_signs(
            ufunc, [_as(a, t, like) for a, t in zip(terms, types, strict=True)]
        )
    if name == "power" and not isinstance(exponent := terms[1], Expr | Unknown):
        if not is_float(common) and np.any(exponent < 0):
            raise ValueError("integers have no negative powers: convert the image with astype")
        if np.ndim(exponent) == 0 and (plain := _PLAIN_POWERS.get(float(exponent))):
            name, terms = plain, terms[:1]
    if name not in table_for(common):
        raise TypeError(f"{name} is not offered for {common}: convert the image with astype")
    inputs = tuple(_as(term, common, like) for term in terms)
    return mapped(Ufunc(name, common, result), *inputs)


def _compare_across_signs(ufunc: np.ufunc, pair: list[Expr]) -> Expr:
    """No type holds both int64 and uint64."""
    like, signed = pair[0], next(image for image in pair if image.dtype == I64)
    if_negative = np.array(ufunc(*(-1 if image is signed else 0 for image in pair)))
    otherwise = _ufunc(like, ufunc.__name__, *(cast(image, U64) for image in pair))
    return _where(like, _ufunc(like, "less", signed, 0), if_negative, otherwise)


def _common_type(terms: Sequence[Any]) -> Type:
    return np.result_type(*map(_example, terms))


def _where(like: Expr, *terms: Term) -> Expr:
    dtype = _common_type(terms[1:])
    inputs = _as(terms[0], BOOL, like), *(_as(term, dtype, like) for term in terms[1:])
    return mapped(Where(dtype), *inputs)


def _clip(like: Expr, *terms: Any) -> Expr:
    """A bound of None, or one that no pixel could pass, is left out."""
    dtype = _common_type([term for term in terms if term is not None])
    image = _as(terms[0], dtype, like)
    limits = [
        (name, bound)
        for name, bound, side in (("maximum", terms[1], -1), ("minimum", terms[2], 1))
        if bound is not None and not (_is_beyond(bound, dtype) and bound * side > 0)
    ]
    unchanged = mapped(Convert(dtype, dtype), image)
    return functools.reduce(lambda x, limit: _ufunc(like, limit[0], x, limit[1]), limits, unchanged)


def applied(name: str, *terms: Term) -> Expr:
    """`operation`, in the shape of the first term that is an image."""
    return operation(name, terms, next(term.shape for term in terms if isinstance(term, Expr)))


add, subtract, multiply, divide, where = (
    functools.partial(applied, name) for name in ("add", "subtract", "multiply", "divide", "where")
)


def scaled(gradient: Expr, derivative: Term) -> Expr:
    """Multiply a gradient by a derivative. A gradient of 0 stays 0, whatever the derivative."""
    factor = broadcast(_as(derivative, gradient.dtype, gradient), gradient.shape)
    return mapped(ScaleGradient(gradient.dtype), gradient, factor)
