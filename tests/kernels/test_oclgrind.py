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
def oclgrind(tmp_path):
    """Runs Python, and gives what it printed and what Oclgrind reported."""
    if not shutil.which("oclgrind"):
        lacking("oclgrind", "Oclgrind is not installed")

    def run(*arguments):
        log = tmp_path / "log"
        command = ["oclgrind", "--data-races", "--check-api", "--log", log, sys.executable]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stderr
        return done.stdout, log.read_text()

    return run


def test_oclgrind_would_notice(oclgrind):
    assert "data race" in oclgrind("-c", _RACE)[1]


@pytest.mark.parametrize("share", range(_PROCESSES))
@pytest.mark.slow
def test_no_race_and_no_stray_access(oclgrind, share):
    titles = list(gpu_sample.CHECKS)[share::_PROCESSES]
    printed, report = oclgrind(gpu_sample.__file__, "opencl", *titles)
    assert "Oclgrind" in printed
    assert report == ""
