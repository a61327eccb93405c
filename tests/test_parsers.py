"""Mangled text for every parser of ours. Besides success, the only outcome is our own error."""

import contextlib
import json
import re
import traceback
import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from harness import scaled

import vicinal as vc
from vicinal._cli import steps
from vicinal._cli.grammar import GRAMMARS
from vicinal._devices import registry
from vicinal._io.grids import read_grid
from vicinal._runtime.budget import Budget

_BATCH = 200
_NUMBERS = "0 1 2 3 7 -1 0.5 -0.0 1e9 1e400 1e-320 65536 nan inf -inf 1/0 1/9 0/0 3x3 0x1 1x2x3x4"
_WORDS = "x X × , ; : = . - − + / e _ \" ' # ~ ~none | true none nearest ignore trunc ٣ ² grid.csv"
_PIECES = [*_NUMBERS.split(), *_WORDS.split(), *" \t\n\r\ufeff\\", ""]
_PIECES += ["9" * count for count in (30, 400, 5000)]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("grid.csv").write_text("1,2\n3,4\n")


def _seeds(first, batches):
    return pytest.mark.parametrize("seed", scaled(first, batches))


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _mangled(rng, text):
    parts = re.findall(r"\w+(?:\.\w+)?|\W", text)
    for _ in range(rng.integers(4)):
        at = rng.integers(len(parts) + 1)
        parts[at : at + rng.integers(2)] = [
            _pick(rng, _pick(rng, [_PIECES, _PIECES, parts or [""]]))
        ]
    return "".join(parts)


@contextlib.contextmanager
def _cleanly(given, *, may_quote=False):
    """An error that only passes on Python's or NumPy's words does not name the cause."""
    try:
        yield
    except OSError:
        pass
    except Exception as error:
        if not _is_ours(error, may_quote):
            error.add_note(f"{given!r:.300}")
            raise


def _is_ours(error, may_quote):
    while error.__cause__ and not may_quote:
        error = error.__cause__
    last = traceback.extract_tb(error.__traceback__)[-1]
    if str(error).startswith("slice "):  # Python's words for a bad one, which NumPy uses too
        return True
    is_raised = Path(vc.__file__).parent in Path(last.filename).parents and "raise " in last.line
    return is_raised and isinstance(error, ValueError | TypeError | IndexError)


@_seeds(0, 10)
def test_steps(seed):
    rng = np.random.default_rng(seed)
    for _ in range(_BATCH):
        name, grammar = _pick(rng, [*GRAMMARS.items()])
        options = [*grammar.required, *(o for o in grammar.options if rng.random() < 0.15)]
        parts = [f"{option}={_pick(rng, _PIECES)}" for option in options]
        first = _pick(
            rng, _pick(rng, [_PIECES, ["3", "x", "grid.csv", "disk=2", "line=3,angle=9"]])
        )
        text = f"{name}:{_mangled(rng, ','.join([first, *parts]))}"
        image = vc.lazy(np.zeros((6, 7), _pick(rng, ["u1", "?", "i8", "f4"])))
        with _cleanly(text):
            (step,) = steps.parse([text])
            added = name.endswith("eigenvalues")
            assert step.apply(image, None, None, None).ndim == 2 + added


@_seeds(1000, 10)
def test_grids(seed):
    rng, path = np.random.default_rng(seed), Path("weights.csv")
    texts = ["1,2\n3,4\n", "sep=;\n0,5;1\n", "# a\n1/9  2\n3\t4", '"1",2e3\r\n', "1|2", "7"]
    for _ in range(_BATCH):
        path.write_text(text := _mangled(rng, _pick(rng, texts)), encoding="utf-8", newline="")
        with _cleanly(text, may_quote=True), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "weights.csv: line")  # of an empty last column
            grid = read_grid(path)
            assert grid.ndim == 2
            assert np.isfinite(grid).all()


