"""Operations that leave the missing cells of their window out."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

from vicinal._compiler.ir import BOOL, Type
from vicinal._ir.nodes import Node
from vicinal._kernels.pointwise.functions import convert
from vicinal._kernels.pointwise.validity import (
    Indicator,
    IsValid,
    Pixel,
    Premultiply,
    Substitute,
)
from vicinal._ops.elementwise import both
from vicinal._ops.graph import Expr, Masked, Op
from vicinal._records import frozen


class Weighting(NamedTuple):
    """How much each pixel counts: a bool, or for a mean a float such as its opacity."""

    node: Node
    full: float = 1  # the pixel value that has a weight of 1

    @classmethod
    def of_inside(cls, image: Node) -> Weighting:
        """Every pixel of the image counts, so only those past its edge can be left out."""
        return cls(image.map(IsValid(None)))

    @property
    def is_bool(self) -> bool:
        return self.node.dtype == BOOL

    def substituted(self, image: Node, value: float) -> Node:
        return image.map(Substitute(Pixel.of(value, image.dtype)), self.node)

    def weighted(self, image: Node, nothing: float = 0) -> Node:
        if self.is_bool:
            return self.substituted(image, nothing)
        return image.map(Premultiply(image.dtype), convert(self.node, image.dtype))

    def as_numbers(self, type: Type) -> Node:
        return self.node.map(Indicator(type)) if self.is_bool else convert(self.node, type)

    def of_border(self, cval: float) -> float:
        """The weight of a constant border."""
        return 1 if self.is_bool else cval / self.full


class ValidCellsOp(Op):
    """An operation on one image that has a result wherever its window holds a valid cell."""

    is_mean: ClassVar[bool] = False  # so it can weigh its cells

    @abstractmethod
    def lower_valid(self, image: Node, valid: Weighting, *parameters: Any) -> Node:
        """`lower`, over the valid cells alone. Where there are none, it may give anything."""

    @abstractmethod
    def any_valid(self, valid: Expr, parameters: Sequence[Any]) -> Expr:
        """Where the window holds a valid cell."""

    @abstractmethod
    def reads_own_pixel(self, parameters: Sequence[Any]) -> bool:
        """Whether the window holds the output's own place."""

    def masked(self, *inputs: Masked, parameters: Sequence[Any], fill: bool) -> Masked:
        (image, valid, weight, full_weight), *tables = inputs
        assert valid is not None
        counted = weight if weight and self.is_mean else valid
        own = image, counted, *(each.pixels for each in tables)
        pixels = OverValid(self.dtype, self, full_weight)(*own, parameters=parameters)
        if not fill and self.reads_own_pixel(parameters):
            return Masked(pixels, valid)
        return Masked(pixels, both(self.any_valid(valid, parameters), None if fill else valid))


@frozen
class OverValid(Op):
    """An operation, of an image, its validity, and then any other inputs of its own."""

    op: ValidCellsOp
    full_weight: float

    @property
    def halo(self) -> dict[int, tuple[float, float]]:
        return self.op.halo

    def lower(self, *operands: Any) -> Node:
        image, valid, *parameters = operands
        return self.op.lower_valid(image, Weighting(valid, self.full_weight), *parameters)
