"""The keywords that filters share, and the checks on them."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from vicinal._api.checks import (
    for_each,
    one_or_more,
    pixel_value,
    real_number,
    spacing_along,
    truth,
    whole_number,
    whole_numbers,
)
from vicinal._api.meaning.axes import default_axes, possible_axes
from vicinal._compiler.ir import Type
from vicinal._interop.devices import DeviceLike
from vicinal._io.advice import AdviceError, Fix
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Border, Box, Window, whole
from vicinal._ir.tracing import apply, decide
from vicinal._ir.types import pixel_type
from vicinal._ops.graph import Expr
from vicinal._ops.limits import check_window
from vicinal._ops.numbers import Cval
from vicinal._records import frozen

Mode: TypeAlias = Literal["reflect", "mirror", "nearest", "wrap", "constant", "ignore"]
PerAxis: TypeAlias = int | Sequence[int]
RealPerAxis: TypeAlias = float | Sequence[float]

_NAME_THE_AXES = Fix(
    "name the axes to filter with axes=, or the one to leave alone with channel_axis=",
    "name the axes to filter with --axes",
)


class BaseKeywords(TypedDict, total=False):
    """The keywords that say how to read an image, and where."""

    axes: PerAxis | str | Sequence[str] | None
    channel_axis: int | str | None
    device: DeviceLike | None
    nodata: float | None


class InputKeywords(BaseKeywords, total=False):
    """The keywords of every function that turns an image into numbers."""

    mask: ArrayLike | None


class OutputKeywords(BaseKeywords, total=False):
    """The keywords of a function whose image is itself named `mask`."""

    roi: tuple[slice, ...] | slice | None
    dtype: DTypeLike | None
    out: Any


class ImageKeywords(InputKeywords, OutputKeywords, total=False):
    """The keywords of every function that turns an image into an image."""


class Keywords(ImageKeywords, total=False):
    """The keywords of every filter."""

    fill: bool
    premultiply: bool


class PlainBorderKeywords(ImageKeywords, total=False):
    """The keywords of a filter that slides a window, and has no rule for alpha."""

    fill: bool
    mode: Mode
    cval: float


class BorderKeywords(Keywords, PlainBorderKeywords, total=False):
    """The keywords of every other filter that slides a window."""


class LengthKeywords(BorderKeywords, total=False):
    """The keywords of every filter whose window follows from a length, such as a sigma."""

    spacing: float | Sequence[float | None] | None


class WindowKeywords(BorderKeywords, total=False):
    """The keywords of every filter whose window is given, and so need not be centred."""

    anchor: PerAxis | None


@frozen
class Call:
    """One call of a filter: its image, and its shared keywords, each checked when asked for."""

    image: Expr
    keywords: Mapping[str, Any]
    metadata: Metadata | None = None

    def check_names(self, function: str, known: type[BaseKeywords]) -> None:
        for keyword in self.keywords.keys() - known.__annotations__:
            names = ", ".join(sorted(known.__annotations__))
            raise TypeError(f"{function} takes no keyword {keyword!r}, only {names} and its own")

    def flag(self, name: str) -> bool:
        return truth(self.keywords.get(name, False), name)

    @property
    def fills(self) -> bool:
        """Whether a pixel that is missing, or transparent, may get a result."""
        return self.flag("fill") | self.flag("premultiply")

    def dtype(self, natural: Type) -> Type:
        asked = self.keywords.get("dtype")
        return natural if asked is None else pixel_type(asked, "dtype")

    def axis(self, axis: Any, name: str) -> int:
        if isinstance(axis, str) and self.metadata and not self.metadata.is_bare:
            return self.metadata.index_of(axis)
        index, ndim = whole_number(axis, name), len(self.image.shape)
        if not -ndim <= index < ndim:
            raise ValueError(f"{name} is {index}, but the image has {ndim} axes")
        return index % ndim

    @property
    def channel_axis(self) -> int | None:
        if (axis := self.keywords.get("channel_axis")) is not None:
            return self.axis(axis, "channel_axis")
        if not self.flag("premultiply"):
            return None
        roles = self.metadata.roles if self.metadata else ""
        return next((roles.index(r) for r in "SC" if r in roles), len(self.image.shape) - 1)

    def colour_axis(self, filtered: Sequence[int]) -> int | None:
        """`channel_axis`, or else that of a file's samples unless it is filtered along."""
        roles = self.metadata.roles if self.metadata else ""
        samples = (axis for axis, role in enumerate(roles) if role == "S" and axis not in filtered)
        return next(samples, None) if self.channel_axis is None else self.channel_axis

    def given_axes(self, given: Any) -> tuple[int, ...]:
        """Return the axes of the keyword `axes`: numbers, names, or a string of letters."""
        if isinstance(given, str):
            known = Metadata.or_guessed(self.metadata, self.image.shape)
            is_name = any(given == axis.name for axis in known.axes) or not {*given.upper()} <= {
                *"TZCYXS",
                *((axis.name or "").upper() for axis in known.axes),
            }
            return tuple(map(known.index_of, [given] if is_name and given else given))
        if not (isinstance(given, tuple | list) and any(isinstance(each, str) for each in given)):
            given = whole_numbers(given, "axes")
        listed = (given,) if isinstance(given, int) else given
        return tuple(self.axis(axis, "an item of axes") for axis in listed)

    @property
    def axis_count(self) -> int:
        """The most axes that a window can have."""
        if (given := self.keywords.get("axes")) is None:
            return len(possible_axes(self.image.shape, self.metadata, self.channel_axis))
        return len(given if given.__class__ is tuple else self.given_axes(given))

    def axes(self, count: int | None, name: str = "") -> tuple[int, ...]:
        """Return the axes to filter along, in the caller's order. The window `name` has `count`."""
        shape, given, channel = self.image.shape, self.keywords.get("axes"), self.channel_axis
        if given is None:
            axes = default_axes(shape, self.metadata, channel, count)
        else:
            axes = self.given_axes(given)
        if len(set(axes)) < len(axes):
            raise ValueError(f"axes names an axis twice: {given}")
        if channel in axes:
            raise ValueError(f"channel_axis {channel} cannot also be one of axes")
        if count not in (None, len(axes)):
            raise AdviceError(
                f"{name} is for {count} axes, but {len(axes)} axes of an image of shape {shape} "
                "are to be filtered",
                _NAME_THE_AXES,
            )
        if not 1 <= len(axes) <= 3:
            raise AdviceError(f"filters run along 1 to 3 axes, not {len(axes)}", _NAME_THE_AXES)
        return axes

    def size(self, size: Any, name: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The axes, and the window's shape."""
        sides = whole_numbers(size, name)
        axes = self.axes(None if isinstance(sides, int) else len(sides), name)
        shape = for_each(sides, len(axes), name)
        check_window(shape, name)
        return axes, shape

    def lengths(
        self, given: Any, name: str, window: int | None = None
    ) -> tuple[tuple[int, ...], tuple[float, ...]]:
        """Return the axes, and a length such as a sigma along each, which may be a parameter.

        `window` is the number of axes that the call's other arguments have, if they tell.
        """
        count = decide(_count, lengths := apply(_lengths, given, name))
        is_told = count is None and self.keywords.get("axes") is None
        axes = self.axes(
            window if is_told and window and window <= self.axis_count else count, name
        )
        each = [
            lengths if count is None else apply(operator.itemgetter(i), lengths)
            for i in range(len(axes))
        ]
        if (spacing := self.keywords.get("spacing")) is not None:
            steps = spacing_along(spacing, axes, len(self.image.shape))
            each = [apply(operator.truediv, *pair) for pair in zip(each, steps, strict=True)]
        return axes, tuple(each)

    def mode(self, default: Mode) -> Mode:
        mode: Mode = self.keywords.get("mode", default)
        if not isinstance(mode, str) or mode not in get_args(Mode):
            raise ValueError(f"mode must be one of {', '.join(get_args(Mode))}, not {mode!r}")
        return mode

    @property
    def cval(self) -> float:
        """The border's constant, as a pixel of the image would hold it."""
        return pixel_value(self.keywords.get("cval", 0), self.image.dtype, "cval")

    def window(self, axes: Sequence[int], shape: Sequence[int], mode: Mode) -> Window:
        """Return the call's window, with its axes in ascending order."""
        given = self.keywords.get("anchor")
        anchor = tuple(n // 2 for n in shape) if given is None else whole_numbers(given, "anchor")
        anchor = (anchor,) * len(axes) if isinstance(anchor, int) else anchor
        if len(anchor) != len(shape) or not all(map(operator.contains, whole(shape), anchor)):
            raise ValueError(
                f"anchor {given} is not an index into a window of shape {tuple(shape)}"
            )
        border: Border = "constant" if mode == "ignore" else mode
        window = Window(tuple(axes), tuple(shape), tuple(-index for index in anchor), border)
        return window.along(sorted(axes))

    def weighted_window(
        self, axes: Sequence[int], shape: Sequence[int]
    ) -> tuple[Window, Cval | None]:
        """The window of a correlation, and what lies past the edge unless that is left out."""
        mode, cval = self.mode("reflect"), self.cval
        outside = None if mode == "ignore" else Cval(cval if mode == "constant" else 0)
        return self.window(axes, shape, mode), outside

    def box(self, shape: Sequence[int]) -> Box:
        """The part of a result that `roi` asks for."""
        if (roi := self.keywords.get("roi")) is None:
            return whole(shape)
        parts = list(roi) if isinstance(roi, tuple) else [roi]
        if not all(isinstance(part, slice) or part is ... for part in parts):
            raise TypeError(f"roi must be a tuple of slices, such as np.s_[10:20, 5:], not {roi!r}")
        at = parts.index(...) if ... in parts else len(parts)
        slices = parts[:at] + parts[at + 1 :]
        if len(slices) > len(shape) or ... in slices:
            raise ValueError(f"roi has more parts than the image's {len(shape)} axes: {roi}")
        slices[at:at] = [slice(None)] * (len(shape) - len(slices))
        try:
            box: Box = tuple(range(n)[part] for n, part in zip(shape, slices, strict=True))
        except (TypeError, ValueError) as error:
            raise type(error)(f"roi is wrong: {error}") from None
        if any(span.step != 1 for span in box):
            raise ValueError(f"roi must have steps of 1, not {roi}: slice the result instead")
        return box


def _lengths(given: Any, name: str) -> Any:
    if type(given) is float and 0 <= given < 1e300:
        return given
    lengths = one_or_more(real_number, given, name)
    if min(lengths if isinstance(lengths, tuple) else [lengths], default=0) < 0:
        raise ValueError(f"{name} must not be negative, but is {given}")
    return lengths


def _count(lengths: Any) -> int | None:
    return len(lengths) if isinstance(lengths, tuple) else None


def window_axes(*arguments: Any) -> int | None:
    """Return how many axes a window has, if one of its arguments has a number for each."""
    for each in arguments:
        if isinstance(each, tuple | list) or (isinstance(each, np.ndarray) and each.ndim == 1):
            return len(each)
    return None


def ascending(axes: Sequence[int]) -> list[int]:
    """The transposition that takes an array of cells from the caller's axes to the window's."""
    return sorted(range(len(axes)), key=axes.__getitem__)
