"""What goes in comes out: how a kind of array is opened, and how a new one is made."""

from __future__ import annotations

from typing import Any

import numpy as np

from vicinal._arrays.device_array import Array, DeviceArray, allocate
from vicinal._plan import Layout


class Kind:
    """NumPy arrays, and whatever `numpy.asarray` makes one of."""

    title = "a NumPy array"

    def open(self, array: Any, name: str) -> Array:
        """The same pixels, without a copy. On a GPU they bring the queue that orders their use."""
        if type(array) is np.ndarray:
            return array
        if isinstance(array, np.ma.MaskedArray):
            raise TypeError(
                f"{name} is a masked array, whose mask would be lost: pass {name}.filled()"
            )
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

    def new(self, layout: Layout, image: Any, opened: Any) -> tuple[Any, Array]:
        """An array for the result of filtering `image`, and the same opened."""
        array = layout.new_array()
        return array, array

    def finish(self, result: Any, *opened: Array) -> Any:
        """What to return of a `new` array, once the work on it and on the inputs is queued."""
        return result


class OnDevice(Kind):
    title = "a DeviceArray"

    def open(self, array: DeviceArray, name: str) -> Array:
        return array

    def open_out(self, array: DeviceArray) -> Array:
        return array

    def new(self, layout: Layout, image: Any, opened: Any) -> tuple[Any, Array]:
        array = allocate(opened._queue, layout)
        return array, array
