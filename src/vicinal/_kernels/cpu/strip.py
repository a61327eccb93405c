"""The CPU's loop skeleton: how the rows of one task come in and go out."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from vicinal._compiler.ir import I32, I64, Type
from vicinal._compiler.language import (
    Index,
    Pointer,
    Value,
    Variable,
    clamp,
    constant,
    fence,
    loop,
    maximum,
    minimum,
    otherwise,
    parameter,
    scratch,
    select,
    shuffle,
    task_id,
    when,
)
from vicinal._devices.host import CACHE_LINE
from vicinal._kernels.access import JobSource, Layer, Results, Target, each_of
from vicinal._kernels.job import Fusion, ceil_div

SPILL_BYTES = 2048  # scratch starts with room for a row of each of two register blocks
_ROWS_AHEAD = 2


def row_pitch(elements: int, type: Type) -> int:
    """An odd number of cache lines, so that the rows of a ring spread over the cache's sets."""
    return (int(ceil_div(elements * type.itemsize, CACHE_LINE)) | 1) * CACHE_LINE // type.itemsize


def load_block(start: Pointer, vectors: int, lanes: int) -> list[Value]:
    return [(start + v * lanes).load(lanes) for v in range(vectors)]


class Strip:
    """One task's part of a job, inside the kernel."""

    def __init__(
        self,
        fusion: Fusion,
        cell: Type,
        lanes: int,
        first_task: Index = 0,
        *,
        streaming: bool = False,
    ) -> None:
        task = task_id() + first_task
        self._fusion, self._cell, self._lanes, self._streaming = fusion, cell, lanes, streaming
        strips, bands = parameter("strips", I64), parameter("bands", I64)
        self.band, self.plane = task // strips % bands, task // strips // bands
        self.left = task % strips * parameter("strip", I64)
        self.top = self.band * parameter("band", I64)
        right, width = self.left + parameter("strip", I64), parameter("width", I64)
        if streaming:  # strips meet between two cache lines, at least in their first row
            skew = self._skew(self.target(constant(0, I64), cell), constant(0, I64))
            self.left = maximum(self.left - skew, 0)
            right = select(right < width, maximum(right - skew, 0), width)
        self.width = minimum(right, width) - self.left
        self.height = minimum(parameter("band", I64), parameter("height", I64) - self.top)

    @staticmethod
    def _skew(target: Target, x: Value) -> Value:
        return target.misalignment(x, CACHE_LINE // target.row.type.itemsize)

    def first(self, count: Value) -> Value:
        """A mask of the first `count` lanes."""
        return constant(range(self._lanes), I32, self._lanes) < clamp(count, 0, self._lanes).cast(
            I32
        )

    def stage(
        self, row: Value, into: Pointer, count: Value, layer: Index = 0, part: int = 0
    ) -> None:
        """Load up to `count` positions of an input row. It may write a vector past them."""
        source = Layer(self._fusion.parts[part], self.plane + layer, self._cell)
        lanes = self._lanes
        y, outside = source.locate_row(self.top + row)
        with when(outside):
            for x in loop(0, count, lanes):
                into[x] = source.fill.splat(lanes)
        with otherwise():
            line = source.row(y)
            ahead = source.row(y + 2) + self.left
            start = clamp(source.columns.start - self.left, 0, count)
            stop = clamp(source.columns.stop - self.left, start, count)
            whole = stop - (stop - start) % lanes
            step = max(CACHE_LINE // self._fusion.source.itemsize, lanes)
            lines = stop - (stop - start) % step
            for x in loop(start, lines, step):
                if not part:
                    (ahead + x).prefetch()
                for i in range(0, step, lanes):
                    into[x + i] = source.finish((line + self.left + x + i).load(lanes))
            for x in loop(lines, whole, lanes):
                into[x] = source.finish((line + self.left + x).load(lanes))
            with when(whole < stop):
                rest = (line + self.left + whole).load(lanes, self.first(stop - whole))
                into[whole] = source.finish(rest)
            end = minimum(count, source.columns.last + 1 - self.left)
            for is_after, margin in ((False, (0, start)), (True, (stop, end))):
                for x in loop(*margin):
                    place, outside = source.columns.locate_in_margin(
                        self.left + x, is_after=is_after
                    )
                    into[x] = source.finish(line[place], outside)

    def target(self, row: Value, result: Type) -> Target:
        return Target(self._fusion, self.plane, self.top + row, result)

    def operand(self, target: Target, x: Value) -> Value:
        """A vector of an output row's first operand, which is zero past the strip's end."""
        start, lanes = target.operand_rows[0] + (self.left + x), self._lanes
        vector = Variable("operand", constant(0, start.type, lanes))
        with when(x + lanes <= self.width):
            vector.value = start.load(lanes)
        with otherwise():
            vector.value = start.load(lanes, self.first(self.width - x))
        return vector.value

    def blocks(
        self, top: Value, targets: Sequence[Target], size: int, run_up: int = 0
    ) -> Iterator[Value]:
        """Where each block of some output rows starts, from `run_up` elements before them on.

        The rows to be staged next are fetched meanwhile, so that memory and arithmetic overlap.
        A stream's blocks are aligned, so its first may start before the strip too.
        """
        source = JobSource(self._fusion, self.plane, self._cell)
        below = self.top + top + parameter("halo_y", I64) + max(_ROWS_AHEAD, len(targets))
        ahead = [source.row(below + i) + self.left for i in range(len(targets))]
        start, line = constant(-run_up, I64), CACHE_LINE // self._fusion.source.itemsize
        if self._streaming:
            skew = self._skew(targets[0], self.left)
            start -= skew
            for end, is_ragged in ((0, skew), (self.width - size, (self.width + skew) % size)):
                with when(is_ragged > 0):  # then that block goes through the cache
                    for target in targets:
                        target.prefetch(
                            self.left + end, size + CACHE_LINE // target.row.type.itemsize
                        )
        for x in loop(start, self.width, size, name="x"):
            for row, i in itertools.product(ahead, range(0, size, line)):
                (row + x + (run_up + i)).prefetch()
            yield x

    def emit(
        self, target: Target, x: Value, vectors: Sequence[Results], *, may_precede: bool = False
    ) -> None:
        """Store neighbouring vectors of an output row, as far as they lie within the strip.

        They start in it, unless they are a stream's or `may_precede` it.
        """
        lanes, place, size = self._lanes, self.left + x, len(vectors) * self._lanes
        may_precede |= self._streaming
        if not self._streaming:
            target.prefetch(place, size)
        parts, is_inside = [*zip(*map(each_of, vectors), strict=True)], x + size <= self.width
        with when(is_inside & (x >= 0) if may_precede else is_inside):
            joined = (_joined(part, target.row.type) for part in parts)
            for i, results in enumerate(zip(*joined, strict=True)):
                count = results[0].lanes
                aligned = min(count * target.row.type.itemsize, CACHE_LINE)
                target.store(place + i * count, results, streaming=aligned * self._streaming)
        with otherwise():
            spills = [scratch(parts[0][0].type, i * SPILL_BYTES // 2) for i in range(len(parts))]
            for spill, part in zip(spills, parts, strict=True):
                for i, vector in enumerate(part):
                    spill[i * lanes] = vector

            def spilt(at: Value) -> Results:
                return tuple((spill + at).load(lanes) for spill in spills)

            start = clamp(-x, 0, size) if may_precede else constant(0, I64)
            stop = minimum(self.width - x, size)
            whole = stop - (stop - start) % lanes  # before AVX-512, masked bytes go one by one
            for done in loop(start, whole, lanes) if len(vectors) > 1 else ():
                target.store(place + done, spilt(done))
            with when(whole < stop):
                target.store(place + whole, spilt(whole), self.first(stop - whole))

    def finish(self) -> None:
        if self._streaming:
            fence()


def _joined(vectors: Sequence[Value], stored: Type) -> Sequence[Value]:
    """Enough to fill a register once narrowed, which LLVM then does in a third of the steps."""
    register = vectors[0].lanes * vectors[0].type.itemsize
    while len(vectors) % 2 == 0 and vectors[0].lanes * stored.itemsize < register:
        pairs = zip(vectors[::2], vectors[1::2], strict=True)
        vectors = [shuffle(a, b, range(2 * a.lanes)) for a, b in pairs]
    return vectors
