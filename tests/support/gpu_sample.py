"""Runs a call of each GPU schedule on the device named, for tools that watch memory accesses."""

import sys
from dataclasses import replace

import numpy as np
import scenes
from autodiff import Differentiated
from cases import Case, pixels
from checks import assert_same_bits
from families import family
from forced_blocks import in_blocks
from holes import Holes

import vicinal as vc
from vicinal._runtime.specialise import tuned

_rng = np.random.default_rng(0)


def _case(name, shape, dtype, window, mode="reflect", layout="plain", ndim=2, **keywords):
    size = window.shape[:ndim] if isinstance(window, np.ndarray) else window
    keywords |= {"axes": tuple(range(ndim)), "channel_axis": ndim if len(shape) > ndim else None}
    if name == "integral":
        arguments, keywords["pad"] = (), True
    else:
        arguments, keywords = (window,), keywords | {"mode": mode, "cval": 0}
    if name not in ("integral", "gaussian"):
        keywords["anchor"] = tuple(n // 2 for n in size)
    image = pixels(_rng, shape, dtype)
    return Case(name, image, arguments, keywords, layout=layout, out_layout=layout, on_device=True)


SAMPLE = {
    "small weights": _case("correlate", (9, 48), np.uint8, _rng.normal(size=(3, 3))),
    "packs with a border": _case("dilate", (6, 16, 3), np.int8, (3, 3), "constant"),
    "packs of floats": _case("erode", (6, 16), np.float32, (3, 3), "mirror"),
    "packs in layers": _case("box_mean", (4, 7, 24), np.uint16, (3, 2, 3), "wrap", ndim=3),
    "small weights in a tile": _case("correlate", (70, 272), np.float32, _rng.normal(size=(3, 3))),
    "weights by channel": _case("convolve", (19, 40, 3), np.float32, _rng.normal(size=(4, 3, 3))),
    "weights in pieces": _case("correlate", (3, 5), np.float64, _rng.normal(size=(200, 2))),
    "small box": _case("box_mean", (135, 272), np.float32, (7, 9), "ignore"),
    "large box": _case("box_sum", (40, 70), np.uint8, (35, 70), "wrap"),
    "large box of floats": _case("box_sum", (9, 40), np.float32, (35, 70), "wrap"),
    "long row": _case("box_sum", (32, 620), np.float32, (1, 33)),
    "long column": _case("box_sum", (600, 32), np.float32, (33, 1)),
    "small rectangle": _case("erode", (40, 150), np.uint8, (3, 3), "ignore", "region"),
    "disk": _case("dilate", (70, 90), np.float32, vc.disk(7), "constant"),
    "large disk": _case("erode", (40, 70), np.uint8, vc.disk(11), "mirror"),
    "ring": _case("erode", (20, 70), np.uint8, vc.disk(11) ^ np.pad(vc.disk(3), 8), "mirror"),
    "integral": _case("integral", (37, 300, 2), np.uint8, None),
    "separable": _case("gaussian", (70, 30, 3), np.uint8, (1.5, 4.5)),
    "short separable": _case("gaussian", (9, 140), np.uint8, (1, 1.5)),
    "strips": _case("gaussian", (50, 150), np.uint8, (1.2, 2.5), "mirror"),
    "tiny planes": _case("correlate", (9, 5, 4), np.int16, _rng.normal(size=(3, 5, 3)), ndim=3),
    "weighted row": _case("gaussian", (9, 140), np.float32, (0, 9), "constant"),
    "heights": _case("erode", (20, 40), np.uint16, vc.disk(4), "ignore", heights=np.eye(9)),
    "small volume": _case("median", (3, 10, 132), np.uint8, (3, 3, 3), "constant", ndim=3),
    "ball": _case("erode", (3, 9, 20), np.int16, vc.ball(2), "ignore", ndim=3),
    "bisection": _case("median", (9, 20), np.int8, (8, 7)),
    "histogram": _case("median", (100, 6), np.uint8, (17, 3)),
    "histogram by bytes": _case("median", (5, 140), np.float16, (1, 51), "wrap"),
    "halves in packs": _case("median", (21, 48), np.int8, (3, 3), "constant"),
    "halves in a tile": _case("box_mean", (41, 50), np.uint8, (5, 7), "ignore"),
    "sorted tile": _case("median", (9, 40), np.float32, (5, 6), "constant"),
    "packed mask": _case("dilate", (520, 280), bool, vc.disk(3), "ignore"),
    "strided copy": _case("erode", (9, 11), np.int16, (2, 2), "mirror", "strided"),
}


METHODS = {  # so small an image needs asking
    "large disk": {"disks"},
    "strips": {"strips"},
    "strips with holes": {"strips"},
    "tiny planes": {"single outputs"},
    "packs of floats": {"direct"},
    "bisection": {"bisection"},
    "histogram": {"histogram"},
    "histogram by bytes": {"histogram"},
    "sorted tile": {"sorted tile"},
    "halves in packs": {"halves"},
    "halves in a tile": {"halves"},
}


class _Chain:
    """Two sets of weights in one pass, and a slice that has to be copied."""

    image = pixels(_rng, (20, 280), np.float32)

    def __call__(self, image):
        return np.hypot(vc.sobel(image, 0), vc.sobel(image, 1))[::-1, ::2] * np.arange(140.0) > 999

    def check(self, device):
        assert_same_bits(
            self(vc.lazy(self.image)).compute(device), self(vc.lazy(self.image)).compute("cpu")
        )


class _InOrder:
    """SciPy's sums: pairs along each axis, and then single terms in layers."""

    image, weights = pixels(_rng, (4, 14, 40), np.uint8), _rng.normal(size=(2, 2, 3))

    def __call__(self, library, image):
        return library.correlate(library.gaussian_filter(image, (0, 0.5, 0.7)), self.weights)

    def check(self, device):
        import scipy.ndimage

        from vicinal import ndimage

        result = np.asarray(self(ndimage, vc.to_device(self.image, device)))
        assert_same_bits(result, self(scipy.ndimage, self.image))


class _Results:
    """Two results of one program: arithmetic that is too long to unroll, and sums of boxes."""

    image = pixels(_rng, (11, 45), np.int32)

    def __call__(self, image):
        table = vc.integral(image, pad=True)
        return table // 7 % 1000, vc.rect_sums(table, [[0, 3], [5, 0]], [[11, 45], [6, 9]])

    def check(self, device):
        results = vc.jit(self)(vc.to_device(self.image, device))
        for result, expected in zip(results, self(self.image), strict=True):
            assert_same_bits(result, expected)


def _with_holes(title, way, **keywords):
    case = SAMPLE[title]
    if case.name in ("correlate", "convolve"):
        case = replace(case, arguments=(abs(case.arguments[0]),))
    return Holes(case, _rng.random(case.image.shape) < 0.9, way, **keywords)


HOLES = {
    f"{title} with holes": _with_holes(title, way, fill=index % 3 == 0)
    for index, (title, way) in enumerate(
        [
            ("small weights", "mask"),
            ("small weights in a tile", "nodata"),
            ("weights by channel", "mask"),
            ("packs in layers", "nodata"),
            ("small box", "mask"),
            ("large box of floats", "mask"),
            ("disk", "mask"),
            ("separable", "nodata"),
            ("short separable", "mask"),
            ("small volume", "mask"),
            ("bisection", "nodata"),
            ("histogram", "mask"),
            ("strips", "mask"),
        ]
    )
}
HOLES["tiles with no hole"] = Holes(
    SAMPLE["small box"], np.arange(135 * 272).reshape(135, 272) != 900, "mask"
)


class _Objects:
    """A job, on an image of several tiles or blocks, against the CPU."""

    def __init__(self, shape, job, blocks=(), **tuning):
        self.image, self.job = (scenes.smooth(shape, 1.5) * 2000).astype(np.uint16), job
        self.blocks, self.tuning = blocks, tuning

    def check(self, device):
        image = vc.lazy(self.image)
        expected = vc.compute(*self.job(image), device="cpu")
        with in_blocks(self.blocks) if self.blocks else tuned(**self.tuning):
            found = vc.compute(*self.job(image), device=device)
        for ours, theirs in zip(found, expected, strict=True):
            assert_same_bits(ours, theirs)


def _components(x):
    labels = vc.label(x > 1000, connectivity=x.ndim, mode="wrap", dtype=np.uint8)
    return (
        labels,
        vc.clear_border(vc.remove_small_objects(labels, 9)),
        vc.fill_holes(vc.remove_small_holes(x > 950, 4)),
    )


def _distances(x):
    return vc.distance_transform(x > 850, metric="chessboard", return_indices=True)


def _basins(x):
    return vc.fill_holes(x), vc.split_objects(x > 1000, 1)


def _numbers(x):
    return vc.threshold_otsu(x), vc.threshold_li(x), x.percentile(30), x.std(0), x.std()


def _across_seams(x):
    return vc.clear_border(vc.remove_small_objects(x > 1000, 9)), vc.split_objects(x > 1000, 1)


class _Measurements:
    def check(self, device):
        labels, image = _rng.integers(0, 9, (9, 70)) << 40, _rng.integers(0, 99, (9, 70)) / 4
        ours, theirs = (vc.measure(labels, image, device=each) for each in (device, "cpu"))
        np.testing.assert_allclose([*ours.values()], [*theirs.values()], rtol=1e-12)


OBJECTS = {
    "components": _Objects((40, 90), _components),
    "components of a volume": _Objects((5, 9, 40), _components),
    "distances": _Objects((3, 40, 50), _distances),
    "basins": _Objects((40, 45), _basins),
    "numbers": _Objects((20, 300), _numbers),
    "measurements": _Measurements(),
    "blocks": _Objects((24, 70), _across_seams, blocks=(12, 35)),
}


@vc.stencil
def _lit(z, light, gain):
    return np.exp(z[-1:2, -2:1].mean() * gain) > light[1, 0]


def _stencils(x):
    edges = _lit(x, x.astype(np.float32), 0.007, mode="constant", axes=(-2, -1))
    return edges, vc.hessian_eigenvalues(x, 0.5, dtype=np.float32)


def _folds(x):
    colours = vc.bilateral(x, 1, 99, radius=1, mode="ignore", channel_axis=-1)
    return colours, vc.majority(x >> 7, (2, 3), axes=(0, 1))


class _ByFft:
    """Its bits may differ between devices."""

    def check(self, device):
        image, weights = _rng.random((21, 40), np.float32), _rng.random((5, 9), np.float32)
        image[3, 4] = np.nan
        found = vc.correlate(image, weights, method="fft", device=device)
        np.testing.assert_allclose(found, vc.correlate(image, weights, device="cpu"), rtol=1e-5)


class _Gradient:
    def __init__(self, name):
        self.function, self.arrays = family(name, "nearest")

    def check(self, device):
        seed = self.function(*self.arrays)
        found, expected = (
            Differentiated(self.function, self.arrays, each).gradients(seed, *self.arrays)
            for each in (device, "cpu")
        )
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-9)


