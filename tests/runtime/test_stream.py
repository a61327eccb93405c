"""Block by block, within a budget, with the bits of a call in memory."""

import threading

import chains
import draws
import numpy as np
import pytest
import tifffile
import zarr
from cases import BORDERS, pixels
from checks import assert_matches, assert_same_bits
from harness import peak_bytes, sweep

import vicinal as vc
from vicinal import _io
from vicinal._devices import find
from vicinal._io import access, npy
from vicinal._io.tiff import reading
from vicinal._runtime.cache import CACHE
from vicinal._runtime.sizer import Blocks, Sizer


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(access, "thread_count", lambda: 2)  # each needs memory of its own


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Twenty or so, however small the image."""

    def choose(sizer, budget):
        shape = sizer._graph.shape
        sides = [max(length // 4, 1) for length in shape]
        sides[-1] = max(sides[-1] // 8, 1) * 8
        return Blocks(shape, (*shape[:-3], *sides[-3:]))

    monkeypatch.setattr(Sizer, "choose", choose)


def opened(image, name="in.npy"):
    np.save(name, image)
    return vc.open(name)


@pytest.mark.parametrize("seed", sweep(700_000, 28, 84))
def test_every_filter_streams(seed, tiny_blocks):
    case = draws.draw(seed)
    print(case)
    image = vc.lazy(case.image) if case.image.dtype.kind == "V" else opened(case.image)
    keywords = {"axes": tuple(range(case.image.ndim))} | case.keywords
    result = getattr(vc, case.name)(image, *case.arguments, **keywords, roi=case.roi)
    assert_matches(result.compute("cpu", 1 << 12), case.expected())


@pytest.mark.parametrize("seed", sweep(200_000, 15, 45))
def test_a_random_chain(seed, tiny_blocks):
    image, chain, expected = chains.draw(seed)
    chain(opened(image)).save("out.npy", "cpu", 1 << 12)
    assert_same_bits(np.load("out.npy"), expected)


def _traced_peak(work):
    work()  # compiling is not the image's doing
    find("cpu")._spare.clear()
    return peak_bytes(work)


@pytest.mark.parametrize(
    ("layout", "output", "chain"),
    [
        ({"tile": (128, 128)}, "out.tif", lambda x: vc.white_tophat(vc.gaussian(x, 1), 25) > 40),
        ({"rowsperstrip": 8}, "out.zarr", lambda x: vc.box_mean(x, 9, mode="wrap")),
        ({"tile": (128, 128)}, "out.npy", vc.integral),
    ],
)
@pytest.mark.thorough
def test_it_keeps_to_the_budget(layout, output, chain, rng):
    image = pixels(rng, (2500, 3000), "u2") >> 9
    tifffile.imwrite("in.tif", image, compression="zstd", **layout)
    lazy = chain(vc.open("in.tif"))
    assert _traced_peak(lambda: lazy.save(output, "cpu", "10MB")) < 10e6 < image.nbytes
    assert_same_bits(vc.open(output).compute(), chain(image))


@pytest.mark.parametrize(
    ("output", "options"),
    [
        ("out.tif", {}),
        ("out.tif", {"compression": "zstd"}),
        ("out.ome.tif", {"compression": "deflate", "pyramid": True}),
        ("out.ome.zarr", {"pyramid": True}),
    ],
)
@pytest.mark.thorough
def test_masks_and_pyramids_keep_to_the_budget(output, options, rng):
    image = pixels(rng, (3000, 4000), "u2") >> 12
    lazy = vc.box_mean(vc.lazy(opened(image), nodata=0), 5) - 7 * (output == "out.tif")
    assert _traced_peak(lambda: lazy.save(output, "cpu", "20MB", **options)) < 20e6 < image.nbytes
    assert_same_bits(vc.open(output).valid, image > 0)


def test_an_array_in_memory_keeps_to_the_budget_too(rng):
    image = pixels(rng, (1500, 1500), "f4")
    lazy = vc.opening(vc.gaussian(vc.lazy(image), 2), 9) > 0
    assert _traced_peak(lambda: lazy.compute("cpu", "2MB")) < 2e6 + lazy.nbytes
    assert _traced_peak(lambda: lazy.compute("cpu")) > 4e6 + lazy.nbytes


@pytest.mark.thorough
def test_a_gpu_keeps_to_the_budget(accelerator, rng, monkeypatch):
    image = pixels(rng, (900, 1000), "u1")
    lazy, expected = vc.opening(opened(image), 3, mode="wrap"), vc.opening(image, 3, mode="wrap")
    queue = type(vc.to_device(0, accelerator)._queue)
    sizes, allocate = [], queue.allocate
    monkeypatch.setattr(queue, "allocate", lambda q, size: sizes.append(size) or allocate(q, size))
    assert_same_bits(lazy.compute(accelerator, "300kB"), expected)
    assert 0 < 2 * max(sizes) <= 300_000


@pytest.mark.parametrize("mode", BORDERS)
@pytest.mark.thorough
def test_the_memory_that_it_asks_for_is_enough(mode, rng):
    image = pixels(rng, (300, 400), "u2")
    lazy = vc.box_mean(
        vc.integral(opened(image)) if mode == "wrap" else opened(image), 51, mode=mode
    )
    memory = chains.least_memory(lambda memory: lazy.save("out.npy", "cpu", memory))
    lazy.save("out.npy", "cpu", memory)
    assert "blocks   1 " not in lazy.explain("cpu", memory=memory)
    assert_same_bits(
        np.load("out.npy"),
        vc.box_mean(vc.integral(image) if mode == "wrap" else image, 51, mode=mode),
    )


def test_a_band_decodes_no_strip_twice_and_a_crop_only_its_own(rng, monkeypatch):
    tifffile.imwrite("in.tif", pixels(rng, (4000, 1000), "u1"), rowsperstrip=16, compression="zstd")
    rows, read = [], reading._Page.read
    monkeypatch.setattr(reading._Page, "read", lambda *a: rows.extend(a[1][2]) or read(*a))
    lazy = vc.erode(vc.open("in.tif"), 41)
    lazy.save("out.npy", "cpu", "4MB")
    assert sorted(rows) == list(range(4000))
    rows.clear()
    lazy[2000:2010].compute()
    assert sorted(rows) == list(range(1968, 2032))


def test_reading_and_writing_overlap(rng, monkeypatch, tiny_blocks):
    """The first write lasts until the third read has begun, which takes the second block's work."""
    image, third_read = pixels(rng, (64, 5000), "u1"), threading.Event()
    reads, read, write = [], _io.File.read, npy.NpyWriter.write

    def counted(*arguments):
        reads.append(read(*arguments))
        if len(reads) == 3:
            third_read.set()

    def held_up(*arguments):
        assert third_read.wait(20)
        write(*arguments)

    monkeypatch.setattr(_io.File, "read", counted)
    monkeypatch.setattr(npy.NpyWriter, "write", held_up)
    (~opened(image)).save("out.npy")
    assert_same_bits(np.load("out.npy"), ~image)


@pytest.mark.parametrize(
    "chain",
    [
        lambda x: vc.median(x, 601),
        lambda x: vc.erode(x, vc.disk(300)),
        lambda x: vc.correlate(x, np.ones((601, 601), np.float32)),
    ],
)
def test_planning_a_vast_window_counts_against_the_budget(chain):
    image = chain(vc.lazy(np.zeros((16, 16), np.uint8)))
    with pytest.raises(ValueError, match="it needs") as refusal:
        image.compute("cpu", memory="8MB")
    image.compute("cpu", memory=(needed := refusal.value.needed))
    CACHE.clear()
    assert peak_bytes(lambda: image.compute("cpu", memory=needed)) <= needed


def test_the_least_budget_holds_large_chunks(rng):
    zarr.create_array("in.zarr", data=pixels(rng, (3000, 3000), np.uint16), chunks=(1500, 1500))
    image = vc.gaussian(vc.open("in.zarr"), 1)
    with pytest.raises(ValueError, match="it needs") as refusal:
        image.save("out.npy", "cpu", "1MB")
    needed = refusal.value.needed
    assert _traced_peak(lambda: image.save("out.npy", "cpu", needed, overwrite=True)) <= needed
