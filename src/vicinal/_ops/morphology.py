"""Minima, maxima and other ranks over a footprint, flat or with heights."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, I32, I64, U8, Type
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Window
from vicinal._ir.tracing import apply, decide
from vicinal._kernels.correlation.node import Correlate
from vicinal._kernels.correlation.taps import Weights
from vicinal._kernels.numbers import bounds, float_accumulator, is_float
from vicinal._kernels.pointwise.functions import FromKey, Operation, Replace, ToKey, Wrap, convert
from vicinal._kernels.pointwise.wide import Half, JoinHalves
from vicinal._kernels.rank.node import Select
from vicinal._kernels.rank.selection import Selection
from vicinal._kernels.reduction.node import Reduce
from vicinal._kernels.reduction.recipes import Footprint
from vicinal._ops.graph import Op
from vicinal._ops.numbers import Cval, are_whole, rounded
from vicinal._ops.sums import as_numbers


class Element(NamedTuple):
    """A structuring element: a footprint, where it lies, and what is past the edge."""

    window: Window
    footprint: Footprint
    cval: Cval | None  # None leaves the pixels outside out

    def reflected(self) -> Element:
        mask = None if self.footprint.mask is None else np.flip(self.footprint.mask)
        return Element(self.window.reflected(), Footprint(self.window.shape, mask), self.cval)


@dataclass(frozen=True)
class Extremum(Op):
    """The "min" or the "max" over a flat element, so many times in a row."""

    element: Element
    operation: Operation
    times: int = 1

    @property
    def halo(self) -> dict[int, tuple[float, float]]:
        once = self.element.window.halo.items()
        return {axis: (self.times * before, self.times * after) for axis, (before, after) in once}

    def lower(self, *operands: Any) -> Node:
        (image,), (window, footprint, cval) = operands, self.element
        type, operation, times = image.dtype, self.operation, self.times
        is_min = operation == "min"
        if is_float(type):
            key, losing = ToKey(type, operation), np.inf if is_min else -np.inf
            pixels, fill = image.map(key), key.of(losing if cval is None else cval.value)
        else:
            pixels = image.map(Wrap(U8)) if type == BOOL else image
            fill = bounds(type)[is_min] if cval is None else int(cval.value)
        if type == BOOL:
            operation = "all" if is_min else "any"
        if footprint.mask is None and _grows_by_repeating(window):
            window, times = _repeated(window, times, image.shape), 1
            footprint = Footprint(window.shape)
        for _ in range(times):
            pixels = Reduce.of(operation, pixels, window, fill, pixels.dtype, footprint)
        found = pixels.map(FromKey(type)) if is_float(type) else convert(pixels, type)
        return convert(found, self.dtype)


def _grows_by_repeating(window: Window) -> bool:
    """Whether a rectangle applied twice is one twice as large, at the border too."""
    if window.border in ("reflect", "mirror"):
        return all(before == after for before, after in window.halo.values())
    return all(before >= 0 and after >= 0 for before, after in window.halo.values())


def _repeated(window: Window, times: int, lengths: tuple[int, ...]) -> Window:
    """Reaching past the whole image finds nothing new."""
    shape, offsets = [], []
    for axis, halo in window.halo.items():
        before, after = (int(min(times * n, lengths[axis])) for n in halo)
        shape.append(before + after + 1)
        offsets.append(-before)
    return replace(window, shape=tuple(shape), offsets=tuple(offsets))


class NonFlatExtremum(Extremum):
    """The "min" of x − height, or the "max" of x + height. The heights are its parameter."""

    def lower(self, *operands: Any) -> Node:
        image, heights = operands
        for _ in range(self.times - 1):
            image = self._once(image, heights, image.dtype)
        return self._once(image, heights, self.dtype)

    def _once(self, image: Node, heights: NDArray[Any], dtype: Type) -> Node:
        source = image.dtype
        if is_float(source) or not decide(are_whole, heights):
            terms = apply(rounded, heights, float_accumulator(source, dtype), "heights")
            return convert(self._probe(image, terms), dtype)
        is_narrow = decide(_are_low, heights) and source.itemsize < 4
        terms = apply(np.ndarray.astype, heights, I32 if is_narrow else I64)
        if source.itemsize < 8:
            return convert(self._probe(image, terms), dtype)
        lower, upper = (self._probe(image, terms, Half(source, half)) for half in (False, True))
        return lower.map(JoinHalves(source, dtype), upper)

    def _probe(self, image: Node, heights: NDArray[Any], half: Half | None = None) -> Node:
        """In the type of `heights`. Pixels that are left out are too far off to win."""
        type, is_min, cval = heights.dtype, self.operation == "min", self.element.cval
        sign, quarter = 1 if is_min else -1, 2 ** (8 * type.itemsize - 2)
        far, near = (np.inf, np.inf) if type.kind == "f" else (quarter * 3 // 2, quarter * 21 // 16)

        def encoded(number: float) -> float:
            return half.of(int(number)) if half else number

        pixels = image.map(half) if half else convert(image, type)
        fill = sign * far if cval is None else encoded(cval.value)
        terms = apply(np.negative, heights) if is_min else heights
        result = _of_sums(pixels, self.element, self.operation, terms, fill)
        if cval is not None or is_float(image.dtype):
            return result
        return result.map(Replace(type, sign * near, encoded(bounds(image.dtype)[is_min])))


def _are_low(heights: NDArray[Any]) -> bool:
    """Whether whole heights leave room in 32 bits."""
    highest = max(int(heights.max()), -int(heights.min()))
    if highest > Half.MARGIN:
        raise ValueError(f"heights on an integer image may reach 2**59, not {highest:.3g}")
    return highest <= 2**27


class ExtremumOfSums(Extremum):
    """The "min" or the "max" of x + w, added in the image's own type. Its parameter is w."""

    def lower(self, *operands: Any) -> Node:
        (image, terms), cval = operands, self.element.cval
        assert cval is not None
        return _of_sums(image, self.element, self.operation, terms, cval.value)


def _of_sums(
    image: Node, element: Element, operation: Operation, terms: NDArray[Any], fill: float
) -> Node:
    weights = Weights(terms, element.footprint.cells, operation)
    return Correlate(image.shape, image.dtype, (image,), element.window, fill, weights)


@dataclass(frozen=True)
class Rank(Op):
    """The pixel of one rank, from 0 up, among those under a flat element."""

    element: Element
    index: int

    @property
    def halo(self) -> dict[int, tuple[float, float]]:
        return {**self.element.window.halo}

    def lower(self, *operands: Any) -> Node:
        (image,), (window, footprint, cval), index = operands, self.element, self.index
        assert cval is not None
        if index in (0, np.count_nonzero(footprint.cells) - 1):
            return Extremum(self.dtype, self.element, "max" if index else "min").lower(image)
        key = ToKey(image.dtype, "max") if is_float(image.dtype) else None
        pixels = image.map(key) if key else as_numbers(image)
        fill = key.of(cval.value) if key else cval.value
        selection = Selection(index, pixels.dtype, has_nan=bool(key))
        found = Select(image.shape, pixels.dtype, (pixels,), window, fill, footprint, selection)
        pixel = found.map(FromKey(image.dtype)) if key else convert(found, image.dtype)
        return convert(pixel, self.dtype)
