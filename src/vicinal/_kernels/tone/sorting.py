"""Sorts the keys of whole images by their digits, the lowest first (Seward 1954)."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from vicinal._compiler.ir import Type
from vicinal._compiler.language import Pointer, Value, constant, loop, minimum, parameter
from vicinal._ir.regions import Shape
from vicinal._kernels.blocks.rule import BlockRule, WholeImages
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.job import ceil_div
from vicinal._kernels.parallel import Workers, array, divide, kernel, workspace
from vicinal._kernels.prefix import prefix_sums
from vicinal._records import frozen

# The bits of a digit, and the keys that one thread takes in turn.
_ON_CPU, _ON_GPU = (8, 1 << 16), (4, 64)


@kernel
def _place_digits(workers: Workers, type: Type, is_moving: bool) -> None:
    """Count each piece's digits. Once the counts have become places, move its keys to those."""
    (bits, length), pieces = _ON_GPU if workers.threads else _ON_CPU, workers.size("pieces")
    for item in workers.items():
        (image, piece), pixels = divide(item, pieces), workers.size("pixels")
        own = array("counts", workers.index, writable=True) + ((image << bits) * pieces + piece)

        def counter(digit: Value, own: Pointer = own) -> Pointer:
            return own + workers.number(digit) * pieces

        for digit in () if is_moving else loop(0, 1 << bits, name="digit"):
            counter(digit).store(constant(0, workers.index))
        for x in loop(piece * length, minimum(piece * length + length, pixels), name="x"):
            key = array("source", type)[image * pixels + x]
            place = counter(key >> parameter("shift", type) & (1 << bits) - 1)
            place.store((before := place.load()) + 1)
            if is_moving:
                array("target", type, writable=True)[workers.number(before)] = key


@frozen
class SortKeys(Algorithm):
    """Each image's unsigned integers in ascending order, along its last axis."""

    title, cost = "a sort", 20.0

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return *(1 for _ in shape[1:]), math.prod(shape)

    def commands(self, batch: Batch) -> list[Command]:
        return named("radix sort", *self._launches(batch))

    def _launches(self, batch: Batch) -> Iterator[Command]:
        bits, length = _ON_GPU if batch.limits.group_threads else _ON_CPU
        items = batch.count * (pieces := ceil_div(batch.pixels, length))
        workers, spare = batch.workers(items << bits), workspace("keys", self.result, batch.total)
        counts = workspace("counts", workers.index, items << bits)
        source: Any = batch.inputs[0]
        for turn, shift in enumerate(range(0, 8 * self.result.itemsize, bits)):
            target = batch.target if turn % 2 else spare
            own = {"pieces": pieces, "pixels": batch.pixels, "shift": shift, "counts": counts}
            own |= {"source": source, "target": target}
            yield _place_digits(workers, self.result, False).over(items, length, **own)
            yield from prefix_sums(workers, counts, items << bits)
            yield _place_digits(workers, self.result, True).over(items, length, **own)
            source = target

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _SortInMemory


class _SortInMemory(WholeImages):
    def memory(self, sides: Shape) -> int:
        return 2 * super().memory(sides)
