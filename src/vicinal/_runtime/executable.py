"""An executable: a plan whose kernels are compiled and whose arguments are packed."""

from __future__ import annotations

import functools
import itertools
import struct
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from vicinal._compiler import build
from vicinal._compiler.build import CompiledKernel
from vicinal._compiler.ir import ZERO
from vicinal._devices import Device, Launcher, Memory, Queue
from vicinal._devices.host import address_of
from vicinal._ir.tracing import Param, Size, apply
from vicinal._kernels.job import Check, Repeat, launches_in
from vicinal._planner.plan import Command, Copy, Numbered, PassSummary, Plan, table_key
from vicinal._planner.views import Layout
from vicinal._runtime.buffers import Buffer


class Summary(NamedTuple):
    """What an executable has in common with those for other sizes and values."""

    device: Device
    stages: Sequence[PassSummary] = ()
    nbytes: int = 0  # roughly, of its commands and tables


class Executable:
    """Eager calls, compiled functions, a stream's blocks and Dask's tasks all run one of these.

    It holds no state of a run, so threads can share it.
    """

    is_replayed = True  # so it is cheap to make again

    def __init__(
        self,
        summary: Summary,
        results: Sequence[Layout],  # where the caller gives no `out`
        tiles: Sequence[Sequence[Launcher]] = (),
        tile_shape: Sequence[int] = (),
        workspaces: Sequence[int] = (),
        constants: Sequence[Memory] = (),
        memory: int = 0,  # the most bytes of the device that a run takes, besides the arrays
    ) -> None:
        self.summary, self.results, self.memory = summary, results, memory
        self.tiles, self.tile_shape = tiles, tile_shape
        self._workspaces, self._constants = workspaces, [*constants]
        self._only = tiles[0][0] if len(tiles) == 1 == len(tiles[0]) and not workspaces else None

    @property
    def only_launch(self) -> tuple[Launcher, list[Memory]] | None:
        """Return a run's only launch, if it has one, and its memories after the arrays'."""
        return self._only and (self._only, self._constants)

    def run(self, arrays: Sequence[Any]) -> None:
        """Run on the results and then the inputs, in the queue of the first that is on a device."""
        device = self.summary.device
        queue = next((array._queue for array in arrays if isinstance(array, Buffer)), None)
        if queue is None and not device.is_host:
            self._run_transferring(arrays)
        else:
            memories = [a._memory if isinstance(a, Buffer) else address_of(a) for a in arrays]
            self.start(queue or device.queue, memories, arrays)

    def start(self, queue: Queue, memories: list[Memory], arrays: Sequence[Any]) -> None:
        """Kernels use the arrays' memories, and copies use those that are NumPy's."""
        if self._only:  # a small call has no time for the loops below
            if self._only(queue, memories + self._constants, arrays):
                queue.retain(self)
            return
        is_captured = None
        if self._workspaces:
            memories += queue.workspaces(self._workspaces)
        memories += self._constants
        for commands in self.tiles:
            for command in commands:
                is_captured = command(queue, memories, arrays)
        if self._workspaces:
            queue.recycle(memories[len(arrays)])
        if is_captured:
            queue.retain(self)

    def _run_transferring(self, arrays: Sequence[Any]) -> None:
        """Tiles of NumPy arrays take turns on a few of a GPU's queues."""
        with self.summary.device.transfer_queues(sum(self._workspaces)) as queues:
            ready = [
                (
                    queue,
                    [*[None] * len(arrays), *queue.workspaces(self._workspaces), *self._constants],
                )
                for queue in queues[: len(self.tiles)]
            ]
            for commands, (queue, memories) in zip(self.tiles, itertools.cycle(ready)):
                for command in commands:
                    command(queue, memories, arrays)


