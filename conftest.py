"""Which devices the tests run on, and the names that docstring examples use.

docs/testing.md lists the variables of the environment that change them.
"""

import contextlib
import functools
import os
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import surroundings
from harness import lacking

import vicinal as vc
from vicinal._devices import find
from vicinal._interop import devices
from vicinal._kernels.job import launches_in
from vicinal._kernels.tuning import Tuning
from vicinal._planner.plan import Plan
from vicinal._runtime import specialise
from vicinal._runtime.cache import CACHE
from vicinal._runtime.specialise import tuned

ACCELERATORS = ["opencl", "cuda"]

_NEEDS = {"src/vicinal/torch": ["torch"], "docs/training.md": ["torch", "jax"]}
collect_ignore = [path for path, names in _NEEDS.items() if not all(map(find_spec, names))]

# The tests and their processes share compiled kernels, and leave the user's cache alone.
os.environ["VICINAL_CACHE_DIR"] = str(Path(__file__).parent / "build" / "test-kernels")

IS_SMALL = bool(os.environ.get("VICINAL_TEST_SMALL"))


def pytest_configure():
    # The tests are one long sweep, and are to try the kernels that a repeated call would get.
    specialise.tuning = Tuning(least_sweep=10**9)
    if IS_SMALL:
        surroundings.make_small(find("opencl"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except vc.DeviceError as error:
        if IS_SMALL and "has no 64-bit atomics" in str(error):
            pytest.skip("the small device refuses the extremes of 64-bit pixels")
        raise


@functools.cache
def _why_missing(name):
    try:
        vc.to_device(0, name)
    except vc.DeviceError as error:
        return str(error)
    if name == "opencl":  # PoCL has a cache of its own, and takes seconds to hand a binary over
        type(find(name)).saves_binaries = find(name).is_gpu
    return None


def _present(name):
    if why := _why_missing(name):
        lacking(name, why)
    return name


@pytest.fixture(params=["cpu", pytest.param("opencl", marks=pytest.mark.thorough), "cuda"])
def device(request):
    """PoCL takes a second for each kernel, so the quick tests try it only through `accelerator`."""
    return _present(request.param)


@pytest.fixture(params=["cpu", *(pytest.param(n, marks=pytest.mark.slow) for n in ACCELERATORS)])
def each_device(request):
    """For tests that build many large kernels, which takes PoCL minutes."""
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
    """Gives a device a name that it answers to."""

    def install(device):
        device.name = own = "opencl:77"
        CACHE.clear()  # another device may have had the name
        monkeypatch.setattr(devices, "find", lambda name: device if name == own else find(name))
        return own

    return install


@pytest.fixture
def tune():
    """Changes the planner's `Tuning` for the rest of the test."""
    with contextlib.ExitStack() as undo:
        yield lambda **changes: undo.enter_context(tuned(**changes))


@pytest.fixture
def launches(monkeypatch):
    """The launches that are planned, in order. Nothing planned earlier is remembered."""
    seen, add = [], Plan.add
    CACHE.clear()
    monkeypatch.setattr(
        Plan, "add", lambda plan, it: seen.extend(launches_in([it])) or add(plan, it)
    )
    return seen


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _doctests(request, doctest_namespace):
    doctest_namespace.update(np=np, vc=vc)
    if isinstance(request.node, pytest.DoctestItem):  # some write a file
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


def pytest_terminal_summary(terminalreporter):
    descriptions = {device.name: device.description for device in vc.devices()}
    for name in ["cpu", *ACCELERATORS]:
        if not _why_missing(name):
            terminalreporter.line(f"Tested {name}: {descriptions[vc.to_device(0, name).device]}")
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.items():
        terminalreporter.line(f"{reason} ({count} tests)", yellow=True)
