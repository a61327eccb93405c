"""Counts the calls under a patch, by function and by the way that they went."""

from __future__ import annotations

import sys
import threading


class Profile:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.rows: dict[tuple[str, str | None], tuple[int, float]] = {}

    def add(self, function: str, why: str | None, seconds: float) -> None:
        """`why` says why the original took a call, and is None if Vicinal did."""
        with self._lock:
            calls, total = self.rows.get((function, why), (0, 0))
            self.rows[function, why] = calls + 1, total + seconds

    def show(self) -> None:
        """Print the slowest first, on the error stream, which leaves a script's output alone."""
        width = max((len(function) for function, _ in self.rows), default=0)
        lines = [f"{'Function':<{width}}  {'Calls':>8}  {'Seconds':>8}  Ran on"]
        for (function, why), (calls, seconds) in sorted(self.rows.items(), key=lambda r: -r[1][1]):
            way = f"the original: {' '.join(why.split())}" if why else "Vicinal"
            lines.append(f"{function:<{width}}  {calls:>8,}  {seconds:>8.3f}  {way}")
        print(*lines, sep="\n", file=sys.stderr)
