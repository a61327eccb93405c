"""What a file says of its pixels is honoured, reaches the result, and is never invented."""

import io
import logging
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from cases import pixels
from checks import assert_same_bits
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

import vicinal as vc
from vicinal._cli import main

_rng = np.random.default_rng(0)
GREY, STACK = pixels(_rng, (32, 48), "u1"), pixels(_rng, (5, 2, 32, 48), "u2")
_PLAIN = {"photometric": "minisblack"}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(("mode", "name"), [("YCbCr", "YCbCr"), ("LAB", "Lab"), ("CMYK", "CMYK")])
def test_other_colours_never_pass_for_rgb(mode, name):
    Image.new(mode, (8, 8)).save("in.tif")
    with pytest.raises(ValueError, match=f"its colours are {name}"):
        vc.open("in.tif")


def test_ycbcr_inside_jpeg_is_red():
    red = np.broadcast_to(np.uint8([255, 0, 0]), (16, 16, 3))
    tifffile.imwrite("in.tif", red, compression="jpeg", photometric="rgb")
    with tifffile.TiffFile("in.tif") as file:
        assert file.pages[0].photometric == tifffile.PHOTOMETRIC.YCBCR
    assert abs(vc.open("in.tif").compute() - red.astype(int)).max() <= 2


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_white_stays_white(dtype):
    tifffile.imwrite("in.tif", stored := GREY.astype(dtype), photometric="miniswhite")
    vc.median(image := vc.open("in.tif"), 3).save("out.tif")
    (image > 9).save("mask.png")
    with tifffile.TiffFile("out.tif") as file:
        assert file.pages[0].photometric == tifffile.PHOTOMETRIC.MINISWHITE
        assert_same_bits(file.asarray(), vc.median(stored, 3))
    with pytest.warns(UserWarning, match="min-is-white"):
        image.astype(np.uint8).save("out.png")


@pytest.mark.parametrize("orientation", range(2, 9))
def test_a_turned_tiff_is_shown_as_it_was(orientation):
    tifffile.imwrite("in.tif", GREY, extratags=[(274, "H", 1, orientation)])
    vc.dilate(vc.open("in.tif"), 3).save("out.tif")
    files = (io.BytesIO(Path(name).read_bytes()) for name in ("in.tif", "out.tif"))
    shown = [np.asarray(ImageOps.exif_transpose(Image.open(file))) for file in files]
    assert not np.array_equal(shown[0], GREY)
    assert_same_bits(shown[1], vc.dilate(shown[0], 3))
    with pytest.warns(UserWarning, match="orientation"):
        vc.open("in.tif").save("out.png")


def _ome_zarr(path, version=3, levels=2):
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {"type": "scale", "scale": [2.0**level, 0.5 * 2**level]},
                {"type": "translation", "translation": [100.0, -7.0]},
            ],
        }
        for level in range(levels)
    ]
    fields = {"multiscales": [{"axes": axes, "datasets": datasets}]}
    attributes = fields if version == 2 else {"ome": fields}
    group = zarr.create_group(path, zarr_format=version, attributes=attributes)
    for level in range(levels):
        group.create_array(str(level), data=GREY[:: 2**level, :: 2**level])
    return group


def _ome_fields(path):
    return zarr.open_group(path, mode="r").attrs["ome"]["multiscales"][0]


def test_an_ome_zarr_keeps_its_place():
    _ome_zarr("in.zarr")
    vc.median(vc.open("in.zarr"), 3)[4:, 6::2].save("out.zarr")
    assert _ome_fields("out.zarr")["datasets"][0]["coordinateTransformations"] == [
        {"type": "scale", "scale": [1, 1]},
        {"type": "translation", "translation": [104, -4]},
    ]


def _positions(path="in.ome.tif"):
    with tifffile.TiffWriter(path) as file:
        for index in range(3):
            sizes = {"PhysicalSizeX": index + 1, "PhysicalSizeY": index + 1}
            file.write(GREY + np.uint8(index), metadata=sizes, compression="zlib")
    return path


def _converted_positions():
    zarr.create_group("in.zarr", attributes={"ome": {"bioformats2raw.layout": 3}})
    for index in range(2):
        _ome_zarr(f"in.zarr/{index}")
    return "in.zarr"


def _with_labels():
    _ome_zarr("in.zarr", version=2).create_group("labels").create_array("cells", data=GREY)
    return "in.zarr"


def _pyramid():
    place = [(33550, "d", 3, (10.0, 10.0, 0.0)), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0))]
    with tifffile.TiffWriter("in.tif") as file:
        file.write(GREY, tile=(16, 16), extratags=place, metadata=None)
        file.write(GREY[::2, ::2], tile=(16, 16), subfiletype=1, metadata=None)
    return "in.tif"


