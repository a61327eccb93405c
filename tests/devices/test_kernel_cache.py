"""Compiled kernels on disk."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import python

from vicinal._devices import cache
from vicinal._devices.cpu import Cpu
from vicinal._devices.jit import Processor

pytestmark = pytest.mark.processes

_SCRIPT = """
    from vicinal._devices import find
    device, names = find("{device}"), []
    translate = device.translate
    device.translate = lambda source, name: names.append(name) or translate(source, name)
    print(*vc.erode(np.uint8([3, 1, 2, 4]), 3, device="{device}"), "compiled", len(names))
"""


def _run(folder, device="cpu", **environment):
    script = _SCRIPT.format(device=device)
    return python(script, VICINAL_CACHE_DIR=str(folder), **environment).strip()


def test_a_second_process_does_not_compile(device, tmp_path):
    assert _run(tmp_path, device) == "1 1 1 2 compiled 1"
    assert _run(tmp_path, device) == "1 1 1 2 compiled 0"


def test_eight_processes_fill_a_cold_cache(each_device, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        lines = pool.map(_run, [tmp_path] * 8, [each_device] * 8)
        assert all(line.startswith("1 1 1 2") for line in lines)
    assert _run(tmp_path, each_device).endswith("compiled 0")
    assert not list(tmp_path.glob("draft*"))


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:99] + bytes(len(b) - 99)]
)
def test_a_damaged_file_is_replaced(each_device, tmp_path, damage):
    _run(tmp_path, each_device)
    for path in tmp_path.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert _run(tmp_path, each_device) == "1 1 1 2 compiled 1"
    assert _run(tmp_path, each_device) == "1 1 1 2 compiled 0"


def test_a_home_that_cannot_be_written_does_no_harm(device, tmp_path):
    (tmp_path / "file").touch()
    home = str(tmp_path / "file" / "home")  # unlike a read-only folder, this stops root too
    printed = _run(home, device, HOME=home, XDG_CACHE_HOME=home, POCL_CACHE_DIR=str(tmp_path))
    assert printed == "1 1 1 2 compiled 1"


def test_another_processor_has_another_key():
    plain, wider = (Processor("x86-64", frozenset(f)) for f in (["+sse2"], ["+sse2", "+avx2"]))
    assert Cpu(plain).toolchain != Cpu(wider).toolchain


def test_it_stays_bounded_and_spares_other_files(tmp_path, monkeypatch):
    monkeypatch.setenv("VICINAL_CACHE_DIR", str(tmp_path))
    others = [tmp_path / "thesis.txt", *(tmp_path / f"{n}.vicinal-kernel" for n in range(4))]
    for age, path in enumerate(reversed(others), 1):
        with path.open("wb") as file:
            file.truncate(100 << 20)  # a sparse file takes no room
        os.utime(path, (1e9 - age, 1e9 - age))
    for key in range(200):  # a few of these trim the folder
        assert cache.compiled(str(key), lambda: bytes(968), len) == 968
    assert [path.exists() for path in others] == [True, False, False, True, True]
    assert len(list(tmp_path.iterdir())) == 200 + 3
