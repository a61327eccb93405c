"""Sums and means over a box."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal, Unpack

from numpy.typing import ArrayLike

from vicinal._api.filter import Filter
from vicinal._api.keywords import Call, Mode, PerAxis, WindowKeywords
from vicinal._compiler.ir import F32
from vicinal._ir.regions import Window
from vicinal._kernels.numbers import is_float, is_half
from vicinal._ops.boxes import BoxMean, BoxSum
from vicinal._ops.graph import Expr
from vicinal._ops.numbers import Cval, smooth_type
from vicinal._ops.sums import natural_sum_type


def box_sum(image: ArrayLike, size: PerAxis, **keywords: Unpack[WindowKeywords]) -> Any:
    """The sum over a box, which costs little more when it is large.

    Integers and bool sum exactly: into 32 bits if those cannot overflow, else into 64. A 16-bit
    float sums into float32. Takes the shared keywords; `mode` is "reflect" unless given.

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
    """The sum over a box, divided once.

    An integer result is exact: rounded to nearest with ties to even, or toward zero with
    `rounding="trunc"`. Takes the shared keywords; `mode` is "reflect" unless given, and "ignore"
    divides by the pixels inside the image.

    >>> vc.box_mean(np.int32([-7, 0, 9]), 2, anchor=0, mode="constant", rounding="trunc")
    array([-3,  4,  4], dtype=int32)
    """
    return _MEAN(image, (size, rounding), keywords)


def box_of(call: Call, size: Any, default: Mode = "reflect") -> tuple[Window, Cval, bool]:
    """The fields of a `BoxOp`, after its type."""
    mode, cval = call.mode(default), call.cval
    window = call.window(*call.size(size, "size"), mode)
    nothing = -0.0 if is_float(call.image.dtype) else 0
    return window, Cval(cval if mode == "constant" else nothing), mode == "ignore"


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


_SUM, _MEAN = Filter("box_sum", "size", _sum), Filter("box_mean", "size", _mean)
