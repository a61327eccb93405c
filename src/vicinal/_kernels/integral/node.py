"""The node of a summed-area table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from vicinal._devices import Limits
from vicinal._ir.nodes import Node, Scan
from vicinal._kernels.integral import cpu, gpu
from vicinal._kernels.job import Job, Launch
from vicinal._kernels.method import Method, cheapest
from vicinal._kernels.stencil import KernelStencil, Legalizer
from vicinal._records import frozen

_CPU, _GPU = [Method("bands", cpu.integral)], [Method("bands", gpu.integral)]


@frozen(eq=False, repr=False)
class RunningSum(Scan, KernelStencil):
    """A scan that adds."""

    most_channels = 4  # each has a running sum in registers

    @property
    def title(self) -> str:
        return f"running sums along axes ({', '.join(map(str, self.window.axes))})"

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        return cheapest(_GPU if limits.group_threads else _CPU, self.dtype, job, limits)

    def legalized(self, planner: Legalizer) -> Node:
        axes = self.window.axes
        if len(axes) <= 1 + (planner.channels(self) <= self.most_channels):
            return self
        shape = list(self.shape)
        shape[axes[0]] = self.inputs[0].shape[axes[0]]
        inner = replace(self, shape=tuple(shape), window=self.window.along(axes[1:]))
        return replace(self, inputs=(inner.legalized(planner),), window=self.window.along(axes[:1]))
