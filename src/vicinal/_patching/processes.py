"""Carries a patch into new Python processes, through their environment."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterable, Sequence
from typing import NoReturn

_STARTUP = os.path.join(os.path.dirname(__file__), "startup")


def variables(options: Iterable[str]) -> dict[str, str]:
    """Return the variables under which Python starts patched. `options` are true keywords."""
    others = [each for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    path = os.pathsep.join(dict.fromkeys([_STARTUP, *others]))
    return {"PYTHONPATH": path, "VICINAL_PATCH": ",".join(["on", *options])}


def run(arguments: Sequence[str], options: Iterable[str]) -> NoReturn:
    """Become a patched Python, so that all else behaves as it does under that."""
    command, environment = [sys.executable, *arguments], os.environ | variables(options)
    if os.name == "posix":
        os.execve(sys.executable, command, environment)
    import subprocess

    with subprocess.Popen(command, env=environment) as script:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the script gets it too
    sys.exit(script.returncode)
