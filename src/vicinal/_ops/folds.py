"""The bilateral filter and the majority, which compare the cells of a window with each other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, U8, U16, Type
from vicinal._ir.nodes import Node, Pick, Slice
from vicinal._ir.tracing import apply
from vicinal._kernels.fold.bilateral import BilateralSum
from vicinal._kernels.fold.majority import Commonest
from vicinal._kernels.fold.node import Fold
from vicinal._kernels.numbers import float_accumulator
from vicinal._kernels.pointwise.functions import convert
from vicinal._ops.elementwise import both
from vicinal._ops.graph import Masked
from vicinal._ops.indexing import Index
from vicinal._ops.morphology import ElementOp
from vicinal._ops.sums import as_numbers
from vicinal._ops.valid_cells import Weighting

_BILATERAL_STEPS = 16  # instructions for each cell


@dataclass(frozen=True)
class _FoldOp(ElementOp):
    @property
    def halo(self) -> dict[int, tuple[float, float]]:
        return {**self.element.window.halo}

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


@dataclass(frozen=True)
class Majority(_FoldOp):
    """The commonest value under an element, and of several the least."""

    def lower_valid(self, image: Node, valid: Weighting | None, *parameters: Any) -> Node:
        pixels, listed = as_numbers(image), np.flatnonzero(self.element.footprint.cells)
        inputs, (fill, *others) = self._inputs([pixels], valid)
        votes = Commonest(pixels.dtype, U8 if len(listed) < 256 else U16, bool(valid))
        common = image.shape, pixels.dtype, inputs, self.element.window, fill
        fold = Fold(*common, votes, "majority", listed, {}, tuple(others), len(listed))
        return convert(convert(fold, image.dtype), self.dtype)


@dataclass(frozen=True)
class Bilateral(_FoldOp):
    """Its parameters are the sigma of the values, and then that of each axis, in pixels."""

    channel_axis: int | None  # over which the distance between two pixels is taken
    is_taxicab: bool = False

    def _channels(self, shape: tuple[int, ...]) -> list[tuple[Pick, ...]]:
        """For each, the picks that spread it over them all."""
        if (own := self.channel_axis) is None or shape[own] < 2:
            return []
        axes = range(len(shape))
        return [
            tuple(Pick(None, i) if a == own else Pick(a) for a in axes) for i in range(shape[own])
        ]

    def masked(self, *inputs: Masked, parameters: Sequence[Any], fill: bool) -> Masked:
        """A colour that lacks a channel is missing as a whole."""
        (image,) = inputs
        assert image.valid is not None
        shape = image.valid.shape
        each = (Index(BOOL, shape, picks)(image.valid) for picks in self._channels(shape))
        whole = Masked(image.pixels, both(*each) or image.valid)
        return super().masked(whole, parameters=parameters, fill=fill)

    def lower_valid(self, image: Node, valid: Weighting | None, *parameters: Any) -> Node:
        (window, footprint, _), type = self.element, float_accumulator(image.dtype, self.dtype)
        image = valid.substituted(image, 0) if valid else image
        channels = [
            Slice(image.shape, image.dtype, (image,), p) for p in self._channels(image.shape)
        ]
        inputs, (fill, *others) = self._inputs(
            [convert(i, type) for i in (image, *channels)], valid
        )
        steps = np.argwhere(footprint.cells) + window.offsets
        order = np.argsort(steps.any(axis=1), kind="stable")  # the centre comes first
        arguments = {
            "scale": apply(_scale, parameters[0], type),
            "exponents": apply(_exponents, steps[order], parameters[1:], type),
        }
        arithmetic = BilateralSum(type, len(channels), bool(valid), self.is_taxicab)
        own = "bilateral sum", np.flatnonzero(footprint.cells)[order], arguments, tuple(others)
        fold = Fold(image.shape, type, inputs, window, fill, arithmetic, *own, _BILATERAL_STEPS)
        return convert(fold, self.dtype)


_SHARPNESS = math.sqrt(math.log2(math.e) / 2)  # a Gaussian is 2 to the power of −(this·x/sigma)²


def _scale(sigma: float, type: Type) -> NDArray[Any]:
    return np.array(min(_SHARPNESS / sigma, float(np.finfo(type).max)), type)


def _exponents(steps: NDArray[Any], sigmas: Sequence[float], type: Type) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        return np.asarray(-np.sum((steps / sigmas * _SHARPNESS) ** 2, axis=1), type)
