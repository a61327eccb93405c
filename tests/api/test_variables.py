"""A sigma, weights or heights for each sample, and the radius that such a sigma needs."""

import numpy as np
import pytest
from cases import pixels
from checks import assert_same_bits
from harness import library
from numpy.testing import assert_allclose
from scipy import ndimage

import vicinal as vc

PLANE = {"axes": (1, 2)}
_BATCH = np.zeros((2, 5, 6, 3), np.float32)


@pytest.mark.parametrize("radius", [0, 2, (9, 1)])
def test_a_radius_fixes_the_window_as_in_scipy(rng, radius):
    image = rng.random((8, 9))
    expected = ndimage.gaussian_filter(image, 1.5, radius=radius)
    assert_allclose(vc.gaussian(image, 1.5, radius=radius), expected, atol=1e-14)
    assert_allclose(vc.unsharp(image, 1.5, 1, radius=radius), 2 * image - expected, atol=1e-14)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("side", [3, 9])
def test_each_sample_has_the_bits_of_its_own_call(device, rng, dtype, side):
    images = pixels(rng, (3, 20, 40), dtype, specials=True)
    weights = rng.normal(0, 0.2, (3, side, side)) * (rng.random((3, side, side)) < 0.8)
    found = vc.convolve(
        vc.to_device(images, device), vc.to_device(weights.astype("f4"), device), **PLANE
    )
    assert_same_bits(found, [*map(vc.convolve, images, weights)])


def test_a_sigma_for_each_sample_and_channel(device, rng):
    images, sigmas = rng.random((2, 20, 30, 3), np.float32), rng.uniform(0.5, 2, (2, 1, 1, 3))
    sigmas[0, ..., 0], sigmas[1, ..., 1] = 0, -1
    found = vc.gaussian(images, sigmas, radius=5, **PLANE, device=device)
    assert np.isnan(found[1, ..., 1]).all()
    for n, c in [(0, 0), (0, 1), (1, 2)]:
        assert_allclose(
            found[n, ..., c], vc.gaussian(images[n, ..., c], sigmas[n, 0, 0, c], radius=5), 1e-6
        )


def test_one_more_last_axis_is_still_for_the_channels(rng):
    image, weights = rng.random((3, 6, 7)), rng.random((3, 3, 3))
    by_channel = [vc.correlate(image[c], weights[..., c]) for c in range(3)]
    assert_same_bits(vc.correlate(image, weights, channel_axis=0), by_channel)
    assert_same_bits(vc.correlate(image, weights, **PLANE), [*map(vc.correlate, image, weights)])


def test_every_kind_of_array_and_out(rng, tmp_path):
    images, sigmas = rng.random((4, 300, 300), np.float32), rng.uniform(0.5, 2, (4, 1, 1))

    def blur(images, **own):
        return vc.gaussian(images, sigmas, radius=4, mode="constant", cval=2, **PLANE, **own)

    expected, out = blur(images), np.empty_like(images)
    np.save(tmp_path / "in.npy", images)
    assert_same_bits(blur(vc.open(tmp_path / "in.npy")).compute(memory="2MB"), expected)
    assert_same_bits(blur(library("dask.array").from_array(images, (3, 170, 200))), expected)
    assert_same_bits(vc.jit(blur)(images), expected)
    assert blur(images, out=out) is out
    assert_same_bits(out, expected)
    masked = blur(np.ma.masked_less(images, 0.1))
    assert_same_bits(masked.filled(np.nan), blur(images, mask=images >= 0.1))


def test_a_negative_weight_makes_nan_of_a_mean_of_valid_cells():
    found = vc.correlate(
        np.ones((2, 4)), [[1, 1, 1], [1, -1, 1]] * np.ones(1), axes=1, mode="ignore"
    )
    assert_same_bits(found, np.float64([[3] * 4, [np.nan] * 4]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vc.gaussian(_BATCH, np.ones((2, 1, 1, 1)), **PLANE), "sigma needs radius="),
        (
            lambda: vc.gaussian(_BATCH, np.ones((2, 5, 1, 1)), radius=1, **PLANE),
            r"must have \(2, 1, 1, 3\)",
        ),
        (lambda: vc.gaussian(_BATCH, 1, radius=-1, **PLANE), "radius must be from 0"),
        (lambda: vc.correlate(_BATCH, np.ones((3, 3, 3, 1)), **PLANE), r"\(2, the window's, the"),
        (
            lambda: vc.erode(_BATCH, 3, heights=np.ones((2, 3, 2, 1)), **PLANE),
            "but the footprint has",
        ),
        (
            lambda: vc.gaussian(
                _BATCH, _BATCH[:, :1, :1], order=1, radius=1, mode="ignore", **PLANE
            ),
            "no meaning",
        ),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
