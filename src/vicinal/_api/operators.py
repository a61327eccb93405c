"""NumPy's operators and ufuncs, which lazy images and device arrays share."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from vicinal._compiler.ir import Type
from vicinal._ir.types import pixel_type
from vicinal._kernels.pointwise.ufuncs import NAMES

_LARGEST_CONSTANT = 1024  # elements, such as a weight for each channel

Axis: TypeAlias = int | str | Sequence[int] | None


class TruthError(ValueError, TypeError):
    """Python tried to branch on an image."""


def _binary(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    def forward(self: Operators, other: Any) -> Any:
        return self.__array_ufunc__(ufunc, "__call__", self, other)

    def reflected(self: Operators, other: Any) -> Any:
        return self.__array_ufunc__(ufunc, "__call__", other, self)

    return forward, reflected


def _unary(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda self: self.__array_ufunc__(ufunc, "__call__", self)


class Operators:
    """Every operator gives a new array: `a += 1` is `a = a + 1`."""

    __slots__ = ()
    _precedence = 0  # of two kinds that meet, the higher does the work

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def dtype(self) -> Type: ...

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    @abstractmethod
    def _operate(self, name: str, operands: Sequence[Any]) -> Self:
        """Apply a ufunc, "where", "clip" or "astype"."""

    @abstractmethod
    def _statistic(self, name: str, axis: Any, keepdims: Any, q: Any = None) -> Any: ...

    __add__, __radd__ = _binary(np.add)
    __sub__, __rsub__ = _binary(np.subtract)
    __mul__, __rmul__ = _binary(np.multiply)
    __truediv__, __rtruediv__ = _binary(np.divide)
    __floordiv__, __rfloordiv__ = _binary(np.floor_divide)
    __mod__, __rmod__ = _binary(np.remainder)
    __pow__, __rpow__ = _binary(np.power)
    __lshift__, __rlshift__ = _binary(np.left_shift)
    __rshift__, __rrshift__ = _binary(np.right_shift)
    __and__, __rand__ = _binary(np.bitwise_and)
    __or__, __ror__ = _binary(np.bitwise_or)
    __xor__, __rxor__ = _binary(np.bitwise_xor)
    __lt__, __gt__ = _binary(np.less)[0], _binary(np.greater)[0]
    __le__, __ge__ = _binary(np.less_equal)[0], _binary(np.greater_equal)[0]
    __eq__, __ne__ = _binary(np.equal)[0], _binary(np.not_equal)[0]
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if any(each is None or isinstance(each, str) for each in inputs):
            return NotImplemented
        if call := unsupported_call(ufunc, method, keywords):
            raise TypeError(
                f"a {type(self).__name__} has no {call}: take numpy.asarray of it first"
            )
        return operate(ufunc.__name__, inputs)

    def __bool__(self) -> bool:
        raise TruthError(
            f"a {type(self).__name__} has no truth value, so Python cannot branch on its pixels: "
            "choose between images with vicinal.where, and combine masks with & and |"
        )

    def __float__(self) -> float:
        return float(self._item())

    def __int__(self) -> int:
        return int(self._item())

    def _item(self) -> Any:
        if self.shape:
            raise TypeError(f"a {type(self).__name__} of the shape {self.shape} is no one number")
        return np.asarray(self).item()

    def _reduce(self, name: str, axis: Any, keepdims: bool, of_numpy: dict[str, Any]) -> Any:
        """`numpy.mean` and its kin call the method with keywords of their own, and get NumPy's."""
        if of_numpy:
            return getattr(np.asarray(self), name)(axis=axis, keepdims=keepdims, **of_numpy)
        return self._statistic(name, axis, keepdims)

    def min(self, axis: Axis = None, *, keepdims: bool = False, **of_numpy: Any) -> Any:
        """Return the least pixel, as NumPy does. Missing pixels are left out.

        >>> vc.lazy([[3, 1], [4, -1]], nodata=-1).min(axis=1).compute()
        array([1, 4])
        """
        return self._reduce("min", axis, keepdims, of_numpy)

    def max(self, axis: Axis = None, *, keepdims: bool = False, **of_numpy: Any) -> Any:
        """The greatest pixel.

        >>> vc.lazy([[1, 3], [2, 8]]).max(axis=1).compute()
        array([3, 8])
        """
        return self._reduce("max", axis, keepdims, of_numpy)

    def sum(self, axis: Axis = None, *, keepdims: bool = False, **of_numpy: Any) -> Any:
        """Integers are summed in 64 bits, and floats in float64.

        >>> vc.lazy([[1, 3], [2, 8]]).sum(axis=1).compute()
        array([ 4, 10])
        """
        return self._reduce("sum", axis, keepdims, of_numpy)

    def mean(self, axis: Axis = None, *, keepdims: bool = False, **of_numpy: Any) -> Any:
        """The sum over the count.

        >>> vc.lazy([[1, 3], [2, 8]]).mean(axis=1).compute()
        array([2., 5.])
        """
        return self._reduce("mean", axis, keepdims, of_numpy)

    def std(self, axis: Axis = None, *, keepdims: bool = False, **of_numpy: Any) -> Any:
        """The standard deviation, over n.

        >>> vc.lazy([[1, 3], [2, 8]]).std(axis=1).compute()
        array([1., 3.])
        """
        return self._reduce("std", axis, keepdims, of_numpy)

    def median(self, axis: Axis = None, *, keepdims: bool = False) -> Any:
        """The middle pixel, or the mean of the two in the middle.

        >>> vc.lazy([[1, 9, 3], [2, 8, 4]]).median(axis=1).compute()
        array([3., 4.])
        """
        return self._statistic("percentile", axis, keepdims, 50)

    def argmax(self, axis: Axis = None, *, keepdims: bool = False, **of_numpy: Any) -> Any:
        """The index of the first greatest pixel. Over several axes, it counts in C order.

        >>> vc.lazy([[1, 9, 9], [8, 2, 4]]).argmax(axis=1).compute()
        array([1, 0])
        """
        return self._reduce("argmax", axis, keepdims, of_numpy)

    def argmin(self, axis: Axis = None, *, keepdims: bool = False, **of_numpy: Any) -> Any:
        """The index of the first least pixel.

        >>> vc.lazy([[1, 9, 9], [8, 2, 4]]).argmin(axis=1).compute()
        array([0, 1])
        """
        return self._reduce("argmin", axis, keepdims, of_numpy)

    def percentile(
        self, q: float | Sequence[float], axis: Axis = None, *, keepdims: bool = False
    ) -> Any:
        """Return a percentile, interpolated between two ranks as in `numpy.percentile`.

        >>> vc.lazy([1, 2, 3, 10]).percentile([50, 100]).compute()
        array([ 2.5, 10. ])
        """
        return self._statistic("percentile", axis, keepdims, np.asarray(q).tolist())

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert as NumPy does: integers wrap, and floats truncate. Floats saturate; NaN is 0.

        >>> vc.lazy([2.9, 300.0]).astype(np.uint8).compute()
        array([  2, 255], dtype=uint8)
        """
        return self._operate("astype", (self, pixel_type(dtype, "dtype")))

    def clip(self, min: Any = None, max: Any = None, out: None = None) -> Any:
        """Limit the pixels to a range, as `numpy.clip` does.

        >>> vc.lazy([-5, 3, 12]).clip(0, 9).compute()
        array([0, 3, 9])
        """
        if out is not None:
            raise TypeError(f"a {type(self).__name__} has no clip with out=")
        return operate("clip", (self, min, max))


def unsupported_call(ufunc: np.ufunc, method: str, keywords: Mapping[str, Any]) -> str | None:
    """How to name a use of a ufunc in an error, unless it is one that images have."""
    if method == "__call__" and not keywords and ufunc.__name__ in NAMES:
        return None
    call = ufunc.__name__ + f".{method}" * (method != "__call__")
    return call + "".join(f" with {keyword}=" for keyword in keywords)


def operate(name: str, operands: Sequence[Any]) -> Any:
    ours = (each for each in operands if isinstance(each, Operators))
    return max(ours, key=lambda each: each._precedence)._operate(name, operands)


def constant(operand: Any, beside: int) -> tuple[Any] | None:
    """An operand that is a value, in a tuple. None if it has to be read as an image.

    The other operands have up to `beside` pixels.
    """
    if operand is None or isinstance(operand, np.dtype) or type(operand) in (int, float):
        return (operand,)
    is_number = isinstance(operand, int | float | complex | np.generic)
    if not (is_number or isinstance(operand, list | tuple) or type(operand) is np.ndarray):
        return None
    values = np.asarray(operand)
    if values.size > max(min(_LARGEST_CONSTANT, beside - 1), 1) or values.size == 0:
        return None
    return (values.astype(pixel_type(values.dtype, "an operand")),)
