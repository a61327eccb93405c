"""Runs the tests that libraries ship with, under `vicinal.patch(eager=True)`.

    python tests/support/skimage_suite.py [MODULE or FOLDER]...

By default they are scikit-image's. It fails if a test passes only without the patch. Those that
fail either way, as for want of a network, do not count.
"""

import contextlib
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

import vicinal as vc
from vicinal._patching.covered import COVERED, SCIPY

_LEAST_SHARE = 0.8
_OPTIONS = "-c", "pytest.ini", "-p", "no:cacheprovider", "-q", "--tb=no", "--no-summary", "--pyargs"


class _Failures(set):
    __hash__ = object.__hash__  # for pytest, which keeps its plug-ins in a set

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.add(f"{self.path}::{report.nodeid.partition('::')[2]}")

    def pytest_runtest_protocol(self, item):
        self.path = item.path


def main(targets):
    failures, calls = _Failures(), Counter()
    with tempfile.TemporaryDirectory() as away, contextlib.chdir(away):
        Path("pytest.ini").touch()  # our own settings and fixtures stay out of it
        with vc.patch(eager=True, profile=True) as patch:
            status = pytest.main([*_OPTIONS, *targets], [failures])
        rest = _Failures()
        if failures:
            pytest.main([*_OPTIONS, *sorted(failures)], [rest])
    for (function, why), (count, _) in patch.gates.profile.rows.items():
        calls[function.startswith(SCIPY), not why] += count
    for is_scipy, name in enumerate(["scikit-image", "SciPy"]):
        ours, total = calls[is_scipy, True], calls[is_scipy, True] + calls[is_scipy, False]
        print(f"Of {total:,} patched calls of {name}, {ours / max(total, 1):.1%} ran on Vicinal.")
    print(
        f"{len(rest)} tests fail without the patch too. Only under it:",
        *sorted(failures - rest),
        sep="\n",
    )
    share = (calls[False, True] + calls[True, True]) / max(calls.total(), 1)
    return status > 1 or bool(failures - rest) or share < _LEAST_SHARE


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or sorted({*COVERED} - {SCIPY, "skimage.filters.rank"})))
