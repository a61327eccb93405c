"""Times the functions of objects: beside their peers, on hard scenes, and at ten times the size."""

import argparse
import functools
import re
import statistics
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import object_peers
from measure import heading, line, milliseconds

import vicinal as vc

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from scenes import SCENES

ROWS = (
    "label",
    "distance",
    "fill_holes",
    "remove_small",
    "measure",
    "otsu",
    "reconstruct",
    "watershed",
)


class Scene:
    """The inputs of every row. The watershed floods the negated distance from its maxima.

    Blobs are reconstructed from 20 levels below their smooth field. Any other mask is flooded from
    its first pixel, which is as far as a seed can have to go.
    """

    def __init__(self, name, shape):
        self.name = name
        if name == "blobs":
            noise = np.random.default_rng(0).random(shape, np.float32)
            field = vc.lazy(vc.gaussian(noise, 6 if len(shape) == 2 else 3))
            scaled = (field - field.min()) * (255 / (field.max() - field.min()))
            self.mask, self.grey = vc.compute(
                field > field.mean() + field.std() / 2, scaled.astype("u1")
            )
            self.seed = vc.subtract(self.grey, np.uint8(20))
        else:
            self.mask = SCENES[name](shape)
            self.grey, self.seed = self.mask * np.uint8(255), np.zeros(shape, np.uint8)
            self.seed.flat[0] = self.grey.flat[0]

    def inputs(self, row):
        if row == "watershed":
            depth = vc.distance_transform(self.mask)
            return -depth, vc.label(vc.local_maxima(depth) & self.mask), self.mask
        if row == "measure":
            return (vc.label(self.mask),)
        return {"otsu": (self.grey,), "reconstruct": (self.seed, self.grey)}.get(row, (self.mask,))


def _agrees(row, theirs, ours):
    """Peers number their labels in other orders, and break a watershed's ties otherwise."""
    if row == "label":
        count = np.count_nonzero(np.bincount(theirs[ours > 0].astype(np.intp)))
        return count == ours.max() and np.array_equal(theirs > 0, ours > 0)
    if row == "watershed":
        return np.array_equal(theirs > 0, ours > 0) and np.mean((theirs == ours)[ours > 0]) > 0.7
    return (
        np.allclose(theirs, ours, rtol=1e-5) if row == "distance" else np.array_equal(theirs, ours)
    )


def _time(library, row, inputs, expected):
    prepare = getattr(library, row, None)
    if not (call := prepare and prepare(*map(library.put, inputs))):
        return None
    result = library.get(call())
    if isinstance(library, object_peers.Vicinal):
        if not np.array_equal(result, expected):
            sys.exit(f"{library.name} differs from the CPU on {row}")
    elif not _agrees(row, result, expected):
        if isinstance(library, object_peers.SciPy | object_peers.ScikitImage):
            sys.exit(f"Vicinal differs from {library.name} on {row}")
        print(f"{library.name} gives another result on {row}, and is timed all the same.")
    return milliseconds(library, call)


def _on_the_cpu(row, inputs):
    return np.array(getattr(object_peers.Vicinal("cpu"), row)(*inputs)())


def _copy(library, shape):
    image, out = (library.put(np.zeros(shape, np.float32)) for _ in range(2))
    library._last, copy = out, vc.jit(lambda x: x + 1)
    copy(image, out=out)
    return milliseconds(library, functools.partial(copy, image, out=out))


def beside_peers(ours, shape, options):
    peers = [*object_peers.peers(ours[0].queue > 1)] if options.peers else []
    print(f"A pass over float32 takes {(copy := _copy(ours[0], shape)):.3g}.\n")
    heading(["Row"], [*(each.name for each in (*ours, *peers)), "In passes", "Speed-up"])
    scenes, gains = {name: Scene(name, shape) for name in ("blobs", "noise")}, []
    for row, name in [(row, "blobs") for row in options.rows] + [("label", "noise")] * (
        "label" in options.rows
    ):
        expected = _on_the_cpu(row, inputs := scenes[name].inputs(row))
        own, theirs = (
            [_time(each, row, inputs, expected) for each in group] for group in (ours, peers)
        )
        gain = min(filter(None, theirs), default=0) / own[0]
        gains += [gain] * bool(gain)
        line(f"{row}, {name}", *own, *theirs, own[0] / copy, gain or None)
    if gains:
        print(f"\nThe speed-up's geometric mean is {statistics.geometric_mean(gains):.2f}.")


def on_scenes(ours, shape, options):
    heading(["Scene", "Device"], options.rows)
    for scene in (Scene(name, shape) for name in options.scenes):
        times = []
        for row in options.rows:
            expected = _on_the_cpu(row, inputs := scene.inputs(row))
            times.append([_time(each, row, inputs, expected) for each in ours])
        for library, own in zip(ours, zip(*times, strict=True), strict=True):
            line(scene.name, library.name, *own)


def _bytes_per_pixel(row, inputs):
    """What the CPU reserves besides the inputs and the result. It may touch far less."""
    call = getattr(object_peers.Vicinal("cpu"), row)(*inputs)
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / inputs[0].size


def growth(ours, shape, options):
    larger = tuple(round(side * 10 ** (1 / len(shape))) for side in shape)
    heading(["Row"], ["Time", "At ten times the size", "Ratio", "Bytes for each pixel"])
    scenes = [Scene("blobs", each) for each in (shape, larger)]
    for row in options.rows:
        inputs = [scene.inputs(row) for scene in scenes]
        small, large = (_time(ours[0], row, each, _on_the_cpu(row, each)) for each in inputs)
        line(row, small, large, large / small, _bytes_per_pixel(row, inputs[1]))


def main():
    modes = {"peers": beside_peers, "scenes": on_scenes, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=modes)
    parser.add_argument("devices", nargs="+", help="the first is compared with the peers")
    parser.add_argument("--rows", default="", help="a pattern for the rows to time")
    parser.add_argument("--scenes", nargs="+", choices=SCENES, default=[*SCENES])
    parser.add_argument("--shapes", nargs="+", help="such as 4096x4096 256x256x256")
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args()
    options.rows = [row for row in ROWS if re.search(options.rows, row)]
    usual = (
        ["4096x4096", "256x256x256"]
        if options.devices[0] == "cpu"
        else ["8192x8192", "512x512x512"]
    )
    for text in options.shapes or usual:
        print(f"\n{text}, in milliseconds.\n")
        ours = [object_peers.Vicinal(device) for device in options.devices]
        modes[options.mode](ours, tuple(map(int, text.split("x"))), options)


if __name__ == "__main__":
    main()
