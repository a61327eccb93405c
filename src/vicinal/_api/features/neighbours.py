"""The bilateral filter and the majority, which smooth by the neighbours that are alike."""

from __future__ import annotations

import math
from typing import Any, Unpack

from numpy.typing import ArrayLike

from vicinal._api.checks import positive_number
from vicinal._api.filter import Filter, takes_footprint
from vicinal._api.filters.elements import element_of
from vicinal._api.footprints import ellipsoid, whole_if_nearly
from vicinal._api.keywords import (
    Call,
    LengthKeywords,
    RealPerAxis,
    WindowKeywords,
    ascending,
    window_axes,
)
from vicinal._api.variables import (
    Variables,
    by_sample,
    holds_variable,
    known_sigmas,
    lengths_by_sample,
)
from vicinal._compiler.ir import F64
from vicinal._ir.tracing import apply, decide
from vicinal._kernels.numbers import is_float
from vicinal._ops.arithmetic import divide
from vicinal._ops.elementwise import converted
from vicinal._ops.folds import SHARPNESS, Bilateral, Majority
from vicinal._ops.graph import Expr
from vicinal._ops.numbers import smooth_type

MOST_CHANNELS = 16  # OpenCL promises a kernel only 1 KB of arguments
MOST_VOTES = 4096  # cells, every pair of which is compared


def bilateral(
    image: ArrayLike,
    sigma_spatial: RealPerAxis | ArrayLike,
    sigma_range: float | ArrayLike,
    *,
    radius: RealPerAxis | None = None,
    **keywords: Unpack[LengthKeywords],
) -> Any:
    """Smooth an image but keep its edges (Tomasi and Manduchi 1998).

    Each neighbour is weighed by how near it is, and by how alike. `mode` is "reflect" unless given.

    Parameters
    ----------
    image
        The image to smooth. Colours differ by their Euclidean distance along `channel_axis`.
    sigma_spatial
        The width of the Gaussian that weighs distances, in pixels.
    sigma_range
        The width of the Gaussian that weighs differences, in the image's own values.
    radius
        The radius of the window, which is a disk. The default is ⌈3·sigma_spatial⌉.

    Returns
    -------
    image
        The weighted means, in the input's type.

    Examples
    --------
    >>> vc.bilateral(np.uint8([10, 14, 10, 200, 204, 200]), 1, 10)
    array([ 11,  12,  11, 201, 202, 201], dtype=uint8)
    """
    return BILATERAL(image, (sigma_spatial, sigma_range, radius, False), keywords)


@takes_footprint
def majority(image: ArrayLike, footprint: ArrayLike, **keywords: Unpack[WindowKeywords]) -> Any:
    """Take the commonest value under a footprint, which smooths labels or classes.

    `mode` is "reflect" unless given.

    Parameters
    ----------
    image
        An image of integers.
    footprint
        The size of a box, as one number or one for each filter axis, or an array whose non-zero
        cells count, such as `disk(3)`.

    Returns
    -------
    image
        The commonest values, in the input's type. Of several, it is the smallest.

    Examples
    --------
    >>> vc.majority(np.uint8([1, 1, 7, 1, 3, 3]), 3)
    array([1, 1, 1, 1, 3, 3], dtype=uint8)
    """
    return _MAJORITY(image, (footprint,), keywords)


def _default_radius(sigma: float) -> int:
    return math.ceil(whole_if_nearly(min(3 * sigma, 1e9)))


def _bilateral(call: Call, spatial: Any, of_range: Any, radius: Any, is_taxicab: bool) -> Expr:
    known = known_sigmas(spatial, "sigma_spatial", has_radius=radius is not None)
    axes, sigmas = call.lengths(known, "sigma_spatial", window_axes(radius))
    sigmas = tuple(apply(positive_number, sigma, "sigma_spatial") for sigma in sigmas)
    if radius is None:
        cells = ellipsoid([decide(_default_radius, sigma) for sigma in sigmas], "sigma_spatial")
    else:
        cells = ellipsoid(
            [*map(whole_if_nearly, call.lengths(radius, "radius", len(axes))[1])], "radius"
        )
    (element, _), colours = element_of(call, cells, "reflect"), call.colour_axis(axes)
    if colours is not None and (count := call.image.shape[colours]) > MOST_CHANNELS:
        raise ValueError(
            f"a colour may have {MOST_CHANNELS} channels, not {count}: "
            "to smooth each alone, pass axes= in place of channel_axis="
        )
    colours = colours if colours is not None and call.image.shape[colours] > 1 else None
    dtype = call.dtype(smooth_type(call.image.dtype))
    op, order = Bilateral(dtype, element, colours, is_taxicab), ascending(axes)
    if not isinstance(of_range, Expr):
        of_range = apply(positive_number, of_range, "sigma_range")
    if not (holds_variable(spatial) or isinstance(of_range, Expr)):
        return op(call.image, parameters=[of_range, *(sigmas[i] for i in order)])
    whole = (*axes, *([] if colours is None else [colours]))
    each = (
        lengths_by_sample(call, spatial, "sigma_spatial", axes, whole)
        if holds_variable(spatial)
        else sigmas
    )
    like = next(sigma for sigma in (of_range, *each) if isinstance(sigma, Expr))
    tables = [
        by_sample(call, of_range, "sigma_range", whole, like),
        *(by_sample(call, each[i], "sigma_spatial", whole, like) for i in order),
    ]
    return op(call.image, *(divide(SHARPNESS, converted(table, F64)) for table in tables))


def _majority(call: Call, footprint: Any) -> Expr:
    if is_float(call.image.dtype):
        raise TypeError(f"image must be integers or bool, not {call.image.dtype}: use astype")
    element, _ = element_of(call, footprint, "reflect")
    mask = element.footprint.mask
    if (count := math.prod(element.window.shape) if mask is None else mask.sum()) > MOST_VOTES:
        raise ValueError(f"the footprint of majority may have {MOST_VOTES:,} cells, not {count:,}")
    return Majority(call.dtype(call.image.dtype), element)(call.image)


BILATERAL = Filter(
    "bilateral",
    "sigma_spatial",
    _bilateral,
    LengthKeywords,
    parameters=2,
    variables=Variables([0, 1], radius=2),
    in_values=1,
)
_MAJORITY = Filter("majority", "footprint", _majority)
