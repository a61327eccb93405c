"""The colours in which channels and labels are shown. It serves arrays and lazy images alike."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from vicinal._compiler.ir import U8
from vicinal._io.metadata import Metadata

SHOWN_PERCENTILES = 0.1, 99.9

# Labels that are near each other in number, and so often in place, differ most in hue.
LABEL_COLOURS = np.array(
    [
        *[(150, 130, 255), (255, 221, 0), (0, 225, 255), (255, 60, 60), (255, 200, 140)],
        *[(255, 90, 230), (255, 150, 0), (60, 140, 255), (190, 255, 0), (255, 140, 160)],
        (0, 255, 170),
    ],
    U8,
)

_TINTS = {1: ["rgb"], 2: ["g", "rb"]}
_MANY_TINTS = "b", "g", "r", "rb", "gb", "rg"


def plane_axes(metadata: Metadata | None, ndim: int) -> tuple[int, int]:
    """Return the axes of the plane that is looked at."""
    roles = metadata.roles if metadata else ""
    if "Y" in roles and "X" in roles:
        return roles.index("Y"), roles.index("X")
    return ndim - 2, ndim - 1


def in_colour(
    channels: Sequence[Any], metadata: Metadata | None, stretched: Callable[[Any], Any]
) -> list[Any]:
    """Return the red, green and blue of some channels, which a function stretches to bytes."""
    if metadata and metadata.alpha_axis is not None:
        channels = channels[:-1]
    is_plain = not metadata or metadata.is_bare
    colours = [band.colour for band in metadata.bands] if metadata else []
    if {*(names := ["red", "green", "blue"])} <= {*colours}:
        channels = [channels[colours.index(name)] for name in names]
    elif not (len(channels) in (3, 4) and (is_plain or (metadata and "S" in metadata.roles))):
        tints = _TINTS.get(len(channels), _MANY_TINTS)
        shown = [(stretched(each), tint) for each, tint in zip(channels, tints, strict=False)]
        return [
            functools.reduce(np.maximum, (each for each, tint in shown if letter in tint))
            for letter in "rgb"
        ]
    return [each if each.dtype == U8 else stretched(each) for each in channels[:3]]
