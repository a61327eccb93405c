"""Runs an operator again on GPU tensors that lie as earlier ones did, with nothing to work out.

PyTorch calls a backward pass in a thread of its own, where Python runs on cold caches. Beside small
kernels, every step that is saved there counts twice.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import Any

import torch

from vicinal._interop.dlpack import PACK_ALIGNMENT
from vicinal._interop.operators import Operator
from vicinal._interop.site import Site, all_opened
from vicinal._runtime.cache import CACHE, Entry
from vicinal._runtime.executable import Executable


def key_of(operator: Operator, tensors: Sequence[Any]) -> Hashable:
    """Return what settles a run, or None unless the tensors' pointers are all that it needs."""
    key: list[Any] = [operator]
    for each in tensors:
        if not each.is_cuda or each.is_neg() or each.data_ptr() % PACK_ALIGNMENT:
            return None
        key += each.stride(), each.get_device()
    return tuple(key)


def remember(
    key: Hashable, operator: Operator, results: Sequence[Any], tensors: Sequence[Any]
) -> None:
    """Put a `Rerun` in the cache, if this run has come before."""
    if operator.device is not None or not CACHE.has_seen(key):
        return
    given, outs = [*results, *tensors], len(results)
    site = Site(given, all_opened(given, outs), None, outs)
    with site.planning():
        executable = operator.executable(site)
    if type(executable) is Executable:  # not one that goes by blocks
        CACHE.add(key, Rerun(executable, site.find_queue, results), executable.summary.nbytes)


class Rerun(Entry):
    """An executable, with the way to make its results."""

    def __init__(self, executable: Executable, find_queue: Any, results: Sequence[Any]) -> None:
        self._executable, self._find_queue = executable, find_queue
        self._makers = [
            functools.partial(
                torch.empty_strided, r.shape, r.stride(), dtype=r.dtype, device=r.device
            )
            for r in results
        ]

    def __call__(self, tensors: Sequence[Any]) -> Sequence[Any]:
        self.is_recent, results = True, tuple([make() for make in self._makers])
        arrays = *results, *tensors
        self._executable.start(self._find_queue(), [each.data_ptr() for each in arrays], arrays)
        return results
