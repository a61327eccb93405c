"""The bilateral filter and the majority, which compare the cells of a window with each other."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, U8, U16, Type
from vicinal._ir.access import Pick
from vicinal._ir.nodes import Node, Slice, Stack
from vicinal._ir.tracing import apply
from vicinal._kernels.fold.arithmetic import Arithmetic
from vicinal._kernels.fold.bilateral import WORD_BYTES, BilateralSum, Channel, Likeness
from vicinal._kernels.fold.majority import Commonest
from vicinal._kernels.fold.node import Fold
from vicinal._kernels.numbers import float_accumulator
from vicinal._kernels.pointwise.functions import convert
from vicinal._kernels.stencil import as_tables
from vicinal._ops.elementwise import both
from vicinal._ops.graph import Masked
from vicinal._ops.indexing import Index
from vicinal._ops.morphology import ElementOp
from vicinal._ops.sums import as_numbers
from vicinal._ops.valid_cells import Weighting
from vicinal._records import frozen

_BILATERAL_STEPS = 16  # instructions for each cell


@frozen
class _FoldOp(ElementOp):
    def lower(self, *operands: Any) -> Node:
        image, *parameters = operands
        inside = None if self.element.cval else Weighting.of_inside(image)
        return self.lower_valid(image, inside, *parameters)

    def lower_valid(self, image: Node, valid: Weighting | None, *parameters: Any) -> Node:
        raise NotImplementedError

    def _inputs(
        self, images: Sequence[Node], valid: Weighting | None
    ) -> tuple[tuple[Node, ...], list[float]]:
        """The images with any validity, and what each holds past a constant border."""
        cval = self.element.cval
        fills = [cval.value if cval else 0] * len(images)
        if valid is None:
            return tuple(images), fills
        return (*images, valid.as_numbers(U8)), [*fills, cval is not None]


@frozen
class Majority(_FoldOp):
    """The commonest value under an element, and of several the least."""

    def lower_valid(self, image: Node, valid: Weighting | None, *parameters: Any) -> Node:
        pixels, listed = as_numbers(image), np.flatnonzero(self.element.footprint.cells)
        inputs, (fill, *others) = self._inputs([pixels], valid)
        votes = Commonest(pixels.dtype, U8 if len(listed) < 256 else U16, bool(valid))
        common = image.shape, pixels.dtype, inputs, self.element.window, fill
        fold = Fold(*common, votes, "majority", listed, {}, tuple(others), len(listed))
        return convert(convert(fold, image.dtype), self.dtype)


@frozen
class Bilateral(_FoldOp):
    """A bilateral filter. The parameters are the sigma of the values, and then of each axis.

    In their place it may have further inputs: tables of `SHARPNESS` over each sigma.
    """

    channel_axis: int | None  # over which the distance between two pixels is taken
    is_taxicab: bool = False

    def _picks(self, ndim: int, channel: int) -> tuple[Pick, ...]:
        return tuple(
            Pick(None, channel) if a == self.channel_axis else Pick(a) for a in range(ndim)
        )

    def masked(self, *inputs: Masked, parameters: Sequence[Any], fill: bool) -> Masked:
        """A colour that lacks a channel is missing as a whole."""
        (pixels, valid, *_), *tables = inputs
        assert valid is not None
        if self.channel_axis is not None:
            channels, ndim = range(valid.shape[self.channel_axis]), len(valid.shape)
            valid = both(*(Index(BOOL, valid.shape, self._picks(ndim, i))(valid) for i in channels))
        return super().masked(Masked(pixels, valid), *tables, parameters=parameters, fill=fill)

    def planes(self, image: Node) -> list[Node]:
        """Return an image's channels, each with all the axes."""
        if (axis := self.channel_axis) is None:
            return [image]
        shape = *image.shape[:axis], 1, *image.shape[axis + 1 :]
        picks = (self._picks(len(shape), channel) for channel in range(image.shape[axis]))
        return [Slice(shape, image.dtype, (image,), each) for each in picks]

    def joined(self, planes: Sequence[Node], shape: tuple[int, ...]) -> Node:
        """The reverse of `planes`. A single one serves all channels."""
        if (axis := self.channel_axis) is None:
            return planes[0]
        type, picks = planes[0].dtype, self._picks(len(shape), 0)
        if len(planes) == 1:
            return Slice(shape, type, (planes[0],), picks)
        stack = Stack((len(planes), *planes[0].shape), type, tuple(planes), 0)
        return Slice(shape, type, (stack,), (Pick(axis), *picks))

    def lower_valid(self, image: Node, valid: Weighting | None, *parameters: Any) -> Node:
        likeness, fold = self.folds(image, valid, parameters)
        sums, most = list[Node](), WORD_BYTES // self.dtype.itemsize
        for first in range(0, likeness.channels, most):
            wanted = range(likeness.channels)[first : first + most]
            words = fold(BilateralSum(likeness, wanted, self.dtype))
            sums += (words.map(Channel(self.dtype, index)) for index in range(len(wanted)))
        return self.joined(sums, image.shape)

    def folds(
        self, image: Node, valid: Weighting | None, sigmas: Sequence[Any], *others: Node
    ) -> tuple[Likeness, Callable[[Arithmetic], Fold]]:
        """How its cells weigh, and what makes a fold over them, which may read other images too."""
        (window, footprint, _), type = self.element, float_accumulator(image.dtype, self.dtype)
        planes, valid = self.planes(image), valid and Weighting(self.planes(valid.node)[0])
        numbers = (convert(valid.substituted(each, 0) if valid else each, type) for each in planes)
        inputs, (fill, *fills) = self._inputs([*numbers], valid)
        more = [plane for each in others for plane in self.planes(each)]
        steps = np.argwhere(footprint.cells) + window.offsets
        order = np.argsort(steps.any(axis=1), kind="stable")  # the centre comes first
        if tables := as_tables(convert(each, type) for each in sigmas if isinstance(each, Node)):
            arguments = {"steps": steps[order].astype(type)}
        else:
            arguments = {
                "scale": apply(_scale, sigmas[0], type),
                "exponents": apply(_exponents, steps[order], sigmas[1:], type),
            }

        def fold(sum: Arithmetic) -> Fold:
            common = planes[0].shape, sum.result, (*inputs, *more, *tables), window, fill
            own = sum, "bilateral sum", np.flatnonzero(footprint.cells)[order], arguments
            outside = *fills, *(0 for _ in more)
            return Fold(*common, *own, outside, _BILATERAL_STEPS, table_count=len(tables))

        return Likeness(type, len(planes), bool(valid), self.is_taxicab, len(tables)), fold


SHARPNESS = math.sqrt(math.log2(math.e) / 2)  # a Gaussian is 2 to the power of −(this·x/sigma)²


def _scale(sigma: float, type: Type) -> NDArray[Any]:
    return np.array(min(SHARPNESS / sigma, float(np.finfo(type).max)), type)


def _exponents(steps: NDArray[Any], sigmas: Sequence[float], type: Type) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        return np.asarray(-np.sum((steps / sigmas * SHARPNESS) ** 2, axis=1), type)
