"""The area of an object with its holes, which are made of the gaps between its runs."""

from __future__ import annotations

import math

import numpy as np

from vicinal._api.objects.measurements.regions import Regions
from vicinal._api.objects.tables import Column, neighbours_in, offsets_around
from vicinal._compiler.ir import I64
from vicinal._kernels.blocks.tables import find, joined, roots_in


def area_filled(regions: Regions) -> Column:
    """Return the area with all that the object encloses, at full connectivity."""
    objects, lines, starts, stops = regions.runs
    spans, sides = regions.spans, regions.call.sides
    count, pitch = regions.call.pixels // max(sides[-1], 1), sides[-1] + 2
    (gaps,) = np.nonzero((objects[1:] == objects[:-1]) & (lines[1:] == lines[:-1]))
    own, lefts, rights = objects[gaps] * count + lines[gaps], stops[gaps], starts[gaps + 1]
    every, links = spans.objects * count + spans.lines, [np.empty((0, 2), I64)]
    rows, outside = find(every, own)[0], len(gaps)
    for offset in offsets_around(regions.ndim - 1):
        beside = neighbours_in(every, sides[:-1], offset)[rows]
        is_open = (beside < 0) | (lefts <= spans.starts[beside]) | (rights >= spans.stops[beside])
        links.append(np.column_stack([*np.nonzero(is_open), np.full(is_open.sum(), outside)]))
        firsts = np.searchsorted(rows * pitch + rights, beside * pitch + lefts)
        lasts = np.searchsorted(rows * pitch + lefts, beside * pitch + rights, "right")
        touching = np.repeat(np.arange(len(gaps)), counts := lasts - firsts)
        others = np.arange(len(touching)) + (lasts - counts.cumsum())[touching]
        links.append(np.column_stack([touching, others]))
    roots = roots_in(joined(links), np.arange(len(gaps) + 1))
    enclosed = np.bincount(
        objects[gaps], (rights - lefts) * (roots[:-1] != roots[-1]), len(regions)
    )
    return (regions.totals.field("area") + enclosed) * math.prod(regions.spacing)
