"""The rounds of a thinning, on an image that is packed into words with a margin of zeros.

A *tile* is one word wide, and a few rows high and deep. Only those near a change are visited.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from vicinal._compiler.ir import U8, U32, U64
from vicinal._compiler.language import (
    Value,
    Variable,
    bits_of,
    constant,
    loop,
    mask_of,
    minimum,
    when,
)
from vicinal._ir.regions import Shape
from vicinal._kernels.global_node import Batch, Command, named
from vicinal._kernels.job import Launch, Repeat, ceil_div
from vicinal._kernels.labelling.words import Words
from vicinal._kernels.parallel import (
    Workers,
    array,
    divide,
    fill,
    kernel,
    vectors,
    workspace,
)
from vicinal._kernels.thinning.simple_points import Neighbours, is_candidate, simple_among

_TILES = {2: (1, 8), 3: (4, 4)}  # planes and rows, by the number of axes


class _BitGrid:
    """Words and tiles both lie in C order, with one more at each end of each axis."""

    def __init__(self, workers: Workers, ndim: int) -> None:
        self.workers, self.ndim, self.words = workers, ndim, Words(workers)
        self.bits = array("bits", self.words.type, writable=True)
        self.pitch, self.tiles_down = workers.size("pitch"), workers.size("tiles_down")
        self.stride = self.pitch * self.tiles_down * _TILES[ndim][1]

    def word_at(self, plane: Value, row: Value, column: Value) -> Value:
        return plane * self.stride + row * self.pitch + column

    def words_of(self, tile: Value, parity: Sequence[Value] | None = None) -> Iterator[Value]:
        """Loop over a tile's words, or over those whose plane and row have some parities."""
        rest, column = divide(tile, self.pitch)
        (layer, band), (deep, high) = divide(rest, self.tiles_down), _TILES[self.ndim]
        (first_z, first_y), step = parity or [self.workers.number(0)] * 2, 2 if parity else 1
        for z in loop(first_z, deep, step, name="z", is_short=True):
            for y in loop(first_y, high, step, name="y", is_short=True):
                yield self.word_at(layer * deep + z, band * high + y, column)

    def near(self, word: Value) -> Neighbours:
        found, last = dict[tuple[int, ...], Value](), self.words.bits - 1
        for *z, y in itertools.product((-1, 0, 1), repeat=self.ndim - 1):
            row = self.bits + (word + self.pitch * y + self.stride * sum(z))
            own = row[0]
            shifted = own << 1 | row[-1] >> last, own, own >> 1 | row[1] << last
            found |= {(*z, y, x): bits for x, bits in enumerate(shifted, -1) if x or y or any(z)}
        return found

    def wake_around(self, tile: Value) -> None:
        for *z, y, x in itertools.product((-1, 0, 1), repeat=self.ndim):
            other = tile + self.pitch * (self.tiles_down * sum(z) + y) + x
            array("woken", U8, writable=True)[other] = constant(1, U8)

    def spans(self) -> Iterator[tuple[Value, Value, Value]]:
        """Yield each word that holds pixels, with the place of its first and their number."""
        workers, (deep, high) = self.workers, _TILES[self.ndim]
        width, depth = workers.size("width"), workers.size("depth")
        for line, column, _ in workers.cells(1):
            plane, y = divide(line, workers.size("height"))
            image, z = divide(plane, depth)
            z = image * workers.size("layers") * deep + z + deep * (self.ndim == 3)
            x = column * self.words.bits
            yield (
                self.word_at(z, y + high, column + 1),
                line * width + x,
                minimum(width - x, self.words.bits),
            )


@kernel
def _pack_rows(workers: Workers, ndim: int) -> None:
    grid = _BitGrid(workers, ndim)
    for word, first, count in grid.spans():
        bits = Variable("bits", grid.words.of(0))
        for x, lanes in vectors(workers.number(0), count, 1 if workers.threads else 16):
            some = bits_of((array("source", U8) + (first + x)).load(lanes).differs(0))
            bits.value |= some.cast(grid.words.type) << x.cast(grid.words.type)
        grid.bits[word] = bits.value


