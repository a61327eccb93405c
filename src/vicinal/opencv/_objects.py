"""OpenCV's connected components and its distance transform."""

from __future__ import annotations

from typing import Any

import numpy as np

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import BOOL, F32, F64, I32, Type
from vicinal.opencv._calls import as_image, or_else_opencv, run
from vicinal.opencv._constants import (
    CV_8U,
    CV_16U,
    CV_32F,
    CV_32S,
    DIST_C,
    DIST_L1,
    DIST_L2,
    DIST_MASK_3,
    DIST_MASK_5,
    DIST_MASK_PRECISE,
)

_METRICS: dict[int, Any] = {DIST_L1: "taxicab", DIST_L2: "euclidean", DIST_C: "chessboard"}
_OF_NO_PIXEL = [-1, 2**31 - 1, 0, 0, 0]  # the statistics of a background that is absent


def _mask(image: LazyImage) -> LazyImage:
    if image.ndim != 2:
        raise ValueError(f"the image must have one channel, not the shape {image.shape}")
    return image.astype(BOOL)


def _labels(image: LazyImage, dtype: Type, connectivity: Any) -> Any:
    if connectivity not in (4, 8):
        raise ValueError(f"connectivity must be 4 or 8, not {connectivity}")
    return vc.label(_mask(image), connectivity=connectivity // 4, dtype=dtype)


@or_else_opencv
def connectedComponents(
    image: Any, labels: Any = None, connectivity: int = 8, ltype: int = CV_32S
) -> tuple[int, Any]:
    """The number of labels, with the background's 0 among them, and the labels.

    >>> connectedComponents(np.uint8([[9, 0, 9, 5]]))
    (3, array([[1, 0, 2, 2]], dtype=int32))
    """
    if ltype not in (CV_32S, CV_16U):
        raise ValueError(f"ltype must be CV_32S or CV_16U, not {ltype}")
    labels = run(_labels, image, labels, ltype, connectivity)
    return int(vc.lazy(labels).max()) + 1, labels


@or_else_opencv
def connectedComponentsWithStats(
    image: Any,
    labels: Any = None,
    stats: Any = None,
    centroids: Any = None,
    connectivity: int = 8,
    ltype: int = CV_32S,
) -> tuple[int, Any, Any, Any]:
    """Label an image, and give each label's box and area, by `CC_STAT_*`, and its centroid.

    >>> connectedComponentsWithStats(np.uint8([[0, 1, 1, 0, 1]]))[2][1:]
    array([[1, 0, 2, 1, 2],
           [4, 0, 1, 1, 1]], dtype=int32)
    """
    count, labels = connectedComponents(image, labels, connectivity, ltype)
    table = vc.measure(vc.lazy(as_image(labels, "labels")).astype(I32) + 1, spacing=1)
    rows, (top, left, bottom, right) = table["label"] - 1, (table[f"bbox-{i}"] for i in range(4))
    stats, centroids = _table(stats, (count, 5), I32), _table(centroids, (count, 2), F64)
    stats[0], centroids[0] = _OF_NO_PIXEL, np.nan
    stats[rows] = np.transpose([left, top, right - left, bottom - top, table["area"]])
    centroids[rows] = np.transpose([table["centroid-1"], table["centroid-0"]])
    return count, labels, stats, centroids


def _table(given: Any, shape: tuple[int, int], dtype: Type) -> Any:
    fits = isinstance(given, np.ndarray) and (given.shape, given.dtype) == (shape, dtype)
    return given if fits else np.empty(shape, dtype)


@or_else_opencv
def distanceTransform(
    src: Any, distanceType: int, maskSize: int, dst: Any = None, dstType: int = CV_32F
) -> Any:
    """The distance to the nearest zero, which is exact whatever the `maskSize`.

    >>> distanceTransform(np.uint8([[0, 1, 1, 1]]), DIST_L2, 0)
    array([[0., 1., 2., 3.]], dtype=float32)
    """
    if distanceType not in _METRICS:
        raise ValueError(f"distanceType must be DIST_L1, DIST_L2 or DIST_C, not {distanceType}")
    if maskSize not in (DIST_MASK_3, DIST_MASK_5, DIST_MASK_PRECISE):
        raise ValueError(f"maskSize must be 3, 5 or DIST_MASK_PRECISE, not {maskSize}")
    is_bytes = dstType == CV_8U and distanceType == DIST_L1
    return run(_distances, src, dst, CV_8U if is_bytes else CV_32F, _METRICS[distanceType])


def _distances(image: LazyImage, dtype: Type, metric: Any) -> Any:
    distances = vc.distance_transform(_mask(image), spacing=1, metric=metric, dtype=dtype)
    return np.minimum(distances, np.finfo(F32).max) if dtype == F32 else distances
