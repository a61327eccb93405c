"""Compiles CUDA C++, which needs neither a GPU nor a driver."""

from __future__ import annotations

from typing import Any

from cuda.bindings import nvrtc
from cuda.core import Program, ProgramOptions

from vicinal._devices.base import DeviceError

# The same bits as on other devices need exact division and roots, and no fusing but our own.
_OPTIONS: dict[str, Any] = {"fma": False, "prec_div": True, "prec_sqrt": True, "ftz": False}


def toolchain() -> str:
    _, major, minor = nvrtc.nvrtcVersion()
    return f"NVRTC {major}.{minor} {_OPTIONS}"


def architectures() -> list[int]:
    """Return the GPUs that NVRTC compiles for, such as 90 for sm_90."""
    return list(nvrtc.nvrtcGetSupportedArchs()[1])


def translate(source: str, name: str, architecture: str) -> bytes:
    try:
        options = ProgramOptions(name=name, arch=architecture, std="c++17", **_OPTIONS)
        return bytes(Program(source, "c++", options).compile("cubin").code)
    except Exception as error:  # cuda-core does not export its exception types
        raise DeviceError(
            f'NVRTC could not compile {name} for {architecture}; device="opencl" may: {error}'
        ) from error
