"""What each step takes. It follows from the filter's signature, so a new filter is a step too."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

import vicinal
from vicinal._api.catalogue import (
    FEATURES,
    FILTERS,
    OBJECTS,
    RESAMPLINGS,
    THRESHOLDS,
    TONES,
    shared_keywords,
)
from vicinal._api.compat import convert
from vicinal._api.features.call import FeatureKeywords
from vicinal._api.keywords import ImageKeywords
from vicinal._io import path_of
from vicinal._io.axes import symbol_of
from vicinal._io.grids import parse_number, read_grid

Reader: TypeAlias = Callable[[str], Any]

SHAPES: Mapping[str, Callable[..., Any]] = {
    shape.__name__: shape for shape in (vicinal.disk, vicinal.ball, vicinal.diamond, vicinal.line)
}


_METHODS = ", ".join(name.removeprefix("threshold_") for name in THRESHOLDS)
_NOT_OPTIONS = "return_count", "return_indices", "spacing"  # the file gives that


def _per_axis(text: str) -> Any:
    numbers = tuple(map(parse_number, re.split("[xX×]", text)))
    return numbers if len(numbers) > 1 else numbers[0]


class Length(NamedTuple):
    """One number or one for each axis, in a unit of the file's spacing."""

    numbers: Any
    unit: str


def read_lengths(text: str) -> Any:
    if not (match := re.fullmatch(r"(.*[\d.])\s*((?![eExX×]$)[^\W\d_]+)", text)):
        return _per_axis(text)
    return Length(_per_axis(match[1]), symbol_of(match[2]))


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError(f"{text!r} is neither true nor false")
    return text.lower() == "true"


def _grid(text: str) -> NDArray[Any]:
    return read_grid(path_of(text))


def _size_or_grid(text: str) -> Any:
    return _per_axis(text) if re.fullmatch(r"[-+\d.,xX×]+", text) else _grid(text)


def read_lines(text: str) -> NDArray[Any]:
    grid = _grid(text)
    return grid.ravel() if 1 in grid.shape else grid


def _numbers_or_file(text: str) -> Any:
    is_numbers = re.fullmatch(r"[-+\d.]+", text)
    return [*map(parse_number, text.split("+"))] if is_numbers else read_lines(text)


def _two_numbers(text: str) -> Any:
    return [*map(parse_number, re.split(r"(?<![eE])\+", text))]


def _level(text: str) -> Any:
    if not text.isalpha() or text.lower() in ("inf", "infinity", "nan"):
        return parse_number(text)
    if (function := THRESHOLDS.get(f"threshold_{text.lower()}")) is None:
        raise ValueError(f"{text!r} is neither a number nor one of {_METHODS}")
    return function


def _threshold(image: Any, level: Any, **keywords: Any) -> Any:
    with np.errstate(over="ignore"):
        mask = image > (level(image, axes=keywords["axes"]) if callable(level) else level)
    return mask if (dtype := keywords["dtype"]) is None else mask.astype(dtype)


def _filled(image: Any, value: float, **keywords: Any) -> Any:
    return convert(image.filled(value), keywords["dtype"] or image.dtype)


# By a parameter's name, and then by the type of its default. Any other is numbers.
_READERS: Mapping[object, Reader] = {
    "footprint": _size_or_grid,
    **dict.fromkeys(("weights", "heights", "psf", "matrix", "stains"), _grid),
    **dict.fromkeys(("axis", "source", "target"), str.lower),
    **dict.fromkeys(("template", "reference"), vicinal.open),
    **dict.fromkeys(("in_range", "percentiles"), _two_numbers),
    "table": read_lines,
    "level": _level,
    **dict.fromkeys(
        ("limit", "markers", "guide", "other", "coordinates", "displacement"), vicinal.open
    ),
    **dict.fromkeys(("distance", "h", "offset"), read_lengths),
    **dict.fromkeys(("mode", "interpolation", "how"), str),
    "pixel_size": lambda text: text if text == "isotropic" else read_lengths(text),
    **dict.fromkeys(("sigma", "low", "high", "radius", "disk", "ball"), read_lengths),
    **dict.fromkeys(("sigma_spatial", "inner", "outer"), read_lengths),
    **dict.fromkeys(("wanted", "keys", "values"), _numbers_or_file),
    "sigmas": lambda text: [*map(read_lengths, text.split("+"))],
    **dict.fromkeys(("fill", "premultiply"), _truth),
    str: str,
    bool: _truth,
}


