"""Output appears whole or not at all: it is written under another name, and then renamed."""

from __future__ import annotations

import ctypes
import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_HERE, _EXCHANGE = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux, and RENAME_SWAP on macOS


@contextmanager
def drafting(path: Path, *, overwrite: bool, is_folder: bool = False) -> Iterator[Path]:
    """Make an empty file or folder, which replaces `path` if all goes well.

    While it is to replace something, only its owner can read it.
    """
    target = path.resolve()  # through a link, not over it
    draft, mode = _beside(target), 0o700 if target.exists() else 0o777
    try:
        if is_folder:
            draft.mkdir(mode)
        else:
            draft.touch(mode & 0o666, exist_ok=False)
        yield draft
        _flush(draft)
        check_absent(path, overwrite=overwrite)  # it may have appeared meanwhile
        if target.exists():
            shutil.copymode(target, draft)
        if target.exists() and (is_folder or target.is_dir()):
            _swap(draft, target)
        else:
            draft.replace(target)
    except OSError as error:
        if error.filename and not str(error.filename).startswith(str(draft)):
            raise
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        shutil.rmtree(scratch_folder(draft), ignore_errors=True)
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)


def scratch_folder(draft: Path) -> Path:
    """The name of a folder for temporary files beside a draft, which goes when the draft does."""
    return draft.with_stem(f"{draft.stem}-work")


def check_absent(path: Path, *, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))


def _beside(target: Path) -> Path:
    return target.with_name(f".vicinal-{secrets.token_hex(6)}.part")


def _flush(draft: Path) -> None:
    """Write a draft through to the disk. Some file systems report a full one only now."""
    for path in filter(Path.is_file, draft.rglob("*")) if draft.is_dir() else [draft]:
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def _swap(draft: Path, target: Path) -> None:
    """A rename cannot replace a folder, but most systems can exchange two in one step."""
    if sys.platform != "win32":
        library, names = ctypes.CDLL(None), (os.fsencode(draft), os.fsencode(target))
        if hasattr(library, "renameat2"):
            if library.renameat2(_HERE, names[0], _HERE, names[1], _EXCHANGE) == 0:
                return
        elif hasattr(library, "renamex_np") and library.renamex_np(*names, _EXCHANGE) == 0:
            return
    older = target.rename(_beside(target))
    try:
        draft.rename(target)
    except BaseException:
        older.rename(target)
        raise
    older.rename(draft)
