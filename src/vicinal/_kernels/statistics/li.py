"""The threshold of least cross entropy, by the iteration of Li and Tam 1998.

It starts at the mean. Each round moves it to the logarithmic mean of the two classes' means, which
are counted from the least pixel. As in scikit-image, it stops at a move of no more than half the
step between two values. For floats, that step is the least that the rounds have come across.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from vicinal._compiler.ir import F64, I64, U32, U64, Type
from vicinal._compiler.language import Pointer, Value, constant, fabs, select, when
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.job import Repeat
from vicinal._kernels.keys import from_key, key_type
from vicinal._kernels.numbers import decode, encode, is_float, storage
from vicinal._kernels.parallel import Workers, array, fill, kernel, workspace
from vicinal._kernels.pointwise.functions import Operation
from vicinal._kernels.statistics.totals import Extremes, Pixels, totals

_STATE = 4  # numbers of an image: its least pixel, the threshold above that, the step, the rounds
_MOST_ROUNDS = 1000
_DONE = -1.0


@dataclass(frozen=True)
class _Classes:
    """The count and the sum below the threshold and above it, and the two pixels nearest to it."""

    type: Type = F64
    operations: tuple[Operation, ...] = ("sum", "sum", "sum", "sum", "max", "min")

    def __call__(self, stored: Value, source: Type, image: Value) -> Sequence[Value]:
        state = array("state", F64) + image * _STATE
        x = decode(stored, source).cast(F64) - state[0]
        is_above, one = x > state[1], constant(1, F64)
        below = [select(is_above, 0.0, v) for v in (one, x)]
        above = [select(is_above, v, 0.0) for v in (one, x)]
        return *below, *above, select(is_above, -math.inf, x), select(is_above, x, math.inf)


def _logarithm(x: Value) -> Value:
    """Of a positive number, by a series, since the devices' own differ in their last bits."""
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
def _move_threshold(workers: Workers, source: Type, result: Type) -> None:
    for image in workers.items():
        state, sums = _state(image), array("sums", F64) + image * len(_Classes().operations)
        least, old, step, rounds = (state[index] for index in range(_STATE))
        with when(rounds.differs(_DONE)):
            low, high, gap = sums[1] / sums[0], sums[3] / sums[2], sums[5] - sums[4]
            step = select(gap < step, gap, step) if is_float(source) else constant(1, F64)
            is_first, is_parted = rounds.equals(0), (low > 0) & (sums[2] > 0)
            moved = select(is_parted, (low - high) / (_logarithm(low) - _logarithm(high)), old)
            new = select(is_first, (sums[1] + sums[3]) / (sums[0] + sums[2]), moved)
            goes_on = is_first | ((fabs(new - old) > step * 0.5) & (rounds < _MOST_ROUNDS))
            state[1], state[2], state[3] = new, step, select(goes_on, rounds + 1.0, _DONE)
            array("target", storage(result), writable=True)[image] = encode(new + least, result)
            with when(goes_on):
                array("flag", U32, writable=True)[0] = constant(1, U32)


@dataclass(frozen=True)
class LiThreshold(Algorithm):
    """Its inputs are the image and perhaps its validity."""

    title, cost = "Li's threshold", 3.0

    pixels: Pixels

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (1,) * len(shape)

    def commands(self, batch: Batch) -> Iterator[Command]:
        source, classes, flag = self.pixels.type, _Classes(), workspace("flag", U32, 1)
        sizes = {"extremes": 2, "state": _STATE, "sums": len(classes.operations)}
        arrays: dict[str, Any] = {
            name: workspace(name, F64, batch.count * n) for name, n in sizes.items()
        }
        workers = batch.workers(batch.count * sizes["sums"])
        each_round = [
            *totals(batch, classes, self.pixels, arrays["sums"], state=arrays["state"]),
            fill(workers, flag, U32, 1),
            _move_threshold(workers, source, self.result).over(
                batch.count, **arrays, flag=flag, target=batch.target
            ),
        ]
        yield from named(
            "pieces",
            *totals(batch, Extremes.of(source), self.pixels, arrays["extremes"]),
            _start_at_least(workers, source).over(batch.count, **arrays),
            Repeat(each_round, flag),
        )
