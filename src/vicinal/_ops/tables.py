"""Looks pixels up in a table, which is an image of its own and may differ along a batch."""

from __future__ import annotations

from typing import Any, Literal

from vicinal._compiler.ir import I64
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Axes, Shape, Window
from vicinal._kernels.numbers import bounds
from vicinal._kernels.stencil import as_tables
from vicinal._kernels.tone.clahe import Equalise
from vicinal._kernels.tone.lookup import LookUp, TableEntry, TableReading, TableSearch
from vicinal._ops.graph import Expr, Op
from vicinal._records import frozen


@frozen
class Tabled(Op):
    """A function of an image and of a table that lies along some axes."""

    axes: Axes
    reading: TableReading
    tile: Shape = ()  # if the table has a part for each tile of the image

    def lower(self, *operands: Any) -> Node:
        image, table = operands
        window = Window(self.axes, (1,) * len(self.axes), (0,) * len(self.axes), "nearest")
        common = image.shape, self.dtype, (image, *as_tables([table])), window, 0, self.reading
        if self.tile:
            return Equalise(*common, self.tile, table_count=1)
        return LookUp(*common, table_count=1)


def looked_up(table: Expr, index: Expr, axis: int) -> Expr:
    """Return a table's entries at some indices. One outside the table gives its last entry."""
    least, most = bounds(index.dtype)
    return Tabled(table.dtype, (axis,), TableEntry(least == 0 and most < table.shape[axis]))(
        index, table
    )


def searched(table: Expr, image: Expr, axis: int, side: Literal["left", "right"]) -> Expr:
    """Return what `numpy.searchsorted` does, of an image that has the type of the table."""
    return Tabled(I64, (axis,), TableSearch(side))(image, table)
