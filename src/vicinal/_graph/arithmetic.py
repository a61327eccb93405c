"""Arithmetic on images, by the rules of NumPy 2: its promotion, its wrapping and its casts."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, I64, U64, Type
from vicinal._graph.nodes import Constant, Map, Node
from vicinal._graph.slicing import broadcast
from vicinal._kernels.numbers import bounds, is_float
from vicinal._kernels.pointwise import Convert, Wrap
from vicinal._kernels.ufuncs import Ufunc, Where, table_for

# Python's own numbers are weak: they take the type of what they meet.
Term: TypeAlias = Node | NDArray[Any] | int | float

_COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_PLAIN_POWERS = {2: "square", 0.5: "sqrt", -1: "reciprocal", 1: "positive"}


def cast(image: Node, dtype: Type) -> Node:
    if image.dtype.kind in "iu" and dtype.kind in "iu" and image.dtype != dtype:
        return image.map(Wrap(dtype))
    return image.convert(dtype, truncate=True)


def operation(name: str, terms: Sequence[Term], shape: tuple[int, ...]) -> Node:
    """A ufunc, "where" or "clip", of terms that broadcast to `shape`. One of them is an image."""
    terms = [broadcast(term, shape) if isinstance(term, Node) else term for term in terms]
    if name == "where":
        return _where(shape, *terms)
    return _clip(shape, *terms) if name == "clip" else _ufunc(shape, name, *terms)


def _is_weak(term: Term) -> bool:
    return isinstance(term, int | float)


def _as(term: Term, dtype: Type, shape: tuple[int, ...]) -> Node:
    if isinstance(term, Node):
        return cast(term, dtype)
    values = term.astype(dtype) if isinstance(term, np.ndarray) else np.array(term, dtype)
    return Constant(shape, dtype, (), values[(None,) * (len(shape) - values.ndim)])


def _is_beyond(term: Term, dtype: Type) -> bool:
    if not isinstance(term, int) or dtype.kind not in "iu":
        return False
    return not bounds(dtype)[0] <= term <= bounds(dtype)[1]


def _ufunc(shape: tuple[int, ...], name: str, *terms: Any) -> Node:
    ufunc, given = getattr(np, name), [type(t) if _is_weak(t) else t.dtype for t in terms]
    *types, result = ufunc.resolve_dtypes((*given, None))
    common = BOOL if name.startswith("logical") else next(t for t in types if t.kind != "O")
    if name in _COMPARISONS and any(_is_beyond(term, common) for term in terms):
        image = next(term for term in terms if isinstance(term, Node))
        holds = ufunc(*(term if _is_weak(term) else common.type(0) for term in terms))
        return _ufunc(shape, "equal" if holds else "not_equal", image, image)
    if set(types) == {I64, U64}:
        return _compare_across_signs(
            ufunc, [_as(a, t, shape) for a, t in zip(terms, types, strict=True)]
        )
    if name == "power" and not isinstance(exponent := terms[1], Node):
        if not is_float(common) and np.any(exponent < 0):
            raise ValueError("integers have no negative powers: convert the image with astype")
        if np.ndim(exponent) == 0 and (plain := _PLAIN_POWERS.get(float(exponent))):
            name, terms = plain, terms[:1]
    if name not in table_for(common):
        raise TypeError(f"{name} is not offered for {common}: convert the image with astype")
    inputs = tuple(_as(term, common, shape) for term in terms)
    return Map(shape, result, inputs, Ufunc(name, common, result))


def _compare_across_signs(ufunc: np.ufunc, pair: list[Node]) -> Node:
    """No type holds both int64 and uint64."""
    shape, signed = pair[0].shape, next(node for node in pair if node.dtype == I64)
    if_negative = np.array(ufunc(*(-1 if node is signed else 0 for node in pair)))
    otherwise = _ufunc(shape, ufunc.__name__, *(cast(node, U64) for node in pair))
    return _where(shape, _ufunc(shape, "less", signed, 0), if_negative, otherwise)


def _common_type(terms: Sequence[Any]) -> Type:
    return np.result_type(*(term if _is_weak(term) else term.dtype for term in terms))


def _where(shape: tuple[int, ...], *terms: Term) -> Node:
    dtype = _common_type(terms[1:])
    inputs = _as(terms[0], BOOL, shape), *(_as(term, dtype, shape) for term in terms[1:])
    return Map(shape, dtype, inputs, Where(dtype))


def _clip(shape: tuple[int, ...], *terms: Any) -> Node:
    """A bound of None, or one that no pixel could pass, is left out."""
    dtype = _common_type([term for term in terms if term is not None])
    image = _as(terms[0], dtype, shape)
    limits = [
        (name, bound)
        for name, bound, side in (("maximum", terms[1], -1), ("minimum", terms[2], 1))
        if bound is not None and not (_is_beyond(bound, dtype) and bound * side > 0)
    ]
    unchanged = image.map(Convert(dtype, dtype))
    return functools.reduce(
        lambda x, limit: _ufunc(shape, limit[0], x, limit[1]), limits, unchanged
    )
