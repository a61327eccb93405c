"""Computes a filter at once. A call like an earlier one goes straight to that one's program."""

from __future__ import annotations

import operator
import pickle
import threading
import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from vicinal._arrays.kinds import as_numpy, is_plain
from vicinal._arrays.types import pixel_type
from vicinal._filters import calls
from vicinal._filters.keywords import Call, Keywords, WindowKeywords
from vicinal._graph.nodes import Node, Source
from vicinal._plan import Layout, Program, best_device, plan

_CACHE_BYTES = 32 << 20
_MOST_PROGRAMS = 256
_SIZE = operator.attrgetter("program.size")
_PLAIN = frozenset({int, float, tuple, np.ndarray})


class _Planned(NamedTuple):
    program: Program
    doubts: set[str]  # to warn of, on every call


_programs: dict[Hashable, _Planned] = {}
_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class Filter:
    """`build` takes a `Call` and the filter's own arguments, and gives the graph of the result."""

    name: str
    argument: str  # the name of the first of its own
    build: Callable[..., Node]
    keywords: type[Keywords] = WindowKeywords

    def __call__(self, image: Any, arguments: tuple[Any, ...], shared: Mapping[str, Any]) -> Any:
        keywords = dict(shared)
        out, asked = keywords.pop("out", None), keywords.pop("device", None)
        # Planning reads a window's values, so they have to be on the host.
        if arguments and arguments[0].__class__ not in _PLAIN and not is_plain(arguments[0]):
            arguments = as_numpy(arguments[0], self.argument), *arguments[1:]
        signature = _signature(arguments, keywords)

        def program_for(request: calls.Request) -> Program:
            key = self, signature, request
            planned = _programs.get(key)
            if planned is None:
                planned = self._plan(arguments, keywords, request)
                if signature is not None:
                    planned.program.size += len(pickle.dumps(signature))
                    _remember(key, planned)
            for doubt in planned.doubts:
                warnings.warn(doubt, stacklevel=5)
            return planned.program

        return calls.call(program_for, image, "image", out, asked)

    def _plan(
        self, arguments: tuple[Any, ...], keywords: Mapping[str, Any], request: calls.Request
    ) -> _Planned:
        image, out, writes_out, device = request
        known = sorted(self.keywords.__annotations__)
        for keyword in keywords.keys() - known:
            raise TypeError(
                f"{self.name} takes no keyword {keyword!r}, only {', '.join(known)} and its own"
            )
        source = Source(image.shape, pixel_type(image.dtype, "image"), ())
        if not image.shape:
            raise ValueError("image must have at least one axis")
        call = Call(source, {**keywords, **_typed_as(out, keywords)})
        root = self.build(call, *arguments)
        box = call.box(root.shape)
        if out is not None:
            _check_out(out, tuple(map(len, box)))
        device = device or best_device(root, box, source.dtype.itemsize)
        return _Planned(plan(root, box, image, out if writes_out else None, device), call.doubts)


def _signature(arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Hashable | None:
    """Pickles tell 1 from 1.0 and 0.0 from −0.0. None is ever loaded."""
    window, cells = arguments[0] if arguments else None, None
    if window.__class__ is np.ndarray and window.nbytes <= _CACHE_BYTES:  # pickles it too slowly
        arguments, cells = arguments[1:], (window.shape, window.dtype, window.tobytes())
    elif isinstance(window, np.ndarray):
        return None
    try:
        return cells, pickle.dumps((arguments, keywords)) if arguments or keywords else b""
    except (pickle.PicklingError, TypeError, AttributeError):
        return None


def _typed_as(out: Layout | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The `dtype` that `out` sets."""
    if out is None:
        return {}
    dtype, asked = pixel_type(out.dtype, "out"), keywords.get("dtype")
    if asked is not None and (asked := pixel_type(asked, "dtype")) != dtype:
        raise ValueError(f"dtype is {asked}, but out is {dtype}: leave dtype out")
    return {"dtype": dtype}


def _check_out(out: Layout, shape: tuple[int, ...]) -> None:
    if out.shape != shape:
        raise ValueError(f"out has the shape {out.shape}, but the result has {shape}")
    if all(shape) and any(n > 1 and not step for n, step in zip(shape, out.strides, strict=True)):
        raise ValueError("out is a broadcast array, whose pixels share memory: pass a real one")


def _remember(key: Hashable, planned: _Planned) -> None:
    """The oldest programs make way. A forked child may find the lock held for good: never wait."""
    if planned.program.size > _CACHE_BYTES or not _lock.acquire(blocking=False):
        return
    try:
        _programs[key] = planned
        size = sum(map(_SIZE, _programs.values()))
        while size > _CACHE_BYTES or len(_programs) > _MOST_PROGRAMS:
            size -= _programs.pop(next(iter(_programs))).program.size
    finally:
        _lock.release()
