"""Minima, maxima and ranks of thin images, whose rows are too short for kernels.

Unlike a sum of floats, they come to the same in any order of their cells. So the image's longest
axis can take the place of the short one, in the window too.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from vicinal._ir.access import Pick
from vicinal._ir.nodes import Node, Slice, Stencil
from vicinal._ir.regions import Window
from vicinal._kernels.reduction.recipes import Footprint
from vicinal._kernels.stencil import Legalizer

_SHORT_ROW = 8  # elements; with as many, two copies cost more than the rows do
_MOST_AXES = 3  # of a window


def with_long_rows(node: Stencil, footprint: Footprint, planner: Legalizer) -> Node | None:
    """Return a node by way of its transpose, or None if that would gain nothing."""
    window, shape, short = node.window, node.shape, node.window.axes[-1]
    if len(window.axes) < 2 or shape[short] * planner.channels(node) >= _SHORT_ROW:
        return None
    long = max(range(len(shape)), key=shape.__getitem__)
    if shape[long] < max(planner.tuning.least_thin_length, _SHORT_ROW):
        return None
    swap = [{long: short, short: long}.get(axis, axis) for axis in range(len(shape))]
    axes = tuple(axis for axis in planner.order(node) if axis in (long, *window.axes))
    if len(axes) > _MOST_AXES or axes != tuple(sorted(axes)):  # kernels need them in order
        return None

    def swapped(image: Node) -> Node:
        sides = tuple(image.shape[axis] for axis in swap)
        return Slice(sides, image.dtype, (image,), tuple(map(Pick, swap)))

    sides, offsets = (
        dict(zip(window.axes, f, strict=True)) for f in (window.shape, window.offsets)
    )
    moved = Window(
        axes,
        tuple(sides.get(swap[axis], 1) for axis in axes),
        tuple(offsets.get(swap[axis], 0) for axis in axes),
        window.border,
    )
    cells = footprint.cells.reshape([sides.get(axis, 1) for axis in axes])
    own: Any = {
        "footprint": Footprint.of(np.swapaxes(cells, axes.index(long), axes.index(short)).copy())
    }
    inputs = tuple(map(swapped, node.inputs))
    return swapped(replace(node, shape=inputs[0].shape, inputs=inputs, window=moved, **own))
