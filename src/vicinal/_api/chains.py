"""A chain of steps on images: what a lazy image holds, and how it grows and is computed."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

from vicinal._api import crops, evaluation, scrolling
from vicinal._api.meaning import values
from vicinal._api.meaning.sources import Meant
from vicinal._api.missing import (
    COMPLETE,
    Validity,
)
from vicinal._api.operators import Operators
from vicinal._api.placeholder import Placeholder
from vicinal._compiler.ir import Type
from vicinal._interop.devices import name_of
from vicinal._io.axes import Axis
from vicinal._io.metadata import Metadata
from vicinal._ir.access import Pick
from vicinal._ir.types import pixel_type
from vicinal._ops.elementwise import substituted
from vicinal._ops.graph import Expr, Masked, Program
from vicinal._ops.indexing import Index, indexed, parse_index
from vicinal._runtime.budget import Budget
from vicinal._runtime.progress import SILENT, Progress

MOST_STEPS = 1000

_Chain = TypeVar("_Chain", bound="Chain")


class History(NamedTuple):
    """What the steps of a chain have settled so far."""

    device: str | None = None  # if a filter named one
    steps: int = 0
    is_array: bool = False  # it stands for a plain array, in a function that is being traced


class Chain(Operators):
    """The state of a lazy image, without the methods that users call."""

    _shape: tuple[int, ...]
    _expr: Expr  # which has the shape (1,) for ()
    _validity: Validity
    _metadata: Metadata | None  # if a file gave any
    _history: History

    @classmethod
    def _of(cls, shape: tuple[int, ...], meant: Meant, history: History) -> Self:
        image = object.__new__(cls)
        image._expr, image._metadata, image._validity = meant
        image._shape, image._history = shape, history
        return image

    @abstractmethod
    def _lift(self, array: Any) -> Self:
        """Return any kind of array as a lazy image."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> Type:
        return self._expr.dtype

    @property
    def _axes(self) -> tuple[Axis, ...]:
        return self._metadata.axes if self._metadata else (Axis(),) * self.ndim

    @property
    def _masked(self) -> Masked:
        return Masked(self._expr, self._validity.valid)

    @property
    def _meant(self) -> Meant:
        return Meant(self._expr, self._metadata, self._validity)

    @property
    def _device(self) -> str | None:
        return self._history.device

    def _asked(self, device: object) -> str | None:
        return self._device if device is None else name_of(device)

    def _narrowed(self, nodata: Any, mask: Any) -> Self:
        """Return the image less the pixels that these keywords mark, or that the mask lacks."""
        if nodata is None and mask is None:
            return self
        masks = [] if mask is None else [self._lift(mask)]
        values.check_same_grid([each._metadata for each in (self, *masks)])
        valid = next((substituted(m._expr, m._validity.valid, 0) for m in masks), None)
        validity = self._validity.narrowed(self._expr, nodata, valid)
        return self._of(self.shape, self._meant._replace(validity=validity), _joint([self, *masks]))

    def _as_step(self, inputs: Sequence[Chain], device: str | None) -> Self:
        """Return the result of a compiled function, which counts as one step after its inputs."""
        own, before = self._history, _joint(inputs).steps if inputs else 0
        history = own._replace(device=device or own.device, steps=min(own.steps, 1 + before))
        return self._of(self.shape, self._meant, history)

    def __getitem__(self, index: Any) -> Self:
        return self._picked("slice", *parse_index(index, self.shape))

    def _picked(self, name: str, shape: tuple[int, ...], picks: tuple[Pick, ...]) -> Self:
        pick = Index(self.dtype, shape or (1,), picks or (Pick(None),))
        expr, valid, *_ = indexed(self._masked, pick)
        metadata = self._metadata and self._metadata.picked(picks, self.shape, shape)
        expr.span, opacity = self._expr.span, self._validity.opacity
        is_beside = opacity and opacity.shape == self._expr.shape
        opacity = replace(pick, dtype=opacity.dtype)(opacity) if opacity and is_beside else None
        validity = self._validity._replace(valid=valid, opacity=opacity)
        return extended(name, expr, [self], shape, metadata, validity=validity)

    def _colours(self, axes: Sequence[int]) -> Self:
        """Return the image without its alpha, if that lies along one of some axes."""
        axis = self._metadata.alpha_axis if self._metadata else None
        return self[*[slice(None)] * axis, :-1] if axis is not None and axis in axes else self

    def __reduce__(self) -> tuple[Any, ...]:
        exprs = self._expr, self._validity.valid, self._validity.opacity
        program = Program(tuple(filter(None, exprs)))  # which pickles however deep it is
        return _revive, (program, type(self), self.shape, self._meant, self._history)


def _revive(program: Program, cls: type[_Chain], *fields: Any) -> _Chain:
    return cls._of(*fields)


def with_metadata(image: _Chain, metadata: Metadata | None, validity: Validity) -> _Chain:
    """Return the same pixels with other metadata and another validity."""
    return remade(image, Meant(image._expr, metadata, validity))


