"""Scattered pixels of a lazy image, such as the corners that `rect_sums` reads."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._files import Labels, Writer
from vicinal._files.access import Shape, Whole
from vicinal._graph.regions import Box
from vicinal._lazy import evaluation
from vicinal._lazy.budget import Budget
from vicinal._lazy.image import LazyImage, held
from vicinal._lazy.links import Chain
from vicinal._lazy.stream import streaming


def pixels_at(image: LazyImage, axes: Sequence[int], points: NDArray[np.int64]) -> LazyImage:
    """`points` has a row for each point and a column for each of `axes`. Other axes follow."""
    others = [axis for axis in range(image.ndim) if axis not in axes]
    shape = (len(points), *(image.shape[axis] for axis in others))
    if Chain(image._link).is_distributed:
        array = image.compute().transpose(*axes, *others)
        return held(array.vindex[*points.T] if len(points) else array[:0, *[0] * (len(axes) - 1)])
    return held(Whole(shape, image.dtype, functools.partial(_sift, image, axes, points, shape)))


class _Sieve(Writer):
    """Keeps of each block only the points that lie in it."""

    def __init__(self, axes: Sequence[int], points: NDArray[np.int64], kept: NDArray[Any]) -> None:
        super().__init__(Path(), kept.shape, kept.dtype, Labels(()))
        self._axes, self._points, self._kept = axes, points, kept

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        places = self._points - [box[axis].start for axis in self._axes]
        inside = ((places >= 0) & (places < [len(box[axis]) for axis in self._axes])).all(axis=1)
        rest = (slice(s.start, s.stop) for axis, s in enumerate(box) if axis not in self._axes)
        pixels = np.moveaxis(pixels, self._axes, range(len(self._axes)))
        self._kept[inside, *rest] = pixels[*places[inside].T]


def _sift(image: LazyImage, axes: Sequence[int], points: NDArray[np.int64], shape: Shape) -> Any:
    chain, kept = Chain(image._link), np.empty(shape, image.dtype)
    graph, sieve = chain.expand(), _Sieve(axes, points, kept)
    opened = evaluation.Opened.of(chain.images, image._device)
    with streaming(
        graph, opened.images, sieve, opened.device_for(graph), Budget.of(None)
    ) as stream:
        stream.run(sieve)
    return kept
