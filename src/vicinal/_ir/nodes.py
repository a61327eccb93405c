"""The nodes of the intermediate form. Each is an image, and they compare by identity.

A node says only which pixels it reads, by an `Access` for each input. What it makes of them is a
function from `_kernels`: the `function` of a map, or a subclass of another kind of node.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import field
from typing import Any, Protocol

from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._compiler.language import Value
from vicinal._ir.access import Access, Pick, Picked, Placed, Running, Whole, Windowed, in_place
from vicinal._ir.regions import Axes, Box, Region, Window, boxes, cut_at, region_of
from vicinal._records import frozen


class Pointwise(Protocol):
    """A function of pixels as they are stored. Equal functions share compiled kernels."""

    @property
    def result(self) -> Type: ...

    def __call__(self, *values: Value) -> Value: ...

    def __hash__(self) -> int: ...


@frozen(eq=False, repr=False)
class Node:
    shape: tuple[int, ...]
    dtype: Type
    inputs: tuple[Node, ...]

    @property
    def accesses(self) -> Sequence[Access]:
        """The pixels that the node reads of each input."""
        return [Picked(in_place(len(self.shape)))] * len(self.inputs)

    def needs(self, region: Region) -> list[Region | None]:
        """Return the part of each input, if any, that a part of this image is computed from."""
        pairs = zip(self.accesses, self.inputs, strict=True)
        return [access.needs(region, image.shape) for access, image in pairs]

    def pieces(self, box: Box) -> list[Box]:
        """The parts of a box that have to be computed one by one."""
        return [box]

    def map(self, function: Pointwise, *others: Node) -> Node:
        return Map(self.shape, function.result, (self, *others), function)

    def constant(self, values: NDArray[Any]) -> Node:
        """An image of this one's shape, to which `values` broadcast. They may be a `Param`."""
        return Constant(self.shape, values.dtype, (), values)


class Source(Node):
    """One of the caller's arrays."""


@frozen(eq=False, repr=False)
class Constant(Node):
    """A few values, such as a threshold, that are bound at the call."""

    values: NDArray[Any]


@frozen(eq=False, repr=False)
class Map(Node):
    """A function of the pixels at one place in each input."""

    function: Pointwise


@frozen(eq=False, repr=False)
class Slice(Node):
    """Pixels of its input. Along an axis that no pick names, they are broadcast."""

    picks: tuple[Pick, ...]  # for each axis of the input

    @property
    def accesses(self) -> Sequence[Access]:
        return [Picked(self.picks)]

    def pieces(self, box: Box) -> list[Box]:
        held = {p.axis: p.hold for p in self.picks if p.axis is not None and p.hold > 1}
        return cut_at(box, held)


@frozen(eq=False, repr=False)
class Join(Node):
    """A node whose inputs follow each other along an axis."""

    axis: int

    @property
    def accesses(self) -> Sequence[Access]:
        starts = itertools.accumulate((each.shape[self.axis] for each in self.inputs), initial=0)
        return [Placed(len(self.shape), self.axis, start) for start in starts][:-1]

    def parts(self, box: Box) -> Iterator[tuple[Node, Box, Sequence[Pick]]]:
        """Yield each input that a box holds, with its own part and where that lies here."""
        for image, access in zip(self.inputs, self.accesses, strict=True):
            if region := access.needs(region_of(box), image.shape):
                yield image, next(boxes(region)), [p._replace(start=-p.start) for p in access.picks]


class Stack(Join):
    """Images of one shape that are computed together, along a new first axis."""

    @property
    def accesses(self) -> Sequence[Access]:
        return [Picked(in_place(len(self.shape))[1:], uncut=(0,))] * len(self.inputs)

    def parts(self, box: Box) -> Iterator[tuple[Node, Box, Sequence[Pick]]]:
        for index in box[0]:
            yield self.inputs[index], box[1:], [Pick(None, index), *in_place(len(box) - 1)]


@frozen(eq=False, repr=False)
class Stencil(Node):
    """A function of a window of each input, whose type is one that kernels compute in.

    Its last few inputs may be *tables*, such as weights that lie on the device. Those are read
    whole along the window's axes. Along the others they have the image's length, or else 1.
    """

    window: Window
    fill: float  # past a constant border
    table_count: int = field(default=0, kw_only=True)

    @property
    def tables(self) -> tuple[Node, ...]:
        return self.inputs[len(self.inputs) - self.table_count :]

    def varies(self, table: Node, axis: int) -> bool:
        """Whether each image along an axis has a table of its own."""
        return axis not in self.window.axes and table.shape[axis] != 1

    def differs_along(self, axis: int) -> bool:
        """Whether the images along an axis are treated differently, and so cannot share a row."""
        return any(self.varies(table, axis) for table in self.tables)

    @property
    def window_access(self) -> Windowed:
        return Windowed(len(self.shape), self.window)

    def _table_access(self, table: Node) -> Whole:
        axes = range(len(self.shape))
        return Whole(tuple(Pick(axis if self.varies(table, axis) else None) for axis in axes))

    def table_needs(self, region: Region) -> list[Region]:
        return [self._table_access(table).needs(region, table.shape) for table in self.tables]

    @property
    def accesses(self) -> Sequence[Access]:
        images = [self.window_access] * (len(self.inputs) - self.table_count)
        return [*images, *map(self._table_access, self.tables)]

    @property
    def serial_axes(self) -> tuple[int, ...]:
        """The axes along which an output depends on the one before."""
        return ()

    def computes(self, box: Box) -> Box:
        """The outputs that must be worked out on the way to those in `box`."""
        return box


@frozen(eq=False, repr=False)
class Scan(Stencil):
    """Running totals along the axes of a window of one pixel, which pads if it has an offset."""

    period: int | None = None  # the totals start afresh at its multiples

    @property
    def serial_axes(self) -> tuple[int, ...]:
        return self.window.axes

    @property
    def window_access(self) -> Running:
        return Running(len(self.shape), self.window, self.period)

    def computes(self, box: Box) -> Box:
        axes, from_start = self.window.axes, self.window_access.from_start
        return tuple(from_start(span) if axis in axes else span for axis, span in enumerate(box))

    def pieces(self, box: Box) -> list[Box]:
        return cut_at(box, dict.fromkeys(self.window.axes, self.period) if self.period else {})


@frozen(eq=False, repr=False)
class Gather(Node):
    """A function of pixels at listed places. Axis 0 counts the list, and the batch axes follow."""

    axes: tuple[int, ...]  # of the input
    indices: NDArray[Any]  # by output, by the pixels that it reads, and by those axes

    @property
    def accesses(self) -> Sequence[Access]:
        batch, axes = iter(range(1, len(self.shape))), range(len(self.inputs[0].shape))
        picks = tuple(Pick(None if axis in self.axes else next(batch)) for axis in axes)
        return [Whole(picks, uncut=(0,))]


@frozen(eq=False, repr=False)
class Global(Node):
    """A function of whole images: any pixel along `axes` may bear on any other, as in labelling.

    Its inputs share its batch axes. Along `axes`, each has lengths of its own.
    """

    axes: tuple[int, ...]

    @property
    def reach(self) -> Axes:
        """The axes along which it reads whole lines."""
        return self.axes

    @property
    def access(self) -> Whole:
        """The whole images that a region touches, in any input or in the result."""
        return Whole(in_place(len(self.shape)), self.reach)

    @property
    def accesses(self) -> Sequence[Access]:
        return [self.access] * len(self.inputs)
