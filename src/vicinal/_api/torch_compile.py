"""Calls under `torch.compile`. Its tracer reads `call`, and runs our own tracing as it is.

So a graph holds one operator for a whole filter or compiled function, made for one set of shapes.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.fx.experimental.symbolic_shapes import guard_scalar

from vicinal._api.lazy import LazyImage
from vicinal._api.nesting import hollowed, nested, refilled
from vicinal._api.placeholder import Placeholder
from vicinal._api.traced import Traced
from vicinal._interop.arrays import is_tracked
from vicinal._interop.torch_autograd import name_of
from vicinal._ir.types import pixel_type

_CONSTANTS = dict[str, Any]()  # arrays, by the names that graphs have for them


def call(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    arrays: list[Any] = []
    rest = nested(_fixed, hollowed((arguments, keywords), _is_array, arrays))
    tensors = [each for each in arrays if isinstance(each, torch.Tensor)]
    if not tensors:
        return torch.compiler.disable(function)(*arguments, **keywords)
    constants = [torch.from_numpy(each) for each in arrays if isinstance(each, np.ndarray)]
    forms = [
        (nested(_fixed, [*each.shape]), each.dtype) if isinstance(each, torch.Tensor) else None
        for each in arrays
    ]
    name, takes, held, has_axes, is_tuple = _operator(function, rest, forms, *constants)
    for constant, before in zip(constants, held, strict=False):  # no guard watches their values
        is_same = torch.isclose(constant, torch.ops.vicinal.constant(before, "cpu"), 0, 0, True)
        torch._assert_async(is_same.all(), "a NumPy array has changed since it was compiled in")
    images = [each if each.ndim else each[None] for each in tensors]
    images += [
        torch.ops.vicinal.constant(each, images[0].device) for each in held[len(constants) :]
    ]
    outputs = torch.ops.vicinal.apply(name, [images[index] for index in takes])
    results = [
        each if is_image else each[0] for each, is_image in zip(outputs, has_axes, strict=True)
    ]
    return tuple(results) if is_tuple else results[0]


def constant_array(function: Callable[..., Any], arguments: Any, keywords: Any) -> NDArray[Any]:
    """What a function of plain numbers gives."""
    name = _result(function, *nested(_fixed, (arguments, keywords)))
    array: NDArray[Any] = torch.ops.vicinal.constant(name, "cpu").numpy()
    return array


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _result(function: Callable[..., Any], arguments: Any, keywords: Any) -> Any:
    return _held(function(*arguments, **keywords))


def _is_array(value: Any) -> bool:
    return isinstance(value, (torch.Tensor, np.ndarray))


def _fixed(value: Any) -> Any:
    """The tracer would make a number symbolic once it has seen it change."""
    return guard_scalar(value) if isinstance(value, (int, float)) else value


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _operator(function: Callable[..., Any], rest: Any, forms: Any, *constants: Any) -> Any:
    """Describe a call for PyTorch: its name, arrays, constants' names and form of results."""
    values = [np.array(each.numpy()) for each in constants]
    stand_ins = [
        Placeholder(
            tuple(shape), pixel_type(dtype, "image"), None, is_tracked=True, has_channels_first=True
        )
        for shape, dtype in filter(None, forms)
    ]

    def apply(images: Iterator[LazyImage]) -> Any:
        others = iter(values)
        arguments, keywords = refilled(rest, (next(images if form else others) for form in forms))
        return function(*arguments, **keywords)

    traced = Traced(apply, stand_ins, "the function")
    if any(map(is_tracked, traced.captured)):
        raise TypeError("under torch.compile, a function must take its tensors as arguments")
    takes, held = tuple(traced.operator.takes), tuple(map(_held, (*values, *traced.captured)))
    return name_of(traced.operator), takes, held, tuple(map(bool, traced.shapes)), traced.is_tuple


def _held(array: Any) -> str:
    is_numpy = isinstance(array, np.ndarray)
    _CONSTANTS[name := uuid.uuid4().hex] = torch.from_numpy(np.array(array)) if is_numpy else array
    return name


def _constant(name: str, device: Any) -> Any:
    return _CONSTANTS[name].to(device, copy=True, memory_format=torch.contiguous_format)


def _like_constant(name: str, device: Any) -> Any:
    return torch.empty(_CONSTANTS[name].shape, dtype=_CONSTANTS[name].dtype, device=device)


torch.library.custom_op(
    "vicinal::constant", _constant, mutates_args=(), schema="(str name, Device device) -> Tensor"
).register_fake(_like_constant)
