"""`vicinal apply`, on files as people have them."""

import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import vicinal as vc
from vicinal._cli import main

_rng = np.random.default_rng(0)
GREY = _rng.integers(0, 256, (20, 30), np.uint8)
COLOUR = _rng.integers(0, 256, (20, 30, 3), np.uint8)
STACK = _rng.integers(0, 65_536, (5, 20, 30), np.uint16)
KERNEL = np.array([[0.5, -1, 0], [2, 0.25, 1.125]])


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(GREY).save("grey.png")
    Path("kernel.csv").write_text("0.5,-1,0\n2,0.25,1.125\n")


def applied(source, *arguments):
    assert main(["apply", source, "out.npy", *arguments, "--overwrite"]) == 0
    return np.load("out.npy")


@pytest.fixture
def refusal(capsys):
    """The one line that a failing command prints. It must leave the folder as it was."""

    def run(*arguments):
        before = {path: path.read_bytes() for path in Path().iterdir()}
        try:
            status = main(["apply", *arguments])
        except SystemExit as exit:
            status = exit.code
        (line,) = capsys.readouterr().err.splitlines()
        assert status != 0
        assert {path: path.read_bytes() for path in Path().iterdir()} == before
        return line

    return run


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("box_mean:15x3", lambda x: vc.box_mean(x, (15, 3))),
        (
            "box_mean:4,rounding=trunc,anchor=0x1",
            lambda x: vc.box_mean(x, 4, rounding="trunc", anchor=(0, 1)),
        ),
        ("box_sum:3,mode=constant,cval=9", lambda x: vc.box_sum(x, 3, mode="constant", cval=9)),
        ("erode:5,iterations=2", lambda x: vc.erode(x, 9)),
        ("opening:disk=2.5", lambda x: vc.opening(x, vc.disk(2.5))),
        ("closing:line=7,angle=45", lambda x: vc.closing(x, vc.line(7, 45))),
        ("dilate:kernel.csv", lambda x: vc.dilate(x, KERNEL)),
        (
            "gaussian:2x0.5,order=0x1,mode=wrap",
            lambda x: vc.gaussian(x, (2, 0.5), order=(0, 1), mode="wrap"),
        ),
        ("unsharp:1,amount=1.5", lambda x: vc.unsharp(x, 1, 1.5)),
        ("difference_of_gaussians:1,high=3", lambda x: vc.difference_of_gaussians(x, 1, 3)),
        ("sobel:X scharr:y laplacian", lambda x: vc.laplacian(vc.scharr(vc.sobel(x, 1), 0))),
        ("separable:kernel.csv", lambda x: vc.separable(x, KERNEL)),
        ("local_std:disk=2 local_mean:3", lambda x: vc.local_mean(vc.local_std(x, vc.disk(2)), 3)),
        ("clahe:8,clip=3 equalize", lambda x: vc.equalize(vc.clahe(x, 8, 3))),
        (
            "rescale_intensity:percentiles=1+99",
            lambda x: vc.rescale_intensity(x, percentiles=(1, 99)),
        ),
        ("local_std:5 local_variance:3", lambda x: vc.local_variance(vc.local_std(x, 5), 3)),
        ("sauvola:9,k=0.3,r=100", lambda x: vc.sauvola(x, 9, k=0.3, r=100)),
        ("median:disk=2 rank:3,rank=-2", lambda x: vc.rank(vc.median(x, vc.disk(2)), 3, -2)),
        ("percentile:1x5,q=30", lambda x: vc.percentile(x, (1, 5), 30)),
        ("erode:2x3,heights=kernel.csv", lambda x: vc.erode(x, (2, 3), heights=KERNEL)),
        ("rolling_ball:4", lambda x: vc.rolling_ball(x, 4)),
        ("integral:pad=true", lambda x: vc.integral(x, pad=True)),
        ("white_tophat:diamond=3 threshold:40", lambda x: vc.white_tophat(x, vc.diamond(3)) > 40),
        (
            "erode:2 convolve:kernel.csv --dtype float32",
            lambda x: vc.convolve(vc.erode(x, 2), KERNEL, dtype="f4"),
        ),
        ("erode:5 --axes x", lambda x: vc.erode(x, (1, 5))),
    ],
)
def test_steps(steps, expected):
    assert_array_equal(applied("grey.png", *steps.split()), expected(GREY), strict=True)


def test_the_installed_command(device):
    arguments = ["apply", "grey.png", "out.png", "erode:3", "--device", device]
    subprocess.run([sys.executable, "-m", "vicinal", *arguments], check=True)
    assert_array_equal(Image.open("out.png"), vc.erode(GREY, 3))


