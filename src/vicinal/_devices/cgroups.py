"""The share of the processor that Linux allows a container."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}  # versions 2 and 1


def allowed_cores(root: Path = Path("/")) -> float:
    """The tightest quota of this process's control groups, rounded up; or else infinity."""
    return min(_quotas(root), default=math.inf)


def _quotas(root: Path) -> Iterator[int]:
    with contextlib.suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            for controller in _FILES.keys() & controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                for each in (group, *group.parents):  # a container sees its own as the topmost
                    yield from _quota(
                        root / "sys/fs/cgroup" / controller / each, _FILES[controller]
                    )


def _quota(folder: Path, names: list[str]) -> Iterator[int]:
    """A group with none has no such files, or says "max" or -1."""
    with contextlib.suppress(OSError, ValueError):
        time, period = (int(word) for n in names for word in (folder / n).read_text().split())
        if time > 0:
            yield math.ceil(time / period)
