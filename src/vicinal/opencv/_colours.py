"""OpenCV's colour conversions, on its scales and in its fixed point."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import (
    F32,
    I32,
    U8,
    U16,
    Type,
    bounds,
    by_channels,
    converted_between,
    pixel_type,
    whole_number,
)
from vicinal.opencv import _constants as codes
from vicinal.opencv._calls import as_image, or_else_opencv, run

_Channels = Sequence[Any]


def _full(dtype: Type) -> int:
    return 1 if dtype == F32 else bounds(dtype)[1]


def _weighed(weights: Sequence[float], channels: _Channels, dtype: Type, bits: int = 14) -> Any:
    """Return a weighted sum. For integers, the weights are first rounded to so many bits."""
    if dtype == F32:
        return sum(map(np.multiply, channels, weights))
    terms = (
        each.astype(I32) * np.int32(round(w * 2**bits))
        for each, w in zip(channels, weights, strict=True)
    )
    return sum(terms, np.int32(1 << bits - 1)) >> bits


def _gray(dtype: Type, *rgb: Any) -> _Channels:
    blue = 0.114 if dtype == F32 else 3735 / 2**15  # so that the weights add up to 1
    return [_weighed([0.299, 0.587, blue], rgb, dtype, 15)]


def _middle(dtype: Type) -> float:
    return 0.5 if dtype == F32 else _full(dtype) // 2 + 1


def _ycrcb(dtype: Type, r: Any, g: Any, b: Any) -> _Channels:
    luma = _weighed([0.299, 0.587, 0.114], (r, g, b), dtype)
    return luma, *(
        _weighed([w], [x - luma], dtype) + _middle(dtype) for w, x in ((0.713, r), (0.564, b))
    )


def _of_ycrcb(dtype: Type, luma: Any, *chroma: Any) -> _Channels:
    chroma = tuple(each - _middle(dtype) for each in chroma)
    return [luma + _weighed(w, chroma, dtype) for w in ((1.403, 0), (-0.714, -0.344), (0, 1.773))]


def _hsv(dtype: Type, *rgb: Any) -> _Channels:
    if dtype == F32:
        hue, *others = converted_between("rgb", "hsv", rgb)
        return hue * 360, *others
    r, g, b = (each.astype(I32) for each in rgb)
    value = np.maximum(np.maximum(r, g), b)
    chroma = value - np.minimum(np.minimum(r, g), b)
    turned = vc.where(
        r == value, g - b, vc.where(g == value, b - r + 2 * chroma, r - g + 4 * chroma)
    )

    def over(top: Any, bottom: Any, scale: int) -> Any:
        """Divide as OpenCV does, by way of a reciprocal with 12 bits."""
        return (
            top * np.rint((scale << 12) / np.maximum(bottom, 1).astype(F32)).astype(I32) + 2048
            >> 12
        )

    hue = over(turned, chroma, 30)
    return vc.where(hue < 0, hue + 180, hue), over(chroma, value, 255), value


def _by_floats(source: str, target: str, scales: dict[Type, Any]) -> Callable[..., _Channels]:
    """Return one of Vicinal's conversions. `scales` has the other space's factors and offsets."""

    def convert(dtype: Type, *channels: Any) -> _Channels:
        own = dict.fromkeys((source, target), scales[dtype]) | {"rgb": [(_full(dtype), 0)] * 3}
        given = [
            (x.astype(F32) - b) * (1 / a) for x, (a, b) in zip(channels, own[source], strict=True)
        ]
        given = [x.clip(0, 1) for x in given] if source == "rgb" else given
        results = converted_between(source, target, given)
        return [x * a + b for x, (a, b) in zip(results, own[target], strict=True)]

    return convert


class _Conversion(NamedTuple):
    """What a code does. An order spells the channels, with "x" for any that is no colour."""

    source: str
    target: str
    function: Callable[..., _Channels] = lambda dtype, *channels: channels
    types: tuple[Type, ...] = U8, U16, F32


_LAB = {U8: [(2.55, 0), (1, 128), (1, 128)], F32: [(1, 0)] * 3}
_HSV = {U8: [(180, 0), (255, 0), (255, 0)], F32: [(360, 0), (1, 0), (1, 0)]}
_CONVERSIONS = {
    code: _Conversion(orders[:3], orders[4:])
    for code, orders in enumerate(
        ("rgb rgba", "rgb rgb", "bgr rgba", "rgb bgr", "bgr rgb", "bgr rgba")
    )
}
for _order in "rgb", "bgr":
    _name = _order.upper()
    for _code, _conversion in {
        f"{_name}2GRAY": _Conversion(_order, "x", _gray),
        f"{_name}A2GRAY": _Conversion(_order, "x", _gray),
        f"GRAY2{_name}": _Conversion("x", _order, lambda dtype, gray: [gray] * 3),
        f"GRAY2{_name}A": _Conversion("x", f"{_order}a", lambda dtype, gray: [gray] * 3),
        f"{_name}2YCrCb": _Conversion(_order, "xxx", _ycrcb),
        f"YCrCb2{_name}": _Conversion("xxx", _order, _of_ycrcb),
        f"{_name}2HSV": _Conversion(_order, "xxx", _hsv, (U8, F32)),
        f"HSV2{_name}": _Conversion("xxx", _order, _by_floats("hsv", "rgb", _HSV), (U8, F32)),
        f"{_name}2Lab": _Conversion(_order, "xxx", _by_floats("rgb", "lab", _LAB), (U8, F32)),
        f"Lab2{_name}": _Conversion("xxx", _order, _by_floats("lab", "rgb", _LAB), (U8, F32)),
    }.items():
        _CONVERSIONS[getattr(codes, f"COLOR_{_code}")] = _conversion


@or_else_opencv
def cvtColor(src: Any, code: int, dst: Any = None, dstCn: int = 0, hint: int = 0) -> Any:
    """Convert between BGR, RGB, either with alpha, grey, YCrCb, HSV and Lab.

    >>> cvtColor(np.uint8([[[0, 0, 255]]]), codes.COLOR_BGR2GRAY)
    array([[76]], dtype=uint8)
    """
    if (conversion := _CONVERSIONS.get(whole_number(code, "code"))) is None:
        raise ValueError(
            f"code {code} is none of the conversions of Vicinal's: install OpenCV for it"
        )
    image, count = as_image(src, "src"), len(conversion.target)
    if dstCn > 0 and dstCn != count:
        raise ValueError(f"dstCn is {dstCn}, but the code gives {count} channels")
    if (dtype := pixel_type(image.dtype, "src")) not in conversion.types:
        raise ValueError(f"this code takes {' or '.join(map(str, conversion.types))}, not {dtype}")
    allowed: Any = {"x": [()], "xxx": [(3,)]}.get(conversion.source, [(3,), (4,)])
    if tuple(image.shape[2:]) not in allowed:
        raise ValueError(
            f"src must have {len(conversion.source)} channels here, not the shape {image.shape}"
        )
    return run(_converted, image, dst, -1, int(code), channels=count)


def _converted(image: LazyImage, dtype: Type, code: int) -> Any:
    source, target, function, _ = _CONVERSIONS[int(code)]

    def convert(*channels: Any) -> _Channels:
        given = channels if "x" in source else [channels[source.index(name)] for name in "rgb"]
        results = function(dtype, *given)
        if "x" in target:
            return results
        opaque = vc.where(channels[0] == 0, *[dtype.type(_full(dtype))] * 2)
        named = dict(zip("rgba", [*results, [*channels[3:], opaque][0]], strict=True))
        return [named[name] for name in target]

    result = by_channels(convert, image[..., None] if image.ndim == 2 else image, dtype)
    return result[..., 0] if target == "x" else result