def test_a_series_is_chosen():
    with pytest.raises(ValueError, match=r"holds 3 images.*series=0"):
        vc.open(_positions())
    for series in (1, -2):
        image = pickle.loads(pickle.dumps(vc.open("in.ome.tif", series=series)))
        assert_same_bits(image, GREY + np.uint8(1))
        assert image.spacing == (2, 2)
    with pytest.raises(ValueError, match="has no series 3: it has 0 to 2"):
        vc.open("in.ome.tif", series=3)


def test_images_of_several_shapes_are_series():
    for image in (GREY, STACK[0, 0, 1:]):
        tifffile.imwrite("in.tif", image, append=True)
    assert_same_bits(vc.open("in.tif", series=1), STACK[0, 0, 1:])


def test_a_level_is_chosen_and_covers_the_same_ground():
    _ome_zarr("in.zarr")
    for path, spacing in ((_pyramid(), (20, 20)), ("in.zarr", (2, 1))):
        image = vc.open(path, level=-1)
        assert_same_bits(image, GREY[::2, ::2])
        assert image.spacing == spacing
    vc.open("in.tif", level=1).save("out.tif")
    with tifffile.TiffFile("out.tif") as file:
        scale, tiepoint = (file.pages[0].tags[code].value for code in (33550, 33922))
    assert (scale, tiepoint) == ((20, 20, 0), (0, 0, 0, 5e5, 4e6, 0))


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.npy", "a.tif", "a.zarr"])
def test_a_plain_file_has_one_series_and_one_level(name):
    vc.lazy(GREY).save(name)
    assert vc.open(name, series=0, level=-1).shape == GREY.shape
    for keyword in ("series", "level"):
        with pytest.raises(ValueError, match=f"has no {keyword} 1: it has only 0"):
            vc.open(name, **{keyword: 1})
        with pytest.raises(TypeError, match=keyword):
            vc.open(name, **{keyword: "1"})


def test_the_command_chooses_too(capsys):
    assert main(["apply", _positions(), "a.tif", "erode:1"]) == 1
    assert "holds 3 images, which `vicinal info` lists: add --series 0" in capsys.readouterr().err
    assert main(["info", "in.ome.tif"]) == 0
    assert "series 2 32×48 uint8, yx" in capsys.readouterr().out
    assert main(["apply", "in.ome.tif", "b.tif", "erode:1", "--series", "2"]) == 0
    assert main(["apply", _pyramid(), "c.tif", "erode:1", "--level", "1"]) == 0
    assert not capsys.readouterr().err
    assert_same_bits(tifffile.imread("b.tif"), GREY + np.uint8(2))
    assert_same_bits(tifffile.imread("c.tif"), GREY[::2, ::2])


@pytest.mark.parametrize(
    ("make", "choice", "lost"),
    [
        (_positions, {"series": 1}, "series 0, series 2"),
        (_converted_positions, {"series": 0}, "series 1"),
        (_with_labels, {}, "labels"),
        (_pyramid, {"level": 1}, "full resolution"),
    ],
)
def test_overwriting_never_destroys_what_was_not_read(make, choice, lost):
    path = make()
    before = _everything()
    with pytest.raises(ValueError, match=f"would destroy its {lost}:"):
        vc.median(vc.open(path, **choice), 3).save(path)
    assert _everything() == before


def test_an_array_may_replace_itself_but_not_its_group():
    group = zarr.create_group("in.zarr")
    for name in ("a", "b"):
        group.create_array(name, data=GREY)
    with pytest.raises(ValueError, match="would destroy its b"):
        vc.open("in.zarr/a").save("in.zarr")
    vc.dilate(vc.open(_pyramid()), 3).save("in.tif")  # its lower levels follow from the first
    assert_same_bits(tifffile.imread("in.tif"), vc.dilate(GREY, 3))


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_a_group_that_copies_its_headers_learns_of_the_new_pixels(version):
    group = zarr.create_group("in.zarr", zarr_format=version)
    group.create_group("scene").create_array("dem", data=GREY, chunks=(8, 8))
    zarr.consolidate_metadata("in.zarr")
    vc.box_sum(vc.open("in.zarr/scene/dem"), 3).save("in.zarr/scene/dem")
    assert_same_bits(zarr.open_consolidated("in.zarr")["scene/dem"][:], vc.box_sum(GREY, 3))


