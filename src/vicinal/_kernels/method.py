"""Methods: the ways in which a job can be done, of which the cheapest that applies is taken."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from vicinal._devices import Limits
from vicinal._kernels.job import Job, Launch
from vicinal._records import frozen

_Work = TypeVar("_Work")  # what a family computes on a job: its weights, its footprint and so on


@frozen
class Method(Generic[_Work]):
    """One way to do a family's work. All of a family's methods give the same bits."""

    name: str
    launches: Callable[[_Work, Job, Limits], list[Launch] | None]  # None if it does not apply
    # Roughly the instructions for each output. Only the order among a family's methods matters.
    cost: Callable[[_Work, Job, Limits], float] = lambda work, job, limits: 0
    is_general: bool = True  # a few kernels serve every window


def cheapest(
    methods: Iterable[Method[_Work]], work: _Work, job: Job, limits: Limits
) -> list[Launch]:
    """The launches of the cheapest method that applies, or of one that the tuning asks for."""

    def cost(method: Method[_Work]) -> tuple[bool, float]:
        if method.name in job.tuning.methods:
            return False, -math.inf
        return job.tuning.is_general and not method.is_general, method.cost(work, job, limits)

    for method in sorted(methods, key=cost):
        if launches := method.launches(work, job, limits):
            return [each._replace(method=each.method or method.name) for each in launches]
    raise AssertionError("every family has a method that always applies")
