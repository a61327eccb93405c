"""Labels, distances, reconstruction and the watershed, with their rules for missing pixels.

A missing pixel, or a NaN, lies outside the image. What a result holds there may be anything.
"""

from __future__ import annotations

import math

import numpy as np

from vicinal._compiler.ir import BOOL, I32, I64, Type
from vicinal._ir.regions import Axes, Window
from vicinal._ir.tracing import apply
from vicinal._kernels.distance.algorithms import Distance, Nearest
from vicinal._kernels.distance.metric import Name
from vicinal._kernels.labelling.labels import Label
from vicinal._kernels.labelling.runs import Adjacency
from vicinal._kernels.labelling.selection import Criterion, SelectComponents
from vicinal._kernels.measurement.selection import SelectLabels
from vicinal._kernels.numbers import bounds, integer, is_float
from vicinal._kernels.propagation.reconstruction import Kind, Reconstruct
from vicinal._kernels.propagation.splitting import Split
from vicinal._kernels.propagation.watershed import Watershed
from vicinal._kernels.reduction.recipes import Footprint
from vicinal._ops.arithmetic import applied, cast
from vicinal._ops.elementwise import both, converted, differs, filled, negated, substituted
from vicinal._ops.global_op import over_images
from vicinal._ops.graph import Expr, Masked
from vicinal._ops.morphology import Element, Extremum
from vicinal._ops.statistics import ends
from vicinal._records import frozen


def index_type(shape: tuple[int, ...], axes: Axes) -> Type:
    """Return a type that can count the pixels of an image."""
    return I32 if math.prod(shape[axis] for axis in axes) <= bounds(I32)[1] else I64


def _or_else(image: Masked, value: float) -> Expr:
    return substituted(image.pixels, image.valid, value)


def solid_pixels(image: Masked) -> Expr:
    """Return the mask of the pixels that are neither 0, nor NaN, nor missing."""
    valid = both(
        image.valid, differs(image.pixels, math.nan) if is_float(image.pixels.dtype) else None
    )
    return substituted(converted(image.pixels, BOOL), valid, 0)


