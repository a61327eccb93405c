"""Minima and maxima over a footprint, flat or with heights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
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
from vicinal._kernels.pointwise.ufuncs import Ufunc
from vicinal._kernels.pointwise.wide import Half, JoinHalves
from vicinal._kernels.reduction.node import Reduce
from vicinal._kernels.reduction.recipes import Footprint
from vicinal._kernels.stencil import as_tables
from vicinal._ops.graph import Expr, Masked, Quantity
from vicinal._ops.numbers import Cval, are_whole, rounded
from vicinal._ops.valid_cells import ValidCellsOp, Weighting
from vicinal._records import frozen

_MOST_UNMERGED, _WIDEST_MERGED = 64, 192  # iterations, and pixels


class Element(NamedTuple):
    """A structuring element: a footprint, where it lies, and what is past the edge."""

    window: Window
    footprint: Footprint
    cval: Cval | None  # None leaves the pixels outside out

    def reflected(self) -> Element:
        mask = None if self.footprint.mask is None else np.flip(self.footprint.mask)
        return Element(self.window.reflected(), Footprint(self.window.shape, mask), self.cval)

    @property
    def holds_origin(self) -> bool:
        """Whether one of its cells lies on the output pixel."""
        if min(map(min, self.window.halo.values())) < 0:
            return False
        mask = self.footprint.mask
        return mask is None or bool(mask[tuple(-offset for offset in self.window.offsets)])

    def over_validity(self, valid: Expr, operation: Operation) -> Expr:
        """Where all of its cells are valid ("min"), or any is. A constant border is valid."""
        element = self._replace(cval=None if self.cval is None else Cval(1))
        return Extremum(BOOL, element, operation)(valid)


@frozen
class ElementOp(ValidCellsOp):
    """An operation over the cells of a structuring element."""

    element: Element

    @property
    def halo(self) -> dict[int, tuple[float, float]]:
        return {**self.element.window.halo}

    def any_valid(self, valid: Expr, parameters: Sequence[Any]) -> Expr:
        return self.element.over_validity(valid, "max")

    def reads_own_pixel(self, parameters: Sequence[Any]) -> bool:
        return self.element.holds_origin

    def quantity(self, parameters: Sequence[Any]) -> Quantity:
        return Quantity.LEVEL if parameters else Quantity.PIXEL


@frozen
class Extremum(ElementOp):
    """The "min" or the "max" over a flat element, so many times in a row."""

    operation: Operation
    times: int = 1

    @property
    def halo(self) -> dict[int, tuple[float, float]]:
        once = self.element.window.halo.items()
        return {axis: (self.times * before, self.times * after) for axis, (before, after) in once}

    def masked(self, *inputs: Masked, parameters: Sequence[Any], fill: bool) -> Masked:
        """No value crosses a missing pixel on its way, so the times cannot be merged."""
        if self.times == 1:
            return super().masked(*inputs, parameters=parameters, fill=fill)
        (image, *heights), once = inputs, replace(self, times=1)
        earlier = replace(once, dtype=image.pixels.dtype)
        for _ in range(self.times - 1):
            image = earlier.masked(image, *heights, parameters=parameters, fill=False)
        return once.masked(image, *heights, parameters=parameters, fill=fill)

    def merged(self, shape: tuple[int, ...]) -> tuple[Element, int]:
        """An element and a number of times that do the same to an image of this shape."""
        window, footprint, cval = self.element
        if footprint.mask is not None or not _grows_by_repeating(window):
            return self.element, self.times
        window = _repeated(window, self.times, shape)
        return Element(window, Footprint(window.shape), cval), 1

    def lower(self, *operands: Any) -> Node:
        return self.lower_valid(operands[0], None, *operands[1:])

    def lower_valid(self, image: Node, valid: Weighting | None, *parameters: Any) -> Node:
        type, operation, cval = image.dtype, self.operation, self.element.cval
        is_min = operation == "min"
        if is_float(type):
            key = ToKey(type, operation)
            pixels, losing = image.map(key), key.of(np.inf if is_min else -np.inf)
            fill = losing if cval is None else key.of(cval.value)
        else:
            pixels, losing = image.map(Wrap(U8)) if type == BOOL else image, bounds(type)[is_min]
            fill = losing if cval is None else int(cval.value)
        pixels = valid.substituted(pixels, losing) if valid else pixels
        if type == BOOL:
            operation = "all" if is_min else "any"
        for window, footprint, _ in _in_fewer_steps(*self.merged(image.shape)):
            pixels = Reduce.of(operation, pixels, window, fill, pixels.dtype, footprint)
        found = pixels.map(FromKey(type)) if is_float(type) else convert(pixels, type)
        return convert(found, self.dtype)


def _grows_by_repeating(window: Window) -> bool:
    """Whether a rectangle applied twice is one twice as large, at the border too."""
    if window.border in ("reflect", "mirror"):
        return all(before == after for before, after in window.halo.values())
    return all(before >= 0 and after >= 0 for before, after in window.halo.values())


def _in_fewer_steps(element: Element, times: int) -> list[Element]:
    """Elements that do as much in a row. Each step has to be planned, and thousands take long."""
    window, footprint, cval = element
    together = _WIDEST_MERGED // max(*window.shape, 2)
    if times <= _MOST_UNMERGED or together < 2 or not _is_like_a_disk(element):
        return [element] * times
    cells = footprint.cells
    for _ in range(together - 1):  # a Minkowski sum
        grown = np.zeros(np.add(cells.shape, window.shape) - 1, bool)
        for corner in np.argwhere(footprint.cells):
            grown[*map(slice, corner, corner + cells.shape)] |= cells
        cells = grown
    wide = replace(window, shape=cells.shape, offsets=tuple(-(n // 2) for n in cells.shape))
    merged = Element(wide, Footprint.of(cells), cval)
    return [merged] * (times // together) + [element] * (times % together)


def _is_like_a_disk(element: Element) -> bool:
    """Whether an element is flat, is symmetric, and holds every cell nearer to an axis.

    Any path of its steps can then be straightened so as to stay inside the image.
    """
    window, cells = element.window, element.footprint.cells
    return cells.ndim <= 2 and all(
        before == after
        and np.array_equal(cells, np.flip(cells, axis))
        and (np.diff(cells.swapaxes(0, axis)[: int(before) + 1].astype(int), axis=0) >= 0).all()
        for axis, (before, after) in enumerate(window.halo.values())
    )


def _repeated(window: Window, times: int, lengths: tuple[int, ...]) -> Window:
    """Reaching past the whole image finds nothing new."""
    shape, offsets = [], []
    for axis, halo in window.halo.items():
        before, after = (int(min(times * n, lengths[axis])) for n in halo)
        shape.append(before + after + 1)
        offsets.append(-before)
    return replace(window, shape=tuple(shape), offsets=tuple(offsets))


class NonFlatExtremum(Extremum):
    """The "min" of x − height, or the "max" of x + height.

    The heights are its parameter, or else its second input, which is a table.
    """

    def lower_valid(self, image: Node, valid: Weighting | None, *parameters: Any) -> Node:
        (heights,) = parameters
        for _ in range(self.times - 1):
            image = self._once(image, valid, heights, image.dtype)
        return self._once(image, valid, heights, self.dtype)

    def _once(
        self, image: Node, valid: Weighting | None, heights: NDArray[Any] | Node, dtype: Type
    ) -> Node:
        source = image.dtype
        if isinstance(heights, Node):
            table = convert(heights, float_accumulator(source, dtype))
            return convert(self._probe(image, valid, table), dtype)
        if is_float(source) or not decide(are_whole, heights):
            terms = apply(rounded, heights, float_accumulator(source, dtype), "heights")
            return convert(self._probe(image, valid, terms), dtype)
        is_narrow = decide(_are_low, heights) and source.itemsize < 4
        terms = apply(np.ndarray.astype, heights, I32 if is_narrow else I64)
        if source.itemsize < 8:
            return convert(self._probe(image, valid, terms), dtype)
        lower, upper = (self._probe(image, valid, terms, Half(source, h)) for h in (False, True))
        return lower.map(JoinHalves(source, dtype), upper)

    def terms(self, heights: NDArray[Any] | Node) -> NDArray[Any] | Node:
        """What is added to the pixels."""
        if self.operation == "max":
            return heights
        if isinstance(heights, Node):
            return heights.map(Ufunc("negative", heights.dtype, heights.dtype))
        negated: NDArray[Any] = apply(np.negative, heights)
        return negated

    def _probe(
        self,
        image: Node,
        valid: Weighting | None,
        heights: NDArray[Any] | Node,
        half: Half | None = None,
    ) -> Node:
        """Probe an image in the type of `heights`. Pixels that are left out are too far to win."""
        type, is_min, cval = heights.dtype, self.operation == "min", self.element.cval
        sign, quarter = 1 if is_min else -1, 2 ** (8 * type.itemsize - 2)
        far, near = (np.inf, np.inf) if type.kind == "f" else (quarter * 3 // 2, quarter * 21 // 16)

        def encoded(number: float) -> float:
            return half.of(int(number)) if half else number

        pixels = image.map(half) if half else convert(image, type)
        pixels = valid.substituted(pixels, sign * far) if valid else pixels
        fill = sign * far if cval is None else encoded(cval.value)
        result = _of_sums(pixels, self.element, self.operation, self.terms(heights), fill)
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

    def lower_valid(self, image: Node, valid: Weighting | None, *parameters: Any) -> Node:
        (terms,), cval = parameters, self.element.cval
        assert cval is not None
        assert valid is None
        return _of_sums(image, self.element, self.operation, terms, cval.value)


def _of_sums(
    image: Node, element: Element, operation: Operation, terms: NDArray[Any] | Node, fill: float
) -> Node:
    cells, tables = element.footprint.cells, as_tables([terms] if isinstance(terms, Node) else [])
    if isinstance(terms, Node):
        weights = Weights.in_table(0, terms.dtype, cells, operation)
    else:
        weights = Weights(terms, cells, operation)
    common = image.shape, image.dtype, (image, *tables), element.window, fill
    return Correlate(*common, weights, table_count=len(tables))
