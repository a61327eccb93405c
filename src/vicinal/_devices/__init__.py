"""Devices compile, allocate, copy and launch. They know nothing about filters."""

from vicinal._devices.base import (
    Address,
    Device,
    DeviceError,
    GroupTooLargeError,
    Launcher,
    Limits,
    Memory,
    Queue,
)
from vicinal._devices.registry import find, first_gpu, is_awake, survey

__all__ = [
    "Address",
    "Device",
    "DeviceError",
    "GroupTooLargeError",
    "Launcher",
    "Limits",
    "Memory",
    "Queue",
    "find",
    "first_gpu",
    "is_awake",
    "survey",
]
