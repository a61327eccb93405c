"""The steps of a command line, such as `opening:disk=7,mode=nearest`: parsed, never evaluated."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._files.grids import parse_number, read_grid
from vicinal._filters import (
    boxes,
    derivatives,
    footprints,
    integrals,
    linear,
    morphology,
    ranks,
    relief,
    smoothing,
    spread,
)
from vicinal._lazy.image import MOST_STEPS, LazyImage

HELP = """\
steps:
  gaussian:SIGMA                     also order=1x0 and truncate=4
  unsharp:SIGMA,amount=1.5
  difference_of_gaussians:SIGMA,high=SIGMA
  sobel:x  scharr:y  laplacian
  correlate:FILE  convolve:FILE      weights from a .csv, .txt or .npy file
  separable:FILE                     a row of weights for each axis, or one for all
  box_mean:SIZE   box_sum:SIZE       box_mean also takes rounding=trunc
  local_variance:SIZE  local_std:SIZE
  sauvola:SIZE                       the threshold at each pixel; also k=0.2 and r=128
  integral                           also pad=true
  median:SHAPE  percentile:SHAPE,q=90  rank:SHAPE,rank=2
  erode:SHAPE     dilate:SHAPE       also heights=FILE; these seven take iterations=2
  opening:SHAPE   closing:SHAPE
  white_tophat:SHAPE  black_tophat:SHAPE  morphological_gradient:SHAPE
  rolling_ball:RADIUS                the background
  threshold:LEVEL                    x > LEVEL; written as 0 and 255 to PNG and JPEG

SIZE, SIGMA and RADIUS are one number, or one for each axis: 15x3 is rows by columns.
SHAPE is a SIZE, a FILE, disk=7, ball=3, diamond=2 or line=15,angle=45.
Options follow after commas, as in box_mean:5,mode=constant,cval=255:
  mode=reflect|mirror|nearest|wrap|constant|ignore  cval=0  anchor=0x2
