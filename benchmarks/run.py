"""Times Vicinal beside every peer that is installed, and prints Markdown tables."""

import argparse
import re
import statistics
import sys

import libraries
import numpy as np
from floor import Floor
from measure import agrees, milliseconds
from rows import ROWS, random_image

import vicinal as vc

_CPU_PEERS = [libraries.OpenCv, libraries.SciPy]
_GPU_PEERS = [libraries.OpenCvOpenCl, libraries.CuPy, libraries.Clesperanto]


def _installed(kinds, pattern):
    found = []
    for kind in (kind for kind in kinds if re.search(pattern, kind.name, re.IGNORECASE)):
        try:
            found.append(kind())
        except ImportError as error:
            print(f"{kind.name} is left out: {error}", file=sys.stderr)
    return found


def _time(library, row, image, expected):
    """None if the library lacks the filter, or gives another result."""
    is_peer = not isinstance(library, libraries.Vicinal)
    if not (call := library.prepare(row, image)):
        return None
    if agrees(row, library.get(call()), expected, is_peer=is_peer):
        return milliseconds(library, call)
    if not is_peer:
        sys.exit(f"Vicinal is wrong on {row.title}, {image.dtype}")
    print(f"{library.name} gives another result on {row.title}, {image.dtype}", file=sys.stderr)
    return None


def _text(cell):
    if not isinstance(cell, float):
        return cell or "-"
    return f"{cell:.0f}" if cell >= 99.95 else f"{cell:#.3g}"


def _line(*cells):
    print("|", " | ".join(map(_text, cells)), "|", flush=True)


def _table(device, options):
    is_cpu = device.name == "cpu"
    peers = _installed(_CPU_PEERS if is_cpu else _GPU_PEERS, options.peers)
    everyone, judge = [libraries.Vicinal(device.name), *peers], libraries.OpenCv()
    copiers = [libraries.NumPy()] if is_cpu else _installed([libraries.CuPy], "")
    floor = Floor(everyone[0], *copiers) if copiers else None
    shape = options.shape or ((4096, 4096) if is_cpu else (8192, 8192))

    print(f"\n{device}: {device.description}. {shape[0]}×{shape[1]} pixels, in milliseconds.")
    print(", ".join(f"{library.name} {library.version}" for library in everyone) + ".\n")
    titles = ["Row", "Type", *(each.name for each in everyone), "Floor", "Speed-up", "Over floor"]
    _line(*titles)
    _line("---", "---", *["--:"] * (len(titles) - 2))
    speed_ups = []
    images = [random_image(shape, dtype) for dtype in (np.uint8, np.float32)]
    for row in (row for row in ROWS if re.search(options.rows, row.title)):
        for image in images:
            expected = judge.prepare(row, image)()
            own, *others = (_time(library, row, image, expected) for library in everyone)
            least = floor and floor.milliseconds(row, image)
            speed_up = min(filter(None, others), default=0) / own or None
            speed_ups += filter(None, [speed_up])
            _line(row.title, image.dtype.name, own, *others, least, speed_up, least and own / least)
    if speed_ups:
        mean = statistics.geometric_mean(speed_ups)
        print(f"\nGeometric mean of the speed-ups over the fastest peer: {mean:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", action="append", help="default: the CPU and every GPU")
    parser.add_argument("--rows", default="", help="a pattern for the rows to time")
    parser.add_argument("--peers", default="", help="a pattern for the peers to time")
    parser.add_argument("--shape", type=int, nargs=2, metavar=("ROWS", "COLUMNS"))
    options = parser.parse_args()
    devices = {device.name: device for device in vc.devices()}
    usual = [name for name, device in devices.items() if device.is_gpu or name == "cpu"]
    for name in options.device or usual:
        _table(devices[vc.to_device(0, name).device], options)


if __name__ == "__main__":
    main()
