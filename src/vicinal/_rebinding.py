"""Puts functions in place of others, also in the modules that have imported one by name."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any, TypeAlias

Function: TypeAlias = Callable[..., Any]

_lock = threading.RLock()


def _places(functions: Mapping[int, object]) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each module's globals that hold one of some functions, and its name there.

    SciPy's private modules keep theirs, so a call that is handed over stays there.
    """
    for title, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and not title.startswith("scipy.ndimage._"):
            scope = object.__getattribute__(module, "__dict__")  # a lazy module stays asleep
            if not functions.keys().isdisjoint(map(id, list(scope.values()))):
                yield from ((scope, k) for k, v in list(scope.items()) if id(v) in functions)


class Rebinding:
    """Substitutions that can be undone, also in the modules that have been imported since."""

    def __init__(self) -> None:
        self._originals: dict[int, tuple[Function, Function]] = {}  # by the substitute, with it
        self._chosen: set[tuple[int, str]] = set()  # the places that held a substitute before

    def add(self, substitutes: Mapping[Function, Function], home: ModuleType | None = None) -> None:
        """Replace some functions. If a module has just defined them, no other one has them yet."""
        new = {id(old): each for old, each in substitutes.items()}
        own = {id(each): (each, old) for old, each in substitutes.items()}
        with _lock:
            self._originals |= own
            if home:
                vars(home).update({k: new[id(v)] for k, v in vars(home).items() if id(v) in new})
                return
            for scope, key in _places(new | own):
                if id(scope[key]) in own:
                    self._chosen.add((id(scope), key))
                else:
                    scope[key] = new[id(scope[key])]

    def undo(self) -> None:
        with _lock:
            for scope, key in _places(self._originals):
                if (id(scope), key) not in self._chosen:
                    scope[key] = self._originals[id(scope[key])][1]
            self._originals, self._chosen = {}, set()

    def __bool__(self) -> bool:
        return bool(self._originals)
