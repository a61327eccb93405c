"""What can become of a graph's outputs, wherever its blocks run: in this process, or on Dask."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._io import Writer
from vicinal._kernels.blocks.tables import Tabulation
from vicinal._ops.graph import Program
from vicinal._runtime.budget import Budget
from vicinal._runtime.executable import Executable
from vicinal._runtime.progress import Progress
from vicinal._runtime.stages import Outline


class JobOutline(NamedTuple):
    """How a job would run."""

    executable: Executable  # of the whole image, or of a block of the last stage
    stages: Sequence[Outline] = ()  # that come before
    blocks: str = ""  # a line on those of the last stage, if it has any


class Backend(ABC):
    """One job: a program, on the device that was `asked` for if any was, within a budget."""

    def __init__(
        self, program: Program, asked: str | None, budget: Budget, progress: Progress
    ) -> None:
        self.program, self.graph, self.images = program, program.lower(), program.images
        self.asked, self.budget, self.progress = asked, budget, progress

    @abstractmethod
    def write(self, writers: Sequence[Writer]) -> None:
        """Write the outputs, which go to the writers' sinks in turn. All appear, or none."""

    @abstractmethod
    def stored(self) -> AbstractContextManager[Sequence[Any]]:
        """Compute the outputs, which have one shape, once for several readers."""

    @abstractmethod
    def table(self, tabulation: Tabulation) -> NDArray[Any]:
        """Return a table of the outputs."""

    @abstractmethod
    def pixels_at(self, axes: Sequence[int], points: NDArray[np.int64]) -> Any:
        """Return the first output at some points, which have a column for each of some axes.

        The result has a row for each point, and then the other axes. It may not be computed yet.
        """

    @abstractmethod
    def outline(self) -> JobOutline:
        """Plan the computing of the outputs, and compile its last stage, but read no pixel."""
