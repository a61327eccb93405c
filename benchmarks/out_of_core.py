"""Objects of images that are never whole in memory: streamed from a file, and on Dask."""

import argparse
import functools
import itertools
import math
import sys
import tempfile
import time
from pathlib import Path

import imagecodecs
import libraries
import numpy as np
import tifffile
from measure import heading, in_turns, line, milliseconds
from pipelines import alone

import vicinal as vc

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import nuclei

_SHARE = 8  # of the memory that the job needs whole


def _seconds(call):
    call()
    return milliseconds(libraries.Library(), call, seconds=3) / 1000


def _split(scan):
    """The README's cells. Those of the example come from a watershed, step by step."""
    return vc.split_objects(nuclei.find_solid(scan))


_CELLS = {"split_objects": _split, "watershed": lambda scan: nuclei.find_cells(scan)[1]}


def _measure(way, scan, memory=None):
    return vc.measure(_CELLS[way](scan), scan, memory=memory, device="cpu")


def _measure_file(way, path, memory):
    return _measure(way, vc.open(path), memory)


def _measure_whole(way, path, side):
    return _measure(way, vc.open(path)[: int(side), : int(side)].compute())


def _assert_same(table, expected):
    assert all(np.array_equal(table[name], column) for name, column in expected.items())


def _write_scan(path, side):
    vc.lazy(np.pad(nuclei.load(2000), (0, side - 2000), "wrap"), axes="yx").save(path)


def streamed(side=8192):
    """Memory is resident, beyond a job on a tiny image. The budget is a share of the job's whole.

    Ten times the area would take over 20 GB whole, so it is checked against other blocks instead.
    """
    sizes = ["Whole, MB", "Budget, MB", "Peak, MB"]
    heading(["Cells by", "Image"], [*sizes, "In memory, s", "Streamed, s", "Reading, s", "Ratio"])
    with tempfile.TemporaryDirectory() as folder:
        _write_scan(path := Path(folder, "scan.ome.zarr"), side)
        _write_scan(large := Path(folder, "large.ome.zarr"), longer := round(side * 10**0.5))
        scan = vc.open(path).compute()
        for way in _CELLS:
            idle = min(alone(_measure_whole, way, path, "300")[1] for _ in range(2))
            whole = alone(_measure_whole, way, path, str(side))[1] - idle
            memory = f"{(budget := whole // _SHARE)}MB"
            held = functools.partial(_measure, way, scan)
            job = functools.partial(_measure_file, way, path, memory)
            _assert_same(job(), held())
            times = in_turns(libraries.Library(), [held, job, vc.open(path).compute], rounds=7)
            in_memory, ours, once = (each / 1000 for each in times)
            reading = 2 * once  # for the blur, and for the intensities
            peak, ratio = alone(_measure_file, *job.args)[1] - idle, (ours - reading) / in_memory
            line(way, f"{side:,}²", whole, budget, peak, in_memory, ours, reading, ratio)

            memory, more = (f"{n * budget}MB" for n in (2, 6))  # its table has ten times the rows
            _assert_same(_measure_file(way, large, memory), _measure_file(way, large, more))
            ours, peak = alone(_measure_file, way, large, memory)
            line(way, f"{longer:,}²", None, 2 * budget, peak - idle, None, ours, None, None)


def _count_slide(path):
    grey = vc.convert_color(vc.open(path), "rgb", "gray")
    return vc.measure(vc.label(vc.gaussian(grey, 2) < 128), grey, memory="1GB", device="cpu")


def _count_slices(path):
    stack = vc.open(path, axes="zyx")
    return vc.measure(vc.label(vc.gaussian(stack, 1) < 128), stack, memory="1GB", device="cpu")


def archives(side=50_000, slices=2_000):
    """A slide of JPEG tiles and a folder of slices go to a table within 1 GB."""
    heading(["Input"], ["Peak, MB", "Time, s"])
    y, x = np.ogrid[:1024, :1024]
    plane = np.where((y % 128 - 64) ** 2 + (x % 128 - 64) ** 2 < 30**2, 60, 220).astype(np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        tile = imagecodecs.jpeg_encode(np.dstack([plane[:256, :256]] * 3))
        tiles = itertools.repeat(tile, math.ceil(side / 256) ** 2)
        layout = {"shape": (side, side, 3), "dtype": "u1", "tile": (256, 256), "bigtiff": True}
        tifffile.imwrite(slide := Path(folder, "a.svs"), tiles, compression="jpeg", **layout)
        seconds, peak = alone(_count_slide, slide)
        line(f"A slide of {side:,}²", peak, seconds)

        (stack := Path(folder, "slices")).mkdir()
        for z in range(slices):
            tifffile.imwrite(
                stack / f"{z}.tif", plane | np.uint8(128 * (z % 50 > 40)), compression="zstd"
            )
        seconds, peak = alone(_count_slices, stack)
        line(f"{slices:,} slices of 1024²", peak, seconds)

        for count in (1_000, 10_000):
            for z in range(count):
                tifffile.imwrite(Path(folder, f"small{z}.tif"), plane[:8, :8])
            start = time.perf_counter()
            vc.open(f"{folder}/small*.tif")
            line(f"Opening {count:,} files", None, time.perf_counter() - start)


def _with_vicinal(mask, scan):
    table = vc.measure(vc.label(mask), scan, properties=["area", "intensity_mean"])
    return table["area"], table["intensity_mean"]


def _with_dask_image(mask, scan):
    """Its labels, and then its measurements. Those take tasks for each object."""
    import dask
    from dask_image import ndmeasure

    labels, count = dask.persist(*ndmeasure.label(mask))
    index = np.arange(1, int(count.compute()) + 1)
    return dask.compute(*(f(scan, labels, index) for f in (ndmeasure.area, ndmeasure.mean)))


def on_dask():
    """On Dask's threads. dask-image is timed once, and measures only an image with few objects."""
    import dask.array
    from dask_image import ndmeasure

    heading(["Job", "Image", "Chunks", "Objects"], ["Vicinal, s", "dask-image, s", "Speed-up"])
    labelling = (
        "Labels",
        lambda mask, _: vc.label(mask).max().compute(),
        lambda mask, _: ndmeasure.label(mask)[0].max().compute(),
    )
    measuring = "Labels, areas and means", _with_vicinal, _with_dask_image
    for side, chunk, (title, ours, theirs) in [
        (8192, 1024, labelling),
        (8192, 2048, labelling),
        (1024, 512, measuring),
    ]:
        scan = np.tile(nuclei.load(1024), (side // 1024,) * 2)
        mask = vc.gaussian(scan, 2) > 250
        arrays = [dask.array.from_array(each, chunk) for each in (mask, scan)]
        start, other = time.perf_counter(), theirs(*arrays)
        slow = time.perf_counter() - start
        assert np.allclose(np.sort(np.atleast_1d(other)), np.sort(np.atleast_1d(ours(*arrays))))
        quick, count = _seconds(functools.partial(ours, *arrays)), vc.label(mask).max()
        line(title, f"{side:,}²", f"{chunk:,}²", f"{count:,}", quick, slow, slow / quick)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (streamed, archives, on_dask)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    tables[parser.parse_args().table]()