@pytest.mark.parametrize("suffix", [".png", ".TIF", ".npy"])
@pytest.mark.parametrize(
    "image", [GREY, COLOUR, COLOUR * np.uint16(257), np.dstack([COLOUR, GREY])]
)
def test_lossless_formats_keep_every_channel_and_bit(image, suffix):
    np.save("in.npy", image)
    assert main(["apply", "in.npy", f"between{suffix}", "erode:3x3"]) == 0
    assert_array_equal(
        applied(f"between{suffix}", "erode:3x3,premultiply=false"),
        vc.erode(image, 5, axes=(0, 1)),
        strict=True,
    )


def test_a_mask_is_black_and_white_where_there_is_no_bool():
    for name in ("mask.png", "mask.tif"):
        assert main(["apply", "grey.png", name, "threshold:99"]) == 0
    assert_array_equal(Image.open("mask.png"), 255 * (GREY > 99))
    assert_array_equal(tifffile.imread("mask.tif"), GREY > 99, strict=True)
    assert_array_equal(Image.open("mask.tif"), GREY > 99)


def test_grey_with_alpha_is_two_channels():
    Path("in.png").write_bytes(imagecodecs.png_encode(COLOUR[..., :2].copy()))
    assert_array_equal(
        applied("in.png", "erode:3", "--no-masked"), vc.erode(COLOUR[..., :2], 3, channel_axis=2)
    )


def test_kinds_of_tiff():
    tifffile.imwrite("in.tif", ~GREY, photometric="miniswhite", compression="lzw", tile=(16, 16))
    assert_array_equal(applied("in.tif", "erode:3"), vc.erode(GREY, 3))
    tifffile.imwrite(
        "in.tif", np.moveaxis(COLOUR, 2, 0), photometric="rgb", planarconfig="separate"
    )
    assert main(["apply", "in.tif", "out.png", "erode:3"]) == 0
    assert_array_equal(Image.open("out.png"), vc.erode(COLOUR, 3, channel_axis=2))


def test_a_plain_stack_needs_its_axes_or_a_window_that_settles_them(refusal):
    for page in STACK:
        tifffile.imwrite("in.tif", page, append=True)
    assert "add --axes zyx for a volume" in refusal("in.tif", "out.tif", "erode:3")
    for steps in ["erode:3", "--axes", "yx"], ["erode:3", "--axes", "tyx"], ["erode:3x3"]:
        assert_array_equal(applied("in.tif", *steps), vc.erode(STACK, (1, 3, 3)))
    assert_array_equal(
        applied("in.tif", "erode:ball=1", "--axes", "zyx"), vc.erode(STACK, vc.ball(1))
    )


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff0.5,-1,0\r\n2,0.25,1.125\r\n",
        "0,5;-1;0\n2;0,25;1,1250",
        "sep=;\n0.5;-1;0\n2;0.25;1.125\n;;\n",
        "0.5\t-1\t0\n2\t0.25\t1.125\t\n",
        "# edges\n 1/2   −1  0\n\n 2    1/4  9/8  # last\n",
        ',,,\n,"0.5", -1, 0\n,2, 2.5E-01, +1.125\n',
    ],
)
def test_weights_as_people_save_them(text):
    Path("a, b.csv").write_text(text, encoding="utf-8", newline="")
    assert_array_equal(applied("grey.png", "correlate:a, b.csv"), vc.correlate(GREY, KERNEL))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no numbers"),
        (b"a,b\n1,2\n", "line 1, column 1: 'a' is not a number"),
        (b"1,2\n3\n", "line 2, column 2 is empty"),
        (b"1,2,\n3,4,5\n", "line 1, column 3 is empty"),
        (b"1;1,250\n", "thousands or decimals"),
        (b"0,25\n0,5\n0,25\n", "decimal commas"),
        (b"0,1,2\n1,1,1\n1,1,1\n1,1,1\n", "header"),
        (b"1,nan\n", "not finite"),
        (b"#DIV/0!,1\n1,1\n", "'#DIV/0!' is not a number"),
        ("1,2".encode("utf-16"), "UTF-8"),
    ],
)
def test_doubtful_weights_are_refused(refusal, content, cause):
    Path("kernel.csv").write_bytes(content)
    assert cause in refusal("grey.png", "out.png", "correlate:kernel.csv")


