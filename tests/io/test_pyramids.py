"""Compression and pyramids, as GDAL, tifffile and the OME models read them."""

from pathlib import Path

import geotiffs
import numpy as np
import pytest
import tifffile
import zarr
from cases import pixels
from checks import assert_same_bits
from harness import library, python
from numpy.testing import assert_allclose, assert_array_equal

import vicinal as vc
from vicinal._cli import main

_rng = np.random.default_rng(0)
PLANE, STACK = pixels(_rng, (301, 555), "u2"), pixels(_rng, (2, 3, 41, 601), "u2")

pytestmark = pytest.mark.filterwarnings("ignore:Dataset has no geotransform")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _halved(image):
    """The mean of the valid pixels under each one of the next level."""
    *lead, height, width = image.shape
    whole = np.ma.masked_all((*lead, height + height % 2, width + width % 2))
    whole[..., :height, :width] = image
    return whole.reshape(*lead, -1, 2, whole.shape[-1] // 2, 2).mean((-3, -1))


@pytest.mark.parametrize("compression", ["zstd", "deflate", "lzw"])
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "u4", "i8", "f2", "f4", "f8"])
def test_compression_loses_nothing(dtype, compression, rng):
    image = pixels(rng, (270, 300), dtype, specials=True)
    vc.lazy(image).save("a.tif", compression=compression, memory="4MB")
    with tifffile.TiffFile("a.tif") as file:
        assert file.pages[0].is_tiled
        assert compression.upper() in file.pages[0].compression.name
    assert_same_bits(vc.open("a.tif"), image)
    assert_array_equal(geotiffs.read("a.tif").data, image)


@pytest.mark.parametrize("pyramid", [False, True])
@pytest.mark.parametrize("name", ["a.tif", "a.zarr"])
@pytest.mark.parametrize(
    ("axes", "shape"),
    [
        ("yxs", (9, 300, 3)),
        ("syx", (3, 9, 300)),
        ("yxc", (9, 300, 5)),
        ("yxs", (9, 300, 1)),
        ("tzyx", (2, 3, 9, 300)),
        ("zyxs", (2, 9, 300, 3)),
        ("yx", (1, 1)),
    ],
)
def test_every_layout_comes_back(axes, shape, name, pyramid, rng):
    image = pixels(rng, shape, "u1")
    vc.lazy(image, axes=axes).save(name, compression="deflate", pyramid=pyramid)
    if pyramid and name == "a.zarr" and axes[-1] in "sc":
        image = np.moveaxis(image, -1, 0)
    assert_same_bits(np.squeeze(vc.open(name).compute()), np.squeeze(image))


def test_a_cloud_optimised_geotiff():
    valid = np.add.outer(np.arange(320), np.arange(600)) > 150
    scene = np.where(valid, pixels(_rng, valid.shape, "u1").astype("i2"), -9999)
    geotiffs.write("in.tif", scene, nodata=-9999)
    assert main(["apply", "in.tif", "a.tif", "erode:1", "--pyramid", "--compression", "zstd"]) == 0
    with geotiffs.opened("a.tif") as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (file.overviews(1), file.compression.name) == ([2, 4], "zstd")
        assert (file.crs, file.transform[:6], file.nodata) == (geotiffs.UTM, geotiffs.GRID, -9999)
    assert_same_bits(geotiffs.read("a.tif").data, scene)
    half = geotiffs.read("a.tif", overview_level=0)
    expected = _halved(np.ma.array(scene, mask=~valid))
    assert_array_equal(half.mask, expected.mask)
    assert_allclose(half.compressed(), expected.compressed(), atol=0.5)
    assert_array_equal(vc.open("a.tif", level=1).valid, ~half.mask)
    assert vc.open("a.tif", level=-1).spacing == (120, 120)


