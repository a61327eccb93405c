"""Adapters for `skimage.morphology`."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

import vicinal as vc
from vicinal._patching.adapters.conventions import (
    Array,
    as_labels,
    connectivity_of,
    float_type,
    require,
    require_none,
    space_of,
)
from vicinal._rebinding import Function

_DEFAULT_SIZE = 64


def _least_kept(
    original: Function, like: Array, is_hole: bool, sizes: Any, connectivity: Any
) -> Any:
    """Return the size of the smallest part that stays. Versions differ on one of just the limit.

    So the original is tried on such a part, and also gives its warnings about the arguments.
    """
    given: dict[str, Any] = {
        name: size for name, size in sizes.items() if isinstance(size, numbers.Real)
    }
    (name, size), *others = given.items()
    require(others in ([], [("max_size", _DEFAULT_SIZE)]), "it has two sizes")
    require(0 < size <= like.size and 1 <= connectivity <= like.ndim, "its size is out of range")
    part = np.full(math.ceil(size), not is_hole)
    return len(part) + int(original(part, **{name: size})[0] == is_hole)


def remove_small_objects(
    original: Function,
    ar: Array,
    min_size: Any,
    connectivity: Any,
    max_size: Any = None,
    out: Any = None,
) -> Any:
    require_none(out=out)
    axes, objects = space_of(ar), ar if ar.dtype == bool else as_labels(ar)
    require(ar.dtype == bool or (ar.min() >= 0 and ar.max() > 1), "scikit-image objects to it")
    require(ar.dtype != np.uint64, "its labels are of uint64")
    sizes = {"min_size": min_size, "max_size": max_size}
    least = _least_kept(original, ar, False, sizes, connectivity)
    kept = vc.remove_small_objects(objects, least, connectivity=connectivity, axes=axes)
    return kept.astype(ar.dtype, copy=False)


def remove_small_holes(
    original: Function,
    ar: Array,
    area_threshold: Any,
    connectivity: Any,
    max_size: Any = None,
    out: Any = None,
) -> Any:
    """A mask."""
    require_none(out=out)
    require(ar.dtype == bool, "its image is no mask")
    axes, sizes = space_of(ar), {"area_threshold": area_threshold, "max_size": max_size}
    least = _least_kept(original, ar, True, sizes, connectivity)
    return vc.remove_small_holes(ar, least, connectivity=connectivity, axes=axes)


def reconstruction(
    original: Function, seed: Array, mask: Array, method: Any, footprint: Any, offset: Any
) -> Any:
    """Calls with a plain connectivity. `h_maxima` and `h_minima` call it."""
    require_none(offset=offset)
    require(seed.shape == mask.shape, "its images differ in shape")
    require(
        not (seed > mask if method == "dilation" else seed < mask).any(), "its seed passes its mask"
    )
    dtype, connectivity = float_type(mask), connectivity_of(footprint, seed.ndim)
    if seed.dtype != mask.dtype:
        seed, mask = seed.astype(dtype), mask.astype(dtype)
    own = {"method": method, "connectivity": connectivity, "axes": space_of(seed), "dtype": dtype}
    return vc.reconstruct(seed, mask, **own)


def local_maxima(
    original: Function,
    image: Array,
    footprint: Any,
    connectivity: Any,
    indices: Any,
    allow_borders: Any,
) -> Any:
    """Calls with a plain connectivity, and with borders. `local_minima` calls it."""
    require(allow_borders, "it leaves out the borders")
    if footprint is not None or connectivity is None:
        connectivity = connectivity_of(footprint, image.ndim)
    found = vc.local_maxima(image, connectivity=connectivity, axes=space_of(image))
    return np.nonzero(found) if indices else found


def skeletonize(original: Function, image: Array, method: Any) -> Any:
    """The skeleton has the same topology, but other pixels."""
    require(
        method in (None, "lee") or (method, image.ndim) == ("zhang", 2), "its method does not suit"
    )
    return vc.skeletonize(image != 0, axes=space_of(image))
