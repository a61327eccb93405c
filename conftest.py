"""Which devices the tests run on, and the names that docstring examples use.

VICINAL_TEST_REQUIRE=opencl,torch makes a failure of a missing device, tool or library.
VICINAL_TEST_SCALE=10 draws ten times as many random cases.
"""

import functools
import os
from collections import Counter

import numpy as np
import pytest
from harness import lacking

import vicinal as vc
from vicinal._arrays import devices
from vicinal._devices import find
from vicinal._filters import eager
from vicinal._kernels import schedules
from vicinal._kernels.cpu import integral, strip
from vicinal._lazy import evaluation
from vicinal._plan import Kept, signals, tiles

ACCELERATORS = ["opencl", "cuda"]

os.environ["VICINAL_CACHE_DIR"] = ""  # tests compile afresh, and leave the user's cache alone


@functools.cache
def _why_missing(name):
    try:
        vc.to_device(0, name)
    except vc.DeviceError as error:
        return str(error)
    return None


def _present(name):
    if why := _why_missing(name):
        lacking(name, why)
    return name


@pytest.fixture(params=["cpu", *ACCELERATORS])
def device(request):
    return _present(request.param)


@pytest.fixture(params=ACCELERATORS)
def accelerator(request):
    return _present(request.param)


@pytest.fixture
def opencl():
    return _present("opencl")


@pytest.fixture
def cuda():
    return _present("cuda")


@pytest.fixture
def install(monkeypatch):
    """Makes a device answer to the name "odd"."""

    def install(device):
        device.name = "odd"
        monkeypatch.setattr(devices, "find", lambda name: device if name == "odd" else find(name))
        return "odd"

    return install


@pytest.fixture
def tiny_tiles(monkeypatch):
    """Cut small images as finely as huge ones are cut."""
    monkeypatch.setattr(eager, "_programs", Kept())
    monkeypatch.setattr(evaluation, "_programs", Kept())
    for module, name, value in [
        (tiles, "_TILE_BYTES_PER_THREAD", 512),
        (tiles, "_GPU_TILE_BYTES", 512),
        (tiles, "_LEAST_SIDE", 5),
        (tiles, "_HALOS_PER_TILE", 0),
        (tiles, "_WORK_PER_CORE", 2000),
        (strip, "_LEAST_TASK", 16),
        (strip, "_WIDEST_ROW_BYTES", 64),
        (signals, "_ROW", 4),
        (signals, "_HALOS_PER_ROW", 1),
        (signals, "_ENOUGH_ROWS", 4),
        (schedules, "_LEAST_PACKED_WORK", 0),
        (integral, "_LEAST_BAND", 8),
        (integral, "_CACHED_BYTES", 0),
    ]:
        monkeypatch.setattr(module, name, value)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(np=np, vc=vc)


def pytest_terminal_summary(terminalreporter):
    descriptions = {device.name: device.description for device in vc.devices()}
    for name in ["cpu", *ACCELERATORS]:
        if not _why_missing(name):
            terminalreporter.line(f"Tested {name}: {descriptions[vc.to_device(0, name).device]}")
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.items():
        terminalreporter.line(f"{reason} ({count} tests)", yellow=True)
