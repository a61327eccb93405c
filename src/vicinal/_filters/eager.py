"""Computes a filter at once. A call like an earlier one goes straight to that one's program."""

from __future__ import annotations

import pickle
import threading
import warnings
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, get_type_hints

import numpy as np

from vicinal._arrays import (
    Array,
    DeviceArray,
    as_numpy,
    byte_span,
    choose_device,
    device_array,
    layout_of,
    pixel_type,
    to_device,
)
from vicinal._devices import Device
from vicinal._filters.keywords import Call, Keywords, WindowKeywords
from vicinal._graph.nodes import Node, Source
from vicinal._kernels.pointwise import Convert
from vicinal._plan import Layout, Program, plan

_CACHE_BYTES = 32 << 20
_MOST_PROGRAMS = 256


class _Planned(NamedTuple):
    program: Program
    doubts: list[str]  # to warn of, on every call


_programs: dict[Hashable, _Planned] = {}
_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class Filter:
    """`build` takes a `Call` and the filter's own arguments, and gives the graph of the result."""

    name: str
    build: Callable[..., Node]
    keywords: type[Keywords] = WindowKeywords

    def __call__(self, image: Any, arguments: tuple[Any, ...], shared: Mapping[str, Any]) -> Any:
        keywords = dict(shared)
        out, asked = keywords.pop("out", None), keywords.pop("device", None)
        image, device = admit(image, "image", out, asked)
        if isinstance(image, DeviceArray) and image._device is not device:
            result = self(
                np.asarray(image),
                arguments,
                {**keywords, "device": asked, **typed_as(out, keywords)},
            )
            return hand_over(to_device(result, image.device), out)

        overlaps = out is not None and _overlap(image, out)
        layouts = layout_of(image), None if out is None else layout_of(out)
        signature = _signature(arguments, keywords)
        key = self, signature, layouts, overlaps, device
        planned = _programs.get(key)
        if planned is None:
            keywords |= typed_as(out, keywords)
            planned = self._plan(arguments, keywords, *layouts, overlaps, device)
            if signature is not None:
                planned.program.size += len(signature)
                _remember(key, planned)
        program, doubts = planned
        for doubt in doubts:
            warnings.warn(doubt, stacklevel=3)
        return hand_over(run(program, image, None), out) if overlaps else run(program, image, out)

    def _plan(
        self,
        arguments: tuple[Any, ...],
        keywords: Mapping[str, Any],
        image: Layout,
        out: Layout | None,
        overlaps: bool,
        device: Device,
    ) -> _Planned:
        check_keywords(self.name, keywords, frozenset(get_type_hints(self.keywords)))
        call = Call(Source(image.shape, pixel_type(image.dtype, "image"), ()), keywords)
        if not image.shape:
            raise ValueError("image must have at least one axis")
        root = self.build(call, *arguments)
        box = call.box(root.shape)
        if out is not None:
            _check_out(out, tuple(map(len, box)))
        return _Planned(plan(root, box, image, None if overlaps else out, device), call.doubts)


def _signature(arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> bytes | None:
    """Pickles tell 1 from 1.0 and 0.0 from −0.0, and see inside arrays. None is ever loaded."""
    for argument in arguments:
        if isinstance(argument, np.ndarray) and argument.nbytes > _CACHE_BYTES:
            return None
    try:
        return pickle.dumps((arguments, keywords), pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError, AttributeError):
        return None


def check_keywords(name: str, keywords: Mapping[str, Any], known: frozenset[str]) -> None:
    for keyword in sorted(keywords.keys() - known):
        raise TypeError(
            f"{name} takes no keyword {keyword!r}, only {', '.join(sorted(known))} and its own"
        )


def admit(image: Any, name: str, out: Any, asked: object) -> tuple[Array, Device]:
    """The input as an array, and the device to run on. `out` must lie where the input does."""
    home = image._device if isinstance(image, DeviceArray) else None
    if out is None:
        pass
    elif isinstance(out, DeviceArray):
        if out._device is not home:
            raise ValueError(f"out is on {out.device}, but {name} is on {home or 'the host'}")
    elif not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array or a DeviceArray, not {type(out).__name__}")
    elif home is not None:
        raise ValueError(f"out is on the host, but {name} is on {home}")
    elif not as_numpy(out, "out").flags.writeable:
        raise ValueError("out is read-only")
    return image if home else as_numpy(image, name), choose_device(asked, home)


def typed_as(out: Array | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The `dtype` that `out` sets."""
    if out is None:
        return {}
    dtype, asked = pixel_type(out.dtype, "out"), keywords.get("dtype")
    if asked is not None and pixel_type(asked, "dtype") != dtype:
        raise ValueError(f"dtype is {np.dtype(asked)}, but out is {dtype}: leave dtype out")
    return {"dtype": dtype}


def _check_out(out: Layout, shape: tuple[int, ...]) -> None:
    if out.shape != shape:
        raise ValueError(f"out has the shape {out.shape}, but the result has {shape}")
    if all(shape) and any(n > 1 and not step for n, step in zip(shape, out.strides, strict=True)):
        raise ValueError("out is a broadcast array, whose pixels share memory: pass a real one")


def _overlap(image: Array, out: Array) -> bool:
    if not (isinstance(image, DeviceArray) and isinstance(out, DeviceArray)):
        return bool(np.may_share_memory(image, out))
    if image._memory is not out._memory:
        return False
    (first, stop), (other_first, other_stop) = byte_span(image._layout), byte_span(out._layout)
    return first < other_stop and other_first < stop


def _remember(key: Hashable, planned: _Planned) -> None:
    """The oldest programs make way. A forked child may find the lock held for good: never wait."""
    if planned.program.size > _CACHE_BYTES or not _lock.acquire(blocking=False):
        return
    try:
        _programs[key] = planned
        size = sum(kept.program.size for kept in _programs.values())
        while size > _CACHE_BYTES or len(_programs) > _MOST_PROGRAMS:
            size -= _programs.pop(next(iter(_programs))).program.size
    finally:
        _lock.release()


def run(program: Program, image: Array, out: Any) -> Any:
    device = program.device
    if not isinstance(image, DeviceArray):
        if out is None:
            out = program.new_array()
        target = np.asarray(out)
        program.run(image, target, device.borrow(image), device.borrow(target))
        return out
    if out is None:
        out = device_array(device, device.allocate(program.result.nbytes), program.result)
    program.run(None, None, image._memory, out._memory)
    return out


_convert = Filter(
    "copy", lambda call: call.image.map(Convert(call.image.dtype, call.dtype(call.image.dtype)))
)


def hand_over(result: Array, out: Array | None, dtype: object = None) -> Any:
    """A finished result as the caller asked for it: in `out`, or of a type."""
    if out is None and dtype is None:
        return result
    home = result.device if isinstance(result, DeviceArray) else "cpu"
    return _convert(result, (), {"out": out, "dtype": dtype, "device": home})
