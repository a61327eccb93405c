"""A plan: the launches and copies of each tile, and the memory that they share. It is only data."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vicinal._compiler.build import Description
from vicinal._devices import Device
from vicinal._devices.gpu import TRANSFER_QUEUES
from vicinal._ir.regions import Region
from vicinal._ir.tracing import Param, example
from vicinal._kernels.job import Check, Launch, Repeat, Slot, Workspace
from vicinal._planner.views import Layout, Order
from vicinal._records import frozen

CELL_BYTES = 72  # of the lists that a window is planned with
_COMMAND_BYTES = 1024  # roughly, once it is loaded


@frozen(eq=False)
class Numbered(Slot):
    """A memory of a run: first the results, then the inputs, and then the workspaces."""

    index: int


class Copy(NamedTuple):
    """Between a region of the caller's NumPy array and dense memory."""

    is_upload: bool
    array: int
    region: Region
    order: Order
    memory: int


Command: TypeAlias = Launch | Copy | Repeat | Check


class PassSummary(NamedTuple):
    """A pass or a slice, for `explain`: what it does, and each kernel with its method."""

    work: str  # "" for a slice
    kernels: dict[Description, str]


@dataclass
class Plan:
    device: Device
    results: tuple[Layout, ...]  # where the caller gives no `out`
    arrays: int  # results and inputs
    tiles: list[list[Command]] = field(default_factory=list)  # they can run in any order
    tile_shape: tuple[int, ...] = ()  # of the first
    stages: list[PassSummary] = field(default_factory=list)
    workspaces: list[int] = field(default_factory=list)  # sizes
    scratch: int = 0
    nbytes: int = 0  # roughly, of its commands and tables
    listed_cells: int = 0  # the most that were at hand at once, while it was made
    is_provisional: bool = False  # it has general kernels, and is for one call only
    _tables: set[object] = field(default_factory=set)
    _in_use: dict[Slot, int] = field(default_factory=dict)
    _free: list[int] = field(default_factory=list)

    @property
    def memory(self) -> int:
        """The most bytes of the device that a run takes, besides the caller's arrays."""
        travels = self.results[0].is_numpy and not self.device.is_host
        queues = min(len(self.tiles), TRANSFER_QUEUES) if travels else 1
        running = queues * sum(self.workspaces) + self.scratch
        return running + self.nbytes + CELL_BYTES * self.listed_cells

    def add(self, command: Launch | Repeat | Check) -> None:
        if isinstance(command, Launch):
            self._add(self._numbered(command))
        elif isinstance(command, Repeat):
            self._add(Repeat([*map(self._numbered, command.body)], self._argument(command.flag)))
        else:
            self._add(command._replace(flag=self._argument(command.flag)))

    def _numbered(self, launch: Launch) -> Launch:
        arguments = {name: self._argument(value) for name, value in launch.arguments.items()}
        if launch.scratch:
            threads = min(math.prod(launch.grid), self.device.limits.cores)
            self.scratch = max(self.scratch, threads * launch.scratch)
        for slot in launch.spent:
            self.release(slot)
        return launch._replace(arguments=arguments)

    def copy(
        self, array: Any, region: Region, order: Order, dense: Any, *, is_upload: bool
    ) -> None:
        self._add(Copy(is_upload, array.index, region, order, self._argument(dense).index))

    def release(self, slot: object) -> None:
        """A workspace whose turn is over lends its memory to later ones."""
        if isinstance(slot, Workspace) and slot in self._in_use:
            self._free.append(self._in_use.pop(slot))

    def _add(self, command: Command) -> None:
        self.tiles[-1].append(command)
        self.nbytes += _COMMAND_BYTES

    def _argument(self, value: Any) -> Any:
        if isinstance(value, np.ndarray | Param) and (key := table_key(value)) not in self._tables:
            self._tables.add(key)
            self.nbytes += example(value).nbytes
        if not isinstance(value, Workspace):
            return value
        if value not in self._in_use:
            if not self._free:
                self._free.append(len(self.workspaces))
                self.workspaces.append(0)
            self._in_use[value] = index = self._best_fit(value.size)
            self._free.remove(index)
            self.workspaces[index] = max(self.workspaces[index], value.size)
        return Numbered(value.name, self.arrays + self._in_use[value])

    def _best_fit(self, size: int) -> int:
        """The free workspace that has to grow the least, and then the smallest and the latest."""
        sizes = [example(each) for each in self.workspaces]
        return min(reversed(self._free), key=lambda i: (max(example(size) - sizes[i], 0), sizes[i]))


def table_key(table: Any) -> object:
    """Equal for tables that can share their memory."""
    return table.name if isinstance(table, Param) else table.tobytes()
