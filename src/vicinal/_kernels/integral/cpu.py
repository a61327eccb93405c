"""Summed-area tables on the CPU.

A first launch sums the columns of each band of rows. Then each band starts from the bands above
it, adds its rows to those column totals one by one, and scans the totals across.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from vicinal._compiler.ir import I64, Type
from vicinal._compiler.language import (
    Value,
    Variable,
    buffer,
    constant,
    fence,
    loop,
    otherwise,
    parameter,
    scratch,
    shuffle,
    when,
)
from vicinal._devices import Limits
from vicinal._kernels.cpu.strip import Strip
from vicinal._kernels.cpu.tasks import StripTasks, is_streamed
from vicinal._kernels.job import Fusion, Job, Launch, Workspace, ceil_div, round_up
from vicinal._records import frozen


def _staged(fusion: Fusion, type: Type) -> Type:
    """Pixels are widened only as they are added, so that a row of them takes less of the cache."""
    return type if fusion.prologue or fusion.source.itemsize > type.itemsize else fusion.source


@frozen
class CpuBandTotalsKernel:
    fusion: Fusion
    type: Type
    lanes: int
    threads = 1

    @property
    def name(self) -> str:
        return f"band_totals_{self.fusion.label}"

    def write(self) -> None:
        lanes, staged = self.lanes, _staged(self.fusion, self.type)
        strip = Strip(self.fusion, staged, lanes, parameter("first_task", I64))
        band = strip.plane * parameter("bands", I64) + strip.band
        totals = buffer("band_totals", self.type, writable=True)
        totals, line = totals + band * parameter("pitch", I64) + strip.left, scratch(staged)
        for x in loop(0, strip.width, lanes):
            totals[x] = constant(0, self.type, lanes)
        for row in loop(0, strip.height, name="row"):
            strip.stage(row, line, strip.width)
            for x in loop(0, strip.width, lanes):
                totals[x] = (totals + x).load(lanes) + (line + x).load(lanes).cast(self.type)


@frozen
class CpuIntegralKernel:
    fusion: Fusion
    type: Type
    lanes: int
    down: bool
    channels: int  # or 0, not to sum across
    streaming: bool
    threads = 1

    @property
    def name(self) -> str:
        return f"integral_{self.fusion.label}"

    def write(self) -> None:
        lanes, staged = self.lanes, _staged(self.fusion, self.type)
        strip = Strip(self.fusion, staged, lanes, parameter("first_task", I64))
        pitch, zero = parameter("pitch", I64), constant(0, self.type, lanes)
        totals = scratch(self.type) + lanes
        line = scratch(staged, (pitch + 3 * lanes) * self.type.itemsize)
        pair = scratch(self.type, (2 * pitch + 5 * lanes) * self.type.itemsize)
        totals[-lanes], line[-lanes] = zero, constant(0, staged, lanes)
        bands_above = strip.plane * (parameter("bands", I64) - 1)
        above = buffer("band_totals", self.type) + bands_above * pitch
        for x in loop(0, strip.width, lanes) if self.down else ():
            total = Variable("total", zero)
            for band in loop(0, strip.band, name="band"):
                total.value += (above + band * pitch + x).load(lanes)
            totals[x] = total.value

        alignment = self.streaming * lanes * self.fusion.target.itemsize
        # A stream's stores are aligned. Floats are scanned first and shifted after, or their
        # rounding would follow the result's address. Integers spare the shift by starting early.
        is_shifted = self.streaming and self.type.kind == "f" and self.channels > 0
        first_row, first_column = parameter("first_row", I64), parameter("first_column", I64)
        for row in loop(0, strip.height, name="row"):
            strip.stage(row, line, strip.width)
            target = strip.target(row - first_row, self.type)
            carry, previous = Variable("carry", zero), Variable("previous", zero)
            skew = target.misalignment(-first_column, lanes) if self.streaming else 0
            lead, lag = (0, skew) if is_shifted else (skew, 0)
            for x in loop(-lead, strip.width + lag, lanes):
                sums = (line + x).load(lanes).cast(self.type)
                if not self.streaming:
                    target.prefetch(x, lanes)
                if self.down:
                    totals[x] = sums = (totals + x).load(lanes) + sums
                if self.channels:
                    own = self._scan(sums)
                    sums = own + carry.value
                    carry.value = self._next_carry(carry.value, own)
                if is_shifted:
                    pair[0], pair[lanes], previous.value = previous.value, sums, sums
                    x, sums = x - lag, (pair + (lanes - lag)).load(lanes)
                with when(strip.top + row >= first_row):
                    with when((x >= first_column) & (x + lanes <= strip.width)):
                        target.store(x - first_column, sums, streaming=alignment)
                    with otherwise():
                        wanted = strip.first(strip.width - x) ^ strip.first(first_column - x)
                        target.store(x - first_column, sums, wanted)
        if self.streaming:
            fence()

    def _next_carry(self, carry: Value, sums: Value) -> Value:
        """Each channel's total so far, in the lanes where the next vector has that channel."""
        last_pixel = [self.lanes - self.channels + i % self.channels for i in range(self.lanes)]
        if self.lanes % self.channels:
            carry = shuffle(carry, carry, last_pixel)
        return carry + shuffle(sums, sums, last_pixel)  # no carry waits for the shuffle of a sum

    def _scan(self, vector: Value) -> Value:
        """Running sums along a vector, of each channel by itself (Sklansky 1960).

        Its first steps stay within 128 bits, where x86 shuffles fastest.
        """
        # LLVM shifts a float +0 in by `vexpand`, which on AMD waits for its register's old value.
        zero = constant(-0.0 if self.type.kind == "f" else 0, self.type, self.lanes)
        pixels, channels = np.divmod(np.arange(self.lanes), self.channels)
        for span in (1 << power for power in range(int(pixels[-1]).bit_length())):
            before = (pixels // span * span - 1) * self.channels + channels
            picks = np.where(pixels & span, before, np.arange(self.lanes) + self.lanes)
            vector += shuffle(vector, zero, picks.tolist())
        return vector


def integral(type: Type, job: Job, limits: Limits) -> list[Launch]:
    down, across = (skipped is not None for skipped in job.skipped)
    lanes = 2 * limits.vector_bytes // type.itemsize  # two registers share the loop's tests
    pitch = round_up(job.width, lanes)
    bands = min(
        ceil_div(limits.cores, job.planes), ceil_div(job.height * job.width, job.tuning.least_band)
    )
    bands *= ceil_div(job.height * job.width, bands * job.tuning.largest_band)
    whole = StripTasks(job, job.width, ceil_div(job.height, bands))
    above = whole.grid[1] - 1 if down else 0
    band_totals = Workspace("band totals", job.planes * above * pitch * type.itemsize)
    shared = {
        "band_totals": band_totals,
        "pitch": pitch,
        "first_row": job.skipped[0] or 0,
        "first_column": (job.skipped[1] or 0) * job.channels,
    }
    channels = job.channels * across
    streaming = is_streamed(job, limits, lanes, 1)
    kernel = CpuIntegralKernel(job.fusion, type, lanes, down, channels, streaming)
    scratch_bytes = (2 * pitch + 7 * lanes) * type.itemsize

    def in_turns(
        kernel: CpuBandTotalsKernel | CpuIntegralKernel, strips: StripTasks
    ) -> list[Launch]:
        tasks, arguments = math.prod(strips.grid), strips.arguments() | shared
        most = limits.cores * max(job.tuning.largest_band // (strips.width * strips.height), 1)
        starts = [0] if tasks <= most else range(0, tasks, most)
        return [
            Launch(
                kernel, (min(most, tasks - i), 1, 1), arguments | {"first_task": i}, scratch_bytes
            )
            for i in starts
        ]

    *launches, last = in_turns(kernel, whole)
    if above:
        width = round_up(ceil_div(job.width, ceil_div(limits.cores, above)), 4 * lanes)
        parts = StripTasks(replace(job, height=above * whole.height), width, whole.height)
        launches[:0] = in_turns(CpuBandTotalsKernel(job.fusion, type, lanes), parts)
    return [*launches, last._replace(spent=[band_totals])]
