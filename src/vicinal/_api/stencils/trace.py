"""Runs a stencil's function with stand-ins for its arguments."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vicinal._api.keywords import ascending
from vicinal._api.lazy import LazyImage
from vicinal._api.numbers import derived
from vicinal._api.operators import TruthError
from vicinal._api.stencils.numbers import Tape, span_around
from vicinal._api.stencils.pixels import ImageStandIn, WindowCells
from vicinal._api.stencils.results import Result
from vicinal._ir.graph import in_order
from vicinal._ops.formulas import Read
from vicinal._ops.graph import Expr
from vicinal._runtime.cache import Entry
from vicinal._runtime.signatures import freeze

_LIBRARIES = [Path(__file__).parents[2], Path(np.__path__[0])]


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool)


def kind_of(value: Any) -> Any:
    """Return all that a trace depends on in an argument."""
    if isinstance(value, LazyImage):
        return LazyImage, value.dtype, not value.shape, value._expr.span
    if value.__class__ is int:
        return derived(span_around, value)
    return value.__class__ if is_number(value) else (freeze(value),)


class StencilTrace(Entry):
    """What a function did with arguments of some kinds."""

    def __init__(
        self, function: Callable[..., Any], name: str, given: Sequence[Any], names: Sequence[str]
    ) -> None:
        self.tape, first = Tape(), len(given) - len(names)
        stand_ins = [self._stand_in(*each) for each in enumerate(given)]
        try:
            returned = function(
                *stand_ins[:first], **dict(zip(names, stand_ins[first:], strict=True))
            )
        except (TypeError, ValueError, AttributeError, OverflowError) as error:
            raise _located(error) from error
        self.is_tuple = isinstance(returned, tuple | list)
        pixels = returned if self.is_tuple else [returned]
        if not pixels or not all(
            isinstance(each, WindowCells) and not each.shape for each in pixels
        ):
            raise TypeError(
                f"{name} must return a pixel or a tuple of pixels: reduce a window with sum"
            )
        self._outputs: list[Expr] = [each.cells.item() for each in pixels]
        exprs = in_order(self._outputs)
        counts = {len(e.image.offsets) for e in exprs if isinstance(e.image, Read)} - {0}
        if len(counts) != 1:
            raise ValueError(
                f"{name} must index its images, and always by the same number of offsets"
            )
        (self.ndim,), self.size = counts, 512 * len(exprs)
        self._results = dict[tuple[int, ...], list[Result]]()

    def _stand_in(self, index: int, value: Any) -> Any:
        if isinstance(value, LazyImage):
            image = ImageStandIn(self.tape, index, value.dtype, value._expr.span)
            return image if value.shape else image[()]
        return self.tape.argument(value) if is_number(value) else value

    def results(self, axes: Sequence[int]) -> list[Result]:
        if (order := tuple(ascending(axes))) not in self._results:
            self._results[order] = [Result.of(output, order) for output in self._outputs]
        return self._results[order]


def _located(error: Exception) -> Exception:
    """An error in a stencil's function, with the line of the user's own that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not any(map(Path(f.filename).is_relative_to, _LIBRARIES))]
    frame = (own or frames)[-1]
    message = f"{error} (in {frame.name}, line {frame.lineno} of {frame.filename}: {frame.line})"
    if isinstance(error, TruthError):
        return TruthError(message)
    return (ValueError if isinstance(error, ValueError | OverflowError) else TypeError)(message)
