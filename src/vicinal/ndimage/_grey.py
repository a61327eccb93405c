"""SciPy's minima, maxima and grey morphology."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import (
    BOOL,
    F32,
    F64,
    U32,
    U64,
    Mask,
    Operation,
    Type,
    bounds,
    extremum_of_sums,
    is_float,
)
from vicinal._records import frozen
from vicinal.ndimage._conventions import (
    ScipyWindow,
    UnsupportedError,
    all_axes,
    as_numbers,
    axes_of,
    axis_of,
    cast,
    cast_numbers,
    counted,
    expanded,
    extremum,
    fill_of,
    holds,
    into,
    last,
    line_of,
    lines_of,
    per_axis,
    real,
    reflected,
    window_of,
)
from vicinal.ndimage._dispatch import Function, traced


@frozen
class GreyProbe:
    """The arguments that say what is reduced."""

    size: Any
    footprint: Any
    structure: Any
    mode: Any
    cval: Any
    origin: Any
    axes: Any

    def between(self, image: LazyImage) -> Type:
        """The type between an erosion and a dilation."""
        return image.dtype if self.structure is None else counted(image.dtype)

    def erode(self, image: LazyImage, output: Type | None = None) -> LazyImage:
        return self.reduce(image, "min", output or image.dtype)

    def dilate(self, image: LazyImage, output: Type | None = None) -> LazyImage:
        count = len(axes_of(len(image.shape), self.axes))
        footprint, structure = (
            None if cells is None else np.flip(cells) for cells in (self.footprint, self.structure)
        )
        cells = structure if footprint is None else footprint
        sides = per_axis(self.size, count, "size") if cells is None else cells.shape
        origin = reflected(per_axis(self.origin, count, "origin"), [*sides, *[1] * count])
        turned = replace(self, footprint=footprint, structure=structure, origin=origin)
        return turned.reduce(image, "max", output or image.dtype)

    def reduce(self, image: LazyImage, operation: Operation, output: Type) -> LazyImage:
        if self.footprint is None and self.structure is None:
            if self.size is None:
                raise RuntimeError("give a size or a footprint")
            return self._rectangle(image, operation, self.size, output)
        heights = None if self.structure is None else real(self.structure, "structure")
        cells = np.ones_like(heights, bool) if self.footprint is None else self.footprint
        if not (mask := np.asarray(cells, bool)).any():
            raise ValueError("footprint has no non-zero cell")
        if heights is None and mask.all():
            return self._rectangle(image, operation, mask.shape, output)
        ndim = len(image.shape)
        axes = axes_of(ndim, self.axes)
        mask = expanded(mask, axes, ndim, "footprint")
        window = window_of(
            image, mask.shape, all_axes(self.origin, axes, ndim, "origin", 0), self.mode
        )
        mask, fill = mask.reshape(window.shape), as_pixel(window, self.cval, image.dtype)
        if heights is not None and heights.shape != np.shape(cells):
            raise RuntimeError(f"structure has the shape {heights.shape}, not the footprint's")
        if heights is None or not heights.any():
            return cast(extremum(image, operation, window, mask, fill), output)
        heights = heights.reshape(window.shape) * (-1 if operation == "min" else 1)
        return cast(_non_flat(image, operation, window, mask, heights, fill), output)

    def _rectangle(
        self, image: LazyImage, operation: Operation, size: Any, output: Type
    ) -> LazyImage:
        lines = lines_of(image, self.axes, size, self.origin, self.mode)
        lines_agree = len({line.border for line in lines}) == 1 and output == image.dtype
        if len(lines) > 1 and lines_agree and holds(output, fill_of(lines[0], self.cval)):
            sides, origins = [1] * len(image.shape), [0] * len(image.shape)
            for line in lines:
                (axis,), (side,), (anchor,), _ = line
                sides[axis], origins[axis] = side, anchor - side // 2
            lines = [window_of(image, sides, origins, lines[0].border)]
        result = image
        for window in lines:
            result = _box(result, operation, window, self.cval, output)
        return last(image, result, output)


def as_pixel(window: ScipyWindow, cval: Any, type: Type) -> float:
    """Return the border's constant, which SciPy casts to the image's type under a footprint."""
    pixel: float = cast_numbers(np.array(fill_of(window, cval)), type).astype(type).item()
    return pixel


def _box(
    image: LazyImage, operation: Operation, window: ScipyWindow, cval: Any, output: Type
) -> LazyImage:
    fill = fill_of(window, cval)
    pixels = image if holds(image.dtype, fill) else image.astype(F64)
    return cast(extremum(pixels, operation, window, None, fill), output)


def _non_flat(
    image: LazyImage,
    operation: Operation,
    window: ScipyWindow,
    mask: Mask,
    terms: NDArray[Any],
    fill: float,
) -> LazyImage:
    """SciPy adds the first cell's height in float64, and the others in the image's type."""
    if not np.isfinite(terms[mask]).all():
        raise UnsupportedError("structure is not finite")

    def probe(pixels: LazyImage, cells: Mask, values: NDArray[Any], outside: float) -> LazyImage:
        return vc.lazy(
            extremum_of_sums(pixels, cells, values, operation, **window.keywords(outside))
        )

    if image.dtype == F64:
        return probe(image, mask, terms, fill)
    first = (mask.cumsum() == 1).reshape(mask.shape) & mask
    found = probe(image.astype(F64), first, terms, fill)
    if not (rest := mask & ~first).any():
        return found
    if is_float(image.dtype):
        others = probe(image.astype(F32), rest, cast_numbers(terms, F32), fill)
    else:  # as the top bits of a word, the sums wrap as they would in the image's type
        type = counted(image.dtype)
        word, least = U64 if type.itemsize == 8 else U32, bounds(type)[0]
        shift = 8 * (word.itemsize - type.itemsize)
        raised = as_numbers(image).astype(word) + -least
        values = cast_numbers(terms, type).astype(word) << shift
        others = probe(raised << shift, rest, values, int(fill) - least << shift)
        others = ((others >> shift) - -least).astype(type)
    return vc.lazy((np.minimum if operation == "min" else np.maximum)(found, others.astype(F64)))


def _extreme_1d(name: str, operation: Operation) -> Function:
    def build(
        input: LazyImage,
        size: Any,
        axis: Any = -1,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
    ) -> LazyImage:
        window = line_of(input, axis_of(input, axis), size, origin, mode)
        return _box(input, operation, window, cval, output)

    return traced(build, name=name)


def _extreme(name: str, operation: Operation) -> Function:
    def build(
        input: LazyImage,
        size: Any = None,
        footprint: Any = None,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> LazyImage:
        return GreyProbe(size, footprint, None, mode, cval, origin, axes).reduce(
            input, operation, output
        )

    return traced(build, name=name)


def _morphology(
    name: str,
    function: Callable[[GreyProbe, LazyImage, Type], LazyImage],
    *,
    ignores_type: bool = False,
) -> Function:
    def build(
        input: LazyImage,
        size: Any = None,
        footprint: Any = None,
        structure: Any = None,
        output: Any = None,
        mode: Any = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> LazyImage:
        if size is None and footprint is None and structure is None:
            raise ValueError("give a size, a footprint or a structure")
        return function(
            GreyProbe(size, footprint, structure, mode, cval, origin, axes), input, output
        )

    return traced(build, name=name, ignores_type=ignores_type)


def _open(probe: GreyProbe, image: LazyImage, output: Type) -> LazyImage:
    return probe.dilate(probe.erode(image, probe.between(image)), output)


def _close(probe: GreyProbe, image: LazyImage, output: Type) -> LazyImage:
    return probe.erode(probe.dilate(image, probe.between(image)), output)


def _difference(a: LazyImage, b: LazyImage, output: Type) -> LazyImage:
    return into(output, np.bitwise_xor if a.dtype == b.dtype == BOOL else np.subtract, a, b)


def _white_tophat(probe: GreyProbe, image: LazyImage, output: Type) -> LazyImage:
    return _difference(image, _open(probe, image, output), output)


def _black_tophat(probe: GreyProbe, image: LazyImage, output: Type) -> LazyImage:
    return _difference(_close(probe, image, output), image, output)


def _gradient(probe: GreyProbe, image: LazyImage, output: Type) -> LazyImage:
    return into(output, np.subtract, probe.dilate(image), probe.erode(image, output))


def _laplace(probe: GreyProbe, image: LazyImage, output: Type) -> LazyImage:
    total = into(output, np.add, probe.dilate(image), probe.erode(image, output))
    return into(output, np.subtract, into(output, np.subtract, total, image), image)


minimum_filter1d = _extreme_1d("minimum_filter1d", "min")
maximum_filter1d = _extreme_1d("maximum_filter1d", "max")
minimum_filter = _extreme("minimum_filter", "min")
maximum_filter = _extreme("maximum_filter", "max")
grey_erosion = _morphology("grey_erosion", GreyProbe.erode)
grey_dilation = _morphology("grey_dilation", GreyProbe.dilate)
grey_opening = _morphology("grey_opening", _open)
grey_closing = _morphology("grey_closing", _close)
white_tophat = _morphology("white_tophat", _white_tophat)
black_tophat = _morphology("black_tophat", _black_tophat)
morphological_gradient = _morphology("morphological_gradient", _gradient, ignores_type=True)
morphological_laplace = _morphology("morphological_laplace", _laplace, ignores_type=True)
