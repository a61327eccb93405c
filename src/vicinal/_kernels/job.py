"""What the planner asks of a schedule, and what it gets back.

A job is a stack of planes. A plane's rows are dense runs of elements; interleaved channels are
just a wider row, whose taps lie `channels` apart. A window has layers, rows and columns, and
output (z, y, x) reads the one whose first cell is input *position* (z, y, x). Under a window of
one layer, the planes are just a batch. Positions that lie past the edge of the image are sent
elsewhere by a small table, so kernels know nothing of border modes, regions or tiles.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.build import Description
from vicinal._compiler.ir import Type
from vicinal._kernels.pointwise import Pointwise

OUTSIDE = -(2**63)  # in a table of margins: there is no pixel, use the fill value


class Operand(NamedTuple):
    """A further input of the store function."""

    type: Type
    varies: Literal["by pixel", "by row", "never"]


class Step(NamedTuple):
    """A step of the store function.

    Its values are numbered: the stencils' results, the operands, and then each step's result.
    """

    function: Pointwise
    arguments: tuple[int, ...]


@dataclass(frozen=True)
class Ports:
    """The load and store functions of a kernel. Types are those of storage."""

    source: Type
    load: tuple[Pointwise, ...]
    store: tuple[Step, ...]
    target: Type
    operands: tuple[Operand, ...] = ()
    is_long: bool = False  # the store function is too long to unroll, and the window is one pixel

    @property
    def label(self) -> str:
        return f"{self.source.name}_to_{self.target.name}"


@dataclass(frozen=True, eq=False)
class Slot:
    """Stands for memory until a plan runs."""

    name: str


@dataclass(frozen=True, eq=False)
class Workspace(Slot):
    """Memory that launches hand to each other."""

    size: int


@dataclass(frozen=True, eq=False)
class Table(Slot):
    """Memory that is filled once, when the plan is made."""

    values: NDArray[Any]


class Planes(NamedTuple):
    """Where a stack of planes lies, in elements."""

    slot: Slot
    offset: int
    pitch: int
    stride: int

    def arguments(self, name: str) -> dict[str, Any]:
        return {
            name: self.slot,
            f"{name}_offset": self.offset,
            f"{name}_pitch": self.pitch,
            f"{name}_stride": self.stride,
        }

    def is_aligned(self, count: int, shift: int = 0) -> bool:
        return (self.offset + shift) % count == self.pitch % count == self.stride % count == 0


class Reach(NamedTuple):
    """One axis of input positions: those from `start` to `stop` lie where they seem to."""

    start: int
    stop: int
    margins: NDArray[np.int64]  # where each of the others lies, or OUTSIDE

    @classmethod
    def plain(cls, length: int) -> Reach:
        return cls(0, length, np.empty(0, np.int64))

    @property
    def length(self) -> int:
        return self.stop - self.start + len(self.margins)

    def widened(self, before: int, after: int) -> Reach:
        """By positions that hold no pixel."""
        margins = np.where(self.margins == OUTSIDE, OUTSIDE, self.margins + before)
        margins = np.pad(margins, (before, after), constant_values=OUTSIDE)
        return Reach(self.start + before, self.stop + before, margins)

    def arguments(self, name: str) -> dict[str, Any]:
        return {
            f"{name}_start": self.start,
            f"{name}_stop": self.stop,
            f"{name}_last": self.length - 1,
            f"{name}_margins": self.margins,
        }


@dataclass(frozen=True)
class Job:
    ports: Ports
    planes: int
    height: int
    width: int  # in elements
    channels: int
    source: Planes
    layers: Reach
    rows: Reach
    columns: Reach
    fill: int | float  # after the load function
    operands: tuple[Planes | np.generic, ...]
    target: Planes

    @property
    def rise(self) -> int:
        """The rows that the window reads beyond the job's own."""
        return self.rows.length - self.height

    @property
    def reach(self) -> int:
        """The same along a row, in elements."""
        return self.columns.length - self.width

    def widened(self, rows: tuple[int, int], columns: tuple[int, int]) -> Job:
        """For a window with so many idle cells before and after its own."""
        left, right = (count * self.channels for count in columns)
        source = self.source._replace(
            offset=self.source.offset - rows[0] * self.source.pitch - left
        )
        return replace(
            self,
            source=source,
            rows=self.rows.widened(*rows),
            columns=self.columns.widened(left, right),
        )

    @property
    def is_layered(self) -> bool:
        """Whether the planes are anything but a batch."""
        return self.layers.length > self.planes or len(self.layers.margins) > 0

    def arguments(self) -> dict[str, Any]:
        arguments = {
            "height": self.height,
            "width": self.width,
            "channels": self.channels,
            "rise": self.rise,
            "reach": self.reach,
            "fill": self.fill,
            **self.source.arguments("source"),
            **self.layers.arguments("layer"),
            **self.rows.arguments("row"),
            **self.columns.arguments("column"),
            **self.target.arguments("target"),
        }
        for index, operand in enumerate(self.operands):
            name = f"operand{index}"
            arguments |= operand.arguments(name) if isinstance(operand, Planes) else {name: operand}
        return arguments


class Scan(NamedTuple):
    """The directions that an integral sums in, and the first of its outputs to be stored."""

    down: bool
    across: bool
    first_row: int
    first_column: int


class Launch(NamedTuple):
    kernel: Description
    grid: tuple[int, int, int]
    arguments: dict[str, Any]  # numbers, slots, and arrays to copy to the device
    scratch: int = 0  # bytes for each CPU thread
    spent: Slot | None = None  # no later launch needs it


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def even_share(count: int, most: int) -> int:
    """The size of the fewest even parts of `count`, with at `most` so many in each."""
    return ceil_div(count, ceil_div(count, most))
