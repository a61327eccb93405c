"""Distances, the nearest targets, and the labels that those hold."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import (
    Value,
    Variable,
    constant,
    minimum,
    parameter,
    repeating,
    when,
)
from vicinal._ir.tracing import apply
from vicinal._kernels.blocks.rule import BlockRule
from vicinal._kernels.distance.blocks import DistancesInBlocks
from vicinal._kernels.distance.chessboard import ChessboardIndices
from vicinal._kernels.distance.metric import Metric, Output, Scale
from vicinal._kernels.distance.transform import Transform
from vicinal._kernels.global_node import Batch, Command, named
from vicinal._kernels.numbers import storage
from vicinal._kernels.parallel import Workers, array, divide, kernel, workspace
from vicinal._records import frozen


@frozen
class Distance(Transform):
    """The distance from each pixel to the nearest target."""

    title = "distances"

    is_squared: bool

    gives_tags = False

    def last_output(self, scale: Scale) -> tuple[Output, float]:
        unit = scale.unit ** (1 + self.is_squared)
        flags = self.is_squared, unit != 1, scale.is_small
        return Output(scale.metric, False, self.result, *flags), unit

    def commands(self, batch: Batch) -> Iterator[Command]:
        scale = Scale.of(self.metric, batch.shape, self.spacing)
        metric, (last, unit) = scale.metric, self.last_output(scale)
        costs: list[Any] = [workspace("costs", metric.type, batch.total) for _ in batch.shape[1:]]
        fits = self.result.itemsize == metric.type.itemsize
        if not batch.limits.group_threads:  # in place, and in the result if that has the room
            costs = [batch.target if fits else costs[0] for _ in costs]
        elif fits and len(costs) == 2:
            costs[0] = batch.target
        stores = [(Output(metric), {"target": each}) for each in costs]
        return self.passes(batch, scale, [*stores, (last, {"target": batch.target, "unit": unit})])

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return DistancesInBlocks


def _first_within(
    workers: Workers, metric: Metric, axis: int, line: Value, x: Value, cost: Value
) -> Value:
    """Return the first target along a line that is within a cost.

    On a chessboard, a target is as near as any if it is within the cost along every axis.
    """
    inner, costs = workers.size(f"inner{axis}"), array(f"costs{max(axis - 1, 0)}", metric.type)
    radius = minimum(cost // parameter(f"weight{axis}", metric.type), x.cast(metric.type))
    site = Variable("site", x - workers.number(radius))
    with repeating(lambda: costs[line + site.value * inner] > (cost if axis else 0)):
        site.value += 1
    return site.value


@kernel
def _trace_back(workers: Workers, metric: Metric, ndim: int, type: Type, is_label: bool) -> None:
    for item in workers.items():
        cost, place = array(f"costs{ndim - 1}", metric.type)[item], item
        found = Variable("found", constant(0 if is_label else -1, type))
        with when(cost <= parameter("farthest", metric.type)):
            for axis in reversed(range(ndim)):
                inner = workers.size(f"inner{axis}")
                x = divide(divide(item, inner)[0], workers.size(f"length{axis}"))[1]
                line = place - x * inner
                if metric.name == "chessboard" and axis < ndim - 1:
                    site = _first_within(workers, metric, axis, line, x, cost)
                else:
                    site = workers.number(array(f"sites{axis}", I32)[place])
                place = line + site * inner
            index = divide(place, workers.size("pixels"))[1]
            found.value = array("labels", type)[place] if is_label else index.cast(type)
        array("target", type, writable=True)[item] = found.value


@frozen
class Nearest(Transform):
    """The flat index of each pixel's nearest target in its image, or −1.

    With labels as a second input, it gives that target's label, or 0 beyond a distance.
    """

    title, cost = "nearest targets", 10.0

    def commands(self, batch: Batch) -> Iterator[Command]:
        scale = Scale.of(self.metric, batch.shape, self.spacing)
        metric, stores, arguments = scale.metric, [], dict[str, Any]()
        for axis, length in enumerate(batch.shape):
            sites = workspace("sites", I32, batch.total)
            costs = workspace("costs", metric.type, batch.total)
            stores.append((Output(metric, has_sites=True), {"target": costs, "sites": sites}))
            own = {"costs": costs, "sites": sites, "length": length, "weight": scale.weights[axis]}
            own["inner"] = math.prod(batch.shape[axis + 1 :])
            arguments |= {f"{name}{axis}": value for name, value in own.items()}
        yield from self.passes(batch, scale, stores)
        if is_label := len(batch.inputs) > 1:
            farthest = apply(np.array, apply(scale.cost_of, batch.values[0]), metric.type)
            arguments |= {"labels": batch.inputs[1], "farthest": farthest}
        arguments = {"farthest": metric.far - 1, "pixels": batch.pixels, **arguments}
        trace = _trace_back(
            batch.workers(), metric, len(batch.shape), storage(self.result), is_label
        )
        yield from named("sites", trace.over(batch.total, 4, **arguments, target=batch.target))

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        is_boxed = self.metric == "chessboard" and len(self.spacing) > 1
        return ChessboardIndices if is_boxed else DistancesInBlocks
