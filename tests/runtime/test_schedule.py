"""Objects of a file, within a budget and with the bits of a call in memory."""

import re
from collections import Counter
from dataclasses import replace

import chains
import nuclei
import numpy as np
import pytest
import scenes
from checks import assert_same_bits
from harness import peak_bytes, slow

import vicinal as vc
from vicinal import _io
from vicinal._devices import find
from vicinal._io import access
from vicinal._ir.regions import volume

SCAN = np.tile(nuclei.load(), (7, 7))

_JOBS = {
    "labels": lambda x: vc.label(x > 330),
    "distances": lambda x: vc.distance_transform(x > 150),
    "cells": lambda x: nuclei.find_cells(x)[1],
    "parts": lambda x: vc.split_objects(nuclei.find_solid(x)),
    "expansion": lambda x: vc.expand_labels(x // 300, 40),
    "sinks": vc.fill_holes,
    "holes": lambda x: vc.remove_small_holes(vc.gaussian(x, 1) > 200, 20),
    "statistics": lambda x: x > x.percentile(90) - x.std() + vc.threshold_li(x),
}
_USUAL = "labels", "cells", "parts"


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(access, "thread_count", lambda: 2)  # each needs memory of its own


def opened(image):
    np.save("in.npy", image)
    return vc.open("in.npy")


@pytest.mark.parametrize("is_volume", [False, *slow(True)])
@pytest.mark.parametrize("name", [*_USUAL, *slow(*sorted(_JOBS.keys() - {*_USUAL}))])
@pytest.mark.thorough
def test_it_keeps_to_the_budget(name, is_volume):
    image = SCAN.reshape(100, 210, 210) if is_volume else SCAN
    lazy = _JOBS[name](vc.lazy(opened(image), axes="zyx"[-image.ndim :]))
    memory = 24e6 if name == "labels" else 12e6  # it has a great many objects
    lazy.save("out.npy", "cpu", memory)  # compiling is not the image's doing
    find("cpu")._spare.clear()
    assert peak_bytes(lambda: lazy.save("out.npy", "cpu", memory)) < memory
    assert_same_bits(np.load("out.npy"), _JOBS[name](vc.lazy(image)).compute())


def test_from_a_file_to_a_table(each_device):
    scan = opened(SCAN[:600, :700])
    table = vc.measure(nuclei.find_cells(scan)[1], scan, memory="3MB", device=each_device)
    expected = nuclei.measure_cells(SCAN[:600, :700])
    assert table.keys() == expected.keys()
    for name, column in expected.items():
        assert_same_bits(table[name], column)


def test_the_memory_that_it_asks_for_is_enough():
    lazy = nuclei.find_cells(opened(image := SCAN[:90, :130]))[1]
    memory = chains.least_memory(lambda memory: lazy.compute("cpu", memory))
    assert_same_bits(lazy.compute("cpu", memory), nuclei.find_cells(image)[1])


@pytest.fixture
def reads(monkeypatch):
    """It counts the pixels that are read from files."""
    counts, read = Counter(), _io.File.read
    monkeypatch.setattr(_io.File, "read", lambda *a: counts.update(pixels=volume(a[1])) or read(*a))
    return counts


def test_shared_work_is_done_once(reads):
    soft = vc.gaussian(opened(SCAN), 2)
    mask = soft > vc.threshold_otsu(soft)
    assert reads["pixels"] == 0
    result, count = vc.compute(mask, mask.sum(), memory="4MB")
    assert SCAN.size <= reads["pixels"] < 1.3 * SCAN.size
    soft = vc.gaussian(SCAN, 2)
    assert_same_bits(result, soft > vc.threshold_otsu(soft))
    assert count == result.sum()


def test_explain_names_the_stages_and_reads_nothing(reads):
    text = nuclei.find_cells(opened(SCAN))[1].explain("cpu", memory="12MB")
    assert len(re.findall(r"^stage \d+ .*(watershed|distance)", text, re.MULTILINE)) == 2
    assert reads["pixels"] == 0


@pytest.mark.parametrize("job", ["label", "measure"])
def test_too_many_objects_are_refused_before_the_end(job, reads):
    numbers = np.arange(1500**2, dtype=np.int32).reshape(1500, 1500)
    image = opened(numbers if job == "measure" else scenes.checkerboard(numbers.shape))
    call = vc.measure if job == "measure" else lambda x, **o: vc.label(x).save("out.npy", **o)
    with pytest.raises(ValueError, match=r"table of objects: .* at \d+ bytes each, so it needs"):
        call(image, memory="4MB")
    assert reads["pixels"] <= numbers.size


def test_an_image_that_fits_the_host_but_not_the_gpu(accelerator, monkeypatch):
    mask, queue = SCAN[:700, :700] > 250, type(vc.to_device(0, accelerator)._queue)
    device, sizes, allocate = find(accelerator), [], queue.allocate
    monkeypatch.setattr(device, "limits", replace(device.limits, largest_buffer=1 << 20))
    monkeypatch.setattr(queue, "allocate", lambda q, size: sizes.append(size) or allocate(q, size))
    assert_same_bits(vc.label(mask, device=accelerator), vc.label(mask, device="cpu"))
    assert 0 < max(sizes) <= 1 << 20