def remade(image: _Chain, meant: Meant) -> _Chain:
    """Return the same step of a chain with other pixels, or other knowledge of them."""
    return image._of(image.shape, meant, image._history)


def _joint(images: Sequence[Chain], device: object = None) -> History:
    if len(images) == 1 and device is None:
        return images[0]._history
    _, steps, are_arrays = zip(*(image._history for image in images), strict=True)
    return History(named_device(images, device), max(steps), all(are_arrays))


def extended(
    name: str,
    expr: Expr,
    images: Sequence[_Chain],
    shape: tuple[int, ...],
    metadata: Metadata | None,
    device: object = None,
    validity: Validity = COMPLETE,
) -> _Chain:
    """Return a chain with one more step, which makes `expr` of the images."""
    asked, steps, is_array = _joint(images, device)
    if steps >= MOST_STEPS:
        raise ValueError(
            f"a chain may have {MOST_STEPS:,} steps: compute or save a part of it first"
        )
    if expr.op is not None and not expr.step:
        expr.step = name
    return images[0]._of(
        shape, Meant(expr, metadata, validity), History(asked, steps + 1, is_array)
    )


def named_device(images: Sequence[Chain], device: object = None) -> str | None:
    """Return the device that is asked for, or else that the images' filters named."""
    named = [image._device for image in images] + [None if device is None else name_of(device)]
    devices = sorted({each for each in named if each and each != "auto"})
    if len({each.removesuffix(":0") for each in devices}) > 1:
        raise ValueError(f"a chain runs on one device, not on {' and '.join(devices)}")
    return next(filter(None, devices + named), None)


def outputs_of(images: Sequence[Chain]) -> tuple[Expr, ...]:
    """Return each image's pixels, and then its mask if it is to be a masked array."""
    return tuple(expr for image in images for expr in image._validity.outputs(image._expr))


def results_of(images: Sequence[Chain], arrays: Iterable[Any]) -> tuple[Any, ...]:
    """Return the images' results, from an array for each of their outputs."""
    arrays = iter(arrays)
    results = ((image._validity.result(arrays), image.shape) for image in images)
    return tuple(result if shape else result[0] for result, shape in results)


def program_of(images: Sequence[Chain]) -> Program:
    """Return the program of images that are to be computed now."""
    program = Program(outputs_of(images))
    if has_stand_ins(program):
        raise TypeError(
            "an image has no pixels while vicinal.jit traces a function of it: return it to have "
            "it computed, and choose between images with vicinal.where"
        )
    return program


def has_stand_ins(program: Program) -> bool:
    return any(isinstance(image, Placeholder) for image in program.images)


def computed(
    images: Sequence[Chain], device: Any, budget: Budget, *, masked: bool | None = None
) -> tuple[Any, ...]:
    """Compute some images together. `masked` says whether they are to be masked arrays."""
    if masked is not None:
        images = [
            with_metadata(i, None, i._validity._replace(is_masked_array=masked)) for i in images
        ]
    asked = named_device(images) if device is None else name_of(device)
    program = program_of(images)
    is_free = len(program.outputs) == 1 and not budget.is_firm and asked is None
    if is_free and (pixels := crops.read(*program.outputs)) is not None:
        return results_of(images, [pixels])
    if len(images) == 1 and scrolling.is_plane(images[0]._expr):
        program = scrolling.remembering(program, asked, budget)
    return results_of(images, evaluation.compute(program, asked, budget) if images else ())


def _parts(image: Chain) -> Program:
    """Return the program of an image's pixels, its validity and its picture's alpha."""
    program_of([image])
    validity, shape = image._validity, image._expr.shape
    exprs = image._expr, validity.valid, validity.opacity
    return Program(tuple(each for each in exprs if each and each.shape == shape))


def _over_arrays(image: _Chain, arrays: Sequence[Any]) -> _Chain:
    """Return an image whose parts have been computed."""
    pixels, *others = (
        Expr(image._expr.shape, pixel_type(a.dtype, "image"), image=a) for a in arrays
    )
    pixels.span, valid = image._expr.span, image._validity.valid and others.pop(0)
    validity = image._validity._replace(valid=valid, opacity=next(iter(others), None))
    return image._of(image.shape, Meant(pixels, image._metadata, validity), History(image._device))


@contextmanager
def stored(
    image: _Chain, device: object, budget: Budget, progress: Progress = SILENT
) -> Iterator[_Chain]:
    """Compute an image once, so that it can be read several times within a context."""
    if not image._expr.op:
        yield image
        return
    with evaluation.stored(_parts(image), image._asked(device), budget, progress) as arrays:
        yield _over_arrays(image, arrays)


def persisted(image: _Chain, device: object, budget: Budget) -> _Chain:
    """Compute an image once, and keep the result for as long as anything refers to it."""
    return _over_arrays(image, evaluation.persisted(_parts(image), image._asked(device), budget))
