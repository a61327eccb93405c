"""Calls a function that resamples: its interpolation, its borders, its alpha and its result."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from vicinal._api.arguments import plain
from vicinal._api.chains import extended
from vicinal._api.checks import pixel_value, whole_number
from vicinal._api.composite import Composite, CompositeCall
from vicinal._api.keywords import BaseKeywords, Call, ImageKeywords, Mode, ascending
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning import alpha
from vicinal._compiler.ir import BOOL, F64, Type
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Border, Shape
from vicinal._ir.tracing import static
from vicinal._kernels.numbers import float_accumulator, is_float
from vicinal._kernels.resampling.interpolants import (
    CUBIC,
    LANCZOS,
    LINEAR,
    NEAREST,
    SPLINE,
    Interpolant,
)
from vicinal._kernels.resampling.positions import FARTHEST, Move
from vicinal._ops.arithmetic import applied, divide, multiply, where
from vicinal._ops.elementwise import converted
from vicinal._ops.graph import Expr, Masked, Quantity
from vicinal._ops.guards import held_by
from vicinal._ops.indexing import last_along
from vicinal._ops.resampling import Moving, Resampling, rounded_to
from vicinal._ops.widening import hull

Interpolation: TypeAlias = Literal["nearest", "linear", "cubic", "lanczos", "spline"]

_INTERPOLANTS = {
    "nearest": NEAREST,
    "linear": LINEAR,
    "cubic": CUBIC,
    "lanczos": LANCZOS,
    "spline": SPLINE,
}
_LONGEST = FARTHEST // 2  # pixels along an axis


class ResamplingKeywords(ImageKeywords, total=False):
    """The keywords of every function that resamples."""

    premultiply: bool


class MoveKeywords(ResamplingKeywords, total=False):
    """The keywords of every function whose positions may lie outside the image."""

    mode: Mode
    cval: float


class ResamplingCall(CompositeCall):
    """One call. Lengths, matrices and coordinates follow the axes in the caller's order."""

    @property
    def lengths(self) -> Shape:
        return static(tuple(self.image.shape[axis] for axis in self.listed_axes))

    @property
    def order(self) -> tuple[int, ...]:
        return tuple(map(self.axes.index, self.listed_axes))

    @property
    def holds_classes(self) -> bool:
        known = self.given._metadata
        return bool(
            known and (known.is_labels or known.palette or "flag_values" in known.attributes)
        )

    def ascending(self, items: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(items[index] for index in ascending(self.listed_axes))

    def interpolant(self, name: Any, **more: Interpolant) -> Interpolant:
        """Return the interpolant of a name. By default, values that may be labels are not mixed."""
        if isinstance(name, Interpolant):  # a drop-in's own
            return name
        if name is None:
            dtype, span = self.image.dtype, self.image._expr.span
            is_wide = dtype.kind in "iu" and dtype.itemsize >= 4 and not span
            return NEAREST if dtype == BOOL or is_wide or self.holds_classes else LINEAR
        if not isinstance(name, str) or name not in (known := _INTERPOLANTS | more):
            names = ", ".join(_INTERPOLANTS | more)
            raise ValueError(f"interpolation must be one of {names}, not {name!r}")
        return known[name]

    def new_lengths(self, shape: Any) -> Shape:
        """Return the lengths that the argument `shape` gives: for the call's axes, or for all."""
        given = [*shape] if isinstance(shape, tuple | list) else [shape]
        sides = [whole_number(each, "every item of shape") for each in given]
        if len(sides) == self.image.ndim > len(self.axes):
            pairs = enumerate(zip(sides, self.image.shape, strict=True))
            if all(new == old or axis in self.axes for axis, (new, old) in pairs):
                sides = [sides[axis] for axis in self.listed_axes]
        if len(sides) != len(self.axes) or min(sides) < 0:
            raise ValueError(
                f"shape must have a length for each of the axes {self.listed_axes}, not {shape}"
            )
        return tuple(sides)

    def moving(self, lengths: Shape, kind: Any, entry: Type = F64, **entries: Any) -> Moving:
        """Return a warp onto a grid of some lengths, under the call's border."""
        mode = self.call.mode("constant")
        border: Border = "constant" if mode == "ignore" else mode
        move = Move(kind, self.order, entry)
        return Moving(self.axes, self.ascending(lengths), move, border, **entries)

    @property
    def outside(self) -> float | None:
        """The value past the edge of a move, or None if what lies there is missing."""
        mode, known = self.call.mode("constant"), self.given._metadata
        if mode != "constant":
            return None if mode == "ignore" else 0
        if "cval" not in self.keywords:
            return None if self.masked.valid or (known and known.is_on_ground) else 0
        dtype = self.call.dtype(self.image.dtype)
        return (
            pixel_value(self.keywords["cval"], dtype, "cval") if is_float(dtype) else self.call.cval
        )

    def resampled(
        self,
        resampling: Resampling,
        interpolant: Interpolant,
        placed: Callable[[Metadata], Metadata] | None,
        outside: float | None = 0,
    ) -> LazyImage:
        """Return the call's result. `placed` gives its metadata, unless that stays as it is."""
        image, dtype = self.masked, self.call.dtype(self.image.dtype)
        self._check_lengths(resampling.lengths)
        if interpolant == NEAREST or (axis := self._alpha_axis) is None:
            result = resampling.of(image, interpolant, dtype, outside)
        else:
            result = _weighed_by_alpha(resampling, image, axis, interpolant, dtype, outside)
        if interpolant == NEAREST and self.holds_classes and dtype != self.image.dtype:
            exact = resampling.of(image, NEAREST, self.image.dtype, outside)
            result = result._replace(pixels=converted(held_by(exact, dtype), dtype))
        span = self.image._expr.span
        if span and dtype == self.image.dtype and interpolant.side <= 2:
            result.pixels.span = hull(span, (int(outside or 0),) * 2)
        if (picture := self.given._validity.opacity) and picture.shape == image.pixels.shape:
            picture = resampling.of(Masked(picture), LINEAR, picture.dtype, 0).pixels
        quantity = Quantity.PIXEL if interpolant == NEAREST else Quantity.LEVEL
        return self.on_new_grid(result, quantity, placed, picture)

    def on_new_grid(
        self,
        result: Masked,
        quantity: Quantity,
        placed: Callable[[Metadata], Metadata] | None,
        picture: Expr | None = None,
    ) -> LazyImage:
        """Return pixels as the call's result. `picture` is the one whose alpha a mask keeps."""
        known = self.given._metadata
        metadata = known and known.of_quantity(quantity).mixed(self.axes)
        if metadata and placed and not metadata.is_bare:
            metadata = placed(metadata)
        validity = self.image._validity.of(result.valid)._replace(opacity=picture)
        pixels, device = result.pixels, self.keywords.get("device")
        return extended(self.name, pixels, self._inputs, pixels.shape, metadata, device, validity)

    def _check_lengths(self, lengths: Shape) -> None:
        if max(*lengths, *self.lengths) > _LONGEST:
            raise ValueError(
                f"{self.name} takes and gives up to {_LONGEST:,} pixels along an axis, "
                f"not {max(*lengths, *self.lengths):,}"
            )
        if math.prod(lengths) and not math.prod(self.lengths):
            raise ValueError(f"image has the shape {self.image.shape}, and so no pixel to sample")

    @property
    def _alpha_axis(self) -> int | None:
        """The axis whose last channel weighs the others: as asked, or else by a file's alpha."""
        if self.call.flag("premultiply"):
            if (axis := self.call.colour_axis(self.axes)) is None or self.image.shape[axis] < 2:
                raise ValueError("premultiply needs a channel_axis with colours and then alpha")
            return axis
        known = self.given._metadata
        is_heeded = known and "premultiply" not in self.keywords and self.image.dtype != BOOL
        return (
            known.alpha_axis
            if known and is_heeded and alpha.weighs(known, Quantity.LEVEL)
            else None
        )


def _weighed_by_alpha(
    resampling: Resampling,
    image: Masked,
    axis: int,
    interpolant: Interpolant,
    dtype: Type,
    outside: float | None,
) -> Masked:
    """Resample a picture so that the colours of its transparent pixels count for nothing."""
    cell, shape = float_accumulator(image.pixels.dtype, dtype), image.pixels.shape
    is_alpha = np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1)) == shape[axis] - 1
    values = converted(image.pixels, cell)
    weighed = where(is_alpha, values, multiply(values, last_along(values, axis)))
    sums, valid, *_ = resampling.of(Masked(weighed, image.valid), interpolant, cell, outside)
    weights = last_along(sums, axis)
    colours = where(applied("greater", weights, 0), divide(sums, weights), 0)
    return Masked(rounded_to(where(is_alpha, sums, colours), dtype), valid)


class ResamplingFunction(Composite):
    call_type = ResamplingCall

    def step(self, image: LazyImage, own: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        """Return the part of the result that `roi` asks for, on the new grid."""
        result, roi = super().step(image, own, keywords), keywords.get("roi")
        if roi is None:
            return result
        box = Call(result._expr, keywords).box(result.shape)
        return result[*(slice(span.start, span.stop) for span in box)]


def changed_axes(image: Any, shape: Any, keywords: BaseKeywords) -> None:
    """Let a `shape` with all of an image's axes name those that change, unless the caller has."""
    given = getattr(image, "shape", ())
    if isinstance(shape, tuple) and 2 < len(shape) == len(given) and keywords.get("axes") is None:
        changed = tuple(axis for axis, length in enumerate(shape) if length != given[axis])
        keywords["axes"] = changed or (len(given) - 1,)


def as_lengths(shape: Any) -> Any:
    """Return a shape as a tuple, which `jit` does not take for an image."""
    return tuple(shape) if isinstance(shape := plain(shape), list | tuple) else shape
