"""Calls a function with each covered module as soon as that has been imported."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from vicinal._patching.covered import public_module


class ImportWatcher:
    """A finder for `sys.meta_path`, which leaves the finding to the others."""

    def __init__(self, notify: Callable[[ModuleType], None]) -> None:
        self._notify = notify

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not public_module(name):
            return None
        specs = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        if (spec := next(filter(None, specs), None)) and spec.loader:
            spec.loader = _WatchedLoader(spec.loader, self._notify)  # type: ignore[assignment]
        return spec


class _WatchedLoader:
    def __init__(self, loader: Any, notify: Callable[[ModuleType], None]) -> None:
        self._loader, self._notify = loader, notify

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._notify(module)
