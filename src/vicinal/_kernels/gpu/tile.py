"""The GPU's skeleton: where a work-group's tile lies, how it comes in and how it goes out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import (
    Index,
    Pointer,
    Value,
    Variable,
    assign,
    group_id,
    local,
    loop,
    minimum,
    named,
    otherwise,
    parameter,
    thread_id,
    when,
)
from vicinal._kernels.gpu.tiling import Tiling
from vicinal._kernels.job import Job, Planes, Ports, ceil_div
from vicinal._kernels.ports import Layer, Results, Target

PACK = 4  # elements in a packed access
_LOADS_IN_FLIGHT = 16  # by each thread, to cover the latency of memory


class Piece(NamedTuple):
    """A rectangle of input positions, from the corner of a tile."""

    layer: Index
    top: Index
    left: Index
    rows: Index
    columns: Index


def has_packed_stores(job: Job, pack: int = PACK) -> bool:
    """Whether every row that the store function touches is whole packs."""
    stacks = [job.target] + [
        planes
        for planes, operand in zip(job.operands, job.ports.operands, strict=True)
        if isinstance(planes, Planes) and operand.varies == "by pixel"
    ]
    return job.width % pack == 0 and all(planes.is_aligned(pack) for planes in stacks)


class Tile:
    def __init__(
        self, ports: Ports, tiling: Tiling, cell: Type, slack: int = 0, is_layered: bool = True
    ) -> None:
        self._ports, self._tiling, self._cell, self._is_layered = ports, tiling, cell, is_layered
        self.cells = local("tile", cell, tiling.pitch * tiling.depth + slack)
        self.left = named("left", group_id(0) * tiling.width)
        self.top = named("top", group_id(1) * tiling.height)
        self.plane = named("plane", group_id(2))
        self.x = named("x", thread_id() & (tiling.across - 1))
        self.y = named("y", thread_id() >> (tiling.across.bit_length() - 1))

    def _layer(self, index: Index) -> Layer:
        return Layer(self._ports, self.plane + index, self._cell, is_plain=not self._is_layered)

    def stage(self, piece: Piece, into: Pointer) -> None:
        """Load a rectangle of input positions."""
        source = self._layer(piece.layer)
        top, left = self.top + piece.top, self.left + piece.left
        self._stage(source, piece, into, source.holds(top, left, piece.rows, piece.columns))

    def _stage(self, source: Layer, piece: Piece, into: Pointer, interior: Value | None) -> None:
        tiling, (_, top, left, rows, columns) = self._tiling, piece
        slots = ceil_div(columns if isinstance(columns, int) else tiling.pitch, tiling.across)
        # Where this is only the path for edges, its registers must not crowd out other groups.
        loads = _LOADS_IN_FLIGHT // 2 if interior is None else _LOADS_IN_FLIGHT
        batch = min(ceil_div(loads, slots), ceil_div(tiling.depth, tiling.down))
        xs = [self.x + slot * tiling.across for slot in range(slots)]
        places = [self.left + left + minimum(x, columns - 1) for x in xs]

        for first in loop(self.y, rows, tiling.down * batch, name="row"):
            ys = [first + i * tiling.down for i in range(batch)]
            positions = [self.top + top + minimum(y, rows - 1) for y in ys]
            if interior is None:
                pixels = source.gather(positions, places)
            else:  # inside the loop: PoCL 5 crashes on a choice of loops between barriers
                chosen = [Variable("pixel", source.fill) for _ in range(batch * slots)]
                with when(interior):
                    stored = [source.row(y)[x] for y in positions for x in places]
                    assign(chosen, [source.finish(value) for value in stored])
                with otherwise():
                    assign(chosen, source.gather(positions, places))
                pixels = [pixel.value for pixel in chosen]
            corner = named("corner", into + (first * tiling.pitch + self.x))
            for index, pixel in enumerate(pixels):
                i, slot = divmod(index, slots)
                with when((ys[i] < rows) & (xs[slot] < columns)):
                    corner[i * tiling.down * tiling.pitch + slot * tiling.across] = pixel

    def stage_packed(self, layer: int, columns: int, into: Pointer, shift: int) -> None:
        """`stage` for the tile's own halo, where `shift` aligns it with the source's packs."""
        tiling, source = self._tiling, self._layer(layer)
        rows, packs = tiling.depth, ceil_div(shift + columns, PACK)
        with when(source.holds(self.top, self.left - shift, rows, packs * PACK)):
            loaded = []
            for start in range(0, rows * packs, tiling.threads):
                index = thread_id() + start
                pack = minimum(index, rows * packs - 1)
                y = pack // packs
                x = (pack - y * packs) * PACK
                stored = (source.row(self.top + y) + (self.left - shift + x)).load_packed(PACK)
                loaded.append((index, y * tiling.pitch + x, stored))
            for index, cell, stored in loaded:
                with when(index < rows * packs):
                    (into + cell).store_packed([source.finish(value) for value in stored])
        with otherwise():
            self._stage(source, Piece(layer, 0, 0, rows, columns), into + shift, interior=None)

    def emit(
        self, y: Value, values: Sequence[Results], result: Type, *, packed: bool = False
    ) -> None:
        """Store a thread's values in a row of the tile: a pack, or else `across` apart."""
        y, width = self.top + y, parameter("width", I32)
        with when(y < parameter("height", I32)):
            target = Target(self._ports, self.plane, y, result)
            step = PACK if packed else 1
            for i in range(0, len(values), step):
                x = self.left + self.x * step + i * self._tiling.across
                with when(x < width):
                    target.store_packed(x, values[i : i + step])
