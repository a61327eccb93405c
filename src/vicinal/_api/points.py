"""Scattered pixels of a lazy image, such as the corners that `rect_sums` reads."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._api.lazy import LazyImage, held, program_of
from vicinal._interop.arrays import is_dask
from vicinal._interop.site import Site
from vicinal._io.access import Whole
from vicinal._ir.regions import Box
from vicinal._runtime.budget import Budget
from vicinal._runtime.schedule import streaming
from vicinal._runtime.specialise import choose
from vicinal._runtime.storage import RegionSink, Shape


def pixels_at(image: LazyImage, axes: Sequence[int], points: NDArray[np.int64]) -> LazyImage:
    """`points` has a row for each point and a column for each of `axes`. Other axes follow."""
    others = [axis for axis in range(image.ndim) if axis not in axes]
    shape = (len(points), *(image.shape[axis] for axis in others))
    if any(map(is_dask, program_of([image]).images)):
        array = image.compute().transpose(*axes, *others)
        return held(array.vindex[*points.T] if len(points) else array[:0, *[0] * (len(axes) - 1)])
    return held(Whole(shape, image.dtype, functools.partial(_sift, image, axes, points, shape)))


class _Sieve(RegionSink):
    """Keeps of each block only the points that lie in it."""

    def __init__(self, axes: Sequence[int], points: NDArray[np.int64], kept: NDArray[Any]) -> None:
        self.dtype = kept.dtype
        self._axes, self._points, self._kept = axes, points, kept

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        places = self._points - [box[axis].start for axis in self._axes]
        inside = ((places >= 0) & (places < [len(box[axis]) for axis in self._axes])).all(axis=1)
        rest = (slice(s.start, s.stop) for axis, s in enumerate(box) if axis not in self._axes)
        pixels = np.moveaxis(pixels, self._axes, range(len(self._axes)))
        self._kept[inside, *rest] = pixels[*places[inside].T]


def _sift(image: LazyImage, axes: Sequence[int], points: NDArray[np.int64], shape: Shape) -> Any:
    program, kept = program_of([image]), np.empty(shape, image.dtype)
    graph, site = program.lower(), Site.of(program.images, image._device)
    sieve, device = _Sieve(axes, points, kept), site.device or choose(graph)
    with streaming(graph, site.images, [sieve], device, Budget.of(None)) as (stream,):
        stream.run([sieve])
    return kept
