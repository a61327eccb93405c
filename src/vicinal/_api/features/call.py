"""Calls a filter that is made of a Gaussian's derivatives."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vicinal._api.chains import extended, with_metadata
from vicinal._api.composite import Composite, CompositeCall, Window
from vicinal._api.filters.smoothing import gaussian
from vicinal._api.keywords import PerAxis, PlainBorderKeywords, window_axes
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning.lengths import proportions
from vicinal._api.variables import holds_variable
from vicinal._compiler.ir import Type
from vicinal._ir.tracing import decide
from vicinal._kernels.numbers import float_accumulator
from vicinal._ops.elementwise import both, converted
from vicinal._ops.graph import Quantity
from vicinal._ops.indexing import Stacking, broadcast
from vicinal._ops.numbers import fractional_type
from vicinal._ops.taps import LEAST_SIGMA


class FeatureKeywords(PlainBorderKeywords, total=False):
    """The keywords of a filter whose window follows from a sigma."""

    spacing: float | Sequence[float | None] | None
    radius: PerAxis | None


class FeatureCall(CompositeCall):
    """A call whose lengths are by default in pixels of the image's finest axis."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        own = proportions(self.given._metadata, self.listed_axes)
        if own and self.keywords.get("spacing") is None:
            self.keywords = {**self.keywords, "spacing": own}
            self.call = replace(self.call, keywords={**self.call.keywords, "spacing": own})

    @property
    def dtype(self) -> Type:
        return self.call.dtype(fractional_type(self.image.dtype))

    def gaussian(self, image: LazyImage, sigma: Any, order: Any = 0, **own: Any) -> LazyImage:
        """Blur along the call's axes, under its keywords and in its accumulator's type."""
        names = self.keywords.keys() & {"mode", "cval", "fill", "spacing", "radius"}
        shared = {name: self.keywords[name] for name in names}
        shared |= {
            "axes": self.listed_axes,
            "dtype": float_accumulator(self.image.dtype, self.dtype),
        }
        result: LazyImage = gaussian(image, sigma, order=order, **shared | own)
        return result

    def derivative(self, sigma: Any, *axes: int, name: str = "sigma") -> LazyImage:
        """Differentiate once along each of some axes, in the unit of the spacing."""
        if not holds_variable(sigma) and decide(_is_flat, *self.call.lengths(sigma, name)[1]):
            raise ValueError(
                f"{name} must be above 0: to leave an axis out, name the others in axes="
            )
        result = self.gaussian(self.image, sigma, tuple(map(axes.count, self.listed_axes)))
        steps = dict(zip(self.axes, self.spacing(self.keywords.get("spacing")), strict=True))
        return result if (size := math.prod(map(steps.__getitem__, axes))) == 1 else result / size

    def gradient(self, sigma: Any, name: str = "sigma") -> list[LazyImage]:
        """Return the first derivatives, which all lack the same pixels."""
        parts = [self.derivative(sigma, axis, name=name) for axis in self.axes]
        valid = both(*(part._validity.valid for part in parts))
        return [with_metadata(part, part._metadata, part._validity.of(valid)) for part in parts]

    def hessian(self, sigma: Any, name: str = "sigma") -> list[LazyImage]:
        """Return the upper triangle of the second derivatives, row by row."""
        pairs = itertools.combinations_with_replacement(self.axes, 2)
        return [self.derivative(sigma, *pair, name=name) for pair in pairs]

    def finished(self, image: LazyImage, quantity: Quantity = Quantity.OTHER) -> LazyImage:
        return self.result(converted(image._expr, self.dtype), quantity, image._validity)

    def stacked(self, images: Sequence[LazyImage]) -> LazyImage:
        """Stack images that lack the same pixels along a new first axis."""
        first, *_ = layers = [*map(self.finished, images)]
        expr, valid = Stacking(self.dtype)(*(each._expr for each in layers)), first._validity.valid
        validity = first._validity.of(valid and broadcast(valid, expr.shape))
        metadata = self.with_first_axis("eigenvalue", first)
        return extended(self.name, expr, layers, expr.shape, metadata, None, validity)


def _is_flat(*sigmas: float) -> bool:
    return min(sigmas) <= LEAST_SIGMA


def by_sigma(sigma: Any, *others: Any) -> Window:
    """Return the window of a filter whose first argument is its sigma."""
    return window_axes(sigma), "sigma"


class Feature(Composite):
    call_type = FeatureCall
