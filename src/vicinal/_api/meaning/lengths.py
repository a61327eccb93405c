"""The size of a pixel along a call's axes: for distances, for measurements and for lengths."""

from __future__ import annotations

from collections.abc import Sequence

from vicinal._io.advice import AdviceError, Fix
from vicinal._io.axes import Spacing
from vicinal._io.metadata import Metadata


def calibration(metadata: Metadata | None, axes: Sequence[int]) -> Spacing | None:
    """Return an image's pixel sizes, if all of some axes are calibrated, and in one unit."""
    if metadata is None or not all(metadata.axes[axis].is_calibrated for axis in axes):
        return None
    spacing = Spacing.of(metadata.axes)
    is_whole = all(spacing[axis] for axis in axes) and len({spacing.units[a] for a in axes}) == 1
    return spacing if is_whole else None


def proportions(metadata: Metadata | None, axes: Sequence[int]) -> tuple[float, ...] | None:
    """Return the pixel sizes along some axes in pixels of the finest, if they are unequal."""
    if not (spacing := calibration(metadata, axes)):
        return None
    sizes = [spacing[axis] or 1 for axis in axes]
    # Files hold sizes as fractions, as text and as coordinates, whose last digits differ.
    ratios = tuple(float(f"{size / min(sizes):.7g}") for size in sizes)
    return ratios if max(ratios) > 1 else None


def sizes_in(unit: str, metadata: Metadata | None, axes: Sequence[int]) -> list[float]:
    """Return the pixel sizes along some axes, in a unit that the caller has named."""
    own = [metadata.axes[axis] for axis in axes] if metadata else []
    if len(sizes := [size for axis in own if (size := axis.spacing_in(unit))]) < len(axes):
        units = {axis.unit for axis in own}
        cause = f"has it in {units.pop()}" if len(units) == 1 and all(units) else "does not give it"
        is_angular = metadata and metadata.is_on_ground and all(axis.is_nominal for axis in own)
        cause, form = ("has it in degrees", "HEIGHTxWIDTH") if is_angular else (cause, "SIZE")
        raise AdviceError(
            f"a length in {unit} needs the size of a pixel, but the file {cause}",
            Fix("pass spacing=", f"add --spacing {form}{unit}"),
        )
    return sizes


def for_measuring(
    labels: Metadata | None, image: Metadata | None, axes: Sequence[int]
) -> Spacing | None:
    """Return the calibration of labels or else of their image. Two that disagree are refused."""
    first, second = calibration(labels, axes), calibration(image, axes)
    if labels and image and first and second:
        unit = first.units[axes[-1]]
        pairs = ((first[a] or 0, image.axes[a].spacing_in(unit)) for a in axes)
        if any(other and abs(own - other) > 0.01 * own for own, other in pairs):
            raise AdviceError(
                f"the labels have the spacing {first}, but the image has {second}",
                Fix.keyword("spacing", 1, "for pixels, or the right sizes"),
            )
    return first or second
