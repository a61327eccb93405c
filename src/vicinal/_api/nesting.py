"""Takes items out of nested tuples, lists and dictionaries, and puts others in their places."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any


class Gap:
    """Stands, as the class itself, where an array has been taken out."""


def hollowed(
    value: Any, is_taken: Callable[[Any], bool], taken: list[Any], slot: type = Gap
) -> Any:
    """Return a nested value less some of its items, which join a list."""

    def take(item: Any) -> Any:
        if not is_taken(item):
            return item
        taken.append(item)
        return slot

    return nested(take, value)


def refilled(value: Any, items: Iterator[Any], slot: type = Gap) -> Any:
    """Return a value that `hollowed` gave, with other items in its gaps."""
    return nested(lambda item: next(items) if item is slot else item, value)


def nested(function: Callable[[Any], Any], value: Any) -> Any:
    """Return a value with a function of each item in its place, however deep that lies."""
    if type(value) is tuple or type(value) is list:
        return type(value)([nested(function, item) for item in value])
    if type(value) is dict:
        return {name: nested(function, item) for name, item in value.items()}
    return function(value)
