"""Random resizes and warps, against the reference and against the plainest call."""

import cases
import numpy as np
import ways
from autodiff import Differentiated, assert_slopes
from checks import assert_same_bits
from numpy.testing import assert_allclose, assert_array_equal
from reference import is_float
from reference import resampling as reference

import vicinal as vc

_LEVELS = 100


class Draw:
    """An image whose last `count` axes, after a transposition, are the ones to resample."""

    def __init__(self, rng, device):
        self.rng, self.device, self.count = rng, device, int(rng.choice([1, 2, 2, 2, 3]))
        self.lengths = self.new_lengths()
        self.batch = [(), (), (2,), (3,), (4,), (19,), (2, 3)][
            rng.integers(7 - 2 * (self.count == 3))
        ]
        ndim = len(self.batch) + self.count
        last, first = [*range(len(self.batch), ndim)], [*range(self.count)]
        self.axes = tuple(
            self.choose([last, last, first, first, rng.permutation(ndim)[: self.count].tolist()])
        )
        self.order = [*(axis for axis in range(ndim) if axis not in self.axes), *self.axes]
        dtype = self.choose([*cases.TYPES, *map(np.dtype, ["u1", "f4", "f4", "u2"] * 3)])
        self.planes = (rng.random(self.batch + self.lengths) * _LEVELS).astype(dtype)
        self.planes = rng.random(self.planes.shape) < 0.5 if dtype == np.bool_ else self.planes
        self.valid = rng.random(self.planes.shape) < 0.9 if rng.random() < 0.2 else None
        self.interpolation = self.choose([*reference.FUNCTIONS, "linear"])

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def new_lengths(self):
        most = [0, 300, 60, 14][self.count]
        return tuple(
            self.choose([1, 3, most] + [int(self.rng.integers(2, most))] * 6)
            for _ in range(self.count)
        )

    def run(self, name, arrays=(), *arguments, **keywords):
        """In a random way. It must give the plain call's bits. The result is a masked array."""
        print(
            name,
            self.planes.shape,
            self.planes.dtype,
            self.axes,
            self.valid is not None,
            arguments,
            keywords,
        )
        images = [
            e.transpose(np.argsort(self.order)) for e in (self.planes, self.valid) if e is not None
        ]

        def call(image, *others, device):
            own = {"axes": self.axes, "device": device}
            own |= {} if self.valid is None else {"mask": others[0]}
            return getattr(vc, name)(
                image, *others[len(images) - 1 :], *arguments, **keywords, **own
            )

        (result,) = ways.call(self.rng, call, [*images, *arrays], self.device)
        plain = call(vc.lazy(images[0]), *images[1:], *arrays, device="cpu").compute(masked=True)
        assert_same_bits(result, plain.data)
        return plain.transpose(self.order)

    def compare(self, found, resample, outside, slack=1):
        """`resample` takes the index of an image, its pixels, an interpolation and a `cval`."""
        dtype = found.dtype
        atol = (1e-9 if dtype == np.float64 else 2e-4) * slack + (0 if is_float(dtype) else 0.5)
        atol += 0.5 * (is_float(dtype) and dtype.itemsize == 2)
        for index in np.ndindex(self.batch):
            valid = np.ones(self.lengths, bool) if self.valid is None else self.valid[index]
            *options, known = reference.with_holes(
                lambda *arguments, index=index: resample(index, *arguments),
                self.planes[index].astype(float),
                valid,
                self.interpolation,
                outside,
            )
            assert_array_equal(~np.ma.getmaskarray(found[index]), known)
            options = options[self.valid is None and outside is not None :]
            if not is_float(dtype):
                least, most = (
                    (0, 1) if dtype == np.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
                )
                options = np.clip(options, least, most)
            errors = abs(found[index].data.astype(float) - options).min(0)
            assert_allclose(np.where(known, errors, 0), 0, 0, atol)

    def move(self, name, positions, arrays=(), *arguments, slack=1, **keywords):
        """`positions` have the batch's axes, and then one that counts the coordinates."""
        mode = self.choose([*cases.BORDERS, "constant", "constant", "ignore"])
        keywords |= self.choose([{}, {"cval": 0}, {"cval": 1}]) if mode == "constant" else {}
        found = self.run(
            name, arrays, *arguments, interpolation=self.interpolation, mode=mode, **keywords
        )
        is_missing = mode == "ignore" or (
            mode == "constant" and self.valid is not None and "cval" not in keywords
        )
        border = "constant" if mode == "ignore" else mode
        every = np.broadcast_to(positions, self.batch + positions.shape[-self.count - 1 :])

        def resample(index, image, interpolation, cval):
            return reference.sample(image, every[index], interpolation, border, cval)

        self.compare(found, resample, None if is_missing else keywords.get("cval", 0), slack)

    def dyadic(self, spread, shape):
        """Numbers that every format holds exactly, so that positions tie as the reference's do."""
        grain = self.choose([1, 2, 1024, 1024, 1024])
        return np.rint(self.rng.normal(0, spread, shape) * grain) / grain

    def own_batch(self):
        """Those axes of the batch along which a matrix or a field is to vary."""
        return self.batch[: self.choose([0, 0, 1, 2])]


