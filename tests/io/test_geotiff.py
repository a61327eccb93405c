"""GeoTIFFs that GDAL wrote go through Vicinal, and GDAL reads the results."""

import os
import pickle
import sys
from pathlib import Path

import geotiffs
import numpy as np
import pytest
import tifffile
from cases import pixels
from checks import assert_same_bits
from harness import library
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import vicinal as vc
from vicinal._cli import main

_rng = np.random.default_rng(0)
LAND = np.add.outer(np.arange(32), np.arange(48)) > 14
FLAT = np.where(LAND, 120, -9999).astype(np.int16)
GREY, BANDS = pixels(_rng, (32, 48), "u1"), pixels(_rng, (4, 32, 48), "u1")

pytestmark = pytest.mark.filterwarnings("ignore:Dataset has no geotransform")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _apply(*arguments):
    assert main(["apply", "in.tif", "out.tif", *arguments, "--overwrite"]) == 0
    return geotiffs.read("out.tif")


def _sidecar_mask(path):
    with library("rasterio").Env(GDAL_TIFF_INTERNAL_MASK=False):
        geotiffs.write(path, FLAT, LAND)
    assert Path(f"{path}.msk").exists()


def _sidecar_value(path):
    geotiffs.write(path, FLAT)
    band = '<PAMRasterBand band="1"><NoDataValue>-9999</NoDataValue></PAMRasterBand>'
    Path(f"{path}.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")


_SAVING = [[], ["--compression", "zstd"], ["--pyramid"], ["--memory", "1MB"]]


@pytest.mark.parametrize("saving", _SAVING, ids=" ".join)
@pytest.mark.parametrize(
    "make",
    [
        lambda path: geotiffs.write(path, FLAT, nodata=-9999),
        lambda path: geotiffs.write(path, FLAT, nodata=-9999, tiled=True, compress="lzw"),
        lambda path: geotiffs.write(path, FLAT, LAND),
        lambda path: geotiffs.write(path, np.where(LAND, 120, np.nan), nodata=np.nan),
        lambda path: geotiffs.write(
            path, np.where(LAND, 120, low := np.finfo("f4").min), nodata=float(low)
        ),
        _sidecar_mask,
        _sidecar_value,
    ],
)
def test_what_is_missing_is_not_blended_in(make, saving, capsys):
    make("in.tif")
    result = _apply("gaussian:2", *saving)
    assert_array_equal(~result.mask, LAND)
    assert_allclose(result.compressed(), 120, rtol=1e-6)
    assert not capsys.readouterr().err


def test_the_keywords_overrule_the_file():
    geotiffs.write("in.tif", FLAT, nodata=-9999)
    assert_same_bits(vc.box_mean(vc.open("in.tif"), 3).compute(), FLAT)
    assert_array_equal(vc.open("in.tif").compute(masked=True).mask, ~LAND)
    assert_same_bits(vc.box_mean(vc.open("in.tif", masked=False), 3), vc.box_mean(FLAT, 3))
    assert_array_equal(vc.open("in.tif", nodata=120).valid, ~LAND)
    assert_array_equal(_apply("erode:1", "--nodata", "120").mask, LAND)
    assert not _apply("erode:1", "--no-masked").mask.any()
    assert_array_equal(~_apply("dilate:3,fill=true").mask, vc.dilate(LAND, 3))


def test_an_image_with_a_mask_goes_to_another_process():
    geotiffs.write("in.tif", FLAT, LAND, compress="deflate")
    assert_array_equal(pickle.loads(pickle.dumps(vc.open("in.tif"))).valid, LAND)


