"""Common footprints, as boolean arrays."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, ParamSpec, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._api.checks import for_each, one_or_more, real_number, spacing_along, whole_number
from vicinal._interop.arrays import is_compiling
from vicinal._io.axes import Spacing
from vicinal._ops.limits import LONGEST_SIDE, check_cells, check_window

_P = ParamSpec("_P")
_Spacing: TypeAlias = float | Sequence[float | None] | None


def _constant(function: Callable[_P, NDArray[np.bool_]]) -> Callable[_P, NDArray[np.bool_]]:
    """`torch.compile` then runs it once, as it could not trace it."""

    @functools.wraps(function)
    def make(*arguments: _P.args, **keywords: _P.kwargs) -> NDArray[np.bool_]:
        if not is_compiling():
            return function(*arguments, **keywords)
        from vicinal._api import torch_compile

        return torch_compile.constant_array(function, arguments, keywords)

    return make


@_constant
def disk(r: float | Sequence[float], *, spacing: _Spacing = None) -> NDArray[np.bool_]:
    """Make a round footprint on two axes.

    Parameters
    ----------
    r
        The radius, or one for each axis to make an ellipse. A cell counts where Σ(x/r)² ≤ 1.
    spacing
        The size of a pixel along each axis, or an image's `spacing`. Then `r` is in that unit.

    Returns
    -------
    numpy.ndarray
        A bool array whose side is 2⌊r⌋ + 1.

    Examples
    --------
    >>> vc.disk((1, 2)).astype(int)
    array([[0, 0, 1, 0, 0],
           [1, 1, 1, 1, 1],
           [0, 0, 1, 0, 0]])
    """
    return ellipsoid(_in_pixels(r, spacing, "YX"), "r")


@_constant
def ball(r: float | Sequence[float], *, spacing: _Spacing = None) -> NDArray[np.bool_]:
    """Make a round footprint on three axes.

    Parameters
    ----------
    r
        The radius, or one for each axis to make an ellipsoid. A cell counts where Σ(x/r)² ≤ 1.
    spacing
        The size of a voxel along each axis, or an image's `spacing`. Then `r` is in that unit.

    Returns
    -------
    numpy.ndarray
        A bool array whose side is 2⌊r⌋ + 1.

    Examples
    --------
    >>> int(vc.ball(1).sum())
    7
    >>> vc.ball(0.3, spacing=(0.3, 0.1, 0.1)).shape
    (3, 7, 7)
    """
    return ellipsoid(_in_pixels(r, spacing, "ZYX"), "r")


@_constant
def diamond(r: int) -> NDArray[np.bool_]:
    """Make a footprint in the shape of a diamond.

    Parameters
    ----------
    r
        The most steps from the centre, along rows and columns together.

    Returns
    -------
    numpy.ndarray
        A bool array whose side is 2r + 1.

    Examples
    --------
    >>> vc.diamond(1).astype(int)
    array([[0, 1, 0],
           [1, 1, 1],
           [0, 1, 0]])
    """
    steps = math.floor(_radius(real_number(r, "r"), "r"))
    check_cells((2 * steps + 1,) * 2, "a diamond")
    distances = np.abs(np.arange(-steps, steps + 1))
    return distances[:, None] <= steps - distances


@_constant
def line(length: int, angle: float = 0) -> NDArray[np.bool_]:
    """Make a footprint of cells in a straight line.

    Parameters
    ----------
    length
        The number of cells.
    angle
        The direction, in degrees anticlockwise from a row.

    Returns
    -------
    numpy.ndarray
        A bool array in which the line passes through the default anchor.

    Examples
    --------
    >>> vc.line(3, 45).astype(int)
    array([[0, 0, 1],
           [0, 1, 0],
           [1, 0, 0]])
    """
    length = whole_number(length, "length")
    radians = math.radians(real_number(angle, "angle") % 180)
    check_window((length,), "length")
    direction = np.array([-math.sin(radians), math.cos(radians)])
    direction /= direction[np.abs(direction).argmax()]
    # Rounding twice keeps a half step the same whichever side of it the sine's error falls.
    cells = np.outer(np.arange(length) - length // 2, direction).round(9).round().astype(int)
    before, after = -cells.min(axis=0), cells.max(axis=0)
    shape = np.maximum(2 * before, 2 * after + 1)
    check_cells(shape.tolist(), "a line")
    mask = np.zeros(shape, bool)
    mask[tuple((cells + shape // 2).T)] = True
    return mask


def _in_pixels(r: Any, spacing: Any, roles: str) -> tuple[float, ...]:
    radii = for_each(one_or_more(real_number, r, "r"), len(roles), "r")
    if spacing is None:
        return radii
    if isinstance(spacing, Spacing):
        spacing = spacing.along(roles)
    steps = spacing_along(spacing, range(len(roles)), len(roles))
    return tuple(whole_if_nearly(radius / step) for radius, step in zip(radii, steps, strict=True))


def whole_if_nearly(radius: float) -> float:
    """0.3 / 0.1 falls just short of 3, and would lose a ring of cells."""
    return float(f"{radius:.12g}") if abs(radius - round(radius, 0)) < 1e-9 else radius


def _radius(r: float, name: str) -> float:
    if not 0 <= r < (LONGEST_SIDE + 1) / 2:
        raise ValueError(f"{name} must be from 0 to {LONGEST_SIDE // 2:,}, not {r:g}")
    return r


def ellipsoid(radii: Sequence[float], name: str) -> NDArray[np.bool_]:
    check_cells(
        [2 * int(_radius(radius, name)) + 1 for radius in radii], f"a footprint of this {name}"
    )
    axes = np.ix_(*(np.arange(-int(radius), int(radius) + 1) for radius in radii))
    scales = [max(radius, 1.0) for radius in radii]  # below 1 there is only x = 0
    distances = np.sum(
        np.broadcast_arrays(*((x / s) ** 2 for x, s in zip(axes, scales, strict=True))), axis=0
    )
    mask: NDArray[np.bool_] = distances <= 1
    # Cells such as (5, 12) at radius 13 lie right on the surface: no rounding may decide them.
    for cell in np.argwhere(np.abs(distances - 1) < 1e-12).tolist():
        terms = (
            Fraction(i - int(radius)) / Fraction(s)
            for i, radius, s in zip(cell, radii, scales, strict=True)
        )
        mask[tuple(cell)] = sum(term**2 for term in terms) <= 1
    return mask
