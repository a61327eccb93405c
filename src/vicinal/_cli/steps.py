"""The steps of a command line, such as `opening:disk=7,mode=nearest`: parsed, never evaluated."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from vicinal._api.catalogue import RESAMPLINGS
from vicinal._api.chains import MOST_STEPS
from vicinal._api.checks import for_each
from vicinal._api.keywords import Call, window_axes
from vicinal._api.lazy import LazyImage
from vicinal._api.meaning.lengths import sizes_in
from vicinal._cli.grammar import GRAMMARS, SHAPES, Grammar, Length
from vicinal._compiler.ir import Type
from vicinal._io.advice import AdviceError
from vicinal._records import frozen

Axes: TypeAlias = tuple[int, ...] | None  # those of --axes, or None for the image's own


@frozen(eq=False)
class CommandStep:
    text: str
    grammar: Grammar
    arguments: Sequence[Any]
    options: Mapping[str, Any]

    @property
    def resamples(self) -> bool:
        return self.grammar.function in RESAMPLINGS.values()

    def for_intensities(self) -> CommandStep:
        """Return the same change of grid, without the choices that suit only masks and labels."""
        options = {
            n: v for n, v in self.options.items() if n not in ("interpolation", "how") or v == "sum"
        }
        return replace(self, options=options)

    def apply(self, image: LazyImage, axes: Axes, dtype: Type | None, spacing: Any) -> LazyImage:
        """Add the step to a chain. `spacing`, if given, has the proportions of a pixel."""
        is_spatial = self.grammar.is_spatial and "spacing" not in self.options
        keywords = {"axes": axes, "dtype": dtype} | ({"spacing": spacing} if is_spatial else {})

        def in_pixels(value: Any) -> Any:
            return _in_pixels(value, image, axes, is_spatial=is_spatial)

        with _blamed(self.text):
            keywords |= {name: in_pixels(value) for name, value in self.options.items()}
            if isinstance(self.options.get("pixel_size"), Length):
                keywords["scale"] = (1 / np.array(keywords.pop("pixel_size"))).tolist()
            result: LazyImage = self.grammar.function(
                image, *map(in_pixels, self.arguments), **keywords
            )
        return result


class _Shape(NamedTuple):
    """A disk or a ball whose radius has a unit, and so waits for an image."""

    function: Callable[..., Any]
    radius: Length


@contextmanager
def _blamed(text: str) -> Iterator[None]:
    try:
        yield
    except AdviceError as error:
        raise AdviceError(f"step {text}: {error.args[0]}", *error.args[1:]) from error
    except (ValueError, TypeError) as error:
        raise ValueError(f"step {text}: {error}") from error


def _in_pixels(value: Any, image: LazyImage, axes: Axes, *, is_spatial: bool) -> Any:
    """Return a length in pixels: of each axis, or of the finest for a step that `is_spatial`."""
    if isinstance(value, list):
        return [_in_pixels(each, image, axes, is_spatial=is_spatial) for each in value]
    if not isinstance(value, Length | _Shape):
        return value
    numbers, unit = value if isinstance(value, Length) else value.radius
    count = (
        window_axes(numbers)
        if isinstance(value, Length)
        else 2 + (value.function is SHAPES["ball"])
    )
    along = Call(image._expr, {"axes": axes}, image._metadata).axes(count, "its window")
    steps = sizes_in(unit, image._metadata, along)
    if isinstance(value, _Shape):
        return value.function(numbers, spacing=steps)
    if is_spatial:
        steps = [min(steps)] * (count or 1)
    pixels = tuple(map(operator.truediv, for_each(numbers, len(steps), "the length"), steps))
    return pixels if len(pixels) > 1 else pixels[0]


def parse(texts: Sequence[str]) -> list[CommandStep]:
    if len(texts) > MOST_STEPS:
        raise ValueError(f"a chain may have {MOST_STEPS:,} steps, not {len(texts):,}")
    chain = []
    for text in texts:
        with _blamed(text):
            chain.append(_step(text))
    return chain


def _step(text: str) -> CommandStep:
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
    if grammar.argument and len(arguments) + len(shapes) not in (1, int(not grammar.may_omit)):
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
    return CommandStep(text, grammar, arguments, options)
