"""From a kernel's description to code that a device can launch."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vicinal._compiler import c, ir, llvm
from vicinal._compiler.dialects import DIALECTS
from vicinal._compiler.language import trace
from vicinal._devices import Device, DeviceError


class Description(Protocol):
    """Everything that shapes a kernel's code. Equal descriptions share one compiled kernel."""

    @property
    def name(self) -> str: ...

    @property
    def threads(self) -> int: ...

    def write(self) -> None: ...

    def __hash__(self) -> int: ...


@dataclass(frozen=True)
class Compiled:
    kernel: object
    buffers: tuple[str, ...]
    struct: np.dtype[np.void]


def render(kernel: ir.Kernel, language: str) -> str:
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
    return render(_traced(description, device), device.language)


@functools.lru_cache(maxsize=512)
def build(description: Description, device: Device) -> Compiled:
    kernel = _traced(description, device)
    if not device.has_float64 and c.uses_float64(kernel):
        raise DeviceError(
            f"{device} ({device.description}) has no float64, which this call computes in: "
            'convert the image to float32, or use device="cpu"'
        )
    loaded = device.compile(render(kernel, device.language), kernel.name, kernel.threads)
    return Compiled(loaded, tuple(kernel.buffers), kernel.struct)
