"""The phases of a distance transform in one block of a larger image."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import clamp
from vicinal._ir.regions import Shape
from vicinal._kernels.distance.metric import Output
from vicinal._kernels.distance.passes import (
    columns_of,
    first_pass,
    later_pass,
    lines_along,
    weighted,
)
from vicinal._kernels.global_node import Batch, Command
from vicinal._kernels.numbers import storage
from vicinal._kernels.parallel import Dense, Workers, array, divide, kernel, workspace
from vicinal._kernels.phase import Phase, Results, resized
from vicinal._records import frozen


@frozen
class OutermostTargets(Phase):
    """Gives two rows: the last target of each column, and the first."""

    axes: int  # from that of the columns on
    is_inverted: bool

    @property
    def ndim(self) -> int:
        return self.axes

    def results(self, shape: Shape) -> Results:
        return {"rows": (I32, resized(shape, -self.axes, 2))}

    def commands(self, batch: Batch, targets: Mapping[str, Dense]) -> list[Command]:
        columns = columns_of(batch, is_inverted=self.is_inverted)
        return [columns.summarise(), columns.merge(leaving=targets["rows"])]


@kernel
def _take_from_sites(workers: Workers, type: Type, margin: int) -> None:
    """The source has `margin` more pixels at each end of a line, for the sites beyond that end."""
    length, inner = workers.size("length"), workers.size("inner")
    for item in workers.items():
        row, x = divide(item, inner)
        site = clamp(workers.number(array("sites", I32)[item]), -margin, length - 1 + margin)
        place = (divide(row, length)[0] * (length + 2 * margin) + margin + site) * inner + x
        array("target", type, writable=True)[item] = array("source", type)[place]


@frozen
class AlongAxis(Phase):
    """The pass along the first of its axes. It gives costs or distances.

    A first pass takes a mask, and two rows with the nearest targets above and below the block. A
    later one takes costs. A last input may hold a *tag* for each pixel, such as a label, and then
    each pixel also gets that of the site that it has chosen.
    """

    axes: int
    is_first: bool
    is_inverted: bool
    weight: int
    output: Output
    unit: float = 1
    tags: Type | None = None

    @property
    def ndim(self) -> int:
        return self.axes

    def results(self, shape: Shape) -> Results:
        costs = self.output.metric.type if self.output.result is None else self.output.result
        return {"costs": (costs, shape)} | (
            {} if self.tags is None else {"tags": (self.tags, shape)}
        )

    def commands(self, batch: Batch, targets: Mapping[str, Dense]) -> Iterator[Command]:
        arguments: dict[str, Any] = {"target": targets["costs"], "unit": self.unit}
        arguments |= weighted(self.weight)
        if self.tags is not None:
            arguments["sites"] = workspace("sites", I32, batch.total)
        if self.is_first:
            columns = columns_of(batch, is_inverted=self.is_inverted)
            yield from first_pass(columns, self.output, arguments, batch.inputs[1])
        else:
            yield from later_pass(batch, 0, self.output, arguments | {"source": batch.inputs[0]})
        if self.tags is not None:
            take = _take_from_sites(
                batch.workers(3 * batch.total), storage(self.tags), int(self.is_first)
            )
            arrays = {
                "sites": arguments["sites"],
                "source": batch.inputs[-1],
                "target": targets["tags"],
            }
            yield take.over(batch.total, 4, **lines_along(batch, 0)._asdict(), **arrays)
