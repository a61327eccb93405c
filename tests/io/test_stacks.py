"""Many files as one image."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from checks import assert_same_bits

import vicinal as vc
from vicinal._cli import main

VOLUME = np.random.default_rng(0).integers(0, 999, (12, 20, 30), np.uint16)


@pytest.fixture(autouse=True)
def _slices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scan").mkdir()
    for z, plane in enumerate(VOLUME):
        tifffile.imwrite(f"scan/z{z}.tif", plane, compression="zlib" if z % 2 else None)
    for other in ("notes.txt", "._z1.tif", "Thumbs.db"):
        Path("scan", other).write_text("no image")


@pytest.mark.parametrize(
    "given", [lambda: "scan", lambda: "scan/z*.tif", lambda: Path("scan").glob("z*")]
)
def test_2_comes_before_10(given):
    stack = vc.open(given(), axes="zyx")
    assert_same_bits(vc.erode(stack, 3).compute(memory="1MB"), vc.erode(VOLUME, 3))
    assert_same_bits(stack[3:9:2, 5:, 7].compute(), VOLUME[3:9:2, 5:, 7])


def test_a_list_keeps_its_order():
    assert_same_bits(vc.open(["scan/z10.tif", Path("scan/z2.tif")]).compute(), VOLUME[[10, 2]])


def test_the_new_axis_has_to_be_named_before_a_filter():
    with pytest.raises(ValueError, match="zyx"):
        vc.gaussian(vc.open("scan"), 1)


def test_a_name_with_brackets_is_that_file():
    Path("scan/z1.tif").rename("scan/z[2].tif")
    assert_same_bits(vc.open("scan/z[2].tif").compute(), VOLUME[1])


@pytest.mark.parametrize(
    ("odd", "fact"),
    [
        (vc.lazy(VOLUME[0, 1:]), "shape"),
        (vc.lazy(VOLUME[0]).astype("f4"), "type"),
        (vc.lazy(VOLUME[0], axes="yx", spacing=2, units="um"), "pixel size"),
        (vc.lazy(VOLUME[0], nodata=5), "no-data value"),
    ],
)
def test_a_file_that_does_not_fit_is_named(odd, fact):
    odd.save("scan/z7.tif")
    with pytest.raises(ValueError, match=rf"z7\.tif does not fit the stack: it has the {fact}"):
        vc.open("scan")


def test_a_file_that_changes_is_named():
    stack = vc.open("scan")
    Path("scan/z5.tif").write_bytes(Path("scan/z5.tif").read_bytes()[:-99])
    with pytest.raises(ValueError, match=r"^scan.z5\.tif"):
        stack.compute()


@pytest.mark.parametrize("given", ["scan/a*.tif", [], "."])
def test_no_files_are_an_error(given):
    with pytest.raises(ValueError, match=r"no file matches|is empty|holds no images"):
        vc.open(given)


def test_a_slice_is_not_replaced_by_a_projection():
    with pytest.raises(ValueError, match=r"z3\.tif"):
        vc.open("scan").max(axis=0).save("scan/z3.tif")


def test_the_command_takes_a_pattern_for_a_stack(capsys):
    assert main(["apply", "scan/z*.tif", "out.npy", "erode:3", "--axes", "zyx"]) == 0
    assert_same_bits(np.load("out.npy"), vc.erode(VOLUME, 3))
    assert main(["info", "scan"]) == 0
    assert "12 files" in capsys.readouterr().out
