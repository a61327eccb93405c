"""Makes a plan from a graph and the layouts of the caller's arrays."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from vicinal._compiler.language import WIDEST_PACK
from vicinal._devices import Device, Limits
from vicinal._ir.graph import Graph, widen
from vicinal._ir.nodes import Global, Join, Node, Slice, Stencil
from vicinal._ir.regions import (
    Box,
    Region,
    boxes,
    region_of,
    shape_of,
    sides,
    union,
    volume,
    whole,
)
from vicinal._ir.tracing import static
from vicinal._kernels.global_node import KernelGlobal
from vicinal._kernels.job import Check, Launch, Repeat, Workspace, ceil_div, launches_in
from vicinal._kernels.parallel import Dense, Workers
from vicinal._kernels.stencil import KernelStencil
from vicinal._kernels.strided import Strided
from vicinal._kernels.tuning import Tuning
from vicinal._planner import jobs, thin
from vicinal._planner.copies import CallersArray, Copier
from vicinal._planner.fuse import Pass, Unfused, fuse
from vicinal._planner.plan import Numbered, PassSummary, Plan
from vicinal._planner.preparation import orders_of, uncropped, with_own_outputs
from vicinal._planner.strides import wanted_strides
from vicinal._planner.tiles import tile_bytes, tiles
from vicinal._planner.views import (
    Layout,
    Order,
    Orders,
    View,
    dense_layout,
    dense_strides,
)
from vicinal._records import frozen

_MOST_REPEATS = 6  # of all the work on the way, that tiles may cause
_DEEP = 32  # bytes on the way, for each of the result


class Placement(NamedTuple):
    """Where a graph's images lie, and which part of it is wanted."""

    inputs: Sequence[Layout]  # for each source
    outs: Sequence[Layout] | None = None  # None: the results are to be new arrays
    box: Box | None = None  # of the outputs, which then have one shape; None is all
    regions: Sequence[Region | None] | None = None  # that the inputs hold; None is all


def plan(
    graph: Graph, placement: Placement, device: Device, limits: Limits, tuning: Tuning
) -> Plan:
    """Plan a graph for a device: fuse its nodes, cut tiles and assign buffers.

    `limits` are the device's, or tighter ones.
    """
    graph, box = uncropped(graph) if placement.box is None else (graph, placement.box)
    wanted = [box or whole(node.shape) for node in graph.outputs]
    orders = orders_of(graph, placement.inputs)
    is_numpy = all(layout.is_numpy for layout in placement.inputs)
    results = tuple(
        dense_layout(sides(part), node.dtype, orders.of(node.shape), is_numpy=is_numpy)
        for node, part in zip(graph.outputs, wanted, strict=True)
    )
    made = Plan(device, results, len(results) + len(graph.sources))
    layouts = [*(placement.outs or results), *placement.inputs]
    held = zip(placement.inputs, placement.regions or [None] * len(graph.sources), strict=True)
    regions = [*map(region_of, wanted), *(r or region_of(whole(i.shape)) for i, r in held)]

    is_at_hand = all(layout.is_addressable(device) for layout in layouts)
    if order := thin.order_for(graph, orders.result, tuning) if is_at_hand else None:
        orders = Orders(order, is_transposed=order != orders.result)
        tuning = replace(tuning, methods=tuning.methods | {"separate passes"})
    context = _Setting(orders, limits, tuning)
    graph = with_own_outputs(graph.rewritten(context.legalized))
    arrays = {
        node: CallersArray(layout, View.of(Numbered("array", index), layout, regions[index]))
        for index, (node, layout) in enumerate(
            zip((*graph.outputs, *graph.sources), layouts, strict=True)
        )
    }
    parts = {
        node: part for node, part in zip(graph.outputs, wanted, strict=True) if all(sides(part))
    }
    if parts:
        graph = replace(graph, outputs=tuple(parts))
        stencils = [node for node in graph.nodes if isinstance(node, KernelStencil)]
        made.nbytes = sum(node.nbytes for node in stencils)
        made.listed_cells = max((node.listed_cells for node in stencils), default=0)
        _Planner(made, fuse(graph, orders, limits), arrays, context).record(graph, parts)
    return made