GRADIENTS = {
    f"gradient of {name}": _Gradient(name)
    for name in ("weights by sample", "heights", "median", "bilateral sigmas")
}


def _resamplings(x):
    return (
        vc.resize(x, (7, 90), axes=(0, 1), interpolation="cubic"),
        vc.rotate(x, 33, axes=(0, 1), mode="reflect"),
        vc.warp(x, [x[::4, ::4, 0] / np.float32(-99)] * 2, axes=(0, 1)),
    )


def _tones(x):
    grey = x[..., 0]
    return (
        vc.convert_color(x, "rgb", "lab"),
        vc.clahe(grey, 8),
        vc.equalize(grey),
        vc.overlay(x, grey >> 6),
    )


FEATURES = {
    "tones": _Objects((19, 40, 3), _tones),
    "resamplings": _Objects((19, 40, 2), _resamplings),
    "stencils": _Objects((19, 70), _stencils),
    "stencils of a volume": _Objects((3, 11, 9), _stencils),
    "folds": _Objects((11, 30, 2), _folds),
}
# These share global memory between threads by design: see `union_find.py` and `gpu_tiles.py`.
SHARING = [title for title in OBJECTS if title != "distances"]
CHECKS = (
    SAMPLE
    | HOLES
    | OBJECTS
    | FEATURES
    | GRADIENTS
    | {"fft": _ByFft(), "chain": _Chain(), "results": _Results(), "sums in order": _InOrder()}
)

if __name__ == "__main__":
    device, *titles = sys.argv[1:]
    for title in titles or CHECKS:
        with tuned(methods=METHODS.get(title, ())):
            CHECKS[title].check(device)
    print(*(each.description for each in vc.devices()), sep="\n")
