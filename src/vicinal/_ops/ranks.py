"""The pixel of one rank over a footprint."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any

import numpy as np

from vicinal._compiler.ir import BOOL, F32, U8
from vicinal._ir.nodes import Node
from vicinal._kernels.correlation.node import Correlate
from vicinal._kernels.correlation.taps import Weights
from vicinal._kernels.numbers import bounds, is_float, sum_type
from vicinal._kernels.pointwise.functions import FromKey, ToKey, convert
from vicinal._kernels.pointwise.validity import RankAmong
from vicinal._kernels.rank.node import Select
from vicinal._kernels.rank.selection import RankSelection
from vicinal._kernels.reduction.node import Reduce
from vicinal._ops.morphology import ElementOp, Extremum
from vicinal._ops.numbers import blank
from vicinal._ops.sums import as_numbers
from vicinal._ops.valid_cells import Weighting
from vicinal._records import frozen

_MOST_PLACES = 38  # of a share, in binary: times a count of 24 bits, it fits 63


@frozen
class Rank(ElementOp):
    """The pixel of rank `index`, from 0 up, among those under a flat element.

    Where only n of them are valid, it is that of rank ⌊n·share⌋ + offset, or the nearest there is.
    """

    index: int
    share: Fraction
    offset: int

    @property
    def _cells(self) -> int:
        return int(np.count_nonzero(self.element.footprint.cells))

    def lower(self, *operands: Any) -> Node:
        (image,) = operands
        if self.element.cval is not None:
            return self.lower_valid(image, None)
        inside = Weighting.of_inside(image)
        found = self.lower_valid(image, inside)
        if self.element.holds_origin:
            return found
        has_cells = Weighting(convert(self._count(inside), BOOL))
        return has_cells.substituted(found, blank(self.dtype))

    def lower_valid(self, image: Node, valid: Weighting | None, *parameters: Any) -> Node:
        (window, footprint, cval), index = self.element, self.index
        if index in (0, self._cells - 1):
            extremum = Extremum(self.dtype, self.element, "max" if index else "min")
            return extremum.lower_valid(image, valid)
        key = ToKey(image.dtype, "max") if is_float(image.dtype) else None
        pixels = image.map(key) if key else as_numbers(image)
        last = bounds(pixels.dtype)[1] - bool(key)  # missing pixels sort after all but NaN
        fill = last if cval is None else key.of(cval.value) if key else cval.value
        inputs = (valid.substituted(pixels, last), self._ranks(valid)) if valid else (pixels,)
        selection = RankSelection(index, pixels.dtype, has_nan=bool(key), varies=bool(valid))
        found = Select(image.shape, pixels.dtype, inputs, window, fill, footprint, selection)
        pixel = found.map(FromKey(image.dtype)) if key else convert(found, image.dtype)
        return convert(pixel, self.dtype)

    def _count(self, valid: Weighting) -> Node:
        """The valid cells in each window."""
        window, footprint, cval = self.element
        border = int(cval is not None)
        if footprint.mask is None and (type := sum_type(BOOL, self._cells)):
            return Reduce.of("sum", valid.as_numbers(U8), window, border, type)
        ones = Weights.of(footprint.cells.astype(F32), window.shape)
        return Correlate(valid.node.shape, F32, (valid.as_numbers(F32),), window, border, ones)

    def _ranks(self, valid: Weighting) -> Node:
        denominator = self.share.denominator
        is_binary = denominator.bit_count() == 1
        places = (denominator - 1 if is_binary else denominator * self._cells).bit_length()
        places = min(places, _MOST_PLACES)
        factor = math.ceil(self.share * 2**places)
        rule = RankAmong(factor, places, self.offset, self._cells, self.index)
        return self._count(valid).map(rule)
