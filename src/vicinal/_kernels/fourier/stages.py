"""The passes over pairs of blocks, each in place and in registers.

Threads or lanes lie side by side along a chunk, so that every access is a whole vector. Only the
last stage runs along the chunk itself. It multiplies by the spectrum, and is its own way back.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._compiler.language import Pointer, Value, buffer, loop
from vicinal._kernels.cpu.vectors import transposed
from vicinal._kernels.fourier.blocks import CHUNK, FftBlocks, radices
from vicinal._kernels.fourier.butterflies import Complex, transform
from vicinal._kernels.job import Launch, Slot
from vicinal._kernels.parallel import Workers, array, divide, kernel


class FftStage(NamedTuple):
    """Transforms of `radix` points, each followed by its twiddle factor."""

    radix: int
    stride: int  # chunks between two of those points
    inner: int  # chunks that share their factors; 0 along a row, where each point has its own

    def twiddles(self, type: Type) -> NDArray[Any]:
        """The cosines and then the sines, for each point but the first."""
        count = self.stride // self.inner if self.inner else self.stride * CHUNK
        angles = np.outer(range(1, self.radix), range(count)) * (
            -2 * math.pi / (self.radix * count)
        )
        return np.stack([np.cos(angles), np.sin(angles)], 1).astype(type)

    def launch(
        self, workers: Workers, table: NDArray[Any], points: Slot, chunks: int, *, is_inverse: bool
    ) -> Launch:
        is_along_rows = not (self.inner or workers.threads)
        return _stage(workers, table.dtype, self.radix, is_inverse, is_along_rows).over(
            chunks // self.radix * (CHUNK if workers.threads else 1),
            self.radix * CHUNK * 4,
            points=points,
            twiddles=table,
            factors=table.shape[-1],
            stride=self.stride,
            sharers=self.inner * CHUNK or 1,
        )


def stages(blocks: FftBlocks) -> Iterator[FftStage]:
    """All but the last, in the forward order."""
    depth, height, width = blocks.lengths
    stride = blocks.points // CHUNK
    for length, inner in ((depth, height * width), (height, width), (width // CHUNK, 0)):
        for radix in radices(length, blocks.largest_radix):
            yield FftStage(radix, stride := stride // radix, inner // CHUNK)


def chunk_lanes(workers: Workers, type: Type) -> int:
    return 1 if workers.threads else workers.lanes(type)


def items_by_lane(workers: Workers) -> Iterator[tuple[Value, Value]]:
    """A GPU has a thread for each point of a chunk. A CPU starts at the first."""
    for item in workers.items():
        yield divide(item, CHUNK) if workers.threads else (item, workers.number(0))


@kernel
def _stage(workers: Workers, type: Type, radix: int, is_inverse: bool, is_along_rows: bool) -> None:
    stride, factors, lanes = (
        workers.size("stride"),
        workers.size("factors"),
        chunk_lanes(workers, type),
    )
    for item, first in items_by_lane(workers):
        group, offset = divide(item, stride)
        start = array("points", type, writable=True) + (group * radix * stride + offset) * (
            2 * CHUNK
        )
        for x in loop(first, CHUNK, lanes) if 1 < lanes < CHUNK else [first]:
            index = offset * CHUNK + x
            twiddles = buffer("twiddles", type) + (
                index if is_along_rows else divide(index, workers.size("sharers"))[0]
            )

            def twiddled(points: Sequence[Complex], twiddles: Pointer = twiddles) -> list[Complex]:
                parts = ((twiddles + i * factors) for i in range(2 * radix - 2))
                own = [part.load(lanes if is_along_rows else 1) for part in parts]
                return [points[0], *map(Complex.times, points[1:], own[::2], own[1::2])]

            places = [start + x + j * (2 * CHUNK) * stride for j in range(radix)]
            parts = [(p + CHUNK, p) if is_inverse else (p, p + CHUNK) for p in places]
            points = [Complex(real.load(lanes), imag.load(lanes)) for real, imag in parts]
            results = transform(twiddled(points)) if is_inverse else twiddled(transform(points))
            for own, result in zip(parts, results, strict=True):
                for place, value in zip(own, result, strict=True):
                    place.store(value)


def _load_chunks(start: Pointer, lanes: int) -> list[Complex]:
    """Each point of so many chunks, with a chunk in each lane."""
    values = list[Value]() if lanes > 1 else start.load_packed(2 * CHUNK)
    for x in range(0, 2 * CHUNK, lanes) if lanes > 1 else ():
        values += transposed([(start + (i * 2 * CHUNK + x)).load(lanes) for i in range(lanes)])
    return [*map(Complex, values[:CHUNK], values[CHUNK:])]


def _store_chunks(start: Pointer, points: Sequence[Complex]) -> None:
    values = [point.real for point in points] + [point.imag for point in points]
    if (lanes := values[0].lanes) == 1:
        start.store_packed(values)
        return
    for x in range(0, 2 * CHUNK, lanes):
        for i, row in enumerate(transposed(values[x : x + lanes])):
            start[i * 2 * CHUNK + x] = row


@kernel
def last_stage(workers: Workers, type: Type, is_of_weights: bool) -> None:
    """Run the last stage of a transform.

    Of weights it notes the spectrum, with each frequency of some chunks side by side.
    """
    lanes, chunks = chunk_lanes(workers, type), workers.size("chunks")
    side_by_side = chunks if workers.threads else lanes
    for item in workers.items():
        pair, chunk = divide(item * lanes, chunks)
        own = (
            pair
            if is_of_weights
            else divide(pair + workers.size("skipped"), workers.size("sharers"))[0]
        )
        spectrum = array("spectra", type, writable=is_of_weights) + own * (2 * CHUNK) * chunks
        spectrum += chunk if workers.threads else chunk * (2 * CHUNK)
        start = array("points", type, writable=True) + item * (lanes * 2 * CHUNK)
        points, products = transform(_load_chunks(start, lanes)), []
        for k, point in enumerate(points):
            real, imag = (spectrum + (2 * k + part) * side_by_side for part in (0, 1))
            if is_of_weights:
                real.store(point.real)
                imag.store(-point.imag)  # the conjugate makes it a correlation
            else:
                products.append(point.times(real.load(lanes), imag.load(lanes)).swapped())
        if products:
            _store_chunks(start, [each.swapped() for each in transform(products)])
