"""Adapters for `skimage.restoration`."""

from __future__ import annotations

from typing import Any

import numpy as np

import vicinal as vc
from vicinal._patching.adapters.conventions import (
    Array,
    require,
    require_none,
    space_of,
)
from vicinal._rebinding import Function


def rolling_ball(
    original: Function,
    image: Array,
    radius: Any,
    kernel: Any,
    nansafe: Any,
    num_threads: Any,
    workers: Any = None,
) -> Any:
    """Calls with a radius, and not a kernel."""
    require_none(kernel=kernel)
    require(not isinstance(num_threads, int), "scikit-image may warn of num_threads")
    require(image.dtype.kind in "uf" and np.ndim(radius) == 0, "its type or its radius is unusual")
    return vc.rolling_ball(image, radius, axes=space_of(image))
