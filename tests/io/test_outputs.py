"""No output destroys what its job did not read, changes a valid pixel, or lets text act."""

import csv
import os
import stat
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from cases import pixels
from checks import assert_same_bits
from PIL import Image

import vicinal as vc
from vicinal._cli import main
from vicinal._io import drafts

GREY = pixels(np.random.default_rng(0), (32, 48), "u1")
SCAN = vc.lazy(np.stack([GREY, ~GREY]), axes="cyx", spacing=0.5, units="um")
_STEPS = "threshold:99", "label"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def _make_all():
    group = zarr.create_group("g.zarr")
    for name in "raw", "other":
        group.create_array(name, data=GREY)
    for name in "i.ome.zarr", "tables.ome.zarr", "c.tif", "c.zarr":
        SCAN.save(name)
    zarr.open_group("tables.ome.zarr").create_group("tables").create_array("t", data=GREY)
    os.symlink("c.tif", "link.tif")


@pytest.mark.parametrize(
    "line",
    [
        "measure g.zarr/raw t.csv threshold:99 label --labels g.zarr",
        "measure c.tif t.csv threshold:99 label --labels link.tif",
        "measure c.zarr t.csv threshold:99 label --labels c.zarr/c/x.zarr",
        "measure c.zarr c.zarr/t.csv threshold:99 label",
        "apply i.ome.zarr i.ome.zarr/0 erode:3",
        "apply i.ome.zarr/0 i.ome.zarr/0 erode:3",
        "apply g.zarr/raw g.zarr erode:3",
        "apply c.tif g.zarr erode:3",
        "apply tables.ome.zarr tables.ome.zarr erode:3",
        "apply c.tif c.tif erode:3 --sel c=0",
        "apply c.tif link.tif erode:3 --sel c=0",
    ],
)
def test_the_command_destroys_nothing_that_it_did_not_read(line, capsys):
    _make_all()
    before = _everything()
    assert main([*line.split(), "--overwrite"]) == 1
    assert "would" in capsys.readouterr().err
    assert _everything() == before


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: vc.lazy(GREY), "g.zarr"),
        (lambda: vc.open("tables.ome.zarr"), "tables.ome.zarr"),
        (lambda: vc.open("c.tif").sel(c=0), "c.tif"),
        (lambda: vc.open("c.zarr")[:, 1:], "c.zarr"),
        (lambda: vc.open("c.zarr").max(axis="c"), "c.zarr"),
    ],
)
def test_saving_destroys_nothing_that_it_did_not_read(make, name):
    _make_all()
    before = _everything()
    with pytest.raises(ValueError, match="would destroy its"):
        make().save(name)
    assert _everything() == before


@pytest.mark.parametrize("name", ["a.zarr", "a.ome.tif", "a.ome.zarr", "a.tif"])
def test_a_valid_pixel_that_equals_the_no_data_value_keeps_its_value(name):
    (vc.lazy(np.uint8([[[0, 1, 9]]] * 2), nodata=0, axes="zyx") // 2).save(name)
    assert vc.open(name).compute(masked=True).tolist() == [[[None, 0, 4]]] * 2


def test_an_image_with_no_value_to_spare_is_refused():
    every = vc.lazy(np.uint8([[0, 255, 7]]), mask=[True, True, False])
    with pytest.raises(ValueError, match="filled"):
        every.save("a.zarr")
    assert not os.listdir()


def test_a_mask_is_no_jpeg(capsys):
    os.mkdir("in")
    for name in "a.jpg", "b.jpg", "b.png":
        Image.fromarray(GREY).save(f"in/{name}")
    assert main(["apply", "in/a.jpg", "a.jpg", "threshold:99"]) == 1
    assert "write a.png or .tif" in capsys.readouterr().err
    assert main(["apply", "in", "masks", "threshold:99"]) == 0
    assert sorted(os.listdir("masks")) == ["a.png", "b.jpg.png", "b.png"]
    assert np.unique(Image.open("masks/a.png")).tolist() == [0, 255]
    assert main(["apply", "in", "labels", *_STEPS]) == 0
    assert_same_bits(tifffile.imread("labels/a.tif"), vc.label(vc.open("in/a.jpg") > 99))


def test_a_crop_lies_where_it_was():
    SCAN.save("in.tif")
    vc.open("in.tif")[:, 4:, 10:].save("a.ome.zarr")
    (level,) = zarr.open_group("a.ome.zarr").attrs["ome"]["multiscales"][0]["datasets"]
    assert level["coordinateTransformations"][1]["translation"] == [0, 2, 5]


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.npy"])
def test_a_draft_is_never_more_open_than_its_file(name):
    vc.lazy(GREY).save(name)
    os.chmod(name, 0o600)
    with drafts.drafting(Path(name), overwrite=True) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600
    vc.lazy(GREY).save(name)
    assert stat.S_IMODE(os.stat(name).st_mode) == 0o600


@pytest.mark.parametrize("name", ["label", "area", "bbox-0", "unit", "file"])
def test_an_axis_never_takes_the_name_of_a_column(name):
    zarr.create_array("a.zarr", data=np.ones((2, 3, 4), "i4"), dimension_names=[name, "y", "x"])
    table = vc.measure(vc.open("a.zarr"), axes="yx")
    assert [table[n].tolist() for n in (f"axis-{name}", "label", "area")] == [
        [0, 1],
        [1, 1],
        [12, 12],
    ]


@pytest.mark.parametrize("name", ["a.ome.tif", "a.tif", "a.ome.zarr"])
def test_a_control_character_in_a_channels_name(name, capsys):
    names = ["a\x1b[2J\x07", "b\n<&>"]
    tifffile.imwrite("in.tif", np.asarray(SCAN), metadata={"axes": "CYX", "channel_names": names})
    assert main(["apply", "in.tif", name, "erode:1"]) == 0
    assert_same_bits(vc.open(name), SCAN)
    assert vc.open(name).channel_names[1].endswith("<&>")
    assert main(["info", "in.tif"]) == 0
    assert "a\\x1b[2J\\x07" in capsys.readouterr().out


def test_a_control_character_in_a_files_name(capsys):
    Path(name := "a\x1b[2J.tif").write_bytes(b"no image")
    assert main(["apply", name, "b.tif", "erode:1"]) == 1
    assert "a\\x1b[2J.tif" in capsys.readouterr().err


@pytest.mark.parametrize("suffix", [".tif", ".png", ".zarr", ".npy"])
@pytest.mark.parametrize("length", [244, 255])
def test_a_long_name(length, suffix):
    for _ in range(2):
        vc.lazy(GREY).save(name := suffix.rjust(length, "a"))
    assert main(["measure", name, table := ".csv".rjust(length, "t"), *_STEPS]) == 0
    assert len([*csv.reader(Path(table).read_text().splitlines())]) == 1 + vc.label(GREY > 99).max()
