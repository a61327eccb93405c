"""Lazy images, as users see them."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vicinal import _io
from vicinal._api import evaluation
from vicinal._api.checks import whole_number
from vicinal._api.evaluation import Placeholder
from vicinal._api.explanation import explain
from vicinal._api.operators import Operators, constant, operate
from vicinal._compiler.ir import Type
from vicinal._interop.arrays import adapter_of, as_numpy, is_dask, is_plain
from vicinal._interop.devices import DeviceLike, name_of
from vicinal._io.metadata import Axis, Metadata
from vicinal._ir.nodes import Pick
from vicinal._ir.types import pixel_type
from vicinal._ops import arithmetic
from vicinal._ops.graph import Expr, Program
from vicinal._ops.indexing import Index, parse_index
from vicinal._runtime.budget import Budget, Memory
from vicinal._runtime.stream import Progress

MOST_STEPS = 1000


class LazyImage(Operators):
    """An image that is described, and not yet computed. `lazy` and `open` make one.

    Filters, slices, NumPy's operators and its common ufuncs give further lazy images. The whole
    chain then runs fused and within a memory budget, with the bits of the eager calls.
    """

    __module__ = "vicinal"
    _precedence = 1

    _shape: tuple[int, ...]
    _expr: Expr  # which has the shape (1,) for ()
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
    def axis_names(self) -> tuple[str | None, ...]:
        """Such as ("z", "c", "y", "x"), with "s" for a pixel's samples and None where unknown."""
        return tuple(axis.name for axis in self._axes)

    @property
    def spacing(self) -> tuple[float | None, ...]:
        """The size of a pixel along each axis, in `units`, or None where unknown."""
        return tuple(axis.spacing for axis in self._axes)

    @property
    def units(self) -> tuple[str | None, ...]:
        """Such as "µm", for each axis."""
        return tuple(axis.unit for axis in self._axes)

    def compute(self, device: DeviceLike | None = None, memory: Memory | None = None) -> Any:
        """The image, as the kind of array that went in. A file gives a NumPy array.

        `memory`, such as "512MB", bounds what the work takes besides the input and the result.
        A Dask array's chunks do that instead.

        >>> (vc.erode(vc.lazy([5, 9, 7, 8]), 3) * 2 > 10).compute()
        array([False, False,  True,  True])
        """
        return compute(self, device=device, memory=memory)[0]

    def save(
        self,
        path: str | os.PathLike[str],
        device: DeviceLike | None = None,
        memory: Memory | None = None,
        overwrite: bool = True,
    ) -> None:
        """Write a PNG, JPEG, TIFF, NPY or Zarr, by the suffix. It appears whole or not at all.

        It goes through `memory` bytes a block at a time: by default "512MB", or more if it must.

        >>> vc.dilate(vc.lazy(np.uint8([[0, 9, 0]])), 3).save("wide.npy", memory="64MB")
        >>> np.load("wide.npy")
        array([[9, 9, 9]], dtype=uint8)
        """
        self._save(_io.path_of(path), device, memory, overwrite, iter)

    def _save(
        self, path: Path, device: Any, memory: Any, overwrite: bool, progress: Progress
    ) -> None:
        program, budget, device = program_of([self]), Budget.of(memory), self._asked(device)
        if not self.shape:
            raise ValueError("a single number is no image to save: use compute")
        _io.check_output(path, overwrite=overwrite)
        _io.check_inputs_survive(path, program.images)
        metadata = self._metadata or Metadata.unnamed(self.shape)
        writer = _io.writer_for(path, self.shape, self.dtype, metadata, overwrite=overwrite)
        evaluation.save(program, writer, device, budget, progress)
        writer.announce()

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
        return explain(program_of([self]), self._asked(device), Budget.of(memory), source=source)

    def _as_step(self, inputs: Sequence[LazyImage], device: str | None) -> LazyImage:
        """The result of a compiled function, which counts as one step after its lazy inputs."""
        steps = min(self._steps, 1 + max((image._steps for image in inputs), default=0))
        return _new(self.shape, self._expr, self._metadata, device or self._device, steps)

    def _asked(self, device: object) -> str | None:
        return self._device if device is None else name_of(device)

    def __getitem__(self, index: Any) -> LazyImage:
        shape, picks = parse_index(index, self.shape)
        expr = Index(self.dtype, shape or (1,), picks or (Pick(None),))(self._expr)
        metadata = self._metadata and self._metadata.picked(picks, self.shape, shape)
        return extended("slice", expr, [self], shape, metadata)

    def _operate(self, name: str, operands: Sequence[Any]) -> LazyImage:
        terms = [(constant(operand, self.size) or (lazy(operand),))[0] for operand in operands]
        images = [term for term in terms if isinstance(term, LazyImage)]
        shapes = [term.shape for term in terms if isinstance(term, LazyImage | np.ndarray)]
        try:
            shape = shapes[0] if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(
                f"the shapes {' and '.join(map(str, shapes))} do not broadcast"
            ) from None
        exprs: list[Any] = [term._expr if isinstance(term, LazyImage) else term for term in terms]
        if name == "astype":
            expr = arithmetic.cast(*exprs)
        else:
            expr = arithmetic.operation(name, exprs, shape or (1,))
        given = (image._metadata for image in images if image._metadata)
        if metadata := max(given, key=lambda metadata: len(metadata.axes), default=None):
            axes = (Axis(),) * (len(shape) - len(metadata.axes)) + metadata.axes
            metadata = replace(metadata, axes=axes)
        return extended(name, expr, images, shape, metadata)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a LazyImage cannot become a NumPy array without being computed")
        return np.asarray(as_numpy(self.compute(), "image"), dtype)

    def __repr__(self) -> str:
        return f"LazyImage(shape={self.shape}, dtype={self.dtype}, steps={self._steps})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (
            self.shape,
            Program((self._expr,)),
            self._metadata,
            self._device,
            self._steps,
        )


