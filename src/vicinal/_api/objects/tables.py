"""What the functions that give tables share: their batches, their passes and their lists."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal import _devices
from vicinal._api import evaluation
from vicinal._api.arguments import as_image
from vicinal._api.chains import extended, named_device, persisted, program_of, stored
from vicinal._api.composite import NO_WINDOW
from vicinal._api.keywords import InputKeywords
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning.lengths import for_measuring
from vicinal._api.objects.call import ObjectCall
from vicinal._api.stencils.function import stencil
from vicinal._compiler.ir import I64, U8, Type
from vicinal._interop.arrays import is_dask
from vicinal._io.axes import Spacing
from vicinal._io.metadata import Metadata
from vicinal._ir.regions import Shape
from vicinal._kernels.blocks.tables import Table, Tabulation, find
from vicinal._kernels.keys import key_type
from vicinal._kernels.listing import MARK_BITS, Listing
from vicinal._kernels.over_tables import OverTables
from vicinal._kernels.parallel import LoopKernel, Workers
from vicinal._ops.graph import Expr
from vicinal._runtime.budget import Budget, Folder, Memory
from vicinal._runtime.progress import SILENT, Progress
from vicinal._runtime.storage import RegionSource
from vicinal._runtime.worker import HostWorker

Column: TypeAlias = Any  # a NumPy array with a value for each row
Columns: TypeAlias = dict[str, NDArray[Any]]
UNIT, FILE = "unit", "file"  # columns of text
_HELD_SHARE = 4
STARTS, ENDS = 1, 2  # the marks of a run's first and last pixel


class TableKeywords(InputKeywords, total=False):
    """The keywords of every function that gives a table."""

    memory: Memory | None
    temp_dir: Folder | None


class Listed(NamedTuple):
    """A list of pixels in C order, whose places count through the whole batch."""

    places: NDArray[np.int64]
    marks: NDArray[np.uint8]
    values: list[NDArray[Any]]


class TableCall(ObjectCall, ExitStack):
    """One call. The images that it works on have their batch first, and no metadata.

    As a context, it keeps the images that it has stored for several passes.
    """

    def __init__(
        self,
        name: str,
        image: Any,
        keywords: Any,
        progress: Progress = SILENT,
        window: Any = NO_WINDOW,
    ) -> None:
        ExitStack.__init__(self)
        super().__init__(name, as_image(image, "image"), keywords, TableKeywords, window)
        self.budget, self._progress = (
            Budget.of(keywords.get("memory"), keywords.get("temp_dir")),
            progress,
        )
        self._room = 0 if self.budget.is_firm else self.budget.bytes // _HELD_SHARE
        shape, self.ndim = self.image.shape, len(self.axes)
        self._order = [axis for axis in range(len(shape)) if axis not in self.axes] + [*self.axes]
        self.shape = tuple(shape[axis] for axis in self._order)
        self.batch, self.sides = self.shape[: -self.ndim], self.shape[-self.ndim :]
        self.last_axes, self.pixels = (
            (*range(len(self.batch), len(shape)),),
            max(math.prod(self.sides), 1),
        )

    def plain(self, expr: Expr) -> LazyImage:
        """Return pixels on the grid of the call's image, with their batch first."""
        image = extended(
            self.name, expr, self._inputs, expr.shape, None, self.keywords.get("device")
        )
        return image if self._order == sorted(self._order) else image.transpose(self._order)

    def labels(self) -> LazyImage:
        return self.plain(self.whole_labels())

    def once(self, image: LazyImage) -> LazyImage:
        """Return an image that has been computed, for several passes."""
        return self.enter_context(stored(self.held(image), None, self.budget, self._progress))

    def held(self, image: LazyImage) -> LazyImage:
        """Return an image of files as an array, while those are small beside the default budget.

        A pass over arrays needs no stream, which takes longer to plan than a small image to read.
        """
        sources = program_of([image]).images
        is_of_files = any(isinstance(each, RegionSource) for each in sources)
        if not is_of_files or any(map(is_dask, sources)) or not 0 < image.nbytes <= self._room:
            return image
        self._room -= image.nbytes
        return persisted(image, None, self.budget)

    def table(self, tabulation: Tabulation, *images: LazyImage) -> tuple[Any, bool]:
        program, asked = program_of(images), named_device(images)
        return evaluation.table(tabulation, program, asked, self.budget, self._progress)

    def listed(self, what: str, marks: LazyImage, *images: LazyImage) -> Listed:
        """Return the pixels whose byte in `marks` is not 0, with their values in some images."""
        places, *values = self.totalled(what, None, marks, *images).T
        columns = (
            e.astype(key_type(i.dtype)).view(i.dtype) for e, i in zip(values, images, strict=True)
        )
        return Listed(places >> MARK_BITS, places.astype(U8), [*columns])

    def totalled(self, what: str, totalled: Any, marks: LazyImage, *images: LazyImage) -> Table:
        """Return the table of a `Listing`."""
        listing = Listing(marks.shape, tuple(each.dtype for each in images), what, totalled)
        nothing = np.empty((0, 1 + len(images)), I64)
        if not marks.size:
            return totalled(nothing) if totalled else nothing
        table: Table = self.table(listing, marks, *images)[0]
        return table

    def sizes(
        self, spacing: Any, other: Metadata | None = None
    ) -> tuple[tuple[float, ...], str | None]:
        """Return the size of a pixel for measuring, and its unit."""
        spacing = (
            for_measuring(self.given._metadata, other, self.axes) or 1
            if spacing is None
            else spacing
        )
        return self.spacing(spacing), spacing.units[self.axes[-1]] if isinstance(
            spacing, Spacing
        ) else None

    def columns(self, images: Column, own: Columns, unit: str | None = None) -> Columns:
        """Return a whole table. Each axis of the batch gets a column, by a name that is free."""
        taken, table = {name.split("-")[0] for name in own} | {UNIT, FILE, "label"}, Columns()
        places: Any = (
            np.unravel_index(images, [max(n, 1) for n in self.batch]) if self.batch else ()
        )
        for axis, column in zip(self._order, places, strict=False):
            name = self.image.axis_names[axis] or f"axis-{axis}"
            while name in table or name.split("-")[0] in taken:
                name = f"axis-{name}"
            table[name] = column
        return table | own | ({UNIT: np.full(len(images), unit)} if unit else {})

    def positions(self, name: str, places: Column) -> Columns:
        """Return a column of indices for each axis."""
        indices = np.unravel_index(places % self.pixels, [max(n, 1) for n in self.sides])
        return {f"{name}-{axis}": each for axis, each in enumerate(indices)}


