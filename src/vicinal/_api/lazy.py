"""Lazy images, as users see them."""

from __future__ import annotations

import importlib
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vicinal import _io
from vicinal._api import evaluation
from vicinal._api.checks import pixel_value, truth
from vicinal._api.meaning import alpha, values
from vicinal._api.meaning.axes import of_tensor
from vicinal._api.meaning.sources import Meant, resolved
from vicinal._api.missing import (
    COMPLETE,
    Validity,
    fill_value_of,
    is_masked_array,
    joined,
    parts_of,
)
from vicinal._api.operators import Operators, constant
from vicinal._api.placeholder import Placeholder
from vicinal._api.statistics import reduced_axes, statistic
from vicinal._compiler.ir import Type
from vicinal._forks import without_forks
from vicinal._interop.arrays import (
    NUMPY,
    adapter_of,
    as_numpy,
    is_dask,
    is_plain,
    is_tracked,
)
from vicinal._interop.devices import DeviceLike, name_of
from vicinal._io import xarrays
from vicinal._io.axes import Axis, Spacing
from vicinal._io.metadata import Metadata
from vicinal._ir.nodes import Pick
from vicinal._ir.types import pixel_type
from vicinal._kernels.pointwise.validity import IsValid
from vicinal._ops import arithmetic
from vicinal._ops.elementwise import mapped, negated, numbers_among, substituted
from vicinal._ops.graph import Expr, Masked, Program, Quantity
from vicinal._ops.indexing import Index, indexed, parse_index
from vicinal._ops.widening import exactly, hull, retyped, span_in
from vicinal._runtime.budget import Budget, Folder, Memory
from vicinal._runtime.progress import SILENT, Progress

MOST_STEPS = 1000
_QUANTITIES = {"sum": Quantity.OTHER, "std": Quantity.DIFFERENCE}


