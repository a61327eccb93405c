"""Vicinal's functions under the names and the conventions of SciPy and scikit-image.

An adapter takes the original, and then every argument of the call by name, with the original's
defaults. It raises if it cannot give what the original gives, and before it has changed anything.
"""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vicinal._forks import without_forks
from vicinal._patching.adapters.conventions import require
from vicinal._patching.covered import SCIPY
from vicinal._rebinding import Function

_signature = functools.cache(inspect.signature)


@functools.cache
@without_forks()
def adapters_of(module: str) -> Any:
    return importlib.import_module(f"{__name__}.{module.rpartition('.')[2]}")


def attempt(
    module: str,
    original: Function,
    relay: Function,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
) -> Any:
    bound = _signature(original).bind(*arguments, **keywords)
    for name, value in bound.arguments.items():
        if name not in ("out", "output", "distances", "indices"):
            _check_is_plain(value)
    if module == SCIPY:
        return adapters_of(module).attempt(original.__name__, bound)
    bound.apply_defaults()
    adapter = getattr(adapters_of(module), original.__name__)
    given, known = bound.arguments, [*_signature(adapter).parameters][1:]
    require([name for name in known if name in given] == [*given], "its signature has changed")
    require(0 < np.ndim(image := bound.args[0]) <= 4, "its image has too many axes")
    # Results are in C order. But a region has to see later edits of the very array.
    image = image if original.__name__ == "regionprops" else np.ascontiguousarray(image)
    return adapter(functools.partial(relay, original), **given | {known[0]: image})


@np.errstate(all="ignore")
def _check_is_plain(value: Any) -> None:
    if not hasattr(value, "shape") or isinstance(value, np.generic | type):
        return
    require(type(value) is np.ndarray, "an array is not a plain one of NumPy's")
    kind, size = value.dtype.kind, value.dtype.itemsize
    is_usual = kind in "biu" or (kind == "f" and size in (4, 8))
    require(is_usual and value.dtype.isnative, f"an array has the type {value.dtype}")
    require(kind != "f" or np.isfinite(value.sum()), "an array holds NaN or an infinity")
