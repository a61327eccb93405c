"""A script that runs once loads and traces only what it needs."""

import dataclasses
import pickle

import pytest
from harness import python

import vicinal as vc
from vicinal._compiler import build, fingerprints
from vicinal._ir.regions import Window
from vicinal._records import frozen

_JOB = """
import sys
from vicinal._compiler import build
traced, trace = [], build.trace
build.trace = lambda write, name, *a, **k: traced.append(name) or trace(write, name, *a, **k)
soft = vc.gaussian(np.random.default_rng(0).integers(0, 999, (512, 512), np.uint16), 4)
table = vc.measure(vc.split_objects(soft > vc.threshold_otsu(soft)), soft)
unwanted = "pyopencl", "cuda", "tifffile", "vicinal._runtime.schedule", "vicinal._ops.gradients"
print(table["area"].sum(), len(traced), *sorted(sys.modules.keys() & unwanted))
"""


@pytest.mark.processes
def test_the_import_loads_nothing():
    script = "import sys; print(*(n for n in sys.modules if n.startswith(('vicinal', 'llvm'))))"
    assert python(script).split() == ["vicinal._forks", "vicinal"]


@pytest.mark.processes
def test_a_second_run_traces_no_kernel_and_neither_wakes_a_driver(tmp_path):
    first, second = (python(_JOB, VICINAL_CACHE_DIR=str(tmp_path)).split() for _ in range(2))
    assert len(first) == 2
    assert int(first[1]) > 20
    assert second == [first[0], "0"]


def test_every_name_is_found():
    assert all(getattr(vc, name) is vars(vc)[name] for name in vc.__all__)
    assert {*vc.__all__} <= {*dir(vc)}
    with pytest.raises(AttributeError, match="blur"):
        _ = vc.blur


def test_a_fingerprint_tells_descriptions_apart(launches, rng):
    for size in 3, 5, vc.disk(2), vc.diamond(2):
        for dtype in "u1", "f4":
            vc.median(rng.random((30, 40)).astype(dtype), size, device="cpu")
    kernels = {launch.kernel for launch in launches}
    assert len({*map(fingerprints.fingerprint, kernels)} - {None}) == len(kernels) > 4
    assert build.fingerprint((1, lambda: 0)) is None


@frozen
class _Part:
    name: str
    cells: list = dataclasses.field(default_factory=list, compare=False)
    side: int = dataclasses.field(default=1, kw_only=True)


def test_a_frozen_class_is_a_frozen_dataclass():
    part = _Part("a", side=2)
    assert part == _Part("a", [1], side=2) != _Part("a")
    assert len({part, pickle.loads(pickle.dumps(part))}) == 1
    assert repr(dataclasses.replace(part, name="b")) == "_Part(name='b', cells=[], side=2)"
    assert part.cells is not _Part("a").cells
    with pytest.raises(dataclasses.FrozenInstanceError):
        Window((0,), (1,), (0,), "wrap").border = "nearest"
