"""Scripts that run once, as whole processes, and work that a slice or a projection can spare."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc

import libraries
import numpy as np
from measure import heading, in_turns, line

import vicinal as vc

_SCENE = """
import numpy as np
y, x = np.mgrid[:512, :512] % 32
image = (np.hypot(y - 16, x - 16) < 9) * 500 + np.random.default_rng(0).integers(0, 99, (512, 512))
image = image.astype(np.uint16)
"""
_OURS = """
import vicinal as vc
soft = vc.gaussian(image, 2)
labels = vc.split_objects(vc.fill_holes(soft > vc.threshold_otsu(soft)))
assert len(vc.measure(labels, image)["area"]) == 256
"""
_THEIRS = """
from scipy import ndimage
from skimage import filters, measure, morphology, segmentation
soft = filters.gaussian(image, 2, preserve_range=True)
mask = ndimage.binary_fill_holes(soft > filters.threshold_otsu(soft))
depth = ndimage.distance_transform_edt(mask)
labels = segmentation.watershed(-depth, measure.label(morphology.h_maxima(depth, 2)), mask=mask)
wanted = "label", "area", "bbox", "centroid", "intensity_mean"
assert len(measure.regionprops_table(labels, image, wanted)["area"]) == 256
"""


def _seconds(script, cache):
    """Python keeps its bytecode, as it does for an installed package."""
    environment = os.environ | {"VICINAL_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    return time.perf_counter() - start


def _processes(title, ours, theirs, *, is_first=False):
    with tempfile.TemporaryDirectory() as folder:
        turns = [
            (_seconds(ours, f"{folder}/{turn * is_first}"), _seconds(theirs, ""))
            for turn in range(8)
        ]
    own, other = map(statistics.median, zip(*turns[1:], strict=True))
    line(title, own, other, own / other)


def _spared():
    image = vc.lazy(np.random.default_rng(0).integers(0, 256, (3200, 3200), np.uint8))
    whole, cpu = vc.median(image, 7), libraries.Vicinal("cpu")
    own, other = in_turns(
        cpu, [lambda: whole[::8, ::8].compute("cpu"), lambda: whole.compute("cpu")]
    )
    line("Every eighth row and column of a median, and all of it, ms", own, other, own / other)
    for shape in (64, 1024, 1024), (256, 512, 512):
        stack = np.ones(shape, np.float32)
        projection = vc.gaussian(stack := vc.lazy(stack), 2).max(axis=0)
        tracemalloc.start()
        projection.compute("cpu")
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        size = stack.nbytes / 1e6
        line(
            f"The peak of a blurred projection of {shape}, and the stack, MB",
            peak,
            size,
            peak / size,
        )


if __name__ == "__main__":
    heading(["Work"], ["Vicinal", "Beside it", "Ratio"])
    _processes("The import, and NumPy's alone, s", "import numpy, vicinal", "import numpy")
    _processes("A nuclei count, and scikit-image's, s", _SCENE + _OURS, _SCENE + _THEIRS)
    _processes(
        "The same for the first time ever, s", _SCENE + _OURS, _SCENE + _THEIRS, is_first=True
    )
    _spared()
