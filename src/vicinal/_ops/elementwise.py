"""Operations on single pixels."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, Type
from vicinal._ir.nodes import Node, Pointwise
from vicinal._kernels.numbers import is_float
from vicinal._kernels.pointwise.functions import Convert, Difference, Sharpen
from vicinal._kernels.pointwise.ufuncs import Ufunc, Where
from vicinal._kernels.pointwise.validity import Indicator, IsValid, IsValidNumber, Pixel, Substitute
from vicinal._ops.graph import Expr, Masked, Op, Quantity
from vicinal._records import frozen


@frozen
class Elementwise(Op):
    """A function of the pixels at one place in several images of one shape."""

    function: Pointwise

    def lower(self, *operands: Any) -> Node:
        first: Node = operands[0]
        return first.map(self.function, *operands[1:])

    def masked(self, *inputs: Masked, parameters: Sequence[Any], fill: bool) -> Masked:
        return Masked(self(*(each.pixels for each in inputs)), both(*(i.valid for i in inputs)))

    def quantity(self, parameters: Sequence[Any]) -> Quantity:
        kinds = {Convert: Quantity.PIXEL, Sharpen: Quantity.LEVEL, Difference: Quantity.DIFFERENCE}
        return kinds.get(type(self.function), Quantity.OTHER)


@frozen
class Detail(Elementwise):
    """Sets an image against a smoothed version. A pixel that is filled has no detail of its own."""

    smoothed: int  # which input that is

    def masked(self, *inputs: Masked, parameters: Sequence[Any], fill: bool) -> Masked:
        pixels, own = super().masked(*inputs, parameters=parameters, fill=fill)[:2]
        if own is None or own is (smoothed := inputs[self.smoothed]).valid:
            return Masked(pixels, own)
        if isinstance(self.function, Difference):
            return Masked(substituted(pixels, own, 0), smoothed.valid)
        return Masked(mapped(Where(self.dtype), own, pixels, smoothed.pixels), smoothed.valid)


class Fill(Op):
    """A parameter broadcast to the shape of an input, whose pixels are not read."""

    def lower(self, *operands: Any) -> Node:
        like: Node = operands[0]
        return like.constant(operands[1])

    def masked(self, *inputs: Masked, parameters: Sequence[Any], fill: bool) -> Masked:
        return Masked(self(inputs[0].pixels, parameters=parameters))

    def quantity(self, parameters: Sequence[Any]) -> Quantity:
        return Quantity.PIXEL


def mapped(function: Pointwise, *images: Expr) -> Expr:
    return Elementwise(function.result, function)(*images)


def converted(image: Expr, dtype: Type, *, truncate: bool = False) -> Expr:
    """Convert an image: rounded to nearest unless it is to `truncate`, and saturated."""
    truncate = truncate and dtype.kind in "iu"
    return image if dtype == image.dtype else mapped(Convert(image.dtype, dtype, truncate), image)


def filled(like: Expr, values: NDArray[Any]) -> Expr:
    """`values` has no axes, or as many as `like`."""
    return Fill(values.dtype)(like, parameters=[values])


def differs(image: Expr, nodata: float, *, is_loose: bool = False) -> Expr:
    """Return the validity of an image whose missing pixels hold a value of its type, or NaN."""
    return mapped(IsValid(Pixel.of(nodata, image.dtype), is_loose), image)


def numbers_among(image: Expr, valid: Expr | None) -> Expr | None:
    """Return the validity of an image less its NaNs, if it has missing pixels at all."""
    if valid and is_float(image.dtype):
        return mapped(IsValidNumber(image.dtype), image, valid)
    return valid


def substituted(image: Expr, valid: Expr | None, value: float) -> Expr:
    """Return an image with a value in place of each missing pixel."""
    return (
        image if valid is None else mapped(Substitute(Pixel.of(value, image.dtype)), image, valid)
    )


def indicator(mask: Expr, dtype: Type) -> Expr:
    """1 where it holds, and else 0."""
    return mapped(Indicator(dtype), mask)


def everywhere(image: Expr) -> Expr:
    """A mask of its shape that holds at every pixel."""
    return mapped(IsValid(None), image)


def negated(mask: Expr) -> Expr:
    return mapped(Ufunc("logical_not", BOOL, BOOL), mask)


def both(*masks: Expr | None) -> Expr | None:
    """Where all of them hold. None holds everywhere."""
    distinct = [*dict.fromkeys(filter(None, masks))]
    conjunction = functools.partial(mapped, Ufunc("logical_and", BOOL, BOOL))
    return functools.reduce(conjunction, distinct) if distinct else None
