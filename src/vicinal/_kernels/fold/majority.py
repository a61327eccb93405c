"""The commonest value in a window, by comparing every pair of its cells.

Each cell counts its like from itself on. A value's first cell so has its whole count, and no later
one can outdo that.
"""

from __future__ import annotations

from vicinal._compiler.ir import U8, Type
from vicinal._compiler.language import Value, Variable, constant, loop, select
from vicinal._kernels.fold.arithmetic import Cells
from vicinal._records import frozen


@frozen
class Commonest:
    """The commonest value under a window, and of several the least. Validity may follow."""

    result: Type
    counter: Type
    has_validity: bool
    name, registers = "majority", 2

    @property
    def types(self) -> tuple[Type, ...]:
        return (self.result,) + (U8,) * self.has_validity

    def __call__(self, cells: Cells, count: int, lanes: int) -> list[Value]:
        none = constant(0, self.counter, lanes)
        winners = [Variable("winner", constant(0, self.result, lanes)) for _ in range(count)]
        records = [Variable("record", none) for _ in range(count)]
        for cell in loop(0, cells.size, name="cell"):
            candidates = cells.read(0, cell)
            votes = [Variable("votes", none) for _ in range(count)]
            for later in loop(cell, cells.size, name="later"):
                alike = [*map(Value.equals, cells.read(0, later), candidates)]
                if self.has_validity:
                    pairs = zip(alike, cells.read(1, later), strict=True)
                    alike = [is_alike & valid.differs(0) for is_alike, valid in pairs]
                for own, is_alike in zip(votes, alike, strict=True):
                    own.value += is_alike.cast(self.counter)
            for winner, record, candidate, own in zip(
                winners, records, candidates, votes, strict=True
            ):
                is_tied = own.value.equals(record.value)
                wins = (own.value > record.value) | (is_tied & (candidate < winner.value))
                winner.value = select(wins, candidate, winner.value)
                record.value = select(wins, own.value, record.value)
        return [winner.value for winner in winners]
