"""Calls a function of whole images."""

from __future__ import annotations

from typing import Any

from vicinal._api.checks import whole_number
from vicinal._api.composite import Composite, CompositeCall
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning.values import check_one_channel
from vicinal._compiler.ir import BOOL, Type
from vicinal._kernels.numbers import is_float
from vicinal._ops.elementwise import substituted
from vicinal._ops.graph import Expr
from vicinal._ops.objects import Objects, index_type


class ObjectCall(CompositeCall):
    """One call, with the checks and the results that only functions of objects have."""

    def objects(self, connectivity: Any) -> Objects:
        count = whole_number(connectivity, "connectivity")
        if not 1 <= count <= len(self.axes):
            raise ValueError(
                f"connectivity is the most axes along which a neighbour may differ, so it must be "
                f"from 1 to {len(self.axes)}, not {count}"
            )
        return Objects(self.axes, count)

    def require_labels(self, image: LazyImage, name: str) -> None:
        if is_float(image.dtype):
            raise TypeError(
                f"{name} must be integers or bool, not {image.dtype}: threshold it, or use astype"
            )

    def whole_labels(self) -> Expr:
        """Return the call's image as labels, which are 0 where a pixel is missing."""
        if is_float(type := self.image.dtype) or type == BOOL:
            raise TypeError(f"labels must be integers, not {type}: make them with vicinal.label")
        self.require_one_channel()
        return substituted(self.masked.pixels, self.masked.valid, 0)

    def require_one_channel(self) -> None:
        """Refuse a picture in colour, unless the caller has said what to do with its channels."""
        taken = *self.axes, self.call.channel_axis
        check_one_channel(self.given._metadata, self.image.shape, taken, self.name)

    def label_type(self) -> Type:
        dtype = self.call.dtype(index_type(self.image.shape, self.axes))
        if is_float(dtype) or dtype == BOOL:
            raise TypeError(f"dtype must be an integer type, to hold labels, not {dtype}")
        return dtype

    def for_each_image(self, image: LazyImage) -> LazyImage:
        """Shape a result for each image: one number without a batch, or else to broadcast."""
        return image[(0,) * image.ndim] if len(self.axes) == image.ndim and image.size else image


def may_be_mask(image: LazyImage) -> bool:
    """Whether an image's integers could be a mask, as they are not known to be labels."""
    is_labels = image._metadata and image._metadata.is_labels
    return image.dtype.kind in "iu" and image.size > 0 and not is_labels


class ObjectFunction(Composite):
    call_type = ObjectCall
