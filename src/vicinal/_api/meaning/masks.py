"""Tells a mask that is stored as integers, such as one of 0 and 255, from an image of one label.

An 8-bit image is a mask if it has one value besides 0. A wider one is a mask if that value is also
the largest of its type.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from vicinal._compiler.ir import Type
from vicinal._ir.regions import Axes
from vicinal._kernels.numbers import bounds
from vicinal._ops.arithmetic import applied
from vicinal._ops.elementwise import both, converted
from vicinal._ops.graph import Expr, Masked
from vicinal._ops.statistics import ends

_SAMPLES = 61, 4093  # primes, so that they do not all lie in a few columns


def are_of_a_mask(least: Any, most: Any, dtype: Type) -> bool:
    """Whether an image is a mask, by the least and the greatest of its values that are not 0."""
    return bool(least == most and (dtype.itemsize == 1 or most == bounds(dtype)[1]))


def is_mask(image: Masked, axes: Axes) -> Expr:
    """Return `are_of_a_mask` for each image of a batch, at all of its pixels."""
    pixels, is_set = image.pixels, converted(image.pixels, np.dtype(bool))
    least, most = ends(Masked(pixels, both(image.valid, is_set)), axes)
    return applied("equal", least, most if pixels.dtype.itemsize == 1 else bounds(pixels.dtype)[1])


def shows_labels(image: Any, keywords: Mapping[str, Any]) -> bool:
    """Whether a glance at a NumPy array proves that it is no mask, which saves a pass over it."""
    if image.__class__ is not np.ndarray or image.dtype.kind not in "iu":
        return False
    if not keywords.keys().isdisjoint(("axes", "channel_axis", "mask", "nodata")):
        return False
    for count in _SAMPLES:
        some = {*image.flat[:: image.size // count | 1].tolist()} - {0}
        if some and not are_of_a_mask(min(some), max(some), image.dtype):
            return True
    return False
