"""Stand-ins for a stencil's images and their pixels. Arithmetic on them builds expressions."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import NDArray

from vicinal._api.operators import Operators, TruthError, unsupported_call
from vicinal._api.stencils.numbers import Number, Tape
from vicinal._compiler.ir import F32, F64, I64, Type
from vicinal._ir.types import pixel_type
from vicinal._kernels.numbers import bounds, integer, is_float, is_half, sum_type
from vicinal._ops import arithmetic
from vicinal._ops.formulas import Read
from vicinal._ops.graph import Expr, Span
from vicinal._ops.widening import IntegerOperand, exactly, hull, operand_of, retyped

FARTHEST_OFFSET = 255

_ONE = (1,)  # the shape of every expression
_METHODS = {np.sum: "sum", np.mean: "mean", np.min: "min", np.max: "max"}
_METHODS |= {np.amin: "min", np.amax: "max", np.astype: "astype"}
_REARRANGEMENTS = np.ravel, np.reshape, np.transpose, np.flip


def _unsupported(what: str) -> TypeError:
    return TypeError(f"a stencil cannot use {what}")


class WindowCells(Operators):
    """A pixel, or a window of them, which behaves as a small NumPy array does."""

    _precedence = 2

    def __init__(self, tape: Tape, cells: Any, shape: tuple[int, ...] | None = None) -> None:
        """`cells` are expressions of one type."""
        self._tape, cells = tape, np.asarray(cells, object)
        self.cells: NDArray[Any] = cells if shape is None else cells.reshape(shape)
        if not cells.size:
            raise ValueError("a window must hold a pixel, but this slice is empty")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    @property
    def dtype(self) -> Type:
        first: Expr = self.cells.item(0)
        return first.dtype

    def __getitem__(self, index: Any) -> WindowCells:
        return WindowCells(self._tape, self.cells[index])

    def __iter__(self) -> Iterator[WindowCells]:
        return (self[index] for index in range(len(self)))

    def ravel(self) -> WindowCells:
        return WindowCells(self._tape, self.cells.ravel())

    @property
    def T(self) -> WindowCells:
        return WindowCells(self._tape, self.cells.T)

    def _operate(self, name: str, operands: Sequence[Any]) -> WindowCells:
        if name == "astype":
            self._tape.count(self.size)
            return WindowCells(
                self._tape, [retyped(c, operands[1]) for c in self.cells.flat], self.shape
            )
        shapes = [np.shape(o.example if isinstance(o, Number) else _checked(o)) for o in operands]
        self._tape.count(math.prod(shape := np.broadcast_shapes(*shapes)))
        terms = [np.broadcast_to(self._terms(name, each), shape) for each in operands]
        common = tuple(_common(cells) for cells in terms)  # so that all cells get one type
        cells = zip(*(each.flat for each in terms), strict=True)
        results = [exactly(name, each, _ONE, common) for each in cells]
        return WindowCells(self._tape, results, shape)

    def _terms(self, name: str, operand: Any) -> NDArray[Any]:
        """An array of objects, which are the terms that an operand has for each cell."""
        if isinstance(operand, WindowCells):
            return operand.cells
        if operand is None or type(operand) in (int, float):
            return np.array(operand, object)
        is_number = isinstance(operand, Number)
        values = np.asarray(operand.example if is_number else operand)
        is_weak = is_number and type(operand.example) is int  # which may be of any size
        dtype = I64 if is_weak else pixel_type(values.dtype, "an operand")
        terms = np.empty(values.shape, object)
        for index in np.ndindex(values.shape):
            if is_number:
                terms[index] = self._term_of(name, operand[index] if index else operand, dtype)
            else:
                terms[index] = np.array(values[index], dtype)
        return terms

    def _term_of(self, name: str, number: Number, dtype: Type) -> arithmetic.Term:
        kind, own = type(number.example), self.dtype
        if kind is int and name == "power" and not is_float(own):
            self._tape.record(_whole_exponent, number)
        if kind is int and name in arithmetic.COMPARISONS and own.kind in "iu" and own.itemsize < 8:
            least, most = bounds(own)  # it may lie beyond them, as in NumPy
            number = self._tape.record(lambda n: min(max(n, least - 1), most + 1), number)
            return _leaf(number, integer("i", 2 * own.itemsize))
        if kind is int and not is_float(own) and name not in (*arithmetic.COMPARISONS, "divide"):
            return arithmetic.Unknown(kind, functools.partial(_leaf, number), number.span())
        if kind in (int, float):
            return arithmetic.Unknown(kind, functools.partial(_leaf, number))
        return _leaf(number, dtype)

    def _statistic(self, name: str, axis: Any, keepdims: Any, q: Any = None) -> WindowCells:
        """Reduce the cells in C order. Integers are summed in as few bits as will do."""
        if name not in ("sum", "mean", "min", "max"):
            raise _unsupported(f"{name}: a window has sum, mean, min and max")
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        cells = np.moveaxis(self.cells, axes, range(len(axes)))
        terms = WindowCells(self._tape, cells, (-1, *cells.shape[len(axes) :]))
        if name in ("min", "max"):
            result: WindowCells = functools.reduce(getattr(np, f"{name}imum"), terms)
        elif is_float(own := self.dtype):
            result = functools.reduce(operator.add, terms.astype(F32) if is_half(own) else terms)
            result = (result / len(terms) if name == "mean" else result).astype(own)
        else:
            widest = np.zeros(0, own).sum().dtype
            type = sum_type(own, len(terms)) or (F64 if name == "mean" else widest)
            result = functools.reduce(operator.add, terms.astype(type))
            result = result / len(terms) if name == "mean" else result.astype(widest)
        return WindowCells(self._tape, np.expand_dims(result.cells, axes)) if keepdims else result

    def _reduce(
        self, name: str, axis: Any, keepdims: bool, of_numpy: dict[str, Any]
    ) -> WindowCells:
        for keyword in of_numpy:
            raise _unsupported(f"{name} with {keyword}=")
        return self._statistic(name, axis, keepdims)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        if call := unsupported_call(ufunc, method, keywords):
            raise _unsupported(call)
        return self._operate(ufunc.__name__, inputs)

    def __array_function__(self, function: Any, types: Any, inputs: Any, keywords: Any) -> Any:
        if function in (np.where, np.clip) and len(inputs) == 3 and not keywords:
            return self._operate(function.__name__, inputs)
        if function in _METHODS and inputs[0] is self:
            return getattr(self, _METHODS[function])(*inputs[1:], **keywords)
        if function in _REARRANGEMENTS and inputs[0] is self:
            return WindowCells(self._tape, function(self.cells, *inputs[1:], **keywords))
        raise _unsupported(f"numpy.{function.__name__}")

    def __bool__(self) -> NoReturn:
        raise TruthError(
            "a stencil cannot branch on a pixel: choose with vicinal.where, combine conditions "
            "with & and |, and write numpy.minimum and numpy.maximum for min and max"
        )

    def __index__(self) -> NoReturn:
        raise TypeError("an offset or an index must be constant, but this one depends on a pixel")

    def _item(self) -> NoReturn:
        raise _unsupported("a pixel as a Python number: use NumPy's functions in place of math's")

    def __array__(self, *ignored: Any, **keywords: Any) -> NoReturn:
        raise _unsupported("pixels in a NumPy array or as its index: use a window, and astype")


def _checked(operand: Any) -> Any:
    if isinstance(operand, ImageStandIn):
        operand.refuse()
    if isinstance(operand, WindowCells):
        return operand.cells
    if isinstance(operand, Operators):
        raise _unsupported("an image that is not one of its arguments")
    return operand


def _common(cells: NDArray[Any]) -> IntegerOperand | None:
    """Describe an operand whose terms differ from cell to cell, by a span that covers them all."""
    first, *_ = operands = [*map(operand_of, cells.flat)]
    spans = [each.span for each in operands if each and each.span]
    return first and IntegerOperand(
        first.dtype, hull(*spans) if len(spans) == len(operands) else None
    )


def _leaf(number: Number, dtype: Type) -> Expr:
    return Expr(_ONE, dtype, image=number)


def _whole_exponent(exponent: int) -> int:
    if exponent < 0:
        raise ValueError("integers have no negative powers: convert the pixels with astype")
    return exponent


class ImageStandIn(Operators):
    """An argument of a stencil, which is indexed by offsets from the output pixel."""

    def __init__(self, tape: Tape, index: int, dtype: Type, span: Span | None) -> None:
        self._tape, self._index, self._dtype, self._span = tape, index, dtype, span

    @property
    def dtype(self) -> Type:
        return self._dtype

    @property
    def shape(self) -> NoReturn:
        raise _unsupported("the shape of an image: pass what it needs as a number")

    def __getitem__(self, index: Any) -> WindowCells:
        parts = index if isinstance(index, tuple) else (index,)
        spans = [*map(_offsets, parts)]
        self._tape.count(math.prod(map(len, spans)))
        shape = (len(s) for s, part in zip(spans, parts, strict=True) if isinstance(part, slice))
        return WindowCells(self._tape, [*map(self._read, itertools.product(*spans))], tuple(shape))

    def _read(self, offsets: tuple[int, ...]) -> Expr:
        pixel = Expr(_ONE, self._dtype, image=Read(self._index, offsets))
        pixel.span = self._span
        return pixel

    def refuse(self, *ignored: Any, **keywords: Any) -> NoReturn:
        raise _unsupported("a whole image: index it by offsets, as in z[0, 0] or z[-1:2, -1:2]")

    _operate = _statistic = __iter__ = __bool__ = __array__ = __array_function__ = refuse


def _offsets(part: Any) -> range:
    if not isinstance(part, slice):
        span = range(offset := operator.index(part), offset + 1)
    elif part.start is None or part.stop is None:
        raise ValueError("a window needs both of its ends, as in z[-1:2]")
    else:
        span = range(part.start, part.stop, 1 if part.step is None else part.step)
    if span and max(abs(span[0]), abs(span[-1])) > FARTHEST_OFFSET:
        raise ValueError(f"an offset must be from -{FARTHEST_OFFSET} to {FARTHEST_OFFSET}")
    return span
