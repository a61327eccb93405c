"""Finds the executable for a call: by replaying an earlier plan of its structure, or by planning.

A structure's first plan is traced for its values alone. If it is then wanted at another size, it is
traced for its sizes too, which takes longer but serves most sizes after that.

In a sweep, a first call runs general kernels, and its plan is not kept.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from vicinal._devices import Device, GroupTooLargeError, Launcher, Limits, first_gpu, is_awake
from vicinal._forks import without_forks
from vicinal._ir.graph import Graph
from vicinal._ir.nodes import Stencil
from vicinal._ir.regions import Box, sides, volume
from vicinal._ir.tracing import Replay, Trace, example, interval
from vicinal._kernels.tuning import Tuning
from vicinal._planner import planner
from vicinal._planner.choice import best_device, forgo
from vicinal._planner.plan import Plan
from vicinal._planner.planner import Placement
from vicinal._planner.views import Layout
from vicinal._runtime import sweeps
from vicinal._runtime.cache import CACHE, LARGEST_ENTRY, Entry
from vicinal._runtime.executable import Executable, load

# Gives a graph for the layouts of a call's arrays and for its values.
Builder: TypeAlias = Callable[[Placement, Sequence[Any]], Graph]

Values: TypeAlias = tuple[Sequence[Any], Hashable]  # a call's parameters, and a key for them

NO_VALUES: Values = (), None
_MOST_VARIANTS = 32  # of one structure
_MOST_GENERAL_COMMANDS = 24  # a plan with more has been cut to its sizes

tuning = Tuning()


@contextmanager
def tuned(**changes: Any) -> Iterator[None]:
    """Plan with other `Tuning`, in every thread. It is for tests and experiments."""
    global tuning
    before, tuning = tuning, replace(tuning, **changes)
    CACHE.clear()
    try:
        yield
    finally:
        tuning = before
        CACHE.clear()


class _Variants(Entry):
    """The traced plans of one structure, with the bytes of each, latest first."""

    def __init__(self) -> None:
        self.plans: list[tuple[Replay, int]] = []


class TooLargeError(Exception):
    """Tiles cannot bound the work, as where an integral outgrows the device's buffers."""


def for_whole(
    structure: Hashable, build: Builder, values: Values, placement: Placement, device: Device | None
) -> Executable:
    """Return an executable for whole images. A `device` of None is the one that suits them."""
    if found := _replayed(exact := (structure, placement, device), placement, values):
        return found
    arrays = *placement.inputs, *(placement.outs or ())
    forms = [(len(a.shape), a.dtype, a.is_numpy, a.is_aligned) for a in arrays]
    if found := _replayed(general := (structure, device, *forms), placement, values):
        return found
    with without_forks():
        return _traced(build, values, placement, device, exact, general)


def _traced(
    build: Builder,
    values: Values,
    placement: Placement,
    device: Device | None,
    exact: Hashable,
    general: Hashable,
) -> Executable:
    """The keys are those of its plans for one size, and for any."""
    trace, is_same_size = Trace(), general not in CACHE or exact in CACHE
    traced = placement if is_same_size else _with_dense_strides(trace.sizes("sizes", placement))
    graph = build(traced, [trace.param(f"values[{i}]", v) for i, v in enumerate(values[0])])
    _check_outs(graph, traced.outs)
    if any(node.shape[axis] > tuning.longest_scan for node, axis in _serial_axes(graph)):
        raise TooLargeError
    device, forgone = (device, 0) if device else best_device(graph, math.prod(graph.shape))
    after = [partial(_hesitate, forgone, [])] if forgone else []
    plan, executable = _loaded(
        partial(_plan_whole, general, values[1], graph, traced, device), device, after
    )
    if plan.is_provisional:
        return example(executable)
    if general not in CACHE:
        CACHE.add(general, _Variants(), 0)
    serves_other_sizes = (
        not is_same_size
        and len(plan.tiles) < 2
        and sum(map(len, plan.tiles)) <= _MOST_GENERAL_COMMANDS
    )
    return _remembered(general if serves_other_sizes else exact, trace, executable, plan)


