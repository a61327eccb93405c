"""Times contests, in each of which every installed library does a job by its fastest route."""

import argparse
import functools
import importlib
import re
import statistics
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from libraries import Library
from measure import heading, line, milliseconds

import vicinal as vc


class Contest(NamedTuple):
    """Each entry takes the inputs, in its library's arrays, and gives the call to time."""

    title: str
    inputs: Callable[[bool], Any]  # NumPy arrays, for a GPU or else for the CPU
    ours: Callable
    peers: dict
    agrees: Callable  # takes our result and a peer's


def module(name):
    return importlib.import_module(name)


def into_output(function, *arguments, **keywords):
    """Our call, into an array that is there already."""
    return functools.partial(function, *arguments, **keywords, out=function(*arguments, **keywords))


def close_inside(tolerance, margin=8):
    """Peers treat the border and round in their own ways, so this compares a mean inside."""

    def agrees(ours, theirs):
        inside = tuple(
            slice(margin, -margin) if n > 4 * margin else slice(None) for n in ours.shape
        )
        gaps = ours[inside].astype(np.float32) - theirs.reshape(ours.shape)[inside]
        return abs(gaps).mean() <= tolerance * ours.max()

    return agrees


class _Site(Library):
    """Where a library's arrays lie, and how to wait for them."""

    def __init__(self, name, device):
        self.name, self.queue = name, 1 if device == "cpu" else 50
        if name in ("PyTorch", "Kornia"):
            torch = module("torch")
            self.put = lambda array: torch.from_numpy(array).to(
                "cpu" if device == "cpu" else "cuda"
            )
            self.wait = lambda result: device == "cpu" or torch.cuda.synchronize()
        elif name == "Vicinal" and device != "cpu":
            self.put = lambda array: vc.to_device(array, device)
            self.wait = lambda result: self.put(np.zeros(1)).synchronize()
        elif device != "cpu":
            self.put = module("cupy").asarray
            self.wait = lambda result: module("cupy").cuda.Device().synchronize()

    def get(self, result):
        if isinstance(result, dict):
            return {name: self.get(column) for name, column in result.items()}
        for method in "cpu", "get":
            result = getattr(result, method)() if hasattr(result, method) else result
        return result if isinstance(result, tuple | list) else np.asarray(result)


_ON_GPU = "CuPy", "cuCIM", "PyTorch", "Kornia"


def _peer_times(contest, inputs, device, expected):
    for name, entry in contest.peers.items():
        library = name.split()[0]
        if library != "PyTorch" and (library in _ON_GPU) == (device == "cpu"):
            continue
        try:
            site = _Site(library, device)
            call = entry(*map(site.put, inputs))
            result = site.get(call())
        except ImportError as error:
            print(f"{name} is left out: {error}", file=sys.stderr)
            continue
        if contest.agrees(expected, result):
            yield milliseconds(site, call), name
        else:
            print(f"{name} differs on {contest.title}", file=sys.stderr)


def main(contests, description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("device", nargs="?", default="cpu")
    parser.add_argument("--rows", default="", help="a pattern for the rows to time")
    parser.add_argument("--peers", action=argparse.BooleanOptionalAction, default=True)
    options, speed_ups = parser.parse_args(), []
    site = _Site("Vicinal", options.device)
    heading(["Row", "Fastest peer"], ["Peer, ms", "Vicinal, ms", "Speed-up", "Copies"])
    for contest in (each for each in contests if re.search(options.rows, each.title)):
        inputs = contest.inputs(options.device != "cpu")
        given = [*map(site.put, inputs)]
        call = contest.ours(*given)
        call()  # the second call of a kind may compile kernels of its own
        expected, ours = site.get(call()), milliseconds(site, call)
        copy = milliseconds(site, into_output(vc.jit(lambda x: x), given[0]))
        times = _peer_times(contest, inputs, options.device, expected) if options.peers else ()
        best, name = min(times, default=(None, None))
        speed_ups += [best / ours] if best else []
        line(contest.title, name, best, ours, best and best / ours, ours / copy)
    if speed_ups:
        print(
            f"\nThe geometric mean of the speed-ups is {statistics.geometric_mean(speed_ups):.2f}."
        )
