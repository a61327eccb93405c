"""One image on another's grid, against GDAL and against known positions."""

import numpy as np
import pytest
import rasterio.warp
import xarray
from numpy.testing import assert_allclose, assert_array_equal

import vicinal as vc

RAMP = np.tile(np.arange(300, dtype="f4"), (200, 1))  # its value is its column


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        ((7, 0, 499_903, 0, -7, 4_100_052), 32633),
        ((30, 0, 500_100, 0, -30, 4_099_800), 32633),
        ((8, 3, 500_000, 3, -8, 4_099_000), 32633),
        ((1e-4, 0, 14.995, 0, -1e-4, 37.048), 4326),
        ((40, 0, 1_669_000, 0, -40, 4_446_000), 3857),
    ],
)
def test_against_gdal(transform, crs, raster, tmp_path):
    source, like = (
        raster("a.tif", RAMP),
        raster("b.tif", np.zeros((150, 170), "u1"), transform, crs),
    )
    vc.resample_like(vc.open(source), vc.open(like)).save(tmp_path / "c.tif")
    with (
        rasterio.open(tmp_path / "c.tif") as made,
        rasterio.open(like) as wanted,
        rasterio.open(source) as old,
    ):
        assert (made.crs, made.transform, made.shape) == (
            wanted.crs,
            wanted.transform,
            wanted.shape,
        )
        found, (rows, columns) = (
            made.read(1, masked=True).ravel(),
            np.indices(made.shape).reshape(2, -1),
        )
        ground = rasterio.warp.transform(made.crs, old.crs, *made.xy(rows, columns))
        x, y = (ground[0] - np.float64(500_000)) / 10, (np.float64(4_100_000) - ground[1]) / 10
    margin = np.min([x, y, 300 - x, 200 - y], 0)
    assert (margin > 4).sum() > 1000
    assert_allclose(found[margin > 4], x[margin > 4] - 0.5, 0, 1 / 8)
    assert_array_equal(np.ma.getmaskarray(found)[abs(margin) > 0.2], margin[abs(margin) > 0.2] < 0)


def test_a_crop_of_the_same_grid_is_copied(raster):
    scene = vc.open(raster("a.tif", RAMP.astype("u2")))
    part = vc.open(raster("b.tif", RAMP[:9, :9], (10, 0, 500_050, 0, -10, 4_099_980)))
    assert_array_equal((vc.resample_like(scene, part) - part).compute(), 5)
    assert_array_equal(vc.resample_like(scene, scene[5:, ::-1]).compute(), RAMP[5:, ::-1])


def test_a_scan_follows_its_labels(rng):
    values = rng.random((2, 5, 12, 12), "f4")
    scan = vc.lazy(values, axes="czyx", spacing=(2, 0.5, 0.5), units="um")
    cells = vc.label(vc.resize(scan.sel(c=0), pixel_size="isotropic") > 0.5)
    found = vc.resample_like(scan, cells[:, 2:])
    assert found.spacing == (None, 0.5, 0.5, 0.5)
    assert_allclose(found.compute(), vc.resize(values, (2, 20, 12, 12))[:, :, 2:], 0, 1e-6)


def test_plain_arrays_cover_one_extent(rng):
    photo = rng.random((6, 8, 3))
    assert_array_equal(vc.resample_like(photo, np.ones((9, 4))), vc.resize(photo, (9, 4)))


def test_data_arrays_go_by_their_coordinates():
    array = xarray.DataArray(RAMP[:4, :8], {"lat": [3, 2, 1, 0], "lon": np.arange(8) * 2.0})
    other = xarray.DataArray(np.ones((2, 3)), {"lat": [1, 2], "lon": [3.0, 4, 5]})
    found = vc.resample_like(array, other)
    xarray.testing.assert_equal(found, other.copy(data=np.float32([[1.5, 2, 2.5]] * 2)))
    with pytest.raises(ValueError, match="not evenly spaced"):
        vc.resample_like(array, other.assign_coords(lon=[0, 1, 9]))
