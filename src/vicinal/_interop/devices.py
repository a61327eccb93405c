"""Devices, as users see them and name them."""

from __future__ import annotations

import os
from typing import Any, TypeAlias

from vicinal._devices import Device, find, registry, survey
from vicinal._records import frozen

# Every call reads the variable. Where it is not set, `os.environ.get` takes a microsecond.
_environ: Any = os.environ
environment, DEFAULT_DEVICE = _environ._data.get, _environ.encodekey("VICINAL_DEVICE")


@frozen
class DeviceInfo:
    """A device that filters can run on. Pass it, or its `str()`, as `device=`."""

    __module__ = "vicinal"

    name: str
    description: str
    is_gpu: bool
    has_float64: bool

    def __str__(self) -> str:
        return self.name


DeviceLike: TypeAlias = str | DeviceInfo


def devices() -> list[DeviceInfo]:
    """List the devices that Vicinal can run on.

    Returns
    -------
    list
        A `DeviceInfo` for each. The CPU comes first.

    Examples
    --------
    >>> str(vc.devices()[0])
    'cpu'
    """
    return [DeviceInfo(d.name, d.description, d.is_gpu, d.has_float64) for d in survey()[0]]


def choose_device(asked: object, home: Device | None) -> Device | None:
    """Where to run, for data that lies on `home` or else on the host. None: let the plan say."""
    if asked is None:
        if home or not (default := environment(DEFAULT_DEVICE)):
            return home
        try:
            return choose_device(os.fsdecode(default), None)
        except ValueError as error:
            raise ValueError(f"VICINAL_DEVICE is wrong: {error}") from None
    return home if asked == "auto" else find(asked if isinstance(asked, str) else name_of(asked))


def name_of(asked: object) -> str:
    """Checked, but not looked up: the device may be another machine's."""
    if not isinstance(asked, str | DeviceInfo):
        raise TypeError(f'device must be a name such as "cpu" or "cuda", not {asked!r}')
    if asked != "auto":
        registry.parse(str(asked))
    return str(asked)
