"""NVRTC compiles the CUDA that we generate, which takes no GPU."""

import re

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
        self.limits = Limits(
            132, 1 << 34, group_threads=1024, local_bytes=48 << 10, multiplies_apart=True
        )
        self.translate = lambda source, name: nvrtc.translate(source, name, "sm_90")
        self.launched = {}

    def precompile(self, source, name):
        pass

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
    asked = (
        gpu_sample.METHODS.get(title, ()) for title, own in gpu_sample.SAMPLE.items() if own is case
    )
    tune(methods=next(asked, ()))
    device = _Compiler(nvrtc)
    getattr(vc, case.name)(case.image, *case.arguments, **case.keywords, device=install(device))
    assert device.launched
    for name, binary in device.launched.items():
        assert binary.startswith(b"\x7fELF")
        assert name.encode() in binary


@pytest.mark.parametrize("title", gpu_sample.HOLES)
def test_missing_pixels_compile(install, nvrtc, tune, title):
    tune(methods=gpu_sample.METHODS.get(title, ()))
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


@pytest.mark.parametrize("dtype", ["i2", "i4"])
def test_a_stencil_hides_its_negations_from_the_assembler(install, nvrtc, monkeypatch, dtype):
    monkeypatch.setattr(registry, "parse", lambda name: None)
    api, device, sources = nvrtc.nvrtc, _Compiler(nvrtc), []
    device.translate = lambda source, name: sources.append(source)
    weighed = vc.stencil(
        lambda z: np.maximum((z[0:4] * np.array([-1, -2, -8, 3], dtype)).max(), -z[4])
    )
    weighed(vc.lazy(np.ones(99, dtype))).compute(install(device))
    _, program = api.nvrtcCreateProgram(sources[0].encode(), b"stencil", 0, [], [])
    api.nvrtcCompileProgram(program, 1, [b"--gpu-architecture=compute_90"])
    api.nvrtcGetPTX(program, ptx := b" " * api.nvrtcGetPTXSize(program)[1])
    assert b"max.s" in ptx
    assert not re.search(rb"neg\.s(16|32)|mul\.lo\.s(16|32)[^;]*, -\d", ptx)


def test_a_failed_build_gives_the_compilers_words(nvrtc):
    with pytest.raises(vc.DeviceError, match=r"(?s)could not compile broken.*nonsense"):
        nvrtc.translate("__global__ void broken() { nonsense; }", "broken", "sm_90")
