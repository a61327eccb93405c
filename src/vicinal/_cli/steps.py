"""The steps of a command line, such as `opening:disk=7,mode=nearest`: parsed, never evaluated."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._files.grids import parse_number, read_grid
from vicinal._filters import boxes, footprints, integrals, linear, morphology

HELP = """\
steps:
  correlate:FILE  convolve:FILE      weights from a .csv, .txt or .npy file
  box_mean:SIZE   box_sum:SIZE       SIZE is 15, or 15x3 for rows by columns
  erode:SHAPE     dilate:SHAPE       SHAPE is a SIZE, a FILE, disk=7, ball=3,
  opening:SHAPE   closing:SHAPE        diamond=2 or line=15,angle=45
  white_tophat:SHAPE  black_tophat:SHAPE  morphological_gradient:SHAPE
  integral
  threshold:LEVEL                    x > LEVEL; written as 0 and 255 to PNG and JPEG

options follow after commas, as in box_mean:5,mode=constant,cval=255:
  mode=reflect|mirror|nearest|wrap|constant|ignore  cval=0  anchor=0x2
  rounding=trunc (box_mean)  iterations=2 (morphology)  pad=true (integral)
"""

_MOST_STEPS = 1000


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


def _threshold(image: NDArray[Any], level: float, *, dtype: Type | None, **_: Any) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        return np.asarray(image > level, dtype)


_SHAPES: Mapping[str, Callable[..., NDArray[np.bool_]]] = {
    "disk": footprints.disk,
    "ball": footprints.ball,
    "diamond": footprints.diamond,
    "line": footprints.line,
}
_WINDOW: Mapping[str, Callable[[str], Any]] = {
    "mode": str,
    "cval": parse_number,
    "anchor": _per_axis,
}


class _Grammar(NamedTuple):
    function: Callable[..., NDArray[Any]]
    argument: Callable[[str], Any] | None
    example: str
    options: Mapping[str, Callable[[str], Any]]


_MORPHOLOGY = {**_WINDOW, "iterations": parse_number, "angle": parse_number}
_MORPHOLOGY |= dict.fromkeys(_SHAPES, _per_axis)
_GRAMMARS = {
    "correlate": _Grammar(linear.correlate, _grid, "kernel.csv", _WINDOW),
    "convolve": _Grammar(linear.convolve, _grid, "kernel.csv", _WINDOW),
    "box_sum": _Grammar(boxes.box_sum, _per_axis, "15x3", _WINDOW),
    "box_mean": _Grammar(boxes.box_mean, _per_axis, "15x3", {**_WINDOW, "rounding": str}),
    "integral": _Grammar(integrals.integral, None, "", {"pad": _truth}),
    **{
        function.__name__: _Grammar(function, _size_or_grid, "disk=7", _MORPHOLOGY)
        for function in (
            morphology.erode,
            morphology.dilate,
            morphology.opening,
            morphology.closing,
            morphology.white_tophat,
            morphology.black_tophat,
            morphology.morphological_gradient,
        )
    },
    "threshold": _Grammar(_threshold, parse_number, "40", {}),
}


@dataclass(frozen=True, eq=False)
class Step:
    text: str
    function: Callable[..., NDArray[Any]]
    arguments: Sequence[Any]
    options: Mapping[str, Any]

    def run(
        self, image: NDArray[Any], axes: Sequence[int], device: str | None, dtype: Type | None
    ) -> NDArray[Any]:
        for window in self.arguments:
            count = len(window) if isinstance(window, tuple) else np.ndim(window)
            if count not in (0, len(axes)):
                raise ValueError(
                    f"step {self.text}: its window has {count} axes, but --axes names {len(axes)}"
                )
        keywords = {**self.options, "axes": axes, "device": device, "dtype": dtype}
        try:
            return self.function(image, *self.arguments, **keywords)
        except (ValueError, TypeError) as error:
            raise ValueError(f"step {self.text}: {error}") from error


def parse(texts: Sequence[str]) -> list[Step]:
    if len(texts) > _MOST_STEPS:
        raise ValueError(f"a chain may have {_MOST_STEPS:,} steps, not {len(texts):,}")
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
    return Step(text, grammar.function, arguments, options)
