"""Weighted sums in SciPy's order, with every product rounded: its casts make the last bit count.

The terms are listed one by one, so outputs share no loads, and each takes a multiplication and an
addition. A dense window so costs up to twice what it does in `taps`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import F64, Type
from vicinal._compiler.language import Value, Variable, buffer, constant, loop, parameter
from vicinal._ir.tracing import apply, decide

# "rows" takes the cells in C order, and "line" takes the last first. "even" and "odd" take the
# middle, and then multiply the sum or the difference of each pair, from the outside in.
Order: TypeAlias = Literal["rows", "line", "even", "odd"]


@dataclass(frozen=True, eq=False)
class Terms:
    """Weights, and the order in which their terms are added."""

    weights: NDArray[np.float64]  # cell after cell; they may be a `Param`
    used: NDArray[np.bool_]  # the cells whose weights are not zero, with the window's axes
    order: Order

    @classmethod
    def of(cls, weights: NDArray[np.float64], order: Order) -> Terms:
        return cls(weights, decide(np.ndarray.astype, weights, bool), order)

    def reshape(self, shape: tuple[int, ...]) -> Terms:
        return replace(self, used=self.used.reshape(shape))

    @property
    def pairing(self) -> int:
        """The sign of a pair's second pixel, or 0."""
        return {"even": 1, "odd": -1}.get(self.order, 0)

    def arguments(self, channels: int) -> dict[str, Any]:
        """`cells` has a layer, a row and an element for each: the single terms, then the pairs."""
        used, size = self.used.ravel(), self.used.size
        singles, firsts = np.roll(np.arange(size), self.order == "line"), np.arange(0)
        if self.pairing:
            singles, firsts = np.array([size // 2]), np.arange(size // 2)
        singles, firsts = (each[used[each]] for each in (singles, firsts))
        listed = np.concatenate([singles, np.column_stack([firsts, size - 1 - firsts]).ravel()])
        cells = np.column_stack(np.unravel_index(listed, self.used.shape)) * (1, 1, channels)
        return {
            "cells": cells.astype(np.int32),
            "weights": apply(np.ndarray.take, self.weights, listed),
            "singles": len(singles),
            "size": len(listed),
        }


def add_up(
    read: Callable[[Value], Sequence[Value]], count: int, lanes: int, pairing: int, index: Type
) -> list[Value]:
    """The totals of `count` outputs, whose pixels `read` gives by index into the cells."""
    totals = [Variable("total", constant(0, F64, lanes)) for _ in range(count)]
    weights, singles = buffer("weights", F64), parameter("singles", index)
    for cell in loop(0, singles, name="cell"):
        for total, pixel in zip(totals, read(cell), strict=True):
            total.value += pixel * weights[cell]
    for cell in loop(singles, parameter("size", index), 2, name="pair") if pairing else ():
        for total, a, b in zip(totals, read(cell), read(cell + 1), strict=True):
            total.value += (a + b if pairing > 0 else a - b) * weights[cell]
    return [total.value for total in totals]
