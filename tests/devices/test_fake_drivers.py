"""Drivers that misbehave, and GPUs that are too old, none of which is at hand."""

from types import SimpleNamespace

import numpy as np
import pytest
import surroundings
from harness import library

import vicinal as vc
from vicinal._devices import registry


@pytest.mark.parametrize("refusals", [1, 9], ids=["updated in place", "takes no binary"])
@pytest.mark.thorough
def test_an_opencl_driver_that_rejects_a_binary(install, opencl, monkeypatch, tmp_path, refusals):
    monkeypatch.setenv("VICINAL_CACHE_DIR", str(tmp_path))
    before, after = surroundings.restricted(opencl), surroundings.restricted(opencl)
    before.saves_binaries = after.saves_binaries = True
    vc.erode(np.uint8([3, 1, 2]), 1, device=install(before))
    built, binaries = after._built, []

    def build(*content):
        if len(content) == 2 and len(binaries) < refusals:
            binaries.append(content := (content[0], [b"from another driver"]))
        return built(*content)

    after._built = build
    assert vc.erode(np.uint8([3, 1, 2]), 1, device=install(after)).tolist() == [3, 1, 2]
    assert binaries


def test_a_gpu_that_cuda_has_dropped_is_not_offered(monkeypatch):
    library("cuda.core")
    from vicinal._devices import cuda

    def handle(index):
        own = {"name": ("Old", "New")[index], "arch": ("30", "90")[index], "device_id": index}
        return SimpleNamespace(**own, properties=SimpleNamespace(memory_pools_supported=True))

    calls = {"cuInit": (0,), "cuDriverGetVersion": (0, 99_000), "cuDeviceGetCount": (0, 2)}
    driver = SimpleNamespace(**{name: lambda *_, it=it: it for name, it in calls.items()})
    driver.CUresult = cuda.driver.CUresult
    monkeypatch.setattr(cuda, "driver", driver)
    monkeypatch.setattr(cuda, "core", SimpleNamespace(Device=handle))
    monkeypatch.setattr(cuda, "Cuda", lambda name, handle: SimpleNamespace(name=name))
    monkeypatch.setattr(registry, "_family", lambda family: cuda.discover())
    assert registry.find.__wrapped__("cuda").name == "cuda:1"
    with pytest.raises(vc.DeviceError, match=r'Old is an sm_30, which .* use device="opencl"'):
        registry.find.__wrapped__("cuda:0")
