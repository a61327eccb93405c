"""What the command says on its error stream."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from vicinal._devices import DeviceError
from vicinal._io.advice import AdviceError
from vicinal._io.urls import without_secrets
from vicinal._runtime.progress import Progress


def printable(text: object) -> str:
    """Return text with its control characters escaped, so that no terminal obeys them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def report(message: object) -> None:
    """One line, above any progress bar."""
    tqdm.write(
        printable(" ".join(["vicinal:", *without_secrets(str(message)).split()])), file=sys.stderr
    )


class _Bar(Progress):
    def __init__(self, bar: Any) -> None:
        self._bar, self._done = bar, 0.0

    def expect(self, passes: float) -> None:
        self._bar.total += passes

    def advance(self, passes: float) -> None:
        self._done += passes
        self._bar.update(min(self._done, self._bar.total) - self._bar.n)  # shares are rounded


@contextmanager
def progress_bar(title: str, passes: int) -> Iterator[Progress]:
    """Shown only on a terminal. Any passes before the last few announce themselves."""
    form = "{l_bar}{bar}| {n:.1f}/{total:.1f} passes [{elapsed}<{remaining}]"
    with tqdm(
        desc=printable(title), total=passes, disable=None, leave=False, bar_format=form, miniters=0
    ) as bar:
        yield _Bar(bar)


def attempt(work: Callable[[], bool], subject: object = "") -> bool:
    """Do some work, and return whether it succeeded. A report of failure names the subject.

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
    except AdviceError as error:
        cause = error.spelt(for_command=True)
    except (ValueError, TypeError, OverflowError, DeviceError) as error:
        cause = str(error)
    report(cause if str(subject) in cause else f"{subject}: {cause}")
    return False
