"""The largest windows that operations take."""

from __future__ import annotations

import math
from collections.abc import Sequence

LONGEST_SIDE = 65_535
MOST_CELLS = 2**24
MOST_ITERATIONS = 65_535


class PastLimitError(ValueError):
    """A window is too large, or has no pixel."""


def check_window(shape: Sequence[int], name: str) -> None:
    if not all(1 <= side <= LONGEST_SIDE for side in shape):
        raise PastLimitError(f"{name} must span 1 to {LONGEST_SIDE:,} pixels per axis, not {shape}")


def check_cells(shape: Sequence[int], name: str) -> None:
    check_window(shape, name)
    if math.prod(shape) > MOST_CELLS:
        raise PastLimitError(f"{name} may have {MOST_CELLS:,} cells, not {math.prod(shape):,}")
