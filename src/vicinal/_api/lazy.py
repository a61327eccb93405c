"""Lazy images, as users see them."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from vicinal import _io
from vicinal._api.arithmetic import operated
from vicinal._api.chains import (
    Chain,
    History,
    computed,
    extended,
    persisted,
    program_of,
    remade,
    with_metadata,
)
from vicinal._api.checks import pixel_value, truth
from vicinal._api.meaning.axes import of_tensor
from vicinal._api.meaning.sources import Meant, resolved
from vicinal._api.missing import (
    Validity,
    fill_value_of,
    is_masked_array,
    parts_of,
)
from vicinal._api.placeholder import Placeholder
from vicinal._api.statistics import statistic_of, transposed
from vicinal._forks import without_forks
from vicinal._interop.arrays import (
    NUMPY,
    adapter_of,
    as_numpy,
    is_dask,
    is_plain,
    is_tracked,
)
from vicinal._interop.devices import DeviceLike
from vicinal._io import xarrays
from vicinal._io.axes import Spacing
from vicinal._io.metadata import Metadata
from vicinal._ir.types import pixel_type
from vicinal._kernels.pointwise.validity import IsValid
from vicinal._ops.elementwise import mapped, negated, numbers_among, substituted
from vicinal._ops.graph import Expr, Quantity
from vicinal._ops.widening import hull
from vicinal._runtime.budget import Budget, Folder, Memory


class LazyImage(Chain):
    """An image that is described, and not yet computed. `lazy` and `open` make one.

    Filters, slices, NumPy's operators and its common ufuncs give further lazy images. The whole
    chain then runs fused and within a memory budget, with the bits of the eager calls.
    """

    __module__ = "vicinal"
    _precedence = 1

    def __init__(self) -> None:
        raise TypeError("use vicinal.lazy or vicinal.open to make a LazyImage")

    @property
    def axis_names(self) -> tuple[str | None, ...]:
        """The axes' names, such as ("z", "y", "x"), with "s" for samples and None if unknown."""
        return tuple(axis.name for axis in self._axes)

    @property
    def spacing(self) -> tuple[float | None, ...]:
        """The size of a pixel along each axis, or None. Those in space share one of the `units`."""
        return Spacing.of(self._axes)

    @property
    def units(self) -> tuple[str | None, ...]:
        """The unit of each axis, such as "µm"."""
        return Spacing.of(self._axes).units

    @property
    def channel_names(self) -> tuple[str | None, ...]:
        """The names of the channels or bands, which `sel` takes. Empty if no file gave any."""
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
        return remade(self, Meant(valid, metadata))

    def filled(self, value: float) -> LazyImage:
        """The image with a value in place of each missing pixel, so that none is missing.

        >>> (vc.lazy([4, -1, 6], nodata=-1) * 2).filled(0).compute()
        array([ 8,  0, 12])
        """
        expr = substituted(
            self._expr, self._validity.valid, pixel_value(value, self.dtype, "value")
        )
        if self._expr.span and expr is not self._expr and float(value).is_integer():
            expr.span = hull(self._expr.span, (int(value),) * 2)
        validity = Validity(opacity=self._validity.opacity)
        return extended("filled", expr, [self], self.shape, self._metadata, validity=validity)

    def compute(
        self,
        device: DeviceLike | None = None,
        memory: Memory | None = None,
        *,
        masked: bool | None = None,
        temp_dir: Folder | None = None,
    ) -> Any:
        """Compute the image, as the kind of array that went in. A file gives a NumPy array.

        The parameters are those of `vicinal.compute`. `memory`, such as "512MB", bounds what the
        work takes besides the input and the result. A Dask array's chunks do that instead.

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
        """Write a PNG, JPEG, TIFF, NPY, Zarr or NIfTI, by its suffix: whole or not at all.

        It goes through `memory` bytes a block at a time: by default "512MB", or more if it must.
        `compression` makes a TIFF tiled. `pyramid` adds ever smaller levels: a GeoTIFF is then
        cloud-optimised, and another TIFF or a Zarr is OME.

        >>> vc.dilate(vc.lazy(np.uint8([[0, 9, 0]])), 3).save("wide.npy", memory="64MB")
        >>> np.load("wide.npy")
        array([[9, 9, 9]], dtype=uint8)
        """
        options = _io.Options.of(overwrite, compression, pyramid, Budget.of(memory, temp_dir))
        _saving().save([(_io.path_of(path), self)], device, options)

    def persist(
        self,
        device: DeviceLike | None = None,
        memory: Memory | None = None,
        *,
        temp_dir: Folder | None = None,
    ) -> LazyImage:
        """Compute the image once, and return a lazy image of the result, with the same metadata.

        Use it when several later steps would each compute the image again. A result that does not
        fit `memory` goes to a temporary file in `temp_dir`, which lasts as long as the image does.

        >>> soft = vc.gaussian(vc.lazy(np.float32([0, 4, 0])), 1).persist()
        >>> soft, float(soft.sum())
        (LazyImage(shape=(3,), dtype=float32, steps=0), 4.0)
        """
        return persisted(self, device, Budget.of(memory, temp_dir))

    def transpose(self, *axes: Any) -> LazyImage:
        """Return the image with its axes in another order, which by default is the reverse.

        The axes go by numbers or by letters. Their names and their calibration move with them.

        >>> vc.lazy(np.zeros((2, 8, 9)), axes="cyx").transpose("yxc").shape
        (8, 9, 2)
        """
        return transposed(
            self, axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes
        )

    @property
    def T(self) -> LazyImage:
        """The image with its axes in reverse order."""
        return self.transpose()

    def to_xarray(self, chunks: Any = None) -> Any:
        """A `DataArray` with its axes, coordinates and attributes. It needs the extra `xarray`.

        A chain over Dask stays lazy, and so does a file if `chunks` is given, as Dask takes it.

        >>> vc.lazy(np.ones((2, 3)), axes="yx", spacing=0.5).to_xarray().x.values
        array([0. , 0.5, 1. ])
        """
        with without_forks():
            from vicinal._api.to_xarray import to_xarray

        return to_xarray(self, chunks)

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

    def _lift(self, array: Any) -> LazyImage:
        return as_lazy(array)

    def _operate(self, name: str, operands: Sequence[Any]) -> LazyImage:
        return operated(self, name, operands)

    def _statistic(self, name: str, axis: Any, keepdims: Any, q: Any = None) -> LazyImage:
        return statistic_of(self, name, axis, keepdims, q)

    def _reduce(self, name: str, axis: Any, keepdims: bool, of_numpy: dict[str, Any]) -> Any:
        if of_numpy:
            return getattr(np, name)(self, axis, keepdims=keepdims, **of_numpy)
        return self._statistic(name, axis, keepdims)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a LazyImage cannot become a NumPy array without being computed")
        return np.asarray(as_numpy(self.compute(masked=False), "image"), dtype)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        with without_forks():
            from vicinal._api import numpy_functions

        return numpy_functions.call(function, arguments, keywords)

    def __repr__(self) -> str:
        return f"LazyImage(shape={self.shape}, dtype={self.dtype}, steps={self._history.steps})"

    def _repr_html_(self) -> str:
        with without_forks():
            from vicinal._api.display import as_html

        return as_html(self)


def _saving() -> Any:
    with without_forks():
        from vicinal._api import saving

    return saving


def save(
    images: Mapping[str | os.PathLike[str], Any],
    device: DeviceLike | None = None,
    memory: Memory | None = None,
    overwrite: bool = True,
    *,
    compression: Literal["zstd", "deflate", "lzw"] | None = None,
    pyramid: bool | Literal["mean", "nearest"] = False,
    temp_dir: Folder | None = None,
) -> None:
    """Write several images, and do the work that they share only once.

    No file appears until all are complete.

    Parameters
    ----------
    images
        A dict of images by their paths. Each suffix chooses a format, as in `LazyImage.save`.
    device
        Where to run, such as "cpu" or "cuda". By default Vicinal chooses.
    memory
        The most that the work may take besides its input and its result, such as "2GB".
    overwrite
        False refuses a path that exists.
    compression
        "zstd", "deflate" or "lzw", which also makes a TIFF tiled.
    pyramid
        True adds ever smaller levels. "mean" or "nearest" also says how to make them.
    temp_dir
        A folder for what does not fit the memory. The default is the system's.

    Examples
    --------
    >>> soft = vc.box_sum(vc.lazy([0, 3, 6, 0]), 3)
    >>> vc.save({"soft.npy": soft, "mask.npy": soft > 7})
    >>> np.load("mask.npy")
    array([False,  True,  True, False])
    """
    if not isinstance(images, Mapping):
        raise TypeError(
            f"images must be a dict of images by their paths, not {type(images).__name__}"
        )
    options = _io.Options.of(overwrite, compression, pyramid, Budget.of(memory, temp_dir))
    _saving().save([(_io.path_of(p), as_lazy(each)) for p, each in images.items()], device, options)


def compute(
    *images: Any,
    device: DeviceLike | None = None,
    memory: Memory | None = None,
    masked: bool | None = None,
    temp_dir: Folder | None = None,
) -> tuple[Any, ...]:
    """Compute several lazy images, and do the work that they share only once.

    Parameters
    ----------
    *images
        The lazy images.
    device
        Where to run, such as "cpu" or "cuda". By default Vicinal chooses.
    memory
        The most that the work may take besides its input and its result, such as "2GB".
    masked
        True gives NumPy's masked arrays, and False gives plain ones. By default the result is
        masked if the input was.
    temp_dir
        A folder for what does not fit the memory. The default is the system's.

    Returns
    -------
    tuple
        An array for each image, as its own `compute` would give it.

    Examples
    --------
    >>> soft = vc.box_sum(vc.lazy([0, 3, 6, 0]), 3)
    >>> vc.compute(soft, soft > 7)
    (array([3, 9, 9, 6]), array([False,  True,  True, False]))
    """
    wish = None if masked is None else truth(masked, "masked")
    return computed([*map(as_lazy, images)], device, Budget.of(memory, temp_dir), masked=wish)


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
    """Return a lazy image of an array or of a file's pixels, and of nothing else that they say."""
    is_stand_in = isinstance(image, Placeholder)
    shape = image.shape if is_stand_in else tuple(map(int, image.shape))
    pixels = image if shape or is_stand_in else image[None]
    if (image if is_stand_in else adapter_of(image)).has_channels_first:
        metadata = of_tensor(shape)
    expr = Expr(shape or (1,), pixel_type(image.dtype, "image"), image=pixels)
    return LazyImage._of(shape, Meant(expr, metadata), History(is_array=is_stand_in))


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
    return with_metadata(
        pixels, None, Validity(valid, fill_value, pixels.dtype, is_masked_array=True)
    )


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
