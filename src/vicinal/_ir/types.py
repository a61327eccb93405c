"""The types of pixel that filters take."""

from __future__ import annotations

import numpy as np

from vicinal._compiler.ir import Type
from vicinal._devices.host import native
from vicinal._forks import without_forks

TYPES = "bool, 8- to 64-bit integers, float16, float32, float64 and bfloat16"


def bfloat16() -> Type:
    with without_forks():
        import ml_dtypes  # NumPy has no such type, and few programs need it

    dtype: Type = np.dtype(ml_dtypes.bfloat16)
    return dtype


def pixel_type(dtype: object, name: str) -> Type:
    """A supported type, in native byte order."""
    if isinstance(dtype, np.dtype) and dtype.char in "?bBhHiIlLefd" and dtype.isnative:
        return dtype  # at once: a drop-in asks at every call
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and dtype == "bfloat16":
        return bfloat16()
    try:
        known: Type = np.dtype(dtype)  # type: ignore[call-overload]
    except (TypeError, ValueError, SyntaxError):
        raise TypeError(f"{name} must be one of the types {TYPES}, not {dtype!r}") from None
    if not (known.kind in "biu" or known.char in "efd" or known.name == "bfloat16"):
        raise TypeError(f"{name} has the type {known}; filters take {TYPES}")
    return native(known)
