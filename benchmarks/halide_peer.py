"""Halide's plain algorithms for small windows, scheduled by Adams et al.'s autoscheduler (2019)."""

import functools
import importlib
import importlib.metadata
import operator
import os
from pathlib import Path

import numpy as np
from libraries import THREADS, Library, as_numbers

from vicinal._kernels.rank.networks import merge_exchange

_LONGEST, _LARGEST_DENSE, _LARGEST_MEDIAN = 17, 7, 5


class Halide(Library):
    name = "Halide"

    def __init__(self):
        os.environ["HL_NUM_THREADS"] = str(THREADS)
        self.hl = hl = importlib.import_module("halide")
        self.version, self._x, self._y = importlib.metadata.version("halide"), hl.Var(), hl.Var()
        hl.load_plugin(str(next(Path(hl.__file__).parent.glob("lib*/libautoschedule_adams2019.*"))))

    def prepare(self, row, image):
        most = {"correlate": _LARGEST_DENSE, "median": _LARGEST_MEDIAN}.get(row.filter, _LONGEST)
        if image.ndim != 2 or row.filter == "integral" or row.side > most or not row.is_square:
            return None
        hl, out = self.hl, np.zeros_like(image := as_numbers(image))
        source, target = hl.Buffer(image), hl.Buffer(out)
        value = getattr(self, row.filter)(row, hl.BoundaryConditions.repeat_edge(source))
        if source.type().is_uint() and value.type().is_float():
            value += 0.5
        result = self._stage(hl.cast(source.type(), value))
        result.set_estimates([hl.Range(0, side) for side in image.shape[::-1]])
        pipeline, machine = hl.Pipeline(result), hl.get_jit_target_from_environment()
        scheduler = hl.AutoschedulerParams("Adams2019", {"parallelism": str(THREADS)})
        pipeline.apply_autoscheduler(machine, scheduler)
        compiled = pipeline.compile_to_callable([], machine)
        return lambda _=image: compiled(target) or out

    def _stage(self, value):
        (stage := self.hl.Func())[self._x, self._y] = value
        return stage

    def _separable(self, row, source, combine):
        steps, x, y = range(-(row.side // 2), row.side // 2 + 1), self._x, self._y
        down = self._stage(combine([source[x, y + step] for step in steps]))
        return combine([down[x + step, y] for step in steps])

    def _cells(self, row, source):
        steps = (np.subtract(cell, row.side // 2).tolist() for cell in np.ndindex(row.window.shape))
        return [source[self._x + across, self._y + down] for down, across in steps]

    def _weighted(self, weights, values):
        hl = self.hl
        terms = (hl.f32(value) * hl.f32(float(w)) for w, value in zip(weights, values, strict=True))
        return functools.reduce(operator.add, terms)

    def correlate(self, row, source):
        return self._weighted(row.window.ravel(), self._cells(row, source))

    def gaussian(self, row, source):
        bell = np.exp(-0.5 * ((np.arange(row.side) - row.side // 2) / row.sigma) ** 2)
        return self._separable(row, source, functools.partial(self._weighted, bell / bell.sum()))

    def box_mean(self, row, source):
        type, count = source.type(), row.side**2
        wide = self._stage(
            self.hl.cast(
                type if type.is_float() else self.hl.UInt(2 * type.bits()), source[self._x, self._y]
            )
        )
        total = self._separable(row, wide, functools.partial(functools.reduce, operator.add))
        return (total + (0 if type.is_float() else count // 2)) / count

    def erode(self, row, source):
        return self._separable(row, source, functools.partial(functools.reduce, self.hl.min))

    def median(self, row, source):
        cells = self._cells(row, source)
        for a, b in merge_exchange(len(cells)):
            cells[a], cells[b] = self.hl.min(cells[a], cells[b]), self.hl.max(cells[a], cells[b])
        return cells[len(cells) // 2]
