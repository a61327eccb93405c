"""What distances and nearest targets share: a pass along each axis."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from vicinal._kernels.distance.metric import Name, Output, Scale
from vicinal._kernels.distance.passes import columns_of, first_pass, later_pass, weighted
from vicinal._kernels.global_node import Algorithm, Batch, Command
from vicinal._records import frozen


@frozen
class Transform(Algorithm):
    """A distance transform of a mask, whose zeros are the targets unless it is inverted."""

    cost = 2.5
    gives_tags: ClassVar[bool] = True  # those of the nearest targets, and not distances

    metric: Name
    spacing: tuple[float, ...]
    is_inverted: bool

    def last_output(self, scale: Scale) -> tuple[Output, float]:
        """Return what the pass along the last axis stores, and its argument `unit`."""
        return Output(scale.metric, has_sites=True), 1

    def passes(
        self, batch: Batch, scale: Scale, stores: Sequence[tuple[Output, dict[str, Any]]]
    ) -> Iterator[Command]:
        """Each axis has an output, and the arguments for that."""
        for axis, (output, own) in enumerate(stores):
            arguments = own | weighted(scale.weights[axis])
            if axis:
                arguments["source"] = stores[axis - 1][1]["target"]
                yield from later_pass(batch, axis, output, arguments)
            else:
                columns = columns_of(batch, is_inverted=self.is_inverted)
                yield from first_pass(columns, output, arguments)