@frozen
class Objects:
    """The operations along some axes, in which neighbours differ along up to `connectivity`."""

    axes: Axes
    connectivity: int

    def _adjacency(self, source: Type, *, is_inverted: bool = False) -> Adjacency:
        return Adjacency(source, len(self.axes), self.connectivity, is_inverted)

    def _components(
        self,
        mask: Expr,
        criterion: Criterion,
        seeds: Expr | None = None,
        *,
        of_zeros: bool = False,
        seeds_border: bool = False,
        size: int | None = None,
    ) -> Expr:
        adjacency = self._adjacency(BOOL, is_inverted=of_zeros)
        algorithm = SelectComponents(BOOL, adjacency, criterion, seeds_border)
        sizes = [] if size is None else [apply(np.array, size, I64)]
        return over_images(algorithm, self.axes, mask, seeds, parameters=sizes)

    def _dilated(self, image: Expr) -> Expr:
        """The greatest of each pixel and its neighbours."""
        shape = (3,) * len(self.axes)
        cells = np.abs(np.indices(shape) - 1).sum(axis=0) <= self.connectivity
        window = Window(self.axes, shape, (-1,) * len(shape), "constant")
        return Extremum(image.dtype, Element(window, Footprint.of(cells), None), "max")(image)

    def label(self, image: Masked, dtype: Type, *, wraps: bool = False) -> Expr:
        algorithm = Label(dtype, self._adjacency(image.pixels.dtype), wraps)
        return over_images(algorithm, self.axes, _or_else(image, 0))

    def without_small(self, image: Masked, size: int) -> Expr:
        if (pixels := _or_else(image, 0)).dtype == BOOL:
            return self._components(pixels, "large", size=size)
        return over_images(
            SelectLabels(pixels.dtype), self.axes, pixels, parameters=[apply(np.array, size, I64)]
        )

    def without_small_holes(self, image: Masked, size: int) -> Expr:
        mask = substituted(converted(image.pixels, BOOL), image.valid, 1)
        return self._components(mask, "large", of_zeros=True, size=size)

    def without_border(self, image: Masked) -> Expr:
        shore = image.valid and self._dilated(negated(image.valid))
        if (pixels := _or_else(image, 0)).dtype == BOOL:
            return self._components(pixels, "unseeded", shore, seeds_border=True)
        return over_images(SelectLabels(pixels.dtype), self.axes, pixels, shore)

    def reconstruction(self, seed: Expr, limit: Masked, kind: Kind) -> Expr:
        if seed.dtype == BOOL:
            is_erosion = kind == "erosion"
            return self._components(
                _or_else(limit, is_erosion), "seeded", seed, of_zeros=is_erosion
            )
        algorithm = Reconstruct(seed.dtype, kind, self.connectivity, bool(limit.valid))
        return over_images(algorithm, self.axes, limit.pixels, seed, limit.valid)

    def without_holes(self, image: Masked) -> Expr:
        if image.pixels.dtype == BOOL:
            return self._components(
                _or_else(image, 0), "seeded", image.valid, of_zeros=True, seeds_border=True
            )
        algorithm = Reconstruct(image.pixels.dtype, "sinks", self.connectivity, bool(image.valid))
        return over_images(algorithm, self.axes, image.pixels, image.valid)

    def maxima(self, image: Masked, h: float) -> Expr:
        """Return the tops of the peaks above `h`. An image that is then flat has none."""
        x = self._lowered(image, h)
        if not all(x.shape):
            return converted(x, BOOL)
        least, most = ends(Masked(x, image.valid), self.axes)
        return self._plateaus(Masked(x, image.valid), applied("greater_equal", least, most))

    def _lowered(self, image: Masked, h: float) -> Expr:
        """Return an image with its peaks cut down by `h`, in a type that keeps its order."""
        x, type = image.pixels, image.pixels.dtype
        if h and type.kind == "i":  # h may pass the greatest value, so it moves to unsigned ones
            type = integer("u", type.itemsize)
            x = applied("bitwise_xor", cast(x, type), bounds(type)[1] // 2 + 1)
        if h:
            x = self.reconstruction(
                applied("difference", x, filled(x, apply(np.array, h, type))),
                Masked(x, image.valid),
                "dilation",
            )
        return x

    def _plateaus(self, image: Masked, barred: Expr) -> Expr:
        """Return the pixels whose whole plateau has no higher neighbour, and is not `barred`."""
        x, type = image.pixels, image.pixels.dtype
        valid = both(image.valid, differs(x, math.nan) if is_float(type) else None)
        lowest = -math.inf if is_float(type) else bounds(type)[0]
        is_top = both(valid, applied("equal", self._dilated(substituted(x, valid, lowest)), x))
        assert is_top
        is_slope = both(valid, negated(is_top))
        assert is_slope
        is_level = applied("equal", self._dilated(substituted(x, is_slope, lowest)), x)
        seeds = applied("logical_and", is_level, self._dilated(is_slope))
        return self._components(is_top, "unseeded", applied("logical_or", seeds, barred))

    def minima(self, image: Masked, h: float) -> Expr:
        flipped = applied("negative" if is_float(image.pixels.dtype) else "invert", image.pixels)
        return self.maxima(Masked(flipped, image.valid), h)

    def watershed(self, image: Masked, markers: Expr) -> Expr:
        algorithm = Watershed(markers.dtype, image.pixels.dtype, self.connectivity)
        return over_images(algorithm, self.axes, image.pixels, markers, image.valid)

    def split(
        self, solid: Expr, depth: Expr, h: float, dtype: Type, cuts: Expr | None = None
    ) -> Expr:
        """Flood a mask from its peaks. A part that has none is whole, or 0 beside a cut."""
        least = apply(np.array, h, depth.dtype)
        if cuts:
            is_peak = applied("greater", depth, filled(depth, least))
            uncut = self._components(solid, "unseeded", self._dilated(cuts))
            solid = applied("logical_or", self._components(solid, "seeded", is_peak), uncut)
        algorithm = Split(dtype, self.connectivity)
        return over_images(algorithm, self.axes, depth, solid, parameters=[least])


@frozen
class Distances:
    """The operations along some axes, by one metric."""

    axes: Axes
    metric: Name
    spacing: tuple[float, ...]

    @staticmethod
    def _targets(image: Masked, *, is_inverted: bool) -> Expr:
        """Bytes that are 0 at the targets, or if it is inverted everywhere else."""
        x, valid = image.pixels, image.valid
        if is_inverted and is_float(x.dtype):
            valid = both(valid, differs(x, math.nan))
        return substituted(
            x if x.dtype.itemsize == 1 else converted(x, BOOL), valid, not is_inverted
        )

    def to_zeros(
        self, image: Masked, dtype: Type, *, is_squared: bool, is_inverted: bool = False
    ) -> Expr:
        algorithm = Distance(dtype, self.metric, self.spacing, is_inverted, is_squared)
        return over_images(algorithm, self.axes, self._targets(image, is_inverted=is_inverted))

    def nearest_zero(self, image: Masked, *, is_inverted: bool = False) -> Expr:
        """Return the flat index of each pixel's nearest zero, or −1."""
        algorithm = Nearest(
            index_type(image.pixels.shape, self.axes), self.metric, self.spacing, is_inverted
        )
        return over_images(algorithm, self.axes, self._targets(image, is_inverted=is_inverted))

    def expanded(self, labels: Masked, distance: float) -> Expr:
        algorithm = Nearest(labels.pixels.dtype, self.metric, self.spacing, is_inverted=True)
        targets = self._targets(labels, is_inverted=True)
        return over_images(algorithm, self.axes, targets, labels.pixels, parameters=[distance])
