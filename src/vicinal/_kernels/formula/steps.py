"""A formula as a list of steps, and the order in which a kernel takes them for several outputs."""

from __future__ import annotations

import functools
import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._compiler.language import Value, buffer, opaque, parameters
from vicinal._forks import cached_property
from vicinal._ir.regions import Window
from vicinal._kernels.job import FusedCall
from vicinal._kernels.numbers import storage
from vicinal._kernels.pointwise.ufuncs import Ufunc
from vicinal._kernels.pointwise.validity import Pixel
from vicinal._records import frozen

_MOST_SCALARS = 8  # of a type; more go in a table, since OpenCL promises only 1 KB of arguments


@frozen
class Cell:
    """A pixel of one image, by its flat index into the window."""

    image: int
    index: int


@frozen
class NumberStep:
    """An item of one of the arrays that are bound at the call."""

    array: int
    index: int


Step: TypeAlias = Cell | NumberStep | Pixel | FusedCall  # a call's arguments are earlier steps


class CellPlace(NamedTuple):
    """Where a cell lies, from the first cell of a block of outputs."""

    image: int
    layer: int
    row: int
    column: int


@frozen
class Formula:
    """The last step gives its result."""

    images: tuple[Type, ...]
    arrays: tuple[tuple[Type, int], ...]  # the type and the length of each array of numbers
    steps: tuple[Step, ...]
    result: Type
    length: int  # in instructions

    @property
    def cells(self) -> int:
        return sum(isinstance(step, Cell) for step in self.steps)

    @property
    def itemsize(self) -> int:
        """The size of most of the formula's values."""
        calls = [step.function.result for step in self.steps if isinstance(step, FusedCall)]
        return statistics.median_high(type.itemsize for type in calls or self.images)

    def footprint(self, image: int, window: Window) -> NDArray[np.bool_]:
        """The cells that it reads of one image."""
        cells = np.zeros(window.shape, bool)
        cells.flat[[s.index for s in self.steps if isinstance(s, Cell) and s.image == image]] = True
        return cells

    def is_pointwise(self, image: int, window: Window) -> bool:
        """Whether the formula reads an image only at the output's own place."""
        return not (np.argwhere(self.footprint(image, window)) + window.offsets).any()

    def places(self, window: Sequence[int]) -> dict[int, CellPlace]:
        """Return the layer, row and column of each cell in a window, by the number of its step."""
        cells = ((i, step) for i, step in enumerate(self.steps) if isinstance(step, Cell))
        return {
            i: CellPlace(c.image, *map(int, np.unravel_index(c.index, window))) for i, c in cells
        }

    def _number(self, number: NumberStep) -> Value:
        (type, count), name = self.arrays[number.array], f"numbers{number.array}"
        if count > _MOST_SCALARS:
            return buffer(name, storage(type))[number.index]
        return parameters(name, storage(type), count)[number.index]

    def _literal(self, index: int, pixel: Pixel) -> Value:
        """An integer is hidden from a GPU's compiler, unless it only divides, which gains much."""
        is_negative = pixel.bits[-1] > 127
        is_hidden = pixel.type.kind in "iu" and (is_negative or index in self._more_than_divisors)
        return opaque(pixel.stored()) if is_hidden else pixel.stored()

    @cached_property
    def _more_than_divisors(self) -> set[int]:
        found = set[int]()
        for function, arguments in (step for step in self.steps if isinstance(step, FusedCall)):
            divides = isinstance(function, Ufunc) and function.name in ("floor_divide", "remainder")
            found.update(arguments[:1] if divides else arguments)
        return found

    def evaluate(
        self,
        load: Callable[[CellPlace], Sequence[Value]],
        window: Sequence[int],
        rows: int,
        count: int,
        read: Callable[[NumberStep], Value] | None = None,
    ) -> list[list[Value]]:
        """Evaluate so many rows of `count` outputs each. Rows share their common loads."""
        read = read or self._number
        places, load = self.places(window), functools.cache(load)
        values = [list[Sequence[Value]]() for _ in range(rows)]
        for index, row in self._order(places, window[1], rows):
            own, step = values[row], self.steps[index]
            if isinstance(step, Cell):
                own.append(load(_below(places[index], row)))
            elif isinstance(step, FusedCall):
                own.append([*map(step.function, *(own[each] for each in step.arguments))])
            else:
                value = read(step) if isinstance(step, NumberStep) else self._literal(index, step)
                own.append([value] * count)
        return [[*own[-1]] for own in values]

    def _order(self, places: dict[int, CellPlace], height: int, rows: int) -> list[tuple[int, int]]:
        """The steps of all rows, interleaved so that loads stay in registers only briefly.

        A formula that goes down its columns does best with the rows in step. One that goes along
        its rows does best if each output starts a window's row after the one above.
        """

        def interleaved(lag: float) -> list[tuple[int, int]]:
            pairs = ((index, row) for row in range(rows) for index in range(len(self.steps)))
            return sorted(pairs, key=lambda pair: pair[0] + lag * pair[1])

        def lifetimes(order: list[tuple[int, int]]) -> Iterator[int]:
            last = dict[CellPlace, int]()
            for time, (index, row) in enumerate(order):
                if index in places:
                    place = _below(places[index], row)
                    yield time - last.get(place, time)
                    last[place] = time

        orders = map(interleaved, (0, len(self.steps) / height))
        return min(orders, key=lambda order: sum(lifetimes(order)))


@frozen
class Inlined:
    """A formula of one pixel of each image, as a function of those and then of its numbers."""

    formula: Formula

    @property
    def result(self) -> Type:
        return self.formula.result

    def __call__(self, *values: Value) -> Value:
        counts = (count for _, count in self.formula.arrays)
        starts = [*itertools.accumulate(counts, initial=len(self.formula.images))]

        def read(number: NumberStep) -> Value:
            return values[starts[number.array] + number.index]

        return self.formula.evaluate(lambda cell: [values[cell.image]], (1, 1, 1), 1, 1, read)[0][0]


def _below(place: CellPlace, rows: int) -> CellPlace:
    return place._replace(row=place.row + rows)
