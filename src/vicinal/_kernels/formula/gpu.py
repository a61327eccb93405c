"""Formulas on the GPU, straight from global memory, whose cache holds what neighbours share.

A thread computes a short column of outputs, which share their loads. Near an edge it takes them one
by one, so that the formula is compiled only once more for that.
"""

from __future__ import annotations

import functools

from vicinal._compiler.ir import I32
from vicinal._compiler.language import (
    Value,
    group_id,
    loop,
    minimum,
    named,
    otherwise,
    parameter,
    share_registers,
    thread_id,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.access import Layer, Target
from vicinal._kernels.formula.steps import CellPlace, Formula
from vicinal._kernels.gpu.tiling import WARP, Tiling, group_size
from vicinal._kernels.job import Fusion, Job, Launch
from vicinal._kernels.numbers import storage
from vicinal._records import frozen

# Instructions of a thread. More spill from the registers, which only shared loads make up for.
_LONGEST_BLOCK, _LONGEST_SHARING = 300, 1000
_FEW_CELLS = 20
_GROUPS = 4


@frozen
class GpuFormulaKernel:
    fusion: Fusion
    formula: Formula
    window: tuple[int, ...]
    channels: int
    tiling: Tiling
    is_layered: bool

    @property
    def name(self) -> str:
        return f"formula_{'x'.join(map(str, self.window))}_{self.fusion.label}"

    @property
    def threads(self) -> int:
        return self.tiling.threads

    def write(self) -> None:
        share_registers(_GROUPS)
        tiling, (_, height, width) = self.tiling, self.window
        x = named("x", group_id(0) * tiling.width + thread_id() % tiling.across)
        y = named("y", group_id(1) * tiling.height + thread_id() // tiling.across * tiling.rows)
        parts, types = self.fusion.parts, [*map(storage, self.formula.images)]
        layers = {
            (image, z): Layer(
                parts[image], group_id(2) + z, types[image], is_plain=not self.is_layered
            )
            for image, z in sorted(
                {place[:2] for place in self.formula.places(self.window).values()}
            )
        }
        reach = height - 1 + tiling.rows, (width - 1) * self.channels + 1
        with when(
            functools.reduce(Value.__and__, (e.holds(y, x, *reach) for e in layers.values()))
        ):
            self._inside(layers, y, x)
        with otherwise(), when(x < parameter("width", I32)):
            for row in loop(y, minimum(y + tiling.rows, parameter("height", I32)), is_short=True):
                self._anywhere(layers, row, x)

    def _target(self, y: Value, x: Value) -> Target:
        return Target(self.fusion, group_id(2), y, storage(self.formula.result)).moved(0, x)

    def _inside(self, layers: dict[tuple[int, int], Layer], y: Value, x: Value) -> None:
        rows = self.tiling.rows
        lines = {key: [*e.column(y, x, self.window[1] - 1 + rows)] for key, e in layers.items()}

        def load(place: CellPlace) -> list[Value]:
            stored = lines[place[:2]][place.row][place.column * self.channels]
            return [layers[place[:2]].finish(stored)]

        target = self._target(y, x)
        for results in self.formula.evaluate(load, self.window, rows, 1):
            target.store_packed(0, results)
            target = target.moved(1)

    def _anywhere(self, layers: dict[tuple[int, int], Layer], y: Value, x: Value) -> None:
        locate_row = functools.cache(lambda key, row: layers[key].locate_row(y + row))
        columns = next(iter(layers.values())).columns
        locate_column = functools.cache(lambda column: columns.locate(x + column * self.channels))

        def load(place: CellPlace) -> list[Value]:
            (row, no_row), layer = locate_row(place[:2], place.row), layers[place[:2]]
            column, no_column = locate_column(place.column)
            return [layer.finish(layer.row(row)[column], no_row | no_column)]

        self._target(y, x).store_packed(0, *self.formula.evaluate(load, self.window, 1, 1))


def launch(formula: Formula, job: Job, limits: Limits) -> Launch:
    across = min(WARP, threads := group_size(limits))
    longest = (
        _LONGEST_SHARING if job.window[1] > 1 and formula.cells > _FEW_CELLS else _LONGEST_BLOCK
    )
    rows = next((count for count in (8, 4, 2) if count * formula.length <= longest), 1)
    tiling = Tiling(across, threads // across, 1, rows)
    kernel = GpuFormulaKernel(job.fusion, formula, job.window, job.channels, tiling, job.is_layered)
    return Launch(kernel, tiling.grid(job), job.arguments(), method="direct")
