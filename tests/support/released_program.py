"""A program for the release `a5c724e`, which uses each of its names, keywords and flags.

It must never be changed to suit a later release. It prints a digest of each result, and writes
files into the current folder. `released_program.txt` is what it printed on that release.
"""

import contextlib
import hashlib
import io
import pickle
import runpy
import sys

import numpy as np
import scipy.ndimage

import vicinal as vc
from vicinal import ndimage
from vicinal import opencv as cv

RGB = (np.arange(12 * 14 * 3) ** 2 % 251).astype(np.uint8).reshape(12, 14, 3)
GREY, WEIGHTS = RGB[..., 0].copy(), np.array([[1, 2, 0], [-1, 3, 0.5]])
CROSS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], bool)


def show(title, *results):
    arrays = [*map(np.asarray, results)]
    content = b"".join(f"{a.shape}{a.dtype}".encode() + a.tobytes() for a in arrays)
    print(title, hashlib.sha256(content).hexdigest()[:16])


def filters():
    plain = {"axes": (0, 1), "channel_axis": 2, "roi": np.s_[1:9, 2:], "device": "cpu"}
    border = plain | {"mode": "constant", "cval": 7}
    window = border | {"anchor": (0, 1)}
    morphology = window | {"footprint": CROSS, "iterations": 2}
    calls = {
        "correlate": window | {"weights": WEIGHTS},
        "convolve": window | {"weights": WEIGHTS},
        "separable": window | {"weights": [*WEIGHTS]},
        "gaussian": border | {"sigma": 1.2, "order": (0, 1), "truncate": 3},
        "difference_of_gaussians": border | {"low": 1, "high": 2, "truncate": 3},
        "unsharp": border | {"sigma": 1, "amount": 0.5, "truncate": 3},
        "sobel": border | {"axis": 0},
        "scharr": border | {"axis": 1},
        "laplacian": border,
        "box_sum": window | {"size": 3},
        "box_mean": window | {"size": (3, 4), "rounding": "trunc"},
        "local_std": window | {"size": 3},
        "local_variance": window | {"size": 3},
        "sauvola": window | {"size": 3, "k": 0.3, "r": 99},
        "integral": plain | {"pad": True},
        "erode": morphology | {"heights": 2 * CROSS},
        "dilate": morphology | {"heights": 2 * CROSS},
        **dict.fromkeys(["opening", "closing", "morphological_gradient"], morphology),
        **dict.fromkeys(["white_tophat", "black_tophat"], morphology),
        "rolling_ball": border | {"radius": 2},
        "median": window | {"footprint": CROSS},
        "rank": window | {"footprint": CROSS, "rank": 1},
        "percentile": window | {"footprint": CROSS, "q": 70},
    }
    for name, keywords in calls.items():
        function = getattr(vc, name)
        result = function(image=RGB, dtype=np.float32, **keywords)
        show(name, result, function(RGB, out=np.empty_like(result), **keywords))
    for mode in ("reflect", "mirror", "nearest", "wrap", "constant", "ignore"):
        show(mode, vc.box_mean(GREY, 5, mode=mode, rounding="nearest"))
    table, out = vc.integral(RGB, pad=True, channel_axis=2), np.empty((1, 3), np.int64)
    boxes = {"start": [[1, 2]], "stop": [[5, 9]], "axes": (0, 1), "channel_axis": 2}
    show("rect_sums", vc.rect_sums(table=table, dtype=np.int64, out=out, device="cpu", **boxes))
    show("footprints", vc.disk(r=2.5), vc.ball(r=2), vc.diamond(r=2), vc.line(length=7, angle=30))