class LazyImage(Operators):
    """An image that is described, and not yet computed. `lazy` and `open` make one.

    Filters, slices, NumPy's operators and its common ufuncs give further lazy images. The whole
    chain then runs fused and within a memory budget, with the bits of the eager calls.
    """

    __module__ = "vicinal"
    _precedence = 1

    _shape: tuple[int, ...]
    _expr: Expr  # which has the shape (1,) for ()
    _validity: Validity
    _metadata: Metadata | None  # if a file gave any
    _device: str | None  # if a filter named one
    _steps: int

    def __init__(self) -> None:
        raise TypeError("use vicinal.lazy or vicinal.open to make a LazyImage")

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
    def axis_names(self) -> tuple[str | None, ...]:
        """Such as ("z", "c", "y", "x"), with "s" for a pixel's samples and None where unknown."""
        return tuple(axis.name for axis in self._axes)

    @property
    def spacing(self) -> tuple[float | None, ...]:
        """The size of a pixel along each axis, or None. Those in space share one of the `units`."""
        return Spacing.of(self._axes)

    @property
    def units(self) -> tuple[str | None, ...]:
        """Such as "µm", for each axis."""
        return Spacing.of(self._axes).units

    @property
    def channel_names(self) -> tuple[str | None, ...]:
        """Those of its channels or bands, which `sel` takes. It is empty if no file gave any."""
        return self._metadata.channel_names if self._metadata else ()

    @property
    def nodata(self) -> float | None:
        """What a missing pixel holds when it is computed, if a value marks those."""
        return self._validity.nodata_in(self.dtype) if self._validity.valid else None

    @property
    def valid(self) -> LazyImage:
        """A mask that is true where a pixel is not missing.

        >>> vc.lazy([4, -1, 6], nodata=-1).valid.compute()
        array([ True, False,  True])
        """
        valid = self._validity.valid or mapped(IsValid(None), self._expr)
        metadata = self._metadata and self._metadata.of_quantity(Quantity.OTHER)
        return _new(self.shape, valid, metadata, self._device, self._steps)

    def filled(self, value: float) -> LazyImage:
        """The image with a value in place of each missing pixel, so that none is missing.

        >>> (vc.lazy([4, -1, 6], nodata=-1) * 2).filled(0).compute()
        array([ 8,  0, 12])
        """
        expr = substituted(
            self._expr, self._validity.valid, pixel_value(value, self.dtype, "value")
        )
        if self._expr.span and expr is not self._expr:
            expr.span = hull(self._expr.span, (int(value),) * 2)
        validity = Validity(opacity=self._validity.opacity)
        return extended("filled", expr, [self], self.shape, self._metadata, validity=validity)

    def _narrowed(self, nodata: Any, mask: Any) -> LazyImage:
        """With the pixels that these keywords say are missing. A mask's own missing ones are."""
        if nodata is None and mask is None:
            return self
        masks = [] if mask is None else [as_lazy(mask)]
        values.check_same_grid([each._metadata for each in (self, *masks)])
        valid = next((substituted(m._expr, m._validity.valid, 0) for m in masks), None)
        validity = self._validity.narrowed(self._expr, nodata, valid)
        device, steps = named_device([self, *masks]), max(each._steps for each in (self, *masks))
        return _new(self.shape, self._expr, self._metadata, device, steps, validity)

    def compute(
        self,
        device: DeviceLike | None = None,
        memory: Memory | None = None,
        *,
        masked: bool | None = None,
        temp_dir: Folder | None = None,
    ) -> Any:
        """The image, as the kind of array that went in. A file gives a NumPy array.

        `memory`, such as "512MB", bounds what the work takes besides the input and the result.
        A Dask array's chunks do that instead. `masked=True` gives a NumPy masked array.
        What does not fit goes to temporary files in `temp_dir`, or in the system's folder for them.

        >>> (vc.erode(vc.lazy([5, 9, 7, 8]), 3) * 2 > 10).compute()
        array([False, False,  True,  True])
        """
        return compute(self, device=device, memory=memory, masked=masked, temp_dir=temp_dir)[0]

    def save(
        self,
        path: str | os.PathLike[str],
        device: DeviceLike | None = None,
        memory: Memory | None = None,
        overwrite: bool = True,
        *,
        compression: Literal["zstd", "deflate", "lzw"] | None = None,
        pyramid: bool | Literal["mean", "nearest"] = False,
        temp_dir: Folder | None = None,
    ) -> None:
        """Write a PNG, JPEG, TIFF, NPY or Zarr, by the suffix. It appears whole or not at all.

        It goes through `memory` bytes a block at a time: by default "512MB", or more if it must.
        `compression` makes a TIFF tiled. `pyramid` adds ever smaller levels: a GeoTIFF is then
        cloud-optimised, and another TIFF or a Zarr is OME.

        >>> vc.dilate(vc.lazy(np.uint8([[0, 9, 0]])), 3).save("wide.npy", memory="64MB")
        >>> np.load("wide.npy")
        array([[9, 9, 9]], dtype=uint8)
        """
        options = _io.Options.of(overwrite, compression, pyramid, Budget.of(memory, temp_dir))
        self._save(_io.path_of(path), device, options, SILENT)

    def _save(self, path: Path, device: Any, options: _io.Options, progress: Progress) -> None:
        with without_forks():
            from vicinal._api import saving

        images = program_of([self]).images
        if not self.shape:
            raise ValueError("a single number is no image to save: use compute")
        saving.save(self._meant, images, path, self._asked(device), options, progress)

    def to_xarray(self, chunks: Any = None) -> Any:
        """A `DataArray` with its axes, coordinates and attributes. It needs the extra `xarray`.

        A chain over Dask stays lazy, and so does a file if `chunks` is given, as Dask takes it.

        >>> vc.lazy(np.ones((2, 3)), axes="yx", spacing=0.5).to_xarray().x.values
        array([0. , 0.5, 1. ])
        """
        return importlib.import_module("vicinal._api.data_arrays").to_xarray(self, chunks)

    def explain(
        self,
        device: DeviceLike | None = None,
        *,
        memory: Memory | None = None,
        source: bool = False,
    ) -> str:
        """What would run: the blocks, tiles, passes and methods, and with `source` the kernels.

        Those are compiled, but no pixel is read.

        >>> print((vc.erode(vc.lazy(np.zeros((8, 8), np.uint8)), 3) > 5).explain("cpu"))
        image    8×8 bool
        steps    erode, greater
        halo     1×1
        device   cpu (...)
        tiles    1 of 8×8
        pass 1   minimum over a box of 3×3 along axes (0, 1), greater -> bool
                 by tables: min_uint8_to_uint8
        """
        with without_forks():
            from vicinal._api.explanation import explain

        return explain(program_of([self]), self._asked(device), Budget.of(memory), source=source)

    def _as_step(self, inputs: Sequence[LazyImage], device: str | None) -> LazyImage:
        """The result of a compiled function, which counts as one step after its lazy inputs."""
        steps = min(self._steps, 1 + max((image._steps for image in inputs), default=0))
        return _new(
            self.shape, self._expr, self._metadata, device or self._device, steps, self._validity
        )

    def _asked(self, device: object) -> str | None:
        return self._device if device is None else name_of(device)

    def __getitem__(self, index: Any) -> LazyImage:
        shape, picks = parse_index(index, self.shape)
        pick = Index(self.dtype, shape or (1,), picks or (Pick(None),))
        expr, valid, *_ = indexed(self._masked, pick)
        metadata = self._metadata and self._metadata.picked(picks, self.shape, shape)
        expr.span, opacity = self._expr.span, self._validity.opacity
        is_beside = opacity and opacity.shape == self._expr.shape
        opacity = replace(pick, dtype=opacity.dtype)(opacity) if opacity and is_beside else None
        validity = self._validity._replace(valid=valid, opacity=opacity)
        return extended("slice", expr, [self], shape, metadata, validity=validity)

    def sel(self, **choices: Any) -> LazyImage:
        """Pick along named axes: by an index or a slice, or by a channel's name.

        >>> vc.lazy(np.zeros((5, 2, 8, 9)), axes="tcyx").sel(t=0, c=1).axis_names
        ('y', 'x')
        """
        metadata = Metadata.or_guessed(self._metadata, self.shape)
        index: list[Any] = [slice(None)] * self.ndim
        for name, choice in choices.items():
            axis = metadata.index_of(name)
            index[axis] = (
                metadata.channel_index(axis, choice) if isinstance(choice, str) else choice
            )
        return self[tuple(index)]

    def _operate(self, name: str, operands: Sequence[Any]) -> LazyImage:
        terms = [(constant(operand, self.size) or (as_lazy(operand),))[0] for operand in operands]
        images = [term for term in terms if isinstance(term, LazyImage)]
        shapes = [term.shape for term in terms if isinstance(term, LazyImage | np.ndarray)]
        try:
            shape = shapes[0] if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(
                f"the shapes {' and '.join(map(str, shapes))} do not broadcast"
            ) from None
        known = [term._metadata if isinstance(term, LazyImage) else None for term in terms]
        if any(known):
            values.check_arithmetic(
                name, [m for m, t in zip(known, terms, strict=True) if t is not None]
            )
        exprs: list[Any] = [term._expr if isinstance(term, LazyImage) else term for term in terms]
        expr = retyped(*exprs) if name == "astype" else exactly(name, exprs, shape or (1,))
        masks = [term._validity.valid if isinstance(term, LazyImage) else None for term in terms]
        valid = arithmetic.validity(name, exprs, masks, expr.shape)
        if valid and name != "astype" and arithmetic.may_make_nan(name, exprs, masks):
            valid = numbers_among(expr, valid)
        metadata = _metadata_of(name, known, len(images), expr, shape)
        result = Meant(expr, metadata, joined([image._validity for image in images], valid))
        valued = [
            each for each in terms[name == "where" :] if isinstance(each, LazyImage)
        ] or images
        if metadata and (source := _with_alpha(valued)) is not None:
            result = alpha.kept(
                result, source._meant, is_rescaled=alpha.rescales(name, len(images))
            )
        return extended(name, result.pixels, images, shape, metadata, validity=result.validity)

    def _reduce(self, name: str, axis: Any, keepdims: bool, of_numpy: dict[str, Any]) -> Any:
        if of_numpy:
            return getattr(np, name)(self, axis, keepdims=keepdims, **of_numpy)
        return self._statistic(name, axis, keepdims)

    def _colours(self, axes: Sequence[int]) -> LazyImage:
        """Return the image without its alpha, if that lies along one of some axes."""
        axis = self._metadata.alpha_axis if self._metadata else None
        return self[*[slice(None)] * axis, :-1] if axis is not None and axis in axes else self

    def _statistic(self, name: str, axis: Any, keepdims: Any, q: Any = None) -> LazyImage:
        values.check_unpacked(self._metadata, f"its {name}")
        keepdims = truth(keepdims, "keepdims")
        axes = reduced_axes(self._expr, self._metadata, axis)
        if (colours := self._colours(axes)) is not self:
            return colours._statistic(name, axis, keepdims, q)
        result, shape = statistic(
            name, self._masked, axes, q, keepdims=keepdims and bool(self.shape)
        )
        if (
            self.size
            and name in ("sum", "min", "max")
            and (span := span_in(self.dtype, self._expr.span))
        ):
            count = self.size // math.prod(shape) if name == "sum" else 1
            result.pixels.span = hull((0, 0), (span[0] * count, span[1] * count))
        metadata = None
        if self._metadata and self.size and shape and not isinstance(q, list):  # a projection
            first = slice(1) if keepdims else 0
            mixed = described(self, self._metadata.mixed(axes), self._validity)
            metadata = mixed[
                tuple(first if a in axes else slice(None) for a in range(self.ndim))
            ]._metadata
            metadata = metadata and metadata.of_quantity(_QUANTITIES.get(name, Quantity.LEVEL))
        return extended(
            name, result.pixels, [self], shape, metadata, validity=self._validity.of(result.valid)
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a LazyImage cannot become a NumPy array without being computed")
        return np.asarray(as_numpy(self.compute(masked=False), "image"), dtype)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        functions = importlib.import_module("vicinal._api.numpy_functions")
        return functions.call(function, arguments, keywords)

    def __repr__(self) -> str:
        return f"LazyImage(shape={self.shape}, dtype={self.dtype}, steps={self._steps})"

    def __reduce__(self) -> tuple[Any, ...]:
        program = Program(tuple(filter(None, (self._expr, self._validity.valid))))
        rest = self._metadata, self._device, self._steps, self._validity._replace(valid=None)
        return _revive, (self.shape, program, *rest)


def _new(
    shape: tuple[int, ...],
    expr: Expr,
    metadata: Metadata | None = None,
    device: str | None = None,
    steps: int = 0,
    validity: Validity = COMPLETE,
) -> LazyImage:
    image = object.__new__(LazyImage)
    image._shape, image._expr, image._metadata = shape, expr, metadata
    image._device, image._steps, image._validity = device, steps, validity
    return image


def _revive(shape: tuple[int, ...], program: Program, *rest: Any) -> LazyImage:
    image = _new(shape, program.outputs[0], *rest)
    image._validity = image._validity._replace(valid=next(iter(program.outputs[1:]), None))
    return image


def described(image: LazyImage, metadata: Metadata | None, validity: Validity) -> LazyImage:
    """Return the same pixels with other metadata and another validity."""
    return remade(image, Meant(image._expr, metadata, validity))


def remade(image: LazyImage, meant: Meant) -> LazyImage:
    """Return the same step of a chain with other pixels, or other knowledge of them."""
    pixels, metadata, validity = meant
    return _new(image.shape, pixels, metadata, image._device, image._steps, validity)


def _with_alpha(images: Sequence[LazyImage]) -> LazyImage | None:
    return next((i for i in images if i._metadata and i._metadata.alpha_axis is not None), None)


def _metadata_of(
    name: str, given: Sequence[Metadata | None], images: int, result: Expr, shape: tuple[int, ...]
) -> Metadata | None:
    """Return what is true of arithmetic, whose values come from no condition."""
    if not any(given):
        return None
    quantity = arithmetic.quantity(name, images, result.dtype)
    return Metadata.joined(
        [*filter(None, given)], [*filter(None, given[name == "where" :])], shape
    ).of_quantity(quantity)


def extended(
    name: str,
    expr: Expr,
    images: Sequence[LazyImage],
    shape: tuple[int, ...],
    metadata: Metadata | None,
    device: object = None,
    validity: Validity = COMPLETE,
) -> LazyImage:
    """A chain with one more step, which makes `expr` of the images."""
    if (steps := 1 + max(image._steps for image in images)) > MOST_STEPS:
        raise ValueError(
            f"a chain may have {MOST_STEPS:,} steps: compute or save a part of it first"
        )
    if expr.op is not None and not expr.step:
        expr.step = name
    return _new(shape, expr, metadata, named_device(images, device), steps, validity)


def named_device(images: Sequence[LazyImage], device: object = None) -> str | None:
    """The one that is asked for, or that the images' filters named."""
    named = [image._device for image in images] + [None if device is None else name_of(device)]
    devices = sorted({each for each in named if each and each != "auto"})
    if len({each.removesuffix(":0") for each in devices}) > 1:
        raise ValueError(f"a chain runs on one device, not on {' and '.join(devices)}")
    return next(filter(None, devices + named), None)


def outputs_of(images: Sequence[LazyImage]) -> tuple[Expr, ...]:
    """The pixels of each, and then its mask if it is to be a masked array."""
    return tuple(expr for image in images for expr in image._validity.outputs(image._expr))


def results_of(images: Sequence[LazyImage], arrays: Iterable[Any]) -> tuple[Any, ...]:
    """From an array for each of their outputs."""
    arrays = iter(arrays)
    results = ((image._validity.result(arrays), image.shape) for image in images)
    return tuple(result if shape else result[0] for result, shape in results)


def program_of(images: Sequence[LazyImage]) -> Program:
    """That of images which are to be computed now."""
    program = Program(outputs_of(images))
    if is_traced(program):
        raise TypeError(
            "an image has no pixels while vicinal.jit traces a function of it: return it to have "
            "it computed, and choose between images with vicinal.where"
        )
    return program


def is_traced(program: Program) -> bool:
    return any(isinstance(image, Placeholder) for image in program.images)


def compute(
    *images: Any,
    device: DeviceLike | None = None,
    memory: Memory | None = None,
    masked: bool | None = None,
    temp_dir: Folder | None = None,
) -> tuple[Any, ...]:
    """Compute several lazy images, and do the work that they share only once.

    The result has an array for each, as its own `compute` would give it.

    >>> soft = vc.box_sum(vc.lazy([0, 3, 6, 0]), 3)
    >>> vc.compute(soft, soft > 7)
    (array([3, 9, 9, 6]), array([False,  True,  True, False]))
    """
    chains, budget = [*map(as_lazy, images)], Budget.of(memory, temp_dir)
    if masked is not None:
        wish = truth(masked, "masked")
        chains = [described(c, None, c._validity._replace(is_masked_array=wish)) for c in chains]
    asked = named_device(chains) if device is None else name_of(device)
    return results_of(
        chains, evaluation.compute(program_of(chains), asked, budget) if chains else ()
    )


@contextmanager
def stored(
    image: LazyImage, device: object, budget: Budget, progress: Progress = SILENT
) -> Iterator[LazyImage]:
    """The same image, computed once so that it can be read several times."""
    if not image._expr.op:
        yield image
        return
    validity = image._validity
    program = Program(tuple(filter(None, (image._expr, validity.valid))))
    with evaluation.stored(program, image._asked(device), budget, progress) as arrays:
        pixels, *valid = (held(array)._expr for array in arrays)
        validity = validity._replace(valid=next(iter(valid), None))
        yield _new(image.shape, pixels, image._metadata, image._device, 0, validity)


def compute_into(image: LazyImage, out: Any) -> Any:
    """Compute an image into a NumPy array. Only a masked one can take a mask too."""
    result = image.compute(masked=True)
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, as image is, not {type(out).__name__}")
    if out.shape != result.shape:
        raise ValueError(f"out has the shape {out.shape}, but the result has {result.shape}")
    is_masked = isinstance(out, np.ma.MaskedArray)
    if image._validity.is_masked_array and not is_masked and np.ma.is_masked(result):
        raise TypeError("out is no masked array, so the result's mask would be lost: pass one")
    np.copyto(np.asarray(NUMPY.open_out(np.ma.getdata(out))), result.data)
    if is_masked:
        out.mask = np.ma.getmaskarray(result)  # type: ignore[attr-defined]
    return out


def is_deferred(image: object) -> bool:
    return type(image) is not np.ndarray and (type(image) is LazyImage or is_dask(image))


def held(image: Any, metadata: Metadata | None = None) -> LazyImage:
    shape = tuple(map(int, image.shape))
    pixels = image if shape or isinstance(image, Placeholder) else image[None]
    if (image if isinstance(image, Placeholder) else adapter_of(image)).has_channels_first:
        metadata = of_tensor(shape)
    return _new(
        shape, Expr(shape or (1,), pixel_type(image.dtype, "image"), image=pixels), metadata
    )


def as_lazy(array: Any, *, masked: bool = True) -> LazyImage:
    """Return a lazy image over any kind of array, with what that says of itself."""
    if isinstance(array, LazyImage):
        return array
    if is_masked_array(array):
        return from_parts(*map(as_lazy, parts_of(array)), fill_value=fill_value_of(array))
    if xarrays.is_data_array(array):
        data, metadata = xarrays.read(array)
        image = as_lazy(data)
        meant = resolved(image._expr, metadata, image._validity.valid, masked=masked)
        return remade(image, meant if image.shape else meant._replace(metadata=None))
    if is_dask(array):
        if any(math.isnan(length) for length in array.shape):
            raise ValueError(
                "image has chunks of unknown size: call its compute_chunk_sizes() first"
            )
        adapter_of(array._meta).open(array._meta, "image")
        return held(array)
    if is_tracked(array):
        return held(array)
    opened = adapter_of(array).open(array, "image")  # raises now what computing would
    return held(opened if is_plain(array) else array)


def from_parts(
    pixels: LazyImage, mask: LazyImage | None = None, *, fill_value: float | None = None
) -> LazyImage:
    """Return the image of a masked array, whose mask is true where a pixel is missing."""
    valid = None if mask is None else numbers_among(pixels._expr, negated(mask._expr))
    return described(pixels, None, Validity(valid, fill_value, pixels.dtype, is_masked_array=True))


def check_complete(image: LazyImage, taker: str) -> None:
    """Refuse an image that has missing pixels, for a function that has no rule for those."""
    if image._validity.valid:
        raise TypeError(
            f"{taker} would take missing pixels for valid ones: give it image.filled(value), "
            "or use Vicinal's own filters"
        )


def on_host(argument: Any, name: str = "an argument") -> Any:
    """Planning reads the values of weights and the like, so an array of those comes to the host."""
    if isinstance(argument, LazyImage):
        pixels = argument._expr.image
        return pixels.values(name) if isinstance(pixels, Placeholder) else np.asarray(argument)
    return argument if is_plain(argument) else as_numpy(argument, name)
