"""Random calls of the functions of objects, and their checks against the reference."""

import warnings
from dataclasses import dataclass, replace

import cases
import numpy as np
import scenes
from cases import FLOATS, INTEGERS, TYPES, Case
from checks import assert_same_bits
from numpy.testing import assert_allclose, assert_array_equal
from reference import is_float, limits
from reference import objects as reference
from skimage import exposure, filters

import vicinal as vc

_MASKS = [np.dtype(bool)] * 6
_MOST_PIXELS = 1500


@dataclass
class Draw:
    """A batch, of which the reference sees one image at a time."""

    rng: np.random.Generator
    shape: tuple
    axes: tuple  # in the caller's order
    mask: np.ndarray | None

    def scene(self):
        kind = self.rng.choice(["blobs", "blobs", "random", "random", "random", *scenes.SCENES])
        if kind == "blobs":
            return scenes.blobs(self.shape, self.rng.choice([1, 3]), self.rng.integers(99))
        if kind == "random":
            return self.rng.random(self.shape) < self.rng.choice([0.03, 0.4, 0.6, 0.8, 0.99])
        own = scenes.SCENES[kind](tuple(self.shape[axis] for axis in sorted(self.axes)))
        others = [axis for axis in range(len(self.shape)) if axis not in self.axes]
        return np.broadcast_to(np.expand_dims(own, others), self.shape).copy()

    def choose(self, options):
        return options[self.rng.integers(len(options))]

    def grey(self, types=TYPES, specials=True):
        """With many values or few, rough or smooth."""
        dtype, rng = self.choose(types), self.rng
        if dtype.kind == "b":
            return self.scene()
        values = np.sort(
            cases.pixels(rng, self.choose([2, 5, 30, 3000]), dtype, specials).astype(
                float if is_float(dtype) else dtype
            )
        )
        if not is_float(dtype) and rng.random() < 0.5:
            values = np.arange(min(len(values), 100)) + self.choose(
                [0, limits(dtype)[0], limits(dtype)[1] - min(len(values), 100) + 1]
            ) * np.ones(1, object)
        field = scenes.smooth(self.shape, self.choose([0, 1, 2]), rng.integers(99))
        field = field * self.scene() if rng.random() < 0.3 else field
        places = (field - field.min()) / (np.ptp(field) or 1) * (len(values) - 0.5)
        return values.astype(dtype)[places.astype(int)]

    def labels(self, types):
        if (dtype := self.choose(types)).kind == "b":
            return self.scene()
        return self.grey([dtype], specials=False) * self.scene().astype(dtype)

    def as_labels(self, labels):
        """In a type in which no image of them passes for a mask."""
        top = limits(labels.dtype)[1]
        for index in self.images():
            values = np.unique(labels[index][labels[index] != 0])
            if len(values) == 1 and (labels.itemsize == 1 or values[0] == top):
                return (labels if labels.itemsize < 8 else labels // 2).astype("i8")
        return labels

    def connectivity(self):
        return {"connectivity": int(self.rng.integers(1, len(self.axes) + 1))}

    def spacing(self):
        """In the caller's order, and in the reference's."""
        given = [self.choose([1, 1, 2, 0.5, 0.26, 0.29]) for _ in self.axes]
        given = [1] * len(given) if self.rng.random() < 0.5 else given
        return given, [step for _, step in sorted(zip(self.axes, given, strict=True))]

    def valid(self, *images):
        valid = np.broadcast_to(True if self.mask is None else self.mask, self.shape)
        for image in images:
            valid = valid & (image == image)
        return valid

    def images(self):
        """The index of each."""
        lengths = [1 if axis in self.axes else n for axis, n in enumerate(self.shape)]
        for place in np.ndindex(*lengths):
            yield tuple(slice(None) if axis in self.axes else p for axis, p in enumerate(place))

    def keywords(self):
        return {"axes": self.axes} | ({} if self.mask is None else {"mask": self.mask})

    def case(self, name, image, *arguments, **keywords):
        rng, case = self.rng, Case(name, image, arguments, keywords | self.keywords())
        if rng.random() < 0.4:
            out = self.choose([None, *cases.LAYOUTS])
            case = replace(case, layout=self.choose(cases.LAYOUTS), out_layout=out)
        if rng.random() < 0.15:
            case.roi = tuple(slice(rng.integers(n), None) for n in self.shape)
        case.on_device = rng.random() < 0.3
        print(case)
        return case

    def check(self, device, name, image, *arguments, valid=None, own=None, **keywords):
        """Arrays among the arguments are further images. `own` are the reference's keywords."""
        valid, expected = self.valid(image) if valid is None else valid, None
        for index in self.images():
            parts = (a[index] if isinstance(a, np.ndarray) else a for a in arguments)
            result = getattr(reference, name)(
                image[index], valid[index], *parts, **(own or keywords)
            )
            expected = np.empty(self.shape, result.dtype) if expected is None else expected
            expected[index] = result
        expected[~valid] = np.nan if is_float(expected.dtype) else 0
        if name == "reconstruct":
            image, arguments = arguments[0], (image,)
        case = self.case(name, image, *arguments, **keywords)
        if name == "reconstruct" and case.on_device:
            case.arguments = (vc.to_device(case.arguments[0], device),)
        if name == "split_objects" and case.keywords.pop("mask", None) is not None:
            result = vc.split_objects(
                np.ma.array(image, mask=~valid), **case.keywords, device=device
            )
            assert_same_bits(result.data, expected)
        else:
            assert_same_bits(
                case.run(device, expected[case.roi], self.choose(["start", "end"])),
                expected[case.roi],
            )


def _label(draw, device):
    mode = draw.choose(["ignore", "ignore", "wrap"])
    draw.check(device, "label", draw.labels(_MASKS * 2 + TYPES), mode=mode, **draw.connectivity())


def _by_size(name):
    def check(draw, device):
        size = draw.choose([0, 1, 2, 3, 9, 70, 10**12])
        draw.check(device, name, draw.labels(_MASKS + INTEGERS), size, **draw.connectivity())

    return check


def _clear_border(draw, device):
    draw.check(device, "clear_border", draw.labels(_MASKS + INTEGERS), **draw.connectivity())


def _hysteresis(draw, device):
    image = draw.grey([np.dtype("u1"), np.dtype("f4")])
    low, high = np.quantile(np.nan_to_num(image.astype(float)).clip(-999, 999), [0.4, 0.9]).tolist()
    draw.check(device, "hysteresis", image, low, high, **draw.connectivity())


def _reconstruct(draw, device):
    limit = draw.grey(_MASKS[:3] + TYPES)
    seed, method = draw.grey([limit.dtype]), draw.choose(["dilation", "erosion"])
    if draw.rng.random() < 0.6:  # a few seeds, which have far to go
        least, most = (-np.inf, np.inf) if is_float(limit.dtype) else limits(limit.dtype)
        seed[draw.rng.random(draw.shape) > 0.01] = least if method == "dilation" else most
    valid = draw.valid(limit, seed)
    draw.check(
        device, "reconstruct", limit, seed, valid=valid, method=method, **draw.connectivity()
    )


def _fill_holes(draw, device):
    draw.check(device, "fill_holes", draw.grey(_MASKS + TYPES), **draw.connectivity())


def _extrema(name):
    def check(draw, device):
        h = draw.choose([0, 0, 1, 2.5, 20, 200])
        draw.check(device, name, draw.grey(), h=h, **draw.connectivity())

    return check


def _watershed(draw, device):
    markers = draw.grey(INTEGERS, specials=False)
    markers[draw.rng.random(draw.shape) > draw.choose([0.003, 0.02, 0.3])] = 0
    if draw.rng.random() < 0.3:
        draw.mask = draw.scene()
    draw.check(device, "watershed", draw.grey(), draw.as_labels(markers), **draw.connectivity())


def _split_objects(draw, device):
    draw.check(
        device, "split_objects", draw.scene(), h=draw.choose([0, 0.5, 2]), **draw.connectivity()
    )


def _expand_labels(draw, device):
    (given, own), distance = draw.spacing(), draw.choose([0, 1, 1.5, 5, 1000])
    draw.check(
        device,
        "expand_labels",
        draw.labels(INTEGERS),
        distance,
        spacing=given,
        own={"spacing": own},
    )


def _distance_transform(draw, device):
    image, (given, spacing) = draw.labels(_MASKS * 3 + TYPES), draw.spacing()
    metric = draw.choose(["euclidean", "euclidean", "taxicab", "chessboard"])
    keywords = {"metric": metric, "signed": draw.rng.random() < 0.25}
    keywords["squared"] = metric == "euclidean" and draw.rng.random() < 0.25
    valid, dtype = draw.valid(image), np.dtype(draw.choose(["f4", "f4", "f8"]))
    expected = np.empty(draw.shape, dtype)
    indices = np.empty((len(draw.axes), *draw.shape), np.int32)
    for index in draw.images():
        expected[index], indices[:, *index] = reference.distance_transform(
            image[index], valid[index], spacing, **keywords
        )
    expected[~valid] = np.nan
    case = draw.case("distance_transform", image, **keywords, spacing=given, dtype=dtype)
    result, wanted = case.run(device, expected[case.roi]), expected[case.roi]
    assert_allclose(result, wanted, rtol=4 * np.finfo(dtype).eps * ({*spacing} != {1}))
    plain = vc.distance_transform(image, **case.keywords, device="cpu")
    assert_same_bits(result, plain[case.roi])
    if draw.rng.random() < 0.5:
        _, found = vc.distance_transform(image, **case.keywords, return_indices=True, device=device)
        assert_same_bits(found, indices[[sorted(draw.axes).index(axis) for axis in draw.axes]])


def _measure(draw, device):
    labels = draw.as_labels(draw.labels(INTEGERS))
    image = draw.grey(specials=False)
    (given, spacing) = draw.spacing()
    if is_float(image.dtype):
        image[draw.rng.random(draw.shape) < 0.05] = np.nan
    valid, rows = draw.valid(image), []
    for index in draw.images():
        batch = {f"axis-{axis}": at for axis, at in enumerate(index) if axis not in draw.axes}
        rows += (
            batch | row
            for row in reference.measure(labels[index], image[index], valid[index], spacing)
        )
    print(draw.shape, draw.axes, labels.dtype, image.dtype, given)
    names = [name for name in rows[0] if name[:5] != "axis-"] if rows else ["area"]
    names = [name for name in names if name in ("label", "area") or draw.rng.random() < 0.7]
    masked = image if draw.mask is None else vc.lazy(image, mask=draw.mask)
    table = vc.measure(
        labels, masked, properties=names, spacing=given, axes=draw.axes, device=device
    )
    assert len(table["area"]) == len(rows)
    for name, column in table.items():
        stem, _, part = name.rpartition("-")
        expected = [row[stem][int(part)] if stem in names else row[name] for row in rows]
        known = [value is not None for value in expected]
        found, expected = column[known], [value for value in expected if value is not None]
        if column.dtype.kind in "iubO":
            assert found.tolist() == expected, name
        else:
            assert_allclose(
                found.astype(float), np.array(expected, float), rtol=1e-9, atol=1e-6, err_msg=name
            )


def _finite(image, valid):
    values = image[valid]
    values = values[np.isfinite(values.astype(float))]
    return values.astype(
        "f4" if values.dtype in FLOATS[:2] else "u1" if values.dtype == bool else values.dtype
    )


def _correlation(values, level):
    """Yen's criterion, before its logarithm."""
    counts, centres = exposure.histogram(values)
    classes = counts[centres <= level], counts[centres > level]
    return np.prod([each.sum() ** 2 / (each**2).sum() for each in classes])


def _threshold(method):
    def check(draw, device):
        image = draw.grey()
        if image.dtype.kind in "iu":  # scikit-image has a bin for every value, and may overflow
            image = (image % 101 if image.itemsize == 1 else image % 4001).astype(image.dtype) - (
                image.dtype.kind == "i"
            ) * image.dtype.type(20)
        print(draw.shape, draw.axes, image.dtype)
        found = getattr(vc, f"threshold_{method}")(image, **draw.keywords(), device=device)
        assert np.ndim(found) == image.ndim * (image.ndim > len(draw.axes))
        if not (method == "li" and is_float(image.dtype)):
            assert_same_bits(
                found, getattr(vc, f"threshold_{method}")(image, **draw.keywords(), device="cpu")
            )
        for index in draw.images():
            values = _finite(image[index], draw.valid()[index])
            ours = found[index].item() if np.ndim(found) else found
            if len(np.unique(values)) < 2:
                assert_array_equal(
                    ours, values[0] if len(values) else np.nan if is_float(found.dtype) else 0
                )
                continue
            assert values.min() <= ours < values.max()
            with warnings.catch_warnings(action="ignore"):
                theirs = getattr(filters, f"threshold_{method}")(
                    values.astype(float) if method == "li" and is_float(values.dtype) else values
                )
            if (
                method == "li"
                and is_float(values.dtype)
                and theirs != ours
                and np.array_equal(values > ours, values > theirs)
            ):
                continue  # it may stop a round sooner among so few floats, and parts them alike
            if method == "li":
                assert_allclose(
                    ours,
                    theirs,
                    atol=np.ptp(values.astype(float)) * (0.02 if is_float(values.dtype) else 1e-12),
                )
            elif method == "yen" and ours != theirs:  # its logarithm can make a tie of the best two
                assert_allclose(_correlation(values, ours), _correlation(values, theirs), 2e-6)
            elif theirs < values.max():
                assert ours == theirs

    return check


def _histogram(draw, device):
    image = draw.grey()
    image = np.where(np.isinf(image.astype(float)), np.zeros_like(image), image)
    image = image >> 20 if image.dtype.kind in "iu" and image.itemsize == 8 else image
    bins = draw.choose([1, 7, 256, 5000, [-50, 0, 1, 2.5, 90, 1000], [0, 3, 100]])
    span = draw.choose([None, None, (0, 100), (-7.5, 33)])
    if image.dtype in FLOATS[:2]:
        image = image.astype("f4")
    print(draw.shape, draw.axes, image.dtype, bins, span)
    valid = draw.valid(image)
    try:
        wanted = np.histogram_bin_edges(_finite(image, valid), bins, span)
    except ValueError:  # more bins than there are floats in the range
        return
    counts, edges = vc.histogram(image, bins, span, **draw.keywords(), device=device)
    assert_same_bits(edges + 0, wanted + 0)  # of two zeros, NumPy takes either for an extreme
    expected = [np.histogram(_finite(image[i], valid[i]), wanted)[0] for i in draw.images()]
    assert_array_equal(counts.reshape(len(expected), -1), expected)


def _statistics(draw, device):
    image, keepdims = draw.grey(), bool(draw.rng.random() < 0.5)
    name = draw.choose(["min", "max", "sum", "mean", "std", "percentile", "percentile"])
    q = [draw.choose([50, 0, 100, 33.3, [1, 99.5]])] * (name == "percentile")
    print(draw.shape, draw.axes, image.dtype, name, q)
    if draw.mask is None and draw.rng.random() < 0.5:
        found = np.asarray(
            getattr(vc.to_device(image, device), name)(*q, draw.axes, keepdims=keepdims)
        )
    else:
        lazy = getattr(vc.lazy(image, mask=draw.mask), name)(*q, draw.axes, keepdims=keepdims)
        found = np.asarray(lazy.compute(device))
    lead = np.shape(q[0]) if q else ()
    assert found.shape == lead + image.max(draw.axes, keepdims=keepdims).shape
    is_exact = not is_float(found.dtype)
    for ours, index in zip(found.reshape(*lead, -1).T, draw.images(), strict=True):
        values = image[index][draw.valid()[index]]
        if not len(values):
            assert_array_equal(ours.astype(float), 0 if is_exact else np.nan)
        elif is_exact:
            assert_same_bits(ours, getattr(np, name)(values))
        else:
            origin = int(values[0]) if name == "std" and not is_float(values.dtype) else None
            wide = (values if origin is None else values.astype(object) - origin).astype(float)
            theirs = np.asarray(getattr(np, name)(wide, *q)).astype(found.dtype).astype(float)
            scale = np.nan_to_num(np.abs(wide), posinf=0).max() * 1e-12 * len(wide)
            assert_allclose(
                ours.astype(float), theirs, rtol=2.0 ** (1 - 4 * found.itemsize), atol=scale
            )


CHECKS = {
    "label": _label,
    "distance_transform": _distance_transform,
    "watershed": _watershed,
    "reconstruct": _reconstruct,
    "measure": _measure,
    "fill_holes": _fill_holes,
    "threshold_otsu": _threshold("otsu"),
    "remove_small_objects": _by_size("remove_small_objects"),
    "remove_small_holes": _by_size("remove_small_holes"),
    "clear_border": _clear_border,
    "hysteresis": _hysteresis,
    "local_maxima": _extrema("local_maxima"),
    "local_minima": _extrema("local_minima"),
    "split_objects": _split_objects,
    "expand_labels": _expand_labels,
    "threshold_li": _threshold("li"),
    "threshold_yen": _threshold("yen"),
    "threshold_triangle": _threshold("triangle"),
    "histogram": _histogram,
    "statistics": _statistics,
}


def draw_batch(rng, most_pixels):
    """A shape, the axes of its images, and perhaps a mask."""
    ndim, batch = rng.choice([1, 2, 2, 2, 3, 3]), rng.choice([0, 0, 0, 1, 2])
    axes = tuple(rng.permutation(ndim + batch)[:ndim].tolist())
    if rng.random() < 0.6:
        axes = tuple(range(batch, ndim + batch))
    shape = [most_pixels] * 2
    while np.prod(shape) > most_pixels:
        sides = rng.choice([1, 2, 3, 5, 9, 17, 32, 33, 40, 64, 70, 150, 700], ndim + batch)
        shape = [int(n if axis in axes else n % 3 + 1) for axis, n in enumerate(sides)]
    mask = rng.random(shape) < rng.choice([0.95, 0.7]) if rng.random() < 0.3 else None
    return tuple(shape), axes, mask


def check(seed, device):
    """The seed picks the function in turn, and all else at random."""
    rng, name = np.random.default_rng([seed, 3]), [*CHECKS][seed % len(CHECKS)]
    print(name, seed)
    with np.errstate(all="ignore"):
        CHECKS[name](Draw(rng, *draw_batch(rng, _MOST_PIXELS)), device)
