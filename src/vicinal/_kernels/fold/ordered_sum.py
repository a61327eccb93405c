"""Weighted sums in SciPy's order, with every product rounded: its casts make the last bit count.

The terms are listed one by one, so outputs share no loads, and each takes a multiplication and an
addition. A dense window so costs up to twice what it does in `taps`.
"""

from __future__ import annotations

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import F64
from vicinal._compiler.language import Value, Variable, buffer, constant, loop, parameter
from vicinal._ir.nodes import Node
from vicinal._ir.regions import Window
from vicinal._ir.tracing import apply, decide
from vicinal._kernels.fold.arithmetic import Cells
from vicinal._kernels.fold.node import Fold
from vicinal._records import frozen

# "rows" takes the cells in C order, and "line" takes the last first. "even" and "odd" take the
# middle, and then multiply the sum or the difference of each pair, from the outside in.
Order: TypeAlias = Literal["rows", "line", "even", "odd"]


@frozen
class _OrderedTerms:
    """The single terms come first, and then the pairs."""

    pairing: int  # the sign of a pair's second pixel, or 0
    name, types, result, registers = "sum_in_order", (F64,), F64, 1

    def __call__(self, cells: Cells, count: int, lanes: int) -> list[Value]:
        totals = [Variable("total", constant(0, F64, lanes)) for _ in range(count)]
        weights, singles = buffer("weights", F64), parameter("singles", cells.counter)
        for cell in loop(0, singles, name="cell"):
            for total, pixel in zip(totals, cells.read(0, cell), strict=True):
                total.value += pixel * weights[cell]
        for cell in loop(singles, cells.size, 2, name="pair") if self.pairing else ():
            for total, a, b in zip(
                totals, cells.read(0, cell), cells.read(0, cell + 1), strict=True
            ):
                total.value += (a + b if self.pairing > 0 else a - b) * weights[cell]
        return [total.value for total in totals]


def ordered_sum(
    image: Node, window: Window, fill: float, weights: NDArray[np.float64], order: Order
) -> Fold:
    """Return SciPy's sum over a float64 image. Weights may be a `Param`, and zeros are left out."""
    used = decide(np.ndarray.astype, weights, bool).ravel()
    pairing, size = {"even": 1, "odd": -1}.get(order, 0), used.size
    singles, firsts = np.roll(np.arange(size), order == "line"), np.arange(0)
    if pairing:
        singles, firsts = np.array([size // 2]), np.arange(size // 2)
    singles, firsts = (each[used[each]] for each in (singles, firsts))
    listed = np.concatenate([singles, np.column_stack([firsts, size - 1 - firsts]).ravel()])
    arguments = {"weights": apply(np.ndarray.take, weights, listed), "singles": len(singles)}
    common = image.shape, F64, (image,), window, fill
    return Fold(*common, _OrderedTerms(pairing), "weights in SciPy's order", listed, arguments)