def arrays():
    cpu = vc.devices()[0]
    show("devices", isinstance(cpu, vc.DeviceInfo), cpu.name, cpu.is_gpu, cpu.has_float64, str(cpu))
    held, lazy = vc.to_device(array=GREY, device=cpu), vc.lazy(array=GREY)
    held.synchronize()
    show("kinds", isinstance(held, vc.DeviceArray), isinstance(lazy, vc.LazyImage), held.device)
    show("others", bool(cpu.description), bool(vc.__version__), np.from_dlpack(held))
    for each in held, lazy:
        show("form", each.shape, each.dtype.name, each.ndim, each.size, each.nbytes)
        signed = each[1:, ::2].astype(dtype=np.int16)
        chosen = vc.where(condition=signed > 99, x=abs(-signed) // 3, y=signed * 2 + 1)
        show("arithmetic", pickle.loads(pickle.dumps(chosen.clip(min=9, max=150, out=None))))
    chain = vc.erode(lazy, 3)
    show("compute", chain.compute(device="cpu", memory="64MB"))
    show("explain", "minimum" in str(chain.explain(device="cpu", memory="64MB", source=True)))
    for name in ("a.png", "a.tif", "a.npy", "a.zarr"):
        chain.save(path=name, device="cpu", memory="64MB", overwrite=True)
        opened = vc.open(path=name)
        show(name, opened, str((opened.axis_names, opened.spacing, opened.units)))
    try:
        vc.to_device(GREY, "opencl:99")
    except vc.DeviceError as error:
        show("DeviceError", isinstance(error, RuntimeError))


def for_scipy():
    """Its functions have SciPy's own signatures, which SciPy's suite tries."""
    show("ndimage", all(callable(getattr(ndimage, name)) for name in scipy.ndimage.__all__))
    ndimage.patch()
    show("patch", scipy.ndimage.median_filter(GREY, 3), ndimage.gaussian_filter(GREY, 1))
    ndimage.unpatch()


def for_opencv():
    families = {
        "ALGO_HINT": "ACCURATE APPROX DEFAULT",
        "BORDER": "CONSTANT DEFAULT ISOLATED REFLECT REFLECT101 REFLECT_101 REPLICATE WRAP",
        "CV": "8S 8U 16F 16S 16U 32F 32S 64F",
        "FILTER": "SCHARR",
        "MORPH": "BLACKHAT CLOSE CROSS DIAMOND DILATE ELLIPSE ERODE GRADIENT HITMISS OPEN RECT "
        "TOPHAT",
    }
    names = [f"{family}_{name}" for family, own in families.items() for name in own.split()]
    try:
        cv.medianBlur(GREY, 4)
    except cv.error as error:
        show("constants", [vars(cv)[name] for name in names], isinstance(error, ValueError))
    kernel = cv.getStructuringElement(shape=cv.MORPH_CROSS, ksize=(3, 3), anchor=(1, 0))
    line = cv.getGaussianKernel(ksize=3, sigma=1, ktype=cv.CV_32F)
    border, anchor = {"dst": None, "borderType": cv.BORDER_REPLICATE}, {"anchor": (0, 1)}
    linear = border | {"ddepth": cv.CV_16S, "delta": 3}
    box = border | anchor | {"ddepth": cv.CV_32F, "ksize": (3, 2), "normalize": False}
    morphology = border | anchor | {"kernel": kernel, "iterations": 2, "borderValue": 5}
    calls = {
        "GaussianBlur": border | {"ksize": (5, 3), "sigmaX": 1, "sigmaY": 2, "hint": 0},
        "Laplacian": linear | {"ksize": 3, "scale": 2},
        "Scharr": linear | {"dx": 1, "dy": 0, "scale": 2},
        "Sobel": linear | {"dx": 0, "dy": 1, "ksize": 5, "scale": 2},
        "filter2D": linear | anchor | {"kernel": WEIGHTS},
        "sepFilter2D": linear | anchor | {"kernelX": line, "kernelY": line},
        "blur": border | anchor | {"ksize": (3, 2)},
        **dict.fromkeys(["boxFilter", "sqrBoxFilter"], box),
        **dict.fromkeys(["erode", "dilate"], morphology),
        "morphologyEx": morphology | {"op": cv.MORPH_TOPHAT},
        "medianBlur": {"ksize": 3, "dst": None},
        "integral": {"sum": None, "sdepth": cv.CV_32S},
        "integral2": {"sum": None, "sqsum": None, "sdepth": cv.CV_64F, "sqdepth": cv.CV_64F},
    }
    for name, keywords in calls.items():
        show(f"cv.{name}", getattr(cv, name)(src=RGB, **keywords))


def _command(line):
    """Its exit status."""
    sys.argv[1:] = line.split()
    with contextlib.redirect_stdout(io.StringIO()):
        try:
            runpy.run_module("vicinal", run_name="__main__")
        except SystemExit as end:
            return end.code or 0


def commands():
    np.save("in.npy", GREY)
    np.savetxt("w.csv", WEIGHTS, delimiter=",")
    np.save("cross.npy", CROSS)
    np.savetxt("heights.txt", 2 * CROSS)
    steps = """
        black_tophat:disk=1,iterations=2 box_mean:5x3,rounding=trunc,mode=constant,cval=9,anchor=0x2
        box_sum:3 closing:diamond=1,iterations=2 convolve:w.csv correlate:w.csv separable:w.csv
        difference_of_gaussians:1,high=2,truncate=3 scharr:x sobel:y
        dilate:cross.npy,heights=heights.txt,iterations=2
        erode:3,heights=heights.txt,iterations=2 gaussian:1x2,order=1,truncate=3 integral:pad=true
        laplacian local_std:3 local_variance:3 median:line=5,angle=45 rolling_ball:2
        morphological_gradient:3,iterations=2 opening:3,iterations=2 percentile:3,q=70 rank:3,rank=2
        sauvola:3,k=0.3,r=99 unsharp:1,amount=2,truncate=3 white_tophat:3,iterations=2
    """
    flags = "--device cpu --memory 64MB --axes yx --dtype float32"
    for step in steps.split():
        show(step, _command(f"apply in.npy out.npy {step} {flags} --overwrite"), np.load("out.npy"))
    np.save("stack.npy", RGB.T)
    status = _command("apply stack.npy mask.tif opening:ball=1 threshold:40 --axes zyx")
    show("threshold", status, vc.open("mask.tif"))
    others = f"explain in.npy erode:3 {flags} --source", "devices", "--version", "--help"
    show("commands", *map(_command, others))


if __name__ == "__main__":
    for part in filters, arrays, for_scipy, for_opencv, commands:
        part()
