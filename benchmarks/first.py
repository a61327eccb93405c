"""What is left when the image is small: a warm call, and the first use in a new process."""

import functools
import os
import statistics
import subprocess
import sys
import timeit

import numpy as np
from measure import heading, line
from scipy import ndimage

import vicinal as vc

_FIRST_USE = "import numpy, vicinal; vicinal.erode(numpy.zeros((512, 512), 'uint8'), 3)"


def _microseconds(filter):
    call = functools.partial(filter, np.ones((32, 32), np.float32), 3)
    return 1e6 * statistics.median(timeit.repeat(call, number=1000, repeat=15)) / 1000


def _cold_milliseconds(statement):
    """With no kernel cache."""
    script = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    command, environment = [sys.executable, "-c", script], os.environ | {"VICINAL_CACHE_DIR": ""}
    runs = (subprocess.check_output(command, env=environment) for _ in range(7))
    return 1000 * statistics.median(map(float, runs))


if __name__ == "__main__":
    heading(["Work"], ["Vicinal", "SciPy", "Ratio"])
    warm = _microseconds(vc.erode), _microseconds(ndimage.minimum_filter)
    cold = _cold_milliseconds(_FIRST_USE), _cold_milliseconds("import scipy.ndimage")
    line("A warm 3×3 erosion of 32×32, µs", *warm, warm[0] / warm[1])
    line("Import and a first filter, beside SciPy's import alone, ms", *cold, cold[0] / cold[1])
