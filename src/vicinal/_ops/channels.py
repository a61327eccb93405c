"""Functions of all the channels of a pixel, such as a change of colour space."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from numpy.typing import NDArray

from vicinal._compiler.ir import F32
from vicinal._ir.regions import whole
from vicinal._kernels.channels import MOST_CHANNELS, AcrossChannels
from vicinal._kernels.formula.steps import Formula
from vicinal._kernels.numbers import is_float
from vicinal._kernels.pointwise.validity import Pixel
from vicinal._ops.elementwise import filled
from vicinal._ops.formulas import Read, written
from vicinal._ops.global_op import over_images
from vicinal._ops.graph import Exactly, Expr, Program, leaf_like
from vicinal._ops.indexing import Joining, cropped

# From the channels and some numbers to new channels, by arithmetic on single pixels.
OfChannels: TypeAlias = Callable[[Sequence[Expr], Sequence[Expr]], Sequence[Expr]]


def channels_of(image: Expr, axis: int) -> list[Expr]:
    """Return each channel, with a length of 1 along their axis."""
    box = whole(image.shape)
    return [cropped(image, (*box[:axis], range(i, i + 1), *box[axis + 1 :])) for i in box[axis]]


def across_channels(
    function: OfChannels, image: Expr, axis: int, numbers: NDArray[Any] | None = None
) -> Expr:
    """Return the channels that a function makes of an image's. Other numbers need no new kernel."""
    channels = channels_of(image, axis)
    singles: Any = [] if numbers is None else numbers.reshape(-1, *[1] * len(image.shape))
    given = [*channels, *(filled(channels[0], each) for each in singles)]
    leaves = [*map(leaf_like, given)]
    results = Program((*function(leaves[: len(channels)], leaves[len(channels) :]),))
    planar = Joining(results.outputs[0].dtype, axis)(
        *results.replaced(dict(zip(leaves, given, strict=True)))
    )
    if axis < len(image.shape) - 1 or max(len(channels), len(results.outputs)) > MOST_CHANNELS:
        return planar
    # One kernel does what would else be a copy of each channel, a pass, and a copy back.
    kinds = (F32, 0) if numbers is None else (numbers.dtype, numbers.size)
    formulas = tuple(_formula(each, leaves) for each in results.outputs)
    algorithm = AcrossChannels(planar.dtype, image.dtype, len(channels), kinds, formulas)
    fused = over_images(algorithm, (axis,), image, parameters=[] if numbers is None else [numbers])
    return Exactly(planar.dtype)(fused, planar) if is_float(image.dtype) else fused


def _formula(result: Expr, leaves: Sequence[Expr]) -> tuple[Formula, tuple[int, ...]]:
    def unexpected(leaf: Expr) -> Pixel:
        raise AssertionError("a function of channels reads no other image")

    formula, reads, *_ = written(
        result, {leaf: Read(i, (0,)) for i, leaf in enumerate(leaves)}, unexpected
    )
    return formula, (*reads,)
