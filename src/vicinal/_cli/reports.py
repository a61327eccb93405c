"""What the command says on its error stream."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable

from tqdm import tqdm

from vicinal._devices import DeviceError


def report(message: object) -> None:
    """One line, above any progress bar."""
    tqdm.write(" ".join(["vicinal:", *str(message).split()]), file=sys.stderr)


def attempt(work: Callable[[], bool], subject: object = "") -> bool:
    """Whether it succeeded. A report names the subject, unless the cause does.

    A warning is a line too.
    """
    try:
        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: report(message)
            return work()
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except MemoryError as error:
        cause = f"out of memory. {error}"
    except (ValueError, TypeError, OverflowError, DeviceError) as error:
        cause = str(error)
    report(cause if str(subject) in cause else f"{subject}: {cause}")
    return False
