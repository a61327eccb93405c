"""Output appears whole or not at all, and a file that lies is refused."""

import errno
import os
import signal
import struct
import subprocess
import sys
import zlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
import zarr
from cases import pixels
from checks import assert_same_bits
from PIL import Image

import vicinal as vc
from vicinal._io import drafts

IMAGE = pixels(np.random.default_rng(0), (600, 700), "u1")
NAMES = ["a.tif", "a.npy", "a.zarr", "a.png"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def _in_a_process(name, preamble):
    script = f"import resource, signal, vicinal._cli\n{preamble}\nvicinal._cli.run()"
    arguments = ["apply", name, name, "box_mean:1x3", "--overwrite", "--device", "cpu"]
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True
    )


@pytest.mark.parametrize("name", NAMES)
def test_an_input_can_be_its_own_output(name):
    vc.lazy(IMAGE).save(name)
    (image := vc.erode(vc.open(name), 5, mode="wrap"))[::-1].save(name, memory="5MB")
    assert_same_bits(vc.open(name), vc.erode(IMAGE, 5, mode="wrap")[::-1])
    assert [path.name for path in Path().iterdir()] == [name]
    with pytest.raises(ValueError, match=name):
        image.compute()


def test_a_zarr_is_replaced_where_folders_cannot_be_exchanged(monkeypatch):
    monkeypatch.setattr(drafts, "ctypes", SimpleNamespace(CDLL=lambda _: None))  # no such call
    for image in (IMAGE, ~IMAGE):
        vc.lazy(image).save("a.zarr")
    assert_same_bits(vc.open("a.zarr"), ~IMAGE)
    assert os.listdir() == ["a.zarr"]


def test_what_appears_meanwhile_is_kept(monkeypatch):
    monkeypatch.setattr(drafts, "_flush", lambda draft: np.save("a.npy", IMAGE))
    with pytest.raises(FileExistsError):
        vc.lazy(~IMAGE).save("a.npy", overwrite=False)
    assert_same_bits(np.load("a.npy"), IMAGE)
    assert os.listdir() == ["a.npy"]


def test_what_exists_is_kept():
    vc.lazy(IMAGE).save("a.npy")
    Path("thesis.zarr").mkdir()
    with pytest.raises(FileExistsError):
        vc.lazy(~IMAGE).save("a.npy", overwrite=False)
    Path("thesis.zarr/chapter.txt").touch()
    with pytest.raises(ValueError, match="is a folder"):
        vc.lazy(IMAGE).save("thesis.zarr")
    assert_same_bits(np.load("a.npy"), IMAGE)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.skipif(os.name != "posix", reason="it needs POSIX's limits and signals")
@pytest.mark.thorough
def test_a_disk_that_fills(name):
    vc.lazy(IMAGE).save(name)
    before = _contents()
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (99_999, 99_999))"
    done = _in_a_process(name, limit)
    assert (done.returncode, done.stderr) == (1, f"vicinal: {name}: {os.strerror(errno.EFBIG)}\n")
    assert _contents() == before


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.tif", "SIGKILL"), ("a.zarr", "SIGKILL"), ("a.npy", "SIGTERM"), ("a.tif", "SIGHUP")],
)
@pytest.mark.skipif(os.name != "posix", reason="it needs POSIX's limits and signals")
@pytest.mark.thorough
def test_a_process_that_is_killed(name, cause):
    vc.lazy(IMAGE).save(name)
    before = _contents()
    kill = (
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"  # the tests may run under nohup
        "from vicinal._runtime.stream import Stream; run = Stream.run\n"
        f"Stream.run = lambda *a: (run(*a), signal.raise_signal(signal.{cause}))"
    )
    assert _in_a_process(name, kill).returncode == (-signal.SIGKILL if cause == "SIGKILL" else 130)
    left = {path: content for path, content in _contents().items() if path not in before}
    assert _contents() == before | left
    assert all(path.parts[0].startswith(".vicinal-") for path in left)
    assert bool(left) == (cause == "SIGKILL")


def _damage_a_tile():
    tifffile.imwrite("in.tif", IMAGE, tile=(64, 64), compression="zlib")
    with open("in.tif", "r+b") as file:
        file.seek(-3000, os.SEEK_END)
        file.write(bytes(3000))
    return vc.open("in.tif")


def _cut_a_chunk():
    zarr.create_array("in.zarr", data=IMAGE, chunks=(100, 100))
    os.truncate("in.zarr/c/5/5", 99)
    return vc.open("in.zarr")


def _cut_after_opening():
    np.save("in.npy", IMAGE)
    image = vc.open("in.npy")
    os.truncate("in.npy", 400_000)
    return image


@pytest.mark.parametrize("damage", [_damage_a_tile, _cut_a_chunk, _cut_after_opening])
def test_an_input_that_fails_on_the_way(damage):
    vc.lazy(IMAGE).save("out.tif")
    image, before = damage(), _contents()
    with pytest.raises(ValueError, match=r"in\.\w+ (cannot be read|has changed)"):
        vc.erode(image, 3).save("out.tif", memory="2MB")
    assert _contents() == before


def _vast_png():
    Image.fromarray(IMAGE[:9, :9]).save("in.png")
    data = bytearray(Path("in.png").read_bytes())
    data[16:24] = struct.pack(">II", 900_000, 900_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path("in.png").write_bytes(data)
    return "in.png"


def _vast_jpeg():
    Image.fromarray(IMAGE[:9, :9]).save("in.jpg")
    size, vast = b"\x08\x00\x09\x00\x09", b"\x08\xff\x00\xff\x00"
    Path("in.jpg").write_bytes(Path("in.jpg").read_bytes().replace(size, vast))
    return "in.jpg"


def _vast_tiff(*others, **options):
    tifffile.imwrite("in.tif", IMAGE[:32, :32], metadata=None, **options)
    with tifffile.TiffFile("in.tif", mode="r+b") as file:
        for name in ("ImageWidth", "ImageLength", *others):
            file.pages[0].tags[name].overwrite(2_000_000)
    return "in.tif"


def _vast_npy():
    with open("in.npy", "wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    return "in.npy"


def _vast_zarr():
    zarr.create_array("in.zarr", shape=(10**6, 10**6), chunks=(10**5, 10**5), dtype="u1")
    return "in.zarr"


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (_vast_png, "limit is 1,073,741,824"),
        (_vast_jpeg, "limit is"),
        (_vast_zarr, "limit is"),
        (lambda: _vast_tiff("RowsPerStrip", compression="zlib"), "limit is"),
        (lambda: _vast_tiff("RowsPerStrip"), "cut short|limit is"),
        (lambda: _vast_tiff(tile=(16, 16)), "too few|damaged"),
        (_vast_npy, "cannot be read"),
    ],
)
def test_a_header_that_claims_a_vast_image(make, cause):
    with pytest.raises(ValueError, match=cause):
        vc.open(make())


def test_a_vast_image_in_small_chunks_streams_unless_the_disk_is_too_small():
    zarr.create_array("in.zarr", shape=(10**9, 10**9), chunks=(100, 100), dtype="u1", fill_value=7)
    sums = vc.box_sum(vc.open("in.zarr"), 3, mode="wrap")
    assert sums[-2:, :2].compute().tolist() == [[63, 63]] * 2
    with pytest.raises(OSError, match="are free"):
        sums.save("out.npy")
