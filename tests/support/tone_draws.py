"""Random changes of tone and colour, and matches: against the reference and the plainest call."""

import cases
import numpy as np
import ways
from checks import assert_same_bits
from numpy.testing import assert_allclose, assert_array_equal
from reference import is_float, limits
from reference import tone as reference
from resampling_draws import Draw
from skimage import color

import vicinal as vc
from vicinal._api.palettes import LABEL_COLOURS


def _slack(dtype, scale=1):
    """Return the error that a result of some type and size may have."""
    if not is_float(dtype):
        return 0.501 + (1e-12 if dtype.itemsize > 2 else 3e-7) * scale
    return {2: 8e-3, 4: 2e-6, 8: 1e-12}[dtype.itemsize] * scale


def _each(draw):
    """Yield the index of each image that has a valid pixel, and that image with NaN elsewhere."""
    planes = np.where(True if draw.valid is None else draw.valid, draw.planes.astype(float), np.nan)
    return ((i, planes[i]) for i in np.ndindex(draw.batch) if not np.isnan(planes[i]).all())


def _compare(draw, found, function, scale=1, slack=0):
    for index, image in _each(draw):
        assert_array_equal(np.ma.getmaskarray(found[index]), np.isnan(image))
        errors = np.where(np.isnan(image), 0, found[index].data.astype(float) - function(image))
        assert_allclose(errors, 0, 0, _slack(found.dtype, scale) + slack * scale)


def _compare_shares(draw, found, function, slack=0):
    least, most = (0, 1) if is_float(found.dtype) else limits(found.dtype)
    _compare(draw, found, lambda x: function(x) * (most - least) + least, most - least, slack)


def _in_image_order(draw, array):
    return np.ascontiguousarray(array.transpose(np.argsort(draw.order)))


def _rescale(draw):
    own = draw.choose([{}, {"in_range": (20, 70.5)}, {"percentiles": (5, 80)}])
    found = draw.run("rescale_intensity", **own, dtype=draw.choose([None, None, "u1", "f4"]))

    def expected(x):
        ends = own.get("in_range") or np.nanpercentile(x, own.get("percentiles", (0, 100)))
        return reference.rescale_intensity(x, *ends)

    is_half = draw.planes.dtype.itemsize == 2 and is_float(draw.planes.dtype)
    if not (is_half and "percentiles" in own):  # those have few digits
        _compare_shares(draw, found, expected, 1e-4)


def _equalize(draw):
    has_bins = is_float(draw.planes.dtype)
    if has_bins:  # a pixel on the edge between two bins may fall either way
        draw.planes = np.rint(draw.planes.astype(float) * 0.97).astype(draw.planes.dtype)
        draw.planes[..., *[0] * draw.count], draw.planes[..., *[-1] * draw.count] = 0, 97
        if draw.valid is not None:
            draw.valid[..., *[0] * draw.count] = draw.valid[..., *[-1] * draw.count] = True
    _compare_shares(draw, draw.run("equalize"), lambda x: reference.equalize(x, has_bins), 2e-5)


def _match_histogram(draw):
    other = cases.pixels(
        draw.rng, draw.new_lengths(), draw.choose([np.dtype(t) for t in ("u1", "i2", "f4")])
    )
    found = draw.run("match_histogram", [_in_image_order(draw, other[*[None] * len(draw.batch)])])
    scale = float(abs(other.astype(float)).max())
    _compare(draw, found, lambda x: reference.match_histogram(x, other.astype(float)), scale)


