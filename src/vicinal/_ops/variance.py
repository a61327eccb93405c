"""The variance over a box, and the statistics that follow from it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from vicinal._compiler.ir import F64, I64, U32, U64
from vicinal._ir.nodes import Node
from vicinal._ir.tracing import apply
from vicinal._kernels.numbers import bounds, float_accumulator, is_float, sum_type
from vicinal._kernels.pointwise import moments
from vicinal._kernels.pointwise.functions import convert
from vicinal._kernels.pointwise.moments import FloatPiece, Moments, Part, SquareDigit
from vicinal._kernels.pointwise.wide import Digit, digits
from vicinal._ops.boxes import BoxOp
from vicinal._ops.graph import Quantity
from vicinal._ops.morphology import Extremum
from vicinal._ops.numbers import rounded
from vicinal._ops.sums import as_numbers
from vicinal._ops.valid_cells import Weighting
from vicinal._records import frozen

_MOST_PIXELS = 2**43
_MOST_EXACT = 2**24  # pieces in a sum
# Of a float and of its square, by the float's bytes: enough that each has at most 27 bits.
_PARTS: dict[int, tuple[list[Part], list[Part]]] = {
    2: (["whole"], ["whole"]),
    4: (["whole"], ["high", "low"]),
    8: (["high", "low"], ["high", "low", "error"]),
}


@frozen
class LocalStatistic(BoxOp):
    """Sauvola's threshold has the parameters k and r."""

    kind: Literal["variance", "std", "sauvola"]

    def quantity(self, parameters: Sequence[Any]) -> Quantity:
        return Quantity.DIFFERENCE if self.kind == "std" else Quantity.OTHER

    def lower_valid(self, image: Node, valid: Weighting | None, *parameters: Any) -> Node:
        is_whole = not is_float(image.dtype)
        type = float_accumulator(image.dtype, self.dtype) if is_whole else F64
        summed, (first, *others) = (
            self._integer_sums(self.zeroed(image, valid))
            if is_whole
            else self._float_sums(image, valid)
        )
        values = (apply(rounded, apply(np.array, each), type, "k and r") for each in parameters)
        statistic = moments.Statistic(self.kind, summed, type)
        counts = self.counts(image, valid)
        result = first.map(statistic, *others, *counts, *map(first.constant, values))
        return convert(result, self.dtype)

    def _float_sums(self, image: Node, valid: Weighting | None) -> tuple[Moments, list[Node]]:
        type, cval, pixels = image.dtype, self.cval, self.zeroed(image, valid)
        linear, square = _PARTS[type.itemsize]
        pieces = [FloatPiece(type, False, p) for p in linear] + [
            FloatPiece(type, True, p) for p in square
        ]
        sums = [self.add(pixels.map(piece), piece.of(cval.value), F64) for piece in pieces]
        if type != F64 and self.count(image.shape) <= _MOST_EXACT:
            return moments.FloatMoments(len(linear), len(square), None), sums
        sums += [Extremum(type, self.element, o).lower_valid(image, valid) for o in ("min", "max")]
        return moments.FloatMoments(len(linear), len(square), type), sums

    def _integer_sums(self, image: Node) -> tuple[Moments, list[Node]]:
        pixels, cval, (least, most) = as_numbers(image), int(self.cval.value), bounds(image.dtype)
        count = self.count(image.shape)
        scatter, total = (count * (most - least)) ** 2 // 4, sum_type(image.dtype, count)
        if scatter < 2**64 and total:
            word = U32 if scatter < 2**32 else U64
            squares = U32 if count * max(most, -least) ** 2 < 2**32 else word
            fill = cval**2 % (bounds(squares)[1] + 1)
            squared = pixels.map(moments.Square(squares))
            sums = [self.add(pixels, cval, total), self.add(squared, fill, squares)]
            return moments.NarrowMoments(word), sums
        if count >= _MOST_PIXELS:
            raise ValueError(f"size covers {count:,} pixels; a variance can take 2**43 - 1")
        linear = tuple(digits(pixels.dtype, 16 if count < 2**28 else 8))
        places = tuple(sorted({a.shift + b.shift for a in linear for b in linear}))
        parts: list[Digit | SquareDigit] = [*linear, *(SquareDigit(linear, p) for p in places)]
        wide = moments.WideMoments(tuple(digit.shift for digit in linear), places)
        return wide, [self.add(pixels.map(part), part.of(cval), I64) for part in parts]