def _positions(matrices, lengths, batch):
    index = np.concatenate([np.indices(lengths), np.ones((1, *lengths))])
    places = np.tensordot(matrices, index, 1)
    return places.reshape(
        *matrices.shape[:-2],
        *[1] * (len(batch) + 2 - matrices.ndim),
        *places.shape[matrices.ndim - 2 :],
    )


def _by_matrix(draw, name, positions, given, own, *arguments, **keywords):
    arrays, arguments = (
        ([given], arguments) if own and draw.rng.random() < 0.5 else ([], (given, *arguments))
    )
    draw.move(name, positions, arrays, *arguments, **keywords)


def _resize(draw):
    shape, antialias = draw.new_lengths(), draw.rng.random() < 0.8
    draw.interpolation = draw.choose([*reference.FUNCTIONS, "area"])
    found = draw.run("resize", (), shape, interpolation=draw.interpolation, antialias=antialias)
    draw.compare(
        found, lambda _, image, how, cval: reference.resize(image, shape, how, antialias), 0, 4
    )


def _affine(draw):
    count, own, shape = draw.count, draw.own_batch(), draw.new_lengths()
    matrices = np.eye(count, count + 1) + draw.dyadic([*[0.5] * count, 6], (*own, count, count + 1))
    matrices[abs(np.linalg.det(matrices[..., :count])) < 1e-6] = np.eye(count, count + 1)
    _by_matrix(draw, "affine", _positions(matrices, shape, draw.batch), matrices, own, shape)


def _perspective(draw):
    count, own = draw.count, draw.own_batch()
    matrices = np.eye(count + 1) + draw.rng.normal(
        0, [*[0.1] * count, 3], (*own, count + 1, count + 1)
    )
    matrices[..., -1, :] = np.append(draw.rng.uniform(0, 0.01, count), 1)
    places = np.moveaxis(_positions(matrices, draw.lengths, draw.batch), -count - 1, 0)
    positions = np.moveaxis(places[:-1] / places[-1], 0, -count - 1)
    _by_matrix(draw, "affine", positions, matrices, own)


def _shift(draw):
    count, own = draw.count, draw.own_batch()
    offsets, matrices = (
        draw.dyadic(5, (*own, count)),
        np.tile(np.eye(count, count + 1), (*own, 1, 1)),
    )
    matrices[..., -1] = -offsets
    _by_matrix(draw, "shift", _positions(matrices, draw.lengths, draw.batch), offsets, own)


