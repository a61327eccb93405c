"""Sums, minima and maxima over a window, from tables of ever longer runs.

A table holds, at each position, the reduction of the run of pixels that starts there. Each table
grows from the one before by combining a few shifted copies of it, and the result gathers a few
entries from each. A line then costs the logarithm of its length, and any footprint about two
entries for each of its chords (Urbach and Wilkinson 2008).

A recipe lists those shifts. It is the whole algorithm: every schedule follows it, in its order.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._forks import cached_property
from vicinal._kernels.pointwise.functions import Operation
from vicinal._records import frozen

Offset: TypeAlias = tuple[int, int]  # rows, columns
Mask: TypeAlias = NDArray[np.bool_]
_T = TypeVar("_T")

# Floats are summed in runs of 4, 16 and 64. Changing either number changes their last bits.
RADIX = 4
LONGEST_SUMMED_RUN = 64

_TABLE_COST = 2.0  # of storing a table, where reading an entry costs 1
_HALO_COST = 1.25  # tables cover the halo too


class Level(NamedTuple):
    grow: tuple[Offset, ...]  # entries of the previous table; the first level is the image
    gather: tuple[Offset, ...]  # entries of this table


Recipe: TypeAlias = tuple[Level, ...]


@frozen(eq=False)
class Footprint:
    """The cells of a window that count: all of them, if there is no mask."""

    shape: tuple[int, ...]
    mask: Mask | None = None

    @cached_property
    def _key(self) -> tuple[Any, ...]:
        return self.shape, None if self.mask is None else self.mask.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Footprint) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def nbytes(self) -> int:
        return 0 if self.mask is None else self.mask.nbytes

    @classmethod
    def of(cls, mask: Mask) -> Footprint:
        return cls(mask.shape, None if mask.all() else mask)

    def reshape(self, shape: tuple[int, ...]) -> Footprint:
        return Footprint(shape, None if self.mask is None else self.mask.reshape(shape))

    @property
    def cells(self) -> Mask:
        return np.ones(self.shape, bool) if self.mask is None else self.mask

    @property
    def is_symmetric(self) -> bool:
        """Whether the footprint is the same with its rows upside down."""
        return self.mask is None or np.array_equal(self.mask, self.mask[..., ::-1, :])

    def layers(self) -> list[tuple[list[int], Footprint]]:
        """Each distinct layer of a footprint on three axes, with the indices that it has."""
        if self.mask is None:
            return [(list(range(self.shape[0])), Footprint(self.shape[1:]))]
        indices: dict[bytes, list[int]] = {}
        for index in np.flatnonzero(self.mask.any(axis=(1, 2))).tolist():
            indices.setdefault(self.mask[index].tobytes(), []).append(index)
        return [(same, Footprint.of(self.mask[same[0]])) for same in indices.values()]

    @cached_property
    def cost(self) -> int:
        """The rough number of table entries that an output reads."""
        if self.mask is None:
            return sum(2 * n.bit_length() + n // LONGEST_SUMMED_RUN for n in self.shape)
        return 16 + int(np.count_nonzero(np.diff(self.mask, prepend=False, append=False)))


class Reduction(NamedTuple):
    """The work of one kernel, whose footprint has layers, rows and columns."""

    operation: Operation
    footprint: Footprint
    loaded: Type  # of the pixels
    result: Type  # wide enough for their reduction


def sweeps(operation: Operation, footprint: Footprint) -> tuple[Recipe, ...]:
    """Recipes that give the window's reduction when each is applied to the result of the last."""
    if footprint.mask is not None:
        return (_chords(footprint.mask),)
    height, width = footprint.shape
    across, down = line(operation, width), _transposed(line(operation, height))
    return (across,) if height == 1 else (down,) if width == 1 else (across, down)


def line(operation: Operation, length: int) -> Recipe:
    """The recipe for a row of pixels."""
    if operation != "sum":
        return _horizontal_chords(np.ones((1, length), bool))
    # Runs may not overlap, and nothing is subtracted: that would drift, and smear NaN. The order
    # depends on the length alone, so no tile needs to know where it lies. Short runs come at the
    # window's end, so that a kernel which walks along it keeps only the table of the longest.
    levels: list[Level] = []
    grow: tuple[Offset, ...] = ()
    run, stop = 1, length
    while True:
        runs = stop // run
        is_last = runs < 2 * RADIX or run == LONGEST_SUMMED_RUN
        start = 0 if is_last else stop - runs % RADIX * run
        levels.append(Level(grow, tuple((0, x) for x in range(start, stop, run))))
        if is_last:
            return tuple(levels)
        grow = tuple((0, i * run) for i in range(RADIX))
        run, stop = run * RADIX, start


def doubling(operation: Operation, length: int) -> Recipe:
    """The recipe for a row that takes the fewest steps. A float sum would round otherwise."""
    if operation == "sum":
        runs = [2**power for power in range(length.bit_length())]
        gathers = [[(0, length - length % (2 * run))] if length & run else [] for run in runs]
    else:
        runs = [2**power for power in range((length - 1).bit_length())]
        gathers = [_cover(0, 0, length, run) if run == runs[-1] else [] for run in runs]
    grows = [(), *(((0, 0), (0, run)) for run in runs[:-1])]
    return tuple(map(Level, grows, map(tuple, gathers)))


