"""Adapters for `skimage.filters.rank`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

import vicinal as vc
from vicinal._patching.adapters.conventions import (
    Array,
    require,
    require_none,
)
from vicinal._rebinding import Function


def _adapter(inside: Callable[[Any, Array], Any]) -> Function:
    """Return an adapter, from the filter that holds where the footprint lies within the image."""

    def adapt(
        original: Function,
        image: Array,
        footprint: Any,
        out: Any,
        mask: Any,
        shift_x: Any,
        shift_y: Any,
        shift_z: Any,
    ) -> Any:
        """A plane of 8 or 16 bits under an odd footprint, without a mask or a shift."""
        require_none(out=out, mask=mask)
        require(all(type(s) is int and not s for s in (shift_x, shift_y, shift_z)), "it is shifted")
        require(image.ndim == 2, "its image is no plane")
        require(image.dtype.name in ("uint8", "uint16"), "its image is not 8 or 16 bits")
        cells = np.ones((3, 3), bool) if footprint is None else footprint > 0
        require(cells.ndim == 2 and all(n % 2 for n in cells.shape), "its footprint is even")
        require(np.less(cells.shape, image.shape).all(), "its footprint is as large as its image")
        result = inside(vc.lazy(image), cells).compute()
        original(image.max(keepdims=True), footprint)  # which warns of many levels
        with warnings.catch_warnings(action="ignore"):
            for axis, side in enumerate(cells.shape):  # the border has fewer cells
                outer, reach = (slice(None),) * axis, side // 2
                for strip, kept in [np.s_[:side, :reach], np.s_[-side:, -reach:]] * bool(reach):
                    result[*outer, kept] = original(image[*outer, strip], footprint)[*outer, kept]
        return result

    return adapt


def _mean(image: Any, cells: Array) -> Any:
    total = vc.correlate(image, cells.astype(np.int32), dtype=np.int64)
    return (total // int(cells.sum())).astype(image.dtype)


median, majority = _adapter(vc.median), _adapter(vc.majority)
minimum, mean = _adapter(vc.erode), _adapter(_mean)
maximum = _adapter(lambda image, cells: vc.dilate(image, np.flip(cells)))
