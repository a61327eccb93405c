"""What the kernels of folds ask of the arithmetic that they run."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._compiler.language import Value, parameter


class Cells(NamedTuple):
    """The listed cells of the windows of a few outputs, inside a kernel."""

    read: Callable[[int, Value], list[Value]]  # of an image and a cell, a value for each output
    plane: Value  # whose tables apply

    @property
    def counter(self) -> Type:
        """The type of a loop over the cells."""
        return self.plane.type

    @property
    def size(self) -> Value:
        return parameter("size", self.counter)


class Arithmetic(Protocol):
    """Equal ones share compiled kernels."""

    @property
    def name(self) -> str: ...

    @property
    def types(self) -> tuple[Type, ...]:
        """The types of the images under the window, as they are stored."""

    @property
    def result(self) -> Type: ...

    @property
    def registers(self) -> int:
        """The values that it keeps for each output."""

    def __call__(self, cells: Cells, count: int, lanes: int) -> list[Value]:
        """The results of `count` outputs."""

    def __hash__(self) -> int: ...


class Folding(NamedTuple):
    """The work of one job."""

    arithmetic: Arithmetic
    cells: NDArray[np.int32]  # a layer, a row and an element for each
    cost: int
