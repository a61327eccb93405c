"""A composite: a function that is made of steps on lazy images."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, ClassVar, TypeAlias

from vicinal._api.chains import extended, with_metadata
from vicinal._api.checks import spacing_along
from vicinal._api.function import Function
from vicinal._api.keywords import BaseKeywords, Call, ImageKeywords
from vicinal._api.lazy import LazyImage, as_lazy
from vicinal._api.meaning import alpha, values
from vicinal._api.meaning.lengths import proportions
from vicinal._api.meaning.sources import Meant
from vicinal._api.missing import Validity
from vicinal._io.metadata import Metadata
from vicinal._ops.elementwise import converted
from vicinal._ops.graph import Expr, Masked, Quantity
from vicinal._ops.guards import held_by

# The number of axes that one of a call's own arguments has, if it tells, and that argument's name.
Window: TypeAlias = tuple[int | None, str]

NO_WINDOW: Window = None, ""


class CompositeCall:
    """One call: its lazy image with its missing pixels, its axes, and the way to its result."""

    def __init__(
        self,
        name: str,
        image: Any,
        keywords: Mapping[str, Any],
        known: type[BaseKeywords],
        window: Window = NO_WINDOW,
    ) -> None:
        self.name, self.keywords = name, keywords
        self.given = as_lazy(image)
        self.image = as_stored(self.given._narrowed(keywords.get("nodata"), keywords.get("mask")))
        call = Call(self.image._expr, keywords, self.image._metadata)
        call.check_names(name, known)
        self.listed_axes = self._axes_of(
            call, window if keywords.get("axes") is None else NO_WINDOW
        )
        self.call = replace(call, keywords={**keywords, "axes": self.listed_axes})
        self.axes = tuple(sorted(self.listed_axes))
        self._inputs = [self.given, self.image]

    def _axes_of(self, call: Call, window: Window) -> tuple[int, ...]:
        return call.axes(*window)

    @property
    def masked(self) -> Masked:
        return self.image._masked

    def spacing(self, given: Any) -> tuple[float, ...]:
        """Return a pixel's size along the axes, in ascending order: by default its proportions."""
        given = proportions(self.given._metadata, self.listed_axes) or 1 if given is None else given
        steps = spacing_along(given, self.listed_axes, self.image.ndim)
        return tuple(step for _, step in sorted(zip(self.listed_axes, steps, strict=True)))

    def beside(self, other: Any, name: str) -> LazyImage:
        """Return a further image of the call, which must lie on the grid of the first."""
        self._inputs.append(image := as_lazy(other))
        if image.shape != self.image.shape:
            raise ValueError(f"{name} must have the shape {self.image.shape}, not {image.shape}")
        values.check_same_grid([self.given._metadata, image._metadata])
        return image

    def taken(self, other: LazyImage) -> LazyImage:
        """Note a further image of the call, on any grid, whose device and steps then count."""
        self._inputs.append(other)
        return other

    def check_unpacked(self) -> None:
        """Refuse scaled values, for a call whose arguments or results would depend on the scale."""
        for image in self._inputs:
            values.check_unpacked(image._metadata, self.name)

    def result(
        self,
        expr: Expr,
        quantity: Quantity = Quantity.OTHER,
        validity: Validity | None = None,
        *,
        is_labels: bool = False,
        keeps_labels: bool = False,
        part: tuple[slice, ...] = (),
    ) -> LazyImage:
        """Return an image like the input, under `dtype` and `roi`. Missing pixels stay missing.

        New labels are `is_labels`. A result that `keeps_labels` has those of the input, if any.
        One that exists for only a `part` of the input is cut to that.
        """
        validity = validity or self.image._validity
        validity, source = validity.of(validity.valid), self.given._metadata
        if quantity == Quantity.OTHER:
            self.check_unpacked()
        values.check_same_scale([source], self.name)
        metadata, dtype = source and source.of_quantity(quantity), self.call.dtype(expr.dtype)
        if is_labels:  # its missing pixels hold 0, since any other value could be a label
            metadata = replace(
                metadata or Metadata.bare(len(expr.shape)), is_labels=True, heeds_alpha=False
            )
            validity = Validity(validity.valid, is_masked_array=validity.is_masked_array)
        if keeps_labels or (metadata and metadata.is_labels):
            expr = held_by(Masked(expr, validity.valid), dtype)
        meant = Meant(converted(expr, dtype), metadata and metadata.mixed(self.axes), validity)
        pixels, metadata, validity = alpha.kept(meant, self.given._meant)
        device = self.keywords.get("device")
        whole = extended(self.name, pixels, self._inputs, expr.shape, metadata, device, validity)
        return self.cropped(whole[part] if part else whole)

    def numbers(self, expr: Expr, metadata: Metadata | None = None) -> LazyImage:
        """Return a result that does not lie on the image's grid."""
        self.check_unpacked()
        return extended(
            self.name, expr, self._inputs, expr.shape, metadata, self.keywords.get("device")
        )

    def with_first_axis(self, name: str, like: LazyImage) -> Metadata | None:
        """Return the metadata of results like one, which are stacked along a new axis."""
        return like._metadata and replace(like._metadata, heeds_alpha=False).with_first_axis(name)

    def cropped(self, image: LazyImage) -> LazyImage:
        if self.keywords.get("roi") is None:
            return image
        return image[*(slice(span.start, span.stop) for span in self.call.box(image.shape))]


def as_stored(image: LazyImage) -> LazyImage:
    """Return an image for the steps inside a call, which itself sees to the scale and the alpha."""
    known = image._metadata and replace(image._metadata, is_packed=False, heeds_alpha=False)
    return with_metadata(image, known, image._validity)


class Composite(Function):
    """A function whose `build` takes a `call_type` and its own arguments, and gives lazy images.

    `window` takes those arguments too.
    """

    call_type: ClassVar[type[CompositeCall]] = CompositeCall

    def __init__(
        self,
        name: str,
        build: Callable[..., Any],
        known: type[BaseKeywords] = ImageKeywords,
        image_name: str = "image",
        window: Callable[..., Window] = lambda *own: NO_WINDOW,
        bound: Collection[int] = (),
    ) -> None:
        super().__init__(name, known, image_name, bound)
        self._build, self._window = build, window

    def step(self, image: LazyImage, own: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        call = self.call_type(self.name, image, keywords, self.known, self._window(*own))
        return self._build(call, *own)


class PixelCall(CompositeCall):
    """A call of a function of single pixels, to which the axes do not matter."""

    def _axes_of(self, call: Call, window: Window) -> tuple[int, ...]:
        return ()


class PixelFunction(Composite):
    call_type = PixelCall
