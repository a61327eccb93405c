"""The GPU schedules under Oclgrind, which reports races and stray accesses."""

import shutil
import subprocess
import sys

import gpu_sample
import pytest
from harness import lacking

_PROCESSES = 3  # each takes seconds to start, and a report names its kernel

_RACE = """
import pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices())
source = "__kernel void race(__global int *x) { *x = get_global_id(0); }"
queue, memory = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
cl.Program(context, source).build().race(queue, (2,), None, memory).wait()
"""


@pytest.fixture
def oclgrind(tmp_path, monkeypatch):
    """Runs Python, and gives what it printed and what Oclgrind reported."""
    if not shutil.which("oclgrind"):
        lacking("oclgrind", "Oclgrind is not installed")

    monkeypatch.setenv("VICINAL_CACHE_DIR", "")  # its binaries depend on its options

    def run(*arguments, options=("--data-races",)):
        log = tmp_path / "log"
        command = [
            "oclgrind",
            *options,
            "--check-api",
            "--log",
            log,
            sys.executable,
        ]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout, log.read_text()

    return run


def test_oclgrind_would_notice(oclgrind):
    assert "data race" in oclgrind("-c", _RACE)[1]


@pytest.mark.parametrize("share", range(_PROCESSES))
@pytest.mark.slow
def test_no_race_and_no_stray_access(oclgrind, share):
    titles = [title for title in gpu_sample.CHECKS if title not in gpu_sample.SHARING]
    printed, report = oclgrind(gpu_sample.__file__, "opencl", *titles[share::_PROCESSES])
    assert "Oclgrind" in printed
    assert report == ""


@pytest.mark.slow
def test_kernels_that_share_global_memory_make_no_stray_access(oclgrind):
    plain = "--build-options", "-cl-opt-disable"  # else it meets intrinsics that it lacks
    printed, report = oclgrind(gpu_sample.__file__, "opencl", *gpu_sample.SHARING, options=plain)
    assert "Oclgrind" in printed
    assert report == ""
