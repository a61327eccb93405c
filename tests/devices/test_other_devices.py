"""Devices unlike the one at hand: older processors, and GPUs with little room."""

import functools
import platform

import cases
import draws
import feature_draws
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


def test_a_device_without_float64_says_so_only_when_it_is_needed(install, opencl, rng):
    device = restricted(opencl)
    device.has_float64 = False
    name, image = install(device), cases.pixels(rng, (9, 9), np.int32)
    with pytest.raises(vc.DeviceError, match="no float64"):
        vc.box_mean(image / 2, 3, device=name)
    assert_same_bits(vc.box_mean(image, 3, device=name), vc.box_mean(image, 3))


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
