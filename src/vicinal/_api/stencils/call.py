"""Applies a traced stencil to lazy images, under the shared keywords."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from vicinal._api.chains import extended
from vicinal._api.checks import pixel_value
from vicinal._api.composite import CompositeCall
from vicinal._api.keywords import PlainBorderKeywords
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning import alpha
from vicinal._api.meaning.sources import Meant
from vicinal._api.meaning.values import check_same_grid
from vicinal._api.missing import joined
from vicinal._api.stencils.results import Result
from vicinal._api.stencils.trace import StencilTrace
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Window
from vicinal._ir.tracing import apply
from vicinal._ir.types import pixel_type
from vicinal._ops.elementwise import both, converted, numbers_among
from vicinal._ops.formulas import Evaluation
from vicinal._ops.graph import Masked, Quantity
from vicinal._ops.indexing import broadcast, broadcasts
from vicinal._ops.numbers import Cval, as_pixel

MOST_IMAGES = 16  # OpenCL promises a kernel only 1 KB of arguments


class StencilCall(CompositeCall):
    """One call of a stencil. The largest image leads, and the others broadcast to it."""

    def __init__(self, name: str, images: dict[int, LazyImage], keywords: Any, window: int) -> None:
        largest = max(images.values(), key=lambda image: (image.ndim, image.size))
        shapes = [image.shape for image in images.values()]
        if not all(broadcasts(shape, largest.shape) for shape in shapes):
            raise ValueError(
                f"the images of {name} have the shapes {' and '.join(map(str, shapes))}, which "
                "do not broadcast to one of them: if one holds weights, pass it as a tuple"
            )
        if len(images) > MOST_IMAGES:
            raise ValueError(f"a stencil may take {MOST_IMAGES} images, not {len(images)}")
        super().__init__(name, largest, keywords, PlainBorderKeywords, (window, "its window"))
        self._inputs += images.values()
        self.check_unpacked()
        check_same_grid([image._metadata for image in images.values()])
        self._images = {index: self._narrowed(image) for index, image in images.items()}

    def _narrowed(self, image: LazyImage) -> LazyImage:
        """Return an image in the call's shape, under `mask`, and under `nodata` if that fits."""
        if image is self.given:
            return self.image
        shape, valid, nodata = self.image.shape, image._validity.valid, self.keywords.get("nodata")
        validity = image._validity.of(valid and broadcast(valid, shape))
        pixels = broadcast(image._expr, shape)
        whole = extended(self.name, pixels, [image], shape, image._metadata, None, validity)
        held = None if nodata is None or not image.shape else as_pixel(nodata, image.dtype)
        return whole._narrowed(held, self.keywords.get("mask"))

    def results(self, trace: StencilTrace, numbers: Sequence[Any]) -> list[LazyImage]:
        results = trace.results(self.call.axes(trace.ndim, self.name))
        values, dtypes = apply(trace.tape.replay, tuple(numbers)), self.keywords.get("dtype")
        if not isinstance(dtypes, tuple):
            dtypes = (dtypes,) * len(results)
        if len(dtypes) != len(results):
            raise ValueError(
                f"{self.name} has {len(results)} results: out or dtype must have as many"
            )
        return [self._result(r, r.arrays(values), t) for r, t in zip(results, dtypes, strict=True)]

    def _result(self, result: Result, parameters: Sequence[Any], dtype: Any) -> LazyImage:
        if (mode := self.call.mode("reflect")) == "ignore":
            raise ValueError(
                'mode "ignore" has no meaning for a stencil: use "constant" or "nearest"'
            )
        images, shape = [self._images[index] for index in result.images], self.image.shape
        window = Window(self.axes, result.shape, result.offsets, mode)
        cval = self.keywords.get("cval", 0)
        cvals = tuple(
            Cval(
                0
                if result.formula.is_pointwise(i, window)
                else pixel_value(cval, image.dtype, "cval")
            )
            for i, image in enumerate(images)
        )
        inputs = [Masked(image._expr, image._validity.valid) for image in images]
        evaluation = Evaluation(result.formula.result, window, result.formula, cvals)
        pixels, valid, *_ = evaluation.of(inputs, parameters)
        if not self.call.flag("fill"):
            valid = both(valid, *(image._validity.valid for image in (*images, self.image)))
        pixels.span, valid = result.span, numbers_among(pixels, valid)
        pixels = pixels if dtype is None else converted(pixels, pixel_type(dtype, "dtype"))
        every = [self.image, *self._images.values()]
        known = [image._metadata for image in self._inputs if image._metadata]
        metadata = Metadata.joined(known, [], shape).of_quantity(Quantity.OTHER) if known else None
        validity, device = joined([i._validity for i in every], valid), self.keywords.get("device")
        meant = Meant(pixels, metadata and metadata.mixed(self.axes), validity)
        pixels, metadata, validity = alpha.kept(meant, self.given._meant)
        return self.cropped(extended(self.name, pixels, every, shape, metadata, device, validity))
