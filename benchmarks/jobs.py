"""The jobs in examples/, as SciPy and scikit-image do them, and the times of both."""

import argparse
import functools
import sys
from pathlib import Path

import libraries
import numpy as np
from measure import heading, line, milliseconds
from scipy import ndimage
from skimage import filters, morphology, restoration, segmentation
from skimage import measure as regions

import vicinal as vc
import vicinal.ndimage

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import documents
import microscopy
import nuclei
import remote_sensing
import training


def _erode(image, footprint, outside):
    if image.dtype == bool:
        return ndimage.binary_erosion(image, footprint, border_value=outside)
    return ndimage.minimum_filter(image, footprint=footprint, mode="constant", cval=outside)


def _dilate(image, footprint):
    if image.dtype == bool:
        return ndimage.binary_dilation(image, footprint)
    return ndimage.maximum_filter(image, footprint=footprint, mode="constant")


def find_nuclei(stack):
    voxel = microscopy.VOXEL
    large, small, medium = (vc.ball(radius / voxel) for radius in (6, 1, 1.5))
    smooth = ndimage.gaussian_filter(
        ndimage.median_filter(stack, (1, 3, 3)), 0.5 / voxel, output=float
    )
    smooth = smooth.round().astype(np.uint16)
    flat = smooth - _dilate(_erode(smooth, large, 65_535), large)
    closed = _erode(_dilate(flat > 120, small), small, 1)
    return smooth, flat, _dilate(_erode(closed, medium, 1), medium)


def read_page(page):
    paper = ndimage.gaussian_filter(ndimage.grey_closing(page, 15), 4, output=np.float32)
    flat = (page * (240 / paper)).clip(0, 255).astype(np.uint8)
    ink = flat < filters.threshold_sauvola(flat, 25, k=0.15)
    ink &= ndimage.correlate(ink.view(np.uint8), np.ones((5, 5)), mode="constant") > 2
    thick = ndimage.binary_dilation(ndimage.black_tophat(flat, (3, 1)) > 5, np.ones((2, 1)))
    rules = [ndimage.binary_opening(thick, vc.line(45, angle)) for angle in documents.ANGLES]
    return flat, ink, np.any(rules, axis=0)


def smooth_around_holes(scene, clouds):
    near_cloud = ndimage.distance_transform_edt(~clouds) <= 50  # far faster than its dilation
    valid = np.isfinite(scene) & ~near_cloud
    total = ndimage.gaussian_filter(np.where(valid, scene, 0), (0, 2, 2))
    weight = ndimage.gaussian_filter(valid.astype(np.float32), (0, 2, 2))
    known = (weight > 0) & ~near_cloud
    return near_cloud, np.divide(total, weight, out=np.full_like(scene, np.nan), where=known)


def augment(batch, sigma, ndimage=ndimage):
    blurred = ndimage.gaussian_filter(batch, (0, 0, sigma, sigma))
    step, smoothing = (np.asarray(taps, like=batch) for taps in ([-1.0, 0, 1], [1.0, 2, 1]))
    dy, dx = (
        ndimage.correlate1d(ndimage.correlate1d(blurred, step, along), smoothing, across)
        for along, across in ((2, 3), (3, 2))
    )
    return blurred, batch + 1.5 * (batch - blurred), (dy**2 + dx**2) ** 0.5


def find_cells(scan):
    soft = ndimage.gaussian_filter(scan, 2, output=np.float32).round().astype(scan.dtype)
    filled = ndimage.binary_fill_holes(soft > filters.threshold_otsu(soft))
    solid = morphology.remove_small_objects(filled, max_size=49)
    depth, cross = ndimage.distance_transform_edt(solid).astype(np.float32), morphology.disk(1)
    peaks = morphology.local_maxima(
        morphology.reconstruction(depth - 2, depth, footprint=cross), cross
    )
    return solid, segmentation.watershed(-depth, ndimage.label(peaks & solid)[0], mask=solid)


def measure_cells(scan):
    names = "label area bbox centroid intensity_min intensity_max intensity_mean intensity_std"
    return regions.regionprops_table(find_cells(scan)[1], scan, names.split())


