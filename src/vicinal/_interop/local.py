"""Runs a job's stages in this process."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._devices import Device
from vicinal._interop.backend import Backend, JobOutline
from vicinal._interop.site import Site, falling_back
from vicinal._io import Writer
from vicinal._io.access import ReadAtOnce
from vicinal._ir.graph import Graph
from vicinal._ir.regions import Box, Shape
from vicinal._kernels.blocks.rule import Task
from vicinal._kernels.blocks.tables import Tabulation
from vicinal._kernels.stencil import by
from vicinal._runtime.blockwise import Blockwise
from vicinal._runtime.budget import spelt
from vicinal._runtime.in_process import ComputedInputs, InProcess
from vicinal._runtime.local_schedule import Schedule, by_shape, scheduled, streaming
from vicinal._runtime.specialise import choose
from vicinal._runtime.storage import RegionSink


class Local(Backend):
    def _setting(self, site: Site) -> tuple[Graph, list[Any], Device]:
        return self.graph, site.images, site.device or choose(self.graph)

    def write(self, writers: Sequence[Writer]) -> None:
        def work(site: Site) -> None:
            (graph, images, device), progress = self._setting(site), self.progress
            owners, sinks = zip(*((w, sink) for w in writers for sink in w.sinks), strict=True)
            with ExitStack() as drafts:
                with streaming(graph, images, sinks, device, self.budget, progress) as streams:
                    for stream, group in zip(streams, by_shape(graph.outputs), strict=True):
                        for writer in dict.fromkeys(owners[index] for index in group):
                            writer.begin(
                                drafts.enter_context(writer.drafting()), stream.blocks.sides
                            )
                        stream.run([sinks[index] for index in group], progress)
                for writer in writers:
                    writer.finish()

        falling_back(work, self.images, self.asked)

    @contextmanager
    def stored(self) -> Iterator[Sequence[Any]]:
        setting = *self._setting(Site.of(self.images, self.asked)), self.budget
        with scheduled(*setting, lambda s: s.stored(self.graph.outputs)) as (schedule, stores):
            schedule.run(stores, self.progress)
            yield stores

    def table(self, tabulation: Tabulation) -> NDArray[Any]:
        def plan(schedule: Schedule) -> Any:
            return schedule.blocks(self.graph.outputs, tabulation.memory, has_tables=True)

        def work(site: Site) -> NDArray[Any]:
            with scheduled(*self._setting(site), self.budget, plan) as (schedule, last):
                (graph, images), partition = last
                schedule.run(images, self.progress)
                inputs = ComputedInputs(graph, images, schedule.device, self.progress.advance)
                driver = InProcess(schedule.worker, schedule.storage)
                return np.asarray(tabulation.run(Task(driver, partition, inputs)))

        return falling_back(work, self.images, self.asked)

    def pixels_at(self, axes: Sequence[int], points: NDArray[np.int64]) -> ReadAtOnce:
        shape = (len(points), *(n for axis, n in enumerate(self.graph.shape) if axis not in axes))
        sift = functools.partial(self._sifted, axes, points, shape)
        return ReadAtOnce(shape, self.graph.outputs[0].dtype, sift)

    def _sifted(self, axes: Sequence[int], points: NDArray[np.int64], shape: Shape) -> Any:
        graph, images, device = self._setting(Site.of(self.images, self.asked))
        sieve = _Sieve(axes, points, kept := np.empty(shape, graph.outputs[0].dtype))
        with streaming(graph, images, [sieve], device, self.budget) as (stream,):
            stream.run([sieve])
        return kept

    def outline(self) -> JobOutline:
        site = Site.of(self.images, self.asked)
        whole = site.executable_for(self.program, self.budget)
        if not isinstance(whole, Blockwise) or not all(whole.graph.shape):
            return JobOutline(whole)
        setting = (graph := whole.graph), site.images, whole.summary.device, self.budget
        with scheduled(*setting, lambda s: s.streams(graph.outputs, whole.results)) as made:
            schedule, (stream,) = made
        stages, blocks = [stage.outline for stage in schedule.stages], stream.blocks
        line = f"blocks   {len(blocks)} of {by(blocks.sides)}, in {spelt(blocks.memory)}"
        return JobOutline(stream.largest_block_executable, stages, line)


class _Sieve(RegionSink):
    """Keeps of each block only the points that lie in it."""

    def __init__(self, axes: Sequence[int], points: NDArray[np.int64], kept: NDArray[Any]) -> None:
        self.dtype = kept.dtype
        self._axes, self._points, self._kept = axes, points, kept

    def write(self, box: Box, pixels: NDArray[Any]) -> None:
        places = self._points - [box[axis].start for axis in self._axes]
        inside = ((places >= 0) & (places < [len(box[axis]) for axis in self._axes])).all(axis=1)
        rest = (slice(s.start, s.stop) for axis, s in enumerate(box) if axis not in self._axes)
        pixels = np.moveaxis(pixels, self._axes, range(len(self._axes)))
        self._kept[inside, *rest] = pixels[*places[inside].T]
