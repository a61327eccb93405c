"""NVRTC compiles the CUDA that we generate, which takes no GPU."""

import draws
import gpu_sample
import numpy as np
import pytest
from harness import library

import vicinal as vc
from vicinal._devices import Limits, registry
from vicinal._devices.cpu import Cpu


class _Compiler(Cpu):
    """Plans and compiles as a CUDA device would, and launches nothing."""

    language, is_host = "cuda", False

    def __init__(self, nvrtc):
        super().__init__()
        self.limits = Limits(132, 1 << 34, group_threads=1024, local_bytes=48 << 10)
        self.translate = lambda source, name: nvrtc.translate(source, name, "sm_90")
        self.launched = {}

    def compile(self, source, name, threads):
        return name, self.translate(source, name)

    def bind(self, kernel, *arguments):
        return lambda *_: self.launched.update([kernel])

    def flag(self, memory):
        return 0


@pytest.fixture
def nvrtc():
    library("cuda.core")
    return library("vicinal._devices.nvrtc")


@pytest.mark.parametrize(
    "case", [*gpu_sample.SAMPLE.values(), *map(draws.draw, range(600_000, 600_012))]
)
def test_it_compiles(install, nvrtc, tune, case):
    tune(methods={"disks"} if case is gpu_sample.SAMPLE["large disk"] else ())
    device = _Compiler(nvrtc)
    getattr(vc, case.name)(case.image, *case.arguments, **case.keywords, device=install(device))
    assert device.launched
    for name, binary in device.launched.items():
        assert binary.startswith(b"\x7fELF")
        assert name.encode() in binary


@pytest.mark.parametrize("title", gpu_sample.HOLES)
def test_missing_pixels_compile(install, nvrtc, title):
    holes, device = gpu_sample.HOLES[title], _Compiler(nvrtc)
    case, keywords = holes.case, {"mask": holes.mask, "device": install(device)}
    getattr(vc, case.name)(case.image, *case.arguments, **case.keywords, **keywords)
    assert device.launched


_JOBS = gpu_sample.OBJECTS | gpu_sample.FEATURES


@pytest.mark.parametrize("title", sorted(_JOBS.keys() - {"measurements", "blocks"}))
def test_whole_jobs_compile(install, nvrtc, monkeypatch, title):
    monkeypatch.setattr(registry, "parse", lambda name: None)
    sample, device = _JOBS[title], _Compiler(nvrtc)
    vc.compute(*sample.job(vc.lazy(sample.image)), device=install(device))
    assert device.launched


def test_arithmetic_compiles(install, nvrtc, monkeypatch):
    monkeypatch.setattr(registry, "parse", lambda name: None)
    image, device = vc.lazy(np.ones((9, 40), np.float32)), _Compiler(nvrtc)
    edges = np.hypot(vc.sobel(image, 0), vc.sobel(image, 1))
    (np.arctan2(edges % 2, np.log(image)).astype(np.int8) ** 3 // 7 >> 1).compute(install(device))
    assert "separable_1x3x3_float32_to_float32" in device.launched


def test_a_failed_build_gives_the_compilers_words(nvrtc):
    with pytest.raises(vc.DeviceError, match=r"(?s)could not compile broken.*nonsense"):
        nvrtc.translate("__global__ void broken() { nonsense; }", "broken", "sm_90")