def load(plan: Plan, after: Sequence[Launcher] = ()) -> Executable:
    """Compile a plan's kernels and upload its tables. What is traced is left for a replay to do.

    Each run ends with the calls that come `after`.
    """
    device, places, constants = plan.device, dict[object, int](), list[Memory]()
    launches = launches_in(
        each for tile in plan.tiles for each in tile if not isinstance(each, Copy)
    )
    kernels = build.load(dict.fromkeys(launch.kernel for launch in launches), device)

    def place_of(argument: Any) -> int:
        if isinstance(argument, Numbered):
            return argument.index
        if (key := table_key(argument)) not in places:
            places[key] = plan.arrays + len(plan.workspaces) + len(constants)
            constants.append(apply(device.constant, apply(np.ndarray.tobytes, argument)))
        return places[key]

    def loaded(command: Command) -> Launcher:
        if isinstance(command, Repeat):
            return apply(
                functools.partial, _repeat, [*map(loaded, command.body)], place_of(command.flag)
            )
        if isinstance(command, Check):
            return functools.partial(_check, command.message, place_of(command.flag))
        if isinstance(command, Copy):
            return apply(functools.partial, _transfer, command)
        compiled, arguments = kernels[command.kernel], command.arguments
        buffers = tuple(place_of(arguments[name]) for name in compiled.buffers)
        parameters, work = _packed(compiled, arguments), (command.grid, command.scratch)
        return apply(device.bind, compiled.kernel, buffers, parameters, *work)

    tiles = [[*map(loaded, commands)] for commands in plan.tiles]
    for last in tiles[-1:]:
        last += after
    summary = Summary(device, plan.stages, plan.nbytes)
    parts = tiles, plan.tile_shape, plan.workspaces, constants, plan.memory
    return apply(Executable, summary, plan.results, *parts)


def _packed(compiled: CompiledKernel, arguments: dict[str, Any]) -> bytes:
    """A kernel's scalar arguments, as its struct holds them."""
    known, holes = np.zeros((), compiled.struct), list[tuple[int, str, Any]]()
    for name, offset, value in _fields(compiled, arguments):
        if isinstance(value, np.ndarray | Param):
            holes.append((offset, f"{value.nbytes}s", apply(np.ndarray.tobytes, value)))
        elif isinstance(value, Size):
            holes.append((offset, f"{_INTEGERS[known[name].dtype.str[1:]]}", value))
        else:
            known[name] = value
    template, format, pieces, end = known.tobytes(), "=", list[Any](), 0
    for offset, code, value in [*holes, (len(template), "0s", b"")]:
        if offset > end:
            format, pieces = f"{format}{offset - end}s", [*pieces, template[end:offset]]
        format, pieces, end = format + code, [*pieces, value], offset + struct.calcsize(f"={code}")
    return apply(struct.Struct(format).pack, *pieces)


_INTEGERS = {"i4": "i", "u4": "I", "i8": "q", "u8": "Q"}


def _fields(compiled: CompiledKernel, arguments: dict[str, Any]) -> Iterator[tuple[str, int, Any]]:
    """Each field's name, offset and argument. One array fills a run of `language.parameters`."""
    for name, (_, offset, *_) in (compiled.struct.fields or {}).items():
        if name in arguments:
            yield name, offset, arguments[name]
        elif name.endswith("_0"):
            yield name, offset, arguments[name.removesuffix("_0")]
        else:
            assert name == ZERO or name.rpartition("_")[0] in arguments, name


def _transfer(copy: Copy, queue: Queue, memories: list[Memory], arrays: Sequence[Any]) -> None:
    part = arrays[copy.array][tuple(slice(spans[0].start, spans[-1].stop) for spans in copy.region)]
    for axis, spans in enumerate(copy.region):
        if len(spans) > 1:
            cuts = [slice(s.start - spans[0].start, s.stop - spans[0].start) for s in spans]
            part = np.concatenate([part[(*[slice(None)] * axis, cut)] for cut in cuts], axis)
    move = queue.write if copy.is_upload else queue.read
    move(memories[copy.memory], 0, part.transpose(copy.order))


def _repeat(
    body: Sequence[Launcher], flag: int, queue: Queue, memories: list[Memory], arrays: Sequence[Any]
) -> None:
    while True:
        for launch in body:
            launch(queue, memories, arrays)
        if not queue.flag(memories[flag]):
            return


def _check(message: str, flag: int, queue: Queue, memories: list[Memory], arrays: Any) -> None:
    if queue.flag(memories[flag]):
        raise ValueError(message)
