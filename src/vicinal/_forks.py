"""Keeps a fork from copying work that is half done, such as an import or a compile.

A child has only the thread that forked. A lock that another thread held would stay held for good,
and many such locks are Python's own. So a fork waits for any thread that does such work.
"""

from __future__ import annotations

import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar, overload

_PATIENCE = 30  # seconds; that work might itself be waiting for the thread that forks

_Value = TypeVar("_Value")

_door = threading.RLock()
_inside = list[int]()  # a thread's identity, for each time that it has entered


@contextmanager
def without_forks() -> Iterator[None]:
    """Make any fork wait. Any number of threads may be inside at once."""
    if (thread := threading.get_ident()) in _inside:
        yield
        return
    with _door:
        _inside.append(thread)
    try:
        yield
    finally:
        _inside.remove(thread)


def helping(work: Callable[..., _Value]) -> Callable[..., _Value]:
    """Wrap work that a thread inside `without_forks` waits for, and that no fork may hold up."""

    def inside(*arguments: Any) -> _Value:
        _inside.append(thread := threading.get_ident())
        try:
            return work(*arguments)
        finally:
            _inside.remove(thread)

    return inside


def _before() -> None:
    _door.acquire()
    deadline = time.monotonic() + _PATIENCE
    while set(_inside) - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)


class cached_property(Generic[_Value]):
    """A `functools.cached_property` without the lock that all instances share in Python 3.11."""

    def __init__(self, compute: Callable[[Any], _Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...

    @overload
    def __get__(self, instance: object, owner: type) -> _Value: ...

    def __get__(self, instance: object, owner: type) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


def in_child(action: Callable[[], object]) -> None:
    """Do something first in every forked child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


# The last hook runs first. Those of the two modules above take locks that such work may need.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_door.release, after_in_child=_door.release)
