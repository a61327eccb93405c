"""Devices, their arrays, and life among threads and processes."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import library, python

import vicinal as vc

pytestmark = pytest.mark.processes

IMAGE = np.arange(120, dtype=np.int16).reshape(4, 6, 5)


def test_every_listed_device_can_be_asked_for(opencl):
    assert [vc.to_device(0, each).device for each in vc.devices()] == list(map(str, vc.devices()))


def test_threads_do_not_share_arguments(device, rng):
    image = rng.integers(0, 100, (300, 400)).astype(np.float32)

    def is_right(factor):
        weights = np.pad([[float(factor)]], 1)
        results = (vc.correlate(image, weights, device=device) for _ in range(20))
        return all(np.array_equal(result, factor * image) for result in results)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(1, 9)))


def test_the_thread_count_does_not_change_the_bits():
    script = """
        import hashlib, os
        image = np.random.default_rng(0).random((700, 900), np.float32)
        count = lambda: len(os.listdir("/proc/self/task")) if os.path.isdir("/proc") else 0
        before = count()
        print(hashlib.sha256(vc.box_mean(image, 21, device="cpu")).hexdigest(), count() - before)
    """
    alone, together = (python(script, VICINAL_NUM_THREADS=n).split() for n in "12")
    assert alone == [together[0], "0"]


def test_the_environment_names_the_default_device():
    script = """
        try:
            vc.erode([1], 1)
        except (ValueError, vc.DeviceError) as error:
            print(error)
    """
    assert "'opencl:99' is not available" in python(script, VICINAL_DEVICE="opencl:99")
    assert "VICINAL_DEVICE" in python(script, VICINAL_DEVICE="fast")
    assert "VICINAL_NUM_THREADS" in python(script, VICINAL_NUM_THREADS="0")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_works_or_says_to_spawn(device):
    printed = python(f"""
        import os
        image = np.ones((900, 900), np.uint8)
        vc.erode(image, 3, device="{device}")
        if os.fork() == 0:
            print(vc.box_sum(image, 3, device="cpu").min(), flush=True)
            try:
                print(vc.erode(image, 3, device="{device}").min(), flush=True)
            except vc.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """).splitlines()
    assert printed[0] == "9"
    assert printed[1] == "1" if device == "cpu" else "spawn" in printed[1]


def test_a_small_call_loads_no_driver_and_no_library():
    script = """
        import sys
        vc.erode(np.ones((256, 256), np.uint8), 15)
        print(*sys.modules)
    """
    unwanted = {"pyopencl", "cuda", "torch", "cupy", "jax", "tifffile", "PIL", "imagecodecs"}
    assert not unwanted & set(python(script).split())


@pytest.mark.skipif(sys.platform != "linux", reason="drivers are hidden through Linux's ICD loader")
def test_without_a_driver_the_cpu_works_and_the_command_says_why(tmp_path):
    script = """
        from vicinal._cli import main
        main(["devices"])
        print(vc.erode([3, 1, 2], 3))
    """
    printed = python(script, OCL_ICD_VENDORS=str(tmp_path), OCL_ICD_FILENAMES="")
    assert "no OpenCL driver" in printed
    assert "[1 1 1]" in printed


@pytest.mark.parametrize("broken", ["pyopencl.Platform.get_devices", "opencl.discover"])
def test_with_a_broken_driver_the_cpu_works_and_the_command_says_why(opencl, broken):
    printed = python(f"""
        from vicinal._cli import main
        from vicinal._devices import opencl
        import pyopencl
        def fail(*arguments):
            if arguments:
                pyopencl.Context([])
            raise OSError("no such symbol")
        {broken} = fail
        main(["devices"])
        device = "cpu" if any(each.is_gpu for each in vc.devices()) else "auto"
        print(vc.correlate(np.ones((900, 900), "f4"), np.ones((31, 31)), device=device).min())
    """)
    assert "driver is broken" in printed
    assert printed.endswith("961.0\n")


@pytest.mark.parametrize("system", ["win32", "darwin"])
def test_nothing_of_ours_assumes_linux(system):
    """The libraries below are loaded first, since they would look for that system's own."""
    printed = python(f"""
        import os, pkgutil, re, sys
        def import_ours():
            for module in pkgutil.walk_packages(sys.modules["vicinal"].__path__, "vicinal."):
                if not re.search("__main__|cuda|nvrtc|torch|jax", module.name):
                    __import__(module.name)
        import_ours()
        for name in [name for name in sys.modules if name.startswith("vicinal")]:
            del sys.modules[name]
        sys.platform = "{system}"
        sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "termios"]))
        for name in ("fork", "register_at_fork", "sched_getaffinity", "getuid", "pread", "sysconf"):
            os.__dict__.pop(name, None)
        import vicinal
        import_ours()
        print(vicinal is not vc, vicinal.box_sum(np.ones((900, 900), "u1"), 3, device="cpu").min())
    """)
    assert printed == "True 9\n"


