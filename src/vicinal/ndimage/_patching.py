"""Puts our functions in place of SciPy's."""

from __future__ import annotations

import contextlib

import scipy.ndimage

from vicinal._rebinding import Rebinding
from vicinal.ndimage._dispatch import OURS

_rebinding = Rebinding()


def patch() -> contextlib.ExitStack:
    """Make `scipy.ndimage`'s filters and morphology ours, for the whole process.

    As a `with` block, it ends by leaving SciPy as it found it.

    >>> import scipy.ndimage
    >>> with patch():
    ...     scipy.ndimage.median_filter.__module__
    'vicinal.ndimage'
    """
    undo = contextlib.ExitStack()
    if not _rebinding:
        undo.callback(unpatch)
        _rebinding.add({getattr(scipy.ndimage, name): ours for name, ours in OURS.items()})
    return undo


def unpatch() -> None:
    """Undo `patch`, also in modules that were imported under it."""
    _rebinding.undo()
