"""What a file says about its pixels, which follows them through a chain while it is true."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import field, fields, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._io.affines import Affine, to_file
from vicinal._io.axes import UNNAMED, Axis, guessed
from vicinal._ir.access import Pick
from vicinal._ops.graph import Quantity
from vicinal._records import frozen

# Attributes that describe the values, as CF names them, and the least that keeps each true.
_TRUE_OF = {
    **dict.fromkeys(("flag_values", "flag_masks", "flag_meanings"), Quantity.PIXEL),
    **dict.fromkeys(("long_name", "standard_name"), Quantity.LEVEL),
}


@frozen
class Band:
    """What the values of a channel mean: scale·x + offset, in `unit`."""

    name: str | None = None
    colour: str | None = None  # as GDAL names them: "red", "alpha", "undefined" and so on
    tint: str | None = None  # RRGGBB, in which a viewer shows it
    lut: bytes | None = None  # ImageJ's 256 reds, greens and blues, which only show it
    shown: tuple[float, float] | None = None  # the values that a viewer shows darkest and brightest
    scale: float = 1.0
    offset: float = 0.0
    unit: str | None = None
    tags: tuple[tuple[str, str], ...] = ()  # such as its wavelength

    def of_quantity(self, quantity: Quantity) -> Band:
        if quantity >= Quantity.LEVEL:
            return self
        band = replace(self, offset=0.0, lut=None, shown=None)
        return band if quantity == Quantity.DIFFERENCE else replace(band, scale=1.0, unit=None)

    @property
    def is_scaled(self) -> bool:
        return self.scale != 1 or self.offset != 0

    @classmethod
    def common(cls, *bands: Band) -> Band:
        """What all of them say alike. A scale is of no use without its offset."""
        said = {each.name: {getattr(band, each.name) for band in bands} for each in fields(cls)}
        band = cls(**{name: values.pop() for name, values in said.items() if len(values) == 1})
        return band.of_quantity(Quantity.OTHER) if said["scale"] or said["offset"] else band


class Place(NamedTuple):
    """Where the full resolution lies on the ground, in GDAL's terms."""

    crs: str | None  # as WKT
    transform: tuple[float, ...] | None  # a, b, c, d, e and f of an affine map of pixel corners
    points: tuple[tuple[float, ...], ...] = ()  # ground control: row, column, x, y and z
    rpcs: Mapping[str, Any] | None = None  # a camera's rational polynomial coefficients


class Marks(NamedTuple):
    """Which values a file calls missing, besides its no-data value."""

    values: tuple[float, ...] = ()
    least: float | None = None  # any below this
    most: float | None = None
    is_loose: bool = False  # floats near the no-data value count too, as in GDAL
    is_gdals: bool = False  # each band has its own value, so only GDAL's mask can tell


