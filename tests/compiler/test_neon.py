"""Every CPU schedule compiles for AArch64, to vector instructions. None of this code is run."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest

import vicinal as vc
from vicinal._devices import Address
from vicinal._devices.cpu import Cpu
from vicinal._devices.jit import Processor


class _Assembler(Cpu):
    def __init__(self):
        super().__init__(Processor("neoverse-n1", frozenset({"+neon"})))
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple("aarch64-unknown-linux-gnu")
        self._machine = target.create_target_machine("neoverse-n1", "+neon", opt=2, reloc="pic")
        self.listings = {}

    def precompile(self, source, name):
        pass

    def compile(self, source, name, threads):
        self.listings[name] = self._machine.emit_assembly(llvm.parse_assembly(source))
        return Address(0, None)

    def bind(self, *arguments):
        return lambda *_: None


@pytest.mark.parametrize(
    ("filter", "dtype", "window", "instruction"),
    [
        (vc.correlate, "u1", np.full((5, 5), 0.1), r"fmla\s+v\d+\.4s"),
        (vc.gaussian, "f2", 2, r"fmla\s+v\d+\.4s"),
        (vc.gaussian, "f8", 2, r"fmla\s+v\d+\.2d"),
        (vc.rolling_ball, "u2", 5, r"smin\s+v\d+\.4s"),
        (vc.box_mean, "u1", 15, r"add\s+v\d+\.8h"),
        (vc.box_mean, "f4", 15, r"fadd\s+v\d+\.4s"),
        (vc.erode, "u1", vc.disk(7), r"umin\s+v\d+\.16b"),
        (vc.dilate, "?", vc.disk(25), r"orr\s+v\d+\.16b"),
        (vc.median, "i2", 3, r"smax\s+v\d+\.8h"),
        (vc.median, "f4", 13, r"cmgt\s+v\d+\.4s"),
        (lambda image, _, device: vc.label(image, device=device), "?", None, r"\bcas|ldxr"),
        (vc.split_objects, "?", 2, r"umin\s+v\d+\.4s"),
        (lambda image, _, device: vc.threshold_otsu(image, device=device), "f4", None, "fcvtzs"),
        (vc.local_variance, "u1", 9, r"mul\s+v\d+\.4s|umull"),
        (lambda image, _, device: vc.integral(image, device=device), "u1", None, r"add\s+v\d+\.4s"),
    ],
)
def test_it_vectorises(install, filter, dtype, window, instruction):
    device = _Assembler()
    filter(np.zeros((600, 600), dtype), window, device=install(device))
    listing = "".join(device.listings.values())
    assert re.search(instruction, listing)
    assert not re.search(r"\bbl\s", listing)  # no runtime is linked


def test_a_sliding_histogram_compiles(install):
    """Its counters are scalar on every processor, and its rows come and go in vectors."""
    device = _Assembler()
    vc.median(np.zeros((200, 200), "u2"), 41, device=install(device))
    listing = device.listings["rank_by_histogram_uint16_to_uint16"]
    for step in ("add", "sub"):  # a pixel enters its bin, and another leaves
        assert re.search(rf"ldrh\s+(w\d+),.*\n(.*\n){{0,6}}?\s*{step}\s+w\d+, \1, #1\n", listing)
    assert re.search(r"(ldr|ldur)\s+q\d+", listing)
    assert not re.search(r"\bbl\s", listing)
