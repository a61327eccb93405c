"""Notices a sweep over sizes, radii or angles, in which most kernels would run only once."""

from __future__ import annotations

import math

from vicinal._ir.graph import Graph
from vicinal._ir.tracing import example
from vicinal._kernels.tuning import Tuning
from vicinal._planner.plan import Plan
from vicinal._runtime.cache import CACHE, Entry

_MOST_REMEMBERED = 512


class _Wanted(Entry):
    """The sets of kernels that plans for one kind of graph have asked for, by their hashes."""

    def __init__(self) -> None:
        self.kernels = set[int]()


def kernels_of(plan: Plan) -> frozenset[object]:
    return frozenset(kernel for stage in plan.stages for kernel in stage.kernels)


def is_new_in_sweep(graph: Graph, plan: Plan, tuning: Tuning) -> bool:
    """Whether graphs like this one have had several other sets of kernels, and never this one."""
    pixels = math.prod(example(graph.shape))
    if pixels > tuning.most_general_pixels * plan.device.limits.cores:
        return False
    kind = _Wanted, plan.device, *((type(node), node.dtype) for node in graph.nodes)
    wanted, mark = CACHE.get(kind) or _Wanted(), hash(kernels_of(plan))
    if mark in wanted.kernels:
        return False
    if len(wanted.kernels) == _MOST_REMEMBERED:
        wanted.kernels.clear()
    wanted.kernels.add(mark)
    CACHE.add(kind, wanted, 64 * len(wanted.kernels))
    return len(wanted.kernels) >= tuning.least_sweep
