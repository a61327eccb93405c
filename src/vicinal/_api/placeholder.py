"""Stands for an array while a function is traced."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._interop.arrays import adapter_of, as_numpy


@dataclass(eq=False)
class Placeholder:
    """Stands for an array argument of a function that `jit` is tracing."""

    shape: tuple[int, ...]
    dtype: Type
    array: Any  # until the trace ends
    is_tracked: bool = False  # by PyTorch or JAX, for a gradient or a transformation
    is_read: bool = False
    has_channels_first: bool = False  # as its array's adapter has it

    def values(self, name: str) -> NDArray[Any]:
        """Return the array's values, for a filter that takes them as weights or a footprint."""
        if self.array is None and self.is_tracked:
            raise TypeError(
                f"{name} is being traced, but its values are needed: pass a NumPy array"
            )
        if self.array is None:
            raise TypeError("an argument of a function under vicinal.jit was kept after its call")
        self.is_read = True
        return as_numpy(self.array, name)

    def detached(self) -> Any:
        """Return the array without any gradient, or None if a transformation hides its values."""
        array = adapter_of(self.array).detached(self.array)
        self.is_read |= array is not None
        return array
