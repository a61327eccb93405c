"""Hu's moments, which stay as they are when a shape moves, turns or grows (Hu 1962)."""

from __future__ import annotations

import numpy as np

from vicinal._api.objects.measurements.regions import Regions
from vicinal._api.objects.tables import Column
from vicinal._compiler.ir import F64


def moments_hu(regions: Regions) -> list[Column]:
    (objects, lines, starts, stops), (down, across) = regions.runs, regions.spacing
    centre_y, centre_x = (each[objects] for each in regions.totals.centroid)
    y, x = lines * down - centre_y, (starts + stops - 1) / 2 * across - centre_x
    counts = (stops - starts).astype(F64)
    spread = (counts**2 - 1) / 12 * across**2
    powers = [1, x, x * x + spread, x * (x * x + 3 * spread)]  # the means over a run

    def moment(p: int, q: int) -> Column:
        total = np.bincount(objects, counts * y**p * powers[q], len(regions))
        return total * (down * across) / regions.totals.area ** ((p + q) / 2 + 1)

    # As complex moments, each invariant is a product whose turns cancel (Flusser 2000).
    (yy, yx, xx), (a, b, c, d) = ([moment(n - q, q) for q in range(n + 1)] for n in (2, 3))
    c20, c30, c21 = yy - xx + 2j * yx, a - 3 * c + 1j * (3 * b - d), a + c + 1j * (b + d)
    cubic = c30 * c21.conj() ** 3
    squares = (abs(each) ** 2 for each in (c20, c30, c21))
    return [yy + xx, *squares, cubic.real, (c20 * c21.conj() ** 2).real, cubic.imag]
