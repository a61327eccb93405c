"""Shifts between images that are cut from one scene, and so do not wrap."""

import numpy as np
import pytest
from harness import library, sweep
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data

import vicinal as vc


def _pair(rng, shape, sigma, offset):
    """Return two cuts of a random scene. `offset` lays the second on the first."""
    margin = int(np.abs(offset).max()) + 2
    spectrum = ndimage.fourier_gaussian(
        np.fft.fftn(rng.normal(size=np.add(shape, 2 * margin))), sigma
    )
    inside = tuple(slice(margin, margin + n) for n in shape)
    return [
        np.fft.ifftn(ndimage.fourier_shift(spectrum, -np.multiply(offset, k))).real[inside]
        for k in (0, 1)
    ]


def test_a_smooth_blob(device):
    y, x = np.ogrid[:32, :32]
    still, moved = (
        np.exp(-((y - 16 - a) ** 2 + (x - 16 - b) ** 2) / 128) for a, b in ((0, 0), (2, 3))
    )
    assert_array_equal(vc.find_shift(still, moved, device=device), [-2, -3])


@pytest.mark.parametrize("seed", sweep(0, 18, 600))
def test_a_random_scene(seed):
    rng, ndim = np.random.default_rng(seed), [2, 2, 2, 2, 1, 3][seed % 6]
    shape = rng.integers(*{1: (60, 9000), 2: (40, rng.choice([90, 900])), 3: (24, 70)}[ndim], ndim)
    offset, sigma = rng.uniform(-0.25, 0.25, ndim) * shape, rng.choice([0, 1, 3, min(shape) / 16])
    still, moved = (each / each.std() for each in _pair(rng, shape, sigma, offset))
    moved = 1000 + 40 * (moved + rng.normal(0, 0.0005, shape))
    if seed % 4 == 0 and ndim > 1:
        moved[*(slice(n // 3, n // 2) for n in shape)] = np.nan
    assert_allclose(vc.find_shift(still, moved.astype("f4")), offset, 0, 0.05)


def test_a_finer_precision(rng):
    assert_allclose(
        vc.find_shift(*_pair(rng, (200, 150), 1, (3.217, -8.364)), precision=0.001),
        [3.217, -8.364],
        0,
        0.003,
    )


def test_noise_and_uneven_light_that_stays_in_place(rng):
    scene, (y, x) = data.camera().astype(float), np.ogrid[-1:1:400j, -1:1:400j]
    still, moved = (
        rng.poisson(each * np.exp(-(x * x + y * y)) / 4)
        for each in (scene[60:460, 60:460], scene[23:423, 81:481])
    )
    assert_allclose(vc.find_shift(still, moved), [-37, 21], 0, 0.15)


def test_each_frame_of_a_batch_has_its_own_and_shift_takes_them(tmp_path):
    scene = data.camera()
    frames = np.stack(
        [scene[50 + a : 250 + a, 70 + b : 290 + b] for a, b in ((0, 0), (4, -9), (-30, 1))]
    )
    np.save(tmp_path / "a.npy", frames)
    movie, chunked = (
        vc.open(tmp_path / "a.npy", axes="tyx"),
        library("dask.array").from_array(frames, 128),
    )
    for each in frames, movie, chunked, vc.to_device(frames, "cpu"):
        assert_array_equal(offsets := vc.find_shift(each[0], each), [[0, 0], [4, -9], [-30, 1]])
    assert (vc.shift(movie, offsets).compute() == frames[0])[:, 30:-30, 30:-30].all()


def test_flat_tiny_and_empty_images():
    assert_array_equal(vc.find_shift(np.ones((30, 30)), np.ones((30, 30))), [0, 0])
    assert_array_equal(vc.find_shift([[5]], [[6]]), [0, 0])
    assert_array_equal(vc.find_shift([0, 0, 9, 1, 0, 0, 0], [0, 0, 0, 9, 1, 0, 0]), [-1])
    assert vc.find_shift(np.ones((9, 9)), np.ones((0, 9, 9))).shape == (0, 2)


def test_the_images_must_have_one_size():
    with pytest.raises(ValueError, match=r"reference has the shape \(8, 9\)"):
        vc.find_shift(np.ones((8, 9)), np.ones((8, 8)))


def test_valid_pixels_that_are_too_few_are_refused():
    line = np.where(np.eye(40), np.arange(40), np.nan)
    with pytest.raises(ValueError, match="too few"):
        vc.find_shift(line[2:], line[:-2])


def test_a_flat_image_with_missing_pixels_has_no_shift():
    y, x = np.ogrid[:400, :600]
    flat = np.ma.array(np.full((400, 600), 5911, np.uint16), mask=abs(y - 200) + abs(x - 300) > 250)
    assert not vc.find_shift(flat[2:, :-3], flat[:-2, 3:]).any()
