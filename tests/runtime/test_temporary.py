"""The temporary store lies where it is told to, and is gone however the job ends."""

import errno
import os
import signal
import subprocess
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
import pytest
from checks import assert_same_bits

import vicinal as vc
from vicinal._runtime.temporary import Store

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")

IMAGE = np.random.default_rng(0).integers(0, 256, (700, 800), np.uint8)


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("spill").mkdir()
    np.save("in.npy", IMAGE)
    np.save("out.npy", IMAGE[:5])


def _open_files():
    """Those in the folder, with or without a name."""
    targets = []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            targets.append(link.readlink())
    return [target for target in targets if target.parent == Path("spill").resolve()]


def _save():
    vc.fill_holes(vc.open("in.npy")).save("out.npy", "cpu", "1MB", temp_dir="spill")


def _assert_nothing_is_left():
    assert (_open_files(), os.listdir("spill")) == ([], [])
    assert sorted(os.listdir()) == ["in.npy", "out.npy", "spill"]


@pytest.mark.parametrize("error", [None, ZeroDivisionError, KeyboardInterrupt])
def test_it_is_gone_afterwards(error, monkeypatch):
    seen, read = [], Store.read

    def watched(*arguments):
        seen.extend(_open_files())
        if error and seen:
            raise error
        read(*arguments)

    monkeypatch.setattr(Store, "read", watched)
    with pytest.raises(error) if error else nullcontext():
        _save()
    assert seen
    _assert_nothing_is_left()
    assert_same_bits(np.load("out.npy"), IMAGE[:5] if error else vc.fill_holes(IMAGE))


def _command(preparation):
    script = f"import resource, signal, vicinal._cli\n{preparation}\nvicinal._cli.run()"
    arguments = "apply in.npy out.npy fill_holes --overwrite --memory 1MB --temp-dir spill"
    command = [sys.executable, "-c", script, *arguments.split()]
    return subprocess.run(command, capture_output=True, text=True, timeout=100)


@pytest.mark.parametrize(("cause", "status"), [("SIGTERM", 130), ("SIGKILL", -signal.SIGKILL)])
def test_it_is_gone_after_a_signal(cause, status):
    done = _command(
        "from vicinal._runtime.stages import RuleStage as Stage; run = Stage.run\n"
        f"Stage.run = lambda *a: (run(*a), signal.raise_signal(signal.{cause}))"
    )
    assert done.returncode == status
    _assert_nothing_is_left()
    assert_same_bits(np.load("out.npy"), IMAGE[:5])


def test_a_full_disk_is_named_and_leaves_the_earlier_output():
    done = _command("resource.setrlimit(resource.RLIMIT_FSIZE, (99_999, 99_999))")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert f"spill: {os.strerror(errno.EFBIG)}, for temporary files" in line
    assert "--temp-dir" in line
    _assert_nothing_is_left()
    assert_same_bits(np.load("out.npy"), IMAGE[:5])


def test_the_folder_must_exist():
    with pytest.raises(ValueError, match="temp_dir must be a folder that exists"):
        vc.label(vc.open("in.npy")).compute(temp_dir="nowhere")
