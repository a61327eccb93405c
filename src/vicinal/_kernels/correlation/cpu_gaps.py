"""Finds where a CPU's strip has missing pixels. Elsewhere the sum of the valid weights is known."""

from __future__ import annotations

from vicinal._compiler.ir import I64
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    maximum,
    minimum,
    parameter,
    scratch,
    select,
)
from vicinal._kernels.numbers import integer
from vicinal._kernels.parallel import any_lane


class Gaps:
    """A row for each block of a strip's columns: the one after the block's latest gap."""

    def __init__(self, width: Value, block: int, lanes: int) -> None:
        self._width, self._block, self._lanes = width, block, lanes
        self._rows = scratch(I64, parameter("gaps_at", I64))
        for index in loop(0, width // block + 1):
            self._rows[index] = constant(0, I64)

    def note(self, row: Value, validity: Pointer, x: Value) -> Value:
        """Return whether the windows of the block at `x` meet a gap in a row of validity."""
        lanes, end = self._lanes, minimum(x + self._block, self._width) + parameter("halo_x", I64)
        bits = integer("u", validity.type.itemsize)
        one = constant(1, validity.type, lanes).bitcast(bits)
        apart = Variable("apart", constant(0, bits, lanes))
        for at in loop(x, end, lanes):
            apart.value |= (validity + at).load(lanes).bitcast(bits) ^ one
        has_gap, last = any_lane(apart.value.differs(0)), self._rows + x // self._block
        last.store(select(has_gap, row + 1, last.load()))
        return has_gap

    def reach(self, top: Value, x: Value, count: int) -> Value:
        """Whether a gap has been noted from a row on, for any of up to a block of outputs."""
        ends = maximum(x, 0), minimum(x + count, self._width) - 1
        return maximum(*(self._rows[maximum(end, 0) // self._block] for end in ends)) > top
