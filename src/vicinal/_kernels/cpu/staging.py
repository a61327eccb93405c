"""A strip whose window slides over several images, each with a ring of rows of its own type."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from vicinal._compiler.ir import I64, Type
from vicinal._compiler.language import Pointer, Value, constant, loop, parameter, scratch
from vicinal._devices.host import CACHE_LINE
from vicinal._kernels.cpu.ring import Ring, ring_arguments
from vicinal._kernels.cpu.strip import Strip, row_pitch
from vicinal._kernels.cpu.tasks import StripTasks
from vicinal._kernels.job import Fusion, round_up


class Staging:
    """The rings that stage each image, for outputs in blocks of `block` elements along a row."""

    def __init__(
        self, fusion: Fusion, types: Sequence[Type], lanes: int, block: int, streaming: bool = False
    ) -> None:
        self._strips = [Strip(fusion, type, lanes, streaming=streaming) for type in types]
        self._lanes, self._block, self.strip = lanes, block, self._strips[0]
        self.rings = [Ring(scratch(t, parameter(f"ring{i}_at", I64))) for i, t in enumerate(types)]

    def advance(self, top: Value) -> None:
        """Make `top` the first row of every ring."""
        for image, ring in enumerate(self.rings):
            ring.advance(top, functools.partial(self._stage, image))

    def _stage(self, image: int, layer: Value, row: Value, into: Pointer) -> None:
        end = self.strip.width + parameter("halo_x", I64)
        self._strips[image].stage(row, into, end, layer, image)
        for x in loop(end, end + self._block, self._lanes):  # stale bits could be slow subnormals
            into[x] = constant(0, into.type, self._lanes)


def staging_arguments(
    strips: StripTasks, types: Sequence[Type], block: int, depth: int, start: int
) -> tuple[dict[str, Any], int]:
    """Return the arguments of rings of `depth` rows from a byte of scratch on, and their end."""
    job, narrowest = strips.job, min(types, key=lambda type: type.itemsize)
    layers, pitch = job.window[0], row_pitch(strips.room + job.halo_x + block, narrowest)
    arguments, end = strips.arguments() | ring_arguments(layers, depth, pitch), start
    for image, type in enumerate(types):
        arguments[f"ring{image}_at"] = start = round_up(end, CACHE_LINE)
        end = start + layers * depth * pitch * type.itemsize
    return arguments, end
