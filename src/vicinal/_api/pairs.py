"""Calls a function of an image and of another one, which has a size of its own."""

from __future__ import annotations

from typing import Any

from vicinal._api.arguments import typed_as
from vicinal._api.chains import with_metadata
from vicinal._api.composite import Composite, CompositeCall, as_stored
from vicinal._api.data_arrays import on_data_arrays
from vicinal._api.lazy import LazyImage, as_lazy
from vicinal._io.xarrays import is_data_array


def axes_like(image: LazyImage, other: LazyImage, keywords: dict[str, Any]) -> dict[str, Any]:
    """Return the keywords with the axes that another image has, if a plain array has more."""
    is_plain = image._metadata is None or image._metadata.is_bare
    is_told = any(keywords.get(name) is not None for name in ("axes", "channel_axis"))
    if is_told or not is_plain or not 0 < other.ndim < image.ndim or image.shape[-1] in (3, 4):
        return keywords
    return keywords | {"axes": tuple(range(-other.ndim, 0))}


class PairCall(CompositeCall):
    def other(self, given: LazyImage, name: str) -> LazyImage:
        """Return the other image with all the axes of the first. Its batch broadcasts."""
        other, shape = as_stored(self.taken(given)), self.image.shape
        if other.ndim == len(self.axes) < len(shape):
            other = other[
                *(slice(None) if axis in self.axes else None for axis in range(len(shape)))
            ]
        if other.ndim < len(shape):
            other = other[*[None] * (len(shape) - other.ndim)]
        pairs = enumerate(zip(other.shape, shape, strict=False))
        if other.ndim > len(shape) or any(
            own not in (1, n) for a, (own, n) in pairs if a not in self.axes
        ):
            raise ValueError(
                f"{name} has the shape {given.shape}, which does not suit an image of the shape "
                f"{shape} along the axes {self.axes}"
            )
        if self.image.size and not other.size:
            raise ValueError(f"{name} has the shape {given.shape}, and so no pixel")
        return with_metadata(other, None, other._validity)


class PairFunction(Composite):
    """A function whose first argument of its own is the other image."""

    call_type = PairCall

    def step(self, image: LazyImage, own: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        return super().step(image, own, axes_like(image, own[0], keywords))

    def __call__(self, image: Any, own: tuple[Any, ...], keywords: Any) -> Any:
        if not (is_data_array(image) and is_data_array(own[0])):
            return super().__call__(image, own, keywords)
        # Their coordinates need not agree, but their dimensions must come in one order.
        shared = (dim for dim in image.dims if dim in own[0].dims)
        rest, out = (as_lazy(own[0].transpose(..., *shared)), *own[1:]), keywords.pop("out", None)
        return on_data_arrays(
            lambda x, **k: self(x, rest, k), [image], keywords | typed_as(out, keywords), out
        )
