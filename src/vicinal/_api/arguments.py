"""Tells a call's arrays from its other arguments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from vicinal._api.lazy import is_deferred
from vicinal._api.missing import is_masked_array
from vicinal._interop.arrays import as_numpy, is_compiling, is_plain
from vicinal._io.xarrays import is_data_array
from vicinal._ir.types import pixel_type


def is_foreign(array: Any) -> bool:
    """Whether an array goes through `numpy.asarray`, which drops any missing pixels it knows of."""
    is_own = is_deferred(array) or is_masked_array(array) or is_data_array(array)
    return is_plain(array) and not is_own


def as_image(given: Any, name: str) -> Any:
    """A list and its like as a NumPy array, and any other kind of array as it is."""
    image = as_numpy(given, name) if not is_compiling() and is_foreign(given) else given
    if not image.shape:
        pixel_type(image.dtype, name)  # a path, say
        raise ValueError(f"{name} must have at least one axis")
    return image


def plain(numbers: Any) -> Any:
    """An array of numbers, such as a spacing, which `jit` would take for an image."""
    return numbers.tolist() if isinstance(numbers, np.ndarray) and numbers.ndim < 2 else numbers


def prepare(keywords: dict[str, Any]) -> None:
    """Have `jit` take `mask` for an image, and arrays of axes or steps for plain numbers."""
    if (mask := keywords.get("mask")) is not None and is_foreign(mask):
        keywords["mask"] = np.atleast_1d(as_numpy(mask, "mask"))
    for name in keywords.keys() & {"axes", "spacing"}:
        keywords[name] = plain(keywords[name])


def typed_as(out: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keyword `dtype` that an `out` sets."""
    if not hasattr(out, "dtype"):
        return {}
    dtype, asked = pixel_type(out.dtype, "out"), keywords.get("dtype")
    if asked is not None and (asked := pixel_type(asked, "dtype")) != dtype:
        raise ValueError(f"dtype is {asked}, but out is {dtype}: leave dtype out")
    return {"dtype": dtype}
