"""What a compiled function finds outside its arguments, so that a change to it is followed."""

from __future__ import annotations

import dis
import enum
import functools
import os
import site
import sys
import sysconfig
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeAlias

import numpy as np

from vicinal._runtime.cache import LARGEST_ENTRY
from vicinal._runtime.signatures import freeze

_Path: TypeAlias = tuple[Hashable, ...]

_LARGEST_ARRAY, _MOST_VALUES = 1 << 16, 2000  # that are compared at every call
_MOST_ROOTS = 32
_OPAQUE = object()  # stands for a value whose changes cannot be seen, or not cheaply
_PLAIN = int, float, complex, str, bytes, range, slice, np.generic, np.dtype, enum.Enum, os.PathLike
_CODE = type, types.ModuleType, types.BuiltinFunctionType, np.ufunc, type(np.sum)


@functools.cache
def _is_library(module: str | None) -> bool:
    """Whether a module was installed, so that nobody is likely to change what it holds."""
    if (module or "").partition(".")[0] in ("vicinal", *sys.stdlib_module_names):
        return True
    path = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    folders = *site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")
    return path.startswith(folders)


@functools.lru_cache(maxsize=256)
def _names_in(code: types.CodeType) -> tuple[frozenset[str], frozenset[str]]:
    """Return the globals that some code loads, and all its names. Inner functions count too."""
    own = frozenset(i.argval for i in dis.get_instructions(code) if i.opname == "LOAD_GLOBAL")
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, types.CodeType)]
    loaded = own.union(*(each for each, _ in inner))
    return loaded, frozenset(code.co_names).union(*(each for _, each in inner))


def _captured_by(function: types.FunctionType) -> Iterator[tuple[Hashable, Any]]:
    for name in _names_in(function.__code__)[0] & function.__globals__.keys():
        yield name, function.__globals__[name]
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield name, cell.cell_contents if cell != types.CellType() else None
    if function.__defaults__ or function.__kwdefaults__:
        yield None, (function.__defaults__, function.__kwdefaults__)


class _Snapshot(dict[_Path, Any]):
    """A key for each value that can be reached from a root, by the way to it."""

    def __init__(self, root: Any, ignored: set[_Path], largest: int = _LARGEST_ARRAY) -> None:
        self._ignored, self._largest, self._seen = ignored, largest, dict[int, Any]()
        self.functions = list[Any]()  # those of the user's
        self._add((), root, frozenset())

    @property
    def is_opaque(self) -> bool:
        return any(key is _OPAQUE for key in self.values())

    def _add(self, path: _Path, value: Any, names: frozenset[str]) -> None:
        if path in self._ignored:
            return
        if len(self) > _MOST_VALUES:
            self[()] = _OPAQUE
        elif value is None or value is ... or isinstance(value, _PLAIN):
            self[path] = freeze(value)
        elif type(value) is np.ndarray:
            is_kept = value.nbytes <= self._largest and not value.dtype.hasobject
            self[path] = freeze(value) if is_kept else _OPAQUE
        elif isinstance(value, types.ModuleType) and _is_library(value.__name__):
            pass
        elif id(value) in self._seen and not isinstance(value, types.ModuleType | tuple):
            self[path] = id(value)
        else:
            self._seen[id(value)] = value
            self[path], parts = self._opened(value, names)
            if isinstance(value, types.FunctionType):
                names = _names_in(value.__code__)[1]
            for name, part in parts:
                self._add((*path, name), part, names - {name})

    def _opened(self, value: Any, names: frozenset[str]) -> tuple[Any, Any]:
        """Return a key for a value itself, and its parts by name. A module gives only `names`."""
        cls = type(value)
        if isinstance(value, tuple | list | set | frozenset):
            return (cls, len(value)), enumerate(value)
        if isinstance(value, dict):
            return cls, ((freeze(name), item) for name, item in value.items())
        if cls is types.MethodType:
            return cls, enumerate((value.__func__, value.__self__))
        if cls is functools.partial:
            return cls, enumerate((value.func, value.args, value.keywords))
        if cls in (property, staticmethod, classmethod):
            return cls, [(0, value.fget if cls is property else value.__func__)]
        if isinstance(value, types.ModuleType):
            return value, ((name, vars(value)[name]) for name in names & vars(value).keys())
        if cls is types.FunctionType and not _is_library(value.__globals__.get("__name__")):
            self.functions.append(value)
            return value, _captured_by(value)
        if isinstance(value, type) and not _is_library(value.__module__):
            own = [(n, v) for n, v in vars(value).items() if n[0] != "_" or callable(v)]
            return value, [*own, (None, value.__bases__)]
        if callable(value) and hasattr(value, "__wrapped__"):  # such as another compiled function
            return value, [(0, value.__wrapped__)]
        if cls is types.FunctionType or isinstance(value, _CODE):
            return value, ()
        is_record = not _is_library(cls.__module__) or cls.__name__.endswith("Namespace")
        if is_record and hasattr(value, "__dict__") and not hasattr(cls, "__getattr__"):
            return cls, [*vars(value).items(), (None, cls)]
        return _OPAQUE, ()


class Captures:
    """Watches the globals, closures and attributes that a function can reach."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._roots, self._ignored = [function], set[_Path]()
        self._last, self._version = dict[_Path, Any](), ""
        self._has_opaque_argument = False

    def version(self) -> str | None:
        """Return a key that holds until a captured value changes, or None if nothing can tell."""
        if self.is_empty:
            return self._version
        now = _Snapshot(self._roots, self._ignored)
        if now != self._last:
            self._last, self._version = now, os.urandom(12).hex()
        return None if self._has_opaque_argument or now.is_opaque else self._version

    @property
    def is_empty(self) -> bool:
        """Whether the function reaches nothing but libraries, and so need not be watched."""
        return len(self._last) == 2 and not self._has_opaque_argument

    def note_trace(self, arguments: Any) -> None:
        """Take what a run of the function has changed for its log, and watch its arguments."""
        before, now = self._last, _Snapshot(self._roots, self._ignored)
        paths = before.keys() | now.keys()
        self._ignored |= {path for path in paths if path and before.get(path) != now.get(path)}
        given = _Snapshot(arguments, set(), LARGEST_ENTRY)
        self._has_opaque_argument |= given.is_opaque
        self._roots += [each for each in given.functions if each not in self._roots]
        self._has_opaque_argument |= len(self._roots) > _MOST_ROOTS  # each call brings a new one
        del self._roots[_MOST_ROOTS + 1 :]
        self._last = _Snapshot(self._roots, self._ignored)
