"""Notices a sweep over sizes, radii or angles, in which most kernels would run only once."""

from __future__ import annotations

import math
from collections.abc import Hashable

from vicinal._ir.graph import Graph
from vicinal._ir.tracing import example
from vicinal._kernels.tuning import Tuning
from vicinal._planner.plan import Plan
from vicinal._runtime.cache import CACHE, Entry

_MOST_REMEMBERED = 512
_MOST_GENERAL_CALLS = 8  # with other values; a training loop would never repeat one


class _Wanted(Entry):
    """What plans for one kind of graph have asked for, by hashes."""

    def __init__(self) -> None:
        self.compiled = set[int]()  # sets of kernels
        self.calls = dict[int, set[int]]()  # for others and a structure, the values that asked


def kernels_of(plan: Plan) -> frozenset[object]:
    return frozenset(kernel for stage in plan.stages for kernel in stage.kernels)


def is_new_in_sweep(
    structure: Hashable, values: Hashable, graph: Graph, plan: Plan, tuning: Tuning
) -> bool:
    """Whether graphs like this have had several other sets of kernels, and this call is a first."""
    limits = plan.device.limits
    most = tuning.gpu_general_pixels if limits.group_threads else tuning.most_general_pixels
    if math.prod(example(graph.shape)) > most * limits.cores:
        return False
    kind = _Wanted, plan.device, *((type(node), node.dtype) for node in graph.nodes)
    wanted, kernels = CACHE.get(kind) or _Wanted(), hash(kernels_of(plan))
    is_sweep = len(wanted.compiled) + 1 >= tuning.least_sweep and kernels not in wanted.compiled
    if len(wanted.compiled) + len(wanted.calls) >= _MOST_REMEMBERED:
        wanted.compiled.clear()
        wanted.calls.clear()
    calls = wanted.calls.setdefault(hash((structure, kernels)), set())
    is_new = is_sweep and hash(values) not in calls and len(calls) < _MOST_GENERAL_CALLS
    if is_new:
        calls.add(hash(values))
    else:
        wanted.compiled.add(kernels)
    CACHE.add(kind, wanted, 64 * (len(wanted.compiled) + _MOST_GENERAL_CALLS * len(wanted.calls)))
    return is_new