def _times(library, ours, theirs, *arguments):
    for job in filter(None, (ours, theirs)):
        if job is ours or library.queue > 1:  # SciPy has nothing to warm
            job(*arguments)
        yield milliseconds(library, functools.partial(job, *arguments))


def _shape(image, *others):
    return "×".join(map(str, image.shape))


def _time(title, library, ours, theirs, *arguments):
    own, other = _times(library, ours, theirs, *arguments)
    line(title, _shape(*arguments), own, other, other / own)


def _with_new_sigmas(job, batch):
    """No sigma comes twice, so no plan can be used again."""
    rng = np.random.default_rng(0)
    for sigma in (0.5, 0.7, 0.9, 1.2, 1.4, 1.7, 1.9):  # every length of window, which CuPy compiles
        job(batch, sigma)
    return lambda batch: job(batch, rng.uniform(0.5, 2))


def _jobs():
    """Each job's title, its function in examples/ and in SciPy, and its arguments."""
    (scene, clouds), batch = remote_sensing.load(), training.load()
    yield "Microscopy", microscopy.find_nuclei, find_nuclei, microscopy.load()
    yield "Documents", documents.read_page, read_page, np.tile(documents.load(), (18, 6))
    tiled = np.tile(scene, (3, 6, 6)), np.tile(clouds, (6, 6))
    yield "Remote sensing", remote_sensing.smooth_around_holes, smooth_around_holes, *tiled
    yield "Training", *(_with_new_sigmas(j, batch) for j in (training.augment, augment)), batch


def on_host():
    peers = ["SciPy and scikit-image, ms", "Those under patch(), ms"]
    heading(["Job", "Shape"], ["Vicinal, ms", *peers, "Speed-up", "Of the patch"])
    for title, ours, theirs, *arguments in _jobs():
        own, plain = _times(libraries.Library(), ours, theirs, *arguments)
        with vicinal.ndimage.patch():
            (patched,) = _times(libraries.Library(), theirs, None, *arguments)
        line(title, _shape(*arguments), own, plain, patched, plain / own, plain / patched)


def on_gpu():
    heading(["Job", "Shape"], ["Vicinal, ms", "CuPy, ms", "Speed-up"])
    cupy = libraries.CuPy()
    batch, theirs = cupy.put(training.load()), functools.partial(augment, ndimage=cupy.ndimage)
    _time(
        "Training", cupy, *(_with_new_sigmas(j, batch) for j in (training.augment, theirs)), batch
    )


def objects():
    """From pixels to a table: call by call, and as one lazy chain."""
    scan, host = nuclei.load(4096), libraries.Library()
    counts = [len(job(scan)["label"]) for job in (nuclei.measure_cells, measure_cells)]
    if abs(counts[0] - counts[1]) > counts[1] / 500:
        sys.exit(f"The counts of nuclei differ: {counts}")
    theirs = milliseconds(host, functools.partial(measure_cells, scan))
    print(f"SciPy and scikit-image find {counts[1]:,} nuclei in {theirs:.0f} ms.\n")
    heading(["Device", "Shape"], ["Eager, ms", "Lazy, ms", "Speed-up"])
    for device in (each.name for each in vc.devices() if each.name == "cpu" or each.is_gpu):
        held = scan if device == "cpu" else vc.to_device(scan, device)
        times = [
            next(_times(host, nuclei.measure_cells, None, each)) for each in (held, vc.lazy(held))
        ]
        line(device, _shape(scan), *times, [theirs / each for each in times])


def rolling_ball():
    heading(["Filter", "Shape"], ["Vicinal, ms", "scikit-image, ms", "Speed-up"])
    frame = np.random.default_rng(0).integers(0, 2**16, (1024, 1024), np.uint16)
    ours, theirs = (
        functools.partial(f, radius=50) for f in (vc.rolling_ball, restoration.rolling_ball)
    )
    _time("Rolling ball, radius 50", libraries.Library(), ours, theirs, frame)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (on_host, on_gpu, objects, rolling_ball)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    tables[parser.parse_args().table]()
