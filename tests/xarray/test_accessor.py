"""The accessor, `to_xarray`, and the Zarrs that xarray writes."""

import geotiffs
import numpy as np
import pytest
from checks import assert_same_bits
from harness import library
from numpy.testing import assert_allclose, assert_array_equal
from samples import arguments, every_filter

import vicinal as vc

_rng = np.random.default_rng(0)
VALID = _rng.random((2, 12, 14)) < 0.8
HEIGHTS = np.where(VALID, _rng.integers(1, 900, VALID.shape), np.nan).astype(np.float32)

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


@pytest.fixture
def xr(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    library("vicinal.xarray")
    return library("xarray")


@pytest.fixture
def dem(xr):
    coordinates = {"time": [1990, 2020], "Lat": 50 - np.arange(12) / 4, "lon": np.arange(14) / 4}
    attributes = {"units": "m", "long_name": "height", "source": "lidar", "actual_range": [1, 900]}
    return xr.DataArray(HEIGHTS, coordinates, [*coordinates], "dem", attributes)


@every_filter
def test_every_filter_is_a_method(xr, dem, name):
    own = [1 if name in ("sobel", "scharr") else each for each in arguments(name, (3, 3))]
    result = getattr(dem.vicinal, name)(*own)
    assert_same_bits(result, getattr(vc, name)(HEIGHTS, *own, axes=(1, 2), nodata=np.nan))
    xr.testing.assert_identical(result.coords.to_dataset(), dem.coords.to_dataset())
    assert (result.name, result.dims, result.source) == ("dem", dem.dims, "lidar")


def test_attributes_last_while_they_are_true(dem):
    assert {*dem.vicinal.gaussian(1).attrs} == {"units", "long_name", "source"}
    assert {*dem.vicinal.sobel("lon").attrs} == {"units", "source"}
    assert {*dem.vicinal.local_variance(3).attrs} == {"source"}


def test_axes_go_by_name(dem):
    def eroded(size, **keywords):
        return vc.erode(HEIGHTS, size, nodata=np.nan, **keywords)

    assert_same_bits(dem.vicinal.erode(2, axes="time"), eroded(2, axes=0))
    assert_same_bits(dem.vicinal.erode((5, 2), axes=["lon", "Lat"]), eroded((1, 2, 5)))
    assert_same_bits(dem.rename(Lat="a", lon="b").vicinal.erode(2), eroded((1, 2, 2)))
    with pytest.raises(ValueError, match="no 'depth' axis"):
        dem.vicinal.erode(2, axes="depth")


def test_a_region_and_a_padded_table_have_their_coordinates(dem):
    assert_array_equal(dem.vicinal.erode(3, roi=np.s_[:, 2:5]).Lat, dem.Lat[2:5])
    table = dem.vicinal.integral(pad=True)
    assert ({*table.coords}, table.shape) == ({"time"}, (2, 13, 15))
    assert_allclose(table[:, -1, -1], np.nansum(HEIGHTS, (1, 2)))


def test_a_mask_is_aligned_by_its_dimensions(dem):
    keep = (dem.lon > 1) & (dem.Lat > 48)
    expected = dem.where(keep).vicinal.box_mean(3)
    assert_same_bits(dem.vicinal.box_mean(3, mask=keep), expected)
    with pytest.raises(ValueError, match="align"):
        dem.vicinal.box_mean(3, mask=keep[1:])


def test_dask_stays_lazy(dem):
    def fail(block):
        raise AssertionError

    chunked = dem.chunk({"Lat": 5, "lon": 6})
    trap = chunked.copy(data=chunked.data.map_blocks(fail, meta=HEIGHTS[:0, :0, :0]))
    assert trap.vicinal.gaussian(1).vicinal.subtract(trap).chunks == chunked.chunks
    assert_same_bits(chunked.vicinal.gaussian(1), dem.vicinal.gaussian(1))


def test_a_fill_value_is_heeded_by_the_accessor_and_by_a_plain_call(dem):
    packed = dem.fillna(-1).astype("i2").assign_attrs(_FillValue=-1, scale_factor=0.1)
    result = packed.vicinal.median(3)
    assert_same_bits(result, vc.median(packed.values, 3, axes=(1, 2), nodata=-1))
    assert (result.attrs["_FillValue"], result.scale_factor) == (-1, 0.1)
    assert vc.median(packed, 3).identical(result)
    assert_same_bits(vc.median(packed, 3, axes=(1, 2), nodata=-1), result)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [{}, {"_FillValue": -9999.0}, {"dtype": "i2", "_FillValue": -1, "scale_factor": 0.5}],
)
def test_a_zarr_from_xarray_and_back(xr, dem, encoding, version):
    dem.to_dataset().to_zarr("in.zarr", zarr_format=version, encoding={"dem": encoding})
    assert_array_equal(vc.open("in.zarr").valid, VALID)
    assert_same_bits(vc.open("in.zarr", mask_and_scale=True), HEIGHTS)
    vc.median(vc.open("in.zarr/dem"), 3).save("in.zarr/smooth")
    result = xr.open_zarr("in.zarr").smooth
    xr.testing.assert_equal(result.astype("f4"), dem.vicinal.median(3))
    assert result.units == "m"


