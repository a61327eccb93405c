"""Correlation on the CPU: a block of rows by vectors in registers, over a ring of input rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import I64
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    buffer,
    constant,
    loop,
    parameter,
    scratch,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.cpu.strip import SPILL_BYTES, Strip, Strips, row_pitch
from vicinal._kernels.job import Job, Launch, Ports
from vicinal._kernels.taps import RegisterBlock, Taps


@dataclass(frozen=True)
class CorrelateKernel:
    ports: Ports
    taps: Taps
    lanes: int
    rows: int
    vectors: int
    in_step: bool  # every vector starts on the same channel
    threads = 1

    @property
    def name(self) -> str:
        return f"correlate_{self.ports.label}"

    def write(self) -> None:
        strip = Strip(self.ports, self.taps.type, self.lanes)
        ring = scratch(self.taps.type, SPILL_BYTES)
        depth, reach = parameter("depth", I64), parameter("reach", I64)
        starts = buffer("row_starts", I64)  # the ring's rows twice over, so that no index wraps
        block = self.vectors * self.lanes
        staged = Variable("staged", constant(0, I64))

        for top in loop(0, strip.height, self.rows, name="top"):
            for row in loop(staged.value, top + depth, name="row"):
                line = ring + starts[row % depth]
                strip.stage(row, line, strip.width + reach)
                # The last block overhangs, and stale bits could be slow subnormals.
                for x in loop(strip.width + reach, strip.width + reach + block, self.lanes):
                    line[x] = constant(0, self.taps.type, self.lanes)
            staged.value = top + depth
            targets = [strip.target(top + i, self.taps.type) for i in range(self.rows)]
            for x in loop(0, strip.width, block, name="x"):
                totals = self._weigh(ring + x, starts + top % depth, strip.left + x)
                for i, vectors in enumerate(totals.rows()):
                    with when(top + i < strip.height):
                        strip.emit(targets[i], x, vectors)

    def _weigh(self, ring: Pointer, starts: Pointer, x: Value) -> RegisterBlock:
        def read(top: Value, column: Value, i: int) -> list[Value]:
            pixels = ring + column * parameter("channels", I64) + (starts + top)[i]
            return [(pixels + v * self.lanes).load(self.lanes) for v in range(self.vectors)]

        columns = [x + v * (0 if self.in_step else self.lanes) for v in range(self.vectors)]
        totals = RegisterBlock(self.taps, self.rows, columns, self.lanes)
        totals.add(0, parameter("segment_count", I64), read)
        return totals


def correlate(job: Job, weights: NDArray[Any], limits: Limits) -> list[Launch]:
    taps = Taps.of(weights)
    height, width, period = weights.shape
    lanes = limits.vector_bytes // taps.type.itemsize
    in_step = lanes % period == 0
    # Registers hold rows × vectors totals, a row of pixels, and a weight for each row; where
    # channels are out of step, a weight for each total.
    vectors = limits.vector_registers // 8 if in_step else limits.vector_registers // 16
    kernel = CorrelateKernel(job.ports, taps, lanes, 4, vectors, in_step)

    block, depth, reach = vectors * lanes, height + kernel.rows - 1, (width - 1) * job.channels
    strips = Strips.choose(job, limits, taps.type, block, depth, height * width)
    pitch = row_pitch(strips.width + reach + block, taps.type)
    segments = taps.segments(weights)
    arguments = strips.arguments() | taps.arguments(weights, segments, lanes)
    arguments |= {
        "depth": depth,
        "reach": reach,
        "row_starts": np.arange(2 * depth, dtype=np.int64) % depth * pitch,
        "segment_count": len(segments),
    }
    return [
        Launch(kernel, strips.grid, arguments, SPILL_BYTES + depth * pitch * taps.type.itemsize)
    ]
