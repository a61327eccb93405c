"""The taps of a Gaussian's derivatives, for sigmas on the host and for those on a device.

The n-th derivative of a Gaussian is that times a Hermite polynomial. Sampled and cut off, the
product no longer gives 0 for a constant, nor a ramp's slope. So the polynomial here is the one that
is orthogonal to all lower ones under the *sampled* bell. The taps are then exact for every
polynomial of degree n + 1, and tend to the usual ones as sigma and the radius grow.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

LEAST_SIGMA = 1e-15  # SciPy skips an axis with no more


def least_sigma(order: int) -> float:
    """Return the sigma at which the taps have become finite differences."""
    return 0.25 * math.sqrt(order) or LEAST_SIGMA


def derivative_taps(
    bell: Any, steps: Any, moments: Sequence[Any], apply: Callable[..., Any]
) -> Any:
    """Return the taps of order n, by Chebyshev's algorithm (Gautschi 1982).

    `moments` are Σ bell·steps²ⁱ, for i from 0 to n. `apply` calls a ufunc by its name.
    """

    def less(value: Any, share: Any, other: Any) -> Any:
        return apply("subtract", value, apply("multiply", share, other))

    # Each row has the moments of the bell times one polynomial, from the first that is not 0.
    earlier, taps = bell, apply("multiply", bell, steps)
    earlier_row, row = moments, moments[1:]
    while len(row) > 1:
        share = apply("divide", row[0], earlier_row[0])
        earlier, taps = taps, less(apply("multiply", taps, steps), share, earlier)
        pairs = zip(row[1:], earlier_row[1:], strict=False)
        earlier_row, row = row, [less(own, share, other) for own, other in pairs]
    return apply("divide", taps, apply("divide", row[0], float(math.factorial(len(moments) - 1))))
