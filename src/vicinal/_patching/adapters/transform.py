"""Adapters for `skimage.transform`."""

from __future__ import annotations

from typing import Any

import numpy as np

import vicinal as vc
from vicinal._patching.adapters.conventions import (
    Array,
    as_float,
    require,
    require_none,
    space_of,
)
from vicinal._rebinding import Function

_MODES = {
    "constant": "constant",
    "edge": "nearest",
    "symmetric": "reflect",
    "reflect": "mirror",
    "wrap": "wrap",
}


def integral_image(original: Function, image: Array, dtype: Any) -> Any:
    require_none(dtype=dtype)
    return vc.integral(image, axes=space_of(image), dtype=original(image.ravel()[:1]).dtype)


def warp(
    original: Function,
    image: Array,
    inverse_map: Any,
    map_args: Any,
    output_shape: Any,
    order: Any,
    mode: Any,
    cval: Any,
    clip: Any,
    preserve_range: Any,
) -> Any:
    """An affine map of a plane, with linear interpolation in float64. `rotate` calls it."""
    from skimage import transform
    from skimage.transform._warps import _clip_warp_output

    require(order in (None, 1) and image.dtype != bool and not map_args, "it is not linear")
    require(image.dtype != np.float32, "scikit-image rounds its positions to float32")
    kinds = transform.SimilarityTransform, transform.AffineTransform, transform.EuclideanTransform
    if type(getattr(inverse_map, "__self__", inverse_map)) in kinds:
        inverse_map = inverse_map.params
    is_affine = np.shape(inverse_map) == (3, 3) and inverse_map[2].tolist() == [0, 0, 1]
    require(is_affine and image.ndim in (2, 3) and np.isfinite(cval), "its map is not affine")
    shape = image.shape[:2] if output_shape is None else tuple(output_shape)[:2]
    require(all(side == int(side) for side in shape), "its shape is not whole")
    floats, matrix = as_float(image, preserve_range=preserve_range), inverse_map[1::-1, [1, 0, 2]]
    own = {"interpolation": "linear", "mode": _MODES[mode], "cval": cval, "axes": (0, 1)}
    result = vc.affine(floats, matrix, [*map(int, shape)], **own).compute()
    ends = as_float(np.array([image.min(), image.max()]), preserve_range=preserve_range).compute()
    _clip_warp_output(ends, result, mode, cval, clip)
    return result
