"""What the planner asks of a stencil that kernels compute."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import ClassVar, Protocol, Self

from vicinal._devices import Limits
from vicinal._ir.access import Pick
from vicinal._ir.nodes import Node, Slice, Stencil
from vicinal._ir.regions import Window
from vicinal._kernels.job import Job, Launch
from vicinal._kernels.tuning import Tuning

SHORTEST_ROW = 16  # elements; with fewer inside it, a filter axis runs along the rows


class Legalizer(Protocol):
    """The planner's side of `KernelStencil.legalized`."""

    @property
    def limits(self) -> Limits: ...

    @property
    def tuning(self) -> Tuning: ...

    def channels(self, node: Stencil) -> int:
        """How many elements are interleaved with each pixel along a stencil's last axis."""

    def order(self, node: Stencil) -> tuple[int, ...]:
        """How the axes of a stencil's images nest in memory, outermost first."""


class KernelStencil(Stencil):
    """A stencil with the methods that compute it. Each family has a subclass.

    Its window slides over as many inputs as it has `fills`. Any other but a table is read at the
    output's own place.
    """

    most_channels: ClassVar[int] = SHORTEST_ROW - 1  # that its rows may interleave
    is_moving: ClassVar[bool] = False  # its outputs do not lie on its input's grid: see `Job`
    multiplies: ClassVar[bool] = False  # its cost counts multiply-adds, which run faster

    @property
    def title(self) -> str:
        """What `explain` calls it."""
        raise NotImplementedError

    @property
    def fills(self) -> tuple[float, ...]:
        """What each image under the window holds past a constant border."""
        return (self.fill,)

    @property
    def cost(self) -> int:
        """The rough number of values that an output reads."""
        return 1

    @property
    def nbytes(self) -> int:
        """The rough size of the weights or the footprint in memory."""
        return 0

    @property
    def listed_cells(self) -> int:
        """The cells of the window, if planning it takes a list of them."""
        return 0

    @property
    def weighted_axis(self) -> int | None:
        """The axis of the channels, if they have weights of their own."""
        return None

    @property
    def is_separable(self) -> bool:
        """Whether the stencil can be split into a pass along each axis."""
        return False

    def launches(self, job: Job, limits: Limits, others: Sequence[Self] = ()) -> list[Launch]:
        """Do a job. `others` are stencils for which `can_share_pass` holds as well."""
        raise NotImplementedError

    def can_share_pass(self, channels: int, limits: Limits) -> bool:
        """Whether one kernel can do it beside others like it that have its window and input."""
        return False

    def over(self, window: Window) -> Self:
        """Return the stencil on fewer axes. The axes that are left out are one pixel long."""
        return replace(self, window=window)

    def is_idle(self, axis: int) -> bool:
        """Whether the image is only a batch along one of the window's axes."""
        return self.window.halo[axis] == (0, 0)

    @property
    def busy_axes(self) -> tuple[int, ...]:
        """The axes that the kernels slide along."""
        axes = self.window.axes
        busy = tuple(axis for axis in axes if not self.is_idle(axis))
        # Inside two filter axes, an idle third would count as far too many channels.
        return axes if busy == axes[:2] else busy or axes[-1:]

    def legalized(self, planner: Legalizer) -> Node:
        """Return the node as stencils that a single kernel can do."""
        if (axes := self.busy_axes) == self.window.axes:
            return self.split(planner)
        return self.over(self.window.along(axes)).split(planner)

    def split(self, planner: Legalizer) -> Node:
        """`legalized`, once its idle axes are gone.

        A split goes along the last axis first, as one pass does, so float sums keep their bits.
        """
        return self


def as_tables(images: Iterable[Node]) -> tuple[Node, ...]:
    """Each as a view of its own, which can be laid out apart from the image's other uses."""
    return tuple(
        Slice(each.shape, each.dtype, (each,), (*map(Pick, range(len(each.shape))),))
        for each in images
    )


def by(sides: Sequence[int]) -> str:
    return "×".join(map(str, sides))


def described(kind: str, window: Window) -> str:
    """The title of a stencil."""
    return f"{kind} of {by(window.shape)} along axes ({', '.join(map(str, window.axes))})"
