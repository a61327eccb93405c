"""What a GPU costs the host: the trip for host arrays, the choice of "auto", and a small call."""

import argparse
import functools
import timeit

import libraries
import numpy as np
from measure import heading, line, milliseconds
from rows import ROWS, random_image

import vicinal as vc
from vicinal._devices import find
from vicinal._filters import eager

_HOST = libraries.Library()


def _warm(call):
    call()
    return milliseconds(_HOST, call)


def _pinned_trip(name, size):
    """There and back, between memory that is already pinned and the device."""
    queue = find(name).queue
    pinned, memory = queue.pin(size), queue.allocate(size)
    return _warm(lambda: (queue.send(memory, 0, pinned)(), queue.receive(memory, 0, pinned)()))


def trips(gpus):
    heading(["Device", "Image"], ["erode 3×3, ms", "Pinned copies, ms", "Share of their rate"])
    for name in gpus:
        for side, dtype in [(4096, np.uint8), (8192, np.uint8), (8192, np.float32)]:
            image = random_image((side, side), dtype)
            own = _warm(functools.partial(vc.erode, image, 3, out=image.copy(), device=name))
            pinned = _pinned_trip(name, image.nbytes)
            line(name, f"{side}² {image.dtype}", own, pinned, f"{pinned / own:.0%}")


def _choice(row, image):
    """The device that "auto" takes."""
    eager._programs.clear()
    libraries.Vicinal("auto", on_host=True).prepare(row, image)()
    (planned,) = eager._programs.values()
    return planned.program.device.name


def choices(gpus):
    names, ratios = ["cpu", *gpus], []
    heading(["Row", "Image", "auto"], [*(f"{name}, ms" for name in names), "auto over the best"])
    for side in (256, 1024, 2048, 4096, 8192):
        for image in (random_image((side, side), dtype) for dtype in (np.uint8, np.float32)):
            for row in (row for row in ROWS if image.dtype in row.types):
                ours = (libraries.Vicinal(name, on_host=True) for name in names)
                times = {each.device: _warm(each.prepare(row, image)) for each in ours}
                chosen = _choice(row, image)
                ratios.append(times[chosen] / min(times.values()))
                line(row.title, f"{side}² {image.dtype}", chosen, *times.values(), ratios[-1])
    close = sum(ratio <= 1.25 for ratio in ratios)
    print(f"\n{close} of {len(ratios)} are within 25% of the best.")


def small_calls(gpus):
    """The host's time alone: the GPU keeps up, so its queue never fills."""
    cupy, torch = libraries.CuPy(), libraries.PyTorch()
    image = random_image((32, 32), np.float32)
    arrays = [cupy.put(image), torch.put(image), vc.to_device(image, "cuda")]
    heading(["Call on 32×32, µs"], ["CuPy's own", "CuPy array", "PyTorch tensor", "DeviceArray"])
    weights = ROWS[0].window
    for title, ours, theirs, window in [
        ("correlate 3×3", vc.correlate, cupy.ndimage.correlate, weights),
        ("box mean 3", vc.box_mean, cupy.ndimage.uniform_filter, 3),
        ("erode 3×3", vc.erode, cupy.ndimage.minimum_filter, 3),
    ]:
        calls = [
            functools.partial(theirs, arrays[0], cupy.put(window) if window is weights else window)
        ]
        calls += [functools.partial(ours, array, window) for array in arrays]
        line(
            title, *(1e6 * np.median(timeit.repeat(c, number=200, repeat=15)) / 200 for c in calls)
        )


if __name__ == "__main__":
    tables = {table.__name__: table for table in (trips, choices, small_calls)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    chosen = parser.parse_args().table
    tables[chosen]([device.name for device in vc.devices() if device.is_gpu])
