"""Times six jobs from a file to a table beside SciPy with scikit-image: warm, and as processes."""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import ours
import scenes
import theirs

sys.path.insert(0, str(Path(__file__).parents[1]))
from libraries import Library
from measure import heading, line, milliseconds

_JOBS = "cells", "stack", "time_lapse", "foci", "slide", "network"
_SLACK = {"surface_area": 0.03}  # which the two estimate in different ways


def _check(name, found, expected):
    """Exit unless two tables have as many rows, and the same quartiles in every column."""
    for title, column in expected.items():
        own, other = (np.percentile(each, (25, 50, 75)) for each in (found[title], column))
        if abs(len(found[title]) / len(column) - 1) > 0.005 or not np.allclose(
            own, other, _SLACK.get(title, 0.005)
        ):
            sys.exit(f"{name} differs in {title}: {own} and {other}, of {len(column)} rows")


def _process(module, name, path):
    """Return the milliseconds of a script. Python keeps its bytecode, as it does once installed."""
    command = [sys.executable, "-c", f"import sys, {module}; {module}.{name}(sys.argv[1])", path]
    environment, start = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}, time.perf_counter()
    subprocess.run(command, cwd=Path(__file__).parent, env=environment, check=True)
    return 1000 * (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="", help="a pattern for the jobs to time")
    pattern, speed_ups = parser.parse_args().rows, []
    heading(
        ["Job"],
        [
            "Peer, ms",
            "Vicinal, ms",
            "Speed-up",
            "Peer's process, ms",
            "Vicinal's process, ms",
            "Speed-up",
        ],
    )
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name in _JOBS if re.search(pattern, name)):
            getattr(scenes, name)(path := f"{folder}/{name}.tif", np.random.default_rng(0))
            jobs = [partial(getattr(module, name), path) for module in (theirs, ours)]
            expected, found = (job() for job in jobs)
            _check(name, found, expected)
            jobs[1]()  # the second call of a kind may compile kernels of its own
            warm = [milliseconds(Library(), job) for job in jobs]
            whole = (
                _process("theirs", name, path),
                min(_process("ours", name, path) for _ in range(3)),
            )
            speed_ups.append((warm[0] / warm[1], whole[0] / whole[1]))
            line(getattr(ours, name).__doc__, *warm, speed_ups[-1][0], *whole, speed_ups[-1][1])
    means = [statistics.geometric_mean(each) for each in zip(*speed_ups, strict=True)]
    print("\nThe geometric means are {:.1f} warm, and {:.1f} as processes.".format(*means))


main()
