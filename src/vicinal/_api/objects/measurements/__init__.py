"""The properties that `measure` knows. Each is a function of `Regions` that gives its columns."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from vicinal._api.objects.measurements.regions import Regions
from vicinal._forks import without_forks
from vicinal._kernels.measurement.moments import TableLayout
from vicinal._kernels.statistics.totals import CountedPixels


class Property(NamedTuple):
    """A measurement. Its module is imported when it is first asked for."""

    source: str  # a module and its function, or else an attribute of `LabelTotals`
    ndims: tuple[int, ...] = (1, 2, 3)
    needs: str = ""  # of the totals: "products", "image", "weighted" or "squares"
    arguments: tuple[float, ...] = ()

    @property
    def is_of_image(self) -> bool:
        return self.needs in ("image", "weighted", "squares")

    @property
    def takes_passes(self) -> bool:
        """Whether the property reads the pixels again, after their totals."""
        return "." in self.source

    def __call__(self, regions: Regions) -> Any:
        """Return a column, or lists of them."""
        module, _, name = self.source.rpartition(".")
        if not module:
            return getattr(regions.totals, name)
        with without_forks():
            function = getattr(importlib.import_module(f"{__name__}.{module}"), name)
        return function(regions, *self.arguments)


def _of_totals(names: str, **own: Any) -> dict[str, Property]:
    return {name: Property(name, **own) for name in names.split()}


PROPERTIES = {
    **_of_totals("label area bbox centroid extent equivalent_diameter_area"),
    **_of_totals(
        "inertia_tensor inertia_tensor_eigvals axis_major_length axis_minor_length",
        needs="products",
    ),
    **_of_totals("eccentricity orientation", ndims=(2,), needs="products"),
    "perimeter": Property("surfaces.perimeter", (2,)),
    "perimeter_crofton": Property("surfaces.crofton", (2,)),
    "surface_area": Property("surfaces.crofton", (3,)),
    "euler_number": Property("surfaces.euler_number"),
    "area_filled": Property("holes.area_filled"),
    "area_convex": Property("convexity.area_convex", (2, 3)),
    "solidity": Property("convexity.solidity", (2, 3)),
    "feret_diameter_max": Property("convexity.feret_diameter_max", (2, 3)),
    "feret_diameter_min": Property("convexity.feret_diameter_min", (2,)),
    "moments_hu": Property("invariants.moments_hu", (2,)),
    **_of_totals(
        "intensity_min intensity_max intensity_mean intensity_sum intensity_count", needs="image"
    ),
    **_of_totals("intensity_std intensity_variance", needs="squares"),
    **_of_totals("centroid_weighted", needs="weighted"),
    "intensity_median": Property("percentiles.percentile", needs="image", arguments=(50,)),
}
_BASIC = ["label", "area", "bbox", "centroid"]
_INTENSITIES = [f"intensity_{each}" for each in ("min", "max", "mean", "std", "sum")]


def _named(name: Any) -> Property:
    if isinstance(name, str) and name in PROPERTIES:
        return PROPERTIES[name]
    match = isinstance(name, str) and re.fullmatch(r"intensity_p(\d+(?:\.\d+)?)", name)
    if not match or float(match[1]) > 100:
        known = ", ".join(PROPERTIES)
        raise ValueError(
            f"properties has {name!r}, which is none of {known}, or intensity_p0 to _p100"
        )
    return PROPERTIES["intensity_median"]._replace(arguments=(float(match[1]),))


def chosen(properties: Any, ndim: int | None, *, has_image: bool) -> dict[str, Property]:
    """Return the properties that a caller has named, once they are known to apply."""
    properties = _BASIC + _INTENSITIES * has_image if properties is None else properties
    if not isinstance(properties, Iterable):
        raise TypeError(f"properties must be a list of names, not {properties!r}")
    found = {}
    for name in [properties] if isinstance(properties, str) else properties:
        found[name] = own = _named(name)
        if own.is_of_image and not has_image:
            raise ValueError(f"properties has {name}, which needs an image beside the labels")
        if ndim and ndim not in own.ndims:
            counts = " or ".join(map(str, own.ndims))
            raise ValueError(f"properties has {name}, which is for {counts} axes, not {ndim}")
    return found


def layout_for(
    properties: Iterable[Property], ndim: int, pixels: CountedPixels | None
) -> TableLayout:
    """Return the fewest totals that give some properties."""
    needs = {each.needs for each in properties}
    pixels = pixels if needs - {"", "products"} else None
    return TableLayout(ndim, "products" in needs, pixels, "weighted" in needs, "squares" in needs)


def flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the columns of a property, each with its indices in its name."""
    if not isinstance(value, list):
        yield name, value
    for index, each in enumerate(value if isinstance(value, list) else ()):
        yield from flattened(f"{name}-{index}", each)
