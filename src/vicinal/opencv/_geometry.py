"""OpenCV's resizes, warps and pyramids. Its sizes and positions go across, and then down."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import (
    AREA,
    F32,
    Interpolant,
    Type,
    convert,
    float_accumulator,
    is_float,
    on_host,
    real_number,
    regrid,
    whole_number,
)
from vicinal.opencv._calls import as_image, keywords_for, matrix, or_else_opencv, pair, run
from vicinal.opencv._constants import (
    BORDER_CONSTANT,
    BORDER_DEFAULT,
    BORDER_TRANSPARENT,
    INTER_AREA,
    INTER_CUBIC,
    INTER_LANCZOS4,
    INTER_LINEAR,
    INTER_LINEAR_EXACT,
    INTER_MAX,
    INTER_NEAREST,
    INTER_NEAREST_EXACT,
    WARP_INVERSE_MAP,
    WARP_RELATIVE_MAP,
)

_INTERPOLANTS = {
    **dict.fromkeys((INTER_NEAREST, INTER_NEAREST_EXACT), Interpolant("b-spline", 1)),
    **dict.fromkeys((INTER_LINEAR, INTER_LINEAR_EXACT, INTER_AREA), Interpolant("b-spline", 2)),
    INTER_CUBIC: Interpolant("keys", 4, -0.75),
    INTER_LANCZOS4: Interpolant("lanczos", 8),
}
_BINOMIAL = np.array([1, 4, 6, 4, 1]) / 16
_STEPS = 32  # of a pixel, in a map of fixed point


def _method(flags: Any) -> int:
    if (code := whole_number(flags, "the interpolation") & INTER_MAX) not in _INTERPOLANTS:
        raise ValueError(f"the interpolation must be one such as INTER_LINEAR, not {flags}")
    return code


def _size(given: Any, name: str) -> tuple[int, int] | None:
    """Return rows and columns, or None for a size that asks for the default."""
    sides = (0, 0) if given is None or not len(given) else pair(given, name)
    return sides if min(sides) > 0 else None


@or_else_opencv
def resize(
    src: Any,
    dsize: Any,
    dst: Any = None,
    fx: float = 0,
    fy: float = 0,
    interpolation: int = INTER_LINEAR,
) -> Any:
    """Resize to `dsize`, or else by `fx` and `fy`. Only `INTER_AREA` antialiases.

    >>> resize(np.uint8([[0, 40]]), (4, 1))
    array([[ 0, 10, 30, 40]], dtype=uint8)
    """
    old, method = as_image(src, "src").shape[:2], _method(interpolation)
    if sides := _size(dsize, "dsize"):
        scales = [new / length for new, length in zip(sides, old, strict=True) if length]
    else:
        scales = [real_number(fy, "fy"), real_number(fx, "fx")]
        sides = round(old[0] * scales[0]), round(old[1] * scales[1])
    if min(*sides, *old) <= 0:
        raise ValueError("src and the result must have pixels: give dsize, or fx and fy above 0")
    runs = tuple(
        (-0.5 if method == INTER_NEAREST else 0.5 / scale - 0.5, 1 / scale, length)
        for scale, length in zip(scales, sides, strict=True)
    )
    return run(_resized, src, dst, -1, runs, method, sides=lambda *_: sides)


def _resized(image: LazyImage, dtype: Type, runs: Any, method: int) -> Any:
    return regrid(image, runs, AREA if method == INTER_AREA else _INTERPOLANTS[method], axes=(0, 1))


def _moved(
    move: Callable[..., Any], image: LazyImage, method: int, border: Any, value: Any, *old: Any
) -> Any:
    """Call a move under a border. A transparent one shows the `old` pixels of the destination."""
    own = {"axes": (1, 0), "interpolation": _INTERPOLANTS[method]}
    if border == BORDER_TRANSPARENT:
        inside = move(image, **own | {"interpolation": "nearest"}, mode="ignore").valid
        moved = move(image, **own, mode="nearest")
        return vc.where(inside, moved, old[0] if old else image.dtype.type(0))
    channels = image.shape[2] if image.ndim == 3 else 1
    values = np.resize(np.append(np.ravel(value), [0.0] * 4)[:4], channels)
    if not is_float(image.dtype):
        values = np.rint(values).clip(np.iinfo(image.dtype).min, np.iinfo(image.dtype).max)
    if border != BORDER_CONSTANT or len({*map(repr, values)}) == 1:
        return move(image, **own, mode=keywords_for(border)["mode"], cval=values[0])
    planes = [move(image[..., i], **own, cval=each) for i, each in enumerate(values)]
    return vc.stack(planes, -1)


def _under(dst: Any, border: Any, shape: tuple[int, ...]) -> list[Any]:
    """Return the destination, if a transparent border is to show it."""
    old = [as_image(dst, "dst")] if border == BORDER_TRANSPARENT and dst is not None else []
    return [each for each in old if each.shape[:2] == shape]


def _warp(src: Any, cells: Any, dsize: Any, dst: Any, flags: Any, border: Any, value: Any) -> Any:
    sides, method = _size(dsize, "dsize") or as_image(src, "src").shape[:2], _method(flags)
    if not flags & WARP_INVERSE_MAP:
        square = np.linalg.inv(np.vstack([cells, [0, 0, 1]])[:3])
        cells = square[: len(cells)]
    own = cells.tolist(), sides[::-1], method, border, value
    return run(
        _warped, src, dst, -1, *own, sides=lambda *_: sides, arrays=_under(dst, border, sides)
    )


def _warped(image: LazyImage, dtype: Type, rows: Any, shape: Any, *border: Any) -> Any:
    return _moved(lambda x, **own: vc.affine(x, rows, shape, **own), image, *border)


def _cells(given: Any, rows: int) -> Any:
    if (cells := matrix(on_host(given), "M")).shape != (rows, 3):
        raise ValueError(f"M must be {rows} × 3, but has the shape {cells.shape}")
    return cells.astype(float)


@or_else_opencv
def warpAffine(
    src: Any,
    M: Any,
    dsize: Any,
    dst: Any = None,
    flags: int = INTER_LINEAR,
    borderMode: int = BORDER_CONSTANT,
    borderValue: Any = 0,
    hint: int = 0,
) -> Any:
    """Move an image by a matrix of 2 × 3, which takes the input's positions to the output's.

    >>> warpAffine(np.uint8([[1, 2, 3]]), np.float32([[1, 0, 1], [0, 1, 0]]), (3, 1))
    array([[0, 1, 2]], dtype=uint8)
    """
    return _warp(src, _cells(M, 2), dsize, dst, flags, borderMode, borderValue)


@or_else_opencv
def warpPerspective(
    src: Any,
    M: Any,
    dsize: Any,
    dst: Any = None,
    flags: int = INTER_LINEAR,
    borderMode: int = BORDER_CONSTANT,
    borderValue: Any = 0,
    hint: int = 0,
) -> Any:
    """Move an image by a matrix of 3 × 3, which takes the input's positions to the output's.

    >>> warpPerspective(np.uint8([[0, 8]]), np.diag([1, 1, 0.5]), (3, 1))
    array([[0, 4, 8]], dtype=uint8)
    """
    return _warp(src, _cells(M, 3), dsize, dst, flags, borderMode, borderValue)


@or_else_opencv
def remap(
    src: Any,
    map1: Any,
    map2: Any,
    interpolation: int,
    dst: Any = None,
    borderMode: int = BORDER_CONSTANT,
    borderValue: Any = 0,
    hint: int = 0,
) -> Any:
    """Sample an image at a map of x and one of y, at one map of both, or at maps of fixed point.

    >>> remap(np.uint8([[0, 8]]), np.float32([[0.25]]), np.float32([[0]]), INTER_LINEAR)
    array([[2]], dtype=uint8)
    """
    maps = [
        as_image(each, "a map") for each in (map1, map2) if each is not None and 0 not in each.shape
    ]
    sides = tuple(maps[0].shape[:2])
    if (
        maps[0].shape[2:] not in ((2,), ())
        or len(maps) + len(maps[0].shape) < 4
        or maps[-1].shape[:2] != sides
    ):
        raise ValueError("map1 must hold x and y, or map2 must hold y for each x of map1")
    own = (
        len(maps),
        bool(interpolation & WARP_RELATIVE_MAP),
        _method(interpolation),
        borderMode,
        borderValue,
    )
    arrays = [*maps, *_under(dst, borderMode, sides)]
    return run(_remapped, src, dst, -1, *own, sides=lambda *_: sides, arrays=arrays)


def _remapped(
    image: LazyImage,
    dtype: Type,
    count: int,
    is_relative: bool,
    method: int,
    border: Any,
    value: Any,
    *arrays: Any,
) -> Any:
    x, y = (arrays[0][..., 0], arrays[0][..., 1]) if arrays[0].ndim == 3 else arrays[:2]
    if arrays[0].ndim == 3 and count == 2:
        x, y = (
            a.astype(F32) + (b % _STEPS).astype(F32) / _STEPS
            for a, b in ((x, arrays[1]), (y, arrays[1] // _STEPS))
        )
    if is_relative:
        rows, columns = np.indices(x.shape, F32, sparse=True)
        x, y = x + columns, y + rows
    if _INTERPOLANTS[method].side == 1:  # ties go to the even pixel
        x, y = (np.rint(each.astype(F32)) for each in (x, y))
    return _moved(
        lambda z, **own: vc.sample(z, [x.T, y.T], **own),
        image,
        method,
        border,
        value,
        *arrays[count:],
    )


def _in_type(sums: LazyImage, dtype: Type) -> Any:
    """Return weighted means in the image's type. OpenCV's pyramids round a half upwards."""
    return convert(sums if is_float(dtype) else np.floor(sums + 0.5), dtype)


@or_else_opencv
def pyrDown(
    src: Any, dst: Any = None, dstsize: Any = None, borderType: int = BORDER_DEFAULT
) -> Any:
    """Blur by the binomial of five taps, and keep every second row and column.

    >>> pyrDown(np.uint8([[16, 0, 0, 32]]))
    array([[6, 9]], dtype=uint8)
    """
    old = as_image(src, "src").shape[:2]
    sides = _size(dstsize, "dstsize") or ((old[0] + 1) // 2, (old[1] + 1) // 2)
    if max(abs(2 * new - length) for new, length in zip(sides, old, strict=True)) > 2:
        raise ValueError(f"dstsize must be about half the size of src, not {dstsize}")
    mode = keywords_for(borderType)["mode"]
    return run(_halved, src, dst, -1, sides, mode, sides=lambda *_: sides)


def _halved(image: LazyImage, dtype: Type, sides: tuple[int, int], mode: Any) -> Any:
    if any(2 * new - 1 > old for new, old in zip(sides, image.shape, strict=False)):
        image = vc.affine(image, np.eye(2, 3), [2 * n + 1 for n in sides], axes=(0, 1), mode=mode)
    cell = float_accumulator(dtype, dtype)
    soft = vc.separable(image, [_BINOMIAL] * 2, axes=(0, 1), mode=mode, dtype=cell)
    return _in_type(soft, dtype)[: 2 * sides[0] : 2, : 2 * sides[1] : 2]


@or_else_opencv
def pyrUp(src: Any, dst: Any = None, dstsize: Any = None, borderType: int = BORDER_DEFAULT) -> Any:
    """Double the rows and columns, and blur by the binomial of five taps.

    >>> pyrUp(np.uint8([[0, 16]]))[0]
    array([ 4,  8, 14, 16], dtype=uint8)
    """
    old = as_image(src, "src").shape[:2]
    sides = _size(dstsize, "dstsize") or (2 * old[0], 2 * old[1])
    if any(abs(new - 2 * length) != new % 2 for new, length in zip(sides, old, strict=True)):
        raise ValueError(f"dstsize must be about twice the size of src, not {dstsize}")
    return run(_doubled, src, dst, -1, sides, sides=lambda *_: sides)


def _doubled(image: LazyImage, dtype: Type, sides: tuple[int, int]) -> Any:
    """Sample a quadratic B-spline, which mirrors at the first edge and repeats at the last."""
    longer = [length + 1 for length in image.shape[:2]]
    wide = vc.affine(image, [[1, 0, -1], [0, 1, -1]], longer, axes=(0, 1), mode="mirror")
    runs, cell = tuple((1, 0.5, 2 * n - 2) for n in longer), float_accumulator(dtype, dtype)
    doubled = _in_type(
        regrid(wide, runs, Interpolant("b-spline", 3), axes=(0, 1), dtype=cell), dtype
    )
    if doubled.shape[:2] == sides:
        return doubled
    return vc.affine(doubled, np.eye(2, 3), sides, axes=(0, 1), mode="mirror")
