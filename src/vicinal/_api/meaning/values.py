"""Refuses calls whose numbers would be wrong: on packed counts, on colours, or across grids."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from vicinal._io import gdal
from vicinal._io.advice import AdviceError, Fix
from vicinal._io.metadata import Metadata, Place
from vicinal._ops.arithmetic import COMPARISONS

_CHOICES = *COMPARISONS, "minimum", "maximum", "fmin", "fmax", "where", "clip"
_PLACED_WITHIN = 0.01  # of a pixel


def check_unpacked(metadata: Metadata | None, what: str) -> None:
    """Refuse work on scaled values until someone has said whether it is to be on the counts."""
    if metadata and metadata.is_packed:
        raise AdviceError(
            f"the image stores counts, which have a scale or an offset, so {what} could mean two "
            "things. On opening it",
            Fix.keyword("mask_and_scale", True, "for physical values"),
            Fix.keyword("mask_and_scale", False, "for the counts"),
        )


def check_same_scale(images: Sequence[Metadata | None], what: str) -> None:
    """Refuse to set packed values against anything but values that are packed alike.

    A negative scale turns their order round, so that even this would mislead.
    """
    packed = next((each for each in images if each and each.is_packed), None)
    if packed is None:
        return
    scales = {each and tuple((b.scale, b.offset) for b in each.bands) for each in images}
    if len(scales) > 1 or min(band.scale for band in packed.bands) <= 0:
        check_unpacked(packed, what)


def check_arithmetic(name: str, operands: Sequence[Metadata | None]) -> None:
    """Check an operation. An operand that is a number or a plain array has no metadata."""
    check_same_grid(operands)
    if name == "where":
        check_unpacked(operands[0], name)
    if name in _CHOICES:
        check_same_scale(operands[name == "where" :], "a comparison")
    elif name not in ("astype", "positive", "isnan", "isfinite", "isinf"):
        for each in operands:
            check_unpacked(each, "arithmetic")


def check_one_channel(
    metadata: Metadata | None, shape: Sequence[int], taken: Sequence[int | None], name: str
) -> None:
    """Refuse a picture in colour for a mask or labels, unless the caller has `taken` that axis."""
    axis = metadata.roles.find("S") if metadata else -1
    if not metadata or axis < 0 or axis in taken or metadata.axes[axis].is_guessed:
        return
    colours = [band.colour for band in metadata.bands]
    is_rgb = colours[:3] == ["red", "green", "blue"] or (metadata.is_rgb and shape[axis] in (3, 4))
    if is_rgb or metadata.alpha_axis is not None:
        raise AdviceError(
            f"{name} takes a mask or labels, but the image has "
            + ("red, green and blue" if is_rgb else "an alpha beside its values"),
            Fix("pick one channel, as in image.sel(s=0)", "pick one channel, as with --sel s=0"),
        )


def check_not_labels(metadata: Metadata | None, name: str, instead: str) -> None:
    """Refuse labels for a function that would take their numbers for heights."""
    if metadata and metadata.is_labels:
        raise AdviceError(
            f"{name} would take the numbers of labels for grey levels",
            Fix(f"call vicinal.{instead}", f"use the step {instead}"),
        )


def check_same_grid(images: Sequence[Metadata | None]) -> None:
    """Refuse rasters from different files, unless their pixels lie at the same places."""
    placed = [each for each in images if each and (each.is_on_ground or each.affine)]
    for first, other in itertools.pairwise(placed):
        if other.source != first.source and (what := _difference(first, other)):
            raise AdviceError(
                f"the images lie on different grids, since their {what} differ",
                Fix(
                    "use vicinal.resample_like(second, first), "
                    "or vicinal.lazy(second, like=first) if they do match",
                    "resample one onto the other",
                ),
            )


def _difference(first: Metadata, second: Metadata) -> str | None:
    if first.affine or second.affine:
        own = [each.affine.of_pixels(each.axes).matrix for each in (first, second) if each.affine]
        size = np.linalg.norm(own[0][:3, :3], axis=0).min()
        return (
            None
            if np.allclose(own[0], own[-1], 0, size * np.array([1e-4] * 3 + [_PLACED_WITHIN]))
            else "affines"
        )
    a, b = gdal.moved_place(first), gdal.moved_place(second)
    if not (a and b):  # without GDAL, there are only the tags
        same_tags = first.geo.keys() == second.geo.keys() and all(
            np.array_equal(value, second.geo[code]) for code, value in first.geo.items()
        )
        moves = ([(axis.start, axis.step) for axis in map(m.axis, "YX")] for m in (first, second))
        return None if same_tags and next(moves) == next(moves) else "GeoTIFF tags"
    if a.crs and b.crs and not gdal.is_same_crs(a.crs, b.crs):
        return "coordinate systems"
    return None if _is_same_place(a, b) else "corners or pixel sizes"


def _is_same_place(first: Place, second: Place) -> bool:
    a: Any = first.transform
    b: Any = second.transform
    if not (a and b):
        return first[1:] == second[1:]
    size = min(math.hypot(a[0], a[3]), math.hypot(a[1], a[4]))
    return bool(np.allclose(a, b, 0, size * np.array([1e-6, 1e-6, _PLACED_WITHIN] * 2)))
