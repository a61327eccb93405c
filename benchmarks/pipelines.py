"""Chains: fused against call by call, and streamed from a file against libvips."""

import argparse
import functools
import importlib.util
import inspect
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import libraries
import numpy as np
import tifffile
from measure import heading, line, milliseconds
from rows import random_image

import vicinal as vc

_TILE = 512


def _edges(image, magnitude):
    soft = vc.gaussian(image, 1)
    return magnitude(vc.sobel(soft, 0), vc.sobel(soft, 1)) > 0.3


_MAGNITUDES = {"hypot": np.hypot, "root of squares": lambda a, b: np.sqrt(a * a + b * b)}


def fused():
    """The lazy call builds its chain afresh. The eager calls do their arithmetic on the device."""
    heading(
        ["Device", "Image", "Magnitude"], ["Call by call, ms", "Lazy, ms", "jit, ms", "Speed-up"]
    )
    for name in (device.name for device in vc.devices() if device.is_gpu or device.name == "cpu"):
        side = 4096 if name == "cpu" else 8192
        library = libraries.Vicinal(name)
        image = vc.to_device(random_image((side, side), np.float32), name)
        for title, magnitude in _MAGNITUDES.items():
            eager = functools.partial(_edges, image, magnitude)

            def lazy(image=image, magnitude=magnitude):
                return _edges(vc.lazy(image), magnitude).compute()

            compiled = functools.partial(
                vc.jit(functools.partial(_edges, magnitude=magnitude)), image
            )
            for call in (lazy, compiled):
                assert np.array_equal(np.asarray(call()), np.asarray(eager()))
            times = [milliseconds(library, call) for call in (eager, lazy, compiled)]
            line(name, f"{side}²", title, *times, times[0] / times[1])


def _make_slide(path, side):
    """Blobs on a noisy ground, in tiles under Deflate."""
    rng = np.random.default_rng(0)
    blobs = [vc.gaussian(rng.random((_TILE, _TILE), np.float32), 6) > 0.52 for _ in range(7)]
    tiles = [(60 * blob + rng.integers(0, 16, blob.shape)).astype(np.uint16) for blob in blobs]
    count = (-(-side // _TILE)) ** 2
    layout = {"shape": (side, side), "dtype": np.uint16, "tile": (_TILE, _TILE), "bigtiff": True}
    tifffile.imwrite(path, (tiles[i % 7] for i in range(count)), compression="zlib", **layout)


def _top_hat(source, target):
    mask = vc.white_tophat(vc.gaussian(vc.open(source), 1), vc.disk(25)) > 40
    mask.save(target, device="cpu", memory="512MB")


def _opened(source, target):
    """libvips has no grey morphology by a disk, so the chain that both can run opens a mask."""
    mask = vc.opening(
        vc.gaussian(vc.open(source), 2, truncate=3.5, mode="nearest") > 40,
        vc.disk(3),
        mode="nearest",
    )
    mask.save(target, device="cpu", memory="512MB")


def _opened_by_libvips(source, target):
    import pyvips

    disk = pyvips.Image.new_from_array(np.where(vc.disk(3), 255, 128).tolist())
    soft = pyvips.Image.new_from_file(source, access="sequential").gaussblur(
        2, min_ampl=1e-3, precision="float"
    )
    (soft >= 40.5).erode(disk).dilate(disk).tiffsave(target, bitdepth=1, bigtiff=True)


def _smoothed(source, target):
    vc.gaussian(vc.open(source), 2, truncate=3.5, mode="nearest").save(
        target, device="cpu", memory="512MB"
    )


def _smoothed_by_libvips(source, target):
    import pyvips

    soft = pyvips.Image.new_from_file(source, access="sequential").gaussblur(
        2, min_ampl=1e-3, precision="float"
    )
    (soft + 0.5).cast("ushort").tiffsave(target, bigtiff=True)


def alone(job, *arguments):
    """Seconds and peak resident megabytes, in a process of its own. It gets texts."""
    module = Path(inspect.getfile(job)).stem
    script = f"import pipelines, {module} as m; pipelines._report(m.{job.__name__})"
    command = [sys.executable, "-c", script, *arguments]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parent))


def _report(job):
    start = time.perf_counter()
    job(*sys.argv[1:])
    status = dict(row.split(":") for row in Path("/proc/self/status").read_text().splitlines())
    print([time.perf_counter() - start, int(status["VmHWM"].split()[0]) * 1024 / 1e6])


def streamed(sides=(10_000, 20_000, 40_000)):
    heading(["Chain", "Image"], ["Seconds", "ns a pixel", "Peak MB", "libvips, seconds"])
    has_libvips = importlib.util.find_spec("pyvips")
    with tempfile.TemporaryDirectory() as folder:
        source, ours, theirs = (Path(folder, f"{name}.tif") for name in ("in", "ours", "theirs"))
        for side in sides:
            _make_slide(source, side)
            for title, job, peer in [
                ("Gaussian, top-hat by disk 25, threshold", _top_hat, None),
                ("Gaussian", _smoothed, _smoothed_by_libvips),
                ("Gaussian, threshold, opening by disk 3", _opened, _opened_by_libvips),
            ]:
                seconds, peak = alone(job, source, ours)
                other = alone(peer, source, theirs)[0] if peer and has_libvips else None
                if other:
                    a, b = (vc.open(path)[-999:].compute() for path in (ours, theirs))
                    assert (a != b).mean() < 1e-3  # they round their taps differently
                line(title, f"{side:,}²", seconds, seconds / side**2 * 1e9, peak, other)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (fused, streamed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    tables[parser.parse_args().table]()
