"""A breadth-first flood through the open cells of a flat array. It is serial, and CPU only."""

from __future__ import annotations

from vicinal._compiler.ir import I64, U8
from vicinal._compiler.language import Variable, buffer, constant, loop, parameter, repeating, when
from vicinal._records import frozen


@frozen
class FloodKernel:
    """Takes cells from the queue until `stop`, and closes and appends their open neighbours."""

    name = "flood"
    threads = 1

    def write(self) -> None:
        is_open = buffer("open", U8, writable=True)
        queue, ends = (buffer(name, I64, writable=True) for name in ("queue", "ends"))
        head, tail = Variable("head", ends[0]), Variable("tail", ends[1])
        with repeating(lambda: (head.value < tail.value) & (head.value < parameter("stop", I64))):
            here = queue[head.value]
            head.value += 1
            for step in loop(0, parameter("step_count", I64), name="step"):
                there = here + buffer("steps", I64)[step]
                with when(is_open[there].differs(0)):
                    is_open[there] = constant(0, U8)
                    queue[tail.value] = there
                    tail.value += 1
        ends[0], ends[1] = head.value, tail.value