def _reader(name: str, default: object = None) -> Reader:
    return _READERS.get(name) or _READERS.get(type(default), _per_axis)


class Grammar(NamedTuple):
    function: Callable[..., Any]
    argument: Reader | None  # of what follows the colon
    options: Mapping[str, Reader]
    required: tuple[str, ...]  # options
    usage: str
    extras: str  # its own options, with their defaults
    may_omit: bool  # its argument, as `resize:scale=2` does
    is_spatial: bool  # the shape of a pixel bears on its result, and not only on its window

    @classmethod
    def of(cls, name: str, function: Callable[..., Any]) -> Grammar:
        _, *own, _ = inspect.signature(function).parameters.values()
        own = [each for each in own if each.name not in _NOT_OPTIONS]
        may_omit = function is vicinal.resize
        needed = [p.name for p in own if p.default is p.empty or (may_omit and p is own[0])]
        options = {p.name: _reader(p.name, p.default) for p in own if p.name not in needed[:1]}
        shared = shared_keywords(function)
        options |= {key: _reader(key) for key in shared if key not in ImageKeywords.__annotations__}
        argument = _reader(needed[0]) if needed else None
        if "footprint" in needed or function in (vicinal.local_std, vicinal.local_variance):
            argument = _size_or_grid
            options |= {name: _reader(name) for name in (*SHAPES, "angle")}
        spelt = [*(n.upper() for n in needed[:1]), *(f"{n}={n.upper()}" for n in needed[1:])]
        defaults = {p.name: p.default for p in own if p.name not in needed}
        return cls(
            function,
            read_lines if function is vicinal.separable else argument,
            options,
            tuple(needed[1:]),
            f"{name}:{','.join(spelt)}".removesuffix(":"),
            "  ".join(
                f"{n}={n.upper() if d is None else str(d).lower()}" for n, d in defaults.items()
            ),
            may_omit,
            "spacing" in inspect.signature(function).parameters
            or shared is FeatureKeywords.__annotations__,
        )


_STEPS: Mapping[str, Callable[..., Any]] = {
    **FILTERS,
    **FEATURES,
    **TONES,
    **RESAMPLINGS,
    "threshold": _threshold,
    "filled": _filled,
    **OBJECTS,
    "split": vicinal.split_objects,
}
GRAMMARS = {name: Grammar.of(name, function) for name, function in _STEPS.items()}
HELP = "\n".join(
    [
        "steps, and their own options:",
        *(f"  {each.usage:<40} {each.extras}".rstrip() for each in GRAMMARS.values()),
        """
SIZE, SIGMA and their like are one number, or one for each axis: 15x3 is rows by columns.
A sigma or a radius may have a unit, as in gaussian:0.5um, if the file knows its pixel size.
FOOTPRINT is a size, a file, disk=7, ball=3, diamond=2 or line=15,angle=45.
WEIGHTS, HEIGHTS, PSF, MATRIX, STAINS and TABLE are a .csv, .txt or .npy file.
AXIS is a letter, such as x. SOURCE and TARGET are rgb, linear, gray, hsv, lab, ycbcr or hed.
threshold gives x > LEVEL, which is written as 0 and 255 to PNG and JPEG. LEVEL is a number,
  or otsu, li, yen or triangle. LIMIT, MARKERS, GUIDE, OTHER, COORDINATES, DISPLACEMENT,
  TEMPLATE and REFERENCE are image files.
resize takes a SHAPE, or else scale=0.5, pixel_size=2um or pixel_size=isotropic.
filled gives each missing pixel a VALUE, for a format that cannot mark them.
SIGMAS are joined by plus signs, as in frangi:1+2+4. So are WANTED, KEYS and VALUES, or a file,
  and the two numbers of IN_RANGE and PERCENTILES.
Distances, and the sigmas of frangi and of the other filters of derivatives, take
  the file's spacing, and are in pixels of its finest axis unless they have a unit.
Options follow after commas, as in box_mean:5,mode=constant,cval=255. Most steps take
  mode=reflect|mirror|nearest|wrap|constant|ignore  cval=0  anchor=0x2
  fill=true, for missing pixels to get a result  premultiply=true, to weigh colours by alpha""",
    ]
)
