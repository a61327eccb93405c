"""A footprint as a call applies it, which morphology and ranks share."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._api.checks import finite_numbers
from vicinal._api.keywords import Call, Mode, ascending
from vicinal._api.variables import as_table
from vicinal._interop.arrays import as_numpy
from vicinal._ir.types import pixel_type
from vicinal._kernels.reduction.recipes import Footprint
from vicinal._ops.graph import Expr
from vicinal._ops.indexing import cropped
from vicinal._ops.limits import check_cells
from vicinal._ops.morphology import Element
from vicinal._ops.numbers import Cval


def element_of(call: Call, given: Any, default: Mode, heights: Any = None) -> tuple[Element, Any]:
    """A call's structuring element, and its heights if it is given any."""
    mode, cval = call.mode(default), call.cval
    axes, footprint = _footprint(call, given)
    if isinstance(heights, Expr):
        heights = _table(call, heights, axes, footprint)
    elif heights is not None:
        heights = _heights(as_numpy(heights, "heights"), footprint).transpose(ascending(axes))
    window = call.window(axes, footprint.shape, mode)
    outside = None if mode == "ignore" else Cval(cval if mode == "constant" else 0)
    if footprint.mask is None:
        return Element(window, Footprint(window.shape), outside), heights
    # It is cropped to its cells, so its window need not hold the output pixel.
    mask = footprint.mask.transpose(ascending(axes))
    others = [tuple(set(range(mask.ndim)) - {axis}) for axis in range(mask.ndim)]
    used = [np.flatnonzero(mask.any(axis=rest)).tolist() for rest in others]
    part = tuple(slice(indices[0], indices[-1] + 1) for indices in used)
    offsets = tuple(o + cut.start for o, cut in zip(window.offsets, part, strict=True))
    window = replace(window, shape=mask[part].shape, offsets=offsets)
    if isinstance(heights, Expr):
        cuts = dict(zip(window.axes, part, strict=True))
        spans = (range(n)[cuts.get(axis, slice(None))] for axis, n in enumerate(heights.shape))
        heights = cropped(heights, tuple(spans))
    elif heights is not None:
        heights = heights[part]
    return Element(window, Footprint.of(mask[part]), outside), heights


def _footprint(call: Call, given: Any) -> tuple[tuple[int, ...], Footprint]:
    """Return a checked footprint, with its axes in the caller's order."""
    cells = as_numpy(given, "footprint")
    is_listed = isinstance(given, list | tuple) and cells.ndim == 1 and cells.dtype != bool
    if cells.ndim == 0 or (is_listed and not _is_listed_mask(call, cells)):
        axes, shape = call.size(given, "footprint")
        return axes, Footprint(shape)
    pixel_type(cells.dtype, "footprint")
    axes = call.axes(cells.ndim, "footprint")
    check_cells(cells.shape, "footprint")
    if not (mask := cells.astype(bool)).any():
        raise ValueError("footprint has no non-zero cell")
    return axes, Footprint.of(mask)


def _is_listed_mask(call: Call, cells: NDArray[Any]) -> bool:
    """Zeros and ones along one axis cannot be a size, which would have a single item."""
    return len(cells) > 1 and bool(np.isin(cells, (0, 1)).all()) and call.axis_count == 1


def _check_heights(shape: tuple[int, ...], footprint: Footprint) -> None:
    if shape != footprint.shape:
        raise ValueError(f"heights has the shape {shape}, but the footprint has {footprint.shape}")
    check_cells(shape, "heights")


def _table(call: Call, heights: Expr, axes: tuple[int, ...], footprint: Footprint) -> Expr:
    is_batch = len(heights.shape) == len(call.image.shape) > len(axes)
    _check_heights(tuple(heights.shape[a] for a in axes) if is_batch else heights.shape, footprint)
    return as_table(call, heights, "heights", axes)


def _heights(heights: NDArray[Any], footprint: Footprint) -> NDArray[Any]:
    """Return checked heights. Any outside the footprint do not matter, and may be infinite."""
    _check_heights(heights.shape, footprint)
    pixel_type(heights.dtype, "heights")
    return finite_numbers(np.where(footprint.cells, heights, np.zeros_like(heights)), "heights")
