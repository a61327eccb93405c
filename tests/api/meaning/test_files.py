"""A file opens as the program that wrote it shows it, or as the data that it is."""

import uuid
from pathlib import Path

import geotiffs
import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from cases import pixels
from checks import assert_same_bits
from harness import library
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageOps

import vicinal as vc

_rng = np.random.default_rng(0)
GREY, STACK = pixels(_rng, (32, 48), "u1"), pixels(_rng, (5, 32, 48), "u2")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_imagej_keeps_how_it_is_shown_and_where_it_lies():
    luts = [np.outer(tint, np.arange(256)).astype("u1") for tint in ([0, 0, 1], [1, 1, 0])]
    fields = {"axes": "CYX", "mode": "composite", "LUTs": luts, "Ranges": (1.0, 90.0, 5.0, 700.0)}
    fields |= {"unit": "um", "xorigin": 10, "yorigin": -4}
    tifffile.imwrite("in.tif", STACK[:2], imagej=True, resolution=(2, 2), metadata=fields)
    vc.median(vc.open("in.tif"), 3)[:, :, 6:].save("out.tif")
    with tifffile.TiffFile("out.tif") as file:
        kept = file.imagej_metadata
    assert_array_equal(kept["LUTs"], luts)
    assert (kept["mode"], kept["Ranges"]) == ("composite", fields["Ranges"])
    assert (kept["xorigin"], kept["yorigin"]) == (4, -4)


def test_imagej_with_an_inverting_table_opens_as_stored_and_keeps_its_tag():
    description = "ImageJ=1.53t\n"
    tifffile.imwrite(
        "in.tif", GREY, photometric="miniswhite", description=description, metadata=None
    )
    vc.open("in.tif").save("out.tif")
    for name in "in.tif", "out.tif":
        assert_same_bits(vc.open(name), GREY)
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].photometric == tifffile.PHOTOMETRIC.MINISWHITE


def test_imagej_stores_signed_pixels_with_an_offset():
    fields = {"axes": "ZYX", "cf": 0, "c0": -32768.0, "c1": 1.0, "vunit": "Gray Value"}
    tifffile.imwrite("in.tif", np.full((2, 3, 5), 31768, "u2"), imagej=True, metadata=fields)
    vc.open("in.tif").save("out.tif")
    for name in "in.tif", "out.tif":
        assert_same_bits(vc.open(name), np.full((2, 3, 5), -1000, "i2"))


@pytest.mark.parametrize(("density", "area"), [(72, 12), (2000, 12), (25_400, 12 / 25_400**2)])
def test_only_a_fine_resolution_is_a_calibration(density, area):
    Image.fromarray(np.ones((3, 4), "i4")).save("in.tif", dpi=(density,) * 2)
    image = vc.open("in.tif")
    assert_allclose(vc.measure(image)["area"], [area])
    assert_allclose(vc.measure(image, spacing=image.spacing)["area"], [12 / density**2])
    image.save("out.tif")
    with Image.open("out.tif") as saved:
        assert saved.info["dpi"] == pytest.approx((density,) * 2)
    assert_allclose(vc.measure(vc.open("out.tif"))["area"], [area])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_png_is_turned_upright(orientation):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
    Image.fromarray(GREY).save("in.png", exif=exif)
    assert_same_bits(vc.open("in.png"), ImageOps.exif_transpose(Image.open("in.png")))


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_three_jpeg_bands_are_not_mixed():
    bands = np.broadcast_to(np.uint8([200, 30, 90])[:, None, None], (3, 32, 48))
    geotiffs.write("in.tif", bands, compress="jpeg", photometric="minisblack")
    assert_allclose(
        np.moveaxis(np.asarray(vc.open("in.tif")), -1, 0), geotiffs.read("in.tif"), atol=1
    )


def test_one_file_of_a_set_opens_the_stack_that_its_companion_describes():
    names = {f"z{z}.ome.tif": f"urn:uuid:{uuid.UUID(int=z)}" for z in range(5)}
    start = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"'
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1">'
        f'<UUID FileName="{name}">{own}</UUID></TiffData>'
        for z, (name, own) in enumerate(names.items())
    )
    for plane, (name, own) in zip(STACK, names.items(), strict=True):
        text = f'{start} UUID="{own}"><BinaryOnly MetadataFile="a.companion.ome" UUID="u"/></OME>'
        tifffile.imwrite(name, plane, description=text, metadata=None)
    with pytest.raises(ValueError, match=r"a\.companion\.ome"):
        vc.open("z2.ome.tif")
    sizes = 'SizeX="48" SizeY="32" SizeZ="5" SizeC="1" SizeT="1" Type="uint16"'
    Path("a.companion.ome").write_text(
        f'{start} UUID="u"><Image ID="Image:0"><Pixels DimensionOrder="XYZCT" {sizes}>'
        f'<Channel SamplesPerPixel="1"/>{planes}</Pixels></Image></OME>'
    )
    assert_same_bits(vc.open("z2.ome.tif"), STACK)


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"missing_value": -1}, [None, -2, 0, 100]),
        ({"missing_value": [-1, -2]}, [None, None, 0, 100]),
        ({"missing_value": -1, "_FillValue": 0}, [None, -2, None, 100]),
        ({"_Unsigned": "true", "_FillValue": -1}, [None, 254, 0, 100]),
        ({"valid_range": [0, 99]}, [None, None, 0, None]),
        ({"valid_min": -1}, [-1, None, 0, 100]),
    ],
)
def test_the_marks_of_cf(attributes, expected):
    values = np.int8([[-1, -2, 0, 100]])
    zarr.create_array("in.zarr", data=values, dimension_names=["y", "x"], attributes=attributes)
    array = library("xarray").DataArray(values, dims=["y", "x"], attrs=attributes)
    vc.open("in.zarr").save("out.zarr")
    for image in vc.open("in.zarr"), vc.lazy(array), vc.open("out.zarr"):
        assert image.compute(masked=True).tolist() == [expected]


def test_fill_values_are_kept():
    holed = np.ma.array(GREY, mask=GREY < 9, fill_value=3)
    assert vc.erode(holed, 3).fill_value == vc.clear_border(holed).fill_value == 3
    array = library("xarray").DataArray(GREY / 1, dims=["y", "x"], attrs={"_FillValue": np.nan})
    assert np.isnan(vc.gaussian(array, 1).attrs["_FillValue"])


def test_a_nan_among_missing_pixels_is_missing():
    line = np.float32([1, np.nan, 3, -9])
    assert vc.box_mean(line, 3, nodata=-9, mode="ignore").tolist() == [1, -9, 3, -9]
    assert np.isnan(vc.box_mean(line, 3)[:3]).all()


def test_a_rotated_grid_is_not_blurred_through_time():
    array = library("xarray").DataArray(STACK, dims=["time", "rlat", "rlon"])
    assert_same_bits(vc.gaussian(array, 1), vc.gaussian(STACK, 1, axes=(1, 2)))
    with pytest.raises(ValueError, match="'run' of the shape"):
        vc.gaussian(array.rename(time="run"), 1)


def test_a_palette_of_colours_is_applied_to_a_picture_and_kept_with_data():
    (indexed := Image.fromarray(pixels(_rng, (9, 9, 3), "u1")).quantize(7)).save("in.png")
    assert_same_bits(vc.open("in.png"), indexed.convert("RGB"))
    vc.majority(vc.open("in.png", palette="indices"), 5).save("out.png")
    colours = {*map(tuple, imagecodecs.imread("out.png")[..., :3].reshape(-1, 3))}
    assert colours <= {*map(tuple, np.reshape(indexed.convert("RGB"), (-1, 3)))}
