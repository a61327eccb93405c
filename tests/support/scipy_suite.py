"""Runs SciPy's own tests of filters, morphology, measurements and interpolation under `patch()`.

It fails unless they pass, and nearly all calls that we mean to take ran on Vicinal.
"""

import contextlib
import logging
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
import scipy
from scipy._lib._array_api import xp_capabilities_table

from vicinal import ndimage

_LEAST_SHARE = 0.98
_MEANT_FOR_SCIPY = re.compile("complex|float128|over three axes|SciPy's order of scanning")


class _Tally(logging.Handler):
    def __init__(self):
        super().__init__()
        self.ways = Counter()

    def emit(self, record):
        self.ways[record.getMessage().partition(" ")[2]] += 1

    def share(self):
        counted = (n for way, n in self.ways.items() if not _MEANT_FOR_SCIPY.search(way))
        return self.ways["ran on Vicinal"] / max(sum(counted), 1)


def main(options):
    tally, log, theirs = _Tally(), logging.getLogger("vicinal.ndimage"), dict(vars(scipy.ndimage))
    log.addHandler(tally)
    log.setLevel(logging.DEBUG)
    for name in scipy.ndimage.__all__:
        xp_capabilities_table[getattr(ndimage, name)] = xp_capabilities_table[theirs[name]]
    home = Path(scipy.__file__).parent
    topics = "filters", "morphology", "measurements", "interpolation"
    tests = [str(home / f"ndimage/tests/test_{topic}.py") for topic in topics]
    # Our own settings and fixtures stay out of it, and its droppings out of the checkout.
    with tempfile.TemporaryDirectory() as away, contextlib.chdir(away), ndimage.patch():
        Path("pytest.ini").touch()
        alone = ["-c", "pytest.ini", "--confcutdir", str(home), "-p", "no:cacheprovider"]
        status = pytest.main([*tests, *alone, "-q", *options])
    for way, count in tally.ways.most_common():
        print(f"{count:7,} {way}")
    print(f"Of the calls that are not meant for SciPy, {tally.share():.1%} ran on Vicinal.")
    return status or tally.share() < _LEAST_SHARE


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
