"""The nodes of the intermediate form. Each is an image, and they compare by identity.

A node says only which pixels it reads. What it makes of them is a function from `_kernels`: the
`function` of a map, or a subclass of a stencil, a scan, a gather or a global node.
"""

from __future__ import annotations

from dataclasses import field
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._compiler.language import Value
from vicinal._ir.regions import Box, Region, Window, cut_at, merge, whole
from vicinal._ir.tracing import interval
from vicinal._records import frozen


class Pointwise(Protocol):
    """A function of pixels as they are stored. Equal functions share compiled kernels."""

    @property
    def result(self) -> Type: ...

    def __call__(self, *values: Value) -> Value: ...

    def __hash__(self) -> int: ...


class Pick(NamedTuple):
    """An index into one axis: start + step·(i // hold), for i along the result's `axis`."""

    axis: int | None
    start: int = 0
    step: int = 1
    hold: int = 1

    def at(self, index: int) -> int:
        return self.start + self.step * (index // self.hold)

    def reads(self, span: range) -> range:
        ends = self.at(span.start), self.at(span.stop - 1)
        return interval(min(ends), max(ends) + 1)


@frozen(eq=False, repr=False)
class Node:
    shape: tuple[int, ...]
    dtype: Type
    inputs: tuple[Node, ...]

    def needs(self, region: Region) -> list[Region]:
        """The part of each input that a part of this image is computed from."""
        return [region] * len(self.inputs)

    def pieces(self, box: Box) -> list[Box]:
        """The parts of a box that have to be computed one by one."""
        return [box]

    @property
    def picks(self) -> tuple[Pick, ...]:
        """How each axis of the inputs moves with this image's axes."""
        return tuple(map(Pick, range(len(self.shape))))

    def overlaps(self) -> dict[int, int | None]:
        """By axis, the input that two tiles both need, in pixels. None: do not cut along it."""
        return {}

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

    index: tuple[Pick, ...]  # for each axis of the input

    @property
    def picks(self) -> tuple[Pick, ...]:
        return self.index

    def needs(self, region: Region) -> list[Region]:
        spans = ((range(1),) if pick.axis is None else region[pick.axis] for pick in self.index)
        return [tuple(merge(map(p.reads, own)) for p, own in zip(self.index, spans, strict=True))]

    def pieces(self, box: Box) -> list[Box]:
        held = {p.axis: p.hold for p in self.index if p.axis is not None and p.hold > 1}
        return cut_at(box, held)


class Stack(Node):
    """Its inputs, which have one shape, along a new first axis."""

    @property
    def picks(self) -> tuple[Pick, ...]:
        return tuple(map(Pick, range(1, len(self.shape))))

    def needs(self, region: Region) -> list[Region]:
        return [region[1:]] * len(self.inputs)

    def overlaps(self) -> dict[int, int | None]:
        return {0: None}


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

    def table_needs(self, region: Region) -> list[Region]:
        return [
            tuple(
                region[axis] if self.varies(table, axis) else (span,)
                for axis, span in enumerate(whole(table.shape))
            )
            for table in self.tables
        ]

    @property
    def serial_axes(self) -> tuple[int, ...]:
        """The axes along which an output depends on the one before."""
        return ()

    def computes(self, box: Box) -> Box:
        """The outputs that must be worked out on the way to those in `box`."""
        return box

    def needs(self, region: Region) -> list[Region]:
        needed = list(region)
        for axis in self.window.axes:
            length = self.inputs[0].shape[axis]
            parts = (self.window.needs(axis, span, length) for span in region[axis])
            needed[axis] = merge(span for part in parts for span in part)
        return [tuple(needed)] * (len(self.inputs) - self.table_count) + self.table_needs(region)

    def overlaps(self) -> dict[int, int | None]:
        return {axis: sum(halo) for axis, halo in self.window.halo.items()}


@frozen(eq=False, repr=False)
class Scan(Stencil):
    """Running totals along the axes of a window of one pixel, which pads if it has an offset."""

    period: int | None = None  # the totals start afresh at its multiples

    @property
    def serial_axes(self) -> tuple[int, ...]:
        return self.window.axes

    def _from_start(self, span: range) -> range:
        return interval(span.start - span.start % self.period if self.period else 0, span.stop)

    def computes(self, box: Box) -> Box:
        axes = self.window.axes
        return tuple(self._from_start(s) if i in axes else s for i, s in enumerate(box))

    def needs(self, region: Region) -> list[Region]:
        summed = list(region)
        for axis in self.window.axes:
            summed[axis] = merge(map(self._from_start, region[axis]))
        return super().needs(tuple(summed))

    def pieces(self, box: Box) -> list[Box]:
        return cut_at(box, dict.fromkeys(self.window.axes, self.period) if self.period else {})

    def overlaps(self) -> dict[int, int | None]:
        return dict.fromkeys(self.window.axes, self.period)


@frozen(eq=False, repr=False)
class Gather(Node):
    """A function of pixels at listed places. Axis 0 counts the list, and the batch axes follow."""

    axes: tuple[int, ...]  # of the input
    indices: NDArray[Any]  # by output, by the pixels that it reads, and by those axes

    @property
    def picks(self) -> tuple[Pick, ...]:
        batch = iter(range(1, len(self.shape)))
        axes = range(len(self.inputs[0].shape))
        return tuple(Pick(None if axis in self.axes else next(batch)) for axis in axes)

    def needs(self, region: Region) -> list[Region]:
        spans = zip(self.picks, whole(self.inputs[0].shape), strict=True)
        return [tuple((all,) if pick.axis is None else region[pick.axis] for pick, all in spans)]

    def overlaps(self) -> dict[int, int | None]:
        return {0: None}


@frozen(eq=False, repr=False)
class Global(Node):
    """A function of whole images: any pixel along `axes` may bear on any other, as in labelling.

    Its inputs share its batch axes. Along `axes`, each has lengths of its own.
    """

    axes: tuple[int, ...]

    def widened(self, region: Region, shape: tuple[int, ...]) -> Region:
        """The whole images that a region touches, in an array of this shape."""
        spans = enumerate(zip(region, whole(shape), strict=True))
        return tuple((all,) if axis in self.axes else own for axis, (own, all) in spans)

    def needs(self, region: Region) -> list[Region]:
        return [self.widened(region, each.shape) for each in self.inputs]
