"""The node of a formula."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import NDArray

from vicinal._devices import Limits
from vicinal._kernels.formula import cpu, gpu
from vicinal._kernels.formula.steps import Formula
from vicinal._kernels.job import Job, Launch
from vicinal._kernels.stencil import KernelStencil, described
from vicinal._records import frozen


@frozen(eq=False, repr=False)
class Evaluate(KernelStencil):
    """A formula of a window of each input."""

    other_fills: tuple[float, ...]
    formula: Formula
    numbers: tuple[NDArray[Any], ...]  # as they are stored; they may be `Param`s
    multiplies = True

    @property
    def title(self) -> str:
        return described("formula", self.window)

    @property
    def fills(self) -> tuple[float, ...]:
        return self.fill, *self.other_fills

    @property
    def cost(self) -> int:
        return self.formula.length

    @property
    def nbytes(self) -> int:
        return 128 * len(self.formula.steps)

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        launch = (gpu if limits.group_threads else cpu).launch(self.formula, job, limits)
        numbers = {f"numbers{index}": array for index, array in enumerate(self.numbers)}
        return [launch._replace(arguments=launch.arguments | numbers)]
