"""Box sums, whose outputs are a plain list, each read from places of its own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from vicinal._compiler.ir import I64, Type
from vicinal._compiler.language import (
    buffer,
)
from vicinal._ir.nodes import Gather
from vicinal._ir.regions import Box, sides, volume
from vicinal._ir.tracing import apply
from vicinal._kernels.job import Launch
from vicinal._kernels.numbers import decode, encode, integer, is_float, storage
from vicinal._kernels.parallel import Workers, kernel
from vicinal._kernels.strided import Strided, extents, offsets_of


@kernel
def _rect_sums(workers: Workers, type: Type, count: int, axes: int) -> None:
    """Axis 0 counts the boxes, each of which has `count` corners."""
    stored = storage(type) if is_float(type) else integer("u", type.itemsize)
    for item in workers.items():
        place, box, written = offsets_of(item, axes, ("table", "corners", "target"))
        table, corners = buffer("table", stored) + place, buffer("corners", I64) + box
        values = [table[corners[i]] for i in range(count)]
        if is_float(type):
            values = [decode(value, type) for value in values]
        while len(values) > 1:  # unsigned, so a table that has wrapped still gives true sums
            values = [high - low for low, high in zip(values[::2], values[1::2], strict=True)]
        result = encode(values[0], type) if is_float(type) else values[0]
        buffer("target", stored, writable=True)[written] = result


class CornerSums(Gather):
    """The sums of boxes, each from its corners in a summed-area table."""

    title = "sums of boxes from their corners"

    def launch(self, table: Strided, target: Strided, box: Box, workers: Workers) -> Launch:
        """Do a box of the result. `table` starts at its first batch, and has the table's axes."""
        count = self.indices.shape[1]
        offsets = apply(np.dot, self.indices, [table.strides[axis] for axis in self.axes])
        batch = [stride for axis, stride in enumerate(table.strides) if axis not in self.axes]
        corners = Strided(offsets, box[0].start * count, [count, *[0] * len(batch)])
        arguments = replace(table, strides=[0, *batch]).arguments("table")
        arguments |= corners.arguments("corners") | target.arguments("target")
        sums = _rect_sums(workers, self.dtype, count, len(box))
        launch = sums.over(volume(box), 8, **extents(sides(box)), **arguments)
        return launch._replace(method="strided")
