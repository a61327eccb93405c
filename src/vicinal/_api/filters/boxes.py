"""Sums and means over a box, and means over a footprint."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal, Unpack

from numpy.typing import ArrayLike

from vicinal._api.filter import Filter, takes_footprint
from vicinal._api.filters.elements import element_of
from vicinal._api.keywords import Call, Mode, PerAxis, WindowKeywords
from vicinal._compiler.ir import F32
from vicinal._ir.regions import Window
from vicinal._kernels.numbers import is_float, is_half
from vicinal._kernels.reduction.recipes import Footprint
from vicinal._ops.boxes import BoxMean, BoxSum
from vicinal._ops.graph import Expr
from vicinal._ops.numbers import Cval, smooth_type
from vicinal._ops.sums import natural_sum_type


def box_sum(image: ArrayLike, size: PerAxis, **keywords: Unpack[WindowKeywords]) -> Any:
    """Add up the pixels in a box. A large box costs little more than a small one.

    `mode` is "reflect" unless given.

    Parameters
    ----------
    image
        The image to filter.
    size
        The side of the box: one number, or one for each filter axis.

    Returns
    -------
    image
        The sums. Integers and masks sum exactly, into 32 bits if those cannot overflow, and else
        into 64. A 16-bit float sums into float32.

    Examples
    --------
    >>> vc.box_sum(np.uint8([200, 100, 50]), 3, mode="constant")
    array([300, 350, 150], dtype=uint32)
    """
    return _SUM(image, (size,), keywords)


def box_mean(
    image: ArrayLike,
    size: PerAxis,
    *,
    rounding: Literal["nearest", "trunc"] = "nearest",
    **keywords: Unpack[WindowKeywords],
) -> Any:
    """Average over a box. A large box costs little more than a small one.

    `mode` is "reflect" unless given, and "ignore" divides by the pixels inside the image.

    Parameters
    ----------
    image
        The image to smooth.
    size
        The side of the box: one number, or one for each filter axis.
    rounding
        How an integer result is rounded: "nearest", with ties to even, or "trunc" for toward zero.

    Returns
    -------
    image
        The means, in the input's type. Integers are exact, and a mask gives float32.

    Examples
    --------
    >>> vc.box_mean(np.int32([-7, 0, 9]), 2, anchor=0, mode="constant", rounding="trunc")
    array([-3,  4,  4], dtype=int32)
    """
    return _MEAN(image, (size, rounding), keywords)


@takes_footprint
def local_mean(image: ArrayLike, footprint: Any, **keywords: Unpack[WindowKeywords]) -> Any:
    """Average over any footprint, such as a disk.

    Parameters
    ----------
    image
        The image to smooth.
    footprint
        An array whose non-zero cells count, or the size of a box.

    Returns
    -------
    image
        It has the type that `box_mean` gives, and integers are as exact. `mode` is "reflect"
        unless given, and "ignore" divides by the cells inside the image.

    Examples
    --------
    >>> vc.local_mean(np.float32([0, 2, 4, 8]), [True, False, True])
    array([1., 2., 5., 6.], dtype=float32)
    """
    return _LOCAL_MEAN(image, (footprint,), keywords)


def _border(call: Call, default: Mode) -> tuple[Cval, bool]:
    mode, cval = call.mode(default), call.cval
    nothing = -0.0 if is_float(call.image.dtype) else 0
    return Cval(cval if mode == "constant" else nothing), mode == "ignore"


def box_of(call: Call, size: Any, default: Mode = "reflect") -> tuple[Window, Cval, bool]:
    """Return the fields of a `BoxOp`, after its type."""
    return call.window(*call.size(size, "size"), call.mode(default)), *_border(call, default)


def cells_of(call: Call, given: Any) -> tuple[tuple[Window, Cval, bool], Footprint | None]:
    """Return the fields of a `BoxOp` over a footprint, and its cells unless they fill a box."""
    window, cells, _ = element_of(call, given, "reflect")[0]
    return (window, *_border(call, "reflect")), None if cells.mask is None else cells


def _sum(call: Call, size: Any) -> Expr:
    image, source = call.image, call.image.dtype
    total = BoxSum(F32 if is_half(source) else source, *box_of(call, size))
    natural = (
        total.dtype if is_float(source) else natural_sum_type(source, total.count(image.shape))
    )
    return replace(total, dtype=call.dtype(natural))(image)


def _mean(call: Call, size: Any, rounding: Any) -> Expr:
    if not isinstance(rounding, str) or rounding not in ("nearest", "trunc"):
        raise ValueError(f'rounding must be "nearest" or "trunc", not {rounding!r}')
    box, dtype = box_of(call, size), call.dtype(smooth_type(call.image.dtype))
    return BoxMean(dtype, *box, truncate=rounding == "trunc")(call.image)


def _local_mean(call: Call, footprint: Any) -> Expr:
    (box, cells), dtype = cells_of(call, footprint), call.dtype(smooth_type(call.image.dtype))
    return BoxMean(dtype, *box, truncate=False, cells=cells)(call.image)


_LOCAL_MEAN = Filter("local_mean", "footprint", _local_mean)
_SUM, _MEAN = Filter("box_sum", "size", _sum), Filter("box_mean", "size", _mean)
