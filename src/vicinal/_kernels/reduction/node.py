"""The node of a window reduction: the sum, minimum or maximum over a footprint."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from vicinal._compiler.ir import U8, U16, Type
from vicinal._devices import Limits
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Window
from vicinal._kernels.job import Job, Launch
from vicinal._kernels.method import Method, cheapest
from vicinal._kernels.numbers import sum_type
from vicinal._kernels.pointwise.functions import BYTEWISE, Combine, Operation
from vicinal._kernels.reduction import cpu, cpu_packing, recipes
from vicinal._kernels.reduction.packing import Packing
from vicinal._kernels.reduction.recipes import Footprint, Reduction
from vicinal._kernels.stencil import KernelStencil, Legalizer, described
from vicinal._kernels.transposition import with_long_rows
from vicinal._records import frozen

_TITLES = {"sum": "sum", "min": "minimum", "max": "maximum", "all": "erosion", "any": "dilation"}
_LEAST_PACKED_WORK = 1 << 22  # table entries; with fewer, two more launches cost more


@frozen(eq=False, repr=False)
class Reduce(KernelStencil):
    operation: Operation
    footprint: Footprint

    @classmethod
    def of(
        cls,
        operation: Operation,
        image: Node,
        window: Window,
        fill: float,
        dtype: Type,
        footprint: Footprint | None = None,
    ) -> Reduce:
        """Return a reduction over the whole window, or over a footprint if one is given."""
        footprint = footprint or Footprint(window.shape)
        return cls(image.shape, dtype, (image,), window, fill, operation, footprint)

    @property
    def title(self) -> str:
        cells = "box" if self.footprint.mask is None else "footprint"
        return described(f"{_TITLES[self.operation]} over a {cells}", self.window)

    @property
    def cost(self) -> int:
        if self.operation in BYTEWISE:  # packed
            return self.footprint.cost // 8 + 4
        is_running = self.operation == "sum" and self.dtype.kind != "f"
        return self.footprint.cost // 3 + 1 if is_running else self.footprint.cost

    @property
    def nbytes(self) -> int:
        return self.footprint.nbytes

    @property
    def listed_cells(self) -> int:
        return 0 if self.footprint.mask is None else self.footprint.mask.size

    @property
    def is_separable(self) -> bool:
        return self.footprint.mask is None

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        footprint = self.footprint.reshape(job.window)
        reduction = Reduction(self.operation, footprint, self.inputs[0].dtype, self.dtype)
        if self.operation in BYTEWISE:
            return cheapest(_OF_MASKS, reduction, job, limits)
        return _reduce(reduction, job, limits)

    def over(self, window: Window) -> Self:
        return replace(self, window=window, footprint=self.footprint.reshape(window.shape))

    def split(self, planner: Legalizer) -> Node:
        if self.footprint.mask is not None:
            return with_long_rows(self, self.footprint, planner) or self._in_parts(planner)
        if len(self.window.axes) == 1 or self._fits_one_pass(planner):
            return self
        (image,), window = self.inputs, self.window
        rest, line = window.along(window.axes[1:]), window.along(window.axes[:1])
        dtype, fill = self.dtype, self.fill
        if self.operation == "sum" and dtype.kind != "f":
            narrow = sum_type(image.dtype, math.prod(rest.shape)) or dtype
            dtype = narrow if narrow.itemsize < dtype.itemsize else dtype
        if self.operation == "sum":
            fill = _summed(fill, rest.shape, dtype)
        inner = Reduce.of(self.operation, image, rest, self.fill, dtype).legalized(planner)
        return Reduce.of(self.operation, inner, line, fill, self.dtype)

    def _fits_one_pass(self, planner: Legalizer) -> bool:
        axes, shape, limits = self.window.axes, self.window.shape, planner.limits
        if len(axes) != 2 or "separate passes" in planner.tuning.methods:
            return False
        channels = planner.channels(self)
        if limits.group_threads:  # that pass has its window compiled in
            from vicinal._kernels.reduction import gpu

            return not planner.tuning.is_general and gpu.fits_one_pass(
                shape, channels, self.dtype, limits
            )
        return cpu.fits_one_pass(self.operation, shape, self.shape[axes[0]], channels, self.dtype)

    def _in_parts(self, planner: Legalizer) -> Node:
        """A vast footprint on three axes is reduced in two parts."""
        window, cells = self.window, self.footprint.cells
        rows = math.prod(cells.shape[:2])
        if cells.ndim < 3 or len(cells) == 1 or rows <= planner.tuning.most_mask_rows:
            return self
        parts = []
        for start, half in zip((0, (len(cells) + 1) // 2), np.array_split(cells, 2), strict=True):
            offsets = (window.offsets[0] + start, *window.offsets[1:])
            part = replace(window, shape=half.shape, offsets=offsets)
            if half.any():
                parts.append(replace(self, window=part, footprint=Footprint.of(half)))
        combine = Combine(BYTEWISE.get(self.operation, self.operation), self.dtype)
        first, *others = (part.legalized(planner) for part in parts)
        return first.map(combine, *others) if others else first


class Count(Reduce):
    """A sum of zeros and ones, which is in the type of another sum so that the two can be paired.

    A CPU does better with a pass of its own, in which a vector holds more of the narrow counts.
    """

    def legalized(self, planner: Legalizer) -> Node:
        cells, (image,) = math.prod(self.window.shape), self.inputs
        narrow = U8 if cells < 2**8 else U16
        if planner.limits.group_threads or cells >= 2**16 or narrow.itemsize >= self.dtype.itemsize:
            return Reduce.of("sum", image, self.window, self.fill, self.dtype).legalized(planner)
        return Reduce.of("sum", image, self.window, self.fill, narrow).legalized(planner)


def _summed(number: float, shape: tuple[int, ...], dtype: Type) -> float:
    """What a kernel's sum over a rectangle comes to where every pixel is `number`."""
    if dtype.kind != "f":
        total = number * math.prod(shape)
        return total % 2 ** (8 * dtype.itemsize) if dtype.kind == "u" else total

    def along(value: Any, length: int) -> Any:
        return recipes.unroll(recipes.line("sum", length), operator.add, lambda y, x: value)(0, 0)

    with np.errstate(all="ignore"):
        return float(functools.reduce(along, reversed(shape), dtype.type(number)))


