"""Colour conversions and stains: their axes, types, metadata and refusals."""

import numpy as np
import pytest
import tifffile
from checks import assert_same_bits
from harness import library, peak_bytes
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import color

import vicinal as vc


@pytest.fixture
def photo(rng):
    return rng.integers(0, 256, (20, 37, 3), np.uint8)


def test_a_dark_grey_keeps_its_lightness(device):
    lab = vc.convert_color(np.full(3, 0.002, "f4"), "rgb", "lab", device=device)
    assert lab[0] == pytest.approx(0.1398, abs=5e-5)


@pytest.mark.parametrize("space", ["linear", "hsv", "lab", "ycbcr"])
def test_bytes_come_back_from_another_space(photo, space):
    there = vc.convert_color(photo, "rgb", space)
    assert there.dtype == np.float32
    assert_array_equal(vc.convert_color(there, space, "rgb", dtype=np.uint8), photo)


def test_two_spaces_convert_by_way_of_rgb(photo):
    assert_allclose(
        vc.convert_color(color.rgb2hsv(photo), "hsv", "lab"), color.rgb2lab(photo), atol=1e-9
    )


def test_a_colour_outside_the_gamut_is_scikit_images():
    lab = np.array([[20.0, 0, 120], [50, 120, -120]])
    with pytest.warns(UserWarning, match="negative Z"):
        assert_allclose(vc.convert_color(lab, "lab", "rgb"), color.lab2rgb(lab), atol=1e-9)


def test_a_file_says_where_its_colours_lie_and_the_result_keeps_its_pixel_size(photo, tmp_path):
    own = {"imagej": True, "resolution": (4, 4), "metadata": {"axes": "CYX", "unit": "um"}}
    tifffile.imwrite(tmp_path / "a.tif", np.moveaxis(photo, -1, 0), **own)
    lab, grey = (vc.convert_color(vc.open(tmp_path / "a.tif"), "rgb", to) for to in ("lab", "gray"))
    assert (lab.channel_names, grey.axis_names, grey.spacing) == (
        ("L", "a", "b"),
        ("y", "x"),
        (0.25, 0.25),
    )
    assert_same_bits(lab.sel(c="a").compute(), vc.convert_color(photo, "rgb", "lab")[..., 1])
    assert vc.convert_color(grey, "gray", "rgb").axis_names == ("y", "x", "s")


def test_an_alpha_is_no_colour(photo, tmp_path):
    Image.fromarray(np.dstack([photo, photo[..., 0]])).save(tmp_path / "a.png")
    grey = vc.convert_color(vc.open(tmp_path / "a.png"), "rgb", "gray")
    assert_same_bits(grey.compute(), vc.convert_color(photo, "rgb", "gray"))


def test_a_data_array_keeps_its_coordinates(photo):
    array = library("xarray").DataArray(
        np.moveaxis(photo, -1, 0), {"x": np.arange(37) * 2.0}, ("band", "y", "x")
    )
    grey, stains = vc.convert_color(array, "rgb", "gray"), vc.unmix(array, color.rgb_from_hed[:2])
    assert (grey.dims, stains.shape) == (("y", "x"), (2, 20, 37))
    assert grey.x.equals(array.x)


def test_a_pixel_is_missing_if_one_of_its_channels_is(photo):
    masked = np.ma.masked_less(photo, 20)
    found = vc.convert_color(masked, "rgb", "hsv")
    assert_array_equal(found.mask, np.broadcast_to(masked.mask.any(-1, keepdims=True), photo.shape))


def test_stains_are_scikit_images_and_two_fit_best(photo):
    assert_allclose(vc.unmix(photo, color.rgb_from_hed), color.rgb2hed(photo), atol=1e-6)
    assert_allclose(
        vc.unmix(photo, color.rgb_from_hdx[:2]),
        color.separate_stains(photo, color.hdx_from_rgb)[..., :2],
        atol=1e-6,
    )


def test_a_conversion_before_a_threshold_needs_no_stage_of_its_own(rng, tmp_path):
    np.save(tmp_path / "a.npy", slide := rng.integers(0, 256, (1500, 1500, 3), np.uint8))
    stain = vc.convert_color(vc.open(tmp_path / "a.npy", axes="yxs"), "rgb", "hed").sel(s=0)
    mask = stain > vc.threshold_otsu(stain)
    assert "of whole images" not in mask.explain(memory="4MB")
    mask.save(tmp_path / "b.tif", "cpu", "4MB")
    assert peak_bytes(lambda: mask.save(tmp_path / "b.tif", "cpu", "4MB")) < slide.nbytes
    assert_array_equal(tifffile.imread(tmp_path / "b.tif") > 0, mask.compute())


def test_an_empty_image():
    assert vc.convert_color(np.zeros((0, 5, 3), "u1"), "rgb", "gray").shape == (0, 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: vc.convert_color(x[..., 0], "rgb", "lab"), "three colours.*length of 37"),
        (lambda x: vc.unmix(x[..., :2], np.eye(3)), "three colours"),
        (lambda x: vc.convert_color(vc.lazy(x[0], axes="yx"), "rgb", "hsv"), "is in space"),
        (lambda x: vc.convert_color(x, "rgb", "cmyk"), "target must be one of rgb, linear"),
        (lambda x: vc.unmix(x, [[1, 2, 3], [2, 4, 6]]), "must differ in colour"),
        (lambda x: vc.unmix(x, np.eye(4)), "1 to 3 rows of 3"),
    ],
)
def test_refusals(photo, call, message):
    with pytest.raises(ValueError, match=message):
        call(photo)
