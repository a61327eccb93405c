"""Finds a label's slot in a table, and walks along the lines of an image from label to label."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol

from vicinal._compiler.ir import BOOL, U64, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    bits_of,
    constant,
    loop,
    minimum,
    otherwise,
    repeating,
    select,
    when,
)
from vicinal._kernels.job import Launch, ceil_div
from vicinal._kernels.keys import to_key
from vicinal._kernels.labelling.words import Words
from vicinal._kernels.parallel import LoopKernel, Workers, array, divide
from vicinal._records import frozen

_GOLDEN = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio (Knuth's multiplicative hashing)
_CPU_WALK, _GPU_WALK, _GPU_ROW_WALK = 4096, 64, 32  # pixels
_WARP = 32


def as_index(workers: Workers, cell: Pointer) -> Pointer:
    """Return a cell's lower half if that holds any index. Not every GPU has 64-bit atomics."""
    return cell.as_words() if workers.index.itemsize < cell.type.itemsize else cell


@frozen
class Slots:
    """A table with a slot for each label of each image. A slot's *owner* is one of its pixels.

    Where the labels' range is small, a slot is found directly, and else by hashing.
    """

    workers: Workers
    type: Type  # of the labels
    owners: Pointer  # a pixel's place plus 1, or 0 in a free slot
    capacity: Value
    least: Value  # key
    span: Value  # of the keys, if slots are found directly, and else 0
    most_probes: Value

    def claim(self, place: Value, label: Value, image: Value) -> Value:
        """The slot of a pixel's label, or −1 if the table is too full."""
        workers, key = self.workers, to_key(label, self.type).cast(U64)
        slot = Variable("slot", workers.number(0))
        with when(self.span > 0):
            slot.value = image * self.span + workers.number(key - self.least)
            self._owner(slot.value, place)
        with otherwise():
            mixed = (key + image.cast(U64) * _GOLDEN) * _GOLDEN
            slot.value = workers.number(
                ((mixed ^ mixed >> 32) * _GOLDEN >> 8) % self.capacity.cast(U64)
            )
            probes = Variable("probes", workers.number(0))
            is_taken = Variable("is_taken", constant(True, BOOL))
            first, pixels = image * workers.size("pixels"), workers.size("pixels")
            with repeating(lambda: is_taken.value & (probes.value < self.most_probes)):
                owner = self._owner(slot.value, place)
                is_foreign = (owner < first) | (owner >= first + pixels)
                is_taken.value = is_foreign | array("labels", self.type)[owner].differs(label)
                moved = slot.value + workers.number(is_taken.value)
                slot.value, probes.value = select(moved < self.capacity, moved, 0), probes.value + 1
            slot.value = select(is_taken.value, -1, slot.value)
        return slot.value

    def _owner(self, slot: Value, place: Value) -> Value:
        """The place of a slot's owner, which becomes the given pixel if the slot is free."""
        cell = as_index(self.workers, self.owners + slot)
        own, owner = (place + 1).cast(cell.type), Variable("owner", cell.load())
        with when(owner.value.equals(0)):
            found = cell.compare_exchange(0, own)
            owner.value = select(found.equals(0), own, found)
        return self.workers.number(owner.value) - 1


class RunTally(Protocol):
    """What a walk does with the pixels of one label that it meets in a row, zeros aside."""

    def open(self, place: Value, label: Value) -> None: ...

    def add(self, place: Value, position: Value) -> None: ...

    def close(self) -> None: ...


@frozen
class Walk:
    """One thread's part of a line."""

    workers: Workers
    origin: Value  # the place of the line's first pixel
    start: Value
    stop: Value

    @classmethod
    def each(cls, workers: Workers) -> Iterator[Walk]:
        length, inner, share = (workers.size(name) for name in ("length", "inner", "walk"))
        for item in workers.items():
            rest, column = divide(item, inner)
            line, piece = divide(rest, workers.size("pieces"))
            yield cls(
                workers,
                line * length * inner + column,
                piece * share,
                minimum(piece * share + share, length),
            )

    @property
    def image(self) -> Value:
        return divide(self.origin, self.workers.size("pixels"))[0]

    def _positions(self, type: Type) -> Iterator[Value]:
        """Loop over its pixels. A CPU, which walks along rows, skips each vector of zeros."""
        if self.workers.threads:
            yield from loop(self.start, self.stop, name="position")
            return
        lanes = min(self.workers.lanes(type), 16)
        for first in loop(self.start, self.stop, lanes, name="vector"):
            bits = Variable("bits", Words(self.workers).below(self.stop - first))
            with when(first + lanes <= self.stop):
                bits.value = bits_of(
                    (array("labels", type) + (self.origin + first)).load(lanes).differs(0)
                )
            yield from (first + bit for bit in Words(self.workers).set_bits(bits.value))

    def run(self, type: Type, tally: RunTally) -> None:
        current, inner = Variable("current", constant(0, type)), self.workers.size("inner")
        for position in self._positions(type):
            label = array("labels", type)[place := self.origin + position * inner]
            with when(label.differs(0)):
                with when(label.differs(current.value)):
                    with when(current.value.differs(0)):
                        tally.close()
                    tally.open(place, label)
                    current.value = label
                tally.add(place, position)
        with when(current.value.differs(0)):
            tally.close()


def walk_axis(workers: Workers, shape: tuple[int, ...]) -> int:
    """A GPU's threads walk down the columns, so that they read side by side."""
    return len(shape) - 1 - (bool(workers.threads) and len(shape) > 1 and shape[-1] >= _WARP)


def over_walks(
    kernel: LoopKernel, total: int, shape: tuple[int, ...], /, **arguments: Any
) -> Launch:
    """The launch of a kernel that loops over `Walk.each`, for images of this shape."""
    workers = kernel.workers
    is_down = (axis := walk_axis(workers, shape)) < len(shape) - 1
    walk = (_GPU_WALK if is_down else _GPU_ROW_WALK) if workers.threads else _CPU_WALK
    length, pieces = shape[axis], ceil_div(shape[axis], walk)
    lines = {"length": length, "inner": shape[-1] if is_down else 1, "walk": walk, "pieces": pieces}
    return kernel.over(total // length * pieces, min(walk, length), **lines, **arguments)
