"""Spells a kernel's description in a way that holds from one process to the next."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import operator
import os
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_PLAIN = {int, float, bool, str, bytes, type(None), range}


def fingerprint(description: object) -> str | None:
    """Return text that settles a kernel's code, or None if that depends on others' code."""
    try:
        return f"{_source_version()} {_spelt(description)}"
    except (TypeError, OSError):
        return None


@functools.cache
def _source_version() -> str:
    """Return a digest that changes with any of our files. Reading them all would take too long."""
    stamps = sorted(_stamps(os.path.dirname(os.path.dirname(__file__))))
    return hashlib.sha256(f"{np.__version__} {stamps}".encode()).hexdigest()


def _stamps(folder: str) -> Iterator[tuple[str, int, int, int]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith((".py", ".pyc", ".cl")):
                status = entry.stat()
                yield entry.path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            elif entry.name != "__pycache__" and entry.is_dir():
                yield from _stamps(entry.path)


def _spelt(value: Any) -> str:
    if (cls := type(value)) in _PLAIN or isinstance(value, np.dtype):
        return repr(value)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return f"{value.dtype!r}{value.shape}{value.tobytes().hex()}"
    if isinstance(value, tuple | list):
        return f"{cls.__name__}({','.join(map(_spelt, value))})"
    if cls is frozenset:
        return f"{{{','.join(sorted(map(_spelt, value)))}}}"
    if isinstance(value, type | types.FunctionType):
        if value.__module__.partition(".")[0] != _PACKAGE or "<" in value.__qualname__:
            raise TypeError("its name does not settle its code")
        return f"{value.__module__}.{value.__qualname__}"
    if dataclasses.is_dataclass(value):
        parts = (getattr(value, each.name) for each in dataclasses.fields(value) if each.compare)
        return f"{_spelt(cls)}({','.join(map(_spelt, parts))})"
    return repr(operator.index(value))  # a size that the planner traces
