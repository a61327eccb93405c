"""Vicinal as users get it: in clean environments, outside the checkout."""

import os
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.install

_ROOT = Path(__file__).parents[1]
_MAIN_JOB = """
import numpy as np, vicinal as vc
from vicinal import opencv
image = np.zeros((40, 50), np.uint8)
image[10:20, 10:30] = image[30, 40] = 200
assert vc.opening(image, 3).sum() == opencv.blur(image[:25], (1, 1)).sum() == 200 * 200
assert vc.median(image / 2, 5).max() == vc.gaussian(image, 1, dtype="bfloat16").max() / 2 == 100
vc.lazy(image).save("in.png")
"""
_EXTRAS = {
    "scipy": "from vicinal import ndimage; assert ndimage.median_filter(image, 3)[30, 40] == 0",
    "dask": "import dask.array as da; assert vc.erode(da.from_array(image, 9), 3).sum() == 28_800",
    "geo": "from vicinal._io import gdal; assert gdal.is_installed()",
    "xarray": "import vicinal.xarray; assert vc.lazy(image).to_xarray().vicinal.erode(3).any()",
    "cuda": "from vicinal._devices import nvrtc; assert nvrtc.translate('', 'none', 'sm_90')",
}


def _run(*command, cwd=None, fails=False):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert bool(done.returncode) == fails, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout + done.stderr


def _uv(*arguments):
    return _run(sys.executable, "-m", "uv", *arguments)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, so that one is whole too."""
    _uv("build", "--python", sys.executable, "-o", folder := tmp_path_factory.mktemp("dist"), _ROOT)
    (path,) = folder.glob("*.whl")
    return path


@pytest.fixture
def installed(tmp_path):
    """Installs, and gives a function that runs one of the environment's programs."""

    def install(*arguments):
        programs = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
        _uv(
            "venv",
            "--python",
            os.environ.get("VICINAL_TEST_PYTHON", sys.executable),
            programs.parent,
        )
        _uv("pip", "install", "--python", programs / "python", *arguments)
        return lambda name, *rest, **how: _run(programs / name, *rest, cwd=tmp_path, **how)

    return install


def _check(run, extras=()):
    run("python", "-c", "\n".join([_MAIN_JOB, *(_EXTRAS[extra] for extra in extras)]))
    for source, target in [("in.png", "a.tif"), ("a.tif", "b.zarr"), ("b.zarr", "c.npy")]:
        run("vicinal", "apply", source, target, "opening:3", "threshold:0")
    assert run("python", "-c", "import numpy; print(numpy.load('c.npy').sum())") == "200\n"
    if "scipy" not in extras:
        assert "pip install scipy" in run("python", "-c", "import vicinal.ndimage", fails=True)
    if "cuda" not in extras:
        apply = "vicinal", "apply", "in.png", "d.png", "erode:3", "--device", "cuda"
        assert 'pip install ".[cuda]"' in run(*apply, fails=True)


@pytest.mark.parametrize("extra", ["", *_EXTRAS])
def test_a_wheel(installed, wheel, extra):
    _check(installed(f"{wheel}[{extra}]" if extra else wheel), extra.split())


def test_a_git_url(installed):
    """Of the last commit."""
    _check(installed(f"git+{_ROOT.as_uri()}"))


def test_the_oldest_versions(installed, wheel):
    project = tomllib.loads((_ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = (project["optional-dependencies"][extra] for extra in _EXTRAS)
    needs = [need for group in (project["dependencies"], *extras) for need in group]
    run = installed(
        "--resolution", "lowest-direct", wheel, *needs, "pytest>=8", "scikit-image>=0.26"
    )
    _check(run, _EXTRAS)
    modules = ("fuzz", "faults", "formats", "command", "cluster", "ndimage", "cuda_source")
    tests = [path for module in modules for path in _ROOT.glob(f"tests/**/test_{module}.py")]
    assert len(tests) == len(modules)
    # These two need codecs that came later: for 12-bit samples, and for faxes.
    chosen = "not (image4-options4 or other_writers) and (not opencl or mean)"
    # NumPy 2.1 fails in these references: it crashes on `bytes > -3`, and cannot count uint64.
    chosen += " and not (stencils_on or 700076)"
    run("python", "-m", "pytest", "-p", "no:cacheprovider", "-Wignore", "-k", chosen, *tests)


def test_the_package_ships_its_types(installed, wheel, tmp_path):
    assert "vicinal/py.typed" in zipfile.ZipFile(wheel).namelist()
    (tmp_path / "user.py").write_text("import vicinal\nvicinal.erode([1], 3, mode='edge')\n")
    assert 'Argument "mode"' in installed(wheel, "mypy")("mypy", "user.py", fails=True)
