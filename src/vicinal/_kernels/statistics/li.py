"""The threshold of least cross entropy, by the iteration of Li and Tam 1998.

It starts at the mean. Each round moves it to the logarithmic mean of the two classes' means, which
are counted from the least pixel. As in scikit-image, it stops at a move of no more than half the
step between two values. For floats, that step is the least that the rounds have come across.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from vicinal._compiler.ir import F64, I64, U32, U64, Type
from vicinal._compiler.language import Pointer, Value, constant, fabs, rint, select, when
from vicinal._ir.regions import Shape
from vicinal._kernels.blocks.rule import BlockRule, Images, Task, Worker
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.job import Repeat
from vicinal._kernels.keys import from_key, key_type
from vicinal._kernels.numbers import decode, encode, is_float, storage
from vicinal._kernels.parallel import Dense, Workers, array, fill, kernel, workspace
from vicinal._kernels.phase import Phase, Results, resized
from vicinal._kernels.pointwise.functions import Operation
from vicinal._kernels.statistics.blocks import ReductionInBlocks
from vicinal._kernels.statistics.totals import CountedPixels, Extremes, Totals, extremes_of, totals
from vicinal._records import frozen

_STATE = 4  # numbers of an image: its least pixel, the threshold above that, the step, the rounds
_MOST_ROUNDS = 1000
_DONE = -1.0
_BASE = 65536.0


@frozen
class Classes:
    """The two pixels nearest to the threshold, and the count and the sum below it and above it.

    Integers are summed digit by digit, which is exact in any order.
    """

    digits: int
    type: Type = F64

    @classmethod
    def of(cls, source: Type) -> Classes:
        return cls(1 if is_float(source) else max(source.itemsize // 2, 1))

    @property
    def operations(self) -> Sequence[Operation]:
        sums: list[Operation] = ["sum"]
        return ["max", "min", *sums * (2 + 2 * self.digits)]

    def __call__(self, stored: Value, source: Type, image: Value, at: Value) -> Sequence[Value]:
        state = array("centre", F64) + image * _STATE
        x = decode(stored, source).cast(F64) - state[0]
        is_above, parts = x > state[1], [x]
        for place in range(self.digits - 1, 0, -1):
            leading = rint(parts[-1] * _BASE**-place) * _BASE**place
            parts[-1:] = leading, parts[-1] - leading
        below = [select(is_above, 0.0, v) for v in (constant(1, F64), *parts)]
        above = [select(is_above, v, 0.0) for v in (constant(1, F64), *parts)]
        return select(is_above, -math.inf, x), select(is_above, x, math.inf), *below, *above

    def read(self, sums: Pointer, *, is_above: bool) -> tuple[Value, Value]:
        """The count and the sum of one class."""
        count, *parts = (sums[2 + is_above * (self.digits + 1) + i] for i in range(self.digits + 1))
        return count, functools.reduce(operator.add, parts)


def _logarithm(x: Value) -> Value:
    """Return a positive number's logarithm by a series, since devices differ in their own."""
    bits = x.bitcast(I64)
    exponent = (bits - constant(math.sqrt(0.5), F64).bitcast(I64)) >> 52
    mantissa = (bits.bitcast(U64) - (exponent.bitcast(U64) << 52)).bitcast(F64)
    z, series = (mantissa - 1.0) / (mantissa + 1.0), constant(0, F64)
    for power in range(23, 0, -2):
        series = series * (z * z) + 2 / power
    return exponent.cast(F64) * math.log(2) + z * series


def _state(image: Value) -> Pointer:
    return array("state", F64, writable=True) + image * _STATE


@kernel
def _start_at_least(workers: Workers, source: Type) -> None:
    """The first round parts the least pixels from the others, which gives the mean and a step."""
    for image in workers.items():
        key = array("extremes", key_type(source))[image * 2]
        least = decode(from_key(key, source), source).cast(F64)
        for index, value in enumerate((least, *(constant(n, F64) for n in (0, math.inf, 0)))):
            _state(image)[index] = value


