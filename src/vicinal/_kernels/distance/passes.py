"""The pass along one axis, on any device."""

from __future__ import annotations

import math
from typing import Any

from vicinal._kernels.distance import cpu
from vicinal._kernels.distance.columns import Columns
from vicinal._kernels.distance.metric import Lines, Output
from vicinal._kernels.global_node import Batch, Command, named
from vicinal._kernels.parallel import Dense, Workers


def lines_along(batch: Batch, axis: int) -> Lines:
    inner = math.prod(batch.shape[axis + 1 :])
    return Lines(batch.total // (batch.shape[axis] * inner), batch.shape[axis], inner)


def _workers(batch: Batch) -> Workers:
    return batch.workers(2 * batch.total // batch.shape[0])


def weighted(weight: int) -> dict[str, Any]:
    """The arguments for the steps along an axis."""
    return {"weight": weight, "inverse_weight": 1 / weight}


def columns_of(batch: Batch, *, is_inverted: bool) -> Columns:
    return Columns(_workers(batch), lines_along(batch, 0), batch.inputs[0], is_inverted=is_inverted)


def first_pass(
    columns: Columns, output: Output, arguments: dict[str, Any], entering: Dense | None = None
) -> list[Command]:
    finish = columns.finish(output, arguments)
    return named("bands", columns.summarise(), columns.merge(entering), finish)


def later_pass(batch: Batch, axis: int, output: Output, arguments: dict[str, Any]) -> list[Command]:
    """The argument `source` has the costs so far."""
    workers, lines = _workers(batch), lines_along(batch, axis)
    if workers.threads:
        from vicinal._kernels.distance import gpu

        return named("finer samples", *gpu.launches(workers, lines, output, arguments))
    return named(
        "search or envelope", *cpu.launches(workers, lines, output, arguments, batch.tuning)
    )
