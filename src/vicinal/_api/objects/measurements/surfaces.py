"""Perimeters, surface areas and Euler numbers: sums of what each pixel adds by its neighbours."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._api.choosing import where
from vicinal._api.objects.measurements.regions import Regions
from vicinal._api.objects.tables import Column, offsets_around
from vicinal._api.stencils.function import stencil

_UNIT = 2**30  # of the weights, which are whole so that every device sums them alike
_DIRECTIONS = 40_000  # that are sampled to share out the sphere
# By the border pixels beside one and at its corners (Benkrid et al. 2000, as in scikit-image).
_BORDER_LENGTHS = {
    1: (*itertools.product((2, 3), (0, 1, 2)),),
    math.sqrt(2): ((0, 2), (1, 3)),
    (1 + math.sqrt(2)) / 2: ((1, 1), (1, 2)),
}


@stencil
def _border(labels: Any) -> Any:
    own = labels[0, 0]
    is_inside = (
        (labels[0, 1] == own)
        & (labels[0, -1] == own)
        & (labels[1, 0] == own)
        & (labels[-1, 0] == own)
    )
    return where(is_inside, 0, own)


@stencil
def _border_length(border: Any) -> Any:
    own, length = border[0, 0], np.uint32(0)
    beside, diagonal = (
        sum(
            (border[each] == own).astype(np.int32)
            for each in offsets_around(2)
            if all(each) == kind
        )
        for kind in (False, True)
    )
    around: Any = 5 * beside + diagonal
    kind = around.astype(np.uint32)
    for weight, pairs in _BORDER_LENGTHS.items():
        kinds = np.uint32(sum(1 << 5 * sides + corners for sides, corners in pairs))
        length = length + (kinds >> kind & 1) * np.uint32(round(weight * _UNIT))
    return length


def perimeter(regions: Regions) -> Column:
    """Return the length of a line through the border's pixels, if those are square."""
    if not math.isclose(*regions.spacing, rel_tol=1e-6):
        return crofton(regions)
    border = regions.call.once(regions.around(_border, regions.labels))
    lengths = regions.around(_border_length, border)
    return regions.summed(lengths, border) * (regions.spacing[0] / _UNIT)


@stencil
def _entries(labels: Any, *weights: Any, offsets: Any) -> Any:
    """The weights of the directions in which a line enters an object at this pixel."""
    own = labels[(0,) * len(offsets[0])]
    pairs = zip(offsets, weights, strict=True)
    return functools.reduce(np.add, (where(labels[o] != own, w, np.uint32(0)) for o, w in pairs))


@functools.lru_cache(maxsize=16)
def _line_weights(spacing: tuple[float, ...]) -> tuple[Any, NDArray[np.float64]]:
    """Return the directions of the lines, and the boundary that one entry along each stands for."""
    offsets = offsets_around(len(spacing))[: 3 ** len(spacing) // 2]
    lengths = np.linalg.norm(steps := np.multiply(offsets, spacing), axis=1)
    if len(spacing) == 2:
        angles = (np.arange(_DIRECTIONS) + 0.5) * (np.pi / _DIRECTIONS)
        rays, factor = np.array([np.sin(angles), np.cos(angles)]), np.pi
    else:  # a spiral covers a sphere evenly
        heights = (np.arange(_DIRECTIONS) + 0.5) / _DIRECTIONS
        turns = np.sqrt(1 - heights**2) * np.exp(1j * np.pi * (3 - 5**0.5) * np.arange(_DIRECTIONS))
        rays, factor = np.array([heights, turns.real, turns.imag]), 4
    shares = (
        np.bincount(abs(steps / lengths[:, None] @ rays).argmax(0), minlength=len(steps))
        / _DIRECTIONS
    )
    mirrored = (abs(steps)[:, None] == abs(steps)).all(-1)
    return tuple(offsets), factor * (mirrored @ shares / mirrored.sum(1)) * math.prod(
        spacing
    ) / lengths


def crofton(regions: Regions) -> Column:
    """Return a perimeter or a surface area, from the lines that cross it (Legland et al. 2007)."""
    offsets, weights = _line_weights(tuple(regions.spacing))
    whole = np.rint(weights / (unit := weights.sum() / (2 * _UNIT))).astype(np.uint32)
    return regions.summed(regions.around(_entries, regions.labels, *whole, offsets=offsets)) * unit


@stencil
def _euler_share(labels: Any, *, origin: tuple[int, ...]) -> Any:
    """The signed count of a pixel's corners, edges and faces that no earlier pixel has too."""
    own, total = labels[origin], (-1) ** len(origin)
    for cell in offsets_around(len(origin)):
        sharing = itertools.product(*({0, step} for step in cell))
        others = [labels[each] != own for each in sharing if each < origin]
        is_own = functools.reduce(np.logical_and, others).astype(np.int32) if others else 1
        total = total + is_own * (-1) ** cell.count(0)
    return total.astype(np.int8)


def euler_number(regions: Regions) -> Column:
    """Return an object's parts, less its holes or tunnels, plus its cavities."""
    return regions.summed(regions.around(_euler_share, regions.labels, origin=(0,) * regions.ndim))
