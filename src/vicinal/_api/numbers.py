"""Stand-ins for the numbers that a compiled function takes, so that new ones need no new trace.

Arithmetic on one is recorded. Any other use of its value guards that the value stays as it is, so
code that knows nothing of them is still right.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from vicinal._api.operators import Operators
from vicinal._compiler.ir import Type
from vicinal._ir.tracing import Param, apply, decide, static
from vicinal._kernels.numbers import bounds, is_float
from vicinal._ops.arithmetic import COMPARISONS, Term, Unknown
from vicinal._ops.elementwise import filled
from vicinal._ops.graph import Expr
from vicinal._runtime.signatures import freeze

_NUMBERS = frozenset({int, float, *(np.dtype(code).type for code in "bBhHiIlLqQefd")})
_LONGEST = 16  # items of a sequence whose numbers are bound at the call


def _arithmetic(function: Callable[..., Any]) -> tuple[Any, Any]:
    def forward(*operands: Any) -> Any:
        if any(isinstance(each, Operators) for each in operands):
            return NotImplemented
        are_numbers = all(each.__class__ in _NUMBERS for each in operands)
        return derived(function, *operands) if are_numbers else function(*map(fixed, operands))

    return forward, lambda self, other: forward(other, self)


def _decision(function: Any) -> Any:
    """Return a method whose result alone is guarded, as that of a comparison is."""

    def method(*operands: Any) -> Any:
        if any(isinstance(each, Operators) for each in operands):
            return NotImplemented
        are_numbers = all(each.__class__ in _NUMBERS for each in operands)
        return decide(function, *map(_live if are_numbers else fixed, operands))

    return method


def _fixing(function: Callable[..., Any]) -> Any:
    return lambda *operands, **keywords: function(*map(fixed, operands), **keywords)


class TracedNumber(Param):
    """A number that is bound at the call. It passes for one of its own type."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        found = getattr(self.value, name)
        return found if name in ("dtype", "shape", "ndim") else getattr(fixed(self), name)

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)
    __mod__, __rmod__ = _arithmetic(operator.mod)
    __pow__, __rpow__ = _arithmetic(operator.pow)
    __neg__, __pos__, __abs__ = (_arithmetic(f)[0] for f in (operator.neg, operator.pos, abs))
    __lt__, __le__, __eq__ = map(_decision, (operator.lt, operator.le, operator.eq))
    __gt__, __ge__, __ne__ = map(_decision, (operator.gt, operator.ge, operator.ne))
    __bool__, __int__, __round__ = _decision(bool), _decision(int), _decision(round)
    __index__ = _decision(operator.index)
    __floor__, __ceil__, __trunc__ = map(_decision, (math.floor, math.ceil, math.trunc))
    __float__, __hash__, __repr__, __str__, __format__ = map(
        _fixing, (float, hash, repr, str, format)
    )
    __array__ = _fixing(np.array)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return operator.pos, (fixed(self),)

    def __array_ufunc__(  # type: ignore[override]
        self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any
    ) -> Any:
        if method == "__call__" and not keywords:
            return _arithmetic(ufunc)[0](*inputs)
        return getattr(ufunc, method)(*map(fixed, inputs), **keywords)


def _live(value: Any) -> Any:
    """Return a stand-in that has outlived its trace as the plain number that it was."""
    return value.value if type(value) is TracedNumber and value.trace.is_finished else value


def fixed(value: Any) -> Any:
    """Return a value with plain numbers in place of its stand-ins, which guards then hold fixed."""
    if type(value) is dict:
        return {name: fixed(item) for name, item in value.items()}
    if type(value) is tuple or type(value) is list:
        return type(value)(map(fixed, value))
    return static(_live(value)) if type(value) is TracedNumber else value


def as_parameter(value: Any) -> Any:
    """Return a stand-in as a bare parameter, which only `apply` and `decide` can read."""
    value = _live(value)
    return Param(value.trace, value.name, value.value) if type(value) is TracedNumber else value


def derived(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a pure function, and again at each call of a compiled one if it takes a stand-in.

    An array that it then gives may serve as weights. Anything but that or a number is held fixed.
    """
    result = apply(function, *map(_live, arguments))
    if type(result) is not Param or isinstance(result.value, np.ndarray):
        return result
    if type(result.value) not in _NUMBERS:
        return static(result)
    decide(type, result)
    return TracedNumber(result.trace, result.name, result.value)


def without_numbers(value: Any, numbers: list[Any]) -> Hashable:
    """Return a key for a value whose numbers, however deeply nested, join a list."""
    cls: Any = type(value)
    if cls in _NUMBERS:
        numbers.append(value)
        return cls.__name__  # type: ignore[no-any-return]
    if cls is dict:
        return cls, *map(freeze, value), *[without_numbers(v, numbers) for v in value.values()]
    if (cls is tuple or cls is list) and len(value) <= _LONGEST:
        return cls, *[without_numbers(item, numbers) for item in value]
    return (freeze(value),)


def with_numbers(value: Any, numbers: Iterator[Any]) -> Any:
    """Return a value with other numbers in the places of those that `without_numbers` takes."""
    if (cls := type(value)) is dict:
        return {name: with_numbers(item, numbers) for name, item in value.items()}
    if (cls is tuple or cls is list) and len(value) <= _LONGEST:
        return cls([with_numbers(item, numbers) for item in value])
    return next(numbers) if cls in _NUMBERS else fixed(value)


def stays_bound(name: str, operands: Sequence[Any], number: Any) -> bool:
    """Whether the types and the steps of some arithmetic are the same for other such numbers."""
    if number.trace.is_finished or (name == "power" and number is operands[1]):
        return False
    if isinstance(number.value, float | np.floating):
        return not decide(math.isnan, number)
    types = [each.dtype for each in operands[name == "where" :] if isinstance(each, Operators)]
    if name in COMPARISONS and types[0].kind in "iu":
        return bool(bounds(types[0])[0] <= number <= bounds(types[0])[1])
    return name == "divide" or any(map(is_float, types))


def as_term(number: Any, like: Expr) -> Term:
    """Return a stand-in as an operand of arithmetic on images like one."""

    def as_type(dtype: Type) -> Expr:
        return filled(like, apply(np.full, (1,) * len(like.shape), number, dtype))

    is_weak = type(number.value) in (int, float)
    return Unknown(type(number.value), as_type) if is_weak else as_type(number.dtype)
