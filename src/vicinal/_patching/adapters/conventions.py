"""What the adapters share: how to decline a call, and scikit-image's types and scales."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

import vicinal as vc

Array: TypeAlias = NDArray[Any]

_MOST_VALUES = 1 << 24


class DeclinedError(Exception):
    """The original has to take a call. The message is for the profile."""


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise DeclinedError(otherwise)


def require_none(**arguments: Any) -> None:
    for name, value in arguments.items():
        require(value is None, f"it has {name}")


def space_of(image: Array) -> tuple[int, ...]:
    """Return the axes of a plane or a volume. scikit-image has special cases for thin ones."""
    require(image.ndim in (2, 3) and min(image.shape) > 2, "its image is no plane or volume")
    return (*range(image.ndim),)


def float_type(image: Array) -> np.dtype[Any]:
    return np.dtype(np.float32 if image.dtype == np.float32 else np.float64)


def as_float(image: Array, *, preserve_range: bool = False) -> Any:
    """Return a lazy image with the values of `img_as_float`."""
    require(preserve_range or image.dtype.kind != "i", "its image is of signed integers")
    floats = vc.lazy(image).astype(float_type(image))
    is_scaled = image.dtype.kind == "u" and not preserve_range
    return floats * (1.0 / np.iinfo(image.dtype).max) if is_scaled else floats


def as_labels(image: Array) -> Array:
    """Return labels in a type that Vicinal never takes for a mask."""
    require(image.dtype.kind in "iu", "its labels are not integers")
    return image.astype(np.int32) if image.dtype.itemsize < 4 else image


def connectivity_of(footprint: Array | None, ndim: int) -> int:
    """Return the connectivity that has a footprint's neighbours, which by default are all."""
    if footprint is None:
        return ndim
    steps = abs(np.indices((3,) * ndim) - 1).sum(axis=0)
    fitting = [n for n in range(1, ndim + 1) if np.array_equal(footprint != 0, steps <= n)]
    require(fitting, "its footprint is no plain connectivity")
    return fitting[0]


def value_counts(image: Array) -> tuple[Array, Array]:
    """Return how often each integer occurs, from the least to the greatest, and those integers."""
    least, most = int(image.min()), int(image.max())
    require(most - least < _MOST_VALUES and max(most, -least) < 2**31, "its values are too large")
    counts, _ = vc.histogram(image.reshape(-1), most - least + 1, (least - 0.5, most + 0.5))
    return counts, np.arange(least, most + 1)
