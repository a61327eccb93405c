"""The eigenvalues of small symmetric matrices, in closed form, as arithmetic for stencils."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from vicinal._api.choosing import where

Pixel: TypeAlias = Any

_IS_DIAGONAL = {1: [True], 3: [True, False, True], 6: [True, False, False, True, False, True]}


def squared_norm(entries: Sequence[Pixel]) -> Pixel:
    """Frobenius's, of a matrix's upper triangle. It is the sum of the eigenvalues' squares."""
    pairs = zip(entries, _IS_DIAGONAL[len(entries)], strict=True)
    return functools.reduce(np.add, (x * x if once else 2 * (x * x) for x, once in pairs))


def eigenvalues(entries: Sequence[Pixel]) -> list[Pixel]:
    """Return a symmetric matrix's eigenvalues, largest first, from its upper triangle by rows."""
    if len(entries) == 3:
        a, b, c = entries
        middle, radius = 0.5 * a + 0.5 * c, np.hypot(0.5 * a - 0.5 * c, b)
        return [middle + radius, middle - radius]
    return [*entries] if len(entries) == 1 else _of_three_axes(*entries)


def _of_three_axes(a: Pixel, b: Pixel, c: Pixel, d: Pixel, e: Pixel, f: Pixel) -> list[Pixel]:
    """The cubic gives the root that lies apart, and the matrix without it gives the other two.

    Taken from the cubic too, two nearly equal roots would keep only half of their digits
    (Scherzinger and Dohrmann 2008).
    """
    mean = (a + d + f) * (1 / 3)
    entries, size = _scaled([a - mean, b, c, d - mean, e, f - mean])
    (a, b, c, d, e, f), unit = entries, 1 / 6
    determinant = a * (d * f - e * e) + b * (2 * (c * e) - b * f) - c * c * d
    spread = np.maximum(squared_norm(entries) * unit, unit)  # only a matrix of zeros has less
    root = np.sqrt(spread)
    lone = np.copysign(root * _largest_root(abs(determinant) / (spread * root)), determinant)
    middle = -0.5 * lone
    gap = _half_gap(
        [a - middle, b, c, d - middle, e, f - middle], 1.5 * lone, 3 * (spread - middle * middle)
    )
    upper, lower, is_first = middle + gap, middle - gap, lone > 0
    pairs = (lone, upper), (upper, lower), (lower, lone)
    return [mean + size * where(is_first, *pair) for pair in pairs]


def _scaled(entries: Sequence[Pixel]) -> tuple[list[Pixel], Pixel]:
    """Return entries divided by the largest, so that no cube overflows, and that largest."""
    size = functools.reduce(np.maximum, map(abs, entries))
    factor = 1 / np.maximum(size, np.finfo(size.dtype).tiny)
    return [each * factor for each in entries], size


def _largest_root(constant: Pixel) -> Pixel:
    """Solve x³ − 3x = constant by Newton's method, for a constant from 0 to 2."""
    x = math.sqrt(3) + (1 - math.sqrt(3) / 2) * constant
    for _ in range(2 if constant.dtype == np.float32 else 4):
        x = (2 * (x * x * x) + constant) / (3 * (x * x) - 3)
    return x


def _half_gap(entries: Sequence[Pixel], lone: Pixel, roughly: Pixel) -> Pixel:
    """The g of a matrix whose eigenvalues are `lone`, g and −g, where g² is known `roughly`."""
    a, b, c, d, e, f = entries
    rows = (a, b, c), (b, d, e), (c, e, f)
    share = lone / (lone * lone - roughly)

    def without_lone(i: int, j: int) -> Pixel:
        square = functools.reduce(np.add, map(np.multiply, rows[i], rows[j]))
        return rows[i][j] - share * (square - roughly if i == j else square)

    return np.sqrt(0.5 * squared_norm([without_lone(i, j) for i in range(3) for j in range(i, 3)]))