def _rotate(draw):
    if draw.count != 2:
        return _affine(draw)
    angles = draw.rng.uniform(-400, 400, draw.own_batch())
    cos, sin, centre = (
        np.cos(np.radians(angles)),
        np.sin(np.radians(angles)),
        np.subtract(draw.lengths, 1) / 2,
    )
    turns = np.moveaxis([[cos, sin], [-sin, cos]], (0, 1), (-2, -1))
    matrices = np.concatenate([turns, (centre - turns @ centre)[..., None]], -1)
    return draw.move("rotate", _positions(matrices, draw.lengths, draw.batch), (), angles, slack=2)


def _field(draw, spread, lengths):
    """Its values for the reference, and as the argument."""
    dtype, is_own = draw.choose(["f4", "f8"]), draw.batch and draw.rng.random() < 0.4
    field = draw.dyadic(spread, (draw.count, *(draw.batch if is_own else ()), *lengths)).astype(
        dtype
    )
    given = field.transpose(0, *np.argsort(draw.order) + 1) if is_own else field
    return np.moveaxis(field, 0, -draw.count - 1).astype(float), given


def _sample(draw):
    positions, given = _field(draw, max(draw.lengths) / 2, draw.new_lengths())
    draw.move("sample", positions, [given])


def _warp(draw):
    steps, given = _field(draw, 2, draw.lengths)
    draw.move("warp", steps + np.indices(draw.lengths), [given])


def _block_reduce(draw):
    hows = ["mean", "sum", "min", "max"] + ["median"] * (draw.planes.dtype != np.bool_)
    how = draw.choose(hows + ["majority"] * (not is_float(draw.planes.dtype)))
    sides = tuple(draw.choose([1, 2, 2, 3, 4, 7][: 8 - draw.count]) for _ in draw.axes)
    found = draw.run("block_reduce", (), sides, how)
    for index in np.ndindex(draw.batch):
        valid = np.ones(draw.lengths, bool) if draw.valid is None else draw.valid[index]
        expected = reference.block_reduce(draw.planes[index], valid, sides, how)
        expected = expected if is_float(found.dtype) else np.rint(expected)
        rtol = 2**-7 if is_float(found.dtype) and found.itemsize == 2 else 1e-6
        assert_allclose(found[index].astype(float).filled(np.nan), expected, rtol)


def _gradient(draw):
    count, rng, how = draw.count, draw.rng, draw.choose([*reference.FUNCTIONS][1:])
    lengths, own = tuple(min(n, 9) for n in draw.lengths), draw.own_batch()
    image = rng.normal(size=draw.batch + lengths).transpose(np.argsort(draw.order))
    rows = count + draw.choose([0, 0, 1])
    name, *arrays = draw.choose(
        [
            ("resize",),
            ("shift", rng.normal(size=(*own, count))),
            ("affine", np.eye(rows, count + 1) + rng.normal(0, 0.02, (*own, rows, count + 1))),
            ("sample", rng.normal(3, 3, (count, *[4] * count))),
            ("warp", rng.normal(size=(count, *[3] * count))),
            ("rotate", rng.normal(0, 90, own)) if count == 2 else ("block_reduce",),
        ]
    )
    keywords = {"mode": draw.choose(cases.BORDERS)} if arrays else {}
    keywords |= {"size": 2} if name == "block_reduce" else {"interpolation": how}
    keywords |= {"shape": tuple(min(n, 20) for n in draw.new_lengths())} if name == "resize" else {}
    print(name, image.shape, draw.axes, [each.shape for each in arrays], keywords)
    arrays = [image, *map(np.asarray, arrays)]

    def function(*given):
        return getattr(vc, name)(*given, axes=draw.axes, **keywords)

    seed = rng.normal(size=function(*arrays).shape)
    found = Differentiated(function, arrays, draw.device).gradients(seed, *arrays)
    assert_slopes(function, arrays, seed, found, rng)
    assert_same_bits(found[0], Differentiated(function, arrays).gradients(seed, *arrays)[0])


CHECKS = [_resize, _affine, _sample, _gradient, _block_reduce, _shift, _rotate, _warp, _perspective]


def check(seed, device):
    """The seed picks the function in turn."""
    CHECKS[seed % len(CHECKS)](Draw(np.random.default_rng([seed, 9]), device))
