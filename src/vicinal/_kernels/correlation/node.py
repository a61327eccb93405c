"""The nodes of correlations: with a window of weights, or with a line of them along each axis."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vicinal._devices import Limits
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Window
from vicinal._ir.tracing import apply, decide
from vicinal._kernels.correlation import borders, cpu
from vicinal._kernels.correlation.taps import Sweeps, Weights
from vicinal._kernels.cpu.ring import fits_ring
from vicinal._kernels.job import Job, Launch
from vicinal._kernels.method import cheapest
from vicinal._kernels.stencil import KernelStencil, Legalizer, described
from vicinal._records import frozen


class _Weighted(KernelStencil):
    multiplies = True

    def sweeps(self, window: tuple[int, ...], channels: Sequence[int] = (0,)) -> Sweeps:
        """The weights, as a job with this window and these weighted channels takes them."""
        raise NotImplementedError

    def total_weight(self) -> NDArray[Any]:
        """The result where every pixel is 1, to the last bit. It broadcasts over the image."""
        raise NotImplementedError

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        each = [node.sweeps(job.window, job.weighted) for node in (self, *others)]
        if limits.group_threads:
            from vicinal._kernels.correlation import gpu

            return cheapest(gpu.METHODS, each, job, limits)
        return cheapest(cpu.METHODS, each[0], job, limits)

    def can_share_pass(self, channels: int, limits: Limits) -> bool:
        # A CPU's second pass finds the pixels in its cache anyway.
        is_plain = self.weighted_axis is None and not self.tables
        if not (limits.group_threads and len(self.window.axes) == 2 and is_plain):
            return False
        from vicinal._kernels.correlation import gpu

        return gpu.can_share_pass(self.sweeps((1, *self.window.shape)), channels, limits)


@frozen(eq=False, repr=False)
class Correlate(_Weighted):
    """The sum of w·x over a window, or the least or greatest of x + w."""

    weights: Weights
    channel_axis: int | None = None  # if the channels have weights of their own

    @property
    def title(self) -> str:
        return described("weights" if self.weights.operation == "sum" else "heights", self.window)

    @property
    def cost(self) -> int:
        return self.weights.used.size

    @property
    def nbytes(self) -> int:
        return self.weights.values.nbytes

    @property
    def listed_cells(self) -> int:
        return self.weights.used.size

    @property
    def weighted_axis(self) -> int | None:
        return self.channel_axis

    def sweeps(self, window: tuple[int, ...], channels: Sequence[int] = (0,)) -> Sweeps:
        weights = self.weights.reshape(window)
        return Sweeps(None, weights if self.channel_axis is None else weights.of_channels(channels))

    def total_weight(self) -> NDArray[Any]:
        sides = self.window.along(self.busy_axes).shape  # they settle the order of the taps
        weights = self.weights.reshape((1, 1, *sides)[-3:])
        shape = [-1 if axis == self.channel_axis else 1 for axis in range(len(self.shape))]
        return apply(_column_sums, weights.in_order(weights.period), weights.period, shape)


@frozen(eq=False, repr=False)
class Separable(_Weighted):
    """A correlation along each axis, the last axis first."""

    lines: tuple[NDArray[Any], ...]  # or none, if it has a table for each axis

    @property
    def title(self) -> str:
        return described("separable weights", self.window)

    @property
    def cost(self) -> int:
        return sum(self.window.shape)

    @property
    def is_separable(self) -> bool:
        return not self.tables

    def sweeps(self, window: tuple[int, ...], channels: Sequence[int] = (0,)) -> Sweeps:
        down, across = (self._weights(i, (1, self.window.shape[i], 1), i) for i in range(2))
        return Sweeps(across, down)

    def _weights(self, index: int, shape: tuple[int, ...], table: int) -> Weights:
        if self.tables:
            return Weights.in_table(table, self.dtype, np.ones(shape, bool))
        return Weights.of(self.lines[index], shape)

    def total_weight(self) -> NDArray[Any]:
        return apply(np.array, apply(_product, self.lines), self.dtype)

    def _line(self, axis: int) -> NDArray[Any]:
        return self.lines[self.window.axes.index(axis)]

    def over(self, window: Window) -> Self:
        if not self.tables:
            return replace(self, window=window, lines=tuple(map(self._line, window.axes)))
        tables = [self.tables[self.window.axes.index(axis)] for axis in window.axes]
        return replace(
            self, inputs=(self.inputs[0], *tables), window=window, table_count=len(tables)
        )

    def is_idle(self, axis: int) -> bool:
        return super().is_idle(axis) and not self.tables and decide(_is_one, self._line(axis))

    def split(self, planner: Legalizer) -> Node:
        if self._fits_one_pass(planner):
            return self
        image, (first, *others), tables = self.inputs[0], self.window.axes, self.tables[:1]
        fill, window = self.fill, self.window.along([first])
        if others:
            image = self.over(self.window.along(others)).legalized(planner)
            for earlier in reversed(self.lines[1:]):
                fill = decide(borders.correlated, fill, earlier) if fill else 0
        common = self.shape, self.dtype, (image, *tables), window, fill
        return Correlate(*common, self._weights(0, window.shape, 0), table_count=len(tables))

    def _fits_one_pass(self, planner: Legalizer) -> bool:
        axes, shape, limits = self.window.axes, self.window.shape, planner.limits
        if len(axes) != 2 or "separate passes" in planner.tuning.methods:
            return False
        channels = planner.channels(self)
        if not limits.group_threads:
            return fits_ring(shape, self.shape[axes[0]], channels, self.dtype)
        from vicinal._kernels.correlation import gpu_separable, gpu_strips

        if gpu_separable.tiling_for(shape, channels, self.dtype, limits):
            return True
        if self.tables or not all(self.shape):
            return False
        height, width = self.shape[axes[0]], self.shape[axes[1]] * channels
        planes = math.prod(n for axis, n in enumerate(self.shape) if axis not in axes) // channels
        return gpu_strips.suits(shape, channels, self.dtype, (planes, height, width), planner)


def _column_sums(taps: NDArray[Any], period: int, shape: Sequence[int]) -> NDArray[Any]:
    rows = np.concatenate([np.zeros(period, taps.dtype), taps.ravel()]).reshape(-1, period)
    with np.errstate(over="ignore"):
        sums: NDArray[Any] = np.add.accumulate(rows, dtype=taps.dtype)[-1].reshape(shape)
    return sums


def _product(lines: Sequence[NDArray[Any]]) -> float:
    return functools.reduce(borders.correlated, reversed(lines), 1.0)


def _is_one(line: NDArray[Any]) -> bool:
    return bool(line.item() == 1)
