"""Times shape measurements, the tools for labels, peaks and skeletons beside their peers."""

import functools
from functools import partial

import numpy as np
from contests import Contest, into_output, main, module

import vicinal as vc


@functools.cache
def _scene(ndim, is_gpu):
    """Smoothed noise as uint16, and the labels of the blobs above its upper quartile."""
    side = {2: (3200, 8192), 3: (170, 256)}[ndim][is_gpu]
    field = vc.gaussian(
        np.random.default_rng(0).standard_normal((side,) * ndim, np.float32), 6 / (ndim - 1)
    )
    field = (field - field.min()) * (60000 / np.ptp(field))
    mask = field > np.percentile(field[::4], 75 if ndim == 2 else 90)
    return vc.label(mask), field.astype(np.uint16)


def _inputs(ndim, pick):
    return lambda is_gpu: pick(*_scene(ndim, is_gpu))


def _skimage(x, name):
    """scikit-image's module, or cuCIM's for an array on a GPU."""
    return module(f"{'skimage' if isinstance(x, np.ndarray) else 'cucim.skimage'}.{name}")


def _both(entry):
    return {"scikit-image": entry, "cuCIM": entry}


def _columns_agree(tolerance):
    """The medians of their first columns. Libraries estimate lengths in their own ways."""

    def agrees(ours, theirs):
        first = (
            next(iter(theirs.values()))
            if isinstance(theirs, dict)
            else np.reshape(theirs, (len(theirs), -1))[:, 0]
        )
        return abs(np.median(first) / np.median(next(iter(ours.values()))) - 1) <= tolerance

    return agrees


def _measure(title, ndim, names, features):
    def diplib(labels):
        dip = module("diplib")
        image = dip.Image(labels.view(np.uint32), None)
        return lambda: np.asarray(dip.MeasurementTool.Measure(image, features=features))

    def skimage(labels):
        return partial(_skimage(labels, "measure").regionprops_table, labels, properties=names)

    return Contest(
        title,
        _inputs(ndim, lambda labels, _: [labels]),
        lambda labels: partial(vc.measure, labels, properties=names),
        {"DIPlib": diplib} | ({"cuCIM": skimage} if names == ["perimeter"] else {}),
        _columns_agree(0.1),
    )


def _medians(labels, image):
    ndimage = module("scipy.ndimage" if isinstance(labels, np.ndarray) else "cupyx.scipy.ndimage")
    return partial(ndimage.median, image, labels, np.arange(1, int(labels.max()) + 1, like=labels))


def _skeleton(ndim):
    def diplib(mask):
        return partial(module("diplib").EuclideanSkeleton, module("diplib").Image(mask, None))

    def skimage(mask):
        own = _skimage(mask, "morphology")
        return partial(own.skeletonize if isinstance(mask, np.ndarray) else own.thin, mask)

    return Contest(
        f"skeleton in {ndim}-D",
        _inputs(ndim, lambda labels, _: [labels > 0]),
        lambda mask: into_output(vc.skeletonize, mask),
        {"DIPlib": diplib, "scikit-image": skimage} | ({"cuCIM": skimage} if ndim == 2 else {}),
        lambda ours, theirs: 0.5 < ours.sum() / theirs.sum() < 2,
    )


CONTESTS = [
    _measure("perimeter", 2, ["perimeter"], ["Perimeter"]),
    _measure(
        "perimeter, solidity and Feret diameter",
        2,
        ["perimeter", "solidity", "feret_diameter_max"],
        ["Perimeter", "Solidity", "Feret"],
    ),
    _measure("surface area", 3, ["surface_area"], ["SurfaceArea"]),
    Contest(
        "medians of objects",
        _inputs(2, lambda *both: both),
        lambda *both: partial(vc.measure, *both, properties=["intensity_median"]),
        {"SciPy": _medians},
        _columns_agree(0),
    ),
    Contest(
        "relabel",
        _inputs(2, lambda labels, _: [labels * 3]),
        lambda labels: into_output(vc.relabel, labels),
        {"fastremap": lambda x: lambda: module("fastremap").renumber(x)[0]}
        | _both(lambda x: lambda: _skimage(x, "segmentation").relabel_sequential(x)[0]),
        np.array_equal,
    ),
    Contest(
        "boundaries",
        _inputs(2, lambda labels, _: [labels]),
        lambda labels: into_output(vc.boundaries, labels),
        _both(lambda x: partial(_skimage(x, "segmentation").find_boundaries, x, mode="inner")),
        np.array_equal,
    ),
    Contest(
        "overlay",
        _inputs(2, lambda labels, image: [np.stack([image.astype(np.uint8)] * 3, -1), labels]),
        lambda photo, labels: into_output(vc.overlay, photo, labels),
        _both(
            lambda x, y: partial(_skimage(x, "segmentation").mark_boundaries, x, y, mode="inner")
        ),
        lambda own, theirs: (abs(own - 255 * theirs) < 1).mean() > 0.8,  # but for the outlines
    ),
    Contest(
        "peaks",
        _inputs(2, lambda _, image: [image[:4096, :4096].astype(np.float32)]),
        lambda image: partial(vc.find_peaks, image, 5),
        _both(lambda x: partial(_skimage(x, "feature").peak_local_max, x, 5, exclude_border=False)),
        _columns_agree(0.05),
    ),
    _skeleton(2),
    _skeleton(3),
]

if __name__ == "__main__":
    main(CONTESTS, __doc__)
