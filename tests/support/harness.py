"""What tests need from their surroundings."""

import importlib
import os
import subprocess
import sys
import textwrap
import tracemalloc
import warnings

import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of the GPU


def scaled(first, count):
    """Seeds for random cases."""
    first += int(os.environ.get("VICINAL_TEST_SEED", 0))
    return range(first, first + round(count * float(os.environ.get("VICINAL_TEST_SCALE", 1))))


def slow(*values):
    """Parameters of a test, which only `make test-slow` takes."""
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def sweep(first, quick, count):
    """`scaled`, as parameters of a test. Only the first few are not marked as slow."""
    seeds = scaled(first, count)
    return [*seeds[:quick], *slow(*seeds[quick:])]


def lacking(name, why):
    required = os.environ.get("VICINAL_TEST_REQUIRE", "").split(",")
    (pytest.fail if name in required else pytest.skip)(why)


def library(name):
    try:
        with warnings.catch_warnings(action="ignore"):
            return importlib.import_module(name)
    except ImportError:
        return lacking(name, f"{name} is not installed")


def python(script, patience=200, preamble="import numpy as np, vicinal as vc\n", **environment):
    """What a new process prints."""
    script = preamble + textwrap.dedent(script)
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=patience,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def peak_bytes(work):
    """The most memory that Python and NumPy hold during some work."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
