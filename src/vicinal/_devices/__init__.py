"""Devices compile, allocate, copy and launch. They know nothing about filters."""

from vicinal._devices.base import Device, DeviceError, GroupTooLargeError, Limits, Memory
from vicinal._devices.registry import find, survey

__all__ = ["Device", "DeviceError", "GroupTooLargeError", "Limits", "Memory", "find", "survey"]
