"""The thresholds that leave the least variance within several classes (Liao et al. 2001).

Dynamic programming finds them, and halves its range at each step, since a later class never ends
earlier (Wu 1991). The criterion is nearly flat there, so the thresholds nearby are then scored as
scikit-image scores them, in float32.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from vicinal._compiler.ir import F32, F64, I32, U64, Type
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    assign,
    constant,
    loop,
    maximum,
    minimum,
    repeating,
    select,
    when,
)
from vicinal._kernels.parallel import Workers, array, divide

MOST_CLASSES = 8

_NEARBY = {2: 16, 3: 16, 4: 4, 5: 2, 6: 1, 7: 1, 8: 1}  # bins on each side, by the classes

# The part that a class has in the criterion, from its first bin and the one after its last.
_Score: TypeAlias = Callable[[Value, Value], Value]


def room_for(classes: int) -> dict[str, int]:
    """Return the arrays that an image needs, with the words of 8 bytes that each has for a bin."""
    return {"sums64": 4, "sums32": 2, "scores": 2 * classes, "starts": classes}


class BestClasses:
    """One thread's search of one image's histogram for the best classes, within a kernel."""

    def __init__(self, workers: Workers, image: Value, bins: Value, classes: int) -> None:
        self._stride, self._image = workers.size("stride"), image
        self._counts, self._bins, self._classes = (
            array("counts", U64) + image * self._stride,
            bins,
            classes,
        )

    def _rows(self, name: str, type: Type, count: int) -> list[Pointer]:
        start = array(name, type, writable=True) + self._image * (2 * count) * self._stride
        return [start + 2 * row * self._stride for row in range(count)]

    def _score(self, type: Type) -> _Score:
        """Sum up the histogram. In float32 the first bin counts as level 1, as in scikit-image."""
        total, is_single = Variable("total", constant(0, U64)), type == F32
        for bin in loop(0, self._bins, name="bin"):
            total.value += self._counts[bin]
        weights, moments = rows = self._rows(f"sums{8 * type.itemsize}", type, 2)
        running = [Variable("running", constant(0, type)) for _ in rows]
        weights[0] = moments[0] = constant(0, type)
        for bin in loop(0, self._bins, name="bin"):
            count = self._counts[bin].cast(F64)
            share = (count / total.value.cast(F64)).cast(type) if is_single else count
            for each, term, row in zip(
                running, (share, maximum(bin, int(is_single)).cast(type) * share), rows, strict=True
            ):
                each.value = row[bin + 1] = each.value + term

        def score(first: Value, stop: Value) -> Value:
            weight, moment = (row[stop] - row[first] for row in rows)
            counts = (weight > 0) & (stop > int(is_single))
            return select(counts, moment * moment / weight, 0.0)

        return score

    def _best_starts(self, score: _Score) -> list[Value]:
        """Return the first bin of each class but the first. A row is for one class more."""
        scores, starts = (
            self._rows("scores", F64, self._classes),
            self._rows("starts", I32, self._classes),
        )
        bins, zero = self._bins, constant(0, I32)
        for stop in loop(0, bins + 1, name="stop"):
            scores[0][stop] = score(zero, stop)
        for before, row, start in zip(scores, scores[1:], starts[1:], strict=False):
            row[0], start[0], half = scores[0][0], zero, Variable("spacing", constant(1 << 20, I32))
            with repeating(lambda half=half: half.value > 0):  # type: ignore[misc]
                for stop in loop(step := half.value, bins + 1, 2 * step, name="stop"):
                    last = select(stop + step <= bins, start[minimum(stop + step, bins)], stop)
                    best = Best(F64)
                    for first in loop(
                        least := start[stop - step], maximum(minimum(last, stop), least) + 1
                    ):
                        best.consider(before[first] + score(first, stop), first)
                    row[stop], start[stop] = best.score.value, best.index.value
                half.value >>= 1
        found = [bins]
        for start in reversed(starts[1:]):
            found.insert(0, start[found[0]])
        return found[:-1]

    def last_bins(self) -> list[Value]:
        """Return the last bin of each class but the last."""
        used = Variable("used", constant(0, I32))
        ends = [Variable("end", self._bins) for _ in range(self._classes - 1)]
        for bin in loop(0, self._bins, name="bin"):
            for index, end in enumerate(ends):
                end.value = select(
                    (self._counts[bin] > 0) & used.value.equals(index), bin + 1, end.value
                )
            used.value += (self._counts[bin] > 0).cast(I32)
        with when(used.value > self._classes):  # or else each value has a class of its own
            assign(ends, self._nearby(self._best_starts(self._score(F64)), self._score(F32)))
        return [end.value - 1 for end in ends]

    def _nearby(self, found: Sequence[Value], score: _Score) -> list[Value]:
        reach, best = _NEARBY[self._classes], Best(F32)

        def starts(choice: Value) -> list[Value]:
            moved = list[Value]()
            for each in reversed(found):
                choice, step = divide(choice, 2 * reach + 1)
                moved.insert(0, each + step - reach)
            return moved

        for choice in loop(0, (2 * reach + 1) ** len(found), name="choice"):
            classes = [*itertools.pairwise([constant(0, I32), *starts(choice), self._bins])]
            with when(functools.reduce(operator.and_, itertools.starmap(operator.lt, classes))):
                terms = itertools.starmap(score, [classes[0], classes[-1], *classes[1:-1]])
                best.consider(functools.reduce(operator.add, terms), choice)
        return starts(best.index.value)


class Best:
    """The first of the greatest scores."""

    def __init__(self, type: Type) -> None:
        self.score = Variable("score", constant(-float("inf") if type.kind == "f" else 0, type))
        self.index = Variable("index", constant(0, I32))

    def consider(self, score: Value, index: Value) -> None:
        is_better = score > self.score.value
        self.index.value = select(is_better, index, self.index.value)
        self.score.value = select(is_better, score, self.score.value)
