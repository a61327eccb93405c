"""OpenCV's filters and components, run by Vicinal on any array that that takes. It needs no OpenCV.

>>> from vicinal import opencv as cv
>>> cv.Sobel(np.uint8([[9, 5, 0]]), cv.CV_16S, 1, 0)
array([[  0, -36,   0]], dtype=int16)
"""

import contextlib
import importlib
from typing import Any

from vicinal.opencv._calls import error
from vicinal.opencv._constants import (
    ALGO_HINT_ACCURATE,
    ALGO_HINT_APPROX,
    ALGO_HINT_DEFAULT,
    BORDER_CONSTANT,
    BORDER_DEFAULT,
    BORDER_ISOLATED,
    BORDER_REFLECT,
    BORDER_REFLECT101,
    BORDER_REFLECT_101,
    BORDER_REPLICATE,
    BORDER_WRAP,
    CC_STAT_AREA,
    CC_STAT_HEIGHT,
    CC_STAT_LEFT,
    CC_STAT_MAX,
    CC_STAT_TOP,
    CC_STAT_WIDTH,
    CV_8S,
    CV_8U,
    CV_16F,
    CV_16S,
    CV_16U,
    CV_32F,
    CV_32S,
    CV_64F,
    DIST_C,
    DIST_L1,
    DIST_L2,
    DIST_MASK_3,
    DIST_MASK_5,
    DIST_MASK_PRECISE,
    FILTER_SCHARR,
    MORPH_BLACKHAT,
    MORPH_CLOSE,
    MORPH_CROSS,
    MORPH_DIAMOND,
    MORPH_DILATE,
    MORPH_ELLIPSE,
    MORPH_ERODE,
    MORPH_GRADIENT,
    MORPH_HITMISS,
    MORPH_OPEN,
    MORPH_RECT,
    MORPH_TOPHAT,
    THRESH_BINARY,
    THRESH_BINARY_INV,
    THRESH_DRYRUN,
    THRESH_MASK,
    THRESH_OTSU,
    THRESH_TOZERO,
    THRESH_TOZERO_INV,
    THRESH_TRIANGLE,
    THRESH_TRUNC,
)
from vicinal.opencv._edges import Canny, bilateralFilter
from vicinal.opencv._linear import GaussianBlur, Laplacian, Scharr, Sobel, filter2D, sepFilter2D
from vicinal.opencv._morphology import dilate, erode, medianBlur, morphologyEx
from vicinal.opencv._objects import (
    connectedComponents,
    connectedComponentsWithStats,
    distanceTransform,
)
from vicinal.opencv._shapes import getGaussianKernel, getStructuringElement
from vicinal.opencv._sums import blur, boxFilter, integral, integral2, sqrBoxFilter
from vicinal.opencv._thresholds import threshold

__all__ = [
    "ALGO_HINT_ACCURATE",
    "ALGO_HINT_APPROX",
    "ALGO_HINT_DEFAULT",
    "BORDER_CONSTANT",
    "BORDER_DEFAULT",
    "BORDER_ISOLATED",
    "BORDER_REFLECT",
    "BORDER_REFLECT101",
    "BORDER_REFLECT_101",
    "BORDER_REPLICATE",
    "BORDER_WRAP",
    "CC_STAT_AREA",
    "CC_STAT_HEIGHT",
    "CC_STAT_LEFT",
    "CC_STAT_MAX",
    "CC_STAT_TOP",
    "CC_STAT_WIDTH",
    "CV_8S",
    "CV_8U",
    "CV_16F",
    "CV_16S",
    "CV_16U",
    "CV_32F",
    "CV_32S",
    "CV_64F",
    "DIST_C",
    "DIST_L1",
    "DIST_L2",
    "DIST_MASK_3",
    "DIST_MASK_5",
    "DIST_MASK_PRECISE",
    "FILTER_SCHARR",
    "MORPH_BLACKHAT",
    "MORPH_CLOSE",
    "MORPH_CROSS",
    "MORPH_DIAMOND",
    "MORPH_DILATE",
    "MORPH_ELLIPSE",
    "MORPH_ERODE",
    "MORPH_GRADIENT",
    "MORPH_HITMISS",
    "MORPH_OPEN",
    "MORPH_RECT",
    "MORPH_TOPHAT",
    "THRESH_BINARY",
    "THRESH_BINARY_INV",
    "THRESH_DRYRUN",
    "THRESH_MASK",
    "THRESH_OTSU",
    "THRESH_TOZERO",
    "THRESH_TOZERO_INV",
    "THRESH_TRIANGLE",
    "THRESH_TRUNC",
    "Canny",
    "GaussianBlur",
    "Laplacian",
    "Scharr",
    "Sobel",
    "bilateralFilter",
    "blur",
    "boxFilter",
    "connectedComponents",
    "connectedComponentsWithStats",
    "dilate",
    "distanceTransform",
    "erode",
    "error",
    "filter2D",
    "getGaussianKernel",
    "getStructuringElement",
    "integral",
    "integral2",
    "medianBlur",
    "morphologyEx",
    "sepFilter2D",
    "sqrBoxFilter",
    "threshold",
]


def __getattr__(name: str) -> Any:
    """The rest of OpenCV, such as `imread`, where that is installed."""
    if not name.startswith("_") or name == "__version__":
        with contextlib.suppress(ImportError):
            return getattr(importlib.import_module("cv2"), name)
    raise AttributeError(
        f"vicinal.opencv has no {name!r}: install OpenCV for the rest of its names"
    )
