"""How a patch begins and ends, and `vicinal run`."""

import os
import pickle
import signal
import subprocess
import sys
import types

import numpy as np
import pytest
import scipy.ndimage
from harness import python
from skimage import measure

import vicinal as vc
from vicinal import ndimage


def _ways(patch):
    return {(name, why): calls for (name, why), (calls, _) in patch.gates.profile.rows.items()}


def test_a_patch_reaches_names_imported_before_it_and_leaves_no_trace(monkeypatch):
    monkeypatch.setitem(sys.modules, "early", early := types.ModuleType("early"))
    early.label, early.blur = originals = measure.label, scipy.ndimage.gaussian_filter
    before = {**os.environ}, [*sys.meta_path]
    with vc.patch():
        with vc.patch(exact=False), ndimage.patch():
            assert early.blur is ndimage.gaussian_filter
        assert (early.label.original, early.blur.original) == originals
        assert pickle.loads(pickle.dumps((early.label, early.blur))) == (early.label, early.blur)
    assert (early.label, early.blur) == (measure.label, scipy.ndimage.gaussian_filter) == originals
    assert ({**os.environ}, sys.meta_path) == before


def test_small_calls_stay_and_middling_ones_move_once_they_add_up(capsys):
    with vc.patch(profile=True) as patch:
        for side in [9] * 3 + [512] * 5:
            measure.label(np.eye(side, dtype=np.uint8))
    assert sorted(_ways(patch).values()) == [2, 3, 3]
    assert _ways(patch)["skimage.measure.label", None] == 2
    assert "the original: it has no large NumPy array" in capsys.readouterr().err


def test_a_function_whose_signature_has_changed_is_left_alone(monkeypatch):
    def label(label_image, background=None, return_num=False, connectivity=None, wrap=True):
        return "its own"

    label.__module__ = measure.label.__module__
    monkeypatch.setattr(home := sys.modules[label.__module__], "label", label)
    with vc.patch(eager=True, profile=True) as patch:
        assert home.label(np.eye(9, dtype=bool)) == "its own"
    assert _ways(patch) == {("skimage.measure.label", "its signature has changed"): 1}


_WORKERS = """
import multiprocessing, sys, vicinal

def is_patched(_):
    from skimage.measure import label
    from skimage.morphology import label as same
    return label is same and hasattr(label, "original")

if __name__ == "__main__":
    with vicinal.patch():
        print({"numpy", "scipy", "skimage"} & {*sys.modules})
        for method in multiprocessing.get_all_start_methods():
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert pool.map(is_patched, [0]) == [True]
        print(is_patched(0))
    print(is_patched(0))
"""


def _run(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.processes
def test_a_patch_reaches_later_imports_and_workers(tmp_path):
    (script := tmp_path / "script.py").write_text(_WORKERS)
    assert _run(script) == (0, "set()\nTrue\nFalse\n", "")


@pytest.mark.processes
@pytest.mark.parametrize(
    "ending",
    [
        "sys.exit(3)",
        "measure.label(np.eye(2000, dtype=bool), connectivity=5)",
        pytest.param(
            f"os.kill(os.getpid(), {signal.SIGINT}); time.sleep(9)",
            marks=pytest.mark.skipif(os.name != "posix", reason="Windows has no such signal"),
        ),
    ],
)
def test_a_script_behaves_as_under_python(tmp_path, ending):
    (tmp_path / "sitecustomize.py").write_text("print('its own start')")
    (script := tmp_path / "a script.py").write_text(
        "import os, sys, time, numpy as np\nfrom skimage import measure\n"
        f"print(__name__, sys.argv, sys.path, input(), flush=True)\n{ending}\n"
    )
    arguments = script, "--profile", "--", "-h", "a b"
    options = {"input": "typed", "env": os.environ | {"PYTHONPATH": str(tmp_path)}}
    status, printed, errors = _run("-m", "vicinal", "run", *arguments, **options)
    assert (
        status,
        printed.removeprefix("its own start\n" * (printed.count("own start") - 1)),
        errors,
    ) == _run(*arguments, **options)
    assert status


@pytest.mark.processes
def test_the_profile_comes_at_the_end(tmp_path):
    (tmp_path / "job.py").write_text(
        "import numpy, skimage; skimage.morphology.skeletonize(numpy.eye(300) > 0)"
    )
    _, _, errors = _run("-m", "vicinal", "run", "--profile", "--inexact", "-m", "job", cwd=tmp_path)
    assert errors.split()[5::3] == ["skimage.morphology.skeletonize", "Vicinal"]


@pytest.mark.processes
def test_the_extension_for_ipython():
    script = (
        "import IPython, scipy.ndimage as ndi; shell = IPython.InteractiveShell.instance()\n"
        "for magic in 'load_ext', 'unload_ext':\n"
        "    shell.run_line_magic(magic, 'vicinal'); print(hasattr(ndi.label, 'original'))"
    )
    assert python(script) == "True\nFalse\n"
