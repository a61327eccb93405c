"""Where a call's arrays lie, and so where it runs and what kind its results are."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

import numpy as np

from vicinal._devices import Device, DeviceError
from vicinal._interop.arrays import NUMPY, adapter_of
from vicinal._interop.devices import choose_device
from vicinal._ir.graph import Graph
from vicinal._ops.graph import Program
from vicinal._planner.planner import Placement
from vicinal._planner.views import Layout
from vicinal._runtime import specialise
from vicinal._runtime.blockwise import Blockwise, WholeIfRoom
from vicinal._runtime.budget import Budget
from vicinal._runtime.buffers import Buffer, layout_of
from vicinal._runtime.cache import Entry
from vicinal._runtime.executable import Executable
from vicinal._runtime.signatures import freeze
from vicinal._runtime.storage import RegionSource

_Result = TypeVar("_Result")
# An `out`, another array, and the distances between their memories at which they overlap.
_Pair: TypeAlias = tuple[int, int, int, int]

ANY_MEMORY = Budget.of(None)
_OPEN = Buffer, RegionSource
_NO_CONTEXT = nullcontext()


class Site(Entry):
    """The first `outs` arrays are `out`. If they overlap an image, the work goes to new ones."""

    def __init__(
        self,
        given: Sequence[Any],
        arrays: list[Any],
        asked: object,
        outs: int = 0,
        overlaps: bool = False,
        name: str = "image",
    ) -> None:
        self.given, self.arrays, self.outs, self.overlaps = given, arrays, outs, overlaps
        self._layouts: tuple[Layout, ...] = ()
        self.example, self.adapter = outs, NUMPY  # the image whose kind the results have
        self.home: Device | None = None
        for index in range(outs, len(arrays)):
            if given[index].__class__ is not np.ndarray:
                self._consider(index)
        for index in range(outs):
            self._check_out(index, name)
        self.queue = self.home and self.home.queue
        self.find_queue = self.home and self.adapter.queue_finder(self.home)
        self.pairs = self._pairs() if outs and not overlaps else ()
        self.move_to(asked)

    @classmethod
    def of(cls, images: Sequence[Any], asked: object) -> Site:
        return cls(images, all_opened(images), asked)

    def move_to(self, asked: object) -> None:
        """A `device` of None is the one that suits the work."""
        self.device = choose_device(asked, self.home)
        self.is_away = self.home is not None and self.device is not self.home
        self._placement: Placement | None = None

    def without_arrays(self) -> Site:
        """What holds for any arrays that lie like these, and so can be kept."""
        placement, site = self.placement, copy.copy(self)
        site.given, site.arrays, site._placement = (), [], placement
        return site

    def _consider(self, index: int) -> None:
        adapter, home = adapter_of(self.given[index]), home_of(self.arrays[index])
        if home and self.home:
            if home is not self.home:
                raise ValueError(f"one image is on {self.home} and one on {home}: move one")
            if adapter is not self.adapter:  # their libraries would not order each other's work
                titles = f"{self.adapter.title} and {adapter.title}"
                raise TypeError(f"{titles} cannot share a chain on {home}")
        elif home or (self.adapter is NUMPY and adapter is not NUMPY):
            self.example, self.adapter, self.home = index, adapter, home

    def _check_out(self, index: int, name: str) -> None:
        out, adapter = self.arrays[index], adapter_of(self.given[index])
        if adapter is NUMPY:
            adapter.open_out(out)
        if (home := home_of(out)) is not self.home:
            places = home or "the host", self.home or "the host"
            raise ValueError(f"out is on {places[0]}, but {name} is on {places[1]}: move one")
        if home and adapter is not self.adapter:
            raise TypeError(f"out must be {self.adapter.title}, as {name} is, not {adapter.title}")
        shape, _, strides, *_ = layout_of(out)
        if (
            0 in strides
            and all(shape)
            and any(n > 1 for n, s in zip(shape, strides, strict=True) if not s)
        ):
            raise ValueError("out is a broadcast array, whose pixels share memory: pass a real one")

    def _pairs(self) -> list[_Pair]:
        """Each `out` with each later array in the same memory space."""
        spans = [
            (index, _memory_space(array), layout_of(array).byte_span)
            for index, array in enumerate(self.arrays)
            if not isinstance(array, RegionSource)
        ]
        return [
            (out, other, first - out_stop, stop - out_first)
            for out, space, (out_first, out_stop) in spans[: self.outs]
            for other, own, (first, stop) in spans[out + 1 :]
            if own is space
        ]

    @property
    def images(self) -> list[Any]:
        """The open images, on the host if they have to leave their own device."""
        return (
            [*map(downloaded, self.arrays[self.outs :])]
            if self.is_away
            else self.arrays[self.outs :]
        )

    @property
    def placement(self) -> Placement:
        if self._placement:
            return self._placement
        self._layouts = layouts = self._layouts or tuple(map(layout_of, self.arrays))
        inputs, outs = layouts[self.outs :], layouts[: self.outs]
        if self.is_away:
            inputs = tuple(a if a.is_numpy else _on_host(a) for a in inputs)
            outs = tuple(map(_on_host, outs))
        return Placement(
            inputs, (tuple(a.dense() for a in outs) if self.overlaps else outs) or None
        )

    def planning(self) -> AbstractContextManager[None]:
        queue = self.find_queue() if self.find_queue else self.queue
        return queue.planning() if queue else _NO_CONTEXT

    def executable(
        self,
        structure: Hashable,
        build: specialise.Builder,
        values: specialise.Values,
        budget: Budget = ANY_MEMORY,
    ) -> Executable:
        """Return an executable for images in memory: whole if that fits, and else by blocks."""
        placement = self.placement
        try:
            whole = specialise.for_whole(structure, build, values, placement, self.device)
        except specialise.TooLargeError:
            return self.blockwise(build(placement, values[0]), budget)
        device = whole.summary.device
        if budget is not ANY_MEMORY and not budget.allows_whole(whole.memory, device):
            return self.blockwise(build(placement, values[0]), budget)
        if whole.memory > budget.bytes and not device.is_host and device is not self.home:
            return WholeIfRoom(whole, self.blockwise(build(placement, values[0]), budget))
        return whole

    def executable_for(
        self, program: Program, budget: Budget, least_tiles: int = 1, values: Sequence[Any] = ()
    ) -> Executable:
        """Return the executable of a program on these images, perhaps for other parameters."""

        def build(placement: Placement, values: Sequence[Any]) -> Graph:
            graph = program.lower([layout.shape for layout in placement.inputs], values)
            return replace(graph, least_tiles=least_tiles)

        if any(isinstance(image, RegionSource) for image in self.arrays):
            return self.blockwise(program.lower(), budget)
        values, structure = values or program.parameters, (program.structure, least_tiles)
        return self.executable(structure, build, (values, freeze(values)), budget)

    def blockwise(self, graph: Graph, budget: Budget) -> Blockwise:
        is_numpy = self.home is None or self.is_away
        return Blockwise(graph, self.device or specialise.choose(graph), budget, is_numpy)


def all_opened(arrays: Sequence[Any], outs: int = 0, name: str = "image") -> list[Any]:
    return [opened(array, index < outs, name) for index, array in enumerate(arrays)]


def opened(array: Any, is_out: bool, name: str) -> Any:
    """A NumPy array, a buffer or a file's pixels, from any kind of array."""
    if array.__class__ is np.ndarray or isinstance(array, _OPEN):
        return array
    return adapter_of(array).open_out(array) if is_out else adapter_of(array).open(array, name)


def falling_back(work: Callable[[Site], _Result], images: Sequence[Any], asked: object) -> _Result:
    """Do work on some images. If a GPU fails that nobody asked for, the CPU takes over."""
    site = Site.of(images, asked)
    try:
        return work(site)
    except DeviceError:
        if site.device is not None:
            raise
        return work(Site.of(images, "cpu"))


def home_of(array: Any) -> Device | None:
    return array._queue.device if isinstance(array, Buffer) else None


def _memory_space(array: Any) -> Device | None:
    """Return the device that holds an array, or None for the host's memory."""
    return home if (home := home_of(array)) and not home.is_host else None


def _on_host(layout: Layout) -> Layout:
    return layout.dense()._replace(is_numpy=True)


def downloaded(image: Any) -> Any:
    if not isinstance(image, Buffer):
        return image
    layout, array = _on_host(image._layout), np.asarray(image)
    if array.strides == layout.strides:
        return array
    np.copyto(dense := layout.new_array(), array)
    return dense
