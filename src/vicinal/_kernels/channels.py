"""Formulas of all the channels of a pixel, where those lie side by side in memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vicinal._compiler.ir import Type
from vicinal._compiler.language import Value, parameters, shuffle
from vicinal._kernels.blocks.rule import BlockRule, WholeImages
from vicinal._kernels.formula.steps import Formula, Inlined
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.numbers import storage
from vicinal._kernels.parallel import Workers, array, kernel
from vicinal._records import frozen

MOST_CHANNELS = 4


def _picked(vectors: Sequence[Value], picks: Sequence[int]) -> Value:
    """Return some lanes of up to four vectors in a row."""
    count, both = len(vectors), range(2 * vectors[0].lanes)
    first, second = (shuffle(vectors[i % count], vectors[(i + 1) % count], both) for i in (0, 2))
    return shuffle(first, second, picks)


def interleaved(planes: Sequence[Value]) -> Sequence[Value]:
    """Return the same vectors' worth of pixels, with each pixel's channels side by side."""
    count, lanes = len(planes), planes[0].lanes
    if count == 1 or lanes == 1:
        return planes
    picks = [i % count * lanes + i // count for i in range(count * lanes)]
    return [_picked(planes, picks[start : start + lanes]) for start in range(0, len(picks), lanes)]


def _planar(vectors: Sequence[Value]) -> Sequence[Value]:
    """Return a vector for each channel, from as many that hold the channels side by side."""
    count, lanes = len(vectors), vectors[0].lanes
    if count == 1 or lanes == 1:
        return vectors
    return [_picked(vectors, range(channel, count * lanes, count)) for channel in range(count)]


@kernel
def _across_channels(workers: Workers, source: Type, of: AcrossChannels) -> None:
    pixels = array("source", storage(source))
    target = array("target", storage(of.result), writable=True)
    numbers = parameters("numbers", *of.numbers)
    widest = max(formula.itemsize for formula, _ in of.formulas)
    for _, x, lanes in workers.cells(
        1 if workers.threads else 2 * workers.vector_bytes // max(widest, 4)
    ):
        given = _planar(
            [(pixels + x * of.channels + i * lanes).load(lanes) for i in range(of.channels)]
        )
        arguments = [*given, *numbers]
        results = [
            Inlined(formula)(*(arguments[i] for i in reads)).splat(lanes)
            for formula, reads in of.formulas
        ]
        for index, vector in enumerate(interleaved(results)):
            target[x * len(results) + index * lanes] = vector


@frozen
class AcrossChannels(Algorithm):
    """An algorithm along the channels alone. Its parameter is an array of numbers."""

    title, cost, is_local = "formulas of the channels", 1.0, True

    source: Type
    channels: int
    numbers: tuple[Type, int]
    formulas: tuple[tuple[Formula, tuple[int, ...]], ...]  # with the channels and numbers it reads

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (len(self.formulas),)

    def commands(self, batch: Batch) -> list[Command]:
        arrays = {"source": batch.inputs[0], "target": batch.target}
        numbers = {"numbers": batch.values[0]} if self.numbers[1] else {}
        pixels = _across_channels(batch.workers(batch.count * MOST_CHANNELS), self.source, self)
        return named(
            "vectors", pixels.over_rows(1, batch.count, self.channels, **arrays, **numbers)
        )

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages
