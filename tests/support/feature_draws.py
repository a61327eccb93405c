"""Random calls of the feature filters, against the reference and against the plainest call."""

import cases
import numpy as np
import object_draws
import scenes
import ways
from checks import assert_same_bits
from numpy.testing import assert_allclose, assert_array_equal
from reference import features as reference
from reference import is_float

import vicinal as vc

_MOST_PIXELS = 1200


class Draw(object_draws.Draw):
    def image(self, extra=()):
        """From 0 to 120, smooth or rough."""
        dtype, shape = (
            self.choose([*cases.TYPES[1:], *map(np.dtype, ["u1", "f4"] * 4)]),
            self.shape + extra,
        )
        field = scenes.smooth(shape, self.choose([0, 1, 2]), self.rng.integers(99))
        return ((field - field.min()) / (np.ptp(field) or 1) * 120).astype(dtype)

    def border(self, *modes):
        return {"mode": self.choose([*cases.BORDERS, *modes]), "cval": self.choose([0, 0, 77])}

    def scale(self):
        return self.choose([0.6, 0.9, 1.3][: 5 - len(self.axes)])

    def steps(self):
        return self.choose([None, None, [self.choose([1, 0.8, 1.25]) for _ in self.axes]])

    def compare(self, device, name, images, *arguments, tolerance, **keywords):
        """The reference sees one image at a time, with its axes in the caller's order."""
        result = self.run(device, name, images, *arguments, **keywords)
        for index in self.images():
            order = np.argsort(np.argsort(self.axes))
            image, valid, *others = (
                each[index].transpose(*order, *range(len(order), each[index].ndim))
                for each in (images[0], self.valid(), *images[1:])
            )
            expected, known = getattr(reference, name)(
                image, valid, *others, *arguments, **keywords
            )
            found = result[..., *index]
            lead = found.ndim - len(order)
            _assert_close(found.transpose(*range(lead), *order + lead), expected, known, tolerance)

    def run(self, device, name, images, *arguments, **keywords):
        """In a random way, with garbage under the mask. It must give the plain call's bits."""
        print(name, self.shape, self.axes, [each.dtype for each in images], arguments, keywords)
        masks = [] if self.mask is None else [self.mask]

        def call(*given, device):
            own = {"axes": self.axes, "device": device} | ({"mask": given[-1]} if masks else {})
            return getattr(vc, name)(*given[: len(images)], *arguments, **keywords, **own)

        garbage = cases.pixels(self.rng, self.shape, images[0].dtype, specials=True)
        spoilt = np.where(self.valid(), images[0], garbage)
        (result,) = ways.call(self.rng, call, [spoilt, *images[1:], *masks], device)
        assert_same_bits(result, call(*images, *masks, device="cpu"))
        return result


def _assert_close(found, expected, known, tolerance):
    if is_float(found.dtype):
        assert_array_equal(np.isnan(found.astype(float)), np.broadcast_to(~known, found.shape))
    if tolerance is None:
        assert_array_equal(found[..., known], expected[..., known], strict=True)
        return
    rounding = 0.51 if not is_float(found.dtype) else 0
    rtol = 2**-7 if is_float(found.dtype) and found.itemsize == 2 else 0
    atol = tolerance * (1e-7 if found.dtype == float else 1) + rounding
    assert_allclose(found[..., known].astype(float), expected[..., known], rtol, atol + rtol * 1e-4)


def _derivative(name):
    def check(draw, device):
        sigmas = [draw.scale() for _ in range(1 + name.startswith("structure"))]
        own = {"spacing": draw.steps(), "tolerance": 2e-4 * 100 ** (len(sigmas) - 1)}
        draw.compare(device, name, [draw.image()], *sigmas, **draw.border(), **own)

    return check


def _frangi(draw, device):
    """Noise keeps two eigenvalues from being equally large, where its result jumps."""
    image = (draw.image().astype(float) + draw.rng.normal(0, 9, draw.shape)).astype(
        draw.choose(["f4", "f8"])
    )
    own = {
        "alpha": draw.choose([0.5, 0.3]),
        "beta": draw.choose([0.5, 2]),
        "gamma": draw.choose([None, 9]),
    }
    own |= {"black_ridges": draw.rng.random() < 0.5, "spacing": draw.steps(), **draw.border()}
    sigmas = [draw.scale() for _ in range(draw.choose([1, 2]))]
    if min(draw.shape[axis] for axis in draw.axes) > 2:
        draw.compare(device, "frangi", [image], sigmas, tolerance=1e-3, **own)
    else:
        draw.run(device, "frangi", [image], sigmas, **own)


def _canny(draw, device):
    """It lies between the edges that every near tie loses, and those that every one wins."""
    image, own = draw.image(), {"spacing": draw.steps(), **draw.border("ignore")}
    levels = np.array(draw.choose([(1, 1), (2, 9), (5, 20)])) * 4.0 ** (len(draw.axes) - 1)
    result = draw.run(device, "canny", [image], sigma := draw.scale(), *levels, **own)
    for index in draw.images() if draw.mask is None else ():
        part, found = (
            each[index].transpose(np.argsort(np.argsort(draw.axes))) for each in (image, result)
        )
        fewest, most = (
            reference.canny(part, np.ones(part.shape, bool), sigma, *levels, **own, slack=slack)[0]
            for slack in (-0.01, 0.01)
        )
        assert (fewest <= found).all()
        assert (found <= most).all()


def _bilateral(draw, device):
    others = [axis for axis in range(len(draw.shape)) if axis not in draw.axes]
    channels = others[0] if others and draw.rng.random() < 0.7 else None
    image, sigmas = draw.image(), (draw.scale(), draw.choose([3, 25, 1e6]))
    own = {
        "radius": draw.choose([None, 0, 1, 2.3]),
        "fill": draw.rng.random() < 0.3,
        **draw.border("ignore"),
    }
    result = draw.run(device, "bilateral", [image], *sigmas, **own, channel_axis=channels)
    for index in draw.images():
        index = [slice(None) if a == channels else i for a, i in enumerate(index)]
        at = None if channels is None else sum(axis < channels for axis in draw.axes)
        part, valid, found = (
            each[*index, None] if at is None else np.moveaxis(each[*index], at, -1)
            for each in (image, draw.valid(), result)
        )
        _assert_close(found, *reference.bilateral(part, valid, *sigmas, **own), 2e-4)


def _majority(draw, device):
    image = draw.grey([cases.TYPES[0], *cases.INTEGERS])
    shape = draw.rng.choice([1, 2, 3, 4, 17 if len(draw.axes) < 3 else 2], len(draw.axes))
    footprint = draw.rng.random(shape) < draw.choose([0.5, 1])
    footprint[anchor := tuple(draw.rng.integers(shape).tolist())] = True
    own = {
        "anchor": anchor,
        "fill": draw.rng.random() < 0.3,
        **draw.border("ignore"),
        "cval": draw.choose([0, 1]),
    }
    draw.compare(device, "majority", [image], footprint, tolerance=None, **own)


def _guided(draw, device):
    images = [draw.image(), draw.image((draw.choose([1, 1, 2, 3]),))]
    own = {"dtype": float, "tolerance": 1}
    draw.compare(
        device,
        "guided",
        images,
        draw.choose([1, 2, 3, 5]),
        draw.choose([0.1, 90]),
        **draw.border("ignore"),
        **own,
    )


def _richardson_lucy(draw, device):
    """An FFT's bits depend on its blocks, so this compares only with the reference."""
    image, times = draw.image(), draw.choose([1, 2, 3])
    psf = draw.rng.uniform(0.1, 1, [draw.choose([1, 3, 5]) for _ in draw.axes])
    mode = draw.choose(["reflect", "mirror", "nearest", "wrap"])
    print("richardson_lucy", draw.shape, draw.axes, image.dtype, psf.shape, times, mode)
    keywords = {"mode": mode, "axes": draw.axes, "dtype": float, "device": device}
    found = vc.richardson_lucy(image := image + image.dtype.type(1), psf, times, **keywords)
    assert_allclose(found, reference.richardson_lucy(image, psf, times, mode, draw.axes), 1e-8)


CHECKS = {
    **{
        name: _derivative(name)
        for name in (
            "gradient_magnitude",
            "laplacian_of_gaussian",
            "hessian_eigenvalues",
            "structure_tensor_eigenvalues",
        )
    },
    "frangi": _frangi,
    "canny": _canny,
    "bilateral": _bilateral,
    "majority": _majority,
    "guided": _guided,
    "richardson_lucy": _richardson_lucy,
}


def check(seed, device):
    """The seed picks the filter in turn."""
    rng = np.random.default_rng([seed, 7])
    shape, axes, mask = object_draws.draw_batch(rng, _MOST_PIXELS)
    mask = mask if mask is None else mask | (rng.random(shape) < 0.9)  # a hole spoils much
    [*CHECKS.values()][seed % len(CHECKS)](Draw(rng, shape, axes, mask), device)
