"""The gradient of a warp's input: each output's gradient, spread over its taps.

Sums are of integers in fixed point, so their bits do not depend on the order of the threads.
"""

from __future__ import annotations

import math
from contextlib import nullcontext
from typing import Any

from vicinal._compiler.ir import I32, I64, U64, Type
from vicinal._compiler.language import (
    Value,
    parameter,
    parameters,
    rint,
    when,
)
from vicinal._ir.regions import Shape
from vicinal._kernels.blocks.rule import BlockRule, WholeImages
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.parallel import Workers, array, divide, fill, kernel
from vicinal._kernels.resampling.positions import Move, Position
from vicinal._kernels.resampling.taps import Sampler
from vicinal._records import frozen


@kernel
def _scatter(workers: Workers, real: Type, move: Move, sampler: Sampler, has_table: bool) -> None:
    names = "zyx"[-len(move.order) :]
    lengths = [parameter(f"{name}_length", I32) for name in names]
    for item in workers.items():
        rest, index = item, list[Value]()
        for side in reversed([*map(workers.size, ("depth", "height", "width")[-len(names) :])]):
            rest, place = divide(rest, side)
            index.insert(0, place.cast(I32))
        if not move.is_matrix:
            entries = [array(f"entries{i}", move.entry)[item] for i in range(move.count)]
        elif has_table:
            entries = move.of_table(array("entries0", move.entry) + rest * move.count)
        else:
            entries = parameters("matrix", move.entry, move.count)
        is_odd = bool(sampler.interpolant.side % 2)
        positions, is_lost = move.positions(
            index, [None] * len(index), entries, real, rounds=is_odd
        )

        def spread(
            axis: int, offset: Value, share: Value, positions: list[Position] = positions
        ) -> None:
            if axis == len(names):
                (array("target", U64, writable=True) + offset).atomic(
                    "add", rint(share).cast(I64).bitcast(U64)
                )
                return
            for tap, weight, _ in sampler.each_tap(axis, positions[axis]):
                pixel = sampler.folded(tap, lengths[axis])
                with when(pixel.equals(tap)) if sampler.border == "constant" else nullcontext():
                    inner = offset * lengths[axis].cast(I64) + pixel.cast(I64)
                    spread(axis + 1, inner, share if weight is None else share * weight)

        gradient = array("gradient", real)[item]
        counts = (gradient < 0.0) | (gradient > 0.0)
        with when(counts if is_lost is None else counts & ~is_lost):
            spread(0, rest.cast(I64), gradient)


@frozen
class Scatter(Algorithm):
    """Spreads a gradient, which is scaled to fixed point. Further inputs are a move's entries."""

    title, cost = "a gradient spread over its taps", 20.0

    real: Type
    move: Move
    sampler: Sampler
    sides: Shape  # of the warp's input

    def lengths(self, shape: Shape) -> Shape:
        return self.sides

    def commands(self, batch: Batch) -> list[Command]:
        (gradient, *entries), size = batch.inputs, batch.count * math.prod(self.sides)
        workers = batch.workers(max(size, batch.count * self.move.count))
        arguments: dict[str, Any] = {f"entries{i}": each for i, each in enumerate(entries)}
        arguments |= {
            f"{a}_length": n for a, n in zip("zyx"[-len(self.sides) :], self.sides, strict=True)
        }
        arguments |= {"matrix": next(iter(batch.values), None), **batch.sides}
        scatter = _scatter(workers, self.real, self.move, self.sampler, bool(entries))
        launch = scatter.over(batch.total, 32, gradient=gradient, target=batch.target, **arguments)
        return named("integer atomics", fill(workers, batch.target, U64, size), launch)

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return WholeImages