@pytest.mark.parametrize(
    ("text", "is_doubtful"),
    [("1,2,\n3,4,\n5,6,\n", True), ("1,2,,\n3,4,,\n", True), ("1,2,\n3,4,\n", False)],
)
def test_an_empty_last_column_is_never_dropped_in_silence(refusal, text, is_doubtful):
    Path("kernel.csv").write_text(text)
    if is_doubtful:
        assert "line 1, column 3 is empty" in refusal("grey.png", "out.npy", "correlate:kernel.csv")
    else:
        assert_array_equal(
            applied("grey.png", "correlate:kernel.csv"), vc.correlate(GREY, [[1, 2], [3, 4]])
        )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("grey.png out.png", "required: STEP"),
        ("grey.png out.png blur:3", "no filter 'blur'"),
        ("grey.png out.png erode", "needs one argument"),
        ("grey.png out.png erode:3,disk=2", "needs one argument"),
        ("grey.png out.png erode:0", "must span 1 to"),
        ("grey.png out.png erode:3,out=x", "cannot take 'out=x'"),
        ("grey.png out.png erode:3,mode=far", "mode must be one of"),
        ("grey.png out.png erode:ball=1", "footprint is for 3 axes"),
        ("grey.png out.png box_mean:1+2", "not a number"),
        ("grey.png out.png correlate:none.csv", "none.csv: "),
        ("grey.png out.png integral", "PNG cannot hold uint32: pass --dtype"),
        ("grey.png out.png erode:3 --dtype text", "--dtype"),
        ("grey.png out.png erode:3 --axes zyx", "no Z axis"),
        ("grey.png out.png erode:3 --device opencl:99", "not available"),
        ("grey.png out.png erode:3 --memory lots", "memory must be"),
        ("grey.png out.png erode:3 --memory 1kB", "it needs"),
        ("grey.png out.gif erode:3", "must end in one of"),
        ("grey.png none/out.png erode:3", "does not exist"),
        ("grey.png grey.png erode:3", "--overwrite"),
        ("none.png out.png erode:3", "none.png: "),
    ],
)
def test_a_bad_command_line(refusal, arguments, cause):
    assert cause in refusal(*arguments.split())


@pytest.mark.parametrize("name", ["in.png", "in.jpg", "in.tif", "in.npy"])
def test_a_file_that_is_cut_short(refusal, name):
    assert main(["apply", "grey.png", name, "erode:1"]) == 0
    os.truncate(name, Path(name).stat().st_size * 3 // 4)
    assert f"{name} cannot be read" in refusal(name, "out.png", "erode:3")


def test_a_stack_that_lost_pages(refusal):
    Image.fromarray(GREY).save("in.tif", save_all=True, append_images=[Image.fromarray(GREY)] * 3)
    with tifffile.TiffFile("in.tif") as file:
        last = file.pages[3].offset
    os.truncate("in.tif", last)
    assert "cut short" in refusal("in.tif", "out.tif", "erode:3")


def test_a_full_disk_leaves_the_old_output(refusal, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert "grey.png: No space" in refusal("grey.png", "grey.png", "erode:3", "--overwrite")


def test_a_folder_goes_on_past_a_bad_file(capsys):
    Path("in").mkdir()
    for name in ("a.png", "c.zarr", "d.TIF"):
        vc.lazy(GREY).save(Path("in", name))
    for name in ("b.png", "notes.txt", "._a.png"):
        Path("in", name).write_text("no image")
    assert main(["apply", "in", "out", "erode:3"]) == 1
    skipped, bad, count = capsys.readouterr().err.splitlines()
    assert ("notes.txt" in skipped, "b.png cannot" in bad, "1 of 4" in count) == (True,) * 3
    assert sorted(os.listdir("out")) == ["a.png", "c.zarr", "d.TIF"]
    for path in Path("out").iterdir():
        assert_array_equal(vc.open(path), vc.erode(GREY, 3))
    Path("in/b.png").unlink()
    assert main(["apply", "in", "out", "erode:3", "--overwrite"]) == 0
    assert main(["apply", "in", "out.png", "erode:3"]) == 1


def test_explain_shows_the_blocks_and_the_passes(capsys):
    np.save("in.npy", np.zeros((2000, 3000), np.uint8))
    steps = "gaussian:1 white_tophat:disk=25 threshold:40 --memory 4MB --device cpu"
    assert main(["explain", "in.npy", *steps.split()]) == 0
    text = capsys.readouterr().out
    assert int(re.search(r"blocks +(\d+) of", text)[1]) > 3
    assert re.search(r"pass 3 .*maximum over a footprint of 51×51.*greater -> bool", text)


def test_a_terminal_shows_progress(capsys, monkeypatch):
    assert main(["apply", "grey.png", "a.png", "erode:3"]) == 0
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main(["apply", "grey.png", "b.png", "erode:3"]) == 0
    assert "grey.png:   0%" in capsys.readouterr().err