@_seeds(2000, 5)
def test_memory_sizes_and_device_names(seed):
    rng = np.random.default_rng(seed)
    for _ in range(_BATCH):
        with _cleanly(text := _mangled(rng, _pick(rng, ["512 MB", "1.5GiB", "1e6", "0.1"]))):
            assert Budget.of(text).bytes > 0
        with _cleanly(text := _mangled(rng, _pick(rng, ["cpu", "cuda:1", "opencl"]))):
            assert registry.parse(text)[0] in text


@_seeds(3000, 5)
def test_indices_and_regions(seed):
    rng, image = np.random.default_rng(seed), np.zeros((4, 5, 6), np.uint8)
    ends = [None, None, None, 0, 1, -1, 2, -7, 9, 10**30, np.int8(3), 1.5, "a"]
    others = [..., None, 0, -4, 4, True, 1.0, [0], np.arange(2), np.uint8(1), 10**30]
    for _ in range(_BATCH):
        index = tuple(
            slice(*(_pick(rng, ends) for _ in "abc")) if rng.random() < 0.6 else _pick(rng, others)
            for _ in range(rng.integers(5))
        )
        with _cleanly(index):
            assert vc.lazy(image)[index].shape == image[index].shape
        with _cleanly(index):
            assert vc.erode(vc.lazy(image), 3, roi=index).shape == image[index].shape


def _open_and_save(name, given, rng):
    """Labels are read from one format, and written to another."""
    output, size = _pick(rng, ["a.tif", "a.ome.tif", "a.zarr", "a.ome.zarr", "a.png"]), None
    with warnings.catch_warnings(action="ignore"), _cleanly(given, may_quote=True):
        (image := vc.open(name)[..., ::2]).save(output)
        size = image.size
    assert size is None or vc.open(output).size == size, given


@_seeds(4000, 2)
def test_the_labels_of_a_tiff(seed):
    rng, stack = np.random.default_rng(seed), np.zeros((2, 6, 8), np.uint8)
    sizes = {"axes": "ZYX", "spacing": 2.5, "unit": "um", "PhysicalSizeX": 0.5}
    for _ in range(_BATCH // 4):
        dialect = _pick(rng, [{"imagej": True}, {"ome": True}, {}])
        codes = [code for code in (33550, 33922, 34264, 34735) if rng.random() < 0.3]
        geo = [(c, "H", n := int(rng.integers(1, 18)), [1] * n, True) for c in codes]
        own = {} if dialect else {"spacings": {"X": [0.5, "nm"]}}
        tifffile.imwrite("in.tif", stack, metadata=sizes | own, extratags=geo, **dialect)
        tifffile.tiffcomment(
            "in.tif", (text := _mangled(rng, tifffile.tiffcomment("in.tif"))).encode()
        )
        _open_and_save("in.tif", (text, geo), rng)


def _mangled_fields(rng, fields):
    if rng.random() < 0.04:
        return _pick(rng, [None, [], {}, "", "x", 0, -1, 1e308, True, [1, "a"], ["y", "y"]])
    if isinstance(fields, dict):
        return {k: _mangled_fields(rng, v) for k, v in fields.items() if rng.random() < 0.97}
    return [_mangled_fields(rng, each) for each in fields] if isinstance(fields, list) else fields


@_seeds(5000, 2)
def test_the_labels_of_a_zarr(seed):
    rng, group = np.random.default_rng(seed), zarr.create_group("in.zarr", zarr_format=2)
    group.create_array("0", shape=(2, 6, 8), dtype="u1")
    scale = {"path": "0", "coordinateTransformations": [{"type": "scale", "scale": [2, 1, 0.5]}]}
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    plain = {"_ARRAY_DIMENSIONS": [*"zyx"], "spacing": [2, 1, 1], "spacing_units": ["nm"] * 3}
    for _ in range(_BATCH // 4):
        name, fields = _pick(
            rng,
            [
                ("in.zarr", {"multiscales": [{"axes": axes, "datasets": [scale]}]}),
                ("in.zarr/0", plain),
            ],
        )
        Path(name, ".zattrs").write_text(text := json.dumps(_mangled_fields(rng, fields)))
        _open_and_save(name, text, rng)
        Path(name, ".zattrs").write_text("{}")
