"""Sends each call to Vicinal or to SciPy, and says which in the log."""

from __future__ import annotations

import functools
import inspect
import logging
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import vicinal as vc
from vicinal import LazyImage
from vicinal._api.compat import (
    Type,
    as_numpy,
    compiled,
    is_on_gpu,
    is_plain,
    new_in_c_order,
    on_host,
    pixel_type,
    plain_image,
)
from vicinal.ndimage._conventions import UnsupportedError

try:
    import scipy.ndimage
except ImportError as error:
    raise ImportError("vicinal.ndimage needs the extra scipy: pip install scipy") from error

Function: TypeAlias = Callable[..., Any]

SCIPY: dict[str, Function] = {  # even if `vicinal.patch` has been there first
    name: getattr(each, "original", each)
    for name in scipy.ndimage.__all__
    for each in [getattr(scipy.ndimage, name)]
}

OURS: dict[str, Function] = {}  # those that may run on Vicinal
ATTEMPTS: dict[str, Function] = {}  # the same, but they raise what those would hand over

_log = logging.getLogger("vicinal.ndimage")


def _named_as(name: str, function: Function) -> Function:
    """Give a function SciPy's signature, and let it pickle by our name."""
    functools.update_wrapper(function, SCIPY[name])
    function.__module__, function.__name__, function.__qualname__ = "vicinal.ndimage", name, name
    function.__doc__ = f"A stand-in for `scipy.ndimage.{name}`: see that, and docs/scipy.md."
    return function


def _hand_over(name: str, why: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    for value in (*arguments, *keywords.values()):
        if isinstance(value, LazyImage) or is_on_gpu(value):
            what = "a lazy image" if isinstance(value, LazyImage) else "an array on a GPU"
            raise NotImplementedError(
                f"{name} cannot run on Vicinal ({why}), and SciPy cannot take {what}: "
                "bring it to the host as a NumPy array first"
            )
    _log.debug("%s went to SciPy: %s", name, why)
    return SCIPY[name](*arguments, **keywords)


def function_named(name: str) -> Function:
    if name in OURS:
        return OURS[name]
    return _named_as(name, lambda *a, **k: _hand_over(name, "it is not implemented", a, k))


def stand_in(function: Function, *, name: str = "", run: Function | None = None) -> Function:
    """`function` has SciPy's signature. It, or else `run`, is given the arguments by name."""
    name, spec = name or function.__name__, inspect.getfullargspec(function)
    known = {*spec.args, *spec.kwonlyargs}

    def attempt(**bound: Any) -> Any:
        if "input" not in bound or not (spec.varkw or known.issuperset(bound)):
            raise UnsupportedError("we do not know its arguments")  # a later SciPy may
        bound["input"] = image_of(bound["input"])
        return (run or function)(**bound)

    def call(*arguments: Any, **keywords: Any) -> Any:
        bound = dict(zip(spec.args, arguments, strict=False), **keywords)
        try:
            result = attempt(**bound if len(bound) == len(arguments) + len(keywords) else {})
        except UnsupportedError as error:
            why = str(error)
        else:
            if bound.get("size") is not None and bound.get("footprint") is not None:
                warnings.warn("ignoring size because footprint is set", stacklevel=2)
            _log.debug("%s ran on Vicinal", name)
            return result
        return _hand_over(name, why, arguments, keywords)

    OURS[name], ATTEMPTS[name] = _named_as(name, call), attempt
    return call


def of_whole_images(function: Function, *, name: str = "") -> Function:
    """`stand_in` for a function that takes Dask's arrays, and any on the host, as NumPy's."""

    def run(input: Any, **own: Any) -> Any:
        return function(whole(input), **own)

    return stand_in(function, name=name, run=run)


def whole(image: Any) -> Any:
    return image if isinstance(image, LazyImage) or is_on_gpu(image) else as_numpy(image, "input")


def traced(
    function: Callable[..., LazyImage], *, name: str = "", ignores_type: bool = False
) -> Function:
    """`stand_in` for a function of a lazy image, whose `output` is a type. It is compiled.

    Some of SciPy's write to an array as `output`, but ignore a type.
    """
    fused = compiled(lambda image, dtype, own: function(image, output=dtype, **own))

    def run(input: Any, output: Any = None, **own: Any) -> Any:
        if not input.shape:
            raise UnsupportedError("input has no axes")
        output = None if ignores_type and not is_array(output) else output
        dtype, out = destination(input, output, input.dtype)
        return fused(input, dtype, {name: on_host(value) for name, value in own.items()}, out=out)

    return stand_in(function, name=name, run=run)


def _type(dtype: object, name: str) -> Type:
    try:
        return pixel_type(dtype, name)
    except TypeError as error:
        raise UnsupportedError(str(error)) from None


def image_of(input: Any) -> Any:
    image = plain_image(input, "input")
    if _type(image.dtype, "input") == np.float16 and type(image) is np.ndarray:
        raise UnsupportedError("programs expect SciPy to refuse float16")
    return image


def is_array(output: Any) -> bool:
    return isinstance(output, np.ndarray | vc.DeviceArray) or not is_plain(output)


def destination(image: Any, output: Any, natural: object, shape: Any = None) -> tuple[Type, Any]:
    """The type of a result, and the array to write it to, if any."""
    if output is None or not is_array(output):
        dtype = _type(natural if output is None else output, "output")
        return dtype, new_in_c_order(image, dtype, shape)
    if tuple(output.shape) != (wanted := tuple(shape or image.shape)):
        raise RuntimeError(f"output has the shape {output.shape}, but the result has {wanted}")
    if is_plain(image) and not is_plain(output):
        raise UnsupportedError("output is another kind of array than input")
    return _type(output.dtype, "output"), output
