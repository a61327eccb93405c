"""The node of a weighted sum in SciPy's order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from vicinal._devices import Limits
from vicinal._kernels.job import Job, Launch
from vicinal._kernels.method import Method, cheapest
from vicinal._kernels.ordered_sum import cpu, gpu
from vicinal._kernels.ordered_sum.terms import Terms
from vicinal._kernels.stencil import KernelStencil, described

_CPU, _GPU = [Method("vectors", cpu.add_terms)], [Method("direct", gpu.add_terms)]


@dataclass(frozen=True, eq=False, repr=False)
class OrderedSum(KernelStencil):
    terms: Terms

    @property
    def title(self) -> str:
        return described("weights in SciPy's order", self.window)

    @property
    def cost(self) -> int:
        return self.terms.used.size

    @property
    def nbytes(self) -> int:
        return self.terms.weights.nbytes

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        terms = self.terms.reshape(job.window)
        return cheapest(_GPU if limits.group_threads else _CPU, terms, job, limits)
