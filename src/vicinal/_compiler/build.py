"""Turns a kernel's description into code that a device can launch."""

from __future__ import annotations

import functools
import marshal
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from typing import Any, Protocol

import numpy as np

from vicinal._compiler import ir
from vicinal._compiler.dialects import DIALECTS
from vicinal._compiler.fingerprints import fingerprint
from vicinal._compiler.language import trace
from vicinal._devices import Device, cache
from vicinal._devices.host import Executor, thread_count
from vicinal._forks import helping


class Description(Protocol):
    """Everything that shapes a kernel's code. Equal descriptions share one compiled kernel."""

    @property
    def name(self) -> str: ...

    @property
    def threads(self) -> int: ...

    def write(self) -> None: ...

    def __hash__(self) -> int: ...


class CompiledKernel:
    """A kernel for one device. Its code is loaded by `load`."""

    def __init__(self, source: str, name: str, buffers: Sequence[str], fields: Any) -> None:
        self.source, self.name, self.buffers = source, name, tuple(buffers)
        self.struct: np.dtype[np.void] = np.dtype([*map(tuple, fields)], align=True)
        self.kernel: object = None
        self.is_new = False  # it has just been traced, so its binary is unlikely to be on disk


def render(kernel: ir.Kernel, language: str) -> str:
    # A process whose kernels are all on disk needs neither renderer.
    from vicinal._compiler import c, llvm

    return llvm.render(kernel) if language == "llvm" else c.render(kernel, DIALECTS[language])


def _traced(description: Description, device: Device) -> ir.Kernel:
    return trace(
        description.write,
        description.name,
        description.threads,
        has_float64=device.has_float64,
        is_for_gpu=device.language in DIALECTS,
    )


def source_of(description: Description, device: Device) -> str:
    return _rendered(_traced(description, device), device)


def _rendered(kernel: ir.Kernel, device: Device) -> str:
    if device.has_float64 and device.has_wide_atomics:
        return render(kernel, device.language)
    from vicinal._compiler.emulation import EmulatingRenderer

    return EmulatingRenderer(kernel, device).source()


@functools.lru_cache(maxsize=512)
def build(description: Description, device: Device) -> CompiledKernel:
    """Return a kernel with its source, which comes from the disk if it has been traced before."""
    traced = list[ir.Kernel]()

    def write() -> bytes:
        traced.append(kernel := _traced(description, device))
        fields = [(name, each.type.name) for name, each in kernel.parameters.items()]
        return marshal.dumps((_rendered(kernel, device), kernel.name, [*kernel.buffers], fields))

    if key := fingerprint(description):
        abilities = device.has_float64, device.has_wide_atomics
        target = f"{device.language} {abilities} {device.toolchain} {marshal.version}"
        compiled = CompiledKernel(*cache.compiled(f"{target} {key}", write, marshal.loads))
    else:
        compiled = CompiledKernel(*marshal.loads(write()))
    compiled.is_new = bool(traced)
    return compiled


def load(
    descriptions: Collection[Description], device: Device
) -> dict[Description, CompiledKernel]:
    """Return kernels that are ready to launch. New ones are compiled side by side."""
    kernels = dict[Description, CompiledKernel]()
    with ExitStack() as stack:
        pool = None
        for description in descriptions:
            kernels[description] = each = build(description, device)
            if each.is_new and len(descriptions) > 1 and cache.is_on():
                pool = pool or stack.enter_context(Executor(thread_count()))
                pool.submit(helping(device.precompile), each.source, each.name)
            each.is_new = False
    for description, each in kernels.items():
        if source := each.source:
            each.kernel, each.source = device.compile(source, each.name, description.threads), ""
    return kernels
