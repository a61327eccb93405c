"""OpenCV's images, depths, sizes, anchors and borders, as calls of filters."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal import LazyImage
from vicinal._api.compat import (
    PastLimitError,
    Type,
    adapter_of,
    as_numpy,
    compiled,
    new_in_c_order,
    on_host,
    pixel_type,
    plain_image,
    whole_number,
    whole_numbers,
)
from vicinal.opencv._constants import BORDER_DEFAULT, BORDER_ISOLATED

CENTRE = -1, -1
TYPES_PER_CHANNEL = 32

_DEPTHS = dict(enumerate(map(np.dtype, ("u1", "i1", "u2", "i2", "i4", "f4", "f8", "f2"))))
_MODES = dict(enumerate(("constant", "nearest", "reflect", "wrap", "mirror")))


@functools.cache
def _opencv() -> Any:
    return find_spec("cv2") and importlib.import_module("cv2")


@functools.cache
def errors() -> tuple[type[Exception], type[Exception]]:
    """Return the class that programs catch, which is OpenCV's if that is there, and ours."""
    theirs = [_opencv().error] if _opencv() else []
    own = type("error", (*theirs, ValueError), {"__module__": "vicinal.opencv"})
    return (*theirs, own)[0], own


def or_else_opencv(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that hands what it refuses to OpenCV, and raises `error` if that fails."""

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except (ValueError, TypeError) as refusal:
            cause = refusal.__cause__ or refusal  # one function may call another
        caught, own = errors()
        theirs = getattr(_opencv(), function.__name__, None)
        if theirs and not isinstance(cause, PastLimitError):
            with suppress(caught, TypeError):
                return theirs(*arguments, **keywords)
        raise own(str(cause)) from cause

    return call


def depth(code: Any, name: str) -> Type:
    """A type such as CV_8UC3 counts for its depth."""
    if (number := whole_number(code, name) % TYPES_PER_CHANNEL) not in _DEPTHS:
        raise ValueError(f"{name} must be -1 or a depth such as CV_32F, not {code}")
    return _DEPTHS[number]


def pair(given: Any, name: str) -> tuple[int, int]:
    """Rows and columns, from OpenCV's width and height."""
    if not isinstance(both := whole_numbers(given, name), tuple) or len(both) != 2:
        raise ValueError(f"{name} must be two integers, across and then down, not {given!r}")
    return both[1], both[0]


def anchor_in(shape: tuple[int, ...], anchor: Any) -> tuple[int, ...]:
    given = pair(CENTRE if anchor is None else anchor, "anchor")
    places = tuple(side // 2 if at == -1 else at for at, side in zip(given, shape, strict=True))
    if not all(0 <= at < max(side, 1) for at, side in zip(places, shape, strict=True)):
        raise ValueError(f"anchor {anchor} lies outside a kernel of size {shape[::-1]}")
    return places


def matrix(given: Any, name: str) -> NDArray[Any]:
    """OpenCV reads a tuple as a column, and an array of one axis as a row."""
    cells = as_numpy(given, name)
    if cells.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two axes, not the shape {cells.shape}")
    return cells[:, None] if isinstance(given, tuple) and cells.ndim == 1 else np.atleast_2d(cells)


def keywords_for(border: Any, anchor: tuple[int, ...] | None = None) -> dict[str, Any]:
    """The shared keywords of a filter along rows and columns."""
    code = whole_number(BORDER_DEFAULT if border is None else border, "borderType")
    if (mode := _MODES.get(code & ~BORDER_ISOLATED)) is None:
        raise ValueError(f"borderType must be a border such as BORDER_REFLECT, not {border}")
    return {"axes": (0, 1), "mode": mode, "anchor": anchor}


def as_image(array: Any, name: str) -> Any:
    image = plain_image(array, name)
    if not 1 <= len(image.shape) <= 3:
        raise ValueError(f"{name} must have rows, columns and at most channels, not {image.shape}")
    return (
        image[None]
        if len(image.shape) == 1
        else image[..., 0]
        if image.shape[2:] == (1,)
        else image
    )


@compiled
def _compiled(
    image: LazyImage, dtype: Type, build: Callable[..., Any], own: tuple[Any, ...], *arrays: Any
) -> Any:
    return build(image, dtype, *own, *arrays)


def run(
    build: Callable[..., Any],
    src: Any,
    dst: Any,
    ddepth: Any,
    *arguments: Any,
    natural: Callable[[Type], Type] = lambda type: type,
    sides: Callable[[int, int], tuple[int, int]] = lambda *own: own,
    arrays: Sequence[Any] = (),
    channels: int | None = None,
) -> Any:
    """Call `build` with a lazy image, the result's type, the arguments and any further arrays.

    `sides` gives the result's rows and columns from the image's, and `channels` their
    number if that changes. As in OpenCV, a `dst` of another shape or type is left alone, and so is
    a number in its place.
    """
    image = as_image(src, "src")
    source = pixel_type(image.dtype, "src")
    dtype = natural(source) if ddepth == -1 else depth(ddepth, "ddepth")
    own = tuple(map(on_host, arguments))
    rest = image.shape[2:] if channels is None else (channels,) * (channels > 1)
    shape = (*sides(*image.shape[:2]), *rest)
    if getattr(dst, "shape", None) and len(dst.shape) <= 3:
        out = as_image(dst, "dst")
        if (adapter_of(out), out.shape, pixel_type(out.dtype, "dst")) == (
            adapter_of(image),
            shape,
            dtype,
        ):
            _compiled(image, dtype, build, own, *arrays, out=out)
            return dst
    like = image[..., 0] if channels == 1 and image.shape[2:] else image
    return _compiled(image, dtype, build, own, *arrays, out=new_in_c_order(like, dtype, shape))
