"""Variables: weights, heights and sigmas that stay arrays, where they are, as further images.

An argument is one if a framework tracks it, or if it has a value for each sample. Any other comes
to the host, where planning can make use of its values.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vicinal._api.keywords import Call
from vicinal._api.lazy import LazyImage, on_host
from vicinal._api.nesting import hollowed, nested
from vicinal._api.numbers import TracedNumber
from vicinal._api.placeholder import Placeholder
from vicinal._compiler.ir import BOOL, F64
from vicinal._interop.arrays import adapter_of, as_numpy, is_tracked
from vicinal._ir.access import Pick
from vicinal._ir.tracing import Param
from vicinal._ops.arithmetic import multiply, where
from vicinal._ops.elementwise import converted, everywhere
from vicinal._ops.graph import Expr, Program, leaf_like
from vicinal._ops.indexing import Index, placed

_NUMBERS = frozenset({int, float, bool, str, type(None), TracedNumber, Param})


def is_numbers(value: Any) -> bool:
    """Whether an argument is a plain number or name, or a tuple of those."""
    return _NUMBERS.issuperset(map(type, value if type(value) is tuple else [value]))


def may_vary(image: Any, own: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    """A quick test. A NumPy array varies only along a batch, which keywords or a file name."""
    has_batch = "axes" in keywords or "channel_axis" in keywords or image.__class__ is LazyImage
    for value in own:
        if (cls := type(value)) is np.ndarray:
            if has_batch and 1 < value.ndim == len(getattr(image, "shape", ())):
                return True
        elif cls not in _NUMBERS and not is_numbers(value):
            return True
    return False


class Variables(NamedTuple):
    """Which of a filter's own arguments may be variables."""

    places: Sequence[int] = ()
    most_axes: Callable[[Call], int] = lambda call: 1  # of one that is the same for all samples
    radius: int | None = None  # the place of one that fixes the window, which else follows a sigma

    def taken(
        self, image: Any, own: Sequence[Any], keywords: Mapping[str, Any], name: str
    ) -> tuple[tuple[Any, ...], list[Any]]:
        """The arguments on the host, with this class in place of each variable; and those."""
        found, rest, shape = list[Any](), [*own], getattr(image, "shape", ())

        def varies(value: Any) -> bool:
            if is_followed(value):
                return True
            if not len(getattr(value, "shape", ())) == len(shape) > 1:
                return False
            call = Call(Expr(shape, BOOL), keywords, getattr(image, "_metadata", None))
            return not any(value is each for each in own) or len(shape) > self.most_axes(call)

        for place in self.places:
            rest[place] = hollowed(own[place], varies, found, Variables)
        first = nested(lambda value: on_host(value, name), rest[:1])
        return (*first, *nested(on_host, rest[1:])), found

    def leaf(self, variable: LazyImage, own: Sequence[Any]) -> Expr:
        """What stands for one in `build`. It holds a sigma's values if the window needs them."""
        leaf, array = leaf_like(variable._expr), variable._expr.image
        if self.radius is not None and own[self.radius] is None and variable.ndim < 2:
            is_argument = isinstance(array, Placeholder)
            array = array.detached() if is_argument else adapter_of(array).detached(array)
            leaf.image = None if array is None else as_numpy(array, "sigma").astype(F64).ravel()
        return leaf


NO_VARIABLES = Variables()


def is_followed(value: Any) -> bool:
    """Whether a framework tracks it, or `jit` could not give its values."""
    if not isinstance(value, LazyImage):
        return is_tracked(value)
    return any(
        image.is_tracked or value._expr.op if isinstance(image, Placeholder) else is_tracked(image)
        for image in Program((value._expr,)).images
    )


def holds_variable(value: Any) -> bool:
    items = value if isinstance(value, tuple | list) else [value]
    return any(isinstance(item, Expr | LazyImage) for item in items)


def known_sigmas(given: Any, name: str, *, has_radius: bool) -> Any:
    """Return sigmas with their variables' values, which settle a window unless a radius does."""

    def values(item: Any) -> Any:
        if not isinstance(item, Expr):
            return item
        if has_radius:
            return [1.0] * item.shape[0] if len(item.shape) == 1 < item.shape[0] else 1.0
        if item.image is None:
            raise ValueError(
                f"{name} needs radius= to fix its window, since it has a value for each sample, "
                "or none until the call runs"
            )
        return item.image.squeeze().tolist()

    return nested(values, given) if holds_variable(given) else given


def constant_like(variable: Expr, values: NDArray[Any]) -> Expr:
    """Numbers as an image on the device. A pass must read something, so it reads a variable."""
    pixels = Index(variable.dtype, values.shape, tuple(Pick(None) for _ in variable.shape))(
        variable
    )
    return where(everywhere(pixels), values, pixels)


def by_sample(call: Call, given: Any, name: str, axes: Sequence[int], like: Expr) -> Expr:
    """A number, or one for each sample, with all the image's axes. `like` is any variable."""
    ndim = len(call.image.shape)
    if not isinstance(given, Expr):
        return constant_like(like, np.full((1,) * ndim, given, F64))
    if given.shape == (1,):
        return placed(given, [0], ndim)
    check_batch(call, given, name, dict.fromkeys(axes, 1))
    return given


def check_batch(call: Call, given: Expr, name: str, sides: Mapping[int, int | None]) -> None:
    """Check that an array broadcasts over the batch, and has any given lengths elsewhere."""
    shape = call.image.shape
    wanted = tuple(sides.get(axis, n) for axis, n in enumerate(shape))
    if len(given.shape) != len(shape) or any(
        own != n and n is not None and (own != 1 or axis in sides)
        for axis, (own, n) in enumerate(zip(given.shape, wanted, strict=True))
    ):
        spelt = ", ".join("the window's" if n is None else str(n) for n in wanted)
        raise ValueError(
            f"{name} has the shape {given.shape}, but to have a value for each sample of an image "
            f"of the shape {shape}, it must have ({spelt}), or 1 along a batch axis"
        )


def lengths_by_sample(
    call: Call, given: Any, name: str, axes: Sequence[int], whole_axes: Sequence[int] = ()
) -> list[Expr]:
    """The `Call.lengths` of a variable, or of a sequence that holds one. They are float64."""
    if isinstance(given, Expr) and len(given.shape) == 1 and given.shape != (1,):
        given = [Index(given.dtype, (1,), (Pick(None, i),))(given) for i in range(given.shape[0])]
    items = [given] * len(axes) if isinstance(given, Expr) else given
    numbers = [1.0 if isinstance(item, Expr) else item for item in items]
    _, lengths = call.lengths(numbers, name)
    like = next(item for item in items if isinstance(item, Expr))

    @functools.cache
    def in_pixels(item: Any, length: float) -> Expr:
        own, factor = (item, length) if isinstance(item, Expr) else (length, 1)
        whole = converted(by_sample(call, own, name, (*axes, *whole_axes), like), F64)
        return whole if factor == 1 else multiply(whole, factor)

    return [*map(in_pixels, items, lengths)]


def as_table(call: Call, given: Expr, name: str, axes: Sequence[int]) -> Expr:
    """Weights or heights with all the image's axes. Those that they have are `axes`, or all."""
    if len(given.shape) == len(axes):
        return placed(given, axes, len(call.image.shape))
    check_batch(call, given, name, dict.fromkeys(axes))
    return given