@frozen
class _Setting:
    orders: Orders
    limits: Limits
    tuning: Tuning

    def channels(self, node: Stencil) -> int:
        return int(self.orders.channels(node))

    def order(self, node: Stencil) -> Order:
        return self.orders.of_stencil(node)

    def legalized(self, node: Node) -> Node:
        return node.legalized(self) if isinstance(node, KernelStencil) else node


class _Planner:
    """Kernels work on the caller's arrays where they can, and else on dense copies of tiles."""

    def __init__(
        self,
        made: Plan,
        steps: Sequence[Pass | Unfused],
        arrays: Mapping[Node, CallersArray],
        context: _Setting,
    ) -> None:
        self._plan, self._steps, self._arrays = made, steps, arrays
        self._orders, self._limits, self._tuning = context.orders, context.limits, context.tuning
        self._stages = {step: _stage(step) for step in steps}
        made.stages = list(self._stages.values())
        self._stage = made.stages[0]
        self._workers = Workers.of(self._limits, self._tuning, 1 << 62)  # strides can lead anywhere
        self._copier = Copier(made, self._orders, self._tuning, self._workers, self._launch)

    def record(self, graph: Graph, wanted: Mapping[Node, Box]) -> None:
        needed, self._strides = self._regions(wanted), wanted_strides(self._steps, wanted)
        usable = {
            node: array.view
            for node, array in self._arrays.items()
            if node not in needed or self._is_usable(node, needed)
        }
        held = {node: region for node, region in needed.items() if node not in usable}
        for parts in self._tiles(graph, wanted, held):
            self._plan.tiles.append([])
            self._plan.tile_shape = self._plan.tile_shape or sides(parts[graph.outputs[0]])
            regions = needed if parts is wanted else self._regions(parts)
            views, self._stage = self._views(regions, usable), self._plan.stages[0]
            for node in graph.sources:
                # An empty one has a padded integral.
                if node in regions and node not in usable and all(node.shape):
                    self._copier.fetch(self._arrays[node], views[node])
            self._run(regions, views, kept={id(views[node].slot) for node in parts})
            for node, box in parts.items():
                if node not in usable:
                    self._copier.deliver(views[node], self._arrays[node], box)

    def _tiles(
        self, graph: Graph, wanted: Mapping[Node, Box], held: Mapping[Node, Region]
    ) -> list[Mapping[Node, Box]]:
        """Cut the wanted boxes, so that the images which are `held` on the way stay small."""
        box, *others = wanted.values()
        if not held or any(other != box for other in others):
            return [wanted]
        own = [node for node in (*held, *self._read_again(graph)) if node.shape == graph.shape]
        size = plain = max((node.dtype.itemsize for node in own or held), default=0) * volume(box)
        for node in (node for node in held if node not in own and not isinstance(node, Slice)):
            size = max(size, node.dtype.itemsize * math.prod(shape_of(held[node])))
        travels = any(array.layout.is_numpy for array in self._arrays.values())
        budget = tile_bytes(self._plan.device, self._tuning, size, travels=travels)
        if graph.least_tiles > 1:
            tuning = self._tuning
            least = tuning.gpu_least_share if self._limits.group_threads else tuning.least_share
            budget = min(budget, max(ceil_div(size, graph.least_tiles), least))
        if size <= budget:
            return [wanted]
        pixels, is_deep = int(budget) * int(volume(box)) // int(size), size > _DEEP * plain
        pieces = tiles(box, graph, self._orders, self._tuning, pixels, is_deep=is_deep)
        parts: list[Mapping[Node, Box]] = [dict.fromkeys(wanted, piece) for piece in pieces]
        if len(parts) == 1:
            return [wanted]
        # A tile of a rotation, say, may need nearly all of what comes before.
        middle = {
            n: region for n, region in self._regions(parts[len(parts) // 2]).items() if n in held
        }
        return parts if _bytes(middle) * len(parts) <= _MOST_REPEATS * _bytes(held) else [wanted]

    def _read_again(self, graph: Graph) -> list[Node]:
        """The sources that a CPU's later pass should still find in its cache."""
        passes = [step for step in self._steps if isinstance(step, Pass)]
        sources = graph.sources if self._plan.device.is_host else ()
        return [node for node in sources if sum(node in each.images for each in passes) > 1]

    def _is_usable(self, node: Node, regions: Mapping[Node, Region]) -> bool:
        layout, view = self._arrays[node]
        if not layout.is_addressable(self._plan.device) or not all(layout.shape):
            return False
        if node.inputs and regions[node] != view.region:  # a later step reads more of a result
            return False
        return all(
            self._suits(node, view, step, box)
            for step in self._steps
            if isinstance(step, Pass) and node in (*step.reads, step.output)
            for box in boxes(regions.get(step.output, ((),)))
        )

    def _suits(self, node: Node, view: View, step: Pass, box: Box) -> bool:
        order = self._orders.of_stencil(step.stencil)
        return jobs.has_rows(step, node, view, box, jobs.dense_axes(step.stencil, box, order))

    def _regions(self, wanted: Mapping[Node, Box]) -> dict[Node, Region]:
        """The part of each image that some boxes of the results need."""
        regions = {node: region_of(box) for node, box in wanted.items()}
        for step in reversed(self._steps):
            if (node := step.output) in regions and all(node.shape):
                if isinstance(node, Global):
                    regions[node] = node.access.needs(regions[node], node.shape)
                widen(regions, zip(step.reads, step.needs(regions[node]), strict=True))
        return regions

    def _views(self, regions: Mapping[Node, Region], usable: dict[Node, View]) -> dict[Node, View]:
        """A slice that is all of a piece is only another view of its input's memory.

        An image that a pass makes only to be joined is written straight into its place.
        """
        views = usable | {
            n: self._copier.dense(n, r) for n, r in regions.items() if n not in usable
        }
        for join in (node for node in regions if isinstance(node, Join)):
            for box in boxes(regions[join]) if all(len(s) == 1 for s in regions[join]) else ():
                for image, part, picks in join.parts(box):
                    if self._is_only_joined(image):
                        views[image] = views[join].picked(picks, part)
        for node in (step.output for step in self._steps):
            if isinstance(node, Slice) and node.inputs[0] in regions and node in regions:
                pieces = [piece for box in boxes(regions[node]) for piece in node.pieces(box)]
                if len(pieces) == 1 and all(node.shape):
                    views[node] = views[node.inputs[0]].picked(node.picks, pieces[0])
        return views

    def _is_only_joined(self, node: Node) -> bool:
        is_made = any(isinstance(step, Pass) and node in step.outputs for step in self._steps)
        readings = sum(step.reads.count(node) for step in self._steps)
        return is_made and readings == 1 and node not in self._arrays

    def _run(
        self, regions: Mapping[Node, Region], views: Mapping[Node, View], kept: set[int]
    ) -> None:
        steps = [s for s in self._steps if s.output in regions and all(s.output.shape)]
        slots = {step: [views[node].slot for node in step.reads if node in views] for step in steps}
        last_reader = {id(slot): step for step in steps for slot in slots[step]}
        for step in steps:
            self._stage = self._stages[step]
            for box in boxes(regions[step.output]):
                if isinstance(step, Pass):
                    for piece in step.stencil.pieces(box):
                        self._run_pass(step, piece, views)
                else:
                    self._run_unfused(step, box, views)
            for slot in slots[step]:
                if last_reader[id(slot)] is step and id(slot) not in kept:
                    self._plan.release(slot)

    def _run_unfused(self, step: Unfused, box: Box, views: Mapping[Node, View]) -> None:
        node, target = step.output, views[step.output]
        if isinstance(node, KernelGlobal):
            self._run_global(node, box, views)
        elif isinstance(node, Join):
            for image, part, picks in node.parts(box):
                if views[image].slot is not target.slot:
                    self._copier.copy(views[image], target.picked(picks, part), part, image)
        elif isinstance(node, Slice):
            source = views[node.inputs[0]]
            for piece in node.pieces(box) if source.slot is not target.slot else ():
                self._copier.copy(source.picked(node.picks, piece), target, piece, node)
        else:
            source = views[node.inputs[0]]
            corner = tuple(spans[0] for spans in next(filter(None, node.needs(region_of(box)))))
            table, sums = (
                Strided(view.slot, view.corner(part), view.strides)
                for view, part in ((source, corner), (target, box))
            )
            self._launch(node.launch(table, sums, box, self._workers))

    def _run_pass(self, step: Pass, box: Box, views: Mapping[Node, View]) -> None:
        """An image whose rows have gaps, as a slice's may, goes through a dense copy.

        So do several images under a window that wraps, which must lie alike to share their margins.
        """
        own, order = region_of(box), self._orders.of_stencil(step.stencil)
        staged = dict(self._staged_tables(step.stencil, own, views))
        needs = [*zip(step.reads, step.needs(own), strict=True)] if len(step.loads) > 1 else []
        must_agree = bool(needs) and any(len(spans) > 1 for spans in needs[0][1])
        for node in (*step.images, *step.outputs):
            is_moved = must_agree and node in step.loads
            if node not in staged and (is_moved or not self._suits(node, views[node], step, box)):
                needs = needs or [*zip(step.reads, step.needs(own), strict=True)]
                parts = [region for image, region in needs if image is node] or [own]
                read = union(parts[0], parts[-1])  # as a load, and as an operand
                staged[node] = dense = self._copier.dense(
                    node, union(read, own) if is_moved else read, order
                )
                for part in boxes(read) if node not in step.outputs else ():
                    self._copier.copy(views[node], dense, part, node)
        suited = {**views, **staged} if staged else views
        setting = order, self._limits, self._tuning, self._strides.get(step.output, {})
        for launch in jobs.launches(step, box, suited, *setting):
            self._launch(launch)
        for node in filter(staged.__contains__, step.outputs):
            self._copier.copy(staged[node], views[node], box, node)
        for view in staged.values():
            self._plan.release(view.slot)

    def _staged_tables(
        self, stencil: Stencil, region: Region, views: Mapping[Node, View]
    ) -> Iterator[tuple[Node, View]]:
        """Copies of those whose cells do not follow each other in C order."""
        axes = stencil.window.axes
        for table, needed in zip(stencil.tables, stencil.table_needs(region), strict=True):
            if not views[table].is_dense(part := next(boxes(needed)), axes):
                order = *(axis for axis in range(len(part)) if axis not in axes), *axes
                self._copier.copy(
                    views[table], dense := self._copier.dense(table, needed, order), part, table
                )
                yield table, dense

    def _run_global(self, node: KernelGlobal, box: Box, views: Mapping[Node, View]) -> None:
        """Plan a global node. Its kernels take dense batches, so any other image is copied."""
        order = (*(a for a in self._orders.of(node.shape) if a not in node.axes), *node.axes)
        arrays, staged = list[Dense](), dict[Node, View]()
        for image in (*node.inputs, node):
            (part,) = boxes(region := node.access.needs(region_of(box), image.shape))
            view, size = staged.get(image, views[image]), image.dtype.itemsize
            is_aligned = (
                not self._limits.group_threads or not view.corner(part) * size % WIDEST_PACK
            )
            if not (is_aligned and view.is_dense(part, order)):
                slot = Workspace("batch", volume(part) * size)
                staged[image] = view = View(slot, region, dense_strides(sides(part), order))
                if image is not node:
                    self._copier.copy(views[image], view, part, image)
            arrays.append(Dense(view.slot, static(view.corner(part))))
        (read,) = boxes(node.access.needs(region_of(box), node.inputs[0].shape))
        commands = node.commands(read, arrays, self._limits, self._tuning)
        for command in commands:
            self._launch(command)
        borrowed = {array.slot for array in arrays} - {view.slot for view in staged.values()}
        if node in staged:
            self._copier.copy(staged[node], views[node], box, node)
        for launch in launches_in(commands):
            for value in launch.arguments.values():
                if isinstance(value, Workspace) and value not in borrowed:
                    self._plan.release(value)

    def _launch(self, command: Launch | Repeat | Check) -> None:
        self._stage.kernels.update((each.kernel, each.method) for each in launches_in([command]))
        self._plan.add(command)


def _bytes(regions: Mapping[Node, Region]) -> int:
    sizes = (
        n.dtype.itemsize * math.prod(shape_of(r))
        for n, r in regions.items()
        if not isinstance(n, Slice)
    )
    return sum(sizes)


def _stage(step: Pass | Unfused) -> PassSummary:
    if isinstance(step, Pass):
        return PassSummary(step.title, {})
    node = step.output
    return PassSummary(
        "" if isinstance(node, Slice | Join) else f"{node.title} -> {node.dtype}", {}
    )
