"""The formats that are only read, each against files that its own library wrote."""

import sys
import warnings
from pathlib import Path

import h5py
import mrcfile
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
import xarray as xr
import zarr
from checks import assert_same_bits
from pylibCZIrw import czi

import vicinal as vc
from vicinal._cli import main
from vicinal._io import is_image

with warnings.catch_warnings(action="ignore"):  # NumPy's own filter for this is gone in tests
    import netCDF4

VOLUME = np.random.default_rng(0).integers(1, 999, (5, 40, 48), np.uint16)
GRID = rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _mrc(name="a.mrc"):
    with mrcfile.new(name, VOLUME, compression="gzip" if name.endswith("gz") else None) as file:
        file.voxel_size = 1.5, 1.5, 4
    return name


def _hdf5():
    with h5py.File("a.h5", "w") as file:
        raw = file.create_dataset("t0/raw", data=VOLUME, chunks=(2, 16, 16), compression="gzip")
        raw.attrs["element_size_um"] = 4, 1.5, 1.5
        file["mask"] = VOLUME > 500
    return "a.h5/t0/raw"


def _netcdf(format="NETCDF4"):
    coordinates = {"z": np.arange(5) * 4.0, "y": np.arange(40) * 1.5, "x": np.arange(48) * 1.5}
    array = xr.DataArray(VOLUME.view(np.int16), coordinates, attrs={"_Unsigned": "true"})
    array.to_dataset(name="raw").to_netcdf("a.nc", format=format)
    return "a.nc/raw"


def _czi():
    with czi.create_czi("a.czi") as file:
        for z, plane in enumerate(VOLUME):
            file.write(plane[..., None], plane={"Z": z, "C": 0, "T": 0})
        file.write_metadata(channel_names={0: "DAPI"}, scale_x=1.5e-6, scale_y=1.5e-6, scale_z=4e-6)
    return "a.czi"


def _geotiff():
    sizes = {"height": 40, "width": 48, "count": 1, "dtype": "uint16"}
    with rasterio.open("a.tif", "w", crs="EPSG:32633", transform=GRID, nodata=7, **sizes) as file:
        file.write(np.where(VOLUME[0] < 99, 7, VOLUME[0]), 1)
    return "a.tif"


VOLUMES = [_mrc, lambda: _mrc("a.map.gz"), _hdf5, _netcdf, lambda: _netcdf("NETCDF3_CLASSIC"), _czi]


@pytest.mark.parametrize("write", VOLUMES)
def test_a_volume_has_its_axes_and_its_spacing(write):
    image = vc.open(write())
    assert (image.axis_names, image.spacing) == ((*"zyx",), pytest.approx((4, 1.5, 1.5)))
    assert_same_bits(image[1:4, 17:, ::5].compute(), VOLUME[1:4, 17:, ::5])
    assert_same_bits(vc.erode(image, 3).compute(memory="8MB"), vc.erode(VOLUME, 3))


@pytest.mark.parametrize("write", VOLUMES)
@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: b"text" * 999]
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::ResourceWarning")
def test_a_cut_or_mislabelled_file_is_named(write, damage):
    file = Path(Path(name := write()).parts[0])
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ValueError, match=f"^{name} cannot be read as"):
        vc.open(name).compute()


@pytest.mark.parametrize(
    ("write", "module", "extra"), [(_mrc, "mrcfile", "mrc"), (_hdf5, "h5py", "hdf5")]
)
def test_a_missing_library_names_its_extra(write, module, extra, monkeypatch):
    name = write()
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=rf'{name} needs {module}: .* "vicinal\[{extra}\]"'):
        vc.open(name)


def test_a_file_of_several_arrays_lists_them():
    _hdf5()
    for name in ("a.h5", "a.h5/t1"):
        with pytest.raises(ValueError, match="holds mask, t0/raw: end the path in one"):
            vc.open(name)


def test_netcdf_has_the_missing_pixels_and_the_values_that_its_library_gives():
    with netCDF4.Dataset("a.nc", "w") as file:
        for name, length in zip("yx", VOLUME.shape[1:], strict=True):
            file.createDimension(name, length)
        packed = file.createVariable("packed", "i2", [*"yx"], fill_value=-1)
        packed.scale_factor, packed.add_offset, packed[:20] = 0.5, 100, VOLUME[0, :20]
        for name, type in {"floats": "f4", "integers": "i2"}.items():
            file.createVariable(name, type, [*"yx"])[:20] = VOLUME[0, :20]
    with netCDF4.Dataset("a.nc") as file:
        for name, variable in file.variables.items():
            own = vc.open(f"a.nc/{name}", mask_and_scale=True).compute(masked=True)
            assert own.tolist() == variable[...].tolist()