@pytest.mark.parametrize(
    "options",
    [
        {"metadata": None, **_PLAIN},
        {"compression": "zlib", **_PLAIN},
        {"truncate": True, **_PLAIN},
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"ome": True, **_PLAIN},
    ],
)
def test_a_stack_cut_short_is_refused_though_its_reader_is_silenced(options):
    tifffile.imwrite("in.tif", STACK[:, 0], **options)
    content = Path("in.tif").read_bytes()
    logging.disable()
    try:
        assert_same_bits(vc.open("in.tif"), STACK[:, 0])
        Path("in.tif").write_bytes(content[: len(content) * 2 // 3])
        with pytest.raises(ValueError, match="cut short"):
            vc.open("in.tif")
    finally:
        logging.disable(logging.NOTSET)


def test_the_damage_that_another_thread_finds_is_its_own(monkeypatch, caplog):
    def open_beside_a_complaint(path, original=tifffile.TiffFile):
        (thread := threading.Thread(target=tifffile.logger().error, args=["not ours"])).start()
        thread.join()
        return original(path)

    tifffile.imwrite("in.tif", GREY)
    monkeypatch.setattr(tifffile, "TiffFile", open_beside_a_complaint)
    assert vc.open("in.tif").shape == GREY.shape
    assert caplog.messages == ["not ours"]


@pytest.mark.parametrize(
    ("names", "axes"),
    [(("lat", "lon", "depth"), (0, 1)), (("Longitude", "member", "Latitude"), (0, 2))],
)
def test_a_map_is_filtered_along_latitude_and_longitude(names, axes):
    zarr.create_array("in.zarr", data=STACK[:, 0], dimension_names=names)
    assert_same_bits(vc.erode(vc.open("in.zarr"), (3, 3)), vc.erode(STACK[:, 0], 3, axes=axes))
    with pytest.raises(ValueError, match="may be depth, time or channels"):
        vc.erode(vc.open("in.zarr"), 3)


def test_ome_zarr_gets_the_order_of_axes_that_it_wants():
    fields = {"axes": "ZCYX", "spacing": 2, "unit": "um"}
    tifffile.imwrite("in.tif", STACK, imagej=True, metadata=fields)
    vc.open("in.tif").save("out.ome.zarr", memory="1MB")
    assert_same_bits(zarr.open_array("out.ome.zarr/0")[:], STACK.swapaxes(0, 1))
    scales = _ome_fields("out.ome.zarr")
    assert [axis["name"] for axis in scales["axes"]] == [*"czyx"]
    assert scales["datasets"][0]["coordinateTransformations"][0]["scale"] == [1, 2, 1, 1]
    vc.lazy(colour := np.dstack([GREY, ~GREY, GREY // 2])).save("colour.ome.zarr")
    assert_same_bits(vc.open("colour.ome.zarr"), colour.transpose(2, 0, 1))


@pytest.mark.parametrize("name", ["a.ome.tif", "a.ome.zarr"])
def test_a_volume_that_is_named_ome_is_one(name):
    vc.lazy(volume := STACK[:, 0]).save(name)
    assert vc.open(name).axis_names == ("z", "y", "x")
    assert_same_bits(vc.erode(vc.open(name), 3), vc.erode(volume, 3))


def test_a_name_that_cannot_be_honoured_gives_a_warning():
    with pytest.warns(UserWarning, match="OME-TIFF cannot hold int64"):
        vc.lazy(GREY.astype(np.int64)).save("a.ome.tif")


def test_a_png_with_much_text():
    (text := PngImagePlugin.PngInfo()).add_text("history", "edit " * 500_000, zip=True)
    Image.fromarray(GREY).save("in.png", pnginfo=text, dpi=(254, 254))
    assert_same_bits(image := vc.open("in.png"), GREY)
    assert image.spacing == pytest.approx((1 / 254,) * 2)


def test_no_resolution_is_invented():
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 1
    Image.fromarray(GREY).save("in.jpg", exif=exif)
    Image.fromarray(GREY).save("in.tif")
    for name in ("in.jpg", "in.tif"):
        assert vc.open(name).spacing == (None, None)
        vc.open(name).save("out.tif")
        with Image.open("out.tif") as result:
            assert "dpi" not in result.info


@pytest.mark.parametrize(
    ("unit", "symbol"), [("micrometer", "µm"), ("picometer", "pm"), ("inch", "in")]
)
def test_a_unit_is_spelt_as_ome_xml_has_it(unit, symbol):
    vc.lazy(GREY, spacing=2, units=unit).save("out.ome.tif")
    with tifffile.TiffFile("out.ome.tif") as file:
        written = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert written.get("PhysicalSizeXUnit") == symbol
