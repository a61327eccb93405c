"""Image files, by their suffix. Output appears whole or not at all."""

from __future__ import annotations

import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from vicinal._files import npy, photos, tiff
from vicinal._files.picture import Picture

__all__ = ["Picture", "check_output", "read", "write"]


class _Format(NamedTuple):
    name: str
    read: Callable[[Path], Picture]
    write: Callable[[BinaryIO, Picture], None]


_JPEG = _Format("JPEG", photos.read_jpeg, photos.write_jpeg)
_TIFF = _Format("TIFF", tiff.read, tiff.write)
_FORMATS = {
    ".png": _Format("PNG", photos.read_png, photos.write_png),
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".npy": _Format("NPY", npy.read, npy.write),
}


def _format_of(path: Path) -> _Format:
    if path.is_dir():
        raise ValueError(f"{path} is a folder, not an image file")
    if path.suffix.lower() not in _FORMATS:
        raise ValueError(f"{path} must end in one of {', '.join(_FORMATS)}")
    return _FORMATS[path.suffix.lower()]


def read(path: Path) -> Picture:
    format = _format_of(path)
    if path.stat().st_size == 0:
        raise ValueError(f"{path} is empty")
    try:
        return format.read(path)
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # decoders share no base class for a damaged file
        raise ValueError(f"{path} cannot be read as {format.name}: {error}") from error


def check_output(path: Path) -> None:
    """Raise now what `write` would raise about the path, after all the work."""
    _format_of(path)
    if not path.parent.is_dir():
        raise ValueError(f"the folder {path.parent} does not exist")


def write(path: Path, picture: Picture) -> None:
    format, target = _format_of(path), path.resolve()  # through a link, not over it
    draft = target.with_name(f".vicinal-{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            format.write(file, picture)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        draft.unlink(missing_ok=True)
