"""How much the pixels in a box vary, and the threshold that follows from that."""

from __future__ import annotations

import functools
from typing import Any, Literal, Unpack

from numpy.typing import ArrayLike

from vicinal._api.checks import real_number
from vicinal._api.filter import Filter
from vicinal._api.filters.boxes import box_of, cells_of
from vicinal._api.keywords import Call, Mode, PerAxis, WindowKeywords
from vicinal._compiler.ir import Type
from vicinal._interop.arrays import as_numpy
from vicinal._ir.tracing import apply
from vicinal._kernels.numbers import bounds
from vicinal._ops.graph import Expr
from vicinal._ops.numbers import fractional_type
from vicinal._ops.variance import LocalStatistic


def local_variance(
    image: ArrayLike, size: PerAxis | ArrayLike, **keywords: Unpack[WindowKeywords]
) -> Any:
    """Find the variance over a box or a footprint, divided by the number of pixels.

    `mode` is "reflect" unless given, and "ignore" counts only the pixels inside the image.

    Parameters
    ----------
    image
        The image to filter.
    size
        The side of the box: one number, or one for each filter axis. It may also be a footprint,
        such as a disk.

    Returns
    -------
    image
        Floats, which are never negative, and are zero on a flat window. A large offset in the image
        costs no accuracy.

    Examples
    --------
    >>> vc.local_variance(np.float32([0, 0, 3, 3]) + 1e7, 3)
    array([0., 2., 2., 0.], dtype=float32)
    """
    return _VARIANCE(image, (size,), keywords)


def local_std(
    image: ArrayLike, size: PerAxis | ArrayLike, **keywords: Unpack[WindowKeywords]
) -> Any:
    """Find the standard deviation over a box or a footprint.

    `mode` is "reflect" unless given.

    Parameters
    ----------
    image
        The image to filter.
    size
        The side of the box: one number, or one for each filter axis. It may also be a footprint,
        such as a disk.

    Returns
    -------
    image
        The square root of `local_variance`, as floats.

    Examples
    --------
    >>> vc.local_std(np.uint8([1, 1, 7, 7]), 2)
    array([0., 0., 3., 0.], dtype=float32)
    """
    return _STD(image, (size,), keywords)


def sauvola(
    image: ArrayLike,
    size: PerAxis,
    *,
    k: float = 0.2,
    r: float | None = None,
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """Find Sauvola's local threshold, which parts the ink on a page from the paper.

    The threshold is mean·(1 + k·(std/r − 1)). As in scikit-image, `mode` is "mirror" unless given.

    Parameters
    ----------
    image
        A grey page.
    size
        The side of the box: one number, or one for each filter axis.
    k
        How far below the mean the threshold lies where the page is flat.
    r
        The greatest standard deviation. By default it is half an integer type's range, or 1 for
        floats.

    Returns
    -------
    image
        A threshold for each pixel, as floats. Ink is where the image is below it.

    Examples
    --------
    >>> page = np.uint8([200, 190, 60, 120, 110])
    >>> page < vc.sauvola(page, 3)
    array([False, False,  True, False, False])
    """
    return _SAUVOLA(image, (k, r, size), keywords)


def _statistic(
    call: Call,
    size: Any,
    *settings: float,
    kind: Literal["variance", "std", "sauvola"],
    mode: Mode = "reflect",
) -> Expr:
    is_size = kind == "sauvola" or _is_size(size)
    box, cells = (box_of(call, size, mode), None) if is_size else cells_of(call, size)
    dtype = call.dtype(fractional_type(call.image.dtype))
    return LocalStatistic(dtype, *box, kind, cells=cells)(call.image, parameters=settings)


def _is_size(given: Any) -> bool:
    """Whether a window is given as a size. A footprint along one axis has to be of bools."""
    cells = as_numpy(given, "size")
    return cells.ndim == 0 or (cells.ndim == 1 and cells.dtype != bool)


def _range(r: Any, type: Type) -> float:
    if r is None:
        least, most = bounds(type) if type.kind in "iu" else (-1, 1)
        r = (most - least) / 2
    if (number := real_number(r, "r")) <= 0:
        raise ValueError(f"r must be above 0, not {number}")
    return number


def _sauvola(call: Call, k: Any, r: Any, size: Any) -> Expr:
    settings = apply(real_number, k, "k"), apply(_range, r, call.image.dtype)
    return _statistic(call, size, *settings, kind="sauvola", mode="mirror")


_VARIANCE = Filter("local_variance", "size", functools.partial(_statistic, kind="variance"))
_STD = Filter("local_std", "size", functools.partial(_statistic, kind="std"))
_SAUVOLA = Filter("sauvola", "k", _sauvola, parameters=2)
