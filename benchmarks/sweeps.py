"""Cost against a window's size, an image's size and the threads, to find cliffs. Draws a plot."""

import argparse
import functools
import itertools
import os
import subprocess
import sys

import libraries
import numpy as np
from measure import milliseconds
from rows import random_image

import vicinal as vc

_CLIFF = 1.5
_TYPES = np.uint8, np.float32


def _steps(first, last, ratio=1.3):
    return np.geomspace(first, last, round(np.log(last / first) / np.log(ratio)) + 1)


def _whole(numbers):
    return sorted({round(number) for number in numbers})


_SIDES = [2 * half + 1 for half in _whole(_steps(1, 250))]
_WINDOWS = {
    "box mean, by side": (vc.box_mean, _SIDES, int),
    "erode, by side": (vc.erode, _SIDES, int),
    "erode, by a disk's radius": (vc.erode, _whole(_steps(1, 100)), vc.disk),
    "Gaussian, by sigma": (vc.gaussian, _steps(0.5, 32).round(2).tolist(), float),
}
_SAMPLE = {
    "erode 3×3": (vc.erode, 3),
    "box mean 15": (vc.box_mean, 15),
    "Gaussian, sigma 2": (vc.gaussian, 2),
}


@functools.lru_cache(maxsize=1)
def _images(device, side, dtype):
    put = libraries.Vicinal(device).put
    image = np.resize(random_image((min(side, 1024), side), dtype), (side, side))
    return put(image), put(image.copy())


def _cost(device, side, dtype, filter, window):
    """In picoseconds a pixel."""
    library, (image, out) = libraries.Vicinal(device), _images(device, side, dtype)
    call = functools.partial(filter, image, window, out=out, device=device)
    library.wait(call())
    return (
        milliseconds(library, call, min, seconds=0.05 if library.queue > 1 else 0.3) * 1e9 / side**2
    )


def _by_window(device, side):
    for title, (filter, sizes, window) in _WINDOWS.items():
        yield (
            title,
            {
                dtype.__name__: {
                    size: _cost(device, side, dtype, filter, window(size)) for size in sizes
                }
                for dtype in _TYPES
            },
        )


def _by_image(device):
    curves = {}
    for dtype, side in itertools.product(_TYPES, _whole(_steps(64, 16_384, 2))):
        for name, call in _SAMPLE.items():
            curves.setdefault(f"{name}, {dtype.__name__}", {})[side] = _cost(
                device, side, dtype, *call
            )
    yield "by the image's side", curves


def _by_threads(side):
    curves, script = {}, f"import sweeps; print(*sweeps._sample_costs({side}))"
    for count in (n for n in (1, 2, 4, 8, 16) if n <= os.cpu_count()):
        environment = os.environ | {"VICINAL_NUM_THREADS": str(count)}
        costs = subprocess.check_output(
            [sys.executable, "-c", script], env=environment, cwd=sys.path[0]
        )
        for (dtype, name), cost in zip(
            itertools.product(_TYPES, _SAMPLE), costs.split(), strict=True
        ):
            curves.setdefault(f"{name}, {dtype.__name__}", {})[count] = float(cost)
    yield "by threads", curves


def _sample_costs(side):
    return [_cost("cpu", side, dtype, *call) for dtype in _TYPES for call in _SAMPLE.values()]


def _report(title, curves):
    for name, costs in curves.items():
        print(f"{title}, {name}:", *(f"{size}: {cost:.3g}," for size, cost in costs.items()))
        for (before, low), (after, high) in itertools.pairwise(costs.items()):
            if high > _CLIFF * low:
                print(f"  a step of {high / low:.2f} from {before} to {after}")


def _plot(path, heading, panels):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 6.5), layout="constrained")
    figure.suptitle(f"Picoseconds a pixel on {heading}")
    for index, (title, curves) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(2, 3, index, title=title, xscale="log", yscale="log")
        for name, costs in curves.items():
            axes.plot(*zip(*costs.items(), strict=True), ".-", label=name)
        axes.grid(which="both", alpha=0.25)
        axes.legend(fontsize="x-small")
    figure.savefig(path, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device")
    parser.add_argument("plot", help="where to save it")
    options, panels = parser.parse_args(), {}
    name = vc.to_device(0, options.device).device
    side = 4096 if name == "cpu" else 8192
    sweeps = _by_window(name, side), _by_image(name), _by_threads(side) if name == "cpu" else ()
    for title, curves in itertools.chain(*sweeps):
        _report(title, curves)
        panels[title] = curves
    (description,) = (device.description for device in vc.devices() if device.name == name)
    _plot(options.plot, f"{name}: {description}, {side}²", panels)
