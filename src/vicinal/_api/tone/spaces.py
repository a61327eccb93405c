"""The colour spaces, each by its way to a simpler one and back, with scikit-image's constants."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vicinal._api.chains import remade
from vicinal._api.choosing import where
from vicinal._api.meaning.sources import Meant
from vicinal._kernels.pointwise.elementary import Root
from vicinal._ops.elementwise import mapped

Channels: TypeAlias = Sequence[Any]  # lazy images of floats
Conversion: TypeAlias = Callable[..., Channels]

_LUMA = [[0.2125, 0.7154, 0.0721]]
_XYZ = np.divide(  # of linear sRGB, over the white of D65
    [
        [0.412453, 0.357580, 0.180423],
        [0.212671, 0.715160, 0.072169],
        [0.019334, 0.119193, 0.950227],
    ],
    [[0.95047], [1.0], [1.08883]],
)
_YCBCR = [[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]  # BT.601
_YCBCR_OF_BLACK = 16, 128, 128
_HED = [[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]]  # Ruifrok and Johnston 2001
_DARKEST = 1e-6  # of the light that a stain lets through


def mixed(matrix: Any, channels: Channels) -> Channels:
    """Return a weighted sum of the channels for each row of a matrix."""
    rows = matrix.tolist() if isinstance(matrix, np.ndarray) else matrix
    return [functools.reduce(np.add, map(np.multiply, channels, row)) for row in rows]


def _root(x: Any, n: int) -> Any:
    return remade(x, Meant(mapped(Root(n, x.dtype), x._expr), None))


def _each(function: Callable[[Any], Any]) -> Conversion:
    return lambda *channels: [*map(function, channels)]


@_each
def _linear_of_rgb(x: Any) -> Any:
    square = np.square(x * (1 / 1.055) + 0.055 / 1.055)
    return where(x > 0.04045, square * _root(square, 5), x * (1 / 12.92))


@_each
def _rgb_of_linear(x: Any) -> Any:
    third = _root(x, 3)  # and 1/2.4 is 1/3 + 1/12
    return where(x > 0.0031308, 1.055 * (third * np.sqrt(np.sqrt(third))) - 0.055, 12.92 * x)


def _lab_of_linear(*rgb: Any) -> Channels:
    # The constant term of the straight part is left out, as it would cost a dark L its digits.
    x, y, z = (where(t > 0.008856, _root(t, 3) - 16 / 116, 7.787 * t) for t in mixed(_XYZ, rgb))
    return 116 * y, 500 * (x - y), 200 * (y - z)


def _linear_of_lab(lightness: Any, a: Any, b: Any) -> Channels:
    y = (lightness + 16) * (1 / 116)
    roots = y + a * (1 / 500), y, y - b * (1 / 200)
    xyz = [where(t > 0.2068966, t * t * t, (t - 16 / 116) * (1 / 7.787)) for t in roots]
    return [each.clip(0, 1) for each in mixed(np.linalg.inv(_XYZ), xyz)]


def possible_lab(lightness: Any, a: Any, b: Any) -> Channels:
    """Return a colour that is no yellower than any light can be, as scikit-image takes it."""
    return lightness, a, np.minimum(b, (lightness + 16) * (200 / 116))


def _hsv_of_rgb(r: Any, g: Any, b: Any) -> Channels:
    value = np.maximum(np.maximum(r, g), b)
    chroma = value - np.minimum(np.minimum(r, g), b)
    turned = where(b == value, r - g + 4 * chroma, where(g == value, b - r + 2 * chroma, g - b))
    hue, saturation = (where(chroma == 0, 0, x) for x in (turned / (6 * chroma), chroma / value))
    return where(hue < 0, hue + 1, hue), saturation, value


def _rgb_of_hsv(hue: Any, saturation: Any, value: Any) -> Channels:
    def channel(start: int) -> Any:
        sixths = 6 * ((turns := hue + start / 6) - np.floor(turns))
        return value - value * saturation * np.minimum(sixths, 4 - sixths).clip(0, 1)

    return [*map(channel, (5, 3, 1))]


def _ycbcr_of_rgb(*rgb: Any) -> Channels:
    return [*map(np.add, mixed(_YCBCR, rgb), _YCBCR_OF_BLACK)]


def _rgb_of_ycbcr(*ycbcr: Any) -> Channels:
    return mixed(np.linalg.inv(_YCBCR), [*map(np.subtract, ycbcr, _YCBCR_OF_BLACK)])


def unmixing(stains: Any) -> Any:
    """Return the matrix that takes the logarithms of red, green and blue to amounts of stains."""
    return np.linalg.pinv(stains).T / math.log(_DARKEST)


def amounts(matrix: Any, *rgb: Any) -> Channels:
    """Return the amount of each stain, from the matrix of `unmixing`."""
    logarithms = [np.log(np.maximum(each, _DARKEST)) for each in rgb]
    return [np.maximum(each, 0) for each in mixed(matrix, logarithms)]


def _rgb_of_hed(*hed: Any) -> Channels:
    return [np.exp(x).clip(0, 1) for x in mixed(np.transpose(_HED) * math.log(_DARKEST), hed)]


class ColourSpace(NamedTuple):
    """A colour space. All but RGB have a parent, by way of which they convert."""

    channels: tuple[str, ...]
    parent: str = ""
    from_parent: Conversion = lambda *channels: channels
    to_parent: Conversion = lambda *channels: channels
    is_unit: bool = True  # it runs from 0 to 1, so that integers span their type


_RGB = "red", "green", "blue"
SPACES = {
    "rgb": ColourSpace(_RGB),
    "linear": ColourSpace(_RGB, "rgb", _linear_of_rgb, _rgb_of_linear),
    "gray": ColourSpace(("gray",), "rgb", lambda *rgb: mixed(_LUMA, rgb), lambda gray: [gray] * 3),
    "hsv": ColourSpace(("hue", "saturation", "value"), "rgb", _hsv_of_rgb, _rgb_of_hsv),
    "lab": ColourSpace(("L", "a", "b"), "linear", _lab_of_linear, _linear_of_lab, is_unit=False),
    "ycbcr": ColourSpace(("Y", "Cb", "Cr"), "rgb", _ycbcr_of_rgb, _rgb_of_ycbcr, is_unit=False),
    "hed": ColourSpace(
        ("haematoxylin", "eosin", "DAB"),
        "rgb",
        lambda *rgb: amounts(unmixing(_HED), *rgb),
        _rgb_of_hed,
    ),
}


def _ancestry(name: str) -> list[str]:
    return [name, *_ancestry(SPACES[name].parent)] if name else []


def converted_between(source: str, target: str, channels: Channels) -> Channels:
    """Return the channels of one space in another, by way of the nearest that both come from."""
    up, down = _ancestry(source), _ancestry(target)
    for name in (name for name in up if name not in down):
        channels = SPACES[name].to_parent(*channels)
    for name in (name for name in reversed(down) if name not in up):
        channels = SPACES[name].from_parent(*channels)
    return channels
