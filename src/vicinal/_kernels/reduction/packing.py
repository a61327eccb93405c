"""Reductions of bool masks, with a bit for each pixel.

A word holds one pixel from each of several bands of the image, not neighbours in a row. So
nothing is ever shifted, and the ordinary reduction serves any footprint, with `and` or `or` for its
operation. One kernel packs the bands with their halos, and another unpacks the result.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from vicinal._compiler.ir import BOOL, U8, Type
from vicinal._kernels.job import (
    FusedCall,
    Fusion,
    Job,
    Planes,
    Positions,
    Workspace,
    ceil_div,
    round_up,
)
from vicinal._kernels.pointwise.functions import Convert
from vicinal._records import frozen

_ROW_ALIGNMENT = 64  # bytes


@frozen
class Packing:
    """Bit k of the word at (z, y, x) is the pixel at (z + k·planes, y + k·rows, x)."""

    job: Job
    word: Type
    planes: int
    rows: int

    @classmethod
    def choose(cls, job: Job, word: Type) -> Packing:
        """Bands of rows or of planes, whichever have less halo."""
        bits = 8 * word.itemsize
        by_rows = cls(job, word, 0, ceil_div(job.height, bits))
        by_planes = cls(job, word, ceil_div(job.planes, bits), 0)
        return min(by_rows, by_planes, key=lambda packing: math.prod(packing.input_shape))

    @property
    def output_shape(self) -> tuple[int, int, int]:
        return self.planes or self.job.planes, self.rows or self.job.height, self.job.width

    @property
    def input_shape(self) -> tuple[int, int, int]:
        job, (planes, height, _) = self.job, self.output_shape
        return planes + job.layers.length - job.planes, height + job.halo_y, job.columns.length

    def _workspace(self, shape: tuple[int, int, int]) -> Planes:
        pitch = round_up(shape[2], _ROW_ALIGNMENT // self.word.itemsize)
        slot = Workspace("bits", shape[0] * shape[1] * pitch * self.word.itemsize)
        return Planes(slot, 0, pitch, shape[1] * pitch)

    def jobs(self) -> tuple[Job, Job, Job]:
        """The three jobs that pack, reduce and unpack."""
        job, word, (layers, rows, columns) = self.job, self.word, self.input_shape
        before, after = self._workspace(self.input_shape), self._workspace(self.output_shape)
        load = (*job.fusion.prologue, FusedCall(Convert(BOOL, U8), (-1,)))
        fusion = replace(job.fusion, prologue=load, epilogue=(), target=word, operands=())
        pack = replace(job, fusion=fusion, operands=(), target=before)
        pack = replace(pack, planes=layers, height=rows, width=columns)
        reduce = Job(
            Fusion(word, (), (), word, is_volume=job.fusion.is_volume),
            *self.output_shape,
            job.channels,
            before,
            layers=Positions.plain(layers),
            rows=Positions.plain(rows),
            columns=Positions.plain(columns),
            fill=0,
            operands=(),
            target=after,
            window=job.window,
            tuning=job.tuning,
        )
        fusion = replace(job.fusion, source=word, prologue=(), inputs=())
        return pack, reduce, replace(job, fusion=fusion, source=after, inputs=())

    def arguments(self) -> dict[str, Any]:
        job = self.job
        bands = (
            ceil_div(job.planes, self.planes) if self.planes else ceil_div(job.height, self.rows)
        )
        planes, rows, _ = self.output_shape
        return {
            "bits": bands,
            "plane_step": self.planes,
            "row_step": self.rows,
            "band_planes": planes,
            "band_rows": rows,
            "planes": job.planes,
        }
