"""Where pixels lie in memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._devices import Device
from vicinal._devices.host import native
from vicinal._ir.access import Pick
from vicinal._ir.nodes import Node, Stencil
from vicinal._ir.regions import Box, Region, place, region_of, shape_of
from vicinal._ir.tracing import extent
from vicinal._kernels.job import Slot
from vicinal._records import frozen

Order: TypeAlias = tuple[int, ...]  # axes as they nest in memory, outermost first


class Layout(NamedTuple):
    """All that a plan depends on in one of the caller's arrays."""

    shape: tuple[int, ...]
    dtype: Type
    strides: tuple[int, ...]  # in bytes
    offset: int  # in elements
    is_numpy: bool
    is_aligned: bool = True

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def byte_span(self) -> tuple[int, int]:
        """The first byte of the array, and the one after its last."""
        first = stop = self.offset * self.dtype.itemsize
        for length, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                first += (length - 1) * stride
            else:
                stop += (length - 1) * stride
        return first, stop + self.dtype.itemsize

    @property
    def is_broadcast(self) -> bool:
        return any(n > 1 and step == 0 for n, step in zip(self.shape, self.strides, strict=True))

    def dense(self) -> Layout:
        """The layout of a new array with this shape and type, whose axes nest alike."""
        order = memory_order(self, ())
        return dense_layout(self.shape, native(self.dtype), order, is_numpy=self.is_numpy)

    def new_array(self) -> NDArray[Any]:
        return np.ndarray(self.shape, self.dtype, None, 0, self.strides)

    def is_addressable(self, device: Device) -> bool:
        """Whether the device's kernels can use the array's own memory."""
        return not self.is_numpy or (device.is_host and self.is_aligned and self.dtype.isnative)


def memory_order(layout: Layout, filter_axes: Iterable[int]) -> Order:
    """Follow the array, unless that swaps two filter axes: their order is that of the sums."""
    plain = tuple(range(len(layout.shape)))
    long = [axis for axis in plain if layout.shape[axis] > 1]
    nested = iter(sorted(long, key=lambda axis: -abs(layout.strides[axis])))
    order = tuple(next(nested) if axis in long else axis for axis in plain)
    places = [order.index(axis) for axis in sorted(filter_axes)]
    return plain if layout.is_broadcast or places != sorted(places) else order


class Orders(NamedTuple):
    """The order of every image in a plan, which follows from its number of axes."""

    result: Order
    others: tuple[Order, ...] = ()
    is_transposed: bool = False  # the caller's arrays lie otherwise, and kernels are to copy them

    def of(self, shape: Sequence[int]) -> Order:
        known = (order for order in (self.result, *self.others) if len(order) == len(shape))
        return next(known, tuple(range(len(shape))))

    def of_stencil(self, node: Stencil) -> Order:
        """Return a stencil's order. A row has one table, so tables cannot vary inside it."""
        order = self.of(node.shape)
        inner = inside(order, node.window.axes[-1])
        moved = [axis for axis in inner if node.differs_along(axis)]
        return *moved, *(axis for axis in order if axis not in moved)

    def channels(self, node: Stencil) -> int:
        """How many elements are interleaved with each pixel along a stencil's last axis."""
        return math.prod(node.shape[a] for a in inside(self.of_stencil(node), node.window.axes[-1]))


def inside(order: Order, axis: int) -> Order:
    """The axes that are interleaved with `axis`, as a photo's channels are with its columns."""
    return order[order.index(axis) + 1 :]


def dense_strides(shape: Sequence[int], order: Order) -> tuple[int, ...]:
    return tuple(math.prod(shape[i] for i in inside(order, axis)) for axis in range(len(shape)))


def dense_layout(shape: tuple[int, ...], dtype: Type, order: Order, *, is_numpy: bool) -> Layout:
    strides = tuple(dtype.itemsize * stride for stride in dense_strides(shape, order))
    return Layout(shape, dtype, strides, 0, is_numpy)


def plain_layout(shape: tuple[int, ...], node: Node) -> Layout:
    """Return the layout of a NumPy array in C order, for a part of a node."""
    return dense_layout(shape, node.dtype, tuple(range(len(shape))), is_numpy=True)


@frozen(eq=False)
class View:
    """A region of an image in a slot. Along each axis, its spans follow each other."""

    slot: Slot | NDArray[Any]
    region: Region
    strides: tuple[int, ...]  # in elements
    offset: int = 0

    @classmethod
    def of(cls, slot: Slot, layout: Layout, region: Region) -> View:
        strides = tuple(stride // layout.dtype.itemsize for stride in layout.strides)
        return cls(slot, region, strides, layout.offset)

    def corner(self, box: Box, axes: Iterable[int] | None = None) -> int:
        """The offset of a box's first pixel: along all axes, or only those given."""
        axes = range(len(box)) if axes is None else axes
        return self.offset + sum(
            place(self.region[a], box[a].start) * self.strides[a] for a in axes
        )

    def picked(self, picks: Sequence[Pick], box: Box) -> View:
        """A piece of a slice of this image, in the same memory."""
        offset, strides = self.offset, [0] * len(box)
        for own, pick in enumerate(picks):
            first = pick.at(0 if pick.axis is None else box[pick.axis].start)
            offset += place(self.region[own], first) * self.strides[own]
            if pick.axis is not None and pick.hold == 1:
                strides[pick.axis] = pick.step * self.strides[own]
        return View(self.slot, region_of(box), tuple(strides), offset)

    def is_dense(self, box: Box, axes: Order) -> bool:
        """Whether these axes of a box make one run of elements."""
        shape, step = shape_of(self.region), 1
        for axis in reversed(axes):
            if self.strides[axis] != step and shape[axis] > 1:
                return False
            step *= extent(box[axis])
        return True
