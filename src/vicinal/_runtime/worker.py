"""Runs kernels on a block, in whichever process has it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from vicinal._compiler.ir import U8
from vicinal._devices import Device
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Source
from vicinal._ir.regions import Axes
from vicinal._kernels.global_node import Algorithm
from vicinal._kernels.phase import Packed, Phase
from vicinal._ops.global_op import GlobalOp
from vicinal._planner.planner import Placement
from vicinal._records import frozen
from vicinal._runtime import specialise
from vicinal._runtime.budget import Budget, spelt
from vicinal._runtime.buffers import layout_of
from vicinal._runtime.signatures import freeze

TABLES_SHARE = 2  # tables may take one part in so many of the budget


@frozen
class HostWorker:
    """The `Worker` of blocks that are NumPy arrays."""

    device: Device | None = None
    budget: Budget | None = None

    def chosen_device(self) -> Device | None:
        """Return its device, or None for the one that suits the work."""
        return self.device

    def run(
        self, algorithm: Algorithm, axes: Axes, *inputs: Any, values: Sequence[Any] = ()
    ) -> NDArray[Any]:
        def build(placement: Placement, traced: Sequence[Any]) -> Graph:
            sources = tuple(Source(each.shape, each.dtype, ()) for each in placement.inputs)
            node = GlobalOp(algorithm.result, algorithm, axes).lower(*sources, *traced)
            return Graph((node,), sources)

        placement = Placement(tuple(map(layout_of, inputs)))
        structure, parameters = (algorithm, axes, len(values)), (values, freeze([*values]))
        executable = specialise.for_whole(
            structure, build, parameters, placement, self.chosen_device()
        )
        executable.run([result := executable.results[0].new_array(), *inputs])
        return result

    def phase(
        self, phase: Phase, *inputs: Any, values: Sequence[Any] = ()
    ) -> dict[str, NDArray[Any]]:
        packed, shape = Packed(U8, phase), inputs[0].shape
        inputs = tuple(each[(None,) * (len(shape) - each.ndim)] for each in inputs)
        return packed.unpacked(
            shape, self.run(packed, (*range(len(shape)),), *inputs, values=values)
        )

    def most_rows(self, row_bytes: int) -> float:
        if self.budget is None or not self.budget.is_firm:
            return math.inf
        return self.budget.room // TABLES_SHARE // row_bytes

    def check_rows(self, rows: int, row_bytes: int, what: str = "objects") -> None:
        if self.budget and rows > self.most_rows(row_bytes):
            needed = self.budget.too_little(rows * row_bytes * TABLES_SHARE).needed
            raise ValueError(
                f"memory of {spelt(self.budget.bytes)} is too little for a table of {what}: there "
                f"are at least {rows:,}, at {row_bytes} bytes each, so it needs at least "
                f"{spelt(needed)}"
            )
