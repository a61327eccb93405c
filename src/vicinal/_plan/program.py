"""A plan as a list of steps that are ready to run, so that a warm call decides nothing."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.build import build
from vicinal._devices import Device, Memory, Queue
from vicinal._devices.gpu import LANES
from vicinal._graph.nodes import Slice
from vicinal._graph.regions import Box, Region, place
from vicinal._kernels.job import Launch, Slot, Table, Workspace
from vicinal._plan.fuse import Pass
from vicinal._plan.views import Layout, Order, View


@dataclass(frozen=True, eq=False)
class Given(Slot):
    """One of the caller's arrays: the result, and then the inputs."""

    index: int


RESULT = Given("result", 0)

_LARGEST_SHARED = 16 << 10  # bytes

_Step: TypeAlias = Callable[[Queue, list[Memory], Sequence[Any]], None]


@dataclass(frozen=True)
class _Run:
    executable: object
    buffers: tuple[int, ...]
    parameters: bytes
    grid: tuple[int, int, int]
    scratch: int

    def __call__(self, queue: Queue, memories: list[Memory], arrays: Sequence[Any]) -> None:
        buffers = [memories[i] for i in self.buffers]
        queue.launch(self.executable, buffers, self.parameters, self.grid, self.scratch)


@dataclass(frozen=True)
class _Fetch:
    """Copies a region of the caller's NumPy array into dense memory."""

    array: int
    region: Region
    order: Order
    memory: int

    def __call__(self, queue: Queue, memories: list[Memory], arrays: Sequence[Any]) -> None:
        image = arrays[self.array][
            tuple(slice(spans[0].start, spans[-1].stop) for spans in self.region)
        ]
        for axis, spans in enumerate(self.region):
            if len(spans) > 1:
                cuts = [slice(s.start - spans[0].start, s.stop - spans[0].start) for s in spans]
                image = np.concatenate([image[(*[slice(None)] * axis, c)] for c in cuts], axis)
        queue.write(memories[self.memory], 0, image.transpose(self.order))


@dataclass(frozen=True)
class _Deliver:
    """Copies dense memory into a part of the caller's NumPy array."""

    part: tuple[slice, ...]
    order: Order
    memory: int

    def __call__(self, queue: Queue, memories: list[Memory], arrays: Sequence[Any]) -> None:
        queue.read(memories[self.memory], 0, arrays[0][self.part].transpose(self.order))


@dataclass
class Program:
    """It holds no state of a run, so threads can share it."""

    device: Device
    result: Layout  # where the caller gives no `out`
    inputs: int
    size: int = 0  # roughly, in bytes
    _tiles: list[list[_Step]] = field(default_factory=list)  # they can run in any order
    _own: list[Memory] = field(default_factory=list)  # they follow the caller's memories
    _workspaces: dict[int, int] = field(default_factory=dict)  # sizes, by index of memory
    _scratch: int = 0

    @property
    def memory(self) -> int:
        """The most bytes of the device that a run takes, besides the caller's arrays."""
        travels = self.result.is_numpy and not self.device.is_host
        lanes = min(len(self._tiles), LANES) if travels else 1
        return lanes * sum(self._workspaces.values()) + self._scratch + self.size

    def run_on_host(self, *arrays: NDArray[Any]) -> None:
        """The result, and then the inputs."""
        device = self.device
        if device.is_host:
            self.run_in(device.queue, [*map(device.borrow, arrays)], arrays)
            return
        with device.lanes(sum(self._workspaces.values())) as lanes:
            ready = [
                (q, self._allocate(q, [None] * len(arrays))) for q in lanes[: len(self._tiles)]
            ]
            for steps, (queue, memories) in zip(self._tiles, itertools.cycle(ready)):
                for step in steps:
                    step(queue, memories, arrays)

    def run_in(self, queue: Queue, given: list[Memory], arrays: Sequence[Any] = ()) -> None:
        """Kernels use the memories, and copies use the NumPy arrays."""
        memories = self._allocate(queue, given)
        for steps in self._tiles:
            for step in steps:
                step(queue, memories, arrays)
        if self._workspaces:
            queue.recycle(memories[next(iter(self._workspaces))])

    def _allocate(self, queue: Queue, given: list[Memory]) -> list[Memory]:
        memories = given + self._own
        if sizes := self._workspaces:
            for index, memory in zip(sizes, queue.workspaces(sizes.values()), strict=True):
                memories[index] = memory
        return memories


@functools.lru_cache(maxsize=256)
def _shared(device: Device, content: bytes) -> Memory:
    """Plans that differ only in their weights upload only those."""
    return device.constant(np.frombuffer(content, np.uint8))


class Recorder:
    """Writes a program. Workspaces whose turn is over lend their memory to later ones."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._slots: dict[Slot, int] = {}
        self._tables: dict[bytes, int] = {}
        self._free: list[int] = []

    def begin_tile(self, tile: Box) -> None:
        self._program._tiles.append([])

    def begin_step(self, step: Pass | Slice) -> None:
        pass

    def launch(self, launch: Launch) -> None:
        compiled, arguments = build(launch.kernel, self._program.device), launch.arguments
        values = tuple(arguments[name] for name in compiled.struct.names or ())
        parameters = np.array(values, compiled.struct).tobytes()
        buffers = tuple(self._memory(arguments[name]) for name in compiled.buffers)
        self._add(_Run(compiled.executable, buffers, parameters, launch.grid, launch.scratch))
        self._finish(launch)

    def _finish(self, launch: Launch) -> None:
        threads = min(math.prod(launch.grid), self._program.device.limits.cores)
        self._program._scratch = max(self._program._scratch, threads * launch.scratch)
        self.release(launch.spent)

    def fetch(self, given: View, dense: View, order: Order) -> None:
        stored = tuple(
            tuple(range(place(held, span.start), place(held, span.stop)) for span in spans)
            for spans, held in zip(dense.region, given.region, strict=True)
        )
        self._add(_Fetch(self._memory(given.slot), stored, order, self._memory(dense.slot)))

    def deliver(self, part: tuple[slice, ...], order: Order, slot: Slot) -> None:
        self._add(_Deliver(part, order, self._memory(slot)))

    def release(self, slot: Slot | None) -> None:
        if isinstance(slot, Workspace) and slot in self._slots:
            self._free.append(self._slots.pop(slot))

    def _add(self, step: _Step) -> None:
        self._program._tiles[-1].append(step)
        self._program.size += 1024

    def _new_memory(self, memory: Memory) -> int:
        self._program._own.append(memory)
        return self._program.inputs + len(self._program._own)

    def _constant(self, content: bytes) -> Memory:
        upload = _shared if len(content) <= _LARGEST_SHARED else _shared.__wrapped__
        return upload(self._program.device, content)

    def _memory(self, slot: Slot | NDArray[Any]) -> int:
        program = self._program
        if isinstance(slot, Given):
            return slot.index
        if isinstance(slot, Table | np.ndarray):
            values = slot.values if isinstance(slot, Table) else slot
            if (content := values.tobytes()) not in self._tables:
                self._tables[content] = self._new_memory(self._constant(content))
                program.size += len(content)
            return self._tables[content]
        if slot not in self._slots:
            assert isinstance(slot, Workspace)
            self._slots[slot] = index = self._free.pop() if self._free else self._new_memory(None)
            program._workspaces[index] = max(program._workspaces.get(index, 0), slot.size)
        return self._slots[slot]
