"""Taps that are compiled into a GPU's kernel, with their weights as its parameters.

A line grows to one of a few lengths, so that a sweep over sigmas shares kernels.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.language import Value, group_id, parameters, select
from vicinal._ir.tracing import apply
from vicinal._kernels.access import table
from vicinal._kernels.correlation.taps import TapArithmetic, Weights
from vicinal._kernels.gpu.direct import Image
from vicinal._kernels.job import round_up
from vicinal._records import frozen

LONGEST_UNPADDED = 5
_SPARE_TAPS = 4  # at each end of a line, which are skipped if their weights are zero


@frozen
class UnrolledTaps:
    """Sets of taps, each applied to the result of the last."""

    arithmetic: TapArithmetic
    passes: tuple[tuple[tuple[int, ...], ...], ...]  # layers, columns and rows
    spare: tuple[int, ...]  # taps at each end of each set whose weights may be zero
    name: str  # of its weights
    tables: tuple[tuple[int, tuple[int, ...]], ...]  # if each set is in one: that, and its sides

    @classmethod
    def of(cls, passes: Sequence[Weights], name: str) -> tuple[UnrolledTaps, dict[str, Any]]:
        cells = (np.argwhere(weights.used.transpose(0, 2, 1)).tolist() for weights in passes)
        arguments = {f"{name}{stage}": weights.in_order() for stage, weights in enumerate(passes)}
        spare = tuple(w.used.size if w.masked else _SPARE_TAPS * _is_padded(w) for w in passes)
        tables = tuple((w.table, w.used.shape) for w in passes if w.table is not None)
        taps = tuple(tuple(map(tuple, each)) for each in cells)
        return cls(passes[0].arithmetic, taps, spare, name, tables), arguments

    def __call__(self, layers: Sequence[Image], channels: int) -> Image:
        for stage in range(len(self.passes)):
            layers = [self._correlated(stage, layers, channels)]
        return layers[0]

    def adder(self, stage: int = 0) -> Callable[[Value, int, Value], Value]:
        """What adds a tap to a total, given the tap's place in the order and its pixel."""
        weights = self._weights(stage)

        def add(total: Value, index: int, pixel: Value) -> Value:
            more = self.arithmetic.add(total, weights[index], pixel)
            is_spare = min(index, len(weights) - 1 - index) < self.spare[stage]
            return select(weights[index].differs(0), more, total) if is_spare else more

        return add

    def _weights(self, stage: int) -> list[Value]:
        taps, type = self.passes[stage], self.arithmetic.type
        if not self.tables:
            return parameters(f"{self.name}{stage}", type, len(taps))
        index, (_, height, width) = self.tables[stage]
        return [table(index, type, group_id(2))[(z * height + y) * width + x] for z, x, y in taps]

    def _correlated(self, stage: int, layers: Sequence[Image], channels: int) -> Image:
        add = self.adder(stage)

        def total(y: int, x: int) -> Value:
            result = self.arithmetic.start()
            for index, (z, dx, dy) in enumerate(self.passes[stage]):
                result = add(result, index, layers[z](y + dy, x + dx * channels))
            return self.arithmetic.finish(result)

        return total


def _is_padded(weights: Weights) -> bool:
    is_line = weights.used.size in weights.used.shape[1:]
    is_plain = weights.operation == "sum" and weights.table is None and weights.period == 1
    return is_line and is_plain and weights.used.size > LONGEST_UNPADDED


def padded_length(length: int) -> int:
    return round_up(length - 1, 2 * _SPARE_TAPS) + 1


def spare_taps(weights: Weights) -> list[tuple[int, int]]:
    """Return the idle taps before and after the weights, along each axis."""
    counts = ((padded_length(side) - side) * _is_padded(weights) for side in weights.used.shape)
    return [(count // 2, count - count // 2) for count in counts]


def padded(weights: Weights) -> Weights:
    """Between its spare taps, whose weights are zero."""
    if not any(map(any, ends := spare_taps(weights))):
        return weights
    values = apply(_between_zeros, weights.values, *max(ends, key=sum))
    return Weights(values, np.pad(weights.used, ends, constant_values=True))


def _between_zeros(line: NDArray[Any], before: int, after: int) -> NDArray[Any]:
    padded = np.zeros(before + line.size + after, line.dtype)
    padded[before : before + line.size] = line.ravel()
    return padded
