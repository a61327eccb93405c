"""What goes in comes out: how a kind of array is opened, and how a new one is made."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import numpy.ma  # now, since NumPy would import it on first use, which a fork could interrupt

from vicinal._devices import Device, Memory, Queue
from vicinal._devices.host import address_of
from vicinal._planner.views import Layout
from vicinal._runtime.buffers import Array, Buffer


def lost_mask(array: Any, name: str) -> str | None:
    """Say what `numpy.asarray` would drop of an object's missing pixels, if anything."""
    items = (
        array
        if isinstance(array, list | tuple) and array and hasattr(array[0], "shape")
        else [array]
    )
    if any(isinstance(mask := getattr(i, "mask", None), np.ndarray) and mask.any() for i in items):
        return f"the mask of {name} would be lost: pass it to a filter as mask=~{name}.mask"
    if isinstance(attributes := getattr(array, "attrs", None), Mapping):
        value = attributes.get("_FillValue")
        if value is not None and value == value:
            return f"the fill value of {name}, {value}, would be lost: pass nodata=, or fill it"
    return None


class ArrayAdapter:
    """NumPy arrays, and whatever `numpy.asarray` makes one of."""

    title = "a NumPy array"
    has_channels_first = False  # by its library's custom, in a picture
    framework = ""  # our module whose `apply` runs an operator on its tracked arrays

    def open(self, array: Any, name: str) -> Array:
        """Return an array's pixels without a copy.

        On a GPU they bring the queue that orders them.
        """
        if type(array) is np.ndarray:
            return array
        if isinstance(array, np.ma.MaskedArray):
            raise TypeError(
                f"{name} is a masked array, whose mask would be lost: pass {name}.filled()"
            )
        if loss := lost_mask(array, name):
            raise TypeError(loss)
        try:
            return np.asarray(array)
        except ValueError as error:
            raise ValueError(f"{name} is not an array: {error}") from None

    def open_out(self, array: Any) -> Array:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"out must be an array, not {type(array).__name__}")
        if not array.flags.writeable:
            raise ValueError("out is read-only")
        return self.open(array, "out")

    def locate(self, array: Any, is_out: bool) -> tuple[Hashable, Memory] | None:
        """A key for all but its address, and its memory, if that is quicker than opening it."""
        return None

    def is_tracked(self, array: Any) -> bool:
        """Whether an array's library must be told of a filter, through `framework`."""
        return False

    def detached(self, array: Any) -> Any:
        """Return an array's pixels untracked, or None if they are not known yet."""
        return array

    def queue_finder(self, device: Device) -> Callable[[], Queue] | None:
        """What gives the queue for a call's work, if that is not always the device's own."""
        return None

    def new(self, layout: Layout, image: Any, queue: Queue | None) -> tuple[Any, Memory]:
        """An array for the result of filtering `image`, and its memory. No queue means the host."""
        array = np.ndarray(layout.shape, layout.dtype, None, 0, layout.strides)
        return array, address_of(array)

    def finish(self, result: Any, *opened: Array) -> Any:
        """What to return of a `new` array, once the work on it and on the inputs is queued."""
        return result


class BufferAdapter(ArrayAdapter):
    title = "a DeviceArray"

    def open(self, array: Buffer, name: str) -> Array:
        return array

    def open_out(self, array: Buffer) -> Array:
        return array

    def new(self, layout: Layout, image: Any, queue: Queue | None) -> tuple[Any, Memory]:
        array = image._empty(queue, layout)
        return array, array._memory
