"""The first use in a new process."""

import os
import statistics
import subprocess
import sys

from measure import heading, line

_FIRST_USE = "import numpy, vicinal; vicinal.erode(numpy.zeros((512, 512), 'uint8'), 3)"


def _cold_milliseconds(statement):
    """With no kernel cache, but with Python's bytecode, as an installed package has."""
    script = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    environment = os.environ | {"VICINAL_CACHE_DIR": "", "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", script]
    runs = (subprocess.check_output(command, env=environment) for _ in range(7))
    return 1000 * statistics.median(map(float, runs))


if __name__ == "__main__":
    heading(["Work"], ["Vicinal", "SciPy", "Ratio"])
    cold = _cold_milliseconds(_FIRST_USE), _cold_milliseconds("import scipy.ndimage")
    line("Import and a first filter, beside SciPy's import alone, ms", *cold, cold[0] / cold[1])
