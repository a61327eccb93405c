"""Times colour conversions, CLAHE and matching beside their peers."""

import functools
from functools import partial

import numpy as np
from contests import Contest, close_inside, into_output, main, module

import vicinal as vc

_OFFSET = 7, -12


@functools.cache
def _field(side, channels=()):
    """Noise with detail at two scales, from 0 to 1."""
    noise = np.random.default_rng(0).standard_normal((side, side, *channels), np.float32)
    field = vc.gaussian(noise, 1.5, axes=(0, 1)) + 4 * vc.gaussian(noise, 12, axes=(0, 1))
    return vc.rescale_intensity(field, axes=(0, 1))


def _photo(dtype):
    return lambda is_gpu: [
        vc.rescale_intensity(_field(4096 if is_gpu else 2048, (3,)), (0, 1), dtype=dtype)
    ]


def _plane(dtype, is_gpu, large=4096):
    return vc.rescale_intensity(_field(large if is_gpu else 3200), (0, 1), dtype=dtype)


def _skimage(x, name):
    return module(f"{'skimage' if isinstance(x, np.ndarray) else 'cucim.skimage'}.{name}")


def _both(entry):
    return {"scikit-image": entry, "cuCIM": entry}


def _opencv(function, *arguments):
    """OpenCV's call, into an array that is there already."""
    return partial(function, *arguments, function(*arguments))


def _colour(title, dtype, target, name, **peers):
    return Contest(
        title,
        _photo(dtype),
        lambda x: into_output(vc.convert_color, x, "rgb", target),
        _both(lambda x: partial(getattr(_skimage(x, "color"), name), x)) | peers,
        close_inside(0.002),
    )


def _clahe(dtype):
    def kornia(x):
        scaled = (x.float() / np.iinfo(dtype).max)[None, None]
        return partial(module("kornia.enhance").equalize_clahe, scaled, 2.0, (8, 8))

    def agrees(ours, theirs):
        """Only bytes have the same bins in every library."""
        return np.corrcoef(ours[::7].ravel(), theirs.reshape(ours.shape)[::7].ravel())[0, 1] > 0.98

    return Contest(
        f"CLAHE of {np.dtype(dtype)}",
        lambda is_gpu: [_plane(dtype, is_gpu, 8192)],
        lambda x: into_output(vc.clahe, x, len(x) // 8),
        {
            "OpenCV": lambda x: _opencv(module("cv2").createCLAHE(2.0, (8, 8)).apply, x),
            "Kornia": kornia,
        },
        agrees,
    )


def _template(dtype):
    def opencv(*both):
        return _opencv(module("cv2").matchTemplate, *both, module("cv2").TM_CCOEFF_NORMED)

    return Contest(
        f"a template of 64² in {np.dtype(dtype)}",
        lambda is_gpu: [x := _plane(dtype, is_gpu), x[500:564, 900:964].copy()],
        lambda *both: into_output(vc.match_template, *both),
        {
            "OpenCV": opencv,
            "cuCIM": lambda *both: partial(_skimage(both[0], "feature").match_template, *both),
        },
        close_inside(0.01),
    )


def _phase_correlation(a, b):
    correlate = _skimage(a, "registration").phase_cross_correlation
    return lambda: [*map(float, correlate(a, b, upsample_factor=20)[0])]


CONTESTS = [
    _colour(
        "Lab of float32",
        "f4",
        "lab",
        "rgb2lab",
        OpenCV=lambda x: _opencv(module("cv2").cvtColor, x, 45),
    ),
    _colour("stains of uint8", "u1", "hed", "rgb2hed"),
    _clahe(np.uint8),
    _clahe(np.uint16),
    _template(np.uint8),
    _template(np.float32),
    Contest(
        "a shift",
        lambda is_gpu: [x := _plane("f4", is_gpu), vc.shift(x, _OFFSET, mode="reflect")],
        lambda *both: partial(vc.find_shift, *both),
        {"OpenCV": lambda a, b: lambda: np.negative(module("cv2").phaseCorrelate(a, b)[0][::-1])}
        | _both(_phase_correlation),
        lambda ours, theirs: np.allclose(ours, theirs, 0, 0.1),
    ),
]

if __name__ == "__main__":
    main(CONTESTS, __doc__)