@kernel
def _move_threshold(workers: Workers, source: Type, result: Type, is_in_place: bool) -> None:
    classes = Classes.of(source)
    for image in workers.items():
        state, sums = _state(image), array("sums", F64) + image * len(classes.operations)
        earlier = state if is_in_place else array("earlier", F64) + image * _STATE
        least, old, step, rounds = before = [earlier[index] for index in range(_STATE)]
        for index, value in enumerate(before):
            state[index] = value
        with when(rounds.differs(_DONE)):
            below, sum_below = classes.read(sums, is_above=False)
            above, sum_above = classes.read(sums, is_above=True)
            low, high, gap = sum_below / below, sum_above / above, sums[1] - sums[0]
            step = select(gap < step, gap, step) if is_float(source) else constant(1, F64)
            is_first, is_parted = rounds.equals(0), (low > 0) & (above > 0)
            moved = select(is_parted, (low - high) / (_logarithm(low) - _logarithm(high)), old)
            new = select(is_first, (sum_below + sum_above) / (below + above), moved)
            goes_on = is_first | ((fabs(new - old) > step * 0.5) & (rounds < _MOST_ROUNDS))
            state[1], state[2], state[3] = new, step, select(goes_on, rounds + 1.0, _DONE)
            with when(goes_on):
                array("flag", U32, writable=True)[0] = constant(1, U32)
        array("target", storage(result), writable=True)[image] = encode(state[1] + least, result)


@frozen
class LiThreshold(Algorithm):
    """Li's threshold, from the image and perhaps its validity."""

    title, cost = "Li's threshold", 3.0

    pixels: CountedPixels

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (1,) * len(shape)

    def commands(self, batch: Batch) -> Iterator[Command]:
        source, flag = self.pixels.type, workspace("flag", U32, 1)
        classes = Classes.of(source)
        sizes = {"extremes": 2, "state": _STATE, "sums": len(classes.operations)}
        arrays: dict[str, Any] = {
            name: workspace(name, F64, batch.count * n) for name, n in sizes.items()
        }
        workers = batch.workers(batch.count * sizes["sums"])
        each_round = [
            *totals(batch, classes, self.pixels, arrays["sums"], centre=arrays["state"]),
            fill(workers, flag, U32, 1),
            _move_threshold(workers, source, self.result, True).over(
                batch.count, **arrays, flag=flag, target=batch.target
            ),
        ]
        yield from named(
            "pieces",
            *totals(batch, Extremes.of(source), self.pixels, arrays["extremes"]),
            _start_at_least(workers, source).over(batch.count, **arrays),
            Repeat(each_round, flag),
        )

    @property
    def block_rule(self) -> type[BlockRule[Any]]:
        return _LiInBlocks


@frozen
class LiRound(Phase):
    """One round alone: from the classes' sums and the state, or at first from the extremes."""

    threshold: LiThreshold
    ndim = 1

    def results(self, shape: Shape) -> Results:
        state, target = (resized(shape, -1, length) for length in (_STATE, 1))
        return {"state": (F64, state), "target": (self.threshold.result, target), "flag": (U32, ())}

    def commands(self, batch: Batch, targets: Mapping[str, Dense]) -> Iterator[Command]:
        workers, source = batch.workers(batch.count * _STATE), self.threshold.pixels.type
        if len(batch.inputs) == 1:
            yield _start_at_least(workers, source).over(
                batch.count, extremes=batch.inputs[0], **targets
            )
            return
        sums, earlier = batch.inputs
        move = _move_threshold(workers, source, self.threshold.result, False)
        yield fill(workers, targets["flag"], U32, 1)
        yield move.over(batch.count, sums=sums, earlier=earlier, **targets)


def _li_round(worker: Worker, phase: LiRound, *inputs: NDArray[Any]) -> list[Any]:
    state, threshold, flag = worker.phase(phase, *inputs).values()
    return [state, threshold, bool(flag)]


class _LiInBlocks(ReductionInBlocks[LiThreshold]):
    passes, has_rounds = 3, True

    def bytes_of_image(self, pixels: int) -> int:
        return 512

    def run(self, task: Task, result: Images) -> None:
        driver, groups = task.driver, [*self._groups(task)]
        states = driver.shelf(task.partition.counts)
        classes = Totals(F64, Classes.of(self.pixels.type), self.pixels)
        move = functools.partial(_li_round, driver.worker, LiRound(self.algorithm))
        for group, _ in groups:
            (states[group],) = driver.split(
                driver.call(move, self._totals(task, group, extremes_of(self.pixels))), 1
            )
        while groups:
            flags = []
            for group, box in groups:
                moved = driver.call(
                    move, self._totals(task, group, classes, states[group]), states[group]
                )
                states[group], threshold, goes_on = driver.split(moved, 3)
                result[box] = [threshold]
                flags.append(goes_on)
            groups = [*itertools.compress(groups, driver.wait(flags))]
