"""Resizes and blocks: the cases that other libraries get wrong, metadata, and refusals."""

import numpy as np
import ome_types
import pytest
import rasterio
import xarray
from checks import assert_same_bits
from harness import peak_bytes
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import vicinal as vc

METHODS = "nearest", "linear", "cubic", "lanczos", "spline", "area"


def test_nearest_takes_the_centres():
    assert vc.resize(np.arange(10, 17), 3).tolist() == [11, 13, 15]
    assert vc.resize([4, 9, 2], 9).tolist() == [4, 4, 4, 9, 9, 9, 2, 2, 2]


@pytest.mark.parametrize("interpolation", METHODS)
def test_ones_stay_ones(interpolation):
    assert_array_equal(vc.resize(np.ones(8, "f4"), 26, interpolation=interpolation), 1)


def test_a_shrink_does_not_alias():
    assert_allclose(vc.resize(np.uint8([0, 100] * 6), 4), 50, atol=6)


def test_labels_never_mix():
    assert vc.resize([2, 2, 2, 900, 900, 900], 2).tolist() == [2, 900]
    assert vc.resize([2**53 + 1], 3).tolist() == [2**53 + 1] * 3
    labels = vc.label(vc.lazy([1, 0, 1, 0, 1, 1]), dtype="u1")
    assert vc.resize(labels, 12).compute().tolist() == [1, 1, 0, 0, 2, 2, 0, 0, 3, 3, 3, 3]
    assert vc.block_reduce(labels, 3).compute().tolist() == [0, 3]


def test_a_missing_pixel_does_not_ring():
    found = vc.resize(np.float32([50, 50, 50, -9999]), 16, interpolation="cubic", nodata=-9999)
    assert_allclose(found, [50] * 12 + [-9999] * 4, 2e-7)


@pytest.mark.parametrize(("interpolation", "count"), [("linear", 4), ("cubic", 8), ("spline", 60)])
def test_a_nan_stays_near(interpolation, count):
    line = np.ones(200, "f4")
    line[100] = np.nan
    assert 0 < np.isnan(vc.resize(line, 400, interpolation=interpolation)).sum() <= count


@pytest.mark.parametrize(("name", "code"), [("linear", 2), ("cubic", 3), ("lanczos", 1)])
def test_against_pillow(name, code, rng):
    image = rng.random((47, 61), "f4")
    expected = Image.fromarray(image).resize((130, 17), code)
    assert_allclose(vc.resize(image, (17, 130), interpolation=name), expected, 0, 2e-6)


def test_sums_of_blocks_do_not_wrap():
    stack = np.full((3, 2, 2), 60000, "u2")
    assert_array_equal(vc.block_reduce(stack, (3, 1, 1), "sum"), 180000)
    assert_array_equal(vc.block_reduce(stack, (3, 1, 1)), 60000)


def test_a_shape_settles_the_axes():
    photo = np.zeros((8, 10, 3), "u1")
    assert vc.resize(photo, (4, 5)).shape == vc.resize(photo, (4, 5, 3)).shape == (4, 5, 3)
    with pytest.raises(ValueError, match="may be in colour"):
        vc.resize(photo, scale=2)


def test_transparent_pixels_lend_no_colour(tmp_path):
    Image.fromarray(np.uint8([[[200, 0, 0, 255], [0, 255, 0, 0]]])).save(tmp_path / "a.png")
    assert vc.resize(vc.open(tmp_path / "a.png"), (1, 1)).compute().tolist() == [[[200, 0, 0, 128]]]


def test_an_ome_reader_sees_the_new_voxels(tmp_path):
    scan = vc.lazy(np.ones((2, 5, 8, 8), "u2"), axes="czyx", spacing=(2, 0.5, 0.5), units="um")
    vc.resize(scan, pixel_size="isotropic").save(tmp_path / "a.ome.tif")
    pixels = ome_types.from_tiff(tmp_path / "a.ome.tif").images[0].pixels
    assert (pixels.size_z, pixels.physical_size_z, pixels.physical_size_x) == (20, 0.5, 0.5)


def test_gdal_sees_the_same_extent(tmp_path, raster):
    path = raster("a.tif", np.ones((30, 40), "f4"))
    vc.resize(vc.open(path), pixel_size=25).save(tmp_path / "b.tif")
    vc.block_reduce(vc.open(path), 4).save(tmp_path / "c.tif")
    with (
        rasterio.open(path) as a,
        rasterio.open(tmp_path / "b.tif") as b,
        rasterio.open(tmp_path / "c.tif") as c,
    ):
        assert (b.bounds, b.res, b.crs) == (a.bounds, (25, 25), a.crs)
        assert (c.transform[:6], c.shape) == ((40, 0, 500_000, 0, -40, 4_100_000), (8, 10))


def test_coordinates_follow():
    days = np.datetime64("2020-01-01", "s") + np.arange(2) * np.timedelta64(2, "D")
    array = xarray.DataArray(np.ones((2, 4, 2)), {"time": days, "y": [7, 5, 3, 1], "x": [0, 1]})
    found = vc.resize(array, (2, 4))
    assert (found.y.values.tolist(), found.x.values.tolist()) == ([6, 2], [-0.25, 0.25, 0.75, 1.25])
    assert_array_equal(found.time, days)
    assert vc.block_reduce(array, 2, axes="time").time == np.datetime64("2020-01-02")


def test_the_steps_around_a_resize_are_one_pass():
    small = (vc.resize(vc.lazy(np.zeros((90, 90, 3), "u1")), (32, 32), dtype="f4") - 128) / 64
    assert small.astype("f2").explain("cpu").count("\npass") == 1


def test_a_stream_keeps_its_budget(tmp_path, rng):
    np.save(tmp_path / "a.npy", image := rng.random((2000, 3000), "f4"))
    large = vc.resize(vc.open(tmp_path / "a.npy"), scale=1.3, interpolation="cubic")
    large.save(tmp_path / "b.npy", "cpu", "8MB")  # compiling takes memory of its own
    assert peak_bytes(lambda: large.save(tmp_path / "b.npy", "cpu", "8MB")) < 12e6
    assert_same_bits(
        np.load(tmp_path / "b.npy"), vc.resize(image, scale=1.3, interpolation="cubic")
    )


def test_a_vast_shrink_keeps_its_digits():
    assert_allclose(vc.resize(np.arange(1e6, dtype="f4"), 1, interpolation="area"), 499999.5)


def test_empty_images():
    assert vc.resize(np.ones((0, 4)), scale=2).shape == (0, 8)
    assert vc.resize(np.ones((3, 4)), (0, 2)).shape == (0, 2)
    assert vc.block_reduce(np.ones((0, 4)), 2).shape == (0, 2)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "one of shape, scale and pixel_size"),
        ({"scale": 0}, "scale must be above 0"),
        ({"shape": 5}, "a length for each"),
        ({"shape": (2**31, 1)}, "pixels along an axis"),
        ({"pixel_size": 2}, "pass spacing="),
        ({"scale": 2, "interpolation": "bilinear"}, "one of nearest, linear"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        vc.resize(np.ones((4, 4)), **keywords)


def test_metres_on_a_grid_in_degrees_are_refused():
    model = vc.lazy(np.ones((30, 40)), axes="yx", spacing=1 / 1200)
    with pytest.raises(ValueError, match="larger than the whole image"):
        vc.resize(model, pixel_size=100)
