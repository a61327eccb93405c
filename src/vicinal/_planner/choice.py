"""Whether an image on the host is worth sending to a GPU.

Both estimates are for a warm call. The rates were fitted to the benchmark's rows; the choice
only matters near the point where the two meet, and there either answer is nearly as good.

Waking a driver takes longer than most short scripts do. So work stays on the CPU until the time
that a GPU would have saved adds up to that of waking one.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from vicinal._compiler.ir import F64
from vicinal._devices import Device, find, first_gpu, is_awake
from vicinal._devices.gpu import Gpu
from vicinal._ir.graph import Graph
from vicinal._ir.tracing import example
from vicinal._kernels.global_node import KernelGlobal
from vicinal._kernels.stencil import KernelStencil

# Of one CPU thread, a second.
_MULTIPLY_ADD_VECTORS = 1.3e9
_TABLE_VECTORS = 0.7e9
_BYTES = 12e9

_MEMORY_BYTES = 77e9  # a second, for all threads together
_LEAST_GAIN = 2e-4  # seconds; for less, no driver is even loaded
_TRANSFER = 2.5e-4  # seconds, however small the image
_TRANSFER_PASSES = 2.6  # through memory: the host copies each pixel to pinned memory and out again
_GPU_TABLE_SHARE = 1 / 8  # a table entry costs a GPU as much as eight multiply-adds


_WAKING = 0.3  # seconds

_forgone = 0.0  # seconds, in this process


class Choice(NamedTuple):
    device: Device
    forgone: float = 0  # seconds of each run, which a GPU that is still asleep might have saved


def forgo(seconds: float) -> bool:
    """Note time that a GPU might have saved, and return whether it is now time to wake one."""
    global _forgone
    _forgone += seconds
    return _forgone >= _WAKING


def best_device(graph: Graph, pixels: int) -> Choice:
    """Choose a device for so many pixels of a graph's outputs."""
    cpu = find("cpu")
    stencils = [node for node in graph.nodes if isinstance(node, KernelStencil)]
    wholes = [node for node in graph.nodes if isinstance(node, KernelGlobal)]
    moved = sum(node.dtype.itemsize for node in (*graph.sources, *graph.outputs))

    # Each time is for one pixel.
    def on_cpu(stencil: KernelStencil) -> float:
        rate = _MULTIPLY_ADD_VECTORS if stencil.multiplies else _TABLE_VECTORS
        return stencil.cost * stencil.dtype.itemsize / cpu.limits.vector_bytes / rate

    def on_gpu(stencil: KernelStencil, gpu: Gpu) -> float:
        share = 1 / 2 if stencil.multiplies else _GPU_TABLE_SHARE
        # Most GPUs run 64-bit arithmetic at a small fraction of their rate.
        slowdown = 32 if stencil.dtype.itemsize == 8 else 1
        return stencil.cost * slowdown / (share * gpu.multiply_adds)

    def repays(saving: float, fixed: float) -> bool:
        return saving > 0 and pixels > int(fixed / saving)

    in_memory = moved / min(_BYTES * cpu.limits.cores, _MEMORY_BYTES)
    at_home = math.hypot(in_memory, sum(map(on_cpu, stencils)) / cpu.limits.cores)  # they overlap
    at_home += 1e-9 * sum(node.algorithm.cost for node in wholes) / cpu.limits.cores
    saving = at_home - _TRANSFER_PASSES * in_memory
    if not repays(saving, _TRANSFER + _LEAST_GAIN):
        return Choice(cpu)
    if not (is_awake() or forgo(seconds := saving * example(pixels))):
        return Choice(cpu, seconds)
    if not isinstance(gpu := first_gpu(), Gpu):
        return Choice(cpu)
    if not gpu.has_float64 and any(node.dtype == F64 for node in graph.nodes):
        return Choice(cpu)  # which is quicker than its emulation
    return Choice(gpu if repays(saving - sum(on_gpu(s, gpu) for s in stencils), _TRANSFER) else cpu)