def _reduce(reduction: Reduction, job: Job, limits: Limits) -> list[Launch]:
    if limits.group_threads:
        from vicinal._kernels.reduction import gpu

        return cheapest(gpu.METHODS, reduction, job, limits)
    return cheapest(cpu.METHODS, reduction, job, limits)


def _packer(limits: Limits) -> Any:
    """Return the module that packs masks into bits on a kind of device."""
    if limits.group_threads:
        from vicinal._kernels.reduction import gpu_packing

        return gpu_packing
    return cpu_packing


def _as_bytes(reduction: Reduction, job: Job, limits: Limits) -> list[Launch]:
    return _reduce(reduction._replace(operation=BYTEWISE[reduction.operation]), job, limits)


def _as_bits(reduction: Reduction, job: Job, limits: Limits) -> list[Launch]:
    schedule = _packer(limits)
    packing = Packing.choose(job, word := schedule.WORD)
    first, packed, last = packing.jobs()
    (middle,) = _reduce(reduction._replace(loaded=word, result=word), packed, limits)
    return [
        schedule.pack(packing, first, limits),
        middle._replace(spent=[packed.source.slot]),
        schedule.unpack(packing, last, limits)._replace(spent=[packed.target.slot]),
    ]


def _cost_as_bits(reduction: Reduction, job: Job, limits: Limits) -> float:
    """Packing costs the same for any footprint, and a small image cannot repay it."""
    schedule = _packer(limits)
    entries = reduction.footprint.cost
    pixels = job.size
    if pixels < _LEAST_PACKED_WORK // entries:
        return math.inf
    is_mostly_halo = pixels < 2 * math.prod(Packing.choose(job, schedule.WORD).input_shape)
    return math.inf if is_mostly_halo else float(schedule.LEAST_COST)


_OF_MASKS = [
    Method("packed bits", _as_bits, _cost_as_bits),
    Method("bytes", _as_bytes, lambda reduction, *_: reduction.footprint.cost),
]
