"""Erosion, dilation, and the filters that are made of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from vicinal._arrays.kinds import as_numpy
from vicinal._arrays.types import pixel_type
from vicinal._compiler.ir import Type
from vicinal._filters.eager import Filter
from vicinal._filters.keywords import (
    Call,
    Mode,
    WindowKeywords,
    ascending,
    check_cells,
    whole_number,
)
from vicinal._filters.sums import as_numbers
from vicinal._graph.nodes import Node
from vicinal._graph.regions import Window
from vicinal._kernels.numbers import bounds, is_float
from vicinal._kernels.pointwise import Difference, FromKey, Operation, ToKey
from vicinal._kernels.recipes import Footprint

_MOST_ITERATIONS = 65_535


def erode(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """The minimum of x[p + i − anchor] over the cells i of a footprint.

    `footprint` is a size (an int, or a list or tuple with one for each filter axis), or else an
    array whose non-zero cells count. `iterations` repeats the erosion. A NaN in the window gives
    NaN, and −0 is below +0. Takes the shared keywords; `mode` is "ignore" unless given.

    >>> vc.erode(np.uint8([5, 3, 8, 9, 7]), 3)
    array([3, 3, 3, 7, 7], dtype=uint8)
    """
    return _ERODE(image, (footprint, iterations), keywords)


def dilate(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """The maximum of x[p − i + anchor] over the cells i of a footprint. See `erode`.

    The footprint is reflected, so that the laws of morphology hold for any footprint.

    >>> vc.dilate(np.uint8([0, 0, 9, 0, 0]), np.array([0, 1, 1]))
    array([0, 0, 9, 9, 0], dtype=uint8)
    """
    return _DILATE(image, (footprint, iterations), keywords)


def opening(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """`erode`, then `dilate`: removes bright details that the footprint does not fit into.

    >>> vc.opening(np.uint8([0, 9, 0, 7, 7]), 2)
    array([0, 0, 0, 7, 7], dtype=uint8)
    """
    return _OPENING(image, (footprint, iterations), keywords)


def closing(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """`dilate`, then `erode`: fills dark details that the footprint does not fit into.

    >>> vc.closing(np.uint8([9, 0, 9, 2, 2]), 2)
    array([9, 9, 9, 2, 2], dtype=uint8)
    """
    return _CLOSING(image, (footprint, iterations), keywords)


def white_tophat(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """The image less its `opening`: small bright details, without their background.

    The difference is exact, and then saturated. For bool, a − b is a & ~b.

    >>> vc.white_tophat(np.uint8([4, 4, 9, 4, 4]), 3)
    array([0, 0, 5, 0, 0], dtype=uint8)
    """
    return _WHITE_TOPHAT(image, (footprint, iterations), keywords)


def black_tophat(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """The `closing` less the image: small dark details, made bright. See `white_tophat`.

    >>> vc.black_tophat(np.uint8([9, 9, 4, 9, 9]), 3)
    array([0, 0, 5, 0, 0], dtype=uint8)
    """
    return _BLACK_TOPHAT(image, (footprint, iterations), keywords)


def morphological_gradient(
    image: ArrayLike,
    footprint: ArrayLike,
    *,
    iterations: int = 1,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """The dilation less the erosion: the strength of edges. See `white_tophat`.

    >>> vc.morphological_gradient(np.uint8([1, 1, 6, 6]), 3)
    array([0, 5, 5, 0], dtype=uint8)
    """
    return _GRADIENT(image, (footprint, iterations), keywords)


@dataclass(frozen=True)
class _Element:
    """A footprint as it is applied: where, past which border, and how often."""

    window: Window
    footprint: Footprint
    cval: float | None  # None leaves the pixels outside out
    iterations: int

    def erode(self, image: Node) -> Node:
        return self._fold(image, "min", self.window, self.footprint)

    def dilate(self, image: Node) -> Node:
        mask = self.footprint.mask
        reflected = self.footprint if mask is None else Footprint.of(np.flip(mask))
        return self._fold(image, "max", self.window.reflected(), reflected)

    def open(self, image: Node) -> Node:
        return self.dilate(self.erode(image))

    def close(self, image: Node) -> Node:
        return self.erode(self.dilate(image))

    def _fold(
        self, image: Node, operation: Operation, window: Window, footprint: Footprint
    ) -> Node:
        type, is_min = image.dtype, operation == "min"
        if is_float(type):
            key, losing = ToKey(type, operation), np.inf if is_min else -np.inf
            pixels, fill = image.map(key), key.of(losing if self.cval is None else self.cval)
        else:
            pixels = as_numbers(image)
            fill = bounds(type)[is_min] if self.cval is None else int(self.cval)
        for _ in range(self.iterations):
            pixels = pixels.fold(operation, window, footprint, fill, pixels.dtype)
        return pixels.map(FromKey(type)) if is_float(type) else pixels.convert(type)


def _element(call: Call, given: Any, iterations: Any) -> _Element:
    mode, cval = call.mode("ignore"), call.cval
    iterations = whole_number(iterations, "iterations")
    if not 1 <= iterations <= _MOST_ITERATIONS:
        raise ValueError(f"iterations must be from 1 to {_MOST_ITERATIONS:,}, not {iterations}")
    window, footprint = _footprint(call, given, mode)
    if footprint.mask is None and _grows_by_repeating(window):
        window, iterations = _repeated(window, iterations, call.image.shape), 1
        footprint = Footprint(window.shape)
    return _Element(window, footprint, cval if mode == "constant" else None, iterations)


def _footprint(call: Call, given: Any, mode: Mode) -> tuple[Window, Footprint]:
    """A mask is cropped to its cells, so its window need not hold the output pixel."""
    cells = as_numpy(given, "footprint")
    is_listed = isinstance(given, list | tuple) and cells.ndim == 1 and cells.dtype != bool
    if cells.ndim == 0 or (is_listed and not _is_listed_mask(call, cells)):
        window = call.window(*call.size(given, "footprint"), mode)
        return window, Footprint(window.shape)
    pixel_type(cells.dtype, "footprint")
    axes = call.axes(cells.ndim, "footprint")
    check_cells(cells.shape, "footprint")
    window, mask = (
        call.window(axes, cells.shape, mode),
        cells.astype(bool).transpose(ascending(axes)),
    )
    if not mask.any():
        raise ValueError("footprint has no non-zero cell")
    others = [tuple(set(range(mask.ndim)) - {axis}) for axis in range(mask.ndim)]
    used = [np.flatnonzero(mask.any(axis=rest)).tolist() for rest in others]
    mask = mask[tuple(slice(indices[0], indices[-1] + 1) for indices in used)]
    offsets = tuple(o + indices[0] for o, indices in zip(window.offsets, used, strict=True))
    return replace(window, shape=mask.shape, offsets=offsets), Footprint.of(mask)


def _is_listed_mask(call: Call, cells: np.ndarray) -> bool:
    """Zeros and ones along one axis cannot be a size, which would have a single item."""
    return len(cells) > 1 and bool(np.isin(cells, (0, 1)).all()) and call.axis_count == 1


def _grows_by_repeating(window: Window) -> bool:
    """Whether folding a rectangle twice is folding one twice as large, at the border too."""
    sides = [
        (-offset, side + offset - 1)
        for side, offset in zip(window.shape, window.offsets, strict=True)
    ]
    if window.border in ("reflect", "mirror"):
        return all(before == after for before, after in sides)
    return all(before >= 0 and after >= 0 for before, after in sides)


def _repeated(window: Window, times: int, lengths: tuple[int, ...]) -> Window:
    """Reaching past the whole image finds nothing new."""
    shape, offsets = [], []
    for axis, side, offset in zip(window.axes, window.shape, window.offsets, strict=True):
        before, after = (min(times * n, lengths[axis]) for n in (-offset, side + offset - 1))
        shape.append(before + after + 1)
        offsets.append(-before)
    return replace(window, shape=tuple(shape), offsets=tuple(offsets))


def _filter(name: str, *terms: Callable[[_Element, Node], Node]) -> Filter:
    """One function of the image, or the difference of two."""

    def build(call: Call, footprint: Any, iterations: Any) -> Node:
        element, source = _element(call, footprint, iterations), call.image.dtype
        dtype: Type = call.dtype(source)
        first, *others = (term(element, call.image) for term in terms)
        return first.map(Difference(source, dtype), *others) if others else first.convert(dtype)

    return Filter(name, "footprint", build)


def _itself(element: _Element, image: Node) -> Node:
    return image


_ERODE = _filter("erode", _Element.erode)
_DILATE = _filter("dilate", _Element.dilate)
_OPENING = _filter("opening", _Element.open)
_CLOSING = _filter("closing", _Element.close)
_WHITE_TOPHAT = _filter("white_tophat", _itself, _Element.open)
_BLACK_TOPHAT = _filter("black_tophat", _Element.close, _itself)
_GRADIENT = _filter("morphological_gradient", _Element.dilate, _Element.erode)
