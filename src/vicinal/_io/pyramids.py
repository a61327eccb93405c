"""The levels of a pyramid. Each has half the rows and columns of the one before."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._devices import find
from vicinal._io.nodata import Sentinel, masked_sinks
from vicinal._ir.regions import Box, Shape
from vicinal._kernels.job import ceil_div
from vicinal._ops.elementwise import differs, substituted
from vicinal._ops.graph import Expr, Masked, Program
from vicinal._ops.resampling import block_means, first_of_blocks
from vicinal._runtime.budget import Budget
from vicinal._runtime.local_schedule import streaming
from vicinal._runtime.storage import RegionSink, RegionSource

TILE = 256  # pixels on a side; the last level fits one


def level_shapes(shape: Shape, axes: Sequence[int]) -> list[Shape]:
    """Return the shapes of the smaller levels. Only a single pixel has none."""
    shapes = list[Shape]()
    while max(shape[axis] for axis in axes) > (TILE if shapes else 1):
        shapes.append(shape := tuple(ceil_div(n, 1 + (i in axes)) for i, n in enumerate(shape)))
    return shapes


def halve(
    source: RegionSource,
    sink: RegionSink,
    axes: Sequence[int],
    sentinel: Sentinel | None,
    budget: Budget,
    *,
    averages: bool,
) -> None:
    """A pixel is the mean of the valid ones among the four that it covers, or else the first."""
    leaf, axes = Expr(source.shape, source.dtype), tuple(sorted(axes))
    image = Masked(leaf, differs(leaf, sentinel.value) if sentinel and averages else None)
    pixels, valid, *_ = (
        block_means(image, axes, (2, 2), leaf.dtype)
        if averages
        else first_of_blocks(image, axes, (2, 2))
    )
    pixels = substituted(pixels, valid, sentinel.value) if sentinel else pixels

    def write(box: Box, means: NDArray[Any], are_valid: NDArray[np.bool_]) -> None:
        assert sentinel
        sentinel.separate(means, are_valid)
        sink.write(box, means)

    graph = Program(tuple(filter(None, (pixels, valid)))).lower()
    sinks = masked_sinks(sink, write) if valid else [sink]
    with streaming(graph, [source], sinks, find("cpu"), budget) as (stream,):
        stream.run(sinks)
