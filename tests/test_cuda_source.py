"""NVRTC compiles the CUDA that we generate, which takes no GPU."""

import draws
import gpu_sample
import pytest
from harness import library

import vicinal as vc
from vicinal._devices import Limits
from vicinal._devices.cpu import Cpu


class _Compiler(Cpu):
    """Plans and compiles as a CUDA device would, and launches nothing."""

    language, is_host = "cuda", False

    def __init__(self, nvrtc):
        super().__init__()
        self.limits = Limits(132, 1 << 34, group_threads=1024, local_bytes=48 << 10)
        self.translate = lambda source, name: nvrtc.translate(source, name, "sm_90")
        self.launched = {}

    def load(self, binary, name, threads):
        return name, binary

    def launch(self, executable, *arguments):
        self.launched.update([executable])


@pytest.fixture
def nvrtc():
    library("cuda.core")
    return library("vicinal._devices.nvrtc")


@pytest.mark.parametrize(
    "case", [*gpu_sample.SAMPLE.values(), *map(draws.draw, range(600_000, 600_039))]
)
def test_it_compiles(install, nvrtc, case):
    device = _Compiler(nvrtc)
    getattr(vc, case.name)(case.image, *case.arguments, **case.keywords, device=install(device))
    assert device.launched
    for name, binary in device.launched.items():
        assert binary.startswith(b"\x7fELF")
        assert name.encode() in binary


def test_a_failed_build_gives_the_compilers_words(nvrtc):
    with pytest.raises(vc.DeviceError, match=r"(?s)could not compile broken.*nonsense"):
        nvrtc.translate("__global__ void broken() { nonsense; }", "broken", "sm_90")
