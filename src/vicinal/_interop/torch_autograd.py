"""Operators in PyTorch: an autograd function for eager calls, and a library's for `torch.compile`.

Importing this imports PyTorch, and so it waits for the first tensor that is tracked.
"""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch._subclasses.fake_tensor import is_fake

from vicinal._interop import torch_reruns
from vicinal._interop.operators import Flags, Operator
from vicinal._runtime.cache import CACHE

_REAL = torch.Tensor, torch.nn.Parameter

# Compiled graphs name their operators. No two processes may share a name, as they share a cache.
_NAMED = dict[str, Operator]()
_NAMES = dict[Operator, str]()


def name_of(operator: Operator) -> str:
    _NAMED[name := _NAMES.setdefault(operator, uuid.uuid4().hex)] = operator
    return name


def apply(operator: Operator, arrays: Sequence[Any], like: Any) -> Sequence[Any]:
    """Arrays on the host go to the GPU if one of the others is there."""
    device = next((each.device for each in arrays if getattr(each, "is_cuda", False)), like.device)
    tensors = [
        torch.tensor(np.ascontiguousarray(each), device=device)
        if isinstance(each, np.ndarray)
        else each.to(device)
        if each.is_cpu
        else each
        for each in arrays
    ]
    return _apply(operator, tensors)


def _apply(operator: Operator, tensors: Sequence[Any]) -> Sequence[Any]:
    results: Sequence[Any]
    if torch._C._are_functorch_transforms_active():
        results = _Transformable.apply(operator, *tensors)
    elif torch._C._len_torch_dispatch_stack() or any(
        each.__class__ not in _REAL and is_fake(each) for each in tensors
    ):
        results = torch.ops.vicinal.apply(name_of(operator), tensors)
    elif torch.is_grad_enabled() or torch.autograd.forward_ad._current_level >= 0:
        results = _AutogradFunction.apply(operator, *tensors)
    else:
        results = _run(operator, tensors)
    return results


def _new_results(operator: Operator, tensors: Sequence[Any]) -> list[Any]:
    """Each lies in memory as the first input of its shape does."""
    results = []
    for result in operator.results:
        dtype = getattr(torch, result.dtype.name)
        for each in tensors:
            if each.shape == result.shape and 0 not in each.stride():
                results.append(torch.empty_like(each, dtype=dtype))
                break
        else:
            results.append(tensors[0].new_empty(result.shape, dtype=dtype))
    return results


def _run(operator: Operator, tensors: Sequence[Any]) -> Sequence[Any]:
    results: Sequence[Any]
    if (key := torch_reruns.key_of(operator, tensors)) and (rerun := CACHE.get(key)):
        results = rerun(tensors)
    else:
        plain = [each.detach() if each.requires_grad else each for each in tensors]
        results = operator.run(plain, _new_results(operator, plain))
        if key:
            torch_reruns.remember(key, operator, results, plain)
    return results


def _save(context: Any, operator: Operator, wanted: Flags, tensors: Sequence[Any]) -> None:
    """Keep only those inputs and results that the backward pass reads."""
    context.operator, context.wanted = operator, wanted
    kept = operator.kept(wanted) if any(wanted) else ()
    context.save_for_backward(*[each if i in kept else None for i, each in enumerate(tensors)])
    context.set_materialize_grads(False)


def _backward(context: Any, gradients: Sequence[Any]) -> list[Any]:
    present = tuple([each is not None for each in gradients])
    operator, gives = context.operator.backward(context.wanted, present)
    arrays = *context.saved_tensors, *gradients
    results = _apply(operator, [arrays[index] for index in operator.takes]) if operator else ()
    return [*map(dict(zip(gives, results, strict=True)).get, range(len(context.wanted)))]


def _over_batch(
    operator: Operator, count: int, tensors: Sequence[Any], axes: Sequence[int | None]
) -> list[Any]:
    batches = [
        each[..., None].expand(*each.shape, count) if axis is None else each.movedim(axis, -1)
        for each, axis in zip(tensors, axes, strict=True)
    ]
    return [each.movedim(-1, 0) for each in _apply(operator.batched(count), batches)]


class _AutogradFunction(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, operator: Operator, *tensors: Any) -> Any:
        results = _run(operator, tensors)
        _save(context, operator, context.needs_input_grad[1:], (*tensors, *results))
        return results

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        return None, *_backward(context, gradients)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        raise TypeError("Vicinal's filters have gradients in reverse mode only")


class _Transformable(_AutogradFunction):
    """The autograd function in the form that `torch.func` wants, which is slower to call."""

    @staticmethod
    def forward(operator: Operator, *tensors: Any) -> Any:  # type: ignore[override]
        return _run(operator, tensors)

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        _save(context, inputs[0], context.needs_input_grad[1:], (*inputs[1:], *output))

    @staticmethod
    def vmap(info: Any, axes: Any, operator: Operator, *tensors: Any) -> Any:
        return tuple(_over_batch(operator, info.batch_size, tensors, axes[1:])), 0


def _run_named(name: str, tensors: Sequence[Any]) -> list[Any]:
    return [*_run(_NAMED[name], tensors)]


def _set_up(ctx: Any, inputs: Any, output: Any) -> None:
    name, tensors = inputs
    _save(ctx, _NAMED[name], tuple(each.requires_grad for each in tensors), (*tensors, *output))


def _named_over_batch(info: Any, axes: Any, name: str, tensors: Sequence[Any]) -> Any:
    results = _over_batch(_NAMED[name], info.batch_size, tensors, axes[1])
    return results, [0] * len(results)


torch.library.define("vicinal::apply", "(str name, Tensor[] tensors) -> Tensor[]")
torch.library.impl("vicinal::apply", "default", _run_named)
torch.library.register_fake("vicinal::apply", lambda name, each: _new_results(_NAMED[name], each))
torch.library.register_vmap("vicinal::apply", _named_over_batch)
torch.library.register_autograd(
    "vicinal::apply", lambda ctx, each: (None, _backward(ctx, each)), setup_context=_set_up
)
