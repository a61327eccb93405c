"""A forest of disjoint sets that all threads change at once, without locks.

An element holds its parent, and a root holds itself. Only a root is ever linked, by one
compare-and-exchange, and always under a smaller root. A thread that reads a stale parent finds an
earlier root, whose exchange then fails and tells it more (Anderson and Woll 1991; Jaiganesh and
Burtscher 2018). So the sets, and the least element of each, do not depend on the threads' order.
"""

from __future__ import annotations

from vicinal._compiler.ir import I32, I64
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    maximum,
    minimum,
    repeating,
    when,
)
from vicinal._records import frozen

_SHORT_PATH = 16


@frozen
class Forest:
    parents: Pointer

    def _place(self, element: Value) -> Pointer:
        return self.parents + element.cast(I64)

    def root(self, element: Value) -> Value:
        """Find an element's root, and halve the path on the way."""
        here = Variable("here", element.cast(self.parents.type))
        above = Variable("above", self._place(here.value).load())
        with repeating(lambda: above.value.differs(here.value)):
            further = self._place(above.value).load()
            with when(further.differs(above.value)):
                self._place(here.value).store(further)
            here.value = further
            above.value = self._place(further).load()
        return here.value

    def join(self, first: Value, second: Value) -> None:
        a, b = Variable("a", self.root(first)), Variable("b", self.root(second))
        with repeating(lambda: a.value.differs(b.value)):
            low, high = minimum(a.value, b.value), maximum(a.value, b.value)
            found = self._place(high).compare_exchange(high, low)
            a.value, b.value = low, low
            with when(found.differs(high)):
                a.value = self.root(found)

    def flatten(self, element: Value) -> Value:
        """Point an element at its root, and give that. No set may be joined meanwhile.

        A long path is halved by exchanges, which cannot undo another thread's flattening.
        """
        here = Variable("here", self._place(element).load())
        above = Variable("above", self._place(here.value).load())
        with when(above.value.differs(here.value)):
            steps = Variable("steps", constant(0, I32))
            with repeating(lambda: above.value.differs(here.value)):
                further = self._place(above.value).load()
                with when((steps.value > _SHORT_PATH) & further.differs(above.value)):
                    self._place(here.value).compare_exchange(above.value, further)
                steps.value += 1
                here.value = further
                above.value = self._place(further).load()
            self._place(element).store(here.value)
        return here.value
