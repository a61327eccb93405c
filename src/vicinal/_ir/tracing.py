"""Separates a plan's structure from its sizes and values, by tracing the code that makes it.

Planning is ordinary Python. Run on a `Size` in place of an integer, or a `Param` in place of a
value, it leaves a trace: the arithmetic that it did with them, and a guard for each decision that
depended on them. A trace compiles to a short function, which redoes that arithmetic for other sizes
and values, or gives None where a guard fails. This is how PyTorch treats dynamic shapes.

Any use that a trace cannot follow, such as `range(size)`, guards that the size stays as it is. So
code that knows nothing of tracing is still right, and only less general.
"""

from __future__ import annotations

import functools
import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

_T = TypeVar("_T")
_Terms: TypeAlias = tuple[tuple[str, int], ...]  # integer variables, sorted, each with its factor

_SIZES, _VALUES = 1, 2  # what a line of code depends on, as bits
_LARGEST_COMPARED = 4096  # elements; equal arrays up to this size share a name


class Trace:
    """Straight-line code with guards. It holds only names that it made, and integers."""

    def __init__(self) -> None:
        self._lines: list[tuple[str, str] | _Terms] = []  # a variable or "", and its code; a bound
        self._variables: dict[str, str] = {}  # by their code
        self._constants: dict[Hashable, tuple[str, object]] = {}
        self._bounds: dict[_Terms, tuple[float, float]] = {}
        self._integers: dict[str, int] = {}
        self._pinned: set[str] = set()
        self._guards: set[str] = set()
        self.is_finished = False

    def param(self, code: str, value: Any) -> Any:
        """Stands for `value`, which the compiled function finds by `code`."""
        return Param(self, self._variable(code), value)

    def sizes(self, code: str, value: Any) -> Any:
        """Return nested tuples in which each integer is traced as a size."""
        if type(value) is int:
            self._integers[name := self._variable(code)] = value
            return self.linear([(name, 1)], value)
        if not isinstance(value, tuple):
            return value
        name = self._variable(code)
        return _like(value, (self.sizes(f"{name}[{i}]", item) for i, item in enumerate(value)))

    def linear(self, terms: Iterable[tuple[str, int]], value: int) -> Any:
        """A sum of terms and a constant, which now comes to `value`."""
        kept = tuple(term for term in terms if term[1] and term[0] not in self._pinned)
        return Size(self, kept, value) if kept else value

    def bound(self, size: Size, low: float, high: float) -> None:
        """Guard that low ≤ size ≤ high. All guards on one sum of terms merge into one."""
        assert not self.is_finished, "a size has outlived its trace"
        scale = math.gcd(*(n for _, n in size.terms)) * (1 if size.terms[0][1] > 0 else -1)
        terms, offset = tuple((name, n // scale) for name, n in size.terms), self.offset(size)
        low, high = sorted((end - offset) * (1 if scale > 0 else -1) for end in (low, high))
        low = low if low == -math.inf else -(-low // abs(scale))
        high = high if high == math.inf else high // abs(scale)
        if terms not in self._bounds:
            self._lines.append(terms)
        least, most = self._bounds.get(terms, (low, high))
        self._bounds[terms] = low, high = max(low, least), min(high, most)
        if low == high and len(terms) == 1:
            self._pinned.add(terms[0][0])

    def guard(self, code: str) -> None:
        if code not in self._guards:
            self._guards.add(code)
            self._lines.append(("", f"if not ({code}): return"))

    def offset(self, size: Size) -> int:
        return size.value - sum(n * self._integers[name] for name, n in size.terms)

    def spell(self, value: Any) -> str:
        """Code for a value, which may be or hold traced ones."""
        if isinstance(value, Param):
            return value.name
        if isinstance(value, Size):
            return self._variable(_sum(value.terms, self.offset(value)))
        if type(value) is int:
            return f"({value})"
        if _trace_of(value):
            if isinstance(value, Span):
                return f"range({self.spell(value.start)}, {self.spell(value.stop)})"
            items = f"({''.join(f'{self.spell(item)}, ' for item in value)})"
            return (
                items
                if type(value) in (tuple, list)
                else f"new({self.spell(type(value))}, {items})"
            )
        key: Hashable = id(value)
        if isinstance(value, np.ndarray) and value.size <= _LARGEST_COMPARED:
            key = value.shape, value.dtype, value.tobytes()
        elif type(value) in (bytes, str) or (
            type(value) is tuple and all(type(item) is int for item in value)
        ):
            key = value
        return self._constants.setdefault(key, (f"c{len(self._constants)}", value))[0]

    def _variable(self, code: str) -> str:
        assert not self.is_finished, "a value has outlived its trace"
        if code.isidentifier():
            return code
        if code not in self._variables:
            self._variables[code] = name = f"v{len(self._lines)}"
            self._lines.append((name, code))
        return self._variables[code]

    def finish(self, result: Any) -> Replay:
        """The function of `sizes` and `values` that gives `result`, less any dead code."""
        lines = [("", f"return {self.spell(result)}")]
        self.is_finished, used = True, set(_names(lines[0][1]))
        for line in reversed(self._lines):
            name, code = line if isinstance(line[0], str) else self._spell_bound(line)
            if not name or name in used:
                lines.append((name, code))
                used.update(_names(code))
        constants = {name: value for name, value in self._constants.values() if name in used}
        return Replay(lines[::-1], constants)

    def _spell_bound(self, terms: Any) -> tuple[str, str]:
        low, high = self._bounds[terms]
        ends = f"{low} <= " * (low > -math.inf), f" <= {high}" * (high < math.inf)
        return "", f"if not {ends[0]}{_sum(terms, 0)}{ends[1]}: return"


class Replay:
    """A finished trace. It is compiled when first run, which most never are.

    `run(sizes, values, key)` checks the sizes first. What follows from the values alone, such as a
    Gaussian's taps, is kept from the last run if their `key` is the same.
    """

    def __init__(self, lines: Sequence[tuple[str, str]], constants: dict[str, Any]) -> None:
        self._lines, self.nbytes = lines, sum(len(code) for _, code in lines)
        self._scope = constants | {"new": tuple.__new__, "kept": [(object(), ())]}
        self.run: Callable[[Any, Any, Hashable], Any] = self._compile

    @property
    def source(self) -> str:
        depends, parts = {"sizes": _SIZES, "values": _VALUES}, defaultdict[int, list[str]](list)
        for name, code in self._lines[:-1]:
            depends[name] = functools.reduce(
                operator.or_, (depends.get(n, 0) for n in _names(code)), 0
            )
            parts[depends[name]].append(f"{name} = {code}" if name else code)
        later = [*parts[_SIZES | _VALUES], self._lines[-1][1]]
        shared = {n for line in later for n in _names(line) if depends.get(n) == _VALUES}
        names = f"({''.join(f'{name}, ' for name in sorted(shared))})"
        of_values = ["last, shared = kept[0]", "if key == last:", f"    {names} = shared", "else:"]
        of_values += [f"    {line}" for line in (*parts[_VALUES], f"kept[0] = key, {names}")]
        lines = [*parts[_SIZES], *(of_values if parts[_VALUES] else ()), *later]
        return "\n    ".join(["def replay(sizes, values, key):", *lines])

    def _compile(self, *arguments: Any) -> Any:
        exec(self.source, self._scope, defined := dict[str, Any]())
        self.run = defined["replay"]
        return self.run(*arguments)


def _names(code: str) -> list[str]:
    return re.findall(r"\b(?:[vc]\d+|sizes|values)\b", code)


def _sum(terms: _Terms, offset: int) -> str:
    parts = [name if n == 1 else f"{n} * {name}" for name, n in terms]
    return " + ".join(parts + [f"{offset}"] * (offset != 0))


def _like(example: Any, items: Iterable[Any]) -> Any:
    return list(items) if isinstance(example, list) else tuple.__new__(type(example), items)


def _pinning(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """An operator and its reflection, which a trace does not follow."""
    return (
        lambda self, other: function(int(self), static(other)),
        lambda self, other: function(static(other), int(self)),
    )


def _comparison(function: Callable[[Any, Any], bool], edge: int) -> Callable[[Size, Any], bool]:
    """A comparison whose answer changes where the difference of its sides reaches `edge`."""

    def compare(self: Size, other: Any) -> bool:
        if not isinstance(other, int | Size):
            return function(int(self), other)
        if isinstance(difference := self - other, Size):
            ends = (edge, math.inf) if difference.value >= edge else (-math.inf, edge - 1)
            self.trace.bound(difference, *ends)
        return function(example(difference), 0)

    return compare


class Size:
    """An integer that is a linear function of a trace's variables. It passes for an `int`."""

    __slots__ = ("terms", "trace", "value")
    __array_ufunc__ = None  # NumPy then leaves its operators to ours

    def __init__(self, trace: Trace, terms: _Terms, value: int) -> None:
        self.trace, self.terms, self.value = trace, terms, value

    def __index__(self) -> int:
        self.trace.bound(self, self.value, self.value)
        return self.value

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, Size):
            is_whole = isinstance(other, int)
            return (
                self.trace.linear(self.terms, self.value + other) if is_whole else int(self) + other
            )
        factors = dict(self.terms)
        for name, n in other.terms:
            factors[name] = factors.get(name, 0) + n
        return self.trace.linear(sorted(factors.items()), self.value + other.value)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Size):
            return _nonlinear("*", self, other, self.value * other.value)
        if not isinstance(other, int):
            return int(self) * other
        return self.trace.linear(((name, n * other) for name, n in self.terms), self.value * other)

    def __floordiv__(self, other: Any) -> Any:
        if not isinstance(other, int | Size):
            return int(self) // other
        if isinstance(other, int) and not any(n % other for _, n in self.terms):
            terms = ((name, n // other) for name, n in self.terms)
            return self.trace.linear(terms, self.value // other)
        return _nonlinear("//", self, other, self.value // example(other))

    def __rfloordiv__(self, other: Any) -> Any:
        if not isinstance(other, int):
            return other // int(self)
        return _nonlinear("//", other, self, other // self.value)

    def __mod__(self, other: Any) -> Any:
        return self - self // other * other

    def __rmod__(self, other: Any) -> Any:
        return other - other // self * self

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __abs__(self) -> Any:
        return self if self >= 0 else -self

    __radd__, __rmul__ = __add__, __mul__
    __lt__, __le__ = _comparison(operator.lt, 0), _comparison(operator.le, 1)
    __ge__, __gt__ = _comparison(operator.ge, 0), _comparison(operator.gt, 1)
    __truediv__, __rtruediv__ = _pinning(operator.truediv)
    __pow__, __rpow__ = _pinning(operator.pow)
    __or__, __ror__ = _pinning(operator.or_)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, int | float | np.number | Size) and self >= other and self <= other

    def __bool__(self) -> bool:
        return self != 0

    def __hash__(self) -> int:
        return hash(int(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(int(self), dtype)

    def bit_length(self) -> int:
        return int(self).bit_length()

    def __format__(self, specification: str) -> str:
        return format(int(self), specification)

    def __repr__(self) -> str:
        return f"{self}"


def _nonlinear(sign: str, left: Any, right: Any, value: int) -> Any:
    trace: Trace = (left if isinstance(left, Size) else right).trace
    left, right = (
        trace.linear(x.terms, x.value) if isinstance(x, Size) else x for x in (left, right)
    )
    if sign == "*" and not (isinstance(left, Size) and isinstance(right, Size)):
        return left * right
    if not (isinstance(left, Size) or isinstance(right, Size)):
        return value
    if sign == "//" and isinstance(right, Size):
        bool(right)  # guards against a division by zero
    return trace.sizes(f"{trace.spell(left)} {sign} {trace.spell(right)}", value)


class Span:
    """A `range` of step 1 with a traced end. See `interval`."""

    __slots__ = ("start", "stop")

    def __init__(self, start: int, stop: int) -> None:
        self.start, self.stop = start, stop

    def __bool__(self) -> bool:
        return self.start < self.stop

    def __eq__(self, other: Any) -> bool:
        return bool((self.start, self.stop) == (other.start, other.stop))

    def __len__(self) -> int:
        return int(extent(cast(range, self)))

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.start, self.stop))


def interval(start: int, stop: int) -> range:
    """`range(start, stop)`, which leaves its ends free to change."""
    is_traced = type(start) is Size or type(stop) is Size  # type: ignore[comparison-overlap]
    return cast(range, Span(start, stop)) if is_traced else range(start, stop)


def extent(span: range) -> int:
    """`len(span)`, likewise."""
    return max(span.stop - span.start, 0)


class Param:
    """A value that is bound at the call, such as weights. Use it through `apply` and `static`."""

    __slots__ = ("name", "trace", "value")
    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, trace: Trace, name: str, value: Any) -> None:
        self.trace, self.name, self.value = trace, name, value

    def __getattr__(self, name: str) -> Any:
        """An array's form, which a guard then holds fixed."""
        if name not in ("shape", "dtype", "ndim", "size", "nbytes"):
            raise AttributeError(f"a parameter's {name} can be read only through apply")
        return static(self.trace.param(f"{self.name}.{name}", getattr(self.value, name)))

    def __bool__(self) -> bool:
        raise TypeError("a parameter can decide a branch only through static")


def is_traced(value: Any) -> bool:
    """Whether a value is or holds a size or a parameter."""
    return _trace_of(value) is not None


def _trace_of(value: Any) -> Trace | None:
    if isinstance(value, Size | Param):
        return value.trace
    if isinstance(value, Span):
        value = value.start, value.stop
    return (
        next(filter(None, map(_trace_of, value)), None) if isinstance(value, tuple | list) else None
    )


def example(value: _T) -> _T:
    """What a value is in the call being traced. It sets no guard, so it must decide nothing."""
    if isinstance(value, Size | Param):
        return cast(_T, value.value)
    if isinstance(value, Span):
        return cast(_T, range(example(value.start), example(value.stop)))
    return cast(_T, _like(value, map(example, cast(Any, value)))) if _trace_of(value) else value


def apply(function: Callable[..., _T], *arguments: Any) -> _T:
    """Call a pure function. If an argument is or holds a traced one, the result is a `Param`."""
    if not (trace := _trace_of(arguments)):
        return function(*arguments)
    code = f"{trace.spell(function)}({', '.join(map(trace.spell, arguments))})"
    return cast(_T, trace.param(code, function(*example(arguments))))


def static(value: _T) -> _T:
    """The plain value of a traced one, which a guard then holds fixed."""
    if isinstance(value, Size):
        return cast(_T, int(value))
    if isinstance(value, Param):
        trace, plain = value.trace, value.value
        if isinstance(plain, np.ndarray):
            _ = value.shape, value.dtype
            trace.guard(f"{value.name}.tobytes() == {trace.spell(plain.tobytes())}")
        elif isinstance(plain, float):  # NaN equals itself here, and −0 does not equal 0
            trace.guard(f"{value.name}.hex() == {trace.spell(plain.hex())}")
        else:
            trace.guard(f"{value.name} == {trace.spell(plain)}")
        return cast(_T, plain)
    if isinstance(value, Span):
        return cast(_T, range(value.start, value.stop))
    return cast(_T, _like(value, map(static, cast(Any, value)))) if _trace_of(value) else value


def decide(function: Callable[..., _T], *arguments: Any) -> _T:
    """Call a pure function whose result is part of the structure."""
    return static(apply(function, *arguments))


def derive(function: Callable[..., _T], *arguments: Any) -> _T:
    """Call a pure function that gives integers, which stay sizes. Its branches set no guards."""
    result: Any = apply(function, *arguments)
    return cast(
        _T, result.trace.sizes(result.name, result.value) if isinstance(result, Param) else result
    )
