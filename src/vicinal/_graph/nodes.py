"""The nodes of a graph. Every node is an image; they compare by identity."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._graph.regions import Box, Region, Window, merge
from vicinal._kernels.pointwise import Convert, Operation, Pointwise, is_long
from vicinal._kernels.ranks import Selection, Slide
from vicinal._kernels.recipes import Footprint
from vicinal._kernels.taps import Weights


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    shape: tuple[int, ...]
    dtype: Type
    inputs: tuple[Node, ...]

    def needs(self, region: Region) -> Region:
        """The part of its inputs that a part of this image is computed from."""
        return region

    def map(self, function: Pointwise, *others: Node) -> Node:
        return Map(self.shape, function.result, (self, *others), function)

    def convert(self, dtype: Type, *, truncate: bool = False) -> Node:
        return self if dtype == self.dtype else self.map(Convert(self.dtype, dtype, truncate))

    def constant(self, values: NDArray[Any]) -> Node:
        """An image of this one's shape, to which `values` broadcast."""
        return Constant(self.shape, values.dtype, (), values)

    def fold(
        self, operation: Operation, window: Window, footprint: Footprint, fill: float, dtype: Type
    ) -> Fold:
        return Fold(self.shape, dtype, (self,), window, fill, operation, footprint)


class Source(Node):
    """The caller's array."""


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Node):
    values: NDArray[Any]


@dataclass(frozen=True, eq=False, repr=False)
class Map(Node):
    function: Pointwise

    @property
    def is_long(self) -> bool:
        return is_long(self.function, tuple(node.dtype for node in self.inputs))


@dataclass(frozen=True, eq=False, repr=False)
class Stencil(Node):
    """Reads a window of its one input, whose type is one that kernels compute in."""

    window: Window
    fill: float  # past a constant border

    @property
    def cost(self) -> int:
        """Roughly how many values an output reads."""
        return 1

    def computes(self, box: Box) -> Box:
        """The outputs that must be worked out on the way to those in `box`."""
        return box

    def needs(self, region: Region) -> Region:
        needed = list(region)
        for axis in self.window.axes:
            length = self.inputs[0].shape[axis]
            parts = (self.window.needs(axis, span, length) for span in region[axis])
            needed[axis] = merge(span for part in parts for span in part)
        return tuple(needed)


@dataclass(frozen=True, eq=False, repr=False)
class Fold(Stencil):
    """The sum, minimum or maximum over a footprint."""

    operation: Operation
    footprint: Footprint

    @property
    def cost(self) -> int:
        is_packed = self.operation in ("all", "any")
        return self.footprint.cost // 8 + 4 if is_packed else self.footprint.cost


@dataclass(frozen=True, eq=False, repr=False)
class Correlate(Stencil):
    weights: Weights
    channel_axis: int | None = None  # if the channels have weights of their own

    @property
    def cost(self) -> int:
        return self.weights.used.size


@dataclass(frozen=True, eq=False, repr=False)
class Separable(Stencil):
    """A correlation along each axis, the last axis first."""

    lines: tuple[NDArray[Any], ...]

    @property
    def cost(self) -> int:
        return sum(self.window.shape)


@dataclass(frozen=True, eq=False, repr=False)
class Rank(Stencil):
    footprint: Footprint
    selection: Selection

    @functools.cached_property
    def cost(self) -> int:
        slide = Slide.of(self.footprint.cells.reshape(1, -1, self.window.shape[-1]))
        size = self.dtype.itemsize
        cells = slide.size if size > 2 else min(slide.size, 32 * slide.runs // size)
        return 3 * cells * (size if slide.size > 128 else 1)  # a bisection takes each bit in turn


class Integral(Stencil):
    """Running sums along the axes of a window of one pixel, which pads if it has an offset."""

    def computes(self, box: Box) -> Box:
        axes = self.window.axes
        return tuple(range(span.stop) if i in axes else span for i, span in enumerate(box))

    def needs(self, region: Region) -> Region:
        last = self.computes(tuple(spans[-1] for spans in region))
        axes = self.window.axes
        return super().needs(tuple((last[i],) if i in axes else s for i, s in enumerate(region)))


def in_order(root: Node) -> list[Node]:
    """Every node of a graph, inputs first. A long chain would overflow a recursive walk."""
    ordered: dict[Node, None] = {}
    pending = [root]
    while pending:
        missing = [node for node in pending[-1].inputs if node not in ordered]
        if missing:
            pending += reversed(missing)
        else:
            ordered.setdefault(pending.pop())
    return list(ordered)
