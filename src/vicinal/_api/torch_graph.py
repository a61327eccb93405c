"""The way into `torch_compile`, which imports PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def in_torch_graph(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Make a call one step of the graph that `torch.compile` is building."""
    from vicinal._api import torch_compile

    return torch_compile.call(function, arguments, keywords)
