"""Correlation by FFT: its bound, the reach of a NaN, and all that it shares with the direct sum."""

import numpy as np
import pytest
from autodiff import Differentiated
from cases import BORDERS
from checks import assert_same_bits
from fourier_draws import assert_within_bound, direct
from harness import library
from numpy.testing import assert_allclose, assert_array_equal

import vicinal as vc
from vicinal._kernels.fourier import blocks

FFT = {"method": "fft"}


@pytest.mark.parametrize("radix", blocks._RADICES)
def test_every_radix(rng, monkeypatch, tune, radix):
    tune()
    fixed = classmethod(
        lambda cls, outputs, window, *_: cls(outputs, window, (1, 16 * radix, 16 * radix), 32)
    )
    monkeypatch.setattr(blocks.FftBlocks, "choose", fixed)
    image, weights = rng.normal(size=(40, 50)), rng.normal(size=(9, 7))
    found, expected = (
        vc.correlate(image, weights, **FFT),
        direct(image, weights, (0, 1), (4, 3), "reflect"),
    )
    assert_within_bound(found, expected, image, weights, (0, 1))


@pytest.mark.parametrize("scale", [1, 1e37, 1e-30])
@pytest.mark.parametrize("others", [0, 1e-6, 1])
def test_the_bound_holds_where_it_is_tightest(rng, others, scale):
    """Every pixel is as large as the largest, and one weight or two do all the work."""
    image, weights = np.float32(rng.choice([-scale, scale], (700, 900))), np.zeros((99, 99), "f4")
    weights[3, 7], weights[50, 90] = 1, others
    error = vc.correlate(image, weights, **FFT) - vc.correlate(image, weights, dtype=float)
    assert abs(error).max() <= 10 * 2.0**-23 * weights.sum() * scale


def test_a_nan_reaches_only_its_windows(device, rng):
    image, weights = rng.random((90, 150), np.float32), rng.normal(size=(41, 41)) * vc.disk(20)
    image[30, 40], image[70, 110], image[80, 125] = np.nan, np.inf, np.inf
    found, expected = (
        vc.correlate(image, weights, **FFT, device=device),
        vc.correlate(image, weights),
    )
    assert np.isfinite(expected).mean() > 0.5
    assert_allclose(found, expected, atol=1e-4)


def test_integers_round_and_saturate(device, rng):
    image, weights = rng.integers(240, 256, (50, 60), np.uint8), np.ones((9, 9), int)
    assert (vc.correlate(image, weights, **FFT, device=device) == 255).all()
    assert not vc.correlate(image, -weights, **FFT, device=device).any()
    found = vc.correlate(image, weights, dtype=np.int16, **FFT, device=device)
    assert_same_bits(found, vc.correlate(image, weights, dtype=np.int16))


def test_the_images_of_a_batch_do_not_share_their_rounding(rng):
    images = rng.random((3, 20, 30, 3), np.float32)
    images[0] = images[..., 2] = 1e30
    found = vc.convolve(images, weights := rng.random((9, 9)), axes=(1, 2), **FFT)
    assert_allclose(found, vc.convolve(images, weights, axes=(1, 2)), 1e-5)


@pytest.mark.parametrize("mode", [*BORDERS, "ignore"])
@pytest.mark.parametrize("shape", [(5, 6), (2, 5, 6)], ids=["shared", "by sample"])
@pytest.mark.thorough
def test_missing_pixels_and_gradients(rng, mode, shape):
    (image, seed), weights = rng.random((2, 2, 20, 30)), rng.random(shape)
    own = {"axes": (1, 2), "mode": mode, "mask": rng.random(image.shape) < 0.3, "fill": True}

    def results(**method):
        function = lambda x, w=weights: vc.convolve(x, w, **own, **method)  # noqa: E731
        yield function(image)
        for arrays in ([image], [image, weights]):
            yield from Differentiated(function, arrays).gradients(seed, *arrays)

    for found, expected in zip(results(**FFT), results(), strict=True):
        assert_allclose(found, expected, atol=1e-10)


def test_a_stream_and_dask(rng, tmp_path):
    image, weights = rng.random((700, 900), np.float32), rng.random((31, 41)) / 600
    np.save(tmp_path / "in.npy", image)
    streamed = vc.convolve(vc.open(tmp_path / "in.npy"), weights, mode="wrap", **FFT)
    assert "blocks   1 of" not in streamed.explain("cpu", memory="5MB")
    chunks = vc.convolve(library("dask.array").from_array(image, 300), weights, mode="wrap", **FFT)
    for found in (streamed.compute("cpu", "5MB"), chunks):
        assert_allclose(found, vc.convolve(image, weights, mode="wrap"), 1e-5)


def test_it_is_never_chosen_but_explain_says_when_it_would_pay():
    def explained(side, **method):
        return vc.correlate(
            vc.lazy(np.ones((99, 99), "f4")), np.ones((side, side)), **method
        ).explain("cpu")

    assert_array_equal(["by fft" in text for text in (explained(31), explained(31, **FFT))], [0, 1])
    advised = ["advice" in text for text in (explained(5), explained(31), explained(31, **FFT))]
    assert advised == [False, True, False]
    with pytest.raises(ValueError, match='method must be "direct" or "fft"'):
        explained(3, method="auto")
