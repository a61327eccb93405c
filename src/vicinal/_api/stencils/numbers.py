"""Stand-ins for a stencil's numbers. Their arithmetic is recorded, and redone at each call."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from vicinal._api.operators import Operators, TruthError
from vicinal._ops.graph import Span

MOST_OPERATIONS = 3000  # which NVRTC takes ten seconds to compile

_ADVICE = "to fix its value instead, define the stencil inside a function that takes it"


def span_around(number: int) -> Span:
    """Return the range that a trace takes a whole number to lie in, so as to choose its types."""
    bits = next((bits for bits in (8, 15, 31) if abs(number) < 2**bits), 63)
    return (0 if bits == 8 and number >= 0 else 1 - 2**bits), 2**bits - 1


def _check_within(span: Span, number: int) -> int:
    if not span[0] <= number <= span[1]:
        raise ValueError(
            f"{number} is too large for a stencil's integers: convert them with astype"
        )
    return number


class Tape:
    """The record of one trace: the arithmetic on its numbers, and the count of all its work."""

    def __init__(self) -> None:
        self._steps = list[tuple[Callable[..., Any], Sequence[Any], Any]]()
        self.arguments = self._operations = 0

    def count(self, operations: int) -> None:
        self._operations += operations
        if self._operations > MOST_OPERATIONS:
            raise ValueError(
                f"a stencil may have {MOST_OPERATIONS:,} operations, counting each pixel that it "
                "reads: split it, or use a filter such as correlate for its large windows"
            )

    def argument(self, example: Any) -> Number:
        """Add an argument to the tape. All arguments come before any arithmetic."""
        self.arguments += 1
        return Number(self, self.arguments - 1, example)

    def record(self, function: Callable[..., Any], *operands: Any) -> Number:
        self.count(1)
        example = function(*(o.example if isinstance(o, Number) else o for o in operands))
        self._steps.append((function, operands, _form(example)))
        return Number(self, self.arguments + len(self._steps) - 1, example)

    def replay(self, arguments: Sequence[Any]) -> list[Any]:
        """The value of every number, by its index."""
        values = [*arguments]
        for function, operands, form in self._steps:
            value = function(*(values[o.index] if isinstance(o, Number) else o for o in operands))
            if _form(value) != form:
                raise TypeError(
                    f"{function.__name__} of a stencil's number has given another type or shape "
                    f"than at the first call: {_ADVICE}"
                )
            values.append(value)
        return values


def _form(value: Any) -> Any:
    """Return all that the trace has relied on in a value."""
    return (value.dtype, value.shape) if isinstance(value, np.ndarray) else type(value)


def _operator(function: Any, *, is_reflected: bool = False) -> Callable[..., Any]:
    def method(self: Number, *others: Any) -> Any:
        if any(isinstance(other, Operators) for other in others):
            return NotImplemented
        return self.tape.record(function, *((*others, self) if is_reflected else (self, *others)))

    return method


def _binary(function: Callable[..., Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(function), _operator(function, is_reflected=True)


class Number:
    """A number that is bound at the call, or an array that is computed from such numbers."""

    def __init__(self, tape: Tape, index: int, example: Any) -> None:
        self.tape, self.index, self.example = tape, index, example

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The type of its value, which is the same at every call, for `isinstance` to find."""
        return type(self) if isinstance(self.example, np.ndarray) else type(self.example)

    __add__, __radd__ = _binary(operator.add)
    __sub__, __rsub__ = _binary(operator.sub)
    __mul__, __rmul__ = _binary(operator.mul)
    __truediv__, __rtruediv__ = _binary(operator.truediv)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv)
    __mod__, __rmod__ = _binary(operator.mod)
    __pow__, __rpow__ = _binary(operator.pow)
    __lshift__, __rlshift__ = _binary(operator.lshift)
    __rshift__, __rrshift__ = _binary(operator.rshift)
    __and__, __rand__ = _binary(operator.and_)
    __or__, __ror__ = _binary(operator.or_)
    __xor__, __rxor__ = _binary(operator.xor)
    __lt__, __le__, __eq__ = map(_operator, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__, __ne__ = map(_operator, (operator.gt, operator.ge, operator.ne))
    __neg__, __pos__, __abs__ = map(_operator, (operator.neg, operator.pos, operator.abs))
    __invert__, __getitem__ = map(_operator, (operator.invert, operator.getitem))
    sum, mean, min, max, clip = map(_operator, (np.sum, np.mean, np.min, np.max, np.clip))

    def span(self) -> Span:
        """Return the range of a whole number, in which every call with this trace will have it.

        An argument that leaves its range is traced again. One that is derived has room to spare.
        """
        is_argument = self.index < self.tape.arguments
        span = span_around(self.example if is_argument else max(abs(self.example), 2**15))
        if not is_argument:
            self.tape.record(_check_within, span, self)
        return span

    def astype(self, dtype: Any) -> Number:
        return self.tape.record(lambda value: np.asarray(value).astype(dtype)[()], self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        return self.__array_function__(getattr(ufunc, method), (), inputs, keywords)

    def __array_function__(self, function: Any, types: Any, inputs: Any, keywords: Any) -> Any:
        if any(isinstance(each, Operators) for each in inputs) or "out" in keywords:
            return NotImplemented
        call = functools.wraps(function)(functools.partial(function, **keywords))
        return self.tape.record(call, *inputs)

    def __bool__(self) -> NoReturn:
        raise TruthError(
            "a stencil cannot branch on a number, which is bound at the call: "
            f"choose with vicinal.where, or {_ADVICE}"
        )

    def __index__(self) -> NoReturn:
        raise TypeError(
            "an offset or a loop's length must be constant, but a number is bound at the call: "
            + _ADVICE
        )

    def __float__(self, *ignored: Any, **keywords: Any) -> NoReturn:
        raise TypeError(
            "a stencil's number is bound at the call, so it has no value here: "
            f"use NumPy's functions in place of math's, or {_ADVICE}"
        )

    __int__ = __round__ = __array__ = __float__
