"""Grows seeds within a mask on the host, at a cost that follows the pixels reached.

How far a flood goes is known only as it runs, so it has no graph.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.build import build
from vicinal._devices import find
from vicinal._devices.host import address_of
from vicinal._kernels.flood import FloodKernel

_LAUNCH_WORK = 1 << 23  # neighbours: some tens of milliseconds


def flood(
    seeds: NDArray[np.bool_], room: NDArray[np.bool_], steps: NDArray[np.intp], rounds: float
) -> NDArray[np.bool_]:
    """What is left of `room`, which holds no seed, after so many rounds of `steps` from those."""
    margins = np.abs(steps).max(axis=0).tolist()
    inside = tuple(slice(n, n + side) for n, side in zip(margins, room.shape, strict=True))
    is_open = np.zeros(np.add(room.shape, np.multiply(margins, 2)), bool)
    is_open[inside] = seeds
    first = np.flatnonzero(is_open)
    is_open[inside] = room
    queue = np.empty(len(first) + np.count_nonzero(room), np.int64)
    queue[: len(first)], ends = first, np.array([0, len(first)], np.int64)

    cpu = find("cpu")
    kernel = build(FloodKernel(), cpu)
    arrays: dict[str, NDArray[Any]] = {"open": is_open, "queue": queue, "ends": ends}
    arrays["steps"] = (steps @ is_open.strides).astype(np.int64)
    memories = [address_of(arrays[name]) for name in kernel.buffers]
    places, parameters = tuple(range(len(memories))), np.zeros((), kernel.struct)
    parameters["step_count"] = len(steps)
    while rounds > 0 and ends[0] < ends[1]:
        rounds, last = rounds - 1, len(queue) if rounds == math.inf else ends[1]
        while ends[0] < min(last, ends[1]):
            parameters["stop"] = min(last, ends[0] + _LAUNCH_WORK // len(steps) + 1)
            launch = cpu.bind(kernel.kernel, places, parameters.tobytes(), (1, 1, 1), 0)
            launch(cpu.queue, memories, ())
    return is_open[inside]
