"""A later axis, on a GPU: by ever finer samples of each line, with a thread for each.

A pixel's best site never lies before that of an earlier pixel (Aggarwal et al. 1987). So once the
sites of every 16th pixel are known, those between need look only between their two sites. Nor need
they look further than their best cost so far would pay for, which is not far where targets are
near. A level costs at most about 16 steps for each pixel of the line, whatever the image.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from vicinal._compiler.ir import I32
from vicinal._compiler.language import Value, Variable, loop, maximum, minimum, select, when
from vicinal._kernels.distance.metric import Lines, Output
from vicinal._kernels.job import Launch, ceil_div
from vicinal._kernels.parallel import Workers, array, divide, kernel, workspace

_RATIO = 16  # of one level's samples to those of the level before
_MOST_FIRST = 2 * _RATIO + 1  # samples of a line, which each search all of it


@kernel
def _least_between_sites(
    workers: Workers, output: Output, is_first: bool, is_last: bool, is_strided: bool
) -> None:
    metric, length = output.metric, workers.size("length")
    inner = workers.size("inner") if is_strided else workers.number(1)
    for item in workers.items():
        row, column = divide(item, inner) if is_strided else (item, workers.number(0))
        image, sample = divide(row, workers.size("samples"))
        x = sample if is_last else minimum(sample * workers.size("stride"), length - 1)
        costs = array("source", metric.type) + (image * length * inner + column)

        def through(site: Value, x: Value = x, costs: Any = costs) -> Value:
            return metric.plus(costs[site * inner], metric.step(x - site))

        least, best = Variable("least", costs[x * inner]), Variable("best", x)
        with when(least.value > 0):
            low, high = workers.number(0), length - 1
            if not is_first:
                count, earlier = workers.size("coarse_samples"), sample // _RATIO
                sites = array("coarse", I32) + (image * count * inner + column)
                low, high = (
                    workers.number(sites[i * inner])
                    for i in (earlier, minimum(earlier + 1, count - 1))
                )
                least.value = minimum(least.value, minimum(through(low), through(high)))
            reach = metric.reach(least.value)
            radius = select(reach < length.cast(reach.type), reach, length.cast(reach.type)).cast(
                x.type
            )
            least.value += 1  # so that the first of the least is found
            for site in loop(maximum(low, x - radius), minimum(high, x + radius) + 1, name="site"):
                best.value = select(through(site) < least.value, site, best.value)
                least.value = minimum(least.value, through(site))
        if is_last:
            output.store(item, least.value, best.value)
        else:
            array("fine", I32, writable=True)[item] = best.value.cast(I32)


def launches(
    workers: Workers, lines: Lines, output: Output, arguments: dict[str, Any]
) -> Iterator[Launch]:
    def samples(stride: int) -> int:
        return ceil_div(lines.length - 1, stride) + 1

    strides, coarse = [1], dict[str, Any]()
    while samples(strides[0]) > _MOST_FIRST:
        strides.insert(0, strides[0] * _RATIO)
    for stride in strides:
        count = lines.outer * samples(stride) * lines.inner
        fine = {"fine": workspace("sites", I32, count)} if stride > 1 else {}
        own = output if stride == 1 else Output(output.metric)
        kernel = _least_between_sites(workers, own, not coarse, stride == 1, lines.inner > 1)
        level = {"stride": stride, "samples": samples(stride), **lines._asdict(), **coarse, **fine}
        yield kernel.over(count, **level, **arguments)
        coarse = {"coarse": fine.get("fine"), "coarse_samples": samples(stride)}
