"""Reads a file, or a crop of it, straight into its result. That takes no plan and no kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._ir.regions import Box, boxes, region_of, sides, slices, volume, whole
from vicinal._ops.graph import Expr
from vicinal._ops.indexing import Index
from vicinal._runtime.feeds import in_chunks
from vicinal._runtime.storage import RegionSource

_MOST_SPARE = 64 << 20  # bytes that are read around a crop, to fill its chunks


def read(expr: Expr) -> NDArray[Any] | None:
    """Return an image's pixels, or None if it is more than a crop of a file."""
    source = (expr.inputs[0] if isinstance(expr.op, Index) else expr).image
    if not (isinstance(source, RegionSource) and all(expr.shape) and (box := _box(expr))):
        return None
    (around,) = boxes(in_chunks(region_of(box), source))
    if around != box and volume(around) * source.dtype.itemsize > _MOST_SPARE:
        return None
    source.read(around, pixels := np.empty(sides(around), source.dtype))
    crop = pixels if around == box else pixels[slices(box, region_of(around))].copy()
    return crop.reshape(expr.shape)


def _box(expr: Expr) -> Box | None:
    if not isinstance(expr.op, Index):
        return whole(expr.shape)
    picks = expr.op.picks
    kept = [pick.axis for pick in picks if pick.axis is not None]
    box = tuple(
        range(pick.start, pick.start + (1 if pick.axis is None else expr.shape[pick.axis]))
        for pick in picks
    )
    is_crop = kept == sorted(kept) and all(pick.step == 1 for pick in picks)
    return box if is_crop and volume(box) == volume(whole(expr.shape)) else None
