"""Arguments as keys of the cache. They tell 1 from 1.0 and 0.0 from −0.0, and never change."""

from __future__ import annotations

import pickle
from collections.abc import Hashable
from typing import Any

import numpy as np

from vicinal._runtime.cache import LARGEST_ENTRY

_ATOMS = frozenset({int, str, type(None), type(...), type})


def freeze(value: Any) -> Hashable:
    """A key for a value. One that is not to be remembered gets a key that equals no other."""
    cls: Any = type(value)
    if cls in _ATOMS:
        return value  # type: ignore[no-any-return]
    if cls is float:
        return (value,) if value > 0 or value < 0 else (value.hex(),)
    if cls is tuple or cls is list:
        return cls, *map(freeze, value)
    if cls is dict:
        return cls, *map(freeze, value), *map(freeze, value.values())
    if cls is np.ndarray or isinstance(value, np.generic):
        is_kept = value.nbytes <= LARGEST_ENTRY and not value.dtype.hasobject  # it may be broadcast
        return (cls, value.shape, value.dtype, value.tobytes()) if is_kept else object()
    if cls is slice:
        return cls, freeze((value.start, value.stop, value.step))
    if cls is bool or isinstance(value, np.dtype) or cls is type(freeze):
        return cls, value
    try:
        return pickle.dumps(value)  # which is never loaded
    except (pickle.PicklingError, TypeError, AttributeError):
        return object()


def size_of(key: Any) -> int:
    """Return roughly the bytes that a key holds on to."""
    size = 8 * len(key)
    for item in key:
        if item.__class__ is tuple:
            size += size_of(item)
        elif item.__class__ is bytes:
            size += len(item)
    return size