@pytest.mark.parametrize("version", [2, 3])
def test_the_fill_value_of_any_other_zarr_is_a_pixel(xr, version):
    library("zarr").create_array("a.zarr", data=VALID * 1, fill_value=0, zarr_format=version)
    vc.lazy(VALID * 1).save("b.zarr")
    for name in ("a.zarr", "b.zarr"):
        assert vc.open(name).valid.compute().all()


@pytest.mark.parametrize("chunks", [None, 5])
def test_a_geotiff_as_a_data_array_and_back(xr, chunks):
    geotiffs.write("in.tif", np.nan_to_num(HEIGHTS[0], nan=-9999), nodata=-9999)
    array = vc.open("in.tif")[2:].to_xarray(chunks)
    assert (array.chunks is None, array.dims) == (chunks is None, ("y", "x"))
    assert_same_bits(array, HEIGHTS[0, 2:])
    assert (array.x[0], array.y[0]) == (500_015, 4_000_000 - 75)
    array.vicinal.erode(1).vicinal.lazy().save("out.tif")
    assert_array_equal(geotiffs.read("out.tif").mask, ~VALID[0, 2:])
    with geotiffs.opened("out.tif") as file:
        assert (file.crs, file.xy(0, 0)) == (geotiffs.UTM, (500_015, 4_000_000 - 75))


def test_integers_with_only_a_mask_become_floats(xr):
    array = vc.lazy(np.uint8([[1, 2]]), mask=[True, False], spacing=2, units="um").to_xarray()
    assert_same_bits(array, np.float32([[1, np.nan]]))
    assert (array.x.values.tolist(), array.x.units) == ([0, 2], "µm")


def test_objects(xr):
    values = np.float32([[[5, 0, 9, 9, np.nan, 7]], [[0, 0, 0, 2, 2, 0]]])
    scan = xr.DataArray(values, {"time": [10, 20]}, ("time", "y", "x"), attrs={"units": "K"})
    level = scan.vicinal.threshold_otsu()
    assert (level.dims, level.time.values.tolist()) == (("time",), [10, 20])
    labels, count = (scan > level).vicinal.label(return_count=True)
    assert (labels.dims, count.values.tolist()) == (scan.dims, [3, 1])
    table = labels.vicinal.measure(scan.transpose(), properties=["intensity_sum"])
    assert (table["time"].tolist(), table["intensity_sum"].tolist()) == (
        [0, 0, 0, 1],
        [5, 18, 7, 4],
    )
    assert scan.vicinal.fill_holes(axes="x").units == "K"
    assert (-scan).vicinal.watershed(labels).values[1].tolist() == [[1] * 6]
    assert scan.vicinal.histogram(2)[0].tolist() == [7, 4]
    assert labels.vicinal.distance_transform(return_indices=True)[1].dims == ("axis", *scan.dims)


def test_a_stencil_of_several_arrays_with_several_results(dem):
    change = vc.stencil(lambda z, before, gain: (z[0, 1] - before[0, 0], z[1, 0] * gain))
    results = dem.vicinal.stencil(change, dem.isel(time=0, drop=True).T, 2.0)
    expected = change(HEIGHTS, HEIGHTS[0], 2.0, axes=(1, 2), nodata=np.nan)
    for result, values in zip(results, expected, strict=True):
        assert result.dims == dem.dims
        assert_same_bits(result, values)


def _raster(xr, transform, **attributes):
    """Return three bands as rioxarray opens them."""
    crs = library("rasterio").CRS.from_epsg(32633).to_wkt()
    a, b, c, d, e, f = transform
    rows, columns = np.indices((4, 5)) + 0.5
    x, y = a * columns + b * rows + c, d * columns + e * rows + f
    centres = {"xc": (("y", "x"), x), "yc": (("y", "x"), y)} if b else {"x": x[0], "y": y[:, 0]}
    coordinates = {"band": [1, 2, 3], "spatial_ref": ((), 0, {"crs_wkt": crs}), **centres}
    return xr.DataArray(np.ones((3, 4, 5), "u2"), coordinates, ("band", "y", "x"), None, attributes)


@pytest.mark.parametrize("transform", [(2, 0, 100, 0, -2, 900), (2, 1, 100, 1, -2, 900)])
def test_bands_are_saved_as_one_geotiff(xr, transform):
    vc.lazy(_raster(xr, transform)).save("a.tif")
    with library("rasterio").open("a.tif") as file:
        assert (file.count, file.transform[:6]) == (3, transform)


def test_each_band_has_its_own_scale(xr):
    raster = _raster(xr, (2, 0, 100, 0, -2, 900), scales=(1.0, 2.0, 4.0), offsets=(0.0, 1.0, 1.0))
    with pytest.raises(ValueError, match="mask_and_scale"):
        vc.lazy(raster).mean()
    values = vc.lazy(vc.erode(raster, 3)[1:], mask_and_scale=True)
    assert values.mean("yx").compute().tolist() == [3, 5]


def test_floats_keep_a_fill_value(dem):
    dem.encoding = {"dtype": np.dtype("i2"), "_FillValue": -9}
    assert np.isnan(vc.gaussian(dem, 1).encoding["_FillValue"])