@kernel
def _unpack_rows(workers: Workers, ndim: int) -> None:
    grid = _BitGrid(workers, ndim)
    for word, first, count in grid.spans():
        for x, lanes in vectors(workers.number(0), count, 1 if workers.threads else 16):
            bits = (grid.bits[word] >> x.cast(grid.words.type)).cast(U64)
            pixels = mask_of(bits, lanes) if lanes > 1 else bits & 1
            array("target", U8, writable=True)[first + x] = pixels.cast(U8)


@kernel
def _mark_candidates(workers: Workers, ndim: int) -> None:
    grid, woken = _BitGrid(workers, ndim), array("woken", U8, writable=True)
    for tile in workers.items():
        any_marked = Variable("any_marked", grid.words.of(0))
        with when(woken[tile].differs(0)):
            woken[tile] = constant(0, U8)
            for word in grid.words_of(tile):
                marked = Variable("marked", grid.bits[word])
                with when(marked.value.differs(0)):
                    marked.value &= is_candidate(grid.near(word))
                array("marks", grid.words.type, writable=True)[word] = marked.value
                any_marked.value |= marked.value
        array("active", U8, writable=True)[tile] = any_marked.value.differs(0).cast(U8)


@kernel
def _delete_simple_points(workers: Workers, ndim: int) -> None:
    """Do one subfield. The bits that a word takes from the next belong to another."""
    grid, parity = _BitGrid(workers, ndim), [workers.size(f"parity_{axis}") for axis in "zyx"]
    alternate = grid.words.of((2**grid.words.bits - 1) // 3) << parity[2].cast(grid.words.type)
    for tile in workers.items():
        with when(array("active", U8)[tile].differs(0)):
            deleted = Variable("deleted", grid.words.of(0))
            for word in grid.words_of(tile, parity[:2]):
                marked = array("marks", grid.words.type)[word] & alternate
                with when(marked.differs(0)):
                    simple = simple_among(grid.near(word), marked)
                    grid.bits[word] &= ~simple
                    deleted.value |= simple
            with when(deleted.value.differs(0)):
                grid.wake_around(tile)
                array("flag", U32, writable=True)[0] = constant(1, U32)


def thinning(batch: Batch, corner: Shape, rounds: int | None) -> list[Command]:
    """Return the commands for images whose first pixel has some parities, for so many rounds."""
    ndim, (depth, height, width) = len(batch.shape), batch.sides.values()
    (deep, high), words = _TILES[ndim], Words(batch.workers())
    columns, layers = ceil_div(width, words.bits), ceil_div(depth, deep) + 2 * (ndim == 3)
    own: dict[str, Any] = {
        "pitch": columns + 2,
        "tiles_down": ceil_div(height, high) + 2,
        "layers": layers,
    }
    tiles = batch.count * math.prod(own.values())
    workers, size = batch.workers(tiles * deep * high), tiles * deep * high
    own |= {name: workspace(name, words.type, size) for name in ("bits", "marks")}
    own |= {name: workspace(name, U8, tiles) for name in ("woken", "active")}
    own |= {
        "flag": workspace("flag", U32, 1),
        "source": batch.inputs[0],
        "target": batch.target,
        **batch.sides,
    }

    def subfield(*parities: int) -> Launch:
        pairs = zip("xyz", parities[::-1], corner[::-1], strict=False)
        moved = {"parity_z": 0} | {
            f"parity_{axis}": (each + start) % 2 for axis, each, start in pairs
        }
        return _delete_simple_points(workers, ndim).over(tiles, 64, **own, **moved)

    one_round = [
        fill(workers, own["flag"], U32, 1),
        _mark_candidates(workers, ndim).over(tiles, 64, **own),
        *itertools.starmap(subfield, itertools.product((0, 1), repeat=ndim)),
    ]
    lines = batch.total // width, columns, 16
    return named(
        "subfields",
        fill(workers, own["bits"], words.type, size),
        fill(workers, own["woken"], U8, tiles, 1),
        _pack_rows(workers, ndim).over_rows(*lines, **own),
        *([Repeat(one_round, own["flag"])] if rounds is None else one_round * rounds),
        _unpack_rows(workers, ndim).over_rows(*lines, **own),
    )
