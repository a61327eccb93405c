"""The node of a correlation by FFT, and its launches."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from vicinal._compiler.ir import U32
from vicinal._devices import Limits
from vicinal._ir.tracing import apply, static
from vicinal._kernels.correlation.node import Correlate
from vicinal._kernels.correlation.taps import Weights
from vicinal._kernels.fourier import pixels
from vicinal._kernels.fourier.blocks import CHUNK, FftBlocks
from vicinal._kernels.fourier.stages import chunk_lanes, last_stage, stages
from vicinal._kernels.job import Job, Launch, Planes, Slot, even_share
from vicinal._kernels.parallel import LoopKernel, Workers, fill, workspace
from vicinal._kernels.stencil import described

_COST = 150  # of an output, in the multiply-adds of a direct sum
_RADIX, _GPU_RADIX = 16, 12  # the largest; past 12, a GPU gains only on a volume
_PAYS_FROM = 250, 1200  # weights: on a CPU, and on a GPU


def would_pay(node: Correlate, limits: Limits) -> bool:
    """Whether an FFT is likely to be faster than a direct sum."""
    is_direct_sum = type(node) is Correlate and node.weights.operation == "sum"
    return is_direct_sum and node.weights.used.sum() >= _PAYS_FROM[bool(limits.group_threads)]


def _largest_radix(limits: Limits, ndim: int) -> int:
    if limits.group_threads:
        return _GPU_RADIX if ndim < 3 else _RADIX
    return min(_RADIX, limits.vector_registers // 2)  # more complex points would spill


class FourierCorrelate(Correlate):
    """A correlation by FFT, which differs only in rounding. Each channel is an image."""

    most_channels = 2**62

    @property
    def title(self) -> str:
        return described("weights by FFT", self.window)

    @property
    def cost(self) -> int:
        return _COST

    def can_share_pass(self, channels: int, limits: Limits) -> bool:
        return False

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        weights = self.sweeps(job.window, job.weighted).weights
        each = _Transforms(job, weights, len(self.window.axes), limits).launches()
        return [launch._replace(method="fft") for launch in each]


class _Transforms:
    """A job's pairs of blocks go through all the passes a few at a time, to stay in a cache."""

    def __init__(self, job: Job, weights: Weights, ndim: int, limits: Limits) -> None:
        self._job, self._type, tuning = job, weights.values.dtype, job.tuning
        sides = static((job.planes, job.height, job.width // job.channels))
        batch, outputs = sides[: 3 - ndim], (1, 1, *sides[3 - ndim :])[-3:]
        self._images = math.prod(batch) * job.channels
        self._varies = weights.period > 1 or (ndim < 3 and any(t.stride for t in job.tables))
        room = (
            tuning.gpu_tile_bytes // 2
            if limits.group_threads
            else tuning.tile_bytes * limits.cores // 2
        )
        room = max(min(room, limits.largest_buffer // 4) // (2 * self._type.itemsize), 1)
        self._blocks = blocks = FftBlocks.choose(
            outputs,
            job.window,
            1 if self._varies else self._images,
            _largest_radix(limits, ndim),
            chunk_lanes(Workers.of(limits, tuning, 0), self._type),
            room,
        )
        self._at_once = even_share(self._images * blocks.pairs, max(room // blocks.points, 1))
        self._workers = Workers.of(limits, tuning, 4 * self._at_once * blocks.points)
        self._stages = {stage: stage.twiddles(self._type) for stage in stages(blocks)}
        scale = 2.0 ** -(blocks.points - 1).bit_length()  # so that no sum of pixels overflows
        self._arguments: dict[str, Any] = job.arguments() | blocks.arguments()
        self._arguments |= {"scale": scale, "gain": 1 / (scale * blocks.points)}
        self._arguments |= {"signals": sides[1] if ndim == 1 else 1, "period": weights.period}
        if not job.tables:
            self._arguments |= Planes(apply(np.ravel, weights.values), 0, 0, 0).arguments("table0")

    def launches(self) -> Iterator[Launch]:
        blocks, total, known = self._blocks, self._images * self._blocks.pairs, range(0)
        most = min(self._at_once, self._at_once // blocks.pairs + 2) if self._varies else 1
        points = workspace("points", self._type, self._at_once * 2 * blocks.points)
        spectra = workspace("spectra", self._type, most * 2 * blocks.points)
        marks = workspace("marks", U32, mark_count := self._at_once * 2 * (1 + 2 * blocks.rows))
        for first in range(0, total, self._at_once):
            count = min(self._at_once, total - first)
            images = range(first // blocks.pairs, (first + count - 1) // blocks.pairs + 1)
            if (images := images if self._varies else range(1)) != known:
                loading = pixels.load_weights(self._workers, self._type)
                yield self._over(
                    loading, len(images) * blocks.rows, points=points, first_image=images[0]
                )
                yield from self._passes(points, spectra, len(known := images), None)
            own = {"points": points, "marks": marks, "first_pair": first}
            structure = self._workers, self._job.fusion, self._type
            yield fill(self._workers, marks, U32, mark_count)
            yield self._over(pixels.load_pixels(*structure), 2 * count * blocks.rows, **own)
            yield from self._passes(points, spectra, count, first % blocks.pairs)
            rows = 2 * count * math.prod(blocks.steps[:2])
            yield self._over(pixels.store_results(*structure), rows, **own)._replace(
                spent=(points, spectra, marks) if first + count == total else ()
            )

    def _over(self, kernel: LoopKernel, rows: int, **arguments: Any) -> Launch:
        items = rows * (CHUNK if self._workers.threads else 1)
        launch = kernel.over(items, self._blocks.lengths[2], **arguments)
        return launch._replace(arguments=self._arguments | launch.arguments)

    def _passes(
        self, points: Slot, spectra: Slot, count: int, skipped: int | None
    ) -> Iterator[Launch]:
        """Weights go forward. Pixels, which start so many pairs into an image, come back too."""
        workers, chunks = self._workers, self._blocks.points // CHUNK
        for stage, table in self._stages.items():
            yield stage.launch(workers, table, points, count * chunks, is_inverse=False)
        lanes = chunk_lanes(workers, self._type)
        yield last_stage(workers, self._type, skipped is None).over(
            count * chunks // lanes,
            8 * CHUNK * lanes,
            points=points,
            spectra=spectra,
            chunks=chunks,
            skipped=skipped or 0,
            sharers=self._blocks.pairs if self._varies else count + self._blocks.pairs,
        )
        for stage, table in reversed(self._stages.items()) if skipped is not None else ():
            yield stage.launch(workers, table, points, count * chunks, is_inverse=True)
