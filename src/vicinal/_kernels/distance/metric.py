"""Distances as whole numbers, and the way back to floats."""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Literal, NamedTuple, TypeAlias

from vicinal._compiler.ir import F32, F64, I32, I64, U32, U64, Type
from vicinal._compiler.language import (
    Value,
    Variable,
    constant,
    maximum,
    minimum,
    otherwise,
    parameter,
    select,
    sqrt,
    when,
)
from vicinal._kernels.numbers import bounds, encode, integer, is_float, storage
from vicinal._kernels.parallel import any_lane, array
from vicinal._records import frozen

Name: TypeAlias = Literal["euclidean", "taxicab", "chessboard"]

LONGEST_AXIS = 2**30 - 64
_OVERSHOOT = 4  # pixels by which an unrolled search may pass the end of its line
_LARGEST_COST = 2**61
_EXACT_IN_FLOAT32 = 2**24
_SIMPLEST = 10_000  # the largest denominator in a ratio of spacings that is taken to be meant


@frozen
class Metric:
    """The costs along one axis, within a kernel. The axis's weight is a parameter."""

    name: Name
    type: Type  # unsigned, and wide enough for `far` plus any step

    @property
    def far(self) -> int:
        """The cost where there is no target."""
        return bounds(self.type)[1] // 2

    @property
    def weight(self) -> Value:
        return parameter("weight", self.type)

    def step(self, pixels: Value) -> Value:
        """The cost of so many pixels along the axis, in either direction."""
        if self.name == "euclidean":
            return self.weight * pixels.cast(self.type) * pixels.cast(self.type)
        return self.weight * maximum(pixels, -pixels).cast(self.type)

    def plus(self, cost: Value, step: Value) -> Value:
        return maximum(cost, step) if self.name == "chessboard" else cost + step

    def reach(self, cost: Value) -> Value:
        """Return a float that is at least the length of any step within a cost."""
        steps = cost.cast(F32) * parameter("inverse_weight", F32)
        return (sqrt(steps) if self.name == "euclidean" else steps) * 1.0001

    def crossing(self, i: Value, at_i: Value, j: Value, at_j: Value) -> Value:
        """The last place where a site `i` is as near as a later one (Meijster et al. 2000)."""
        weight, a, b = (each.cast(I64) for each in (self.weight, at_i, at_j))
        if self.name == "euclidean":
            return (weight * (j * j - i * i) + (b - a)) // (2 * weight * (j - i))
        if self.name == "taxicab":
            between = (b - a + weight * (i + j)) // (2 * weight)
            return select(b - a >= weight * (j - i), LONGEST_AXIS, between)
        middle = (i + j) >> 1
        return select(
            a <= b,
            maximum(i + b // weight, middle),
            minimum(j - (a + weight - 1) // weight, middle),
        )


class Scale(NamedTuple):
    """Whole weights for the axes, in proportion to their spacing or to its square."""

    metric: Metric
    weights: tuple[int, ...]
    unit: float  # the distance that a cost of 1 stands for
    largest: int  # cost

    @classmethod
    def of(cls, name: Name, shape: Sequence[int], spacing: Sequence[float]) -> Scale:
        """Ratios such as 0.26 to 0.29 are held exactly, and others in the bits that are left."""
        power, finest = 2 if name == "euclidean" else 1, min(spacing)
        ratios = [Fraction(step) / Fraction(finest) for step in spacing]
        simple = [ratio.limit_denominator(_SIMPLEST) for ratio in ratios]

        def largest(ratios: Sequence[Fraction]) -> Fraction:
            terms = (((n + _OVERSHOOT) * r) ** power for n, r in zip(shape, ratios, strict=True))
            return sum(terms, Fraction())

        factor = math.lcm(*(ratio.denominator for ratio in simple)) ** power
        is_simple = all(
            math.isclose(a, b, rel_tol=1e-15) for a, b in zip(ratios, simple, strict=True)
        )
        if is_simple and factor * largest(simple) < _LARGEST_COST:
            ratios = simple
        else:
            factor = _LARGEST_COST // largest(ratios)
        if factor < 1 or max(shape) > LONGEST_AXIS:
            raise ValueError(
                f"distances in an image of the shape {tuple(shape)} and the spacing "
                f"{tuple(spacing)} do not fit 64 bits"
            )
        most = math.ceil(factor * largest(ratios))
        metric = Metric(name, U32 if most < Metric(name, U32).far else U64)
        weights = tuple(round(factor * ratio**power) for ratio in ratios)
        return cls(metric, weights, finest / factor ** (1 / power), most)

    @property
    def is_small(self) -> bool:
        return self.largest <= _EXACT_IN_FLOAT32

    def cost_of(self, distance: float) -> int:
        """The largest within a distance, which rounding must not put out of reach."""
        steps = min(distance / self.unit, _LARGEST_COST)
        cost = steps ** (2 if self.metric.name == "euclidean" else 1) * (1 + 1e-14)
        return min(int(cost), self.metric.far - 1)


@frozen
class Output:
    """What a pass stores: its costs as they are, or distances of the type `result`."""

    metric: Metric
    has_sites: bool = False  # it also stores which place along its axis each pixel has chosen
    result: Type | None = None
    is_squared: bool = False
    is_scaled: bool = False  # the unit is not 1
    is_small: bool = False  # float32 holds every cost

    def store(self, place: Value, cost: Value, site: Value | None) -> None:
        value = cost if self.result is None else self._distance(cost, self.result)
        array("target", value.type, writable=True)[place] = value
        if self.has_sites:
            assert site is not None
            array("sites", I32, writable=True)[place] = site.cast(I32)

    def _distance(self, cost: Value, result: Type) -> Value:
        is_far, whole = cost >= self.metric.far, cost.bitcast(integer("i", cost.type.itemsize))
        is_root = self.metric.name == "euclidean" and not self.is_squared
        if not (is_root or self.is_scaled or is_float(result)):
            return select(is_far, bounds(result)[1], encode(whole, result))

        def computed_in(type: Type) -> Value:
            number = sqrt(whole.cast(type)) if is_root else whole.cast(type)
            number = number * parameter("unit", type) if self.is_scaled else number
            return encode(select(is_far, math.inf, number), result)

        if self.is_scaled or result != F32:
            return computed_in(F64)
        if self.is_small:
            return computed_in(F32)
        # Both ways round correctly, and so agree.
        distance = Variable("distance", constant(0, storage(result), cost.lanes))
        with when(any_lane(cost > _EXACT_IN_FLOAT32)):
            distance.value = computed_in(F64)
        with otherwise():
            distance.value = computed_in(F32)
        return distance.value


class Lines(NamedTuple):
    """A batch, as lines along one axis whose pixels lie `inner` apart."""

    outer: int
    length: int
    inner: int
