"""Devices unlike the one at hand: older processors, and GPUs with little room."""

import functools
import platform
import re

import cases
import draws
import feature_draws
import nuclei
import numpy as np
import pytest
import stencil_draws
from checks import assert_same_bits
from harness import sweep
from recorder import GPU, Recorder
from surroundings import restricted

import vicinal as vc
from vicinal._devices.cpu import Cpu
from vicinal._devices.jit import Processor

_OLDER = {
    "sse2": Processor("x86-64", frozenset({"+sse2"})),
    "avx2": Processor("x86-64-v3", frozenset({"+avx2", "+fma"})),
}


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="x86 instruction sets")
@pytest.mark.parametrize("seed", sweep(400_000, 14, 56))
@pytest.mark.parametrize("name", _OLDER)
@pytest.mark.thorough
def test_an_older_processor_gives_the_same_bits(install, name, seed):
    if not _OLDER[name].features <= Processor.host().features:
        pytest.skip(f"this processor lacks {name}")
    draws.draw(seed).check(install(Cpu(_OLDER[name])))


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="x86 instruction sets")
@pytest.mark.parametrize("seed", sweep(4, 3, 90))
@pytest.mark.parametrize("name", _OLDER)
@pytest.mark.thorough
def test_stencils_and_features_on_an_older_processor(install, name, seed):
    if not _OLDER[name].features <= Processor.host().features:
        pytest.skip(f"this processor lacks {name}")
    for each in (stencil_draws, feature_draws):
        each.check(seed, install(Cpu(_OLDER[name])))


@pytest.mark.parametrize("seed", sweep(500_000, 3, 12))
@pytest.mark.thorough
def test_a_small_gpu_gives_the_same_bits(install, accelerator, seed):
    draws.draw(seed).check(install(restricted(accelerator, local_bytes=16 << 10, group_threads=64)))


def test_an_image_larger_than_a_buffer_goes_in_tiles(install, accelerator, rng):
    device = install(restricted(accelerator, largest_buffer=200_000))
    image = cases.pixels(rng, (700, 900), np.uint8)
    for filter in (vc.erode, vc.box_mean):
        assert_same_bits(filter(image, 3, device=device), filter(image, 3))


def test_an_array_larger_than_a_buffer_cannot_be_held(install, opencl):
    device = install(restricted(opencl, largest_buffer=200_000))
    with pytest.raises(vc.DeviceError, match="in one buffer"):
        vc.to_device(np.zeros((700, 900), np.uint8), device)


@pytest.fixture
def like_a_macs(install, opencl):
    """A device without float64 and 64-bit atomics, and with no way to use them by mistake."""
    device = restricted(opencl)
    device.has_float64 = device.has_wide_atomics = False

    def compile(source, *rest):
        assert not re.search(r"\bdouble|\batom_|EXTENSION", source)
        return type(device).compile(device, source, *rest)

    device.compile = compile
    return install(device)


def test_emulated_float64_has_the_bits_of_hardware(like_a_macs, rng):
    ends = np.array(
        [0, 5e-324, 2.2e-308, 1e-45, 0.5, 1, 2.5, 2**52, 3.5e38, 1.7e308, np.inf, np.nan]
    )
    draws = rng.integers(0, 2**64, 200, np.uint64).view(float), rng.normal(size=200).round(2)
    numbers = np.concatenate([ends, -ends, *draws, 1 + rng.integers(9, size=20) * 2.0**-52])
    a, b = (vc.lazy(np.ascontiguousarray(each)) for each in np.meshgrid(numbers, numbers))
    whole = vc.lazy(rng.integers(-(2**63), 2**63, a.shape) >> rng.integers(64, size=a.shape))
    results = [
        *(a + b, a - b, a * b, a / b, a % b, np.sqrt(a), np.rint(a), np.exp(a), a < b, a == b),
        *(a.astype("f4").astype("f8"), whole.astype("f8"), whole.astype("f8") / 3 // 1),
        *(np.clip(a, -9e18, 9e18).astype("i8"), vc.correlate(a * b, [[0.1, -0.1, 3]])),
    ]
    for pair in zip(vc.compute(*results, device=like_a_macs), vc.compute(*results), strict=True):
        assert_same_bits(*pair)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", ["u2", "f4"])
def test_the_nuclei_are_counted_on_a_device_like_a_macs(like_a_macs, dtype):
    scan = nuclei.load(200).astype(dtype)
    cells = nuclei.find_cells(on_device := vc.to_device(scan, like_a_macs))[1]
    assert_same_bits(np.asarray(cells), nuclei.find_cells(scan)[1])
    table = vc.measure(cells, on_device)
    for name, column in nuclei.measure_cells(scan).items():
        np.testing.assert_allclose(table[name], column, 1e-12)


def test_only_the_extremes_of_64_bits_are_refused_there(like_a_macs):
    with pytest.raises(vc.DeviceError, match="no 64-bit atomics"):
        vc.measure([[1, 2]], [[0.5, 3]], device=like_a_macs)


def test_apples_processors_have_32_registers():
    assert Processor("apple-m2", frozenset()).vector_registers == 32


def _of_many_images(count, image):
    weighed = vc.stencil(lambda k, *z: sum(each[1, 1] * (k + i % 4) for i, each in enumerate(z)))
    return weighed(0.5, image, *(vc.lazy(np.ones(image.shape)) for _ in range(count - 1)))


@pytest.mark.parametrize(
    "filter",
    [
        lambda x: vc.gaussian(x, 4),
        lambda x: vc.gaussian(x, 3),
        *(functools.partial(_of_many_images, count) for count in (3, 6, 16)),
        lambda x: vc.correlate(x, np.ones((7, 7))),
        lambda x: sum(vc.correlate(x, np.full((5, 5), weight)) for weight in (1, 2, 3)),
        lambda x: sum(vc.correlate(x, np.full((4, 4), weight)) for weight in (1, 2, 3)),
    ],
)
def test_a_kernels_arguments_fit_the_kilobyte_that_opencl_promises(install, filter):
    device = Recorder(GPU)
    first, *others = (vc.lazy(np.ones((40, 40))) for _ in range(13))
    for count in range(7, 13):
        sum(others[:count], filter(first)).compute(install(device))
    sizes = [len(parameters) + 8 * len(buffers) for _, buffers, parameters, *_ in device.log]
    assert 400 < max(sizes) <= 1024
