"""Finds the trace of a function for a call: by replaying an earlier one, or by a new run.

A trace holds for any numbers that pass its guards. Its replay gives its program's parameters.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

from vicinal._api.numbers import TracedNumber
from vicinal._api.traced import Traced
from vicinal._forks import without_forks
from vicinal._ir.regions import Shape
from vicinal._ir.tracing import Replay, Trace, example, static
from vicinal._runtime.cache import CACHE, Entry
from vicinal._runtime.signatures import size_of

# Runs a function on stand-ins for arrays of some shapes, and on some numbers.
Run: TypeAlias = Callable[[Sequence[Shape], Sequence[Any]], Traced]

_MOST_VARIANTS = 32


class Found(NamedTuple):
    """A trace, with what it comes to for one call."""

    traced: Traced
    parameters: Sequence[Any]
    shapes: Sequence[Shape]  # of the results


class _Traces(Entry):
    """The traces of one kind of call, latest first, each with a key for the arrays it read."""

    def __init__(self) -> None:
        self.variants = list[tuple[Replay, Traced, Hashable]]()


class Request(NamedTuple):
    """A call of a function, taken apart."""

    key: Hashable  # for all but the numbers, the shapes and the pixels
    numbers: Sequence[Any]
    shapes: tuple[Shape, ...]
    arrays: Sequence[Any]
    run: Run

    def found(self, *, for_any_size: bool = False) -> Found:
        """Return its trace. One that is `for_any_size` may have been made for other shapes."""
        exact, general = (self.key, self.shapes), (self.key, *map(len, self.shapes))
        if found := (for_any_size and self._replayed(general)) or self._replayed(exact):
            return found
        with without_forks():
            found, replay = self._traced()
            key: Hashable = exact
            # As with plans, only a second size is worth the longer trace.
            if for_any_size and CACHE.has_seen(general) and (sized := self._sized(found.traced)):
                key, replay = general, sized
        traces, traced = CACHE.get(key) or _Traces(), found.traced
        variant = replay, traced, traced.values_read(self.arrays)
        traces.variants = [variant, *traces.variants[: _MOST_VARIANTS - 1]]
        size = sum(replay.nbytes + traced.size for replay, traced, _ in traces.variants)
        CACHE.add(key, traces, size + size_of(exact))
        return found

    def _replayed(self, key: Hashable) -> Found | None:
        if (traces := CACHE.get(key)) is None:
            return None
        traces.is_recent = True
        for replay, traced, read in traces.variants:
            is_same = not traced.read or traced.values_read(self.arrays) == read
            if is_same and (values := replay.run(self.shapes, self.numbers, object())):
                return Found(traced, *values)
        return None

    def _stand_ins(self, trace: Trace) -> list[TracedNumber]:
        params = (trace.param(f"values[{i}]", each) for i, each in enumerate(self.numbers))
        return [TracedNumber(trace, param.name, param.value) for param in params]

    def _traced(self) -> tuple[Found, Replay]:
        traced, numbers = None, self._stand_ins(trace := Trace())
        # Code that needs a true number gets one. Any other error comes again.
        with suppress(*[Exception] * bool(numbers)):
            traced = self.run(self.shapes, numbers)
        traced = traced or self.run(self.shapes, static(numbers))
        parameters, traced.parameters = traced.parameters, []
        replay = trace.finish((parameters, traced.shapes))
        return Found(traced, example(parameters), traced.shapes), replay

    def _sized(self, traced: Traced) -> Replay | None:
        """Run the function again on traced sizes, only to learn for which its program holds."""
        if not traced.is_direct or traced.read:
            return None
        numbers = self._stand_ins(trace := Trace())
        with suppress(TypeError, AttributeError):  # some of NumPy's functions need true integers
            again = self.run(trace.sizes("sizes", self.shapes), numbers)
            if again.program.structure == traced.program.structure:
                return trace.finish((again.parameters, again.shapes))
        return None