def rows(mask: Mask) -> Iterator[tuple[int, Recipe]]:
    """Each row of a mask that has cells, and its recipe. All of them have the same tables."""
    recipe = _horizontal_chords(mask)
    for row in np.flatnonzero(mask.any(axis=1)).tolist():
        own = (tuple((0, x) for y, x in level.gather if y == row) for level in recipe)
        yield row, tuple(Level(level.grow, taps) for level, taps in zip(recipe, own, strict=True))


def _transposed(recipe: Recipe) -> Recipe:
    return tuple(Level(*(tuple((x, y) for y, x in part) for part in level)) for level in recipe)


def _chords(mask: Mask) -> Recipe:
    starts_across = np.count_nonzero(np.diff(mask, axis=1, prepend=False) & mask)
    starts_down = np.count_nonzero(np.diff(mask, axis=0, prepend=False) & mask)
    if starts_down < starts_across:
        return _transposed(_horizontal_chords(mask.T))
    return _horizontal_chords(mask)


def _horizontal_chords(mask: Mask) -> Recipe:
    rows, edges = np.nonzero(np.diff(mask, axis=1, prepend=False, append=False))
    rows, starts, lengths = rows[::2], edges[::2], edges[1::2] - edges[::2]
    runs = _cheapest_runs(lengths)
    tables = np.searchsorted(runs, lengths, side="right") - 1
    levels = []
    for index, run in enumerate(runs):
        chords = np.stack([rows, starts, lengths], axis=1)[tables == index].tolist()
        gather = (offset for y, x, length in chords for offset in _cover(y, x, length, run))
        grow = _cover(0, 0, run, runs[index - 1]) if index else []
        levels.append(Level(tuple(grow), tuple(gather)))
    return tuple(levels)


def _cover(row: int, start: int, length: int, run: int) -> list[Offset]:
    """Runs that cover a chord. The last overlaps its neighbour, which min and max do not mind."""
    return [(row, start + min(x, length - run)) for x in range(0, length, run)]


def _cheapest_runs(chords: NDArray[np.intp]) -> list[int]:
    """The run lengths worth a table, if each chord is covered from the longest that fits it."""
    lengths, counts = np.unique(chords, return_counts=True)
    longest = int(lengths[-1])
    commonest = lengths[np.argsort(-counts, kind="stable")[:16]].tolist()
    halvings = (-(-n // 2**k) for n in (longest, *commonest) for k in range(n.bit_length() + 1))
    candidates = sorted({*halvings, *(2**k for k in range(longest.bit_length()))})
    best: dict[int, tuple[float, list[int]]] = {}
    for run in reversed(candidates):
        entries = np.where(lengths >= run, counts * -(-lengths // run), 0)
        options = [(float(entries.sum()), [run])]
        for longer in (n for n in best if n <= 2 * RADIX * run):
            table = _HALO_COST * (math.ceil(longer / run) + _TABLE_COST)
            cost, rest = best[longer]
            options.append((entries[lengths < longer].sum() + table + cost, [run, *rest]))
        best[run] = min(options)
    return best[1][1]


def spans(recipe: Recipe) -> list[Offset]:
    """How far past its position an entry of each table reaches."""
    span, result = (0, 0), []
    for level in recipe:
        y, x = level.grow[-1] if level.grow else (0, 0)
        span = (span[0] + y, span[1] + x)
        result.append(span)
    return result


def unroll(
    recipe: Recipe, combine: Callable[[_T, _T], _T], read: Callable[[int, int], _T], step: int = 1
) -> Callable[[int, int], _T]:
    """The recipe as a function of position, computing each entry once. Columns are `step` apart."""

    @functools.cache
    def entry(table: int, y: int, x: int) -> _T:
        if table == 0:
            return read(y, x)
        parts = (entry(table - 1, y + dy, x + dx * step) for dy, dx in recipe[table].grow)
        return functools.reduce(combine, parts)

    taps = [(table, *offset) for table, level in enumerate(recipe) for offset in level.gather]
    return lambda y, x: functools.reduce(
        combine, (entry(table, y + dy, x + dx * step) for table, dy, dx in taps)
    )


def pieces(
    operation: Operation, footprint: Footprint, room: Offset
) -> Iterator[tuple[Offset, Recipe]]:
    """A line or a mask, cut into windows no larger than `room`: the origin and recipe of each."""
    height, width = footprint.shape
    if operation == "sum":
        parts = _line_pieces(line(operation, height * width), room[height == 1])
        for start, recipe in parts:
            yield ((0, start), recipe) if height == 1 else ((start, 0), _transposed(recipe))
        return
    mask = footprint.cells
    for top in range(0, height, room[0]):
        for left in range(0, width, room[1]):
            block = mask[top : top + room[0], left : left + room[1]]
            if block.any():
                yield (top, left), _chords(block)


def _line_pieces(recipe: Recipe, room: int) -> Iterator[tuple[int, Recipe]]:
    """Cut a sum between its terms, which leaves their order as it is."""
    widths = [x for _, x in spans(recipe)]
    terms = [(table, x) for table, level in enumerate(recipe) for _, x in level.gather]
    while terms:
        starts = [*itertools.accumulate((x for _, x in terms), min)]
        lasts = itertools.accumulate((x + widths[table] for table, x in terms), max)
        count = sum(last < first + room for first, last in zip(starts, lasts, strict=True))
        start, taken, terms = starts[count - 1], terms[:count], terms[count:]
        levels = (
            Level(level.grow, tuple((0, x - start) for table, x in taken if table == index))
            for index, level in enumerate(recipe[: taken[-1][0] + 1])
        )
        yield start, tuple(levels)
