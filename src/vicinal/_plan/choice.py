"""Whether an image on the host is worth sending to a GPU.

Both estimates are for a warm call. The rates were fitted to the benchmark's rows; the choice
only matters near the point where the two meet, and there either answer is nearly as good.
"""

from __future__ import annotations

import math

from vicinal._devices import Device, find, first_gpu
from vicinal._devices.gpu import Gpu
from vicinal._graph.nodes import Correlate, Node, Separable, Stencil
from vicinal._graph.regions import Box, volume
from vicinal._graph.walks import in_order

# Of one CPU thread, a second.
_MULTIPLY_ADD_VECTORS = 1.3e9
_FOLD_VECTORS = 0.7e9
_BYTES = 12e9

_MEMORY_BYTES = 77e9  # a second, for all threads together
_LEAST_GAIN = 2e-4  # seconds; for less, no driver is even loaded
_TRIP = 2.5e-4  # seconds, however small the image
_TRIP_PASSES = 2.6  # through memory: the host copies each pixel to pinned memory and out again
_GPU_FOLD_SHARE = 1 / 8  # a table entry costs a GPU as much as eight multiply-adds


def best_device(root: Node, box: Box, source_size: int) -> Device:
    """`source_size` is that of one pixel of each input, together."""
    cpu, pixels = find("cpu"), volume(box)
    stencils = [node for node in in_order(root) if isinstance(node, Stencil)]
    moved = pixels * (source_size + root.dtype.itemsize)

    def on_cpu(stencil: Stencil) -> float:
        rate = (
            _MULTIPLY_ADD_VECTORS if isinstance(stencil, Correlate | Separable) else _FOLD_VECTORS
        )
        return pixels * stencil.cost * stencil.dtype.itemsize / cpu.limits.vector_bytes / rate

    in_memory = moved / min(_BYTES * cpu.limits.cores, _MEMORY_BYTES)
    at_home = math.hypot(in_memory, sum(map(on_cpu, stencils)) / cpu.limits.cores)  # they overlap
    trip = _TRIP + _TRIP_PASSES * in_memory
    if at_home - trip < _LEAST_GAIN or not isinstance(gpu := first_gpu(), Gpu):
        return cpu

    def on_gpu(stencil: Stencil) -> float:
        share = 1 / 2 if isinstance(stencil, Correlate | Separable) else _GPU_FOLD_SHARE
        # Most GPUs run 64-bit arithmetic at a small fraction of their rate.
        slowdown = 32 if stencil.dtype.itemsize == 8 else 1
        return pixels * stencil.cost * slowdown / (share * gpu.multiply_adds)

    return gpu if trip + sum(map(on_gpu, stencils)) < at_home else cpu
