"""The entry to the command. `vicinal run` goes first, as it must not wait for the library."""

import argparse
import sys
from typing import NoReturn

from vicinal._patching import processes

_OPTIONS = {
    "inexact": "add the functions whose results differ where pixels tie",
    "eager": "send small calls to Vicinal too",
    "profile": "print each function's calls and time, and where it ran and why",
}


def main() -> NoReturn:
    if sys.argv[1:2] != ["run"]:
        from vicinal._cli import run

        run()
    summary = "Run a Python script with Vicinal behind SciPy and scikit-image."
    parser = argparse.ArgumentParser("vicinal run", description=summary)
    for name, text in _OPTIONS.items():
        parser.add_argument(f"--{name}", action="store_true", help=text)
    parser.add_argument("-m", action="store_true", help="take SCRIPT for the name of a module")
    parser.add_argument("script", metavar="SCRIPT")
    parser.add_argument("rest", metavar="ARGUMENT", nargs="*", help="for the script")
    given = sys.argv[2:]
    first = next((i for i, each in enumerate(given) if each == "-" or each[:1] != "-"), len(given))
    options = parser.parse_args(given[: first + 1])
    chosen = [name for name in _OPTIONS if getattr(options, name)]
    processes.run(["-m"] * options.m + given[first:], chosen)


if __name__ == "__main__":
    main()
