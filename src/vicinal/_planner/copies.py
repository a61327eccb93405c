"""Copies between the caller's arrays and the dense memory that kernels work on."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from vicinal._ir.nodes import Node
from vicinal._ir.regions import Box, Region, boxes, place, region_of, shape_of
from vicinal._ir.tracing import extent, interval
from vicinal._kernels import strided
from vicinal._kernels.job import Launch, Workspace
from vicinal._kernels.parallel import Workers
from vicinal._kernels.tuning import Tuning
from vicinal._planner.plan import Plan
from vicinal._planner.views import Layout, Order, Orders, View, dense_strides, memory_order
from vicinal._records import frozen


class CallersArray(NamedTuple):
    layout: Layout
    view: View


@frozen
class Copier:
    """Adds copies to a plan. Kernels make them, unless they cannot reach an array."""

    plan: Plan
    orders: Orders
    tuning: Tuning
    workers: Workers
    launch: Callable[[Launch], None]

    def dense(self, like: Node | Layout, region: Region, order: Order | None = None) -> View:
        shape = shape_of(region)
        slot = Workspace("tile", math.prod(shape) * like.dtype.itemsize)
        return View(slot, region, dense_strides(shape, order or self.orders.of(shape)))

    def copy(self, source: View, target: View, box: Box, like: Node | Layout) -> None:
        order = self.orders.of(like.shape)
        order = tuple(axis for axis in order if extent(box[axis]) > 1) or order[:1]
        first, second = (
            strided.Strided(view.slot, view.corner(box), [view.strides[a] for a in order])
            for view in (source, target)
        )
        shape = [extent(box[axis]) for axis in order]
        self.launch(strided.copy(first, second, shape, like.dtype.itemsize, self.workers))

    def fetch(self, array: CallersArray, dense: View) -> None:
        (layout, source), region = array, dense.region
        if order := self._order_of_transfer(layout, region):
            if order == self.orders.of(layout.shape):
                self._transfer(array, dense, order, is_upload=True)
                return
            source = self.dense(layout, region, order)
            self._transfer(array, source, order, is_upload=True)
        for box in boxes(region):
            self.copy(source, dense, box, layout)
        self.plan.release(source.slot)

    def deliver(self, dense: View, array: CallersArray, box: Box) -> None:
        """`dense` holds more than the box if a later step has read more of it."""
        (layout, target), region = array, region_of(box)
        if not (order := self._order_of_transfer(layout, region)):
            self.copy(dense, target, box, layout)
        elif order == self.orders.of(layout.shape) and dense.region == region:
            self._transfer(array, dense, order, is_upload=False)
        else:
            target = self.dense(layout, region, order)
            self.copy(dense, target, box, layout)
            self._transfer(array, target, order, is_upload=False)
        for view in (target, dense):
            self.plan.release(view.slot)

    def _order_of_transfer(self, layout: Layout, region: Region) -> Order | None:
        """Return the order in which the host moves a region, or None if a kernel is to do that.

        NumPy is slow across an array's rows, so the host follows those, and a kernel transposes.
        """
        shape, order = shape_of(region), self.orders.of(layout.shape)
        if not layout.is_numpy or self.orders.is_transposed:
            return None
        if math.prod(shape) < self.tuning.least_strided:
            return order
        if layout.is_addressable(self.plan.device):
            return None
        own, wanted = (
            strided.innermost(shape, s) for s in (layout.strides, dense_strides(shape, order))
        )
        return order if own == wanted else memory_order(layout, ())

    def _transfer(self, array: CallersArray, dense: View, order: Order, *, is_upload: bool) -> None:
        stored = tuple(
            tuple(interval(place(held, span.start), place(held, span.stop)) for span in spans)
            for spans, held in zip(dense.region, array.view.region, strict=True)
        )
        self.plan.copy(array.view.slot, stored, order, dense.slot, is_upload=is_upload)
