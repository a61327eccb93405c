"""The public functions that turn an image into an image. The command and xarray offer each."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

_PACKAGE = importlib.import_module("vicinal")

FILTERS: Mapping[str, Callable[..., Any]] = {
    name: function
    for name in _PACKAGE.__all__
    if inspect.isfunction(function := getattr(_PACKAGE, name))
    and "image" in inspect.signature(function).parameters
}
