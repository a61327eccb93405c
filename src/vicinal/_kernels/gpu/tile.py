"""The GPU's skeleton: where a work-group's tile lies, how it comes in and how it goes out."""

from __future__ import annotations

from collections.abc import Sequence

from vicinal._compiler.ir import I32, Type
from vicinal._compiler.language import (
    Index,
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
    select,
    thread_id,
    when,
)
from vicinal._kernels.gpu.tiling import Tiling
from vicinal._kernels.job import Ports, ceil_div
from vicinal._kernels.ports import Source, Target

PACK = 4  # elements in a packed access
_LOADS_IN_FLIGHT = 16  # by each thread, to cover the latency of memory


class Tile:
    def __init__(self, ports: Ports, tiling: Tiling, cell: Type, slack: int = 0) -> None:
        self._ports, self._tiling = ports, tiling
        self.cells = local("tile", cell, tiling.pitch * tiling.depth + slack)
        self.left = named("left", group_id(0) * tiling.width)
        self.top = named("top", group_id(1) * tiling.height)
        self.plane = named("plane", group_id(2))
        self.x = named("x", thread_id() & (tiling.across - 1))
        self.y = named("y", thread_id() >> (tiling.across.bit_length() - 1))
        self._source = Source(ports, self.plane, cell)

    def _is_interior(self, top: Value, left: Value, rows: Index, columns: Index) -> Value:
        return self._source.rows.holds(top, rows) & self._source.columns.holds(left, columns)

    def stage(self, top: Value, left: Value, rows: Index, columns: Index, shift: int = 0) -> None:
        """Load a rectangle of input positions, to `shift` cells from the corner of the tile."""
        self._stage(top, left, rows, columns, shift, self._is_interior(top, left, rows, columns))

    def _stage(
        self,
        top: Value,
        left: Value,
        rows: Index,
        columns: Index,
        shift: int,
        interior: Value | None,
    ) -> None:
        tiling, source = self._tiling, self._source
        slots = ceil_div(columns if isinstance(columns, int) else tiling.pitch, tiling.across)
        # Where this is only the path for edges, its registers must not crowd out other groups.
        loads = _LOADS_IN_FLIGHT // 2 if interior is None else _LOADS_IN_FLIGHT
        batch = min(ceil_div(loads, slots), ceil_div(tiling.depth, tiling.down))
        xs = [self.x + slot * tiling.across for slot in range(slots)]
        places = [left + minimum(x, columns - 1) for x in xs]

        for first in loop(self.y, rows, tiling.down * batch, name="row"):
            ys = [first + i * tiling.down for i in range(batch)]
            positions = [top + minimum(y, rows - 1) for y in ys]
            if interior is None:
                pixels = self._near_edge(positions, places)
            else:  # inside the loop: PoCL 5 crashes on a choice of loops between barriers
                chosen = [Variable("pixel", source.fill) for _ in range(batch * slots)]
                with when(interior):
                    assign(chosen, self._inside(positions, places))
                with otherwise():
                    assign(chosen, self._near_edge(positions, places))
                pixels = [pixel.value for pixel in chosen]
            corner = named("corner", self.cells + (first * tiling.pitch + self.x + shift))
            for index, pixel in enumerate(pixels):
                i, slot = divmod(index, slots)
                with when((ys[i] < rows) & (xs[slot] < columns)):
                    corner[i * tiling.down * tiling.pitch + slot * tiling.across] = pixel

    def _inside(self, ys: Sequence[Value], xs: Sequence[Value]) -> list[Value]:
        return [self._source.finish(self._source.row(y)[x]) for y in ys for x in xs]

    def _near_edge(self, ys: Sequence[Value], xs: Sequence[Value]) -> list[Value]:
        source = self._source
        rows = [source.rows.locate(y) for y in ys]
        columns = [source.columns.locate(x) for x in xs]
        return [
            select(no_row | no_column, source.fill, source.finish(source.row(y)[x]))
            for y, no_row in rows
            for x, no_column in columns
        ]

    def stage_packed(self, rows: int, columns: int, shift: int) -> None:
        """`stage` for the tile's own halo, where `shift` aligns it with the source's packs."""
        tiling, source = self._tiling, self._source
        packs = ceil_div(shift + columns, PACK)
        with when(self._is_interior(self.top, self.left - shift, rows, packs * PACK)):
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
                    (self.cells + cell).store_packed([source.finish(value) for value in stored])
        with otherwise():
            self._stage(self.top, self.left, rows, columns, shift, interior=None)

    def emit(
        self, y: Value, values: Sequence[Value], result: Type, *, packed: bool = False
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
