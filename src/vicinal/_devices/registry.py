"""Finds devices by name. A driver is loaded only when somebody asks for its devices."""

from __future__ import annotations

import functools
import re
import threading

from vicinal._devices.base import Device, DeviceError

_lock = threading.Lock()  # a device is made once: its memory belongs to its context


@functools.cache
def _discover(family: str) -> tuple[list[Device], list[str]]:
    if family == "cpu":
        from vicinal._devices.cpu import Cpu

        return [Cpu()], []
    if family == "cuda":
        return [], ['this release has no CUDA back end: NVIDIA GPUs run as device="opencl"']
    try:
        from vicinal._devices import opencl
    except ImportError as error:
        return [], [f"pyopencl could not be loaded ({error}): pip install pyopencl"]
    return opencl.discover()


def survey() -> tuple[list[Device], list[str]]:
    """Every device, and the reasons why others are missing."""
    with _lock:
        (cpus, _), (others, problems) = _discover("cpu"), _discover("opencl")
    return cpus + others, problems


@functools.lru_cache(maxsize=64)
def find(name: str) -> Device:
    match = re.fullmatch(r"(cpu)|(opencl|cuda)(?::([0-9]{1,9}))?", name)
    if not match:
        raise ValueError(f'device must be "auto", "cpu", "opencl" or "opencl:N", not {name!r}')
    with _lock:
        devices, problems = _discover(match[1] or match[2])
    index = int(match[3] or 0)
    if index >= len(devices):
        found = [f"found only {', '.join(map(str, devices))}"] if devices else []
        raise DeviceError(f"device {name!r} is not available: {'; '.join(found + problems)}")
    return devices[index]
