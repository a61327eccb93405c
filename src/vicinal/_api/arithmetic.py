"""Arithmetic on lazy images, with their missing pixels, their metadata and their alpha."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from vicinal._api.chains import Chain, extended
from vicinal._api.meaning import alpha, values
from vicinal._api.meaning.sources import Meant
from vicinal._api.missing import (
    joined,
)
from vicinal._api.numbers import TracedNumber, as_term, fixed, stays_bound
from vicinal._api.operators import constant
from vicinal._io.metadata import Metadata
from vicinal._ops import arithmetic
from vicinal._ops.elementwise import numbers_among
from vicinal._ops.graph import Expr
from vicinal._ops.indexing import broadcast
from vicinal._ops.widening import exactly, retyped

_Chain = TypeVar("_Chain", bound=Chain)


def operated(first: _Chain, name: str, operands: Sequence[Any]) -> _Chain:
    """Apply a ufunc, "where", "clip" or "astype" to some operands, of which one is `first`."""

    def term_of(operand: Any) -> Any:
        if type(operand) is TracedNumber and stays_bound(name, operands, operand):
            return operand
        is_image = isinstance(operand, Chain)
        return (
            operand
            if is_image
            else (constant(fixed(operand), first.size) or (first._lift(operand),))[0]
        )

    terms = [*map(term_of, operands)]
    images: list[_Chain] = [term for term in terms if isinstance(term, type(first))]
    shapes = [term.shape for term in terms if isinstance(term, Chain | np.ndarray)]
    try:
        shape = shapes[0] if all(s == shapes[0] for s in shapes) else np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"the shapes {' and '.join(map(str, shapes))} do not broadcast") from None
    known = [term._metadata if isinstance(term, Chain) else None for term in terms]
    if any(known):
        values.check_arithmetic(
            name, [m for m, t in zip(known, terms, strict=True) if t is not None]
        )
    exprs: list[Any] = [term._expr if isinstance(term, Chain) else term for term in terms]
    for index, term in enumerate(terms):
        if type(term) is TracedNumber:
            exprs[index] = as_term(term, broadcast(first._expr, shape or (1,)))
    expr = retyped(*exprs) if name == "astype" else exactly(name, exprs, shape or (1,))
    masks = [term._validity.valid if isinstance(term, Chain) else None for term in terms]
    valid = arithmetic.validity(name, exprs, masks, expr.shape)
    if valid and name != "astype" and arithmetic.may_make_nan(name, exprs, masks):
        valid = numbers_among(expr, valid)
    metadata = _metadata_of(name, known, len(images), expr, shape)
    result = Meant(expr, metadata, joined([image._validity for image in images], valid))
    valued: Sequence[Chain] = [
        each for each in terms[name == "where" :] if isinstance(each, Chain)
    ] or images
    if metadata and (source := _with_alpha(valued)) is not None:
        result = alpha.kept(result, source._meant, is_rescaled=alpha.rescales(name, len(images)))
    return extended(name, result.pixels, images, shape, metadata, validity=result.validity)


def _with_alpha(images: Sequence[Chain]) -> Chain | None:
    return next((i for i in images if i._metadata and i._metadata.alpha_axis is not None), None)


def _metadata_of(
    name: str, given: Sequence[Metadata | None], images: int, result: Expr, shape: tuple[int, ...]
) -> Metadata | None:
    """Return what is true of arithmetic, whose values come from no condition."""
    if not any(given):
        return None
    quantity = arithmetic.quantity(name, images, result.dtype)
    return Metadata.joined(
        [*filter(None, given)], [*filter(None, given[name == "where" :])], shape
    ).of_quantity(quantity)
