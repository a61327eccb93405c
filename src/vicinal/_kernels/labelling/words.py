"""Words of bits that stand for consecutive pixels: 64 on a CPU, and 32 on a GPU."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator

from vicinal._compiler.ir import U8, U32, U64, Type
from vicinal._compiler.language import (
    WIDEST_PACK,
    Pointer,
    Value,
    Variable,
    bits_of,
    clamp,
    constant,
    count_ones,
    loop,
    mask_of,
    maximum,
    minimum,
    otherwise,
    repeating,
    select,
    shuffle,
    trailing_zeros,
    when,
)
from vicinal._kernels.parallel import Workers, divide
from vicinal._records import frozen


@frozen
class Words:
    workers: Workers

    @property
    def type(self) -> Type:
        return U32 if self.workers.threads else U64

    @property
    def bits(self) -> int:
        return 8 * self.type.itemsize

    def of(self, number: int) -> Value:
        return constant(number, self.type)

    def split(self, place: Value) -> tuple[Value, Value]:
        """The word that holds a place, and its bit there."""
        return place >> (self.bits.bit_length() - 1), place & (self.bits - 1)

    def bit(self, index: Value) -> Value:
        return self.of(1) << index.cast(self.type)

    def below(self, count: Value) -> Value:
        """The lowest bits, of any count."""
        low = self.bit(clamp(count, 0, self.bits - 1)) - 1
        return select(count >= self.bits, ~self.of(0), low)

    def count(self, word: Value) -> Value:
        return self.workers.number(count_ones(word))

    def set_bits(self, word: Value) -> Iterator[Value]:
        """A loop over their indices, upwards."""
        rest = Variable("rest", word)
        with repeating(lambda: rest.value.differs(0)):
            yield self.workers.number(trailing_zeros(rest.value))
            rest.value &= rest.value - 1

    def at(self, string: Pointer, place: Value, last: Value) -> Value:
        """The bits from any place on. Those before 0 or after the word `last` may be anything."""
        word, shift = self.split(place)
        low, high = (string[clamp(word + step, 0, last)] for step in (0, 1))
        shift = shift.cast(self.type)
        return low >> shift | high << 1 << (self.bits - 1 - shift)

    def where(self, pixels: Pointer, word: Value, test: Callable[[Value, Value], Value]) -> Value:
        """A test of each pixel of a word, which is also given the pixel before."""
        first, found = word * self.bits, Variable("found", self.of(0))
        count = self.workers.size("total") - first
        with when(count >= self.bits):
            before, start = pixels[maximum(first - 1, 0)], pixels + first
            if self.workers.threads:
                pack = WIDEST_PACK // pixels.type.itemsize if pixels.type.itemsize < 8 else 1
                own = [v for i in range(0, self.bits, pack) for v in (start + i).load_packed(pack)]
                tests = enumerate(map(test, own, [before, *own]))
                found.value = functools.reduce(
                    operator.or_, (select(t, self.of(1 << i), 0) for i, t in tests)
                )
            else:
                vector = start.load(self.bits)
                earlier = shuffle(
                    vector, before.splat(self.bits), [self.bits, *range(self.bits - 1)]
                )
                found.value = bits_of(test(vector, earlier))
        with otherwise():
            for i in loop(0, count):
                holds = test(pixels[first + i], pixels[maximum(first + i - 1, 0)])
                found.value |= select(holds, self.bit(i), 0)
        return found.value

    def unpack(self, target: Pointer, word: Value, bits: Value) -> None:
        """Store a word as bytes of 0 and 1."""
        first = word * self.bits
        count = self.workers.size("total") - first
        with when(count >= self.bits):
            if self.workers.threads:
                pixels = [(bits >> i & 1).cast(U8) for i in range(self.bits)]
                for i in range(0, self.bits, WIDEST_PACK):
                    (target + first + i).store_packed(pixels[i : i + WIDEST_PACK])
            else:
                target[first] = mask_of(bits, self.bits).cast(U8)
        with otherwise():
            for bit in loop(0, count):
                target[first + bit] = (bits >> bit.cast(self.type) & 1).cast(U8)

    def faces(self, word: Value, ndim: int) -> list[tuple[Value, Value]]:
        """Return a word's first and last pixels along each axis, from the last axis back."""
        sides = [self.workers.size(name) for name in ("width", "height", "depth")[:ndim]]
        rest, places = word * self.bits, list[Variable]()
        for side in sides:
            rest, place = divide(rest, side)
            places.append(Variable("place", place))
        faces = [(Variable("low", self.of(0)), Variable("high", self.of(0))) for _ in sides]
        start = Variable("start", -places[0].value)  # the bit at which a row begins
        with repeating(lambda: start.value < self.bits):
            first, stop = start.value, start.value + sides[0]
            faces[0][0].value |= select(first >= 0, self.bit(maximum(first, 0)), 0)
            faces[0][1].value |= select(
                stop <= self.bits, self.bit(minimum(stop, self.bits) - 1), 0
            )
            row, step = self.below(stop) ^ self.below(first), self.workers.number(1)
            for side, at, (low, high) in zip(sides[1:], places[1:], faces[1:], strict=True):
                low.value |= select(at.value.equals(0), row, 0)
                high.value |= select(at.value.equals(side - 1), row, 0)
                moved = at.value + step
                at.value, step = select(moved < side, moved, 0), self.workers.number(moved >= side)
            start.value = stop
        return [(low.value, high.value) for low, high in faces]