@pytest.mark.parametrize("saving", [{}, {"compression": "lzw"}, {"pyramid": True}])
@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_a_valid_result_that_equals_the_no_data_value_stays_valid(dtype, saving):
    geotiffs.write("in.tif", np.where(LAND, GREY // 64 + 1, 0).astype(dtype), nodata=0)
    (vc.open("in.tif") - 1).save("out.tif", **saving)
    for result in (geotiffs.read("out.tif"), vc.open("out.tif").compute(masked=True)):
        assert_array_equal(~result.mask, LAND)
        assert_array_equal(result[LAND], GREY[LAND] // 64)


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_each_band_has_its_own_missing_pixels(interleave):
    stored = BANDS // 64
    geotiffs.write("in.tif", stored, nodata=0, interleave=interleave, photometric="minisblack")
    (vc.open("in.tif") - 1).save("out.tif")
    assert_array_equal((result := geotiffs.read("out.tif")).mask, stored == 0)
    assert_array_equal(result.compressed(), stored[stored > 0] - 1)
    assert_array_equal(vc.open("out.tif").valid, vc.open("in.tif").valid)
    (vc.open("in.tif") - 1).save("cog.tif", pyramid=True)
    assert geotiffs.read("cog.tif").tolist() == result.tolist()


@pytest.mark.parametrize("saving", _SAVING, ids=" ".join)
def test_a_threshold_has_missing_pixels_too(saving):
    geotiffs.write("in.tif", np.where(LAND, GREY.astype("i2"), -9999), nodata=-9999)
    result = _apply("threshold:99", *saving)
    assert_array_equal(~result.mask, LAND)
    assert_array_equal(result[LAND] > 0, GREY[LAND] > 99)


def test_a_format_that_cannot_mark_missing_pixels_needs_them_filled():
    geotiffs.write("in.tif", GREY * LAND, nodata=0)
    with pytest.raises(ValueError, match=r"save image\.filled"):
        vc.open("in.tif").save("out.png")
    assert os.listdir() == ["in.tif"]
    with pytest.warns(UserWarning, match="cannot keep the input's place"):
        vc.open("in.tif").filled(0).save("out.png")
    assert_array_equal(Image.open("out.png"), GREY * LAND)


def _scaled():
    settings = {"scales": [0.01], "offsets": [-5], "units": ["m"], "descriptions": ["depth"]}
    geotiffs.write("in.tif", np.where(LAND, 900, 0).astype("u2"), nodata=0, settings=settings)


@pytest.mark.parametrize(
    ("step", "meaning"),
    [
        ("median:3", (0.01, -5, "m")),
        ("gaussian:1", (0.01, -5, "m")),
        ("white_tophat:3", (0.01, 0, "m")),
        ("laplacian", (0.01, 0, "m")),
        ("local_variance:3", (1, 0, None)),
        ("threshold:5", (1, 0, None)),
    ],
)
def test_values_keep_their_meaning_while_it_is_true(step, meaning):
    _scaled()
    _apply(step, *["--no-mask-and-scale"] * (meaning[0] == 1))
    with geotiffs.opened("out.tif") as file:
        assert (*file.scales, *file.offsets, *file.units) == meaning
        assert file.descriptions == ("depth",)


def test_physical_values():
    _scaled()
    assert_allclose(vc.open("in.tif", mask_and_scale=True), np.where(LAND, 4, np.nan), rtol=1e-6)
    assert_allclose(_apply("median:3", "--mask-and-scale").compressed(), 4, rtol=1e-6)
    with geotiffs.opened("out.tif") as file:
        assert (file.scales, file.offsets, file.units) == ((1,), (0,), ("m",))


@pytest.mark.parametrize("saving", _SAVING, ids=" ".join)
@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize(
    "colours", ["red green blue undefined", "red green blue alpha", "gray" + " undefined" * 3]
)
def test_a_band_keeps_its_role(colours, interleave, saving):
    roles = tuple(library("rasterio").enums.ColorInterp[name] for name in colours.split())
    names, scales = ("B4", "B3", "B2", "près"), (1, 2, 3, 4)
    settings = {"colorinterp": roles, "descriptions": names, "scales": scales}
    geotiffs.write("in.tif", BANDS, settings=settings, interleave=interleave, alpha="unspecified")
    assert_array_equal(_apply("erode:3", *saving).data, vc.erode(BANDS, (1, 3, 3)))
    with geotiffs.opened("in.tif") as before, geotiffs.opened("out.tif") as file:
        assert file.colorinterp == before.colorinterp
        assert (file.descriptions, file.scales) == (names, scales)


def test_a_band_is_picked_by_name_and_keeps_what_is_its_own():
    settings = {"descriptions": ["a", "b", "c", "nir"], "scales": [1, 2, 3, 4]}
    geotiffs.write("in.tif", BANDS, settings=settings, photometric="minisblack")
    assert_array_equal(_apply("erode:1", "--sel", "band=nir"), BANDS[3])
    with geotiffs.opened("out.tif") as file:
        assert (file.descriptions, file.scales) == (("nir",), (4,))
    with pytest.raises(ValueError, match=r"no channel is named 'red'.*'nir'"):
        vc.open("in.tif").sel(c="red")


_PALETTE = {0: (0, 0, 0, 0), 1: (10, 120, 30, 255), 2: (0, 60, 250, 255)}


def _classes():
    geotiffs.write("in.tif", classes := (GREY % 2 + 1) * LAND, nodata=0)
    with geotiffs.opened("in.tif", "r+") as file:
        file.write_colormap(1, _PALETTE)
    return classes


@pytest.mark.parametrize("saving", _SAVING, ids=" ".join)
def test_classes_stay_classes(saving):
    classes = _classes()
    result = _apply("median:3", "--palette", "indices", *saving)
    assert_same_bits(result.filled(0), vc.median(classes, 3, nodata=0))
    with geotiffs.opened("out.tif") as file:
        assert {index: file.colormap(1)[index] for index in _PALETTE} == _PALETTE


def test_classes_as_colours_and_their_mean():
    classes = _classes()
    colours = vc.open("in.tif", palette="colors").compute(masked=True)
    assert_array_equal(colours[LAND], np.uint8([*_PALETTE.values()])[classes[LAND], :3])
    assert_array_equal(colours.mask[..., 0], ~LAND)
    _apply("box_mean:3")
    with geotiffs.opened("out.tif") as file:  # a mean of classes is no class
        assert file.colorinterp[0].name == "gray"


_PARTS = [np.s_[:, :], np.s_[3:20, 5:], np.s_[1::2, ::3], np.s_[::-1, 40:2:-2]]


@pytest.mark.parametrize("has_gdal", [True, False])
@pytest.mark.parametrize("part", _PARTS)
@pytest.mark.parametrize("area", ["Area", "Point"])
@pytest.mark.parametrize("grid", [geotiffs.GRID, (30, 0, 5e5, 0, 30, 4e6), (3, 4, 5e5, 4, -3, 4e6)])
def test_each_pixel_keeps_its_place(grid, area, part, has_gdal, monkeypatch):
    geotiffs.write("in.tif", GREY, transform=grid)
    with geotiffs.opened("in.tif", "r+") as file:
        file.update_tags(AREA_OR_POINT=area)
    with monkeypatch.context() as patch:
        if not has_gdal:
            patch.setitem(sys.modules, "rasterio", None)
            with pytest.raises(ValueError, match="extra geo"):
                vc.open("in.tif")[1:].save("out.tif")
            part = np.s_[:, :]
        vc.open("in.tif")[part].save("out.tif")
    rows, columns = range(32)[part[0]], range(48)[part[1]]
    with geotiffs.opened("in.tif") as before, geotiffs.opened("out.tif") as file:
        assert file.crs == before.crs
        for i, j in ((0, 0), (5, 9)):
            assert_allclose(file.xy(i, j), before.xy(rows[i], columns[j]), rtol=1e-12)


def _camera():
    terms = np.eye(20).tolist()
    numbers = {"height": (0, 500), "lat": (45, 0.1), "long": (7, 0.1)}
    numbers |= {"line": (16, 16), "samp": (24, 24)}
    return library("rasterio").rpc.RPC(
        **{f"{name}_off": pair[0] for name, pair in numbers.items()},
        **{f"{name}_scale": pair[1] for name, pair in numbers.items()},
        line_num_coeff=terms[2],
        samp_num_coeff=terms[1],
        line_den_coeff=terms[0],
        samp_den_coeff=terms[0],
    )


def _control_points():
    point = library("rasterio").control.GroundControlPoint
    corners = (0, 0), (0, 48), (32, 0), (32, 48)
    return [point(i, j, 7 + j / 100 + i / 900, 45 - i / 100) for i, j in corners]


@pytest.mark.parametrize("part", _PARTS)
@pytest.mark.parametrize("way", ["rpcs", "gcps"])
def test_a_scene_that_is_placed_by_a_camera_or_by_points(way, part):
    rasterio, own = library("rasterio"), _camera() if way == "rpcs" else _control_points()
    geotiffs.write(
        "in.tif",
        GREY,
        transform=None,
        settings={way: own if way == "rpcs" else (own, rasterio.CRS.from_epsg(4326))},
    )
    vc.median(vc.open("in.tif"), 3)[part].save("out.tif")
    with geotiffs.opened("out.tif") as file:
        kept = file.rpcs if way == "rpcs" else file.gcps[0]
    rows, columns = range(32)[part[0]], range(48)[part[1]]
    where = rasterio.transform.xy
    assert_allclose(where(kept, 5, 9), where(own, rows[5], columns[9]), atol=1e-3)


@pytest.mark.parametrize("width", [48, 20])
def test_what_gdal_makes_of_our_file_opens(width):
    geotiffs.write("in.tif", GREY)
    vc.open("in.tif").save("ours.tif")
    with geotiffs.opened("ours.tif") as file:
        tags = file.tags()
    geotiffs.write("cut.tif", GREY[:, :width], LAND[:, :width])
    with geotiffs.opened("cut.tif", "r+") as file:
        file.update_tags(**tags)
    library("rasterio.shutil").copy("cut.tif", "cog.tif", driver="COG", overview_count=1)
    for name in ("cut.tif", "cog.tif"):
        assert_array_equal(vc.open(name).filled(0), (GREY * LAND)[:, :width])


def test_a_world_file_places_the_result():
    tifffile.imwrite("in.tif", GREY)
    Path("in.tfw").write_text("30\n0\n0\n-30\n500015\n3999985\n")
    _apply("erode:3")
    with geotiffs.opened("out.tif") as file:
        assert file.transform[:6] == geotiffs.GRID


def test_tags_are_kept_but_not_statistics():
    geotiffs.write("in.tif", GREY)
    with geotiffs.opened("in.tif", "r+") as file:
        file.update_tags(SENSOR="MSI <2A>")
        file.update_tags(1, WAVELENGTH=665, STATISTICS_MAXIMUM=255)
    _apply("erode:3")
    with geotiffs.opened("out.tif") as file:
        assert (file.tags()["SENSOR"], file.tags(1)) == ("MSI <2A>", {"WAVELENGTH": "665"})


def test_overwriting_leaves_no_stale_sidecar():
    geotiffs.write("in.tif", GREY)
    with library("rasterio").Env(TIFF_USE_OVR=True), geotiffs.opened("in.tif", "r+") as file:
        file.build_overviews([2])
    with geotiffs.opened("in.tif") as file:
        file.stats()
    assert sorted(os.listdir()) == ["in.tif", "in.tif.aux.xml", "in.tif.ovr"]
    (vc.open("in.tif") * 0 + 7).save("in.tif")
    with geotiffs.opened("in.tif") as file:
        assert (file.read(1, out_shape=(16, 24)) == 7).all()
        assert file.stats()[0].max == 7
        assert file.transform[:6] == geotiffs.GRID


def test_without_gdal_a_geotiff_keeps_its_holes_and_the_rest_names_the_extra(monkeypatch):
    _scaled()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "rasterio", None)
        image = vc.open("in.tif")
        with pytest.raises(ValueError, match=r"cannot keep the scale.*vicinal\[geo\]"):
            vc.gaussian(image, 2).save("out.tif")
        with pytest.warns(UserWarning, match=r"vicinal\[geo\]|cannot keep the input's scale"):
            vc.gaussian(vc.open("in.tif", mask_and_scale=False), 2).save("out.tif")
        with pytest.raises(ValueError, match=r"vicinal\[geo\]"):
            vc.open("in.tif", mask_and_scale=True)
        with pytest.raises(ValueError, match=r"vicinal\[geo\]"):
            image.save("cog.tif", pyramid=True)
    assert_array_equal(geotiffs.read("out.tif").filled(0), LAND * 900)


def test_info_shows_what_a_scene_holds(capsys):
    _scaled()
    assert main(["info", "in.tif"]) == 0
    lines = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert (lines["shape"], lines["type"], lines["missing"]) == (
        "32×48",
        "uint16",
        "no-data value 0",
    )
    assert lines["crs"] == "WGS 84 / UTM zone 33N, EPSG:32633"
    assert lines["band"] == "0   depth, scale 0.01, offset -5, in m"