@pytest.mark.parametrize(("driver", "name"), [("VRT", "a.vrt"), ("JP2OpenJPEG", "a.jp2")])
def test_a_raster_of_gdals_keeps_its_place_and_its_missing_pixels(driver, name):
    options = {"REVERSIBLE": "YES", "QUALITY": 100} if name.endswith("jp2") else {}
    rasterio.shutil.copy(_geotiff(), name, driver=driver, **options)
    vc.open(name)[2:].save("out.tif")
    with rasterio.open("out.tif") as own, rasterio.open(name) as theirs:
        assert own.read(1, masked=True).tolist() == theirs.read(1, masked=True)[2:].tolist()
        assert (own.crs, own.transform) == (theirs.crs, GRID @ GRID.translation(0, 2))


def test_a_vrt_does_not_replace_its_source():
    rasterio.shutil.copy(_geotiff(), "a.vrt", driver="VRT")
    with pytest.raises(ValueError, match=r"a\.tif"):
        vc.open("a.vrt")[:9].save("a.tif")


def test_a_zarr_with_a_place_opens_in_xarray_and_comes_back():
    (image := vc.open(_geotiff())).save("a.zarr")
    array = xr.open_zarr("a.zarr")["image"]
    assert (array.x[0], array.y[0]) == (5e5 + 5, 4e6 - 5)
    assert rasterio.CRS.from_wkt(array.spatial_ref.crs_wkt) == "EPSG:32633"
    assert_same_bits(array.notnull().values, image.valid)
    vc.erode(vc.open("a.zarr"), 3).save("a.zarr")
    vc.open("a.zarr").save("back.tif")
    with rasterio.open("back.tif") as file:
        assert (file.crs, file.transform, file.nodata) == ("EPSG:32633", GRID, 7)


def test_every_suffix_of_tifffiles_is_an_image():
    assert [s for s in tifffile.TIFF.FILE_EXTENSIONS if not is_image(Path(f"a.{s}"))] == []


def test_a_slide_has_its_pixel_size_and_its_levels_and_hides_its_label():
    pixels = np.tile(VOLUME[:3].T.astype(np.uint8), (8, 8, 1))
    head = "Aperio Image Library v12.0.15\r\n320x384 [0,0 320x384] (64x64) RGB"
    with tifffile.TiffWriter("a.svs") as file:
        own = {"metadata": None, "photometric": "rgb"}
        file.write(pixels, tile=(64, 64), description=f"{head}|AppMag = 20|MPP = 0.499", **own)
        file.write(pixels[::8, ::8], description=head, **own)
        file.write(pixels[::2, ::2], tile=(64, 64), description=head, **own)
        label = "Aperio Image Library v12.0.15\r\nlabel 9x9"
        file.write(pixels[:9, :9], description=label, subfiletype=1, **own)
    slide, half = vc.open("a.svs"), vc.open("a.svs", level=1)
    assert (slide.spacing, half.spacing[0], slide.units[0]) == ((0.499, 0.499, None), 0.998, "µm")
    assert_same_bits(half.compute(), pixels[::2, ::2])


def test_a_folder_of_files_that_are_only_read_gives_tiffs():
    Path("in").mkdir()
    _mrc("in/a.mrc")
    assert main(["apply", "in", "out", "erode:3"]) == 0
    assert_same_bits(tifffile.imread("out/a.tif"), vc.erode(VOLUME, 3))


@pytest.mark.parametrize("library", ["zarr", "h5py"])
def test_an_array_in_a_file_is_read_by_blocks(library, monkeypatch):
    with h5py.File("a.h5", "w") as file:
        own = {"data": VOLUME, "chunks": (1, 8, 8)}
        array = (
            file.create_dataset("a", **own) if library == "h5py" else zarr.create_array({}, **own)
        )
        sizes, read = [], type(array).__getitem__
        monkeypatch.setattr(
            type(array), "__getitem__", lambda *own: sizes.append(read(*own).size) or read(*own)
        )
        assert_same_bits(vc.erode(vc.lazy(array), 3)[2, :4].compute(), vc.erode(VOLUME, 3)[2, :4])
    assert 0 < sum(sizes) <= 3 * 8 * 48