@stencil
def _run_ends(*images: Any, origin: tuple[int, ...]) -> Any:
    before, here, after = ([each[*origin[1:], x] for each in images] for x in (-1, 0, 1))
    starts, ends = (
        functools.reduce(np.logical_or, map(np.not_equal, here, e)) for e in (before, after)
    )
    is_set = functools.reduce(np.logical_and, (each != 0 for each in here))
    return ((starts & is_set).astype(U8) * STARTS | (ends & is_set).astype(U8) * ENDS).astype(U8)


def run_ends(call: TableCall, *images: LazyImage) -> Any:
    """Return marks at the ends of the runs along which no image changes and none is 0."""
    return _run_ends(*images, origin=(0,) * call.ndim, axes=call.last_axes, mode="constant")


def on_tables(
    make: Callable[[Workers], LoopKernel],
    items: int,
    dtype: Type,
    length: int,
    scratch: int = 0,
    /,
    **arrays: Column,
) -> NDArray[Any]:
    """Run a kernel over some columns on the CPU, and return the array that it writes."""
    step = OverTables(dtype, make, (*arrays,), items, length, scratch)
    return HostWorker(_devices.find("cpu")).run(step, (0,), *map(np.ravel, arrays.values()))


def neighbours_in(places: Column, sides: Shape, offset: Sequence[int]) -> Column:
    """Return the row of each pixel's neighbour in an ascending list of places, or −1."""
    indices, steps = (
        np.unravel_index(places % math.prod(sides), sides),
        np.cumprod([1, *sides[:0:-1]]),
    )
    rows, is_there = find(places, places + steps[::-1] @ offset)
    for index, step, side in zip(indices, offset, sides, strict=True):
        is_there &= index != {-1: 0, 0: -1, 1: side - 1}[step]
    return np.where(is_there, rows, -1)


def offsets_around(ndim: int) -> list[tuple[int, ...]]:
    """Return those of a pixel's neighbours in C order, so the first half come before it."""
    return [each for each in itertools.product((-1, 0, 1), repeat=ndim) if any(each)]
