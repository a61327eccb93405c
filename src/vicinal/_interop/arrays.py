"""Finds the adapter of an array, and takes any kind of array to the host."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._interop.adapter import ArrayAdapter, BufferAdapter
from vicinal._interop.libraries import CuPy, Jax, Torch
from vicinal._runtime.buffers import Buffer

NUMPY, _OURS = ArrayAdapter(), BufferAdapter()


@functools.cache
def _library(make: Callable[[Any], ArrayAdapter], module: object) -> ArrayAdapter:
    return make(module)


def adapter_of(array: Any) -> ArrayAdapter:
    return adapter_of_class(array.__class__)


@functools.lru_cache(maxsize=64)
def adapter_of_class(cls: type) -> ArrayAdapter:
    """A library whose array arrives has been imported already."""
    if issubclass(cls, Buffer):
        return _OURS
    if (torch := sys.modules.get("torch")) and issubclass(cls, torch.Tensor):
        return _library(Torch, torch)
    if (cupy := sys.modules.get("cupy")) and issubclass(cls, cupy.ndarray):
        return _library(CuPy, cupy)
    if (jax := sys.modules.get("jax")) and issubclass(cls, jax.Array | jax.core.Tracer):
        return _library(Jax, jax)
    return NUMPY


def is_plain(value: Any) -> bool:
    """Whether a value is no array of a device or of another library."""
    return adapter_of_class(value.__class__) is NUMPY


def is_tracked(value: Any) -> bool:
    """Whether PyTorch or JAX follows what is made of it, for a gradient or a transformation."""
    return adapter_of_class(value.__class__).is_tracked(value)


def is_compiling() -> bool:
    """Whether `torch.compile` is reading this code, rather than Python running it."""
    return "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling()


def is_dask(image: object) -> bool:
    """Whether an image is a Dask array. Dask is not imported to find out."""
    return (module := sys.modules.get("dask.array")) is not None and isinstance(image, module.Array)


def is_on_gpu(value: Any) -> bool:
    """Whether a value is an array in any memory but the host's."""
    opened = None if is_plain(value) else adapter_of(value).open(value, "an argument")
    return isinstance(opened, Buffer) and not opened._queue.device.is_host


def as_numpy(array: Any, name: str) -> NDArray[Any]:
    """Return any kind of array on the host. A GPU's has to be waited for and copied."""
    return (
        array if array.__class__ is np.ndarray else np.asarray(adapter_of(array).open(array, name))
    )
