"""The GPU's walk for long separable weights, which only a large image would otherwise reach."""

from dataclasses import replace

import numpy as np
import pytest
from cases import BORDERS, LAYOUTS, Case, pixels
from checks import assert_same_bits
from harness import slow, sweep
from recorder import GPU, Recorder

import vicinal as vc


def _case(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(1, (120, 300)), *[(), (3,)][seed % 2])
    image, sigmas = pixels(rng, shape, rng.choice(["u1", "i2", "f4"])), rng.uniform(0.7, 6, 2)
    keywords = {"axes": (0, 1), "mode": str(rng.choice(BORDERS)), "cval": 1}
    layout = rng.choice(LAYOUTS)
    return Case("gaussian", image, (tuple(sigmas),), keywords, layout=layout, on_device=True)


@pytest.mark.parametrize("seed", sweep(0, 1, 8))
def test_random_gaussians(accelerator, tune, launches, seed):
    tune(methods={"strips"})
    _case(seed).check(accelerator)
    assert any(launch.method == "strips" for launch in launches)


@pytest.mark.parametrize("keywords", [{"order": (1, 0)}, *slow({"nodata": np.nan})])
def test_several_strips_give_the_bits_of_the_cpu(accelerator, tune, launches, rng, keywords):
    """A derivative has a zero in its middle. Neither that nor a spare tap may spread a NaN."""
    image = rng.random((400, 140), np.float32)
    image[rng.integers(400, size=9), rng.integers(140, size=9)] = np.nan
    tune(methods={"strips"})
    result = vc.gaussian(image, (0.8, 1.3), device=accelerator, **keywords)
    assert (launches[0].method, launches[0].grid[1] > 1) == ("strips", True)
    assert_same_bits(result, vc.gaussian(image, (0.8, 1.3), device="cpu", **keywords))


@pytest.mark.parametrize(
    ("side", "sigma", "caps_registers", "is_walked"),
    [
        (4096, 8, True, True),
        (4096, 8, False, False),
        (4096, 2, True, False),
        (1024, 8, True, False),
    ],
)
def test_it_takes_long_lines_on_large_images(
    install, launches, side, sigma, caps_registers, is_walked
):
    device = install(Recorder(replace(GPU, caps_registers=caps_registers)))
    vc.gaussian(np.zeros((side, side), np.uint8), sigma, device=device)
    assert ({launch.method for launch in launches} == {"strips"}) == is_walked