@frozen
class Metadata:
    axes: tuple[Axis, ...]
    is_rgb: bool = False  # its samples are colours, not a scene's bands
    profile: bytes | None = None  # of its colours, as ICC
    geo: Mapping[int, Any] = field(default_factory=dict)  # GeoTIFF's tags, by their codes
    dialect: Literal["", "imagej", "ome"] = ""
    zarr_format: Literal[2, 3] = 3
    orientation: int = 1  # how a viewer turns it, as TIFF numbers the eight ways
    is_negative: bool = False  # a viewer shows its least value as white
    series: int = 1  # how many images its file holds, not counting labels and thumbnails
    unread: tuple[str, ...] = ()  # all else in its file that has pixels of its own
    place: Place | None = None
    affine: Affine | None = None  # of a scan's voxels
    unparsed: tuple[str, ...] = ()  # what only GDAL could have read
    unknown_scale: str | None = None  # why its values have a scale that cannot be applied
    bands: tuple[Band, ...] = (Band(),)  # one for the image, or one for each along `band_axis`
    band_axis: int | None = None
    is_premultiplied: bool = False  # its colours have been multiplied by their alpha
    palette: bytes | None = None  # red, green, blue and alpha for each class
    is_labels: bool = False
    attributes: Mapping[str, Any] = field(default_factory=dict)  # any others, by name
    display_mode: str | None = None  # how ImageJ shows its channels, such as "composite"
    source: str | None = None  # what it was opened from, which tells one raster from another
    # The code that settles an image's meaning sets these two.
    is_packed: bool = False  # its values have a scale, and nobody has said whether to apply that
    heeds_alpha: bool = False
    # The rest hold for a file that is being read or written. A chain has its own `Validity`.
    nodata: float | None = None
    marks: Marks = field(default_factory=Marks)
    has_missing: bool = False

    @classmethod
    def unnamed(cls, shape: Sequence[int]) -> Metadata:
        return cls(guessed(shape), is_rgb=True)

    @classmethod
    def bare(cls, ndim: int) -> Metadata:
        """Return metadata that says nothing of the axes, so that its image stays a plain array."""
        return cls((Axis(),) * ndim, is_rgb=True)

    @classmethod
    def or_guessed(cls, known: Metadata | None, shape: Sequence[int]) -> Metadata:
        """Return what is known, with axes that follow from the shape if it has none."""
        if known is None:
            return cls.unnamed(shape)
        return replace(known, axes=guessed(shape)) if known.is_bare else known

    @property
    def is_bare(self) -> bool:
        return all(axis.role == UNNAMED and not axis.name for axis in self.axes)

    @property
    def alpha_axis(self) -> int | None:
        """The axis whose last channel is an alpha, if that is to be treated as one."""
        has_alpha = self.heeds_alpha and len(self.bands) > 1 and self.bands[-1].colour == "alpha"
        return self.band_axis if has_alpha else None

    @property
    def alpha_channel(self) -> NDArray[np.bool_]:
        """A mask that broadcasts over the image, and holds at the last of its bands."""
        is_last: NDArray[np.bool_] = np.arange(len(self.bands)) == len(self.bands) - 1
        return is_last.reshape([-1 if a == self.band_axis else 1 for a in range(len(self.axes))])

    @property
    def is_scaled(self) -> bool:
        return bool(self.unknown_scale) or any(band.is_scaled for band in self.bands)

    @property
    def roles(self) -> str:
        return "".join(axis.role for axis in self.axes)

    @property
    def axis_keys(self) -> tuple[tuple[str, str | None, bool], ...]:
        """All that the choice of a call's axes goes by."""
        return tuple((axis.role, axis.name, axis.is_guessed) for axis in self.axes)

    @property
    def channel_names(self) -> tuple[str | None, ...]:
        names = tuple(band.name for band in self.bands)
        return names if any(names) else ()

    @property
    def is_on_ground(self) -> bool:
        return bool(self.place or self.geo) and {"X", "Y"} <= {*self.roles}

    def axis(self, role: str) -> Axis:
        return next((axis for axis in self.axes if axis.role == role), Axis())

    def index_of(self, name: str) -> int:
        """The axis of this name or letter.

        Where none has the role, Z is the last unnamed one, as the pages of a plain stack are, and
        channels, samples and bands stand for each other.
        """
        names, roles = [(axis.name or "").lower() for axis in self.axes], self.roles
        if name in (exact := [axis.name for axis in self.axes]):
            return exact.index(name)
        if name and name.lower() in names:
            return names.index(name.lower())
        roles = roles if "Z" in roles else "Z".join(roles.rsplit(UNNAMED, 1))
        wanted = {"c": "CS", "s": "SC", "band": "CS"}.get(name.lower(), [name.upper()])
        for role in (role for role in wanted if len(role) == 1 and role in roles):
            return roles.index(role)
        spelt = name.upper() if len(name) == 1 else repr(name)
        listed = ", ".join(axis.name or "one without a name" for axis in self.axes)
        raise ValueError(f"the image has no {spelt} axis: its axes are {listed}")

    def channel_index(self, axis: int, name: str) -> int:
        names = self.channel_names if axis == self.band_axis else ()
        if names.count(name) != 1:
            known = f"they are {', '.join(map(repr, names))}" if names else "none has a name"
            count = "several channels are" if name in names else "no channel is"
            raise ValueError(f"{count} named {name!r} along that axis: {known}")
        return names.index(name)

    def by_band(self, name: str) -> NDArray[np.float64]:
        """A number of each band, shaped to broadcast over the image."""
        shape = [-1 if axis == self.band_axis else 1 for axis in range(len(self.axes))]
        return np.array([getattr(band, name) for band in self.bands], float).reshape(shape)

    def with_bands(self, bands: Sequence[Band], axis: int | None) -> Metadata:
        return replace(self, bands=tuple(bands), band_axis=axis)

    def named(self, names: Any, shape: Sequence[int]) -> Metadata:
        """Return it with a name for each channel, if that is what a file gave."""
        if not isinstance(names, list | tuple) or not all(isinstance(n, str | None) for n in names):
            return self
        return self.by_channel(shape, name=[name or None for name in names])

    def by_channel(self, shape: Sequence[int], **facts: Sequence[Any]) -> Metadata:
        """Return it with some fields of each band, if a file gave one for each channel."""
        axis = next((self.roles.index(r) for r in "CS" if r in self.roles), None)
        result = self
        for name, values in facts.items():
            bands, own = result.bands, result.band_axis
            if axis is not None and own in (None, axis) and 0 < len(values) == shape[axis]:
                bands, own = bands * (len(values) // len(bands)), axis
            elif len(values) == 1:
                values = [values[0]] * len(bands)
            else:
                continue
            if any(values):
                pairs = zip(bands, values, strict=True)
                result = result.with_bands([replace(b, **{name: v}) for b, v in pairs], own)
        return result

    def unscaled(self) -> Metadata:
        """Return the metadata of the physical values."""
        bands = tuple(replace(band, scale=1.0, offset=0.0, shown=None) for band in self.bands)
        return replace(self.of_quantity(Quantity.LEVEL), bands=bands, is_packed=False)

    def of_quantity(self, quantity: Quantity) -> Metadata:
        """Return what is still true of a result whose values are of this kind."""
        if quantity == Quantity.PIXEL:
            return self
        bands = tuple(band.of_quantity(quantity) for band in self.bands)
        is_level = quantity == Quantity.LEVEL
        return replace(
            self,
            bands=bands,
            attributes={k: v for k, v in self.attributes.items() if quantity >= _TRUE_OF.get(k, 0)},
            palette=None,
            is_labels=False,
            is_negative=self.is_negative and is_level,
            is_premultiplied=self.is_premultiplied and quantity != Quantity.OTHER,
            unknown_scale=None if quantity == Quantity.OTHER else self.unknown_scale,
            is_packed=self.is_packed
            and quantity != Quantity.OTHER
            and (bool(self.unknown_scale) or any(band.is_scaled for band in bands)),
        )

    def mixed(self, axes: Collection[int]) -> Metadata:
        """Return the metadata after a filter along some axes. Bands that it mixes are lost."""
        is_mixed = self.band_axis in axes
        if not is_mixed:
            return self
        common = Band.common(*self.bands)
        is_lost = self.is_scaled and not (common.is_scaled or self.unknown_scale)
        why = "its bands had different scales" if is_lost else self.unknown_scale
        return replace(self.with_bands([common], None), unknown_scale=why)

    @staticmethod
    def joined(
        given: Sequence[Metadata], valued: Sequence[Metadata], shape: Sequence[int]
    ) -> Metadata:
        """Return the metadata of arithmetic. The values come from the images that are `valued`."""
        first = max(given, key=lambda each: (not each.is_bare, len(each.axes)))
        lead = len(shape) - len(first.axes)
        axes = (Axis(),) * lead + first.axes
        axes = tuple(
            axis
            if axis.coordinates is None or len(axis.coordinates) == n
            else replace(axis, coordinates=None)
            for axis, n in zip(axes, shape, strict=True)
        )
        valued = valued or [first.of_quantity(Quantity.OTHER)]

        def band_axis(each: Metadata) -> int | None:
            """Return an image's axis of bands in the result, unless it is broadcast there."""
            axis = None if each.band_axis is None else each.band_axis + len(shape) - len(each.axes)
            return axis if axis is not None and shape[axis] == len(each.bands) else None

        axis, *others = {*map(band_axis, valued)}
        if axis is None or others:
            axis, bands = None, [Band.common(*(band for each in valued for band in each.bands))]
        else:
            bands = [*map(Band.common, *(each.bands for each in valued))]
        palette, *others_palettes = {each.palette for each in valued}
        shared = {
            name: value
            for name, value in first.attributes.items()
            if name not in _TRUE_OF
            or all(np.array_equal(e.attributes.get(name, ()), value) for e in valued)
        }
        return replace(
            first.with_bands(bands, axis),
            axes=axes,
            palette=None if others_palettes else palette,
            is_labels=all(each.is_labels for each in valued),
            is_packed=any(each.is_packed for each in valued),
            attributes=shared,
        )

    def facts(self, dtype: np.dtype[Any]) -> list[str]:
        """List the facts that a format may be unable to keep. A mask is shown in its own way."""
        colours = [band.colour for band in self.bands]
        is_gridded = self.is_on_ground and self.place and self.place.transform
        listed = (a for a in self.axes if not (is_gridded and a.role in "XY"))
        present = {
            "orientation tag": self.orientation != 1,
            "min-is-white tag": self.is_negative and dtype.kind != "b",
            "place on the ground": self.is_on_ground,
            "affine": self.affine,
            "position": any(axis.origin for axis in self.axes),
            "coordinates": any(axis.has_coordinates for axis in listed),
            "pixel size": any(axis.is_calibrated for axis in self.axes),
            "channel names": self.channel_names,
            "extra band": len(colours) in (2, 4) and colours[-1] not in (None, "alpha"),
            "scale and offset": self.is_scaled,
            "unit": any(band.unit for band in self.bands),
            "premultiplied alpha": self.is_premultiplied,
            "palette": self.palette and dtype.kind == "u" and dtype.itemsize <= 2,
        }
        return [name for name, is_present in present.items() if is_present]

    def reduced(self, factors: Mapping[str, float]) -> Metadata:
        """Return the metadata of a pyramid's level, which is some times smaller along each role."""
        axes = (axis.reduced(factors.get(axis.role, 1)) for axis in self.axes)
        return replace(self, axes=tuple(axes))

    def with_first_axis(self, name: str) -> Metadata:
        """Return it with a new first axis, which is no space: one of channels, if there is none."""
        axis = Axis("V" if {*self.roles} & {*"CS"} else "C", name)
        band_axis = None if self.band_axis is None else self.band_axis + 1
        return replace(
            self, axes=(Axis() if self.is_bare else axis, *self.axes), band_axis=band_axis
        )

    def with_roles(self, letters: str) -> Metadata:
        """Unnamed axes take those of these roles that are free, from the last axis backwards."""
        axes, free = [*self.axes], [role for role in letters if role not in self.roles]
        unnamed = [index for index, role in enumerate(self.roles) if role == UNNAMED]
        for index, role in zip(reversed(unnamed), free, strict=False):
            axes[index] = replace(axes[index], role=role, name=axes[index].name or role.lower())
        return replace(self, axes=tuple(axes))

    def measured(self, spacings: Mapping[str, tuple[Any, ...]]) -> Metadata:
        """Return it with pixel sizes. `spacings` has the arguments of `Axis.measured`, by role."""
        axes = (axis.measured(*spacings.get(axis.role, (None, None))) for axis in self.axes)
        return replace(self, axes=tuple(axes))

    def picked(
        self, picks: Sequence[Pick], before: Sequence[int], after: Sequence[int]
    ) -> Metadata:
        """Return the metadata of a slice, which has the shape `after`."""
        axes, keeps_colours, result = [Axis()] * len(after), True, self
        for index, (axis, pick, length) in enumerate(zip(self.axes, picks, before, strict=True)):
            count = 1 if pick.axis is None else after[pick.axis]
            if axis.role == "S":
                keeps_colours = pick.axis is not None and count == length and pick.step == 1
            if pick.axis is not None:
                axes[pick.axis] = axis.picked(pick, count)
            elif result.affine:  # the axis goes, but not the place along it
                result = replace(
                    result, affine=result.affine.after(to_file([axis.picked(pick, 1)]))
                )
            if index == self.band_axis:
                bands = self.bands[pick.start :: pick.step][:count]
                result = result.with_bands(bands or [Band()], pick.axis if bands else None)
        return replace(result, axes=tuple(axes), profile=self.profile if keeps_colours else None)
