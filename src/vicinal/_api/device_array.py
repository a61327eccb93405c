"""Arrays in a device's memory, as users see them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from vicinal._api.compiled import compiled
from vicinal._api.operators import Operators, constant, operate
from vicinal._devices import find, first_gpu
from vicinal._interop.arrays import adapter_of
from vicinal._interop.devices import DeviceLike, choose_device
from vicinal._interop.dlpack import ExportableBuffer
from vicinal._ir.types import pixel_type
from vicinal._ops.graph import Span
from vicinal._ops.widening import operand_of, span_in, widening
from vicinal._runtime.buffers import Buffer


class DeviceArray(ExportableBuffer, Operators):
    """An array in a device's memory. `to_device` makes one, and `numpy.asarray` brings it back.

    Filters on it run where it lies, and return without waiting. Indexing it with integers,
    slices and `...` gives a view, which can serve as an input or as `out`. It has the operators
    of a lazy image, each done at once. On CUDA and on the CPU, other libraries take it without a
    copy, as in `torch.from_dlpack(array)`.

    >>> held = vc.to_device([3, 1, 2, 9], "cpu")
    >>> np.asarray(vc.erode(held[1:], 3) + 10)
    array([11, 11, 12])
    """

    __module__ = "vicinal"
    __slots__ = ("_span",)

    _span: Span | None  # only the results of integer arithmetic have it

    def __init__(self) -> None:
        raise TypeError("use vicinal.to_device to make a DeviceArray")

    @property
    def device(self) -> str:
        """The name of the device that holds it."""
        return self._queue.device.name

    def synchronize(self) -> None:
        """Wait until its device has done all work queued so far.

        >>> vc.gaussian(vc.to_device(np.ones((9, 9)), "auto"), 1).synchronize()
        """
        self._queue.synchronize()

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (np.asarray(self), self.device)

    def _operate(self, name: str, operands: Sequence[Any]) -> DeviceArray:
        terms = [constant(operand, self.size) or self._beside(operand) for operand in operands]
        spans = tuple([getattr(term, "_span", None) for term in terms])
        result: DeviceArray = _arithmetic(name, spans if any(spans) else (), *terms)
        if result.dtype.kind in "iu":
            result._span = _span_of(name, terms, spans)
        return result

    def __getitem__(self, index: Any) -> Self:
        part = super().__getitem__(index)
        part._span = getattr(self, "_span", None)
        return part

    def _statistic(self, name: str, axis: Any, keepdims: Any, q: Any = None) -> Any:
        return _statistic(self, name, axis, keepdims, q)

    def _beside(self, operand: Any) -> Any:
        if isinstance(operand, DeviceArray):
            if operand.device != self.device:
                raise ValueError(
                    f"one operand is on {self.device} and one on {operand.device}: move one"
                )
            return operand
        if not isinstance(operand, list | tuple) and type(operand) not in (np.ndarray, np.memmap):
            raise TypeError(
                f"a DeviceArray cannot be combined with a {type(operand).__name__}: use to_device"
            )
        pixel_type((array := np.asarray(operand)).dtype, "an operand")
        return array


@compiled
def _arithmetic(name: str, spans: Sequence[Span | None], *terms: Any) -> Any:
    for term, span in zip(terms, spans, strict=False):
        if span:
            term._expr.span = span
    return operate(name, [term[0] if isinstance(term, tuple) else term for term in terms])


def _span_of(name: str, terms: Sequence[Any], spans: Sequence[Span | None]) -> Span | None:
    """Return the span that the same arithmetic on lazy images would give its result."""
    if name == "astype":
        return span_in(terms[0].dtype, spans[0])
    operands = (
        operand_of(term[0] if isinstance(term, tuple) else term, span)
        for term, span in zip(terms, spans, strict=True)
    )
    plan = widening(name, tuple(operands))
    return plan.span if plan else None


@compiled
def _statistic(image: Any, *arguments: Any) -> Any:
    return image._statistic(*arguments)


def to_device(array: ArrayLike, device: DeviceLike) -> DeviceArray:
    """Copy an array to a device, so that a chain of filters pays for the transfer once.

    Parameters
    ----------
    array
        Any kind of array.
    device
        A name from `devices`, such as "cuda".

    Returns
    -------
    DeviceArray
        Functions of it run on that device, and leave their results there.

    Examples
    --------
    >>> held = vc.to_device([[1, 2], [3, 4]], "cpu")
    >>> np.asarray(vc.dilate(held, (1, 3)))
    array([[2, 2],
           [4, 4]])
    """
    opened = adapter_of(array).open(array, "array")
    pixel_type(opened.dtype, "array")
    home = opened._queue.device if isinstance(opened, Buffer) else None
    target = choose_device(device, home) or first_gpu() or find("cpu")
    return DeviceArray._upload(target.queue, np.asarray(opened))
