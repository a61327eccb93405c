"""Compiled kernels on disk. A right result never depends on it, so its failures are silent."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import platformdirs

from vicinal._forks import without_forks

_T = TypeVar("_T")
_SUFFIX = ".vicinal-kernel"
_MOST_BYTES = 256 << 20
_TRIM_ONE_IN = 32  # stores


def is_on() -> bool:
    return os.environ.get("VICINAL_CACHE_DIR") != ""


@without_forks()
def compiled(key: str, translate: Callable[[], bytes], load: Callable[[bytes], _T]) -> _T:
    """`key` holds everything that can change the binary."""
    if not is_on():
        return load(translate())
    folder = os.environ.get("VICINAL_CACHE_DIR")
    digest = hashlib.sha256(key.encode()).digest()
    path = Path(folder or platformdirs.user_cache_dir("vicinal"), digest.hex() + _SUFFIX)
    with contextlib.suppress(OSError, RuntimeError):  # not there, or the driver disowns it
        stored = path.read_bytes()
        seal, binary = stored[: len(digest)], stored[len(digest) :]
        if seal == _seal(digest, binary):  # a damaged binary would crash its loader
            return load(binary)
    binary = translate()
    with contextlib.suppress(OSError):
        _store(path, _seal(digest, binary) + binary)
        if digest[0] % _TRIM_ONE_IN == 0:
            _trim(path.parent)
    return load(binary)


def _seal(digest: bytes, binary: bytes) -> bytes:
    return hashlib.sha256(digest + binary).digest()


def _store(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"draft-{os.urandom(8).hex()}{_SUFFIX}")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    """Drop the kernels that were used longest ago."""
    files = [(path.stat(), path) for path in folder.glob(f"*{_SUFFIX}")]
    kept = 0
    for status, path in sorted(files, key=lambda file: file[0].st_atime, reverse=True):
        kept += status.st_size
        if kept > _MOST_BYTES:
            path.unlink(missing_ok=True)
