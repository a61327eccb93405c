"""Carries a call out. A warm one locates its arrays, finds its binding by one key, and runs it."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from vicinal._devices import DeviceError, Memory
from vicinal._devices.host import DATA_FIELD, address_of, word_at
from vicinal._interop.arrays import adapter_of_class, is_compiling
from vicinal._interop.binding import OVERLAP
from vicinal._interop.devices import DEFAULT_DEVICE, environment, name_of
from vicinal._interop.site import Site, all_opened, opened
from vicinal._runtime.buffers import Buffer, layout_of
from vicinal._runtime.cache import CACHE
from vicinal._runtime.signatures import size_of
from vicinal._runtime.storage import RegionSource


class Runner(Protocol):
    """What the cache holds for a call, which is mostly a `Binding`."""

    size: int  # roughly, in bytes
    is_replayed: bool  # so it is cheap to make again

    def run(self, given: Sequence[Any], arrays: Sequence[Any], memories: list[Memory]) -> Any: ...


class Bindable(Protocol):
    """A filter, a compiled function or a lazy chain."""

    @property
    def image_name(self) -> str: ...

    @property
    def needs_arrays(self) -> bool:
        """Whether binding it takes more of the site than the arrays' layouts."""

    def bind(self, arguments: Any, site: Site) -> Runner: ...


def call(
    function: Bindable,
    arguments: Any,
    signature: Hashable,
    given: Sequence[Any],
    outs: int,
    asked: object,
    overlaps: bool = False,
) -> Any:
    """`signature` stands for the function and its arguments. The first `outs` arrays are `out`."""
    if is_compiling():  # it is to leave the rest alone
        outside = sys.modules["torch"].compiler.disable(call)
        return outside(function, arguments, signature, given, outs, asked, overlaps)
    if asked is not None and asked.__class__ is not str:
        asked = name_of(asked)
    key = [signature, asked or environment(DEFAULT_DEVICE), outs, overlaps]
    arrays, memories = given, []
    for array in given:
        if array.__class__ is np.ndarray:
            key += array.shape, array.dtype, array.strides, array.flags.num
            memories.append(word_at(id(array) + DATA_FIELD).value)  # `address_of`, less a call
        elif isinstance(array, Buffer):
            key.append(array._form or array._describe())
            memories.append(array._memory)
        else:
            cls, index = array.__class__, len(memories)
            if not (place := adapter_of_class(cls).locate(array, index < outs)):
                arrays = [*arrays]
                arrays[index] = opened(array, index < outs, function.image_name)
                place = _locate(arrays[index])
            key += cls, place[0]
            memories.append(place[1])
    try:
        if (runner := CACHE.get(whole := tuple(key))) is None:
            if function.needs_arrays or (site := CACHE.get(layouts := whole[1:])) is None:
                arrays = all_opened(arrays, outs, function.image_name)
                site = Site(given, arrays, asked, outs, overlaps, function.image_name)
                if not function.needs_arrays and CACHE.has_seen(layouts):
                    CACHE.add(layouts, site.without_arrays(), size_of(layouts))
            site.is_recent = True
            with site.planning(), np.errstate(under="ignore"):  # as in `Program.lower_over`
                runner = function.bind(arguments, site)
                if not runner.is_replayed or CACHE.has_seen(whole):
                    CACHE.add(whole, runner, runner.size + size_of(signature))
        else:
            runner.is_recent = True
        result = runner.run(given, arrays, memories)
    except DeviceError:
        if Site.of(arrays[outs:], asked).device is not None:
            raise
        return call(function, arguments, signature, given, outs, "cpu")  # nobody asked for that GPU
    if result is OVERLAP:
        return call(function, arguments, signature, given, outs, asked, True)
    return result


def _locate(array: Any) -> tuple[Hashable, Memory]:
    """Return the key and the memory of an open array."""
    if isinstance(array, RegionSource):
        return (array.shape, array.dtype), None
    return (
        (array._describe(), array._memory)
        if isinstance(array, Buffer)
        else (layout_of(array), address_of(array))
    )