def for_block(token: Hashable, graph: Graph, placement: Placement, device: Device) -> Executable:
    """Return an executable for a box of the graph that `token` names. Like boxes share a plan."""
    inputs, outs, box, regions = placement
    assert box is not None
    assert regions is not None
    layouts = [*inputs, *(outs or ())]
    spans = [*box, *(s for r in regions for a in r or () for s in a)]
    places = tuple(each.offset for each in layouts), tuple(span.start for span in spans)
    forms = [each._replace(offset=0) for each in layouts]
    lengths = sides(box), *(tuple(map(sides, region or ())) for region in regions)
    if found := _replayed(key := (token, device, lengths, *forms), places, NO_VALUES):
        return found
    trace = Trace()
    offsets, starts = (iter(each) for each in trace.sizes("sizes", places))

    def moved(box: Box) -> Box:
        return tuple(interval(start := next(starts), start + len(span)) for span in box)

    inputs, outs = (
        [a._replace(offset=next(offsets)) for a in each or ()] for each in (inputs, outs)
    )
    traced = Placement(inputs, outs, moved(box), [r and tuple(map(moved, r)) for r in regions])
    with without_forks():
        plan, executable = _loaded(
            lambda limits: planner.plan(graph, traced, device, limits, tuning), device
        )
    return _remembered(key, trace, executable, plan)


def choose(graph: Graph, box: Box | None = None) -> Device:
    """The device that suits a graph, or a box of it, whose images are on the host."""
    return best_device(graph, math.prod(graph.shape) if box is None else volume(box)).device


def _hesitate(seconds: float, done: list[bool], *run: object) -> None:
    """End a run that a GPU might have done sooner. Once one is awake, calls are planned anew."""
    if not done and (forgo(seconds) or is_awake()):
        done.append(True)
        if first_gpu():
            CACHE.clear()


def _replayed(key: Hashable, sizes: Any, values: Values) -> Executable | None:
    if (variants := CACHE.get(key)) is not None:
        variants.is_recent = True
        for replay, _ in variants.plans:
            if executable := replay.run(sizes, *values):
                return executable  # type: ignore[no-any-return]
    return None


def _remembered(key: Hashable, trace: Trace, executable: Executable, plan: Plan) -> Executable:
    variants, replay = CACHE.get(key) or _Variants(), trace.finish(executable)
    nbytes = 2 * plan.nbytes + replay.nbytes
    if nbytes * _MOST_VARIANTS > LARGEST_ENTRY:
        variants.plans = []
    if nbytes <= LARGEST_ENTRY:
        variants.plans = [(replay, nbytes), *variants.plans[: _MOST_VARIANTS - 1]]
        CACHE.add(key, variants, sum(size for _, size in variants.plans))
    made = copy.copy(example(executable))  # a trace with nothing traced in it returns the original
    made.is_replayed = False
    return made


def _plan_whole(
    structure: Hashable,
    values: Hashable,
    graph: Graph,
    placement: Placement,
    device: Device,
    limits: Limits,
) -> Plan:
    plan = planner.plan(graph, placement, device, limits, tuning)
    if sweeps.is_new_in_sweep(structure, values, graph, plan, tuning):
        special, general = plan, replace(tuning, is_general=True)
        plan = planner.plan(graph, placement, device, limits, general)
        plan.is_provisional = sweeps.kernels_of(plan) != sweeps.kernels_of(special)
    if any(size > limits.largest_buffer for size in plan.workspaces):
        raise TooLargeError
    return plan


def _loaded(
    plan_for: Callable[[Limits], Plan], device: Device, after: Sequence[Launcher] = ()
) -> tuple[Plan, Executable]:
    """Plan and load, again with smaller work-groups for as long as the device refuses them."""
    limits = device.limits
    while True:
        plan = plan_for(limits)
        try:
            return plan, load(plan, after)
        except GroupTooLargeError:  # only the built kernel can tell
            if limits.group_threads == 1:
                raise
            limits = replace(limits, group_threads=min(limits.group_threads, 256) // 2)


def _serial_axes(graph: Graph) -> Iterator[tuple[Stencil, int]]:
    for node in graph.nodes:
        if isinstance(node, Stencil):
            yield from ((node, axis) for axis in node.serial_axes)


def _with_dense_strides(placement: Placement) -> Placement:
    """Strides that follow from the shape are said to, so that the planner can cancel them."""

    def simplified(layout: Layout) -> Layout:
        strides, step = list(layout.strides), layout.dtype.itemsize
        for axis in reversed(range(len(strides))):
            if strides[axis] != step:
                break
            strides[axis], step = step, step * layout.shape[axis]
        return layout._replace(strides=tuple(strides))

    inputs, outs = ([*map(simplified, each or ())] for each in placement[:2])
    return Placement(inputs, outs or None)


def _check_outs(graph: Graph, outs: Sequence[Layout] | None) -> None:
    for node, out in zip(graph.outputs, outs or (), strict=False):
        if out.shape != node.shape:
            raise ValueError(f"out has the shape {out.shape}, but the result has {node.shape}")