def _new(
    shape: tuple[int, ...],
    expr: Expr,
    metadata: Metadata | None = None,
    device: str | None = None,
    steps: int = 0,
) -> LazyImage:
    image = object.__new__(LazyImage)
    image._shape, image._expr, image._metadata = shape, expr, metadata
    image._device, image._steps = device, steps
    return image


def _revive(shape: tuple[int, ...], program: Program, *rest: Any) -> LazyImage:
    return _new(shape, program.outputs[0], *rest)


def extended(
    name: str,
    expr: Expr,
    images: Sequence[LazyImage],
    shape: tuple[int, ...],
    metadata: Metadata | None,
    device: object = None,
) -> LazyImage:
    """A chain with one more step, which makes `expr` of the images."""
    if (steps := 1 + max(image._steps for image in images)) > MOST_STEPS:
        raise ValueError(
            f"a chain may have {MOST_STEPS:,} steps: compute or save a part of it first"
        )
    if expr.op is not None and not expr.step:
        expr.step = name
    return _new(shape, expr, metadata, named_device(images, device), steps)


def named_device(images: Sequence[LazyImage], device: object = None) -> str | None:
    """The one that is asked for, or that the images' filters named."""
    named = [image._device for image in images] + [None if device is None else name_of(device)]
    devices = sorted({each for each in named if each and each != "auto"})
    if len({each.removesuffix(":0") for each in devices}) > 1:
        raise ValueError(f"a chain runs on one device, not on {' and '.join(devices)}")
    return next(filter(None, devices + named), None)


def program_of(images: Sequence[LazyImage]) -> Program:
    """That of images which are to be computed now."""
    program = Program(tuple(image._expr for image in images))
    if is_traced(program):
        raise TypeError(
            "an image has no pixels while vicinal.jit traces a function of it: return it to have "
            "it computed, and choose between images with vicinal.where"
        )
    return program


def is_traced(program: Program) -> bool:
    return any(isinstance(image, Placeholder) for image in program.images)


def compute(
    *images: Any, device: DeviceLike | None = None, memory: Memory | None = None
) -> tuple[Any, ...]:
    """Compute several lazy images, and do the work that they share only once.

    The result has an array for each, as its own `compute` would give it.

    >>> soft = vc.box_sum(vc.lazy([0, 3, 6, 0]), 3)
    >>> vc.compute(soft, soft > 7)
    (array([3, 9, 9, 6]), array([False,  True,  True, False]))
    """
    chains, budget = [*map(lazy, images)], Budget.of(memory)
    asked = named_device(chains) if device is None else name_of(device)
    results = evaluation.compute(program_of(chains), asked, budget) if chains else ()
    return tuple(r if chain.shape else r[0] for r, chain in zip(results, chains, strict=True))


def is_deferred(image: object) -> bool:
    return type(image) is not np.ndarray and (type(image) is LazyImage or is_dask(image))


def held(image: Any, metadata: Metadata | None = None) -> LazyImage:
    shape = tuple(map(int, image.shape))
    pixels = image if shape or isinstance(image, Placeholder) else image[None]
    return _new(
        shape, Expr(shape or (1,), pixel_type(image.dtype, "image"), image=pixels), metadata
    )


def lazy(array: Any) -> LazyImage:
    """A lazy image over any kind of array that filters take. Its pixels are read on computing.

    >>> vc.lazy(np.uint8([1, 2, 3]))[1:] / 2
    LazyImage(shape=(2,), dtype=float64, steps=2)
    """
    if isinstance(array, LazyImage):
        return array
    if is_dask(array):
        if any(math.isnan(length) for length in array.shape):
            raise ValueError(
                "image has chunks of unknown size: call its compute_chunk_sizes() first"
            )
        adapter_of(array._meta).open(array._meta, "image")
        return held(array)
    opened = adapter_of(array).open(array, "image")  # raises now what computing would
    return held(opened if is_plain(array) else array)


def open(path: str | os.PathLike[str], *, series: int | None = None, level: int = 0) -> LazyImage:
    """A lazy image over a PNG, JPEG, TIFF, NPY or Zarr. Only its header is read now.

    Filters run along its space axes, and leave channels and time alone, unless given `axes`.
    `series` picks one image of several, such as the positions of an OME-TIFF. `level` picks a
    resolution of a pyramid, where 0 is the finest and −1 the coarsest.

    >>> vc.lazy(np.zeros((4, 5, 3), np.uint8)).save("photo.png")
    >>> vc.open("photo.png").axis_names
    ('y', 'x', 's')
    """
    series = None if series is None else whole_number(series, "series")
    return held(*_io.read(_io.path_of(path), _io.Selection(series, whole_number(level, "level"))))


def where(condition: Any, x: Any, y: Any) -> Any:
    """`x` where the condition holds, else `y`, as `numpy.where`. It is lazy if any of them is.

    >>> image = vc.lazy([1.0, np.nan, 3.0])
    >>> vc.where(np.isnan(image), 0, image).compute()
    array([1., 0., 3.])
    """
    operands = condition, x, y
    if any(isinstance(operand, Operators) for operand in operands):
        return operate("where", operands)
    return operate("where", (lazy(condition), x, y)).compute()


def on_host(argument: Any, name: str = "an argument") -> Any:
    """Planning reads the values of weights and the like, so an array of those comes to the host."""
    if isinstance(argument, LazyImage):
        pixels = argument._expr.image
        return pixels.values() if isinstance(pixels, Placeholder) else np.asarray(argument)
    return argument if is_plain(argument) else as_numpy(argument, name)
