"""A kernel's side of a resize: its tables of taps, and the sum that every device takes alike."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence

from vicinal._compiler.build import Description
from vicinal._compiler.ir import I32, I64, Type
from vicinal._compiler.language import (
    Value,
    Variable,
    buffer,
    constant,
    fma,
    loop,
    minimum,
    parameter,
    select,
)
from vicinal._ir.tracing import apply, derive
from vicinal._kernels.job import Fusion, Job, Launch, ceil_div
from vicinal._kernels.numbers import register_type
from vicinal._kernels.resampling.lines import LineTaps
from vicinal._records import frozen


class TapTable:
    """The taps along the rows, "y", or along the columns, "x"."""

    def __init__(self, name: str, cell: Type, *, is_nearest: bool) -> None:
        self._name, self._cell, self._is_nearest = name, cell, is_nearest

    def reach(self, group: Value) -> tuple[Value, Value]:
        """Return the first pixel that a group of outputs reads, and how many it reads."""
        row = buffer(f"{self._name}_reaches", I32) + group * 2
        return row[0] - parameter(f"{self._name}_held", I32), row[1]

    def sums(
        self,
        output: Value,
        read: Callable[[Value], Sequence[Value]],
        lanes: Sequence[int],
        at_once: int = 1,
    ) -> list[Value]:
        """Return several weighted sums for one output. `read` gives each one's value at a pixel.

        A GPU takes a few taps `at_once`, so as to wait for their loads together.
        """
        row = buffer(f"{self._name}_spans", I32) + output * 2
        first, count = row[0] - parameter(f"{self._name}_held", I32), row[1]
        if self._is_nearest:
            return [*read(first)]
        start = output.cast(I64) * parameter(f"{self._name}_taps", I64)
        weights = buffer(f"{self._name}_weights", self._cell) + start
        totals = [Variable("total", constant(-0.0, self._cell, n)) for n in lanes]
        for k in loop(0, count, at_once, name="tap", is_short=True):
            taps = [k, *(minimum(k + i, count - 1) for i in range(1, at_once))]
            for i, (weight, values) in enumerate([(weights[t], read(first + t)) for t in taps]):
                for total, value in zip(totals, values, strict=True):
                    more = fma(weight, value, total.value)
                    total.value = select(k + i < count, more, total.value) if i else more
        return [total.value for total in totals]


@frozen
class ResizeShape:
    """All that shapes the code of a resize, on any device."""

    fusion: Fusion
    result: Type
    order: str  # of its axes: "y", "x", "yx" or "xy"
    is_nearest: bool

    @property
    def cell(self) -> Type:
        """The type that pixels are held in."""
        return register_type(self.result)

    def table(self, name: str) -> TapTable:
        return TapTable(name, self.cell, is_nearest=self.is_nearest)


def tiled(
    kernel: Description, job: Job, taps: Mapping[str, LineTaps], band: int, strip: int
) -> Launch:
    """Return a launch with a task for each `band` of rows and `strip` of pixels."""
    pixels = job.width // job.channels
    bands, strips = ceil_div(job.height, band), ceil_div(pixels, strip)
    arguments = job.arguments() | {"band": band, "strip": strip, "bands": bands, "strips": strips}
    for name, own in taps.items():  # which may be traced
        arguments |= {
            f"{name}_spans": apply(operator.itemgetter(0), own),
            f"{name}_weights": apply(operator.itemgetter(1), own),
            f"{name}_taps": derive(_width, own),
            f"{name}_reaches": apply(LineTaps.reaches, own, band if name == "y" else strip),
            f"{name}_held": job.held[1 if name == "y" else 2].start,
        }
    return Launch(kernel, (job.planes * bands * strips, 1, 1), arguments | {"pixels": pixels})


def _width(taps: LineTaps) -> int:
    return int(taps.weights.shape[1])


def longest_reach(taps: LineTaps, group: int) -> int:
    return int(taps.reaches(group)[:, 1].max())
