"""Finds devices by name. A driver is loaded only when somebody asks for its devices."""

from __future__ import annotations

import functools
import importlib
import re
import threading

from vicinal._devices.base import Device, DeviceError
from vicinal._devices.cpu import Cpu
from vicinal._forks import without_forks

# Each family of GPUs is a module here with a `discover`. The first that has one is preferred.
_REMEDIES = {
    "cuda": 'install Vicinal with its extra, as in pip install ".[cuda]"',
    "opencl": "pip install pyopencl",
}
_locks = {family: threading.Lock() for family in ("cpu", *_REMEDIES)}
_asked = set[str]()


@functools.cache
def _discover(family: str) -> tuple[list[Device], list[str]]:
    if family == "cpu":
        return [Cpu()], []
    try:
        devices, problems = importlib.import_module(f"vicinal._devices.{family}").discover()
    except ImportError as error:
        return [], [f"{family} could not be loaded ({error}): {_REMEDIES[family]}"]
    except Exception as error:  # a broken driver can fail in any way, and the CPU has to go on
        return [], [f"{family}'s driver is broken ({error}): install it again"]
    return devices, problems


def _family(family: str) -> tuple[list[Device], list[str]]:
    with (
        without_forks(),
        _locks[family],
    ):  # a device is made once: its memory belongs to its context
        _asked.add(family)
        return _discover(family)


def survey() -> tuple[list[Device], list[str]]:
    """Every device, and the reasons why others are missing."""
    devices, problems = zip(*map(_family, _locks), strict=True)
    return [d for found in devices for d in found], [p for found in problems for p in found]


def first_gpu() -> Device | None:
    gpus = (d for family in _REMEDIES for d in _family(family)[0] if d.is_gpu)
    return next(gpus, None)


def is_awake() -> bool:
    """Whether a GPU's driver has been asked for, so that asking again costs nothing."""
    return bool(_asked - {"cpu"})


def parse(name: str) -> tuple[str, int]:
    """A device's family, and its index there."""
    match = re.fullmatch(rf"(cpu)|({'|'.join(_REMEDIES)})(?::([0-9]{{1,9}}))?", name)
    if not match:
        names = ", ".join(f'"{family}", "{family}:N"' for family in _REMEDIES)
        raise ValueError(f'device must be "cpu", {names} or "auto", not {name!r}')
    return match[1] or match[2], int(match[3] or 0)


@functools.lru_cache(maxsize=64)
def find(name: str) -> Device:
    family, index = parse(name)
    devices, problems = _family(family)
    for device in devices:  # CUDA's numbers skip any GPU that it cannot use
        if name == family or device.name == f"{family}:{index}":
            return device
    found = [f"found only {', '.join(map(str, devices))}"] if devices else []
    raise DeviceError(f"device {name!r} is not available: {'; '.join(found + problems)}")
