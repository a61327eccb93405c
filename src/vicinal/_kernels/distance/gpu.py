"""A later axis, on a GPU: by ever finer samples of each line, with a thread for each.

A pixel's best site never lies before that of an earlier pixel (Aggarwal et al. 1987). So once the
sites of every 16th pixel are known, those between need look only between their two sites. Nor need
they look further than their best cost so far would pay for, which is not far where targets are
near. A level costs at most about 16 steps for each pixel of the line, whatever the image.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from vicinal._compiler.ir import F32, I32
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    loop,
    maximum,
    minimum,
    select,
    when,
)
from vicinal._kernels.distance.metric import Lines, Output
from vicinal._kernels.job import Launch, ceil_div
from vicinal._kernels.parallel import Workers, array, divide, kernel, workspace

_RATIO = 16  # of one level's samples to those of the level before
_EACH = 4  # pixels of a thread, on the last level
_MOST_FIRST = 2 * _RATIO + 1  # samples of a line, which each search all of it


class _Sample(NamedTuple):
    costs: Pointer  # of its line
    x: Value
    own: Value  # cost
    low: Value  # the sites that its own lies between
    high: Value


@kernel
def _least_between_sites(
    workers: Workers, output: Output, is_first: bool, is_last: bool, is_strided: bool
) -> None:
    metric, length = output.metric, workers.size("length")
    inner = workers.size("inner") if is_strided else workers.number(1)

    def load(item: Value) -> _Sample:
        row, column = divide(item, inner) if is_strided else (item, workers.number(0))
        image, index = divide(row, workers.size("samples"))
        x = index if is_last else minimum(index * workers.size("stride"), length - 1)
        costs = array("source", metric.type) + (image * length * inner + column)
        if is_first:
            return _Sample(costs, x, costs[x * inner], workers.number(0), length - 1)
        count, earlier = workers.size("coarse_samples"), divide(index, _RATIO)[0]
        sites = array("coarse", I32) + (image * count * inner + column)
        ends = (
            workers.number(sites[i * inner]) for i in (earlier, minimum(earlier + 1, count - 1))
        )
        return _Sample(costs, x, costs[x * inner], *ends)

    def through(sample: _Sample, site: Value) -> Value:
        return metric.plus(sample.costs[site * inner], metric.step(sample.x - site))

    for item, sample in workers.several_items(_EACH if is_last else 1, load):
        _, x, own, low, high = sample
        least, best = Variable("least", own), Variable("best", x)
        with when(own > 0):
            bound = minimum(own, minimum(through(sample, low), through(sample, high)))
            reach, longest = metric.reach(bound), length.cast(F32)
            radius = select(reach < longest, reach, longest).cast(x.type)
            least.value = bound + 1  # so that the first of the least is found
            first, last = maximum(low, x - radius), minimum(high, x + radius)
            for site in loop(first, last + 1, name="site"):
                if output.has_sites or not is_last:
                    best.value = select(through(sample, site) < least.value, site, best.value)
                least.value = minimum(least.value, through(sample, site))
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
        yield kernel.over_several(_EACH if stride == 1 else 1, count, **level, **arguments)
        coarse = {"coarse": fine.get("fine"), "coarse_samples": samples(stride)}
