"""SciPy's functions: those of the drop-in, less the calls in which it is known to differ."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from vicinal._patching.adapters.conventions import require
from vicinal.ndimage._dispatch import ATTEMPTS

_INTERPOLATING = "affine_transform", "map_coordinates", "rotate", "shift", "zoom"


def attempt(name: str, bound: inspect.BoundArguments) -> Any:
    given = {**bound.arguments}
    given |= given.pop("kwargs", {})
    image, output = given["input"], given.get("output")
    require(given.get("size") is None or given.get("footprint") is None, "SciPy warns of it")
    require(image.ndim > 1 or given.get("footprint") is None, "SciPy ignores a line's footprint")
    require(np.isfinite(given.get("cval", 0)), "its cval is not finite")
    if output is not None and hasattr(output, "shape") and not isinstance(output, type | np.dtype):
        require(type(output) is np.ndarray, "its output is not a plain array")
        require(output.dtype.isnative, "its output is in another byte order")
        is_apart = name == "gaussian_filter" or not np.may_share_memory(image, output)
        require(is_apart, "its output overlaps its input")
        output = output.dtype
    result = np.dtype(image.dtype if output is None else output)
    if name in _INTERPOLATING and given.get("order", 3):
        require(result.kind == "f", "an interpolated integer may round the other way")
    if image.dtype.kind in "iu" and image.dtype.itemsize == 8:
        require(max(int(image.max()), -int(image.min())) <= 2**53, "SciPy rounds its integers")
    is_cast = image.dtype.kind == "f" and result.kind != "f"
    require(not is_cast or name.startswith("binary") or name == "label", "it casts floats")
    return ATTEMPTS[name](**given)
