"""Each drop-in on 2048², beside the library that it stands in for and the nearest native call."""

import functools

import cv2
import libraries
import numpy as np
import scipy.ndimage
from measure import heading, in_turns, line
from rows import random_image

import vicinal as vc
from vicinal import ndimage, opencv

_SHAPE = 2048, 2048
_WEIGHTS, _DISK = np.random.default_rng(0).random((5, 5)) / 13, vc.disk(7)
_CROSS, _MIRROR = vc.diamond(1), {"mode": "mirror"}


def _in_float64(filter, window):
    """As SciPy sums: in float64, and through the image's type between axes."""

    def call(x):
        image = vc.lazy(x)
        for axes in [(0, 1)] if np.ndim(window) else [0, 1]:
            image = filter(image, window, axes=axes, dtype=np.float64).astype(x.dtype)
        return image.compute()

    return call


def _mean_by_axis(x):
    if x.dtype.kind == "f":
        return _in_float64(vc.box_mean, 15)(x)
    along = functools.partial(vc.box_mean, size=15, rounding="trunc")
    return along(along(vc.lazy(x), axes=0), axes=1).compute()


_BOTH = np.uint8, np.float32
_SCIPY = [
    ("gaussian_filter", (2,), _BOTH, _in_float64(vc.gaussian, 2)),
    ("correlate", (_WEIGHTS,), _BOTH, _in_float64(vc.correlate, _WEIGHTS)),
    ("uniform_filter", (15,), _BOTH, _mean_by_axis),
    ("sobel", (), _BOTH, None),
    ("minimum_filter", (3,), _BOTH, lambda x: vc.erode(x, 3, mode="reflect")),
    ("grey_opening", (None, _DISK), _BOTH, lambda x: vc.opening(x, _DISK, mode="reflect")),
    ("median_filter", (5,), _BOTH, lambda x: vc.median(x, 5)),
    ("binary_erosion", (), [bool], lambda x: vc.erode(x, _CROSS, mode="constant")),
    ("binary_dilation", (_DISK,), [bool], lambda x: vc.dilate(x, _DISK)),
    ("binary_erosion", (None, 50), [bool], None),
    ("binary_fill_holes", (), [bool], None),
]
_OPENCV = [
    ("filter2D", (-1, _WEIGHTS), _BOTH, lambda x: vc.correlate(x, _WEIGHTS, **_MIRROR)),
    ("GaussianBlur", ((17, 17), 2), _BOTH, lambda x: vc.gaussian(x, 2, **_MIRROR)),
    ("GaussianBlur", ((3, 3), 0), _BOTH, lambda x: vc.separable(x, [0.25, 0.5, 0.25], **_MIRROR)),
    ("GaussianBlur", ((5, 5), 1), _BOTH, lambda x: vc.gaussian(x, 1, truncate=2, **_MIRROR)),
    ("blur", ((15, 15),), _BOTH, lambda x: vc.box_mean(x, 15, **_MIRROR)),
    ("sqrBoxFilter", (-1, (15, 15)), _BOTH, None),
    ("medianBlur", (3,), _BOTH, lambda x: vc.median(x, 3, mode="nearest")),
    ("Sobel", (cv2.CV_32F, 1, 0), _BOTH, lambda x: vc.sobel(x, 1, **_MIRROR)),
    ("Laplacian", (cv2.CV_32F,), _BOTH, lambda x: vc.laplacian(x, **_MIRROR)),
    ("integral", (), _BOTH, lambda x: vc.integral(x, pad=True)),
    ("erode", (None,), _BOTH, lambda x: vc.erode(x, 3)),
    (
        "morphologyEx",
        (cv2.MORPH_TOPHAT, _DISK.view(np.uint8)),
        _BOTH,
        lambda x: vc.white_tophat(x, _DISK),
    ),
]


def _image(dtype):
    if dtype is not bool:
        return random_image(_SHAPE, dtype)
    return vc.gaussian(random_image(_SHAPE, np.float32), 12) > 0.5  # blobs


def _table(title, ours, theirs, rows):
    heading([title, "Type"], ["Theirs, ms", "Drop-in, ms", "Native, ms", "Speed-up", "Over native"])
    for name, arguments, types, native in rows:
        for image in map(_image, types):
            own, peer = (
                functools.partial(getattr(m, name), image, *arguments) for m in (ours, theirs)
            )
            slack = 0 if theirs is scipy.ndimage else 3 if image.dtype == np.uint8 else 1e-4
            np.testing.assert_allclose(own(), peer(), rtol=1e-6, atol=slack)
            calls = [peer, own, *([functools.partial(native, image)] if native else [])]
            calls[-1]()
            other, time, least = [*in_turns(libraries.Library(), calls), None][:3]
            shown = ("×".join(map(str, a.shape)) if hasattr(a, "shape") else a for a in arguments)
            label = f"`{name}({', '.join(map(str, shown))})`"
            line(label, image.dtype.name, other, time, least, other / time, least and time / least)
    print()


if __name__ == "__main__":
    _table("SciPy", ndimage, scipy.ndimage, _SCIPY)
    _table("OpenCV", opencv, cv2, _OPENCV)
