"""Where device="auto" sends an image on the host."""

import re

import numpy as np
import pytest
from checks import assert_same_bits

import vicinal as vc
from vicinal._devices import find, first_gpu
from vicinal._planner import choice
from vicinal._runtime import specialise
from vicinal._runtime.cache import CACHE

_HEAVY = np.ones((700, 700), np.float32), np.ones((61, 61))


@pytest.fixture
def pretend_gpu(opencl, monkeypatch):
    """An OpenCL device that passes for a fast GPU, and notes when it is asked for and used."""
    real, events = find(opencl), []
    device = type(real)(real.name, real.handle)
    device.multiply_adds, device.events = 1e14, events
    queues = device.transfer_queues
    device.transfer_queues = lambda memory: events.append("used") or queues(memory)
    CACHE.clear()
    monkeypatch.setattr(choice, "first_gpu", lambda: events.append("sought") or device)
    monkeypatch.setattr(choice, "is_awake", lambda: True)
    yield device
    CACHE.clear()


def test_a_small_call_never_looks_for_a_gpu(pretend_gpu):
    vc.correlate(np.ones((128, 128), np.float32), np.ones((15, 15)))
    vc.erode(np.ones((1024, 1024), np.uint8), 3)
    assert pretend_gpu.events == []


def test_a_driver_sleeps_until_waking_it_would_have_paid(pretend_gpu, monkeypatch):
    monkeypatch.setattr(choice, "_forgone", 0.0)
    for module in choice, specialise:
        monkeypatch.setattr(module, "is_awake", lambda: "sought" in pretend_gpu.events)
    monkeypatch.setattr(specialise, "first_gpu", choice.first_gpu)
    vc.correlate(*_HEAVY)
    assert pretend_gpu.events == []
    for _ in range(200):
        if "used" not in pretend_gpu.events:
            vc.correlate(*_HEAVY)
    assert pretend_gpu.events == ["sought", "sought", "used"]


def test_heavy_work_goes_to_a_fast_gpu(pretend_gpu):
    assert (vc.correlate(*_HEAVY) == 61 * 61).all()
    assert pretend_gpu.events == ["sought", "used"]


def test_heavy_work_stays_away_from_a_slow_gpu(pretend_gpu):
    pretend_gpu.multiply_adds = 1e9
    vc.correlate(*_HEAVY)
    assert pretend_gpu.events == ["sought"]


def test_the_cpu_takes_over_from_a_gpu_that_nobody_named(pretend_gpu):
    pretend_gpu.has_float64 = False
    result = vc.correlate(*_HEAVY, dtype=np.float64)
    assert_same_bits(result, np.full((700, 700), 61.0 * 61))
    assert pretend_gpu.events == ["sought"]


def test_only_a_device_that_its_driver_calls_a_gpu_is_chosen(opencl):
    """PoCL is the CPU over again, and slower."""
    import pyopencl

    listed = [find(each.name) for each in vc.devices() if each.name.startswith("opencl")]
    for device in listed:
        assert device.is_gpu == (device.handle.type == pyopencl.device_type.GPU)
    heavy = vc.correlate(vc.lazy(np.ones((3000, 3000), np.float32)), _HEAVY[1])
    chosen = find(re.search(r"device +(\S+)", heavy.explain())[1])
    assert chosen is (first_gpu() or find("cpu"))
    assert chosen.is_gpu == any(each.is_gpu for each in vc.devices())
