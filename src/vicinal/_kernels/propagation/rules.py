"""What a pixel's neighbours offer it. Its key falls to the least offer."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TypeAlias

from vicinal._compiler.ir import U8, U32, Type
from vicinal._compiler.language import Value, maximum, minimum, select
from vicinal._kernels.keys import top
from vicinal._kernels.propagation.grid import Neighbourhood
from vicinal._records import frozen


@frozen
class AboveFloor:
    """The least neighbour, but no less than the pixel's floor: reconstruction by erosion."""

    type: Type
    neighbourhood: Neighbourhood

    @property
    def guide(self) -> Type:
        """The type of what a pixel knows of itself, which never changes."""
        return self.type

    def may_fall(self, floor: Value) -> Value:
        return floor.differs(top(self.type))

    def offer(self, floor: Value, neighbours: Sequence[Value]) -> Value:
        return maximum(functools.reduce(minimum, neighbours), floor)


@frozen
class AlongLinks:
    """The least of the neighbours that the pixel has a bit for, and one more if it `counts`."""

    type: Type
    neighbourhood: Neighbourhood
    counts: bool

    @property
    def guide(self) -> Type:
        return U8 if len(self.neighbourhood.steps) <= 8 else U32

    def may_fall(self, links: Value) -> Value:
        return links.differs(0)

    def offer(self, links: Value, neighbours: Sequence[Value]) -> Value:
        none, bits = top(self.type), links.cast(U32)
        linked = (select((bits & 1 << i).differs(0), n, none) for i, n in enumerate(neighbours))
        least = functools.reduce(minimum, linked)
        return minimum(least, none - 1) + 1 if self.counts else least


Rule: TypeAlias = AboveFloor | AlongLinks
