"""The node of a rank filter."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from vicinal._devices import Limits
from vicinal._forks import cached_property
from vicinal._ir.access import Access, Picked, in_place
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Window
from vicinal._kernels.job import Job, Launch
from vicinal._kernels.method import cheapest
from vicinal._kernels.rank import cpu
from vicinal._kernels.rank.networks import LARGEST_SHARED
from vicinal._kernels.rank.selection import Ranking, RankSelection, Slide
from vicinal._kernels.reduction.recipes import Footprint
from vicinal._kernels.stencil import KernelStencil, Legalizer, described
from vicinal._kernels.transposition import with_long_rows
from vicinal._records import frozen

_HISTOGRAMS = 1000  # the least cost of any


@frozen(eq=False, repr=False)
class Select(KernelStencil):
    """The pixel of one rank among those in a footprint. A second input has ranks that vary."""

    footprint: Footprint
    selection: RankSelection

    @property
    def title(self) -> str:
        return described("rank in a window", self.window)

    @cached_property
    def cost(self) -> int:
        slide = Slide.of(self.footprint.cells.reshape(1, -1, self.window.shape[-1]))
        if self.footprint.mask is None and slide.size <= LARGEST_SHARED:
            return slide.size
        if self.footprint.mask is None and self.dtype.itemsize == 1:
            layers = math.prod(self.window.shape[:-2])
            return min(3 * slide.size, _HISTOGRAMS * layers)
        return min(3 * slide.size, _HISTOGRAMS + 96 * slide.runs // self.dtype.itemsize)

    @property
    def listed_cells(self) -> int:
        return math.prod(self.window.shape)

    @property
    def nbytes(self) -> int:
        return self.footprint.nbytes

    @property
    def accesses(self) -> list[Access]:
        return [self.window_access, *[Picked(in_place(len(self.shape)))] * (len(self.inputs) - 1)]

    def over(self, window: Window) -> Self:
        return replace(self, window=window, footprint=self.footprint.reshape(window.shape))

    def split(self, planner: Legalizer) -> Node:
        return with_long_rows(self, self.footprint, planner) or self

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        footprint = self.footprint.reshape(job.window)
        ranking = Ranking(footprint, Slide.of(footprint.cells), self.selection)
        if limits.group_threads:
            from vicinal._kernels.rank import gpu

            return cheapest(gpu.METHODS, ranking, job, limits)
        return cheapest(cpu.METHODS, ranking, job, limits)