def _clahe(draw):
    tile, clip = (
        [int(draw.rng.integers(n // 6 + 1, n + 3)) for n in draw.lengths],
        draw.choose([2, 0.5, 40]),
    )
    is_bytes = draw.planes.dtype == np.uint8
    if is_float(draw.planes.dtype):  # so that no level lies on the very edge of a bin
        draw.planes = np.rint(draw.planes.astype(float)).astype(draw.planes.dtype)
    found = draw.run("clahe", (), tile, clip)
    _compare_shares(
        draw,
        found,
        lambda x: reference.clahe(x, tile, clip, is_bytes),
        0.002 + 0.6 / 255 * is_bytes,
    )


def _multiotsu(draw):
    classes = int(draw.rng.integers(2, 5))
    draw.planes = (draw.planes.astype(float) // 9 * 9 + 1).astype(draw.planes.dtype)
    images = [_in_image_order(draw, each) for each in (draw.planes, draw.valid) if each is not None]

    def call(image, mask=None, *, device):
        return vc.threshold_multiotsu(image, classes, axes=draw.axes, mask=mask, device=device)

    (found,) = ways.call(draw.rng, call, images, draw.device)
    assert_same_bits(found, call(*images, device="cpu"))
    found = found.transpose(0, *np.add(draw.order, 1)) if draw.batch else found
    for index, image in _each(draw):
        # A float's threshold is the centre of a bin, and all that bin is in the lower class.
        thresholds = found[:, *index].ravel().astype(float) + 0.5 * is_float(found.dtype)
        left, least = (
            reference.variance_within(image, thresholds),
            reference.least_variance_within(image, classes),
        )
        assert left <= least + 0.05 * np.nanvar(image) + 1e-9


def _over_footprint(draw):
    footprint = draw.rng.random(draw.rng.integers(1, 6, draw.count)) < 0.6
    footprint.flat[draw.rng.integers(footprint.size)] = True
    name, mode = draw.choose(["mean", "std", "variance"]), draw.choose([*cases.BORDERS, "ignore"])
    own = {"mode": mode, "cval": 1, "dtype": draw.choose([None, "f8"])}
    found = draw.run(f"local_{name}", (), footprint, **own)
    for index, image in _each(draw):
        cells = reference.under_footprint(image, footprint, mode, 1)
        expected = getattr(cells, name.removesuffix("iance"))(-1)
        exists = ~np.isnan(image) & (cells.count(-1) > 0)
        slack = _slack(found.dtype, 3000 if name == "variance" else 100) + 1e-6
        assert_allclose(found[index].data[exists].astype(float), expected[exists], 0, slack)
        assert draw.valid is None or (np.ma.getmaskarray(found[index]) == ~exists).all()


def _lookup(draw):
    if is_float(draw.planes.dtype):
        draw.planes = draw.planes.astype("i2") - 50
    table = cases.pixels(draw.rng, (draw.choose([101, 256]),), draw.choose(cases.TYPES))
    found = draw.run("lookup", [table])
    exists = ~np.ma.getmaskarray(found)
    assert_same_bits(found.data[exists], table[draw.planes.astype(int)][exists])
    assert draw.valid is None or (exists == draw.valid).all()


def _match_template(draw):
    sides = [int(draw.rng.integers(1, min(n, 24) + 1)) for n in draw.lengths]
    template = draw.rng.integers(
        0, 99, (*draw.choose([draw.batch, (1,) * len(draw.batch)]), *sides)
    )
    images = [
        _in_image_order(draw, each)
        for each in (draw.planes, template, draw.valid)
        if each is not None
    ]

    def call(image, pattern, mask=None, *, device):
        return vc.match_template(image, pattern, axes=draw.axes, mask=mask, device=device)

    found = ways.call(draw.rng, call, images, draw.device)[0].transpose(draw.order)
    for index, image in _each(draw):
        expected = reference.match_template(
            image, np.broadcast_to(template, (*draw.batch, *sides))[index]
        )
        assert_allclose(found[index].astype(float), expected, 0, _slack(found.dtype) + 1e-4)


def _colour(draw):
    space, axis = draw.choose(["hsv", "lab", "ycbcr", "hed", "gray"]), int(draw.rng.integers(-3, 0))
    dtype = np.dtype(draw.choose(["u1", "u2", "f4", "f8"]))
    span = 1 if is_float(dtype) else limits(dtype)[1]
    rgb = (draw.rng.random((*draw.rng.integers(1, 40, 2), 3)) ** 2 * span).astype(dtype)
    source, target, given = "rgb", space, rgb
    expected = getattr(color, f"rgb2{space}")(rgb.astype(float) / span) * (
        span if space == "gray" else 1
    )
    if draw.rng.random() < 0.4 and is_float(dtype):
        source, target, given = space, "rgb", expected.astype(dtype)
        expected = getattr(color, f"{space}2rgb")(given.astype(float))
    given, expected = (np.moveaxis(e, -1, axis) if e.ndim == 3 else e for e in (given, expected))
    print(source, target, given.shape, dtype, axis)

    def call(image, device):
        return vc.convert_color(image, source, target, channel_axis=axis, device=device)

    (found,) = ways.call(draw.rng, call, [given.copy()], draw.device)
    assert_same_bits(found, call(given, "cpu"))
    assert_allclose(
        found,
        expected,
        0,
        _slack(found.dtype, max(abs(expected).max(), 1)) * (5 if is_float(found.dtype) else 1),
    )


def _overlay(draw):
    shape = draw.rng.integers(1, 12, draw.choose([2, 3])).tolist()
    labels = draw.rng.integers(-1, 3, shape).astype(draw.choose(["i1", "u2", "i4", "u8", "?"]))
    photo = cases.pixels(draw.rng, (*shape, 3), np.dtype("u1"))

    def call(photo, labels, device):
        return vc.overlay(photo, labels, device=device)

    (found,) = ways.call(draw.rng, call, [photo.copy(), labels.copy()], draw.device)
    assert_same_bits(found, reference.overlay(photo, labels, LABEL_COLOURS))


CHECKS = [
    _rescale,
    _equalize,
    _match_histogram,
    _clahe,
    _multiotsu,
    _over_footprint,
    _lookup,
    _match_template,
    _colour,
    _overlay,
]


def check(seed, device):
    CHECKS[seed % len(CHECKS)](Draw(np.random.default_rng(seed), device))
