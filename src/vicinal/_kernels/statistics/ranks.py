"""The pixels of given ranks in whole images, by a radix selection: a digit of the key at a time."""

from __future__ import annotations

from collections.abc import Iterator

from vicinal._compiler.ir import I32, I64, U64, Type
from vicinal._compiler.language import Value, Variable, constant, loop, parameter, select
from vicinal._kernels.global_node import Algorithm, Batch, Command, named
from vicinal._kernels.keys import from_key, key_type, to_key
from vicinal._kernels.numbers import storage
from vicinal._kernels.parallel import Workers, array, fill, kernel, workspace
from vicinal._kernels.statistics.histogram import Bins, count_pixels
from vicinal._kernels.statistics.totals import Pixels
from vicinal._records import frozen

_DIGIT = 11  # bits


@frozen
class ByDigit:
    """The next digit of those keys whose higher digits are the ones found so far."""

    def __call__(self, source: Type, histogram: Value) -> Bins:
        found, bins = array("found", U64)[histogram], parameter("bins", I32)

        def of(stored: Value) -> tuple[Value, Value]:
            rest = (to_key(stored, source).cast(U64) ^ found) >> parameter("shift", U64)
            return rest.cast(I32), rest < bins.cast(U64)

        return Bins(bins, of, takes_vectors=True)


@kernel
def _choose_digit(workers: Workers, type: Type) -> None:
    """`below` counts the pixels that earlier digits have shown to be less."""
    found, below = (array(name, U64, writable=True) for name in ("found", "below"))
    for item in workers.items():
        counts = array("counts", U64) + item * workers.size("stride")
        rank = array("ranks", I64)[item]
        running, passed = Variable("running", below[item]), Variable("passed", below[item])
        digit = Variable("digit", constant(0, U64))
        for bin in loop(0, workers.size("stride") - 1, name="bin"):
            running.value += counts[bin]
            is_passed = running.value <= rank.cast(U64)
            digit.value += is_passed.cast(U64)
            passed.value = select(is_passed, running.value, passed.value)
        below[item] = passed.value
        found[item] = key = found[item] | digit.value << parameter("shift", U64)
        array("target", storage(type), writable=True)[item] = from_key(
            key.cast(key_type(type)), type
        )


@frozen
class SelectRanks(Algorithm):
    """Its inputs are the image, perhaps its validity, and `count` ranks for each image."""

    title, cost = "pixels of given ranks", 3.0

    pixels: Pixels
    count: int

    def lengths(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return *(1 for _ in shape[1:]), self.count

    def digits(self, pixels: int) -> list[tuple[int, int]]:
        """The place and the bins of each. Small images would spend their time on many bins."""
        width = min(_DIGIT, max(pixels.bit_length() - 2, 2))
        stops = range(8 * self.result.itemsize, 0, -width)
        return [(max(stop - width, 0), 1 << min(stop, width)) for stop in stops]

    def commands(self, batch: Batch) -> list[Command]:
        return named("radix selection", *self._launches(batch))

    def _launches(self, batch: Batch) -> Iterator[Command]:
        items, digits = batch.count * self.count, self.digits(batch.pixels)
        room = items * digits[0][1]
        workers, counts = batch.workers(room), workspace("counts", U64, room)
        state = {name: workspace(name, U64, items) for name in ("found", "below")}
        yield from (fill(workers, slot, U64, items) for slot in state.values())
        for shift, bins in digits:
            yield from count_pixels(
                batch, self.pixels, ByDigit(), bins, counts, self.count, shift=shift, **state
            )
            yield _choose_digit(workers, self.result).over(
                items,
                bins,
                counts=counts,
                stride=bins,
                shift=shift,
                ranks=batch.inputs[-1],
                target=batch.target,
                **state,
            )
