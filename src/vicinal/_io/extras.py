"""Imports the libraries that only some formats need."""

from __future__ import annotations

import importlib
from typing import Any

from vicinal._forks import without_forks


class MissingExtraError(ValueError):
    """A format's library is not installed."""


def library(name: str, extra: str) -> Any:
    """Return a module, or raise an error that names the extra which installs it."""
    try:
        with without_forks():
            return importlib.import_module(name)
    except ModuleNotFoundError:
        raise MissingExtraError(f'needs {name}: pip install "vicinal[{extra}]"') from None
