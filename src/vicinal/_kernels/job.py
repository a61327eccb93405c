"""What the planner asks of a schedule, and what it gets back.

A job is a stack of planes. A plane's rows are dense runs of elements; interleaved channels are
just a wider row, whose taps lie `channels` apart. A window has layers, rows and columns, and
output (z, y, x) reads the one whose first cell is input *position* (z, y, x). Under a window of
one layer, the planes are just a batch. Positions that lie past the edge of the image are sent
elsewhere by a small table, so kernels know nothing of border modes, regions or tiles.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.build import Description
from vicinal._compiler.ir import Type
from vicinal._compiler.language import WIDEST_PACK
from vicinal._ir.nodes import Pointwise
from vicinal._ir.tracing import apply, decide
from vicinal._kernels.tuning import Tuning
from vicinal._records import frozen

PACK = 4  # elements in a packed access
OUTSIDE = -(2**62)  # in a table of margins: there is no pixel, use the fill value


class Operand(NamedTuple):
    """A further input of the epilogue, or a further output, which come last."""

    type: Type
    varies: Literal["by pixel", "by row", "never"]
    stores: int | None = None  # the number of the value that an output takes

    @property
    def is_image(self) -> bool:
        """Whether each output loads a pixel of it."""
        return self.varies == "by pixel" and not self.stores


class Input(NamedTuple):
    """A further input of the prologue, such as a mask. It has the positions of the source."""

    type: Type
    pack: int  # it is aligned wherever the source is, in packs of up to so many elements


class FusedCall(NamedTuple):
    """A step of a prologue or an epilogue, whose last step gives its result.

    A prologue's values are numbered: the source, the inputs, and then each step's result. An
    epilogue's are the stencils' results, the operands, and then each step's result.
    """

    function: Pointwise
    arguments: tuple[int, ...]


@frozen
class Fusion:
    """The pointwise steps fused into a kernel: the prologue as it loads, the epilogue as it stores.

    Types are those of storage. A window that slides over several images has a prologue for each,
    and those share their loads. In a *paired* kernel one stencil is applied to two such images in
    turn: to the valid pixels, say, and to their validity.
    """

    source: Type
    prologue: tuple[FusedCall, ...]
    epilogue: tuple[FusedCall, ...]
    target: Type
    operands: tuple[Operand, ...] = ()
    is_long: bool = False  # the epilogue is too long to unroll, and the window is one pixel
    is_volume: bool = False  # its margins are loaded from absolute places: see `Positions`
    inputs: tuple[Input, ...] = ()
    other_prologues: tuple[tuple[FusedCall, ...], ...] = ()
    fill_name: str = "fill"

    @property
    def is_paired(self) -> bool:
        return len(self.other_prologues) == 1

    @property
    def parts(self) -> list[Fusion]:
        """One for each prologue."""
        if not self.other_prologues:
            return [self]
        first, others = replace(self, other_prologues=()), enumerate(self.other_prologues)
        return [first, *(replace(first, prologue=own, fill_name=f"fill{i}") for i, own in others)]

    @property
    def label(self) -> str:
        return f"{'paired_' * self.is_paired}{self.source.name}_to_{self.target.name}"


@frozen(eq=False)
class Slot:
    """Stands for memory until a plan runs."""

    name: str


@frozen(eq=False)
class Workspace(Slot):
    """Memory that launches hand to each other."""

    size: int


class Planes(NamedTuple):
    """Where a stack of planes lies, in elements."""

    slot: Slot | NDArray[Any]  # an array is copied to the device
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

    def common_pack(self, other: Planes) -> int:
        """The longest pack of elements that is aligned in one wherever it is in the other."""
        apart = Planes(other.slot, *(a - b for a, b in zip(other[1:], self[1:], strict=True)))
        return next(count for count in (WIDEST_PACK, PACK, 1) if apart.is_aligned(count))


class Positions(NamedTuple):
    """One axis of input positions: those from `start` to `stop` lie where they seem to.

    A table says how far away each of the others lies. Unless the border wraps, that is the same
    for images of any size. A volume's kernels are handed the places themselves instead: they have
    no registers to spare, and adding the distance costs them up to 18% on a GPU.
    """

    start: int
    stop: int
    margins: NDArray[np.int64]  # those distances, or OUTSIDE; it may be a `Param`

    @classmethod
    def plain(cls, length: int) -> Positions:
        return cls(0, length, np.empty(0, np.int64))

    @property
    def length(self) -> int:
        return self.stop - self.start + self.margins.size

    def widened(self, before: int, after: int) -> Positions:
        """Return the positions with more on each side, which hold no pixel."""
        pad = functools.partial(np.pad, pad_width=(before, after), constant_values=OUTSIDE)
        return Positions(self.start + before, self.stop + before, apply(pad, self.margins))

    @property
    def has_outside(self) -> bool:
        return decide(operator.contains, self.margins, OUTSIDE)

    def arguments(self, name: str, *, is_absolute: bool) -> dict[str, Any]:
        return {
            f"{name}_start": self.start,
            f"{name}_stop": self.stop,
            f"{name}_last": self.length - 1,
            f"{name}_margins": apply(_places, *self) if is_absolute else self.margins,
        }


def _places(start: int, stop: int, distances: NDArray[np.int64]) -> NDArray[np.int64]:
    positions = np.arange(len(distances))
    positions[start:] += stop - start
    return np.where(distances == OUTSIDE, OUTSIDE, positions + distances)


@frozen
class Job:
    fusion: Fusion
    planes: int
    height: int
    width: int  # in elements
    channels: int
    source: Planes
    layers: Positions
    rows: Positions
    columns: Positions
    fill: int | float  # after the prologue
    operands: tuple[Planes | NDArray[Any], ...]  # an array holds a single value
    target: Planes
    window: tuple[int, ...]  # its layers, rows and columns
    tuning: Tuning
    # Along the rows' and the columns' filter axis, if there is one: outputs that are not stored.
    skipped: tuple[int | None, int | None] = (0, 0)
    weighted: tuple[int, ...] = (0,)  # whose weights the elements of a row take, in turn
    inputs: tuple[Planes, ...] = ()
    other_fills: tuple[int | float, ...] = ()
    tables: tuple[Planes, ...] = ()  # each plane's is dense, in C order
    # A stencil that moves finds its own positions, along those of the axes "zyx" that it samples.
    sampled: str = ""
    corner: tuple[int, ...] = ()  # the first output, in the whole result
    held: tuple[range, ...] = ()  # the part of the whole input at whose start the source lies

    @property
    def size(self) -> int:
        """The elements of its output."""
        return self.planes * self.height * self.width

    @property
    def halo_y(self) -> int:
        """The halo down: the rows that the window reads beyond the job's own."""
        return int(self.rows.length - self.height)

    @property
    def halo_x(self) -> int:
        """The halo along a row, in elements."""
        return int(self.columns.length - self.width)

    @property
    def is_worth_unrolling(self) -> bool:
        """Whether a CPU's kernel for just this window would soon repay its compilation."""
        return self.size >= self.tuning.least_unrolled

    def widened(self, rows: tuple[int, int], columns: tuple[int, int]) -> Job:
        """Return the job for a window with so many idle cells before and after its own."""
        left, right = (count * self.channels for count in columns)
        source, *inputs = (
            each._replace(offset=each.offset - rows[0] * each.pitch - left)
            for each in (self.source, *self.inputs)
        )
        return replace(
            self,
            source=source,
            inputs=tuple(inputs),
            rows=self.rows.widened(*rows),
            columns=self.columns.widened(left, right),
        )

    @property
    def is_layered(self) -> bool:
        """Whether the planes are anything but a batch."""
        return self.layers.length > self.planes or self.layers.margins.size > 0

    def arguments(self) -> dict[str, Any]:
        is_volume = self.fusion.is_volume
        arguments = {
            "height": self.height,
            "width": self.width,
            "channels": self.channels,
            "halo_y": self.rows.length - self.height,
            "halo_x": self.columns.length - self.width,
            "fill": self.fill,
            **{f"fill{index}": fill for index, fill in enumerate(self.other_fills)},
            **self.source.arguments("source"),
            **self.layers.arguments("layer", is_absolute=is_volume),
            **self.rows.arguments("row", is_absolute=is_volume),
            **self.columns.arguments("column", is_absolute=is_volume),
            **self.target.arguments("target"),
        }
        for index, planes in enumerate(self.inputs):
            arguments |= planes.arguments(f"input{index}")
        for index, planes in enumerate(self.tables):
            arguments |= planes.arguments(f"table{index}")
        for index, operand in enumerate(self.operands):
            name = f"operand{index}"
            arguments |= operand.arguments(name) if isinstance(operand, Planes) else {name: operand}
        return arguments


class Launch(NamedTuple):
    kernel: Description
    grid: tuple[int, int, int]
    arguments: dict[str, Any]  # numbers, slots, and arrays to copy to the device
    scratch: int = 0  # bytes for each CPU thread
    spent: Sequence[Slot | NDArray[Any]] = ()  # no later launch needs these
    method: str = ""


class Repeat(NamedTuple):
    """Launches that are made again for as long as they leave a flag, a uint32, other than 0."""

    body: Sequence[Launch]
    flag: Slot


class Check(NamedTuple):
    """Raises a `ValueError` if earlier launches have left a flag other than 0."""

    flag: Slot
    message: str


def launches_in(commands: Iterable[Launch | Repeat | Check]) -> Iterator[Launch]:
    for command in commands:
        if not isinstance(command, Check):
            yield from command.body if isinstance(command, Repeat) else [command]


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def round_up(a: int, multiple: int) -> int:
    return ceil_div(a, multiple) * multiple


def even_share(count: int, most: int) -> int:
    """The size of the fewest even parts of `count`, with at `most` so many in each."""
    return ceil_div(count, ceil_div(count, most))
