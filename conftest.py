"""Which devices the tests run on, and the names that docstring examples use.

VICINAL_TEST_REQUIRE=opencl makes a missing device a failure. VICINAL_TEST_SCALE=10 draws ten
times as many random cases.
"""

import functools
import os

import numpy as np
import pytest

import vicinal as vc

ACCELERATORS = ["opencl"]


@functools.cache
def _why_missing(name):
    try:
        vc.to_device(0, name)
    except vc.DeviceError as error:
        return str(error)
    return None


def _present(name):
    if why := _why_missing(name):
        required = os.environ.get("VICINAL_TEST_REQUIRE", "").split(",")
        (pytest.fail if name in required else pytest.skip)(why)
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
def rng():
    return np.random.default_rng(0)


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(np=np, vc=vc)


def pytest_terminal_summary(terminalreporter):
    descriptions = {device.name: device.description for device in vc.devices()}
    for name in ["cpu", *ACCELERATORS]:
        if why := _why_missing(name):
            terminalreporter.write_line(f"Skipped {name}: {why}", yellow=True)
        else:
            terminalreporter.write_line(
                f"Tested {name}: {descriptions[vc.to_device(0, name).device]}"
            )
