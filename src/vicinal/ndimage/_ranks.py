"""SciPy's medians, ranks and percentiles."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import Type
from vicinal.ndimage._conventions import (
    all_axes,
    axes_of,
    cast,
    expanded,
    is_sequence,
    per_axis,
    window_of,
)
from vicinal.ndimage._dispatch import traced
from vicinal.ndimage._grey import GreyProbe, as_pixel


def _ranked(
    image: LazyImage, probe: GreyProbe, choose: Callable[[int], int], output: Type
) -> LazyImage:
    """`choose` gives the rank from the number of cells."""
    ndim, cells = len(image.shape), probe.footprint
    axes = axes_of(ndim, probe.axes)
    if cells is None and probe.size is None:
        raise RuntimeError("give a size or a footprint")
    if cells is None:
        cells = np.broadcast_to(True, per_axis(probe.size, len(axes), "size"))
    mask = expanded(np.asarray(cells, bool), axes, ndim, "footprint")
    origins, count = all_axes(probe.origin, axes, ndim, "origin", 0), int(np.count_nonzero(mask))
    if not -count <= (rank := choose(count)) < count:
        raise RuntimeError(f"rank {rank} is not within a footprint of {count} cells")
    if (rank := rank % count) in (0, count - 1):
        if is_sequence(mode := probe.mode):
            modes = dict(zip(axes, per_axis(mode, len(axes), "mode"), strict=True))
            mode = [modes.get(axis, "constant") for axis in range(ndim)]
        whole = replace(probe, footprint=mask, mode=mode, origin=origins, axes=None)
        return whole.reduce(image, "max" if rank else "min", output)
    window = window_of(image, mask.shape, origins, probe.mode)
    fill = as_pixel(window, probe.cval, image.dtype)
    return cast(vc.rank(image, mask.reshape(window.shape), rank, **window.keywords(fill)), output)


@traced
def rank_filter(
    input: LazyImage,
    rank: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> LazyImage:
    probe, index = GreyProbe(size, footprint, None, mode, cval, origin, axes), operator.index(rank)
    return _ranked(input, probe, lambda count: index, output)


@traced
def median_filter(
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
    probe = GreyProbe(size, footprint, None, mode, cval, origin, axes)
    return _ranked(input, probe, lambda count: count // 2, output)


@traced
def percentile_filter(
    input: LazyImage,
    percentile: Any,
    size: Any = None,
    footprint: Any = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> LazyImage:
    if not -100 <= percentile <= 100:
        raise RuntimeError(f"percentile must be from -100 to 100, not {percentile}")
    probe, q = GreyProbe(size, footprint, None, mode, cval, origin, axes), percentile
    q = q + 100.0 if q < 0 else q
    return _ranked(input, probe, lambda n: min(int(float(n) * q / 100.0), n - 1), output)
