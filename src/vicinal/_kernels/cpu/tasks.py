"""How a job is shared out among a CPU's threads, in strips whose rows stay in the cache."""

from __future__ import annotations

from typing import Any

from vicinal._compiler.ir import Type
from vicinal._devices import Limits
from vicinal._devices.host import CACHE_LINE
from vicinal._ir.tracing import derive
from vicinal._kernels.job import Job, Workspace, ceil_div, even_share, round_up
from vicinal._records import frozen

_RING_BYTES = 384 << 10  # leaves room in the smallest L2 caches in use
_ROWS_IN_L1 = 8  # of the widest
_TASKS_PER_THREAD = 4  # evens out threads that start late or run slowly
_WORTH_EVENING = 0.85
_TALLEST_STREAM = 32  # rows of a ring, which has to be wide if its strip has ragged ends


def is_streamed(job: Job, limits: Limits, lanes: int, rows: int, together: int = 1) -> bool:
    """Whether the result is to bypass the cache, which then need not read each line first.

    The kernel keeps so many `rows`, and writes so many `together`.
    """
    size = job.fusion.target.itemsize
    return (
        job.size * size > job.tuning.cached_bytes * limits.cores
        and not isinstance(job.target.slot, Workspace)
        and job.width * size >= job.tuning.shortest_stream
        and lanes * size >= 16  # no shorter store can
        and ((together == 1 and rows <= _TALLEST_STREAM) or _has_whole_lines(job))
    )


def _has_whole_lines(job: Job) -> bool:
    """Whether rows are whole cache lines apart, so that strips can meet between two of those."""
    return job.target.pitch * job.fusion.target.itemsize % CACHE_LINE == 0


@frozen
class StripTasks:
    """A job cut into tasks of at most `width` by `height` outputs."""

    job: Job
    width: int
    height: int
    overhang: int = 0  # elements by which a stream may move the ends of a strip

    @property
    def room(self) -> int:
        """The most outputs in a row of a task."""
        return self.width + self.overhang

    @classmethod
    def choose(
        cls,
        job: Job,
        limits: Limits,
        cell: Type,
        block: int,
        rows: int,
        cost: int,
        *,
        halos: int = 4,
        streaming: bool = False,
    ) -> StripTasks:
        """Cut a job for a kernel that keeps `rows` rows, and reads `cost` entries for each output.

        A strip is at least so many `halos` wide, since their work is done twice. A window that does
        none there asks for 0: under a tall one the strip is then narrow, and more of its rows stay
        in L1. A stream with ragged ends has the widest, to have fewer of them.
        """
        is_narrow, widest_row = not halos and rows > _ROWS_IN_L1, job.tuning.widest_row_bytes
        row_bytes = widest_row // (1 + is_narrow)
        if streaming:
            row_bytes = widest_row if _has_whole_lines(job) else 3 * widest_row
        widest = max(
            min(row_bytes, _RING_BYTES // rows) // cell.itemsize, halos * job.halo_x, block
        )
        wanted = ceil_div(job.size * cost, job.tuning.least_task)
        sizes = job.planes, job.height, job.width, job.halo_y
        width, height = derive(_share_out, *sizes, widest, block, wanted, limits.cores)
        return cls(job, width, height, streaming * CACHE_LINE // job.fusion.target.itemsize)

    @classmethod
    def of_about(cls, job: Job, width: int, height: int, block: int = 1) -> StripTasks:
        """Cut a job into tasks of even sizes, up to those given."""
        width = round_up(even_share(job.width, width), block)
        return cls(job, width, even_share(job.height, height))

    @property
    def grid(self) -> tuple[int, int, int]:
        job = self.job
        return ceil_div(job.width, self.width), ceil_div(job.height, self.height), job.planes

    def arguments(self) -> dict[str, Any]:
        across, down, _ = self.grid
        sizes = {"strips": across, "bands": down, "strip": self.width, "band": self.height}
        return self.job.arguments() | sizes


def _share_out(
    planes: int,
    height: int,
    width: int,
    halo: int,
    widest: int,
    block: int,
    wanted: int,
    threads: int,
) -> tuple[int, int]:
    """The width and height of a task, for work that is worth so many `wanted` tasks."""
    if wanted == 1 and width <= widest:
        return round_up(width, block), height
    across, wanted = ceil_div(width, widest), min(_TASKS_PER_THREAD * threads, wanted)
    needed = min(threads, wanted)
    # Every band reads its halo again, so tall windows get few bands.
    down = min(ceil_div(wanted, across * planes), max(height // (8 * halo + 1), 1))
    if down * across * planes < needed:
        down = min(ceil_div(needed, across * planes), max(height // (halo // 4 + 1), 1))
        across = max(across, ceil_div(needed, down * planes))
    strip, band = round_up(ceil_div(width, across), block), ceil_div(height, down)
    strips, down = ceil_div(width, strip) * planes, ceil_div(height, band)
    if not threads < strips * down < _TASKS_PER_THREAD * threads:
        return strip, band

    # Other bands are better if most threads would otherwise idle through a last round of tasks.
    def duration(band: int) -> int:
        return ceil_div(strips * ceil_div(height, band), threads) * (band + halo)

    best = min((ceil_div(height, bands) for bands in range(1, 2 * down + 1)), key=duration)
    return strip, best if duration(best) < _WORTH_EVENING * duration(band) else band
