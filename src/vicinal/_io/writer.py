"""What the writers of all formats share."""

from __future__ import annotations

import warnings
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import BOOL, Type
from vicinal._io.advice import AdviceError, Fix
from vicinal._io.drafts import drafting
from vicinal._io.gdal import NEEDS_GDAL
from vicinal._io.metadata import Metadata
from vicinal._io.nodata import ClashError, Sentinel, masked_sinks
from vicinal._ir.regions import Box, Shape
from vicinal._runtime.budget import Budget
from vicinal._runtime.storage import RegionSink

COMPRESSIONS = "zstd", "deflate", "lzw"
SHRINKINGS = "mean", "nearest"


class Options(NamedTuple):
    """How to save."""

    overwrite: bool
    compression: str | None
    pyramid: bool | str
    budget: Budget

    @classmethod
    def of(cls, overwrite: bool, compression: Any, pyramid: Any, budget: Budget) -> Options:
        if compression is not None and compression not in COMPRESSIONS:
            raise ValueError(
                f"compression must be one of {', '.join(COMPRESSIONS)}, which lose nothing, "
                f"not {compression!r}"
            )
        if not isinstance(pyramid, bool | np.bool_) and pyramid not in SHRINKINGS:
            raise ValueError(f'pyramid must be True, False, "mean" or "nearest", not {pyramid!r}')
        return cls(overwrite, compression, pyramid, budget)


class LossyError(ValueError):
    """A format would change the values of a mask or of labels."""


class Writer(RegionSink):
    """Making one raises if its format cannot hold the image, and touches nothing."""

    format: ClassVar[str]
    compressions: ClassVar[tuple[str, ...]] = ()  # a format that has any can hold a pyramid too
    is_shared = False  # it is a folder, in which several processes can write at once

    def __init__(
        self, path: Path, shape: Shape, dtype: Type, metadata: Metadata, options: Options
    ) -> None:
        self.path, self.shape, self.dtype = path, shape, dtype
        self.metadata, self.options = metadata, options
        self.keeps = set[str]()  # of the metadata's facts
        self.sentinel: Sentinel | None = None  # if nothing but a value can mark missing pixels
        if options.compression not in (None, *self.compressions):
            raise ValueError(
                f"{self.format} has no compression {options.compression}: write a .tif"
            )
        if options.pyramid and not self.compressions:
            raise ValueError(f"{self.format} cannot hold a pyramid: write .tif or .zarr")

    @property
    def lost(self) -> list[str]:
        """What is true of the image, but cannot be said in the format."""
        return [fact for fact in self.metadata.facts(self.dtype) if fact not in self.keeps]

    @property
    def sinks(self) -> list[RegionSink]:
        """One for the pixels, and one for their validity if some may be missing."""
        return masked_sinks(self, self.write_masked) if self.metadata.has_missing else [self]

    def mark_missing_by_value(self) -> None:
        """A mask has no value to spare."""
        if self.metadata.has_missing and self.dtype != BOOL:
            self.sentinel = Sentinel.of(self.metadata.nodata, self.dtype)
            self.metadata = replace(self.metadata, nodata=self.sentinel.value)

    def drafting(self) -> AbstractContextManager[Path]:
        """Return a context with a draft, which takes the place of the file if all goes well."""
        return drafting(self.path, overwrite=self.options.overwrite, is_folder=self.is_shared)

    def begin(self, draft: Path, block: Shape) -> None:
        """Blocks start at multiples of `block`, whose rows are whole or a multiple of 8 long."""

    def write_masked(self, box: Box, pixels: NDArray[Any], valid: NDArray[np.bool_]) -> None:
        """Write a block with its validity, or raise if the format cannot tell what is missing."""
        if self.sentinel:
            if self.sentinel.clashes(pixels, valid):
                raise ClashError(self.path)
        elif self.metadata.nodata == self.metadata.nodata and not valid.all():  # NaN shows itself
            self.refuse_missing()
        self.write(box, pixels)

    def refuse_missing(self) -> NoReturn:
        raise AdviceError(
            f"the image has missing pixels, which {self.path} cannot mark",
            Fix("save image.filled(0)", "add the step filled:0", "to give them a value"),
            Fix("write a .tif", "write a .tif", "of one plane" * (self.dtype == BOOL)),
        )

    def finish(self) -> None:
        pass

    def announce(self) -> None:
        """Say what the file lacks, and update what else describes it, now that it is in place."""
        if lost := self.lost:
            warnings.warn(
                f"{self.path} cannot keep the input's {', '.join(lost)}: {self.advice(lost[0])}",
                stacklevel=5,
            )
        if unparsed := self.metadata.unparsed:
            warnings.warn(
                f"{self.path} lacks the input's {unparsed[0]}: {NEEDS_GDAL}", stacklevel=5
            )

    def advice(self, fact: str) -> str:
        """Return what to do about a fact that the format cannot keep."""
        return {"coordinates": "use to_xarray", "affine": "write a .nii"}.get(fact, "write a .tif")

    @property
    def averages(self) -> bool:
        """Whether a pyramid's levels are means. Integers of over 16 bits are mostly labels."""
        if self.dtype == BOOL or self.metadata.is_labels or self.metadata.palette:
            return False
        is_wide = self.dtype.kind in "iu" and self.dtype.itemsize > 2
        return self.options.pyramid == "mean" or not (is_wide or self.options.pyramid == "nearest")

    @property
    def is_named_ome(self) -> bool:
        return self.path.stem.lower().endswith(".ome")

    @property
    def is_ome(self) -> bool:
        return self.metadata.dialect == "ome" or self.is_named_ome

    def refuse_bfloat16(self) -> None:
        if self.dtype.name == "bfloat16":
            raise ValueError(
                f"{self.format} cannot hold bfloat16: pass --dtype float32, or use astype"
            )
