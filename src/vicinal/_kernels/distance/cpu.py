"""A later axis, on the CPU. It may work in place.

A task copies a strip of lines to its scratch. Whole vectors then search outwards, until no step is
cheap enough to help, which is soon where targets are near. If one has to go far, the strip is done
by the lower envelope instead (Meijster et al. 2000), whose cost does not depend on the distances.
"""

from __future__ import annotations

from typing import Any

from vicinal._compiler.ir import BOOL, I32, I64
from vicinal._compiler.language import (
    Pointer,
    Value,
    Variable,
    constant,
    loop,
    maximum,
    minimum,
    parameter,
    repeating,
    scratch,
    select,
    when,
)
from vicinal._kernels.distance.metric import Lines, Output
from vicinal._kernels.job import Launch, ceil_div, round_up
from vicinal._kernels.parallel import Workers, any_lane, array, divide, kernel, vectors
from vicinal._kernels.tuning import Tuning

_UNROLLED = 2  # steps of a search between two tests
_STRIP = 1 << 14  # elements, where lines are short enough
_WIDEST_STRIP = 64


class _LineStrip:
    """A strip of lines in scratch memory: their costs, with `far` around them, and results."""

    def __init__(self, workers: Workers, output: Output, width: Value) -> None:
        self._output = output
        self._metric = output.metric
        self._lanes = workers.lanes(output.metric.type)
        self._width, self._length = width, workers.size("length")
        self._count, self._radius = width * self._length, workers.size("radius")

        def part(name: str, type: Any) -> Pointer:
            return scratch(type, parameter(f"{name}_at", I64))

        self.costs, self.least = (part(name, self._metric.type) for name in ("costs", "least"))
        self.sites, self._stack, self._starts = (
            part(name, I32) for name in ("sites", "stack", "starts")
        )

    def surround(self) -> None:
        margin = self._radius * self._width + self._lanes
        for start in (-margin, self._count):
            for x, lanes in vectors(start, start + margin, self._lanes):
                self.costs[x] = constant(self._metric.far, self._metric.type, lanes)

    def search(self) -> Value:
        """Search outwards, and return whether every result has been found."""
        metric, lanes = self._metric, self._lanes
        x, is_near = Variable("x", constant(0, I64)), Variable("is_near", constant(True, BOOL))
        with repeating(lambda: (x.value < self._count) & is_near.value):
            here, left = self.costs + x.value, minimum(self._count - x.value, lanes).cast(I32)
            least = Variable(
                "least", select(constant(range(lanes), I32, lanes) < left, here.load(lanes), 0)
            )
            moves, d = Variable("moves", constant(0, I32, lanes)), Variable("d", constant(1, I64))

            def could_gain() -> Value:
                step = metric.step(d.value)
                return any_lane(
                    least.value >= step if self._output.has_sites else least.value > step
                )

            with repeating(lambda: could_gain() & (d.value <= self._radius)):
                for _ in range(_UNROLLED):
                    self._try(here, d.value, least, moves)
                    d.value += 1
            is_near.value = ~could_gain() | (d.value >= self._length)
            self.least[x.value] = least.value
            if self._output.has_sites:
                self.sites[x.value] = moves.value
            x.value += lanes
        return is_near.value

    def _try(self, here: Pointer, d: Value, least: Variable, moves: Variable) -> None:
        metric, step = self._metric, self._metric.step(d)
        before, after = ((here + n * self._width).load(self._lanes) for n in (-d, d))
        if not self._output.has_sites:
            least.value = minimum(least.value, metric.plus(minimum(before, after), step))
            return
        cost = metric.plus(after, step)
        moves.value = select(cost < least.value, d.cast(I32), moves.value)
        least.value, cost = minimum(least.value, cost), metric.plus(before, step)
        moves.value = select(cost <= least.value, -d.cast(I32), moves.value)
        least.value = minimum(least.value, cost)

    def envelope(self, line: Value) -> None:
        """The stack holds the sites that are nearest somewhere, each with where it starts to be."""
        metric, stack, starts = self._metric, self._stack, self._starts
        count, zero = Variable("count", constant(0, I64)), constant(0, I32)

        def at(site: Value) -> Value:
            return self.costs[line + site * self._width]

        def top(entries: Pointer) -> Value:
            return entries[maximum(count.value - 1, 0)].cast(I64)

        stack[0] = starts[0] = zero
        for site in loop(0, self._length, name="site"):
            with when((own := at(site)) < metric.far):

                def hides_top(site: Value = site, own: Value = own) -> Value:
                    x, last = top(starts), top(stack)
                    old = metric.plus(at(last), metric.step(x - last))
                    new = metric.plus(own, metric.step(x - site))
                    return (count.value > 0) & (new < old)

                with repeating(hides_top):
                    count.value -= 1
                start = Variable("start", constant(0, I64))
                with when(count.value > 0):
                    start.value = metric.crossing(top(stack), at(top(stack)), site, own) + 1
                with when(start.value < self._length):
                    stack[count.value], starts[count.value] = site.cast(I32), start.value.cast(I32)
                    count.value += 1
        stop = Variable("stop", self._length)
        with repeating(lambda: stop.value > 0):
            first, site = top(starts), top(stack)
            own = at(site)
            for x in loop(first, stop.value, name="x"):
                cost = minimum(metric.plus(own, metric.step(x - site)), metric.far)
                self.least[line + x * self._width] = cost
                if self._output.has_sites:
                    self.sites[line + x * self._width] = (site - x).cast(I32)
            stop.value, count.value = first, count.value - 1


