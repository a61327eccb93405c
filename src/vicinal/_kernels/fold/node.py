"""The node of a fold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from vicinal._devices import Limits
from vicinal._kernels.fold import cpu, gpu
from vicinal._kernels.fold.arithmetic import Arithmetic, Folding
from vicinal._kernels.job import Job, Launch
from vicinal._kernels.method import cheapest
from vicinal._kernels.stencil import KernelStencil, described
from vicinal._records import frozen


@frozen(eq=False, repr=False)
class Fold(KernelStencil):
    arithmetic: Arithmetic
    kind: str  # what `explain` calls it
    listed: NDArray[np.intp]  # the cells in their order, as flat indices into the window
    arguments: Mapping[str, Any]  # of the arithmetic; they may be `Param`s
    other_fills: tuple[float, ...] = ()
    steps: int = 1  # for each cell

    @property
    def title(self) -> str:
        return described(self.kind, self.window)

    @property
    def fills(self) -> tuple[float, ...]:
        return self.fill, *self.other_fills

    @property
    def cost(self) -> int:
        return max(len(self.listed) * self.steps, 1)

    @property
    def nbytes(self) -> int:
        return self.listed.nbytes

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        places = np.column_stack(np.unravel_index(self.listed, job.window))
        cells = (places * (1, 1, job.channels)).astype(np.int32)
        methods = (gpu if limits.group_threads else cpu).METHODS
        (launch,) = cheapest(methods, Folding(self.arithmetic, cells, self.cost), job, limits)
        arguments = {**launch.arguments, **self.arguments, "cells": cells, "size": len(cells)}
        return [launch._replace(arguments=arguments)]