def _stack():
    fields = {"axes": "CZYX", "Channel": [{"Name": "DAPI", "Color": 65535}, {"Name": "488"}]}
    fields |= {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    tifffile.imwrite("in.ome.tif", STACK, photometric="minisblack", metadata=fields)
    return vc.open("in.ome.tif")


def test_an_ome_tiff():
    _stack().save("a.ome.tif", pyramid=True, compression="zstd")
    (image,) = library("ome_types").from_tiff("a.ome.tif", validate=True).images
    sizes = image.pixels.size_c, image.pixels.size_z, image.pixels.physical_size_z
    assert sizes == (2, 3, 2)
    assert [channel.name for channel in image.pixels.channels] == ["DAPI", "488"]
    assert image.pixels.channels[0].color.as_rgb_tuple() == (0, 0, 255)
    with tifffile.TiffFile("a.ome.tif") as file:
        full, half, quarter = (level.asarray() for level in file.series[0].levels)
    assert_same_bits(full, STACK)
    assert_array_equal(half, np.rint(_halved(STACK)))
    assert_array_equal(quarter, np.rint(_halved(half)))
    assert_same_bits(vc.open("a.ome.tif", level=1).sel(c="488", z=2), half[1, 2])


@pytest.mark.parametrize("version", [2, 3])
def test_an_ome_zarr(version):
    source = _stack()
    if version == 2:
        fields = {"_ARRAY_DIMENSIONS": [*"czyx"], "channel_names": ["DAPI", "488"]}
        fields |= {"spacing": [None, 2, 0.5, 0.5], "spacing_units": [None, *["um"] * 3]}
        zarr.create_array("in.zarr", data=STACK, zarr_format=2, attributes=fields)
        source = vc.open("in.zarr")
    source.save("a.ome.zarr", pyramid=True)
    group = zarr.open_group("a.ome.zarr", mode="r")
    model = library(f"ome_zarr_models.v0{version + 2}.image").Image.from_zarr(group)
    (scales,) = (model.attributes if version == 2 else model.ome_attributes).multiscales
    assert [axis.unit for axis in scales.axes] == [None, *["micrometer"] * 3]
    scale, shift = scales.datasets[1].coordinateTransformations
    assert (scale.scale, shift.translation) == ([1, 2, 1, 1], [0, 0, 0.25, 0.25])
    assert_array_equal(group["1"][:], np.rint(_halved(STACK)))
    assert_same_bits(vc.open("a.ome.zarr").sel(c="DAPI"), STACK[0])


@pytest.mark.parametrize("name", ["a.ome.tif", "a.ome.zarr"])
def test_missing_pixels_stay_out_of_the_levels(name):
    image = np.ma.masked_less(PLANE, 40_000)
    vc.lazy(image.filled(0), nodata=0).save(name, pyramid=True)
    half, expected = vc.open(name, level=1).compute(masked=True), _halved(image)
    assert_array_equal(half.mask, expected.mask)
    assert_array_equal(half.compressed(), np.rint(expected.compressed()))


@pytest.mark.parametrize("name", ["a.ome.tif", "a.ome.zarr", "geo.tif"])
@pytest.mark.parametrize(("dtype", "pyramid"), [("i4", True), ("u2", "nearest"), ("?", True)])
def test_labels_are_picked_and_never_averaged(dtype, pyramid, name):
    labels = (PLANE % 2 * 1000).astype(dtype)
    like = vc.open(geotiffs.write("in.tif", PLANE)) if name == "geo.tif" else None
    vc.lazy(labels, like=like).save(name, pyramid=pyramid)
    level = vc.open(name, level=1).compute()
    assert level.shape == ((150, 277) if name == "geo.tif" else (151, 278))  # GDAL rounds down
    assert len(np.unique(level)) == 2


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("a.tif", {"compression": "jpeg"}, "compression must be one of zstd, deflate, lzw"),
        ("a.tif", {"pyramid": 3}, "pyramid must be"),
        ("a.png", {"compression": "zstd"}, "PNG has no compression zstd"),
        ("a.zarr", {"compression": "lzw"}, "Zarr has no compression lzw"),
        ("a.npy", {"pyramid": True}, "NPY cannot hold a pyramid"),
    ],
)
def test_refusals(name, options, cause):
    with pytest.raises(ValueError, match=cause):
        vc.lazy(PLANE).save(name, **options)
    assert not [*Path().iterdir()]


@pytest.mark.parametrize("version", [2, 3])
def test_labels_are_listed_in_their_image(version, tmp_path):
    zarr, path = library("zarr"), tmp_path / "a.ome.zarr"
    zarr.create_array(tmp_path / "b.zarr", data=np.eye(9, dtype="u1"), zarr_format=version)
    vc.open(tmp_path / "b.zarr").save(path)
    (path / "labels").mkdir()
    for name in "cells", "nuclei", "cells":
        vc.label(vc.lazy(np.eye(9, dtype=bool))).save(path / "labels" / name)
    fields = zarr.open_group(path / "labels", mode="r").attrs
    assert fields.get("ome", fields)["labels"] == ["cells", "nuclei"]
    assert vc.open(path / "labels/cells").compute().max() == 9


@pytest.mark.processes
@pytest.mark.parametrize("delay", [0.002, 0.01, 0.05])
def test_an_interrupt_leaves_no_draft(delay, tmp_path):
    script = f"""
        import os, signal, threading, zarr
        from vicinal._io.zarrs.writing import ZarrWriter
        begin = ZarrWriter.begin
        stop = threading.Timer({delay}, os.kill, [os.getpid(), signal.SIGINT])
        ZarrWriter.begin = lambda *given: stop.start() or begin(*given)
        try:
            noise = np.random.default_rng(0).random((3000, 3000))
            vc.lazy(noise).save(r"{tmp_path}/a.zarr", pyramid=True)
        except KeyboardInterrupt:
            print("stopped")
    """
    assert python(script) == "stopped\n"
    assert not [*tmp_path.iterdir()]
