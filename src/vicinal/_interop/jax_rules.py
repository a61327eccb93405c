"""Operators in JAX: a call of its FFI, with rules for `grad` and `vmap`.

Importing this imports JAX, and so it waits for the first tracer.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

import jax
import numpy as np

from vicinal._devices import Address, find
from vicinal._interop import dlpack, xla_ffi
from vicinal._interop.operators import Operator
from vicinal._interop.site import Site
from vicinal._ops.graph import Expr
from vicinal._planner.views import dense_layout
from vicinal._runtime.buffers import Array, Buffer
from vicinal._runtime.cache import CACHE, Entry
from vicinal._runtime.executable import Executable

# By its key, each operator that XLA may call, with the number of axes that `vmap` has added.
_CALLED = list[tuple[Operator, int]]()


def apply(operator: Operator, arrays: Sequence[Any], like: Any) -> Sequence[Any]:
    # Outside our own rule, so that JAX sums the gradient of a weight that all devices share.
    results: Sequence[Any] = _differentiable(operator, _varying(arrays, like=arrays))
    return results


def _mesh_axes(array: Any) -> frozenset[str]:
    """Return the axes of a mesh over which an array varies, under `shard_map`."""
    form = jax.typeof(array)
    return frozenset(
        form.manual_axis_type.varying if hasattr(form, "manual_axis_type") else form.vma
    )


def _varying(arrays: Sequence[Any], like: Sequence[Any]) -> list[Any]:
    """Return arrays that say that they vary over a mesh wherever one of some others does."""
    axes = frozenset[str]().union(*map(_mesh_axes, like))
    return [
        jax.lax.pcast(each, tuple(more), to="varying")
        if (more := axes - _mesh_axes(each))
        else each
        for each in arrays
    ]


def _run(operator: Operator, arrays: Sequence[Any]) -> list[Any]:
    for expr in (*operator.program.leaves, *operator.results):
        if jax.dtypes.canonicalize_dtype(expr.dtype) != expr.dtype:
            raise TypeError(f"JAX has no {expr.dtype} here: enable x64, or use a narrower type")
    if any(isinstance(each, jax.core.Tracer) for each in arrays):
        return [*_foreign_call(operator, 0)(*arrays)]
    return [*operator.run([*map(jax.numpy.asarray, arrays)])]


def _forward(operator: Operator, primals: Sequence[Any]) -> tuple[Any, Any]:
    """Run forwards, and keep a tree whose structure says which inputs are wanted."""
    arrays, wanted = [each.value for each in primals], tuple(each.perturbed for each in primals)
    results = _differentiable(operator, arrays)
    kept = [each if i in operator.kept(wanted) else None for i, each in enumerate(arrays + results)]
    return results, (kept, [() if is_wanted else None for is_wanted in wanted])


def _backward(operator: Operator, saved: Any, gradients: Sequence[Any]) -> tuple[list[Any]]:
    arrays, wanted = [*saved[0], *gradients], tuple(each is not None for each in saved[1])
    present = tuple(not isinstance(g, jax.custom_derivatives.SymbolicZero) for g in gradients)
    back, gives = operator.backward(wanted, present)
    results = _differentiable(back, [arrays[index] for index in back.takes]) if back else ()
    return ([*map(dict(zip(gives, results, strict=True)).get, range(len(wanted)))],)


_differentiable = jax.custom_vjp(_run, nondiff_argnums=(0,))
_differentiable.defvjp(_forward, _backward, symbolic_zeros=True)


def _order(image: Expr, mapped: int) -> tuple[int, ...]:
    """JAX's axes, as ours. It has each new batch first, and we have it last."""
    own = len(image.shape) - mapped
    return *reversed(range(own, own + mapped)), *range(own)


@functools.cache
def _foreign_call(operator: Operator, mapped: int) -> Callable[..., Any]:
    _CALLED.append(entry := (operator, mapped))
    key, forms = np.int32(_CALLED.index(entry)), []
    for result in operator.results:
        shape = [result.shape[axis] for axis in _order(result, mapped)]
        forms.append(jax.ShapeDtypeStruct(shape, result.dtype))

    def call(*arrays: Any) -> list[Any]:
        return _varying(jax.ffi.ffi_call("vicinal", forms)(*arrays, key=key), like=arrays)

    def over_batch(count: int, are_batches: Sequence[bool], *arrays: Any) -> Any:
        batches = (
            each if is_batch else jax.numpy.broadcast_to(each, (count, *each.shape))
            for each, is_batch in zip(arrays, are_batches, strict=True)
        )
        return _foreign_call(operator.batched(count), mapped + 1)(*batches), [True] * len(forms)

    function = jax.custom_batching.custom_vmap(call)
    function.def_vmap(over_batch)
    return cast(Callable[..., Any], function)


class _Loaded(Entry):
    def __init__(self, executable: Executable) -> None:
        self.executable = executable


def _handle(call: xla_ffi.FfiCall) -> None:
    """Serve one call from XLA. On a GPU, only queue the kernels in XLA's own stream."""
    (operator, mapped), arrays = _CALLED[call.key], list[Array]()
    stream = call.gpu and cast(Any, find(f"cuda:{call.gpu[0]}")).stream(call.gpu[1])
    for image, address in zip(
        (*operator.results, *operator.program.leaves), call.addresses, strict=True
    ):
        layout = dense_layout(image.shape, image.dtype, _order(image, mapped), is_numpy=False)
        if stream:
            offset = address % dlpack.PACK_ALIGNMENT
            layout = layout._replace(offset=offset // image.dtype.itemsize)
            arrays.append(Buffer._over(stream, Address(address - offset, None), layout))
        else:
            arrays.append(dlpack.as_array(Address(address, None), layout))
    key = operator, stream and stream.device, *(a % dlpack.PACK_ALIGNMENT for a in call.addresses)
    if (loaded := CACHE.get(key)) is None:
        site = Site(arrays, arrays, None if stream else "cpu", len(operator.results))
        loaded = _Loaded(operator.executable(site))
        CACHE.add(key, loaded, loaded.executable.summary.nbytes)
    loaded.is_recent = True
    loaded.executable.run(arrays)


_HANDLERS = {name: xla_ffi.handler(_handle, is_gpu=name == "CUDA") for name in ("cpu", "CUDA")}
for _platform, _handler in _HANDLERS.items():
    jax.ffi.register_ffi_target("vicinal", jax.ffi.pycapsule(_handler), _platform)