@pytest.mark.skipif(os.name != "posix", reason="it sends itself a POSIX signal")
def test_ctrl_c_stops_a_long_job_before_its_end():
    printed = python("""
        import os, signal, threading, time
        image, out = np.ones((2, 3000, 3000), np.float32)
        def interrupt():
            while out[0, 0] == 1:
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            vc.correlate(image, np.ones((301, 301)), out=out, device="cpu")
        except KeyboardInterrupt:
            print(out[0, 0], out[-1, -1])
    """)
    assert printed.split() == ["90601.0", "1.0"]


def test_threads_that_race_to_the_first_call():
    script = """
        import gc, threading
        from concurrent.futures import ThreadPoolExecutor
        image, start = np.ones((900, 900), ">f4"), threading.Barrier(8)

        def work(_):
            start.wait()
            return {vc.box_mean(image, 15).min() + 0 * gc.collect(0) for _ in range(9)}

        print(set().union(*ThreadPoolExecutor(8).map(work, range(8))) == {1})
    """
    assert python(script) == "True\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_fork_during_another_threads_first_calls(tmp_path):
    script = f"""
        import os, signal, threading, time, warnings
        warnings.simplefilter("ignore")
        image = np.arange(250_000, dtype="f4").reshape(500, 500)

        def first_calls(name):
            vc.median(vc.erode(image, vc.disk(3), device="cpu"), 3, device="cpu")
            vc.gaussian(vc.lazy(image), 1).save(path := rf"{tmp_path}/{{name}}.tif", device="cpu")
            vc.open(path).compute("cpu")

        (thread := threading.Thread(target=first_calls, args=["parent"])).start()
        children = []
        while thread.is_alive() and len(children) < 6:
            if not (child := os.fork()):
                signal.alarm(60)
                first_calls(len(children))
                os._exit(0)
            children.append(child)
            time.sleep(0.02)
        print(len(children) > 1, {{os.waitpid(child, 0)[1] for child in children}})
    """
    assert python(script, VICINAL_CACHE_DIR=str(tmp_path)) == "True {0}\n"


def test_green_threads(tmp_path):
    library("gevent")
    script = f"""
        import gevent.monkey
        gevent.monkey.patch_all()
        import numpy as np, vicinal as vc
        image = np.ones((2000, 2000), "u1")
        vc.box_sum(vc.lazy(image), 3).save(path := r"{tmp_path / "a.tif"}", "cpu", "9MB")
        print(vc.erode(image, 9, device="cpu").min(), vc.open(path).compute().min())
    """
    assert python(script, patience=60, preamble="") == "1 9\n"


def test_a_thread_that_outlives_the_main_one(tmp_path):
    script = f"""
        import threading

        def late():
            threading.main_thread().join()
            image = vc.lazy(np.ones((2000, 2000), "u1"))
            image.save(path := r"{tmp_path / "a.tif"}", compression="deflate")
            print(vc.label(vc.open(path) > 0).compute("cpu", memory="8MB").max())

        threading.Thread(target=late).start()
    """
    assert python(script) == "1\n"


def test_numpys_settings_do_not_change_the_bits(device):
    script = """
        import hashlib
        image = np.random.default_rng(0).random((20, 40))
        {}
        results = [
            vc.bilateral(image.astype("f4"), 1, 0.3, device="{}"),
            vc.gaussian(np.exp(vc.lazy(image)), 0.2, radius=9).compute("{}"),
        ]
        print(*(hashlib.sha256(each).hexdigest() for each in results))
    """
    settings = 'np.set_printoptions(2, legacy="1.13"); np.seterr(all="raise")'
    assert python(script.format(settings, device, device)) == python(
        script.format("", "cpu", "cpu")
    )


@pytest.mark.skipif(sys.platform == "win32", reason="LLVM has no such linker there")
def test_the_linker_for_arm():
    script = """
        from vicinal._devices import jit
        jit._needs_jit_link = lambda: True
        print(vc.box_sum(np.ones((900, 900), "u1"), 3, device="cpu").min())
    """
    assert python(script) == "9\n"


def test_without_opencl_and_zarr_the_rest_works(tmp_path):
    """As on Windows for Arm, where those have no wheels."""
    printed = python(f"""
        import os, sys
        sys.modules.update(pyopencl=None, zarr=None)
        os.chdir(r"{tmp_path}")
        vc.box_sum(vc.lazy(np.ones((9, 9), "u1")), 3).save("a.tif")
        print(vc.open("a.tif").compute().min())
        try:
            vc.open("a.tif").save("a.zarr")
        except ValueError as error:
            print(error)
    """)
    assert printed == "9\nthis format needs a package: pip install zarr\n"