"""


def _per_axis(text: str) -> Any:
    numbers = tuple(map(parse_number, re.split("[xX×]", text)))
    return numbers if len(numbers) > 1 else numbers[0]


def _truth(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise ValueError(f"{text!r} is neither true nor false")
    return text.lower() == "true"


def _grid(text: str) -> NDArray[Any]:
    return read_grid(Path(text).expanduser())


def _size_or_grid(text: str) -> Any:
    return _per_axis(text) if re.fullmatch(r"[-+\d.,xX×]+", text) else _grid(text)


def _lines(text: str) -> NDArray[Any]:
    grid = _grid(text)
    return grid.ravel() if 1 in grid.shape else grid


def _threshold(image: LazyImage, level: float, *, dtype: Type | None, **_: Any) -> Any:
    with np.errstate(over="ignore"):
        mask = image > level
    return mask if dtype is None else mask.astype(dtype)


_SHAPES: Mapping[str, Callable[..., NDArray[np.bool_]]] = {
    "disk": footprints.disk,
    "ball": footprints.ball,
    "diamond": footprints.diamond,
    "line": footprints.line,
}
_Options: TypeAlias = Mapping[str, Callable[[str], Any]]
_BORDER: _Options = {"mode": str, "cval": parse_number}
_WINDOW: _Options = {**_BORDER, "anchor": _per_axis}
_BLUR: _Options = {**_BORDER, "truncate": parse_number}
_FOOTPRINT: _Options = {**_WINDOW, "angle": parse_number, **dict.fromkeys(_SHAPES, _per_axis)}
_MORPHOLOGY: _Options = {**_FOOTPRINT, "iterations": parse_number}


class _Grammar(NamedTuple):
    function: Callable[..., LazyImage]
    argument: Callable[[str], Any] | None
    example: str  # with every option that is required, after a comma
    options: _Options


def _steps(
    functions: Sequence[Callable[..., Any]],
    argument: Callable[[str], Any] | None,
    example: str,
    options: _Options,
    **own: Callable[[str], Any],
) -> dict[str, _Grammar]:
    return {
        function.__name__.lstrip("_"): _Grammar(function, argument, example, {**options, **own})
        for function in functions
    }


_COMPOUNDS = [
    morphology.opening,
    morphology.closing,
    morphology.white_tophat,
    morphology.black_tophat,
    morphology.morphological_gradient,
]
_GRAMMARS = {
    **_steps([smoothing.gaussian], _per_axis, "2", _BLUR, order=_per_axis),
    **_steps([smoothing.unsharp], _per_axis, "2,amount=1.5", _BLUR, amount=parse_number),
    **_steps([smoothing.difference_of_gaussians], _per_axis, "1,high=3", _BLUR, high=_per_axis),
    **_steps([derivatives.sobel, derivatives.scharr], str.lower, "x", _BORDER),
    **_steps([derivatives.laplacian], None, "", _BORDER),
    **_steps([linear.correlate, linear.convolve], _grid, "kernel.csv", _WINDOW),
    **_steps([linear.separable], _lines, "kernel.csv", _WINDOW),
    **_steps([boxes.box_mean], _per_axis, "15x3", _WINDOW, rounding=str),
    **_steps([boxes.box_sum, spread.local_variance, spread.local_std], _per_axis, "15x3", _WINDOW),
    **_steps([spread.sauvola], _per_axis, "25", _WINDOW, k=parse_number, r=parse_number),
    **_steps([integrals.integral], None, "", {}, pad=_truth),
    **_steps([ranks.median], _size_or_grid, "3", _FOOTPRINT),
    **_steps([ranks.percentile], _size_or_grid, "5,q=90", _FOOTPRINT, q=parse_number),
    **_steps([ranks.rank], _size_or_grid, "5,rank=2", _FOOTPRINT, rank=parse_number),
    **_steps(
        [morphology.erode, morphology.dilate], _size_or_grid, "disk=7", _MORPHOLOGY, heights=_grid
    ),
    **_steps(_COMPOUNDS, _size_or_grid, "disk=7", _MORPHOLOGY),
    **_steps([relief.rolling_ball], _per_axis, "50", _BORDER),
    **_steps([_threshold], parse_number, "40", {}),
}


@dataclass(frozen=True, eq=False)
class Step:
    text: str
    grammar: _Grammar
    arguments: Sequence[Any]
    options: Mapping[str, Any]

    def apply(self, image: LazyImage, axes: Mapping[str, int], dtype: Type | None) -> LazyImage:
        """`axes` has the index of each letter that --axes names."""
        keywords = {**self.options, "axes": (*axes.values(),), "dtype": dtype}
        try:
            arguments = [self._fitted(argument, axes) for argument in self.arguments]
            return self.grammar.function(image, *arguments, **keywords)
        except (ValueError, TypeError) as error:
            raise ValueError(f"step {self.text}: {error}") from error

    def _fitted(self, argument: Any, axes: Mapping[str, int]) -> Any:
        if isinstance(argument, str):
            if argument not in axes:
                raise ValueError(f"its axis must be one that --axes names: {', '.join(axes)}")
            return axes[argument]
        count = len(argument) if isinstance(argument, tuple) else np.ndim(argument)
        if self.grammar.argument is _lines:
            count = len(argument) if count == 2 else 0
        if count not in (0, len(axes)):
            raise ValueError(f"its window has {count} axes, but --axes names {len(axes)}")
        return argument


def parse(texts: Sequence[str]) -> list[Step]:
    if len(texts) > MOST_STEPS:
        raise ValueError(f"a chain may have {MOST_STEPS:,} steps, not {len(texts):,}")
    chain = []
    for text in texts:
        try:
            chain.append(_step(text))
        except (ValueError, TypeError) as error:
            raise ValueError(f"step {text}: {error}") from error
    return chain


def _step(text: str) -> Step:
    name, _, rest = text.partition(":")
    if name not in _GRAMMARS:
        raise ValueError(f"there is no filter {name!r}; choose from {', '.join(_GRAMMARS)}")
    grammar, arguments, options = _GRAMMARS[name], [], dict[str, Any]()
    # Only a comma before `name=` separates, so that a file's name can hold one.
    for part in re.split(r",\s*(?=[a-z_]+=)", rest) if rest else ():
        option = re.fullmatch(r"([a-z_]+)=(.*)", part)
        if option is None and grammar.argument:
            arguments.append(grammar.argument(part))
        elif option is None or option[1] not in grammar.options:
            known = ", ".join(f"{key}=" for key in grammar.options) or "no options"
            raise ValueError(f"{name} cannot take {part!r}; it takes {known}")
        elif option[1] in options:
            raise ValueError(f"{option[1]} is given twice")
        else:
            options[option[1]] = grammar.options[option[1]](option[2])

    angle = [options.pop("angle")] if "angle" in options else []
    if angle and "line" not in options:
        raise ValueError("angle= goes only with line=")
    arguments += [make(options.pop(k), *angle) for k, make in _SHAPES.items() if k in options]
    if grammar.argument and len(arguments) != 1:
        raise ValueError(f"{name} needs one argument, as in {name}:{grammar.example}")
    for required in re.findall(r",(\w+)=", grammar.example):
        if required not in options:
            raise ValueError(f"{name} needs {required}=, as in {name}:{grammar.example}")
    return Step(text, grammar, arguments, options)
