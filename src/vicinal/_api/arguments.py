"""Tells a call's arrays from its other arguments, as `jit` needs to."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from vicinal._api.sources import is_foreign
from vicinal._interop.arrays import as_numpy, is_compiling


class Slot:
    """This class itself stands where an array has been taken out."""


def hollowed(
    value: Any, is_taken: Callable[[Any], bool], taken: list[Any], slot: type = Slot
) -> Any:
    """Nested tuples, lists and dictionaries, less some of their items, which join a list."""

    def take(item: Any) -> Any:
        if not is_taken(item):
            return item
        taken.append(item)
        return slot

    return nested(take, value)


def refilled(value: Any, items: Iterator[Any], slot: type = Slot) -> Any:
    """The reverse of `hollowed`, with other items."""
    return nested(lambda item: next(items) if item is slot else item, value)


def nested(function: Callable[[Any], Any], value: Any) -> Any:
    """With a function of each item in its place, however deeply that is nested."""
    if type(value) is tuple or type(value) is list:
        return type(value)([nested(function, item) for item in value])
    if type(value) is dict:
        return {name: nested(function, item) for name, item in value.items()}
    return function(value)


def as_image(given: Any, name: str) -> Any:
    """A list and its like as a NumPy array, and any other kind of array as it is."""
    image = as_numpy(given, name) if not is_compiling() and is_foreign(given) else given
    if not image.shape:
        raise ValueError(f"{name} must have at least one axis")
    return image


def plain(numbers: Any) -> Any:
    """An array of numbers, such as a spacing, which `jit` would take for an image."""
    return numbers.tolist() if isinstance(numbers, np.ndarray) and numbers.ndim < 2 else numbers


def prepare(keywords: dict[str, Any]) -> None:
    """Have `jit` take `mask` for an image, and arrays of axes or steps for plain numbers."""
    if (mask := keywords.get("mask")) is not None and is_foreign(mask):
        keywords["mask"] = np.atleast_1d(as_numpy(mask, "mask"))
    for name in keywords.keys() & {"axes", "spacing"}:
        keywords[name] = plain(keywords[name])
