"""The public functions by their kind. The command and xarray offer each."""

from __future__ import annotations

import importlib
import inspect
import typing
from collections.abc import Callable, Mapping
from typing import Any

_PACKAGE = importlib.import_module("vicinal")

_FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    name: function
    for name in _PACKAGE.__all__
    if inspect.isfunction(function := getattr(_PACKAGE, name))
}


def shared_keywords(function: Callable[..., Any]) -> Mapping[str, Any]:
    hints = typing.get_args(typing.get_type_hints(function).get("keywords"))
    return hints[0].__annotations__ if hints else {}


def _in(package: str) -> dict[str, Callable[..., Any]]:
    return {
        n: f for n, f in _FUNCTIONS.items() if f.__module__.startswith(f"{__package__}.{package}")
    }


# These five kinds turn an image into an image.
FILTERS = {n: f for n, f in _in("filters").items() if "image" in inspect.signature(f).parameters}
FEATURES = _in("features")
TONES = _in("tone") | _in("matching.template")
RESAMPLINGS = _in("resampling")
OBJECTS = {n: f for n, f in _in("objects").items() if "out" in shared_keywords(f)}
THRESHOLDS = {n: f for n, f in _in("objects.thresholds").items() if "multi" not in n}
TABLES = {n: f for n, f in _in("objects").items() if "memory" in shared_keywords(f)}
