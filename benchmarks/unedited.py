"""Times unedited scripts of scikit-image as whole processes, under Python and `vicinal run`."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import heading, line

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import nuclei


def _timed(*arguments):
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, *arguments])
    return time.perf_counter() - start, printed


def main():
    heading(["Script"], ["Python, s", "The first run, s", "Later runs, s", "Speed-up"])
    with tempfile.TemporaryDirectory() as folder:
        np.save(scan := Path(folder, "scan.npy"), np.tile(nuclei.load(1000), (3, 3)))
        for script in sorted(Path(__file__).with_name("scripts").glob("*.py")):
            plain, expected = _timed(script, scan)
            runs = [_timed("-m", "vicinal", "run", script, scan) for _ in range(4)]
            assert {printed for _, printed in runs} == {expected}, script
            later = statistics.median(seconds for seconds, _ in runs[1:])
            line(script.stem, plain, runs[0][0], later, plain / later)


if __name__ == "__main__":
    main()
