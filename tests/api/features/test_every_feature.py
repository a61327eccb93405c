"""What holds for every feature filter: kinds of array, files, the command and bad arguments."""

import feature_draws
import numpy as np
import pytest
import scenes
from checks import assert_same_bits
from harness import library
from numpy.testing import assert_allclose, assert_array_equal

import vicinal as vc
from vicinal._api.catalogue import FEATURES
from vicinal._cli import main

IMAGE = (scenes.smooth((40, 70), 2) * 900 - 400).clip(0, 255).astype(np.uint8) // 16 * 16

# The arguments, and the same as a step.
_CALLS = {
    "bilateral": ((1, 30), "1,sigma_range=30"),
    "canny": ((1, 20, 60), "1,low=20,high=60"),
    "frangi": (([1, 1.5],), "1+1.5"),
    "gradient_magnitude": ((1,), "1"),
    "guided": ((3, 90), "in.zarr,size=3,eps=90"),
    "hessian_eigenvalues": ((1,), "1"),
    "laplacian_of_gaussian": ((1,), "1"),
    "majority": ((3,), "3"),
    "richardson_lucy": ((np.ones((3, 3)), 2), "psf.npy,iterations=2"),
    "structure_tensor_eigenvalues": ((1, 1), "1,outer=1"),
}
every_feature = pytest.mark.parametrize("name", FEATURES)


def _arguments(name, image):
    return *[image] * (name == "guided"), *_CALLS[name][0]


def _call(name, image, **keywords):
    return FEATURES[name](image, *_arguments(name, image), **keywords)


def _assert_same(name, found, expected):
    if name == "richardson_lucy":  # an FFT rounds by its blocks
        assert_allclose(found, expected, atol=1e-3, strict=True)
    else:
        assert_same_bits(found, expected)


def test_every_feature_is_fuzzed():
    assert feature_draws.CHECKS.keys() == FEATURES.keys()


@every_feature
def test_a_region_and_a_given_output(name):
    expected = _call(name, IMAGE, dtype=np.float32)[..., 5:30, 61:]
    out = np.zeros_like(expected)
    assert _call(name, IMAGE, roi=np.s_[5:30, 61:], out=out) is out
    _assert_same(name, out, expected)
    assert _call(name, IMAGE[:0]).shape[-2:] == (0, 70)


@pytest.mark.parametrize("module", ["torch", "jax.numpy", "cupy"])
def test_other_libraries(module):
    given = library(module).asarray(IMAGE)
    for name in FEATURES:
        result = _call(name, given)
        assert type(result) is type(given)
        slack = 1e-5 * (name == "richardson_lucy")  # an FFT's last bits depend on the device
        np.testing.assert_allclose(result.tolist(), _call(name, IMAGE), rtol=slack)


@every_feature
def test_it_is_a_step_and_a_method(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vc.lazy(IMAGE, axes="yx", spacing=0.5, units="um").save("in.zarr")
    np.save("psf.npy", np.ones((3, 3)))
    assert main(["apply", "in.zarr", "out.tif", f"{name}:{_CALLS[name][1]}"]) == 0
    result, expected = vc.open("out.tif"), _call(name, IMAGE)
    assert_array_equal(result, expected)
    assert result.spacing[-2:] == (0.5, 0.5)

    library("vicinal.xarray")
    array = vc.open("in.zarr").to_xarray()
    part = getattr(array.vicinal, name)(*_arguments(name, array), roi=np.s_[:9])
    assert part.dims == ("eigenvalue", "y", "x")[-expected.ndim :]
    _assert_same(name, part, expected[..., :9, :])


def test_a_step_after_eigenvalues_keeps_its_axes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", IMAGE)
    assert main(["apply", "in.npy", "out.npy", "hessian_eigenvalues:1", "erode:3x5"]) == 0
    expected = vc.erode(vc.hessian_eigenvalues(IMAGE, 1), (3, 5), axes=(1, 2))
    assert_same_bits(np.load("out.npy"), expected)


def test_the_command_knows_the_shape_of_a_pixel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vc.lazy(IMAGE, axes="yx", spacing=(1, 0.5), units="um").save("in.zarr")
    assert main(["apply", "in.zarr", "out.zarr", "frangi:1um+3"]) == 0
    assert_same_bits(vc.open("out.zarr"), vc.frangi(IMAGE, [2, 3], spacing=(2, 1)))


@every_feature
def test_a_masked_array_stays_masked(name):
    image = np.ma.masked_array(IMAGE, np.arange(IMAGE.size).reshape(IMAGE.shape) == 999)
    mask = _call(name, image).mask
    assert mask[..., image.mask].all()
    assert not mask[..., 30:, :].any()


@pytest.mark.parametrize("name", sorted(FEATURES.keys() - {"majority", "canny"}))
def test_flat_ground_is_finite_and_a_nan_stays_near(name):
    for level in (0, 7):
        image = np.full((40, 70), level, np.float32)
        image[0, 0] = np.nan
        result = _call(name, image)
        assert np.isnan(result[..., 0, 0]).all()
        keeps_level = name in ("bilateral", "guided", "richardson_lucy")
        assert_allclose(result[..., 20:, :], level * keeps_level, atol=1e-2)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: vc.gradient_magnitude(IMAGE, (0, 1)), "sigma must be above 0"),
        (lambda: vc.hessian_eigenvalues(IMAGE, 1, mode="ignore"), "no meaning"),
        (lambda: vc.structure_tensor_eigenvalues(IMAGE, 1, -1), "outer must not be negative"),
        (lambda: vc.frangi(IMAGE, []), "from 1 to 64 scales"),
        (lambda: vc.frangi(IMAGE, [1, 0]), "sigmas must be above 0"),
        (lambda: vc.frangi(IMAGE, 1, gamma=0), "gamma must be above 0"),
        (lambda: vc.canny(IMAGE, 1, 9, 3), "low must not be above high"),
        (lambda: vc.canny(IMAGE, 1, None, 3), "low must be a number"),
        (lambda: vc.bilateral(IMAGE, 0, 9), "sigma_spatial must be above 0"),
        (lambda: vc.bilateral(IMAGE, 1, -9), "sigma_range must be above 0"),
        (lambda: vc.bilateral(IMAGE, 1e9, 9), "sigma_spatial must be from"),
        (lambda: vc.bilateral(IMAGE, 1, 9, channel_axis=0), "16 channels"),
        (lambda: vc.guided(IMAGE, IMAGE.T, 3, 1), "guide has the shape"),
        (lambda: vc.guided(IMAGE, np.zeros((40, 70, 5)), 3, 1), "from 1 to 4 channels"),
        (lambda: vc.guided(IMAGE, IMAGE, 3, 0), "eps must be above 0"),
        (lambda: vc.majority(IMAGE / 2, 3), "must be integers"),
        (lambda: vc.majority(IMAGE, 65), "4,096 cells"),
    ],
)
def test_a_bad_argument_is_named(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
