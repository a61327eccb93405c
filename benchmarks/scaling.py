"""Times some functions on 8192² with 2 threads and with all, beside the machine's two limits.

Given the name of a GPU, it times them there instead.
"""

import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import libraries
import numpy as np
from measure import heading, line, milliseconds

import vicinal as vc

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
import nuclei


def calls(device="cpu"):
    scan = np.tile(nuclei.load(1024), (8, 8))
    solid, cells = nuclei.find_cells(scan)
    floats, numbers = scan.astype(np.float32), np.zeros_like(cells)
    arrays = scan, solid, cells, floats, np.zeros_like(floats), numbers
    if device != "cpu":
        arrays = (vc.to_device(each, device) for each in arrays)
    scan, solid, cells, floats, out, numbers = arrays
    bound = functools.partial(functools.partial, device=device)
    return {
        "gaussian": bound(vc.gaussian, floats, 2, out=out),
        "label": bound(vc.label, solid, out=numbers),
        "distance_transform": bound(vc.distance_transform, solid, out=out),
        "split_objects": bound(vc.split_objects, solid, out=numbers),
        "measure": bound(vc.measure, cells, scan),
    }


def _times():
    floats = np.ones((2, 8192, 8192), np.float32)
    weights, (image, out) = np.full((15, 15), 1 / 225), floats[:, :2048]
    timed = calls() | {
        "memory alone: a copy": libraries.NumPy().copy(*floats),
        "arithmetic alone: 15×15 weights": lambda: vc.correlate(
            image, weights, out=out, device="cpu"
        ),
    }
    return {
        name: [call(), milliseconds(libraries.Library(), call)][1] for name, call in timed.items()
    }


def _with_threads(count):
    command = [sys.executable, "-c", "import json, scaling; print(json.dumps(scaling._times()))"]
    variables = os.environ | {"VICINAL_NUM_THREADS": str(count)}
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parent, env=variables))


def _by_threads():
    few, many = map(_with_threads, (2, libraries.THREADS))
    heading(["Function"], ["2 threads, ms", f"{libraries.THREADS} threads, ms", "Speed-up"])
    for name, slow in few.items():
        line(name, slow, many[name], slow / many[name])


def _on_gpu(device):
    clock, token = libraries.Library(), vc.to_device(np.zeros(1, np.uint8), device)
    clock.queue, clock.wait = 50, lambda _: np.asarray(token)  # which is behind all other work
    heading(["Function"], [f"{device}, ms"])
    for name, call in calls(device).items():
        line(name, [call(), milliseconds(clock, call)][1])


if __name__ == "__main__":
    _on_gpu(sys.argv[1]) if sys.argv[1:] else _by_threads()
