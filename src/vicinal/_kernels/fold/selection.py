"""The gradient of a minimum, a maximum or a rank, which goes to the cell that held the result.

One fold finds each window's winner. A second gathers, at each pixel, the gradients of the windows
that it has won, so no two threads add to one place. In both, the first cell is the output's own.
"""

from __future__ import annotations

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import Value, Variable, buffer, constant, loop, select
from vicinal._kernels.access import table
from vicinal._kernels.fold.arithmetic import Cells
from vicinal._kernels.numbers import bounds
from vicinal._records import frozen


@frozen
class Winner:
    """The number of the first cell that holds the result, or 0. Its images are pixels and results.

    Where a border repeats pixels, the list is not in the image's order. A third image, of the type
    `order`, then has each pixel's place in that order.
    """

    type: Type
    order: Type | None
    gives_place: bool  # of the winner, instead of its number
    has_heights: bool
    name, registers = "winner", 3

    @property
    def types(self) -> tuple[Type, ...]:
        return (self.type, self.type) if self.order is None else (self.type, self.type, self.order)

    @property
    def result(self) -> Type:
        return self.types[2] if self.gives_place else I32

    def __call__(self, cells: Cells, count: int, lanes: int) -> list[Value]:
        results, order = (
            cells.read(1, constant(0, cells.counter)),
            I32 if self.order is None else self.order,
        )
        numbers = [Variable("winner", constant(0, I32, lanes)) for _ in results]
        places = [Variable("place", constant(bounds(order)[1], order, lanes)) for _ in results]
        for step in loop(1, cells.size, name="step"):
            cell = cells.size - step  # backwards, so that the first is the last to be noted
            pixels = cells.read(0, cell)
            if self.has_heights:
                height = table(0, self.type, cells.plane)[buffer("height_at", I32)[cell]]
                pixels = [pixel + height for pixel in pixels]
            holds = [*map(Value.equals, pixels, results)]
            for i, place in enumerate(cells.read(2, cell) if self.order is not None else ()):
                holds[i] &= place <= (least := places[i].value)
                places[i].value = select(holds[i], place, least)
            for number, wins in zip(numbers, () if self.gives_place else holds, strict=False):
                number.value = select(wins, cell.cast(I32), number.value)
        return [each.value for each in (places if self.gives_place else numbers)]


@frozen
class Winnings:
    """The sum of the gradients of the windows that a pixel has won.

    Its images are those gradients, the winners, and the places in order if winners are named so.
    """

    result: Type
    order: Type | None
    name, registers = "winnings", 2

    @property
    def types(self) -> tuple[Type, ...]:
        return (self.result, I32) if self.order is None else (self.result, self.order, self.order)

    def __call__(self, cells: Cells, count: int, lanes: int) -> list[Value]:
        places = cells.read(2, constant(0, cells.counter)) if self.order is not None else None
        totals = [Variable("total", constant(0, self.result, lanes)) for _ in range(count)]
        for cell in loop(1, cells.size, name="cell"):
            names = places or [cell.cast(I32)] * count
            each = zip(totals, names, cells.read(0, cell), cells.read(1, cell), strict=True)
            for total, name, gradient, winner in each:
                total.value = select(winner.equals(name), total.value + gradient, total.value)
        return [total.value for total in totals]
