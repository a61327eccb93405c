"""What a GPU costs the host: the transfer of host arrays, and the choice of "auto"."""

import argparse
import functools
import re

import libraries
import numpy as np
from measure import heading, line, milliseconds
from rows import ROWS, random_image

import vicinal as vc
from vicinal._devices import find

_HOST = libraries.Library()


def _warm(call):
    call()
    return milliseconds(_HOST, call)


def _pinned_transfer(name, size):
    """There and back, between memory that is already pinned and the device."""
    queue = find(name).queue
    pinned, memory = queue.pin(size), queue.allocate(size)
    return _warm(lambda: (queue.send(memory, 0, pinned)(), queue.receive(memory, 0, pinned)()))


def transfers(gpus):
    heading(["Device", "Image"], ["erode 3×3, ms", "Pinned copies, ms", "Share of their rate"])
    for name in gpus:
        for side, dtype in [(4096, np.uint8), (8192, np.uint8), (8192, np.float32)]:
            image = random_image((side, side), dtype)
            own = _warm(functools.partial(vc.erode, image, 3, out=image.copy(), device=name))
            pinned = _pinned_transfer(name, image.nbytes)
            line(name, f"{side}² {image.dtype}", own, pinned, f"{pinned / own:.0%}")


def _choice(row, image):
    """The device that "auto" takes."""
    lazy = libraries.Vicinal("auto", on_host=True).filter_for(row, image)(vc.lazy(image))
    return re.search(r"device +(\S+)", lazy.explain())[1]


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


if __name__ == "__main__":
    tables = {table.__name__: table for table in (transfers, choices)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    chosen = parser.parse_args().table
    tables[chosen]([device.name for device in vc.devices() if device.is_gpu])
