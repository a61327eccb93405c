"""The time that no library can beat: a copy of the bytes, or the arithmetic at its peak."""

import functools
from dataclasses import dataclass

import numpy as np
from measure import milliseconds

from vicinal._compiler import language as kernel
from vicinal._compiler.build import load
from vicinal._compiler.ir import F32
from vicinal._devices import find

_ROUNDS, _CHAINS = 1 << 12, 12  # enough independent chains to hide an instruction's latency
_UNROLLED = 8


@dataclass(frozen=True)
class _Peak:
    """Nothing but fused multiply-adds."""

    lanes: int
    threads: int
    name = "peak"

    def write(self):
        factor = kernel.parameter("factor", F32).splat(self.lanes)
        chains = [kernel.Variable("chain", factor * float(i)) for i in range(_CHAINS)]
        for _ in kernel.loop(0, _ROUNDS, _UNROLLED):
            for chain in chains * _UNROLLED:
                chain.value = kernel.fma(chain.value, factor, factor)
        kernel.buffer("sink", F32, writable=True)[0] = sum(chain.value for chain in chains)


def _multiply_add_milliseconds(library):
    device = find(library.device)
    queue = device.queue
    peak = _Peak(device.limits.vector_bytes // 4 or 1, 1 if device.is_host else 256)
    groups = device.limits.cores * (256 if device.is_host else 16)
    loaded, sink = load([peak], device)[peak].kernel, queue.allocate(64)
    launch = device.bind(loaded, (0,), np.float32(0.5).tobytes(), (groups, 1, 1), 0)

    def call():
        launch(queue, [sink], ())
        return queue

    call().synchronize()
    return milliseconds(library, call, min) / (
        groups * peak.threads * peak.lanes * _ROUNDS * _CHAINS
    )


class Floor:
    def __init__(self, vicinal, copier):
        self._multiply_add = _multiply_add_milliseconds(vicinal)
        self._copier, self._copy = copier, functools.cache(self._time_copy)

    def _time_copy(self, size):
        call = self._copier.copy(*(self._copier.put(np.ones(size, np.uint8)) for _ in range(2)))
        self._copier.wait(call())
        return milliseconds(self._copier, call, min)

    def milliseconds(self, row, image):
        moved = image.nbytes + image.size * row.result_type(image.dtype).itemsize
        return max(self._copy(moved // 2), self._multiply_add * row.multiply_adds * image.size)
