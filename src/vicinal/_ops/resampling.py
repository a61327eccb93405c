"""Resizes and warps, and what they make of missing pixels."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, F64, U64, Type
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Axes, Border, Shape, Window
from vicinal._kernels.numbers import float_accumulator, is_float, storage
from vicinal._kernels.pointwise.functions import Convert, Operation
from vicinal._kernels.pointwise.validity import Indicator
from vicinal._kernels.reduction.recipes import Footprint
from vicinal._kernels.resampling.interpolants import AREA, LINEAR, NEAREST, Interpolant, prefilter
from vicinal._kernels.resampling.lines import GRAIN, Line
from vicinal._kernels.resampling.node import Resize, Survey, Warp
from vicinal._kernels.resampling.positions import Move, ToFixed
from vicinal._kernels.resampling.taps import Sampler
from vicinal._kernels.stencil import as_tables
from vicinal._ops.arithmetic import applied, divide, where
from vicinal._ops.boxes import BoxMean
from vicinal._ops.correlation import Correlation
from vicinal._ops.elementwise import (
    Elementwise,
    converted,
    everywhere,
    indicator,
    substituted,
)
from vicinal._ops.graph import Expr, Masked, Op
from vicinal._ops.indexing import strided
from vicinal._ops.morphology import Element, Extremum
from vicinal._ops.numbers import Cval
from vicinal._records import frozen

_SURVEY_SIDES = 4096, 64, 16  # of a cell, by the number of axes
_MOST_SHRINK = 256
_LONGEST_FIXED = 2**22  # pixels, over which fixed point stays within a thousandth of one


@frozen
class Resizing(Op):
    """A new grid along some axes. Those that shrink go first, which spares the others work."""

    axes: Axes
    lines: tuple[Line, ...]

    def shape(self, *inputs: Expr | Node) -> Shape:
        counts = {axis: line.count for axis, line in zip(self.axes, self.lines, strict=True)}
        return tuple(counts.get(axis, n) for axis, n in enumerate(inputs[0].shape))

    def lower(self, *operands: Any) -> Node:
        (image,) = operands
        lengths = image.shape
        lines = {
            axis: line
            for axis, line in zip(self.axes, self.lines, strict=True)
            if line.count != lengths[axis]
            or line.placing
            or not (line.interpolant.interpolates or line.is_cardinal)
        }
        order = sorted(lines, key=lambda a: (0, a) if lines[a].count < lengths[a] else (1, -a))
        alone = [min(order)] if len(order) == 3 else []
        if alone and all(line.count >= lengths[axis] for axis, line in lines.items()):
            order.insert(0, order.pop())  # the image between the two passes is then smaller
        for _, axes in itertools.groupby(order, alone.__contains__):
            image = Resize.of(image, {axis: lines[axis] for axis in axes})
        return image  # type: ignore[no-any-return]


@frozen
class Warping(Op):
    """An image at some positions. Its further inputs are coordinates, or a table of matrices.

    Without those, its parameter is the matrix. With coordinates, it may be their `Survey`.
    """

    axes: Axes
    lengths: Shape  # of the result along those
    move: Move
    sampler: Sampler
    fill: Cval

    def shape(self, *inputs: Expr | Node) -> Shape:
        counts = dict(zip(self.axes, self.lengths, strict=True))
        return tuple(counts.get(axis, n) for axis, n in enumerate(inputs[0].shape))

    def lower(self, *operands: Any) -> Node:
        image, *more = (each for each in operands if isinstance(each, Node))
        value = next(iter(operands[1 + len(more) :]), None)
        if self.move.kind == "fixed":
            more = [each.map(ToFixed(each.dtype)) for each in more]
        inputs, window = (image, *as_tables(more)), Warp.window_along(self.axes)
        common = (
            self.shape(image),
            self.dtype,
            inputs,
            window,
            self.fill.value,
            self.move,
            self.sampler,
        )
        if self.move.is_matrix:
            return Warp(*common, value, table_count=len(more))
        return Warp(*common, None, value)

    def survey(self, expr: Expr) -> list[Expr]:
        """Return the bounds of its coordinates in each cell of a coarse grid. NaN reads nothing."""
        if self.move.is_matrix or expr.parameters or not all(expr.shape):
            return []
        count, side = len(self.axes), _SURVEY_SIDES[len(self.axes) - 1]
        sides = tuple(min(side, length) for length in self.lengths)
        box = Element(Window(self.axes, sides, (0,) * count, "constant"), Footprint(sides), None)
        ends: dict[Operation, float] = {"min": math.inf, "max": -math.inf}
        return [
            strided(
                Extremum(each.dtype, box, end)(where(applied("isnan", each), nothing, each)),
                self.axes,
                sides,
            )
            for end, nothing in ends.items()
            for each in expr.inputs[1:]
        ]

    def surveyed(self, arrays: Sequence[NDArray[Any]]) -> tuple[Any, ...]:
        batch = tuple(1 + axis for axis in range(arrays[0].ndim) if axis not in self.axes)
        least, most = np.split(np.array(arrays, F64), 2)
        return (Survey(_SURVEY_SIDES[len(self.axes) - 1], least.min(batch), most.max(batch)),)


class Resampling(ABC):
    """A new grid for an image, which any interpolant can be taken to."""

    axes: Axes
    lengths: Shape  # of the result along those

    @abstractmethod
    def apply(self, image: Expr, interpolant: Interpolant, fill: float) -> Expr:
        """Return an image on the new grid, in its own type. What lies outside may take `fill`."""

    def of(
        self, image: Masked, interpolant: Interpolant, dtype: Type, fill: float | None
    ) -> Masked:
        """Return an image with its validity. A `fill` of None makes what lies outside missing.

        A result is missing if its nearest pixel is. Beside missing pixels it is linear among the
        valid ones, since the negative weights of other interpolants could leave too little.
        """
        pixels, valid = image[:2]
        if valid or fill is None:
            valid = self.apply(valid or everywhere(pixels), NEAREST, fill is not None)
        if interpolant == NEAREST:
            holds_fill = fill and is_float(dtype)  # which the image's own type may not
            copied = converted(pixels, dtype) if holds_fill else pixels
            return Masked(converted(self.apply(copied, NEAREST, fill or 0), dtype), valid)
        values = converted(pixels, self.cell(pixels.dtype, dtype))
        if not valid:
            return Masked(rounded_to(self.apply(values, interpolant, fill or 0), dtype))
        plain = interpolant if interpolant.side <= 2 else LINEAR
        weights = indicator(image.valid or everywhere(pixels), values.dtype)
        result = divide(
            self.apply(substituted(values, image.valid, 0), plain, fill or 0),
            self.apply(weights, plain, fill is not None),
        )
        if plain != interpolant:  # NaN marks the results that have a missing tap
            marked = substituted(values, image.valid, math.nan)
            full = self.apply(marked, interpolant, math.nan if fill is None else fill)
            result = where(applied("isnan", full), result, full)
        return Masked(rounded_to(result, dtype), valid)

    def cell(self, source: Type, result: Type) -> Type:
        return float_accumulator(source, result)


def rounded_to(image: Expr, dtype: Type) -> Expr:
    return applied("greater", image, 0.5) if dtype == BOOL else converted(image, dtype)


@frozen
class Regridding(Resampling):
    """A resize. Its lines are given for the linear interpolant."""

    axes: Axes
    lengths: Shape
    lines: tuple[Line, ...]
    is_heavy: bool = False  # an output has so many taps that float32 could not sum them

    @classmethod
    def along(cls, image: Expr, lines: Mapping[int, Line]) -> Regridding:
        axes = tuple(sorted(lines))
        steps = (line.step(int(image.shape[a])) for a, line in lines.items() if line.count)
        is_heavy = max(steps, default=1) > _MOST_SHRINK
        return cls(
            axes,
            tuple(lines[a].count for a in axes),
            tuple(map(lines.__getitem__, axes)),
            is_heavy,
        )

    def apply(self, image: Expr, interpolant: Interpolant, fill: float) -> Expr:
        lines = {
            axis: replace(line, interpolant=interpolant)
            for axis, line in zip(self.axes, self.lines, strict=True)
        }
        for axis, line in lines.items() if interpolant.kind == "spline" else ():
            lines[axis] = replace(line, border="reflect")
        # An enlargement has fewer pixels to prefilter than its result has.
        larger = [a for a, e in lines.items() if e.is_cardinal and e.step(int(image.shape[a])) < 1]
        if larger:
            image = _coefficients(image, interpolant, (*larger,), "reflect", 0)
            lines |= {
                a: replace(lines[a], interpolant=replace(interpolant, kind="b-spline"))
                for a in larger
            }
        return Resizing(image.dtype, self.axes, (*lines.values(),))(image)

    def cell(self, source: Type, result: Type) -> Type:
        return F64 if self.is_heavy else super().cell(source, result)


@frozen
class Moving(Resampling):
    """A warp by a matrix on the host, by a table of matrices, or by images of coordinates."""

    axes: Axes
    lengths: Shape
    move: Move  # whose kind, for a matrix without perspective, is "affine"
    border: Border
    matrix: Any = None
    images: tuple[Expr, ...] = ()

    def apply(self, image: Expr, interpolant: Interpolant, fill: float) -> Expr:
        move, may_hold_nan = self.move, _may_hold_nan(image) or not math.isfinite(fill)
        if interpolant.kind == "spline":
            image, lead = self._prefiltered(image, interpolant, fill)
            move = replace(move, lead=lead)
        if move.kind == "affine" and image.dtype != F64 and sum(self.lengths) <= _LONGEST_FIXED:
            move = replace(move, kind="fixed", entry=U64)
        images = [
            each if move.kind == "fixed" else converted(each, move.entry) for each in self.images
        ]
        sampler = Sampler(interpolant, self.border, may_hold_nan)
        warp = Warping(
            image.dtype,
            self.axes,
            self.lengths,
            move,
            sampler,
            Cval(stored_value(fill, image.dtype)),
        )
        return warp(image, *images, parameters=[] if images else [self.matrix])

    def _prefiltered(self, image: Expr, spline: Interpolant, fill: float) -> tuple[Expr, int]:
        """Return a spline's coefficients, and how far past the image's edge they begin."""
        taps, count = _prefilter(spline, image.dtype), len(self.axes)
        lead = len(taps) // 2 if self.border in ("constant", "nearest") else 0
        if lead:
            lengths = tuple(image.shape[axis] + 2 * lead for axis in self.axes)
            matrix = np.column_stack([np.eye(count), np.full(count, -lead)])
            wider = Moving(
                self.axes, lengths, Move("affine", (*range(count),), F64), self.border, matrix
            )
            image = wider.apply(image, NEAREST, fill)
        return _coefficients(image, spline, self.axes, self.border, fill), lead


def _prefilter(spline: Interpolant, dtype: Type) -> NDArray[np.float64]:
    return prefilter(spline, GRAIN[dtype.itemsize])


def _coefficients(
    image: Expr, spline: Interpolant, axes: Axes, border: Border, fill: float
) -> Expr:
    taps, count = _prefilter(spline, image.dtype), len(axes)
    window = Window(axes, (len(taps),) * count, (-(len(taps) // 2),) * count, border)
    weigh = Correlation(image.dtype, window, Cval(fill if border == "constant" else 0), None, False)
    return weigh(image, parameters=[taps] * count)


class Chained(Resampling):
    """A resize, and then a warp of its result."""

    def __init__(self, first: Regridding, second: Moving) -> None:
        self._first, self._second = first, second
        self.axes, self.lengths = second.axes, second.lengths


class Padded(Chained):
    """A resize, whose result is then moved by whole pixels."""

    def apply(self, image: Expr, interpolant: Interpolant, fill: float) -> Expr:
        return self._second.apply(self._first.apply(image, interpolant, fill), NEAREST, fill)


class Smoothed(Chained):
    """A warp, after a shrink that antialiases it."""

    def apply(self, image: Expr, interpolant: Interpolant, fill: float) -> Expr:
        smaller = self._first.apply(image, interpolant, fill)
        return self._second.apply(smaller, LINEAR if interpolant == AREA else interpolant, fill)


def _may_hold_nan(image: Expr) -> bool:
    is_converted = isinstance(image.op, Elementwise) and isinstance(
        image.op.function, Convert | Indicator
    )
    return is_float(image.inputs[0].dtype if is_converted else image.dtype)


def stored_value(number: float, dtype: Type) -> float:
    """Return a pixel's value as a kernel that only copies it has it."""
    return np.array(number, dtype).view(storage(dtype)).item()  # type: ignore[no-any-return]


def block_means(image: Masked, axes: Axes, sides: Shape, dtype: Type) -> Masked:
    """Return the mean of each block's valid pixels. The last block along an axis may be short."""
    window = Window(axes, sides, (0,) * len(axes), "constant")
    mean = BoxMean(dtype, window, Cval(0), inside_only=True, truncate=False)
    means = (
        mean.masked(image, parameters=(), fill=True) if image.valid else Masked(mean(image.pixels))
    )
    return first_of_blocks(means, axes, sides)


def first_of_blocks(image: Masked, axes: Axes, sides: Shape) -> Masked:
    pixels, valid, *_ = image
    return Masked(strided(pixels, axes, sides), valid and strided(valid, axes, sides))
