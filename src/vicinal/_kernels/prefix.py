"""Prefix sums of a list of counts, in place: by shares, whose totals are summed in the same way."""

from __future__ import annotations

from vicinal._compiler.language import Variable, constant, local, loop, minimum, select, when
from vicinal._kernels.job import Launch, Slot, ceil_div
from vicinal._kernels.parallel import Workers, array, kernel, workspace

_CPU_SHARE, _GPU_SHARE = 8192, 8  # counts for each thread


def _share(workers: Workers) -> int:
    return _GPU_SHARE if workers.threads else _CPU_SHARE


@kernel
def _sum_within_groups(workers: Workers) -> None:
    type, threads, share = workers.index, workers.threads or 1, _share(workers)
    counts = array("counts", type, writable=True)
    for group in workers.groups():
        first = (group * threads + workers.thread) * share
        stop = minimum(first + share, workers.size("length"))
        running = Variable("running", constant(0, type))
        if threads > 1:
            for i in loop(first, stop):
                running.value += counts[i]
            sums, own = local("sums", type, threads), running.value
            for step in (1 << power for power in range((threads - 1).bit_length())):
                sums[workers.thread] = running.value
                workers.barrier()
                is_reached = workers.thread >= step
                running.value += select(
                    is_reached, sums[select(is_reached, workers.thread - step, 0)], 0
                )
                workers.barrier()
            running.value -= own
        for i in loop(first, stop):
            count = counts[i]
            counts[i] = running.value
            running.value += count
        with when(workers.thread.equals(threads - 1)):
            array("totals", type, writable=True)[group] = running.value


@kernel
def _add_earlier_groups(workers: Workers) -> None:
    type, span = workers.index, (workers.threads or 1) * _share(workers)
    counts = array("counts", type, writable=True)
    for _, x, lanes in workers.cells(workers.lanes(type)):
        counts[x] = (counts + x).load(lanes) + array("totals", type)[x // span]


def prefix_sums(workers: Workers, counts: Slot, length: int) -> list[Launch]:
    """Replace each count by the sum of those before it."""
    groups = ceil_div(length, (workers.threads or 1) * _share(workers))
    arrays = {"counts": counts, "totals": (totals := workspace("totals", workers.index, groups))}
    launches = [_sum_within_groups(workers).by_groups(groups, _CPU_SHARE, length=length, **arrays)]
    if groups > 1:
        launches += prefix_sums(workers, totals, groups)
        launches.append(_add_earlier_groups(workers).over_rows(1, length, **arrays))
    return launches
