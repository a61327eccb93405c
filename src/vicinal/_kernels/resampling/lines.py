"""The taps of a resize along one axis, as a table with a row for each output."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import F64, I32, I64, Type
from vicinal._ir.regions import Border, extend
from vicinal._kernels.resampling.interpolants import AREA, NEAREST, Interpolant, prefilter
from vicinal._records import frozen

GRAIN = {4: 2.0**-22, 8: 2.0**-50}  # of a weight, by its bytes: sums of such multiples are exact


class LineTaps(NamedTuple):
    """The taps of some outputs, which are consecutive pixels."""

    spans: NDArray[np.int32]  # for each output, its first pixel and its count
    weights: NDArray[Any]  # a row for each output

    @property
    def reach(self) -> tuple[int, int]:
        """The first pixel that any output reads, and the one after the last."""
        return int(self.spans[:, 0].min()), int(np.add(*self.spans.T).max())

    def reaches(self, count: int) -> NDArray[np.int32]:
        """Return the first pixel and the length that each group of so many outputs reads."""
        groups = np.arange(0, len(self.spans), count)
        firsts = np.minimum.reduceat(self.spans[:, 0], groups)
        return np.column_stack(
            [firsts, np.maximum.reduceat(np.add(*self.spans.T), groups) - firsts]
        )


@frozen
class Line:
    """A new grid along one axis. Output i lies at start + i·step, or else spans the same extent."""

    count: int
    interpolant: Interpolant
    antialias: bool = True  # a shrink widens the interpolant
    border: Border | None = None  # None leaves out the taps that lie past the edge
    placing: tuple[float, float] | None = None  # its start and its step
    transposes: int | None = None  # it is the adjoint of a line that has so many outputs

    @property
    def is_cardinal(self) -> bool:
        """Whether a spline's prefilter is part of its taps."""
        return self.interpolant.kind == "spline"

    def step(self, length: int) -> float:
        return abs(self.placing[1]) if self.placing else length / max(self.count, 1)

    def most_taps(self, length: int) -> int:
        """Return a bound on the taps of an output."""
        if self.transposes is not None:
            forward = replace(self, count=self.transposes, transposes=None)
            return int((forward.most_taps(self.count) + 1) / forward.step(self.count)) + 2
        return min(int(2 * self._radius(length, F64)) + 1, length)

    def _width(self, length: int) -> float:
        return max(self.step(length), 1) if self.antialias and self.interpolant.side > 1 else 1

    def _radius(self, length: int, type: Type) -> float:
        if self.interpolant == AREA:
            return (self.step(length) + 1) / 2
        more = len(prefilter(self.interpolant, GRAIN[type.itemsize])) - 1 if self.is_cardinal else 0
        return (self.interpolant.side + more) / 2 * self._width(length)

    def _weighed(
        self, distances: NDArray[np.float64], length: int, type: Type
    ) -> NDArray[np.float64]:
        if self.interpolant == AREA:
            half = self.step(length) / 2
            return np.clip(distances + 0.5, -half, half) - np.clip(distances - 0.5, -half, half)
        distances = distances / self._width(length)
        if not self.is_cardinal:
            return self.interpolant.at(distances)
        taps = np.pad(prefilter(self.interpolant, GRAIN[type.itemsize]), self.interpolant.side)
        nearest, total = np.floor(distances).astype(int), np.zeros(distances.shape)
        for knots in (nearest + k - self.interpolant.before for k in range(self.interpolant.side)):
            total += taps.take(knots + len(taps) // 2, mode="clip") * self.interpolant.at(
                distances - knots
            )
        return total

    def taps(self, length: int, type: Type, start: int, stop: int) -> LineTaps:
        """Return the taps of some outputs, in an input of this length."""
        if self.transposes is not None:
            forward = replace(self, count=self.transposes, transposes=None)
            return _transposed(taps_of(forward, self.count, type, 0, length), start, stop)
        outputs = np.arange(start, stop)
        if self.placing:
            centres = (self.placing[0] + self.placing[1] * outputs).clip(-0.5, length - 0.5)
        else:
            centres = (2 * outputs + 1) * length / (2 * self.count) - 0.5
        if self.interpolant == NEAREST:
            pixels = np.minimum(np.floor(centres + 0.5), length - 1).astype(I32)
            return LineTaps(
                np.column_stack([pixels, np.ones_like(pixels)]), np.ones((len(pixels), 1), type)
            )
        radius = self._radius(length, type)
        places = np.ceil(centres - radius).astype(I64)[:, None] + np.arange(int(2 * radius) + 1)
        weights = self._weighed(places - centres[:, None], length, type)
        if self.border is None:
            return _trimmed(places[:, 0], weights * ((places >= 0) & (places < length)), type)
        pixels = extend(self.border, places, length)
        firsts, width = pixels.min(axis=1), places.shape[1]
        cells = pixels + (np.arange(len(pixels)) * width - firsts)[:, None]
        folded = np.bincount(cells.ravel(), weights.ravel(), weights.size)
        return _trimmed(firsts, folded.reshape(weights.shape), type)


taps_of = functools.lru_cache(maxsize=16)(Line.taps)


def _trimmed(firsts: NDArray[Any], weights: NDArray[Any], type: Type) -> LineTaps:
    """Return taps whose weights add up to exactly 1, without the zeros at their ends."""
    grain, running = GRAIN[type.itemsize], weights.cumsum(axis=1)
    running = np.rint(running / (running[:, -1:] * grain)) * grain
    running[:, 1:] -= running[:, :-1].copy()
    is_used = running != 0
    skipped = is_used.argmax(axis=1)
    counts = running.shape[1] - is_used[:, ::-1].argmax(axis=1) - skipped
    cells = np.minimum(skipped[:, None] + np.arange(counts.max()), running.shape[1] - 1)
    kept = running[np.arange(len(cells))[:, None], cells]
    return LineTaps(np.column_stack([firsts + skipped, counts]).astype(I32), kept.astype(type))


def _transposed(taps: LineTaps, start: int, stop: int) -> LineTaps:
    """Return, for each of some pixels, the outputs that read it."""
    outputs, cells = np.nonzero(np.arange(taps.weights.shape[1]) < taps.spans[:, 1:])
    pixels = taps.spans[outputs, 0] + cells - start
    is_wanted = (pixels >= 0) & (pixels < stop - start)
    outputs, cells, pixels = outputs[is_wanted], cells[is_wanted], pixels[is_wanted]
    firsts, stops = np.full(stop - start, len(taps.spans) - 1), np.zeros(stop - start, I64)
    np.minimum.at(firsts, pixels, outputs)
    np.maximum.at(stops, pixels, outputs + 1)
    counts = np.maximum(stops - firsts, 0)
    firsts = np.minimum.accumulate(firsts[::-1])[::-1] * (counts == 0) + firsts * (counts > 0)
    weights = np.zeros((len(firsts), max(counts.max(), 1)), taps.weights.dtype)
    weights[pixels, outputs - firsts[pixels]] = taps.weights[outputs, cells]
    return LineTaps(np.column_stack([firsts, counts]).astype(I32), weights)
