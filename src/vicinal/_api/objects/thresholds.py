"""Thresholds that an image's own values suggest."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any, Unpack

from numpy.typing import ArrayLike

from vicinal._api.checks import whole_number
from vicinal._api.joining import stack
from vicinal._api.keywords import InputKeywords
from vicinal._api.lazy import LazyImage, as_lazy
from vicinal._api.objects.call import ObjectCall, ObjectFunction
from vicinal._compiler.ir import F32, F64
from vicinal._io.xarrays import is_data_array
from vicinal._kernels.numbers import is_float, is_half
from vicinal._kernels.statistics.classes import MOST_CLASSES
from vicinal._kernels.statistics.li import LiThreshold
from vicinal._kernels.statistics.thresholds import Threshold
from vicinal._ops.channels import channels_of
from vicinal._ops.global_op import over_images
from vicinal._ops.statistics import pixels_of


def threshold_otsu(image: ArrayLike, **keywords: Unpack[InputKeywords]) -> Any:
    """Find the threshold that leaves the least variance within two classes (Otsu 1979).

    Parameters
    ----------
    image
        A grey image. Missing pixels, NaN and infinities are left out.

    Returns
    -------
    threshold
        scikit-image's value, so the foreground is `image > threshold`. A batch has one for each
        image, shaped to broadcast. A lazy image gives a lazy threshold.

    Examples
    --------
    >>> vc.threshold_otsu(np.uint8([10, 12, 11, 90, 95]))
    np.uint8(12)
    """
    return _FUNCTIONS["otsu"](image, (), keywords)


def threshold_li(image: ArrayLike, **keywords: Unpack[InputKeywords]) -> Any:
    """Find the threshold of least cross entropy (Li and Tam 1998).

    This method suits a faint foreground whose brightness varies.

    Parameters
    ----------
    image
        A grey image. Missing pixels, NaN and infinities are left out.

    Returns
    -------
    threshold
        scikit-image's value, so the foreground is `image > threshold`. A batch has one for each
        image, shaped to broadcast. A lazy image gives a lazy threshold.

    Examples
    --------
    >>> vc.threshold_li(np.uint8([10, 12, 11, 90, 95])).round(2)
    np.float64(28.47)
    """
    return _FUNCTIONS["li"](image, (), keywords)


def threshold_yen(image: ArrayLike, **keywords: Unpack[InputKeywords]) -> Any:
    """Find the threshold of greatest correlation within two classes (Yen et al. 1995).

    Parameters
    ----------
    image
        A grey image. Missing pixels, NaN and infinities are left out.

    Returns
    -------
    threshold
        scikit-image's value, so the foreground is `image > threshold`. A batch has one for each
        image, shaped to broadcast. A lazy image gives a lazy threshold.

    Examples
    --------
    >>> vc.threshold_yen(np.uint8([10, 10, 10, 11, 11, 11, 90, 93, 95]))
    np.uint8(11)
    """
    return _FUNCTIONS["yen"](image, (), keywords)


def threshold_triangle(image: ArrayLike, **keywords: Unpack[InputKeywords]) -> Any:
    """Find the threshold at the foot of the histogram's peak (Zack et al. 1977).

    This method suits objects that cover little of the image.

    Parameters
    ----------
    image
        A grey image. Missing pixels, NaN and infinities are left out.

    Returns
    -------
    threshold
        scikit-image's value, so the foreground is `image > threshold`. A batch has one for each
        image, shaped to broadcast. A lazy image gives a lazy threshold.

    Examples
    --------
    >>> vc.threshold_triangle(np.uint8([10, 10, 10, 11, 11, 90]))
    np.uint8(12)
    """
    return _FUNCTIONS["triangle"](image, (), keywords)


def threshold_multiotsu(
    image: ArrayLike, classes: int = 3, **keywords: Unpack[InputKeywords]
) -> Any:
    """Find the thresholds that leave the least variance within several classes.

    Parameters
    ----------
    image
        Integers have a bin for each value, and floats have 256 over their range.
    classes
        The number of classes, from 2 to 8.

    Returns
    -------
    array
        The `classes` − 1 thresholds ascend along its first axis, and each is as `threshold_otsu`
        gives one. If the image has fewer values than classes, the last thresholds are equal.

    Examples
    --------
    >>> vc.threshold_multiotsu(np.uint8([10, 12, 11, 90, 95, 200, 210]))
    array([12, 95], dtype=uint8)
    """
    if not 2 <= whole_number(classes, "classes") <= MOST_CLASSES:
        raise ValueError(f"classes must be from 2 to {MOST_CLASSES}, not {classes}")
    if is_data_array(image):  # its dimensions have no name for the classes
        return _MULTIOTSU(as_lazy(image), (classes,), keywords).compute()
    return _MULTIOTSU(image, (classes,), keywords)


def _multiotsu(call: ObjectCall, classes: int) -> LazyImage:
    return stack([*_thresholds("multiotsu", call, classes)])


def _threshold(method: Any, call: ObjectCall) -> LazyImage:
    return next(_thresholds(method, call, 2))


def _thresholds(method: Any, call: ObjectCall, classes: int) -> Iterator[LazyImage]:
    type, pixels = call.image.dtype, pixels_of(call.masked, "finite numbers")
    result = F32 if is_half(type) else F64 if method == "li" and not is_float(type) else type
    if not call.image.size:
        empty = call.image[
            tuple(slice(1 if axis in call.axes else None) for axis in range(call.image.ndim))
        ]
        yield from [call.numbers(empty._expr).astype(result)] * (classes - 1)
        return
    algorithm = (
        LiThreshold(result, pixels)
        if method == "li"
        else Threshold(result, pixels, method, classes)
    )
    found = over_images(algorithm, call.axes, *call.masked[:2])
    yield from (
        call.for_each_image(call.numbers(each)) for each in channels_of(found, call.axes[-1])
    )


_FUNCTIONS = {
    method: ObjectFunction(
        f"threshold_{method}", functools.partial(_threshold, method), InputKeywords
    )
    for method in ("otsu", "li", "yen", "triangle")
}
_MULTIOTSU = ObjectFunction("threshold_multiotsu", _multiotsu, InputKeywords)
