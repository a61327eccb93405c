"""Random calls of the tools for labels and of the tables of shapes: whole, in blocks, on Dask."""

import contextlib

import cases
import numpy as np
import object_draws
import ways
from checks import assert_same_bits
from forced_blocks import in_blocks
from harness import library
from numpy.testing import assert_allclose, assert_array_equal
from reference import objects
from reference import shapes as reference
from scipy import ndimage
from skimage import measure

import vicinal as vc

_MOST_PIXELS = 1500


class Draw(object_draws.Draw):
    def objects(self):
        """Few labels in scattered parts, or many that are each connected."""
        labels = self.labels(cases.INTEGERS)
        if labels.ndim < 4 and self.rng.random() < 0.5:
            labels = measure.label((labels % 3).astype(int) + (labels != 0), connectivity=1)
        return self.as_labels(labels)

    def image(self, name, labels, expect, *arguments, **keywords):
        """`expect` takes one image's labels and validity."""
        print(name, self.shape, self.axes, labels.dtype, self.mask is not None, arguments, keywords)

        def call(image, *mask, device):
            own = {"axes": self.axes, "device": device} | dict(zip(["mask"], mask, strict=False))
            return getattr(vc, name)(image, *arguments, **keywords, **own)

        (found,) = ways.call(
            self.rng, call, [labels, *[self.mask] * (self.mask is not None)], self.device
        )
        for index in self.images():
            valid = self.valid()[index]
            assert_array_equal(found[index][valid], expect(labels[index] * valid, valid)[valid])

    def whole(self, name, images, *arguments, **keywords):
        """A function that gives no image, in a random way."""
        way, context = (
            self.choose(["host", "host", "device", "blocks", "chunks"]),
            contextlib.nullcontext(),
        )
        print(
            name,
            way,
            self.shape,
            self.axes,
            [each.dtype for each in images],
            self.mask is not None,
            arguments,
            keywords,
        )
        sides = tuple(max(n // int(self.rng.integers(1, 4)), 1) for n in self.shape)
        if way == "device":
            images = [vc.to_device(each, self.device) for each in images]
        elif way == "blocks":
            context = in_blocks(sides)
        elif way == "chunks":
            images = [library("dask.array").from_array(each, sides) for each in images]
            context = library("dask").config.set(scheduler="sync")
        with context:
            return getattr(vc, name)(
                *images, *arguments, **keywords | self.keywords(), device=self.device
            )

    def parts(self, table):
        """Yield the index of each image, and its rows without the columns of the batch."""
        count, batch = len(self.shape) - len(self.axes), [*table.values()]
        for index in self.images():
            place = [each for each in index if not isinstance(each, slice)]
            is_own = np.all([np.ones(len(batch[0])), *map(np.equal, batch[:count], place)], 0)
            yield index, {name: column[is_own] for name, column in [*table.items()][count:]}


def _assert_rows(table, expected):
    *keys, last = (column.tolist() for column in table.values())
    assert [*zip(*keys, strict=True)] == [row[:-1] for row in expected]
    assert_allclose(np.array(last, float), np.array([row[-1] for row in expected], float), 1e-12)


def _relabel(draw):
    draw.image("relabel", draw.objects(), lambda labels, _: reference.relabel(labels))


def _keep_largest(draw):
    n = draw.choose([0, 1, 1, 3, 50])
    if draw.rng.random() < 0.3:
        return draw.image(
            "keep_largest",
            draw.scene(),
            lambda mask, _: reference.keep_largest(ndimage.label(mask)[0], n) > 0,
            n,
        )
    return draw.image(
        "keep_largest", draw.objects(), lambda labels, _: reference.keep_largest(labels, n), n
    )


def _map_labels(draw):
    labels = draw.objects()
    keys = draw.rng.permutation(np.unique(labels))[: draw.choose([0, 2, 10, 9999])]
    draw.image("keep_labels", labels, lambda own, _: own * np.isin(own, keys), keys)
    values = (draw.rng.random(len(keys)) * 99).astype(draw.choose(["u1", "f4", "f8"]))
    paint = dict(zip(keys.tolist(), values.tolist(), strict=True))
    draw.image(
        "map_labels",
        labels,
        lambda own, _: np.vectorize(lambda key: paint.get(key, -1), [float])(own.astype(object)),
        keys,
        values,
        -1,
    )


def _boundaries(draw):
    own = draw.connectivity()
    draw.image(
        "boundaries", draw.objects(), lambda *image: reference.boundaries(*image, **own), **own
    )


def _erode_labels(draw):
    (given, steps), distance = draw.spacing(), draw.choose([0, 1.01, 1.5, 2.2])
    draw.image(
        "erode_labels",
        draw.objects(),
        lambda *image: reference.erode_labels(*image, distance, steps),
        distance,
        spacing=given,
    )


def _fill_labels(draw):
    labels = draw.objects() if draw.rng.random() < 0.5 else ndimage.label(draw.scene())[0]
    draw.image("fill_labels", labels, reference.fill_labels)


def _skeletonize(draw):
    mask = draw.scene()

    def call(image, device):
        return vc.skeletonize(image, axes=draw.axes, device=device)

    (found,) = ways.call(draw.rng, call, [mask], draw.device)
    assert_same_bits(found, call(mask, "cpu"))
    assert (found <= mask).all()
    for index in draw.images():
        assert reference.topology(found[index]) == reference.topology(mask[index])
        assert found[index].sum() > 150 or not reference.can_be_thinned(found[index])
    for index, table in draw.parts(draw.whole("branches", [found])):
        parts = ndimage.label(found[index] & draw.valid()[index], np.ones((3,) * len(draw.axes)))[0]
        assert {*table["skeleton"]} == {*range(1, parts.max() + 1)}
        for end in "start", "end":
            assert_array_equal(
                parts[*(table[f"{end}-{i}"] for i in range(parts.ndim))], table["skeleton"]
            )


def _overlaps(draw):
    a, b = draw.objects(), draw.objects()
    for index, table in draw.parts(draw.whole("overlaps", [a, b])):
        _assert_rows(table, reference.overlaps(a[index] * draw.valid()[index], b[index]))


def _contacts(draw):
    labels, (given, steps) = draw.objects(), draw.spacing()
    for index, table in draw.parts(draw.whole("contacts", [labels], spacing=given)):
        _assert_rows(table, reference.contacts(labels[index] * draw.valid()[index], steps))


def _find_peaks(draw):
    image, (given, steps), least = (
        draw.grey(cases.TYPES[1:]),
        draw.spacing(),
        draw.choose([1, 2, 3, 5.5]),
    )
    level = draw.choose([None, 1])
    for index, table in draw.parts(draw.whole("find_peaks", [image], least, level, spacing=given)):
        own, valid = image[index], draw.valid(image)[index]
        maxima = objects.local_maxima(own, valid, h=0, connectivity=own.ndim) & valid
        _assert_rows(
            table,
            reference.peaks(own, maxima & (True if level is None else own > level), least, steps),
        )


def _properties(draw):
    labels, (given, steps) = draw.objects(), draw.spacing()
    image = draw.grey([*map(np.dtype, ["u1", "i2", "u2", "i4", "f4", "f8"])], specials=False)
    image = (
        np.where(draw.scene() | draw.scene(), image, np.nan) if image.dtype.kind == "f" else image
    )
    one = np.ones((1,) * len(draw.axes), bool)
    names = {name.split("-")[0] for name in reference.properties(one, one, steps)}
    for index, table in draw.parts(
        draw.whole("measure", [labels, image], properties=["label", *sorted(names)], spacing=given)
    ):
        own = labels[index] * draw.valid()[index]
        assert table["label"].tolist() == np.unique(own[own != 0]).tolist()
        for row in draw.rng.permutation(len(table["label"]))[:12]:
            values = image[index][mask := own == table["label"][row]]
            for name, value in reference.properties(
                mask, values[values == values], tuple(steps)
            ).items():
                assert_allclose(table[name][row], value, 1e-7, 1e-8, err_msg=name)


def _planes(draw):
    """A draw whose images are planes."""
    shape = draw.rng.choice([1, 2, 5, 17, 30], 2).tolist()
    mask = None if draw.mask is None else draw.rng.random(shape) < 0.9
    plane = Draw(draw.rng, tuple(shape), (0, 1), mask)
    plane.device = draw.device
    return plane


def _area(ring):
    x, y = np.transpose(ring)
    return (x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2


def _outlines(draw):
    labels = (draw := _planes(draw)).objects()
    features, labels = draw.whole("outlines", [labels])["features"], labels * draw.valid()
    assert [each["properties"]["label"] for each in features] == np.unique(
        labels[labels != 0]
    ).tolist()
    for feature in features[:20]:
        mask, shape = labels == feature["properties"]["label"], feature["geometry"]
        assert_array_equal(library("rasterio.features").rasterize([shape], labels.shape), mask)
        polygons = [shape["coordinates"]] if shape["type"] == "Polygon" else shape["coordinates"]
        assert len(polygons) == ndimage.label(mask)[1]
        assert sum(_area(ring) for rings in polygons for ring in rings) == mask.sum()
        for number, ring in (pair for rings in polygons for pair in enumerate(rings)):
            assert (_area(ring) > 0, len({*map(tuple, ring)})) == (number == 0, len(ring) - 1)


def _find_contours(draw):
    draw = _planes(draw)
    image = ndimage.gaussian_filter(draw.rng.normal(size=draw.shape), draw.choose([0, 1, 2]))
    found = draw.whole("find_contours", [image], 0.01)
    expected = measure.find_contours(image, 0.01, mask=draw.mask) if min(draw.shape) > 1 else []
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, 0, 1e-12)


CHECKS = [
    _properties,
    _skeletonize,
    _relabel,
    _find_peaks,
    _keep_largest,
    _map_labels,
    _boundaries,
    _erode_labels,
    _fill_labels,
    _overlaps,
    _contacts,
    _outlines,
    _find_contours,
]


def check(seed, device):
    """The seed picks the function in turn."""
    rng = np.random.default_rng([seed, 11])
    draw = Draw(rng, *object_draws.draw_batch(rng, _MOST_PIXELS))
    draw.device = device
    CHECKS[seed % len(CHECKS)](draw)