@kernel
def _least_along_lines(workers: Workers, output: Output) -> None:
    length, inner, widest = (workers.size(name) for name in ("length", "inner", "widest"))
    type = output.metric.type
    for item in workers.items():
        image, index = divide(item, workers.size("strips"))
        first = image * length * inner + index * widest
        width = minimum(inner - index * widest, widest)
        strip, is_run = (
            _LineStrip(workers, output, width),
            width.equals(inner) & (not output.has_sites),
        )
        rows, row = select(is_run, workers.number(1), length), select(is_run, length * width, width)
        for y in loop(0, rows, name="y"):
            for x, lanes in vectors(workers.number(0), row, workers.lanes(type)):
                strip.costs[y * width + x] = (array("source", type) + (first + y * inner + x)).load(
                    lanes
                )
        strip.surround()
        with when(~strip.search()):
            for line in loop(0, width, name="line"):
                strip.envelope(line)
        for y in loop(0, rows, name="y"):
            for x, lanes in vectors(workers.number(0), row, workers.lanes(type)):
                cost, moves = (
                    (part + (y * width + x)).load(lanes) for part in (strip.least, strip.sites)
                )
                output.store(first + y * inner + x, cost, moves + y.cast(I32))


def launches(
    workers: Workers, lines: Lines, output: Output, arguments: dict[str, Any], tuning: Tuning
) -> list[Launch]:
    size, lanes = output.metric.type.itemsize, workers.lanes(output.metric.type)
    widest = min(lines.inner, max(_STRIP // lines.length // lanes, 1) * lanes, _WIDEST_STRIP)
    radius = round_up(min(tuning.farthest_search * lanes, lines.length), _UNROLLED)
    margin = round_up(radius * widest + lanes, 16)
    count = round_up(lines.length * widest + lanes, 16)
    sizes = {
        "costs": size * (count + margin),
        "least": size * count,
        "sites": 4 * count,
        "stack": 4 * lines.length,
        "starts": 4 * lines.length,
    }
    offset, places = size * margin, {}
    for name, nbytes in sizes.items():
        places[f"{name}_at"], offset = offset, offset + nbytes
    strips = ceil_div(lines.inner, widest)
    shape = {"widest": widest, "strips": strips, "radius": radius, **lines._asdict(), **places}
    kernel = _least_along_lines(workers, output)
    return [kernel.over(lines.outer * strips, count, offset, **shape, **arguments)]
