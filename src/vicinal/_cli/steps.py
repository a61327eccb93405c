"""The steps of a command line, such as `opening:disk=7,mode=nearest`: parsed, never evaluated."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vicinal._api.checks import for_each
from vicinal._api.lazy import MOST_STEPS, LazyImage
from vicinal._cli.grammar import GRAMMARS, SHAPES, Grammar, Length, read_lines
from vicinal._compiler.ir import Type
from vicinal._io.axes import Axis


@dataclass(frozen=True, eq=False)
class Step:
    text: str
    grammar: Grammar
    arguments: Sequence[Any]
    options: Mapping[str, Any]

    def apply(self, image: LazyImage, axes: Mapping[str, int], dtype: Type | None) -> LazyImage:
        """`axes` has the index of each letter that --axes names."""
        along = [image._axes[index] for index in axes.values()]
        spacing = {}
        if self.grammar.is_spatial and "spacing" not in self.options:
            spacing["spacing"], finest = _relative_spacing(along)
            along = [finest]
        try:
            keywords = {name: _in_pixels(value, along) for name, value in self.options.items()}
            keywords |= {"axes": (*axes.values(),), "dtype": dtype, **spacing}
            arguments = [self._fitted(_in_pixels(each, along), axes) for each in self.arguments]
            result: LazyImage = self.grammar.function(image, *arguments, **keywords)
        except (ValueError, TypeError) as error:
            raise ValueError(f"step {self.text}: {error}") from error
        return result

    def _fitted(self, argument: Any, axes: Mapping[str, int]) -> Any:
        if isinstance(argument, LazyImage | list):
            return argument
        if isinstance(argument, str):
            if argument not in axes:
                raise ValueError(f"its axis must be one that --axes names: {', '.join(axes)}")
            return axes[argument]
        count = len(argument) if isinstance(argument, tuple) else np.ndim(argument)
        if self.grammar.argument is read_lines:
            count = len(argument) if count == 2 else 0
        if count not in (0, len(axes)):
            advice = f"pass --axes {'zyx'[-count:]}" if count <= 3 else "3 is the most"
            raise ValueError(f"its window has {count} axes, not those of {''.join(axes)}: {advice}")
        return argument


class _Shape(NamedTuple):
    """A disk or a ball whose radius has a unit, and so waits for an image."""

    function: Callable[..., Any]
    radius: Length


def _relative_spacing(axes: Sequence[Axis]) -> tuple[list[float] | None, Axis]:
    """That of some axes in pixels of the finest, and that axis. Unless all have one, none has."""
    steps = [step for axis in axes if (step := axis.spacing_in(axes[-1].unit))]
    if len(steps) < len(axes):
        return None, Axis()
    return [step / min(steps) for step in steps], axes[steps.index(min(steps))]


def _in_pixels(value: Any, axes: Sequence[Axis]) -> Any:
    if isinstance(value, list):
        return [_in_pixels(each, axes) for each in value]
    if not isinstance(value, Length | _Shape):
        return value
    numbers, unit = value if isinstance(value, Length) else value.radius
    steps = [axis.spacing_in(unit) for axis in axes]
    if not all(steps):
        known = {axis.unit for axis in axes}
        cause = f"has it in {known.pop()}" if len(known) == 1 and all(known) else "does not give it"
        raise ValueError(f"a length in {unit} needs the size of a pixel, but the file {cause}")
    if isinstance(value, _Shape):
        if len(axes) != (count := 2 if value.function is SHAPES["disk"] else 3):
            raise ValueError(f"its window has {count} axes: pass --axes {'zyx'[-count:]}")
        return value.function(numbers, spacing=steps)
    lengths = for_each(numbers, len(axes), "the length")
    pixels = tuple(length / step for length, step in zip(lengths, steps, strict=True))
    return pixels if len(pixels) > 1 else pixels[0]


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
    if name not in GRAMMARS:
        raise ValueError(f"there is no filter {name!r}; choose from {', '.join(GRAMMARS)}")
    grammar, arguments, options = GRAMMARS[name], [], dict[str, Any]()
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

    shapes = [shape for shape in SHAPES if shape in options]
    if grammar.argument and len(arguments) + len(shapes) != 1:
        raise ValueError(f"{name} needs one argument, as in {grammar.usage}")
    angle = [options.pop("angle")] if "angle" in options else []
    if angle and shapes != ["line"]:
        raise ValueError("angle= goes only with line=")
    for function, size in [(SHAPES[shape], options.pop(shape)) for shape in shapes]:
        arguments.append(
            _Shape(function, size) if isinstance(size, Length) else function(size, *angle)
        )
    for required in grammar.required:
        if required not in options:
            raise ValueError(f"{name} needs {required}=, as in {grammar.usage}")
    return Step(text, grammar, arguments, options)
