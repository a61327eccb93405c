"""Random calls of the functions of objects in random blocks or chunks, against the whole image."""

import chains
import numpy as np
import object_draws
import scenes
from cases import INTEGERS, TYPES
from checks import assert_same_bits
from forced_blocks import in_blocks
from numpy.testing import assert_allclose
from reference import is_float, limits

import vicinal as vc

_MASKS = [np.dtype(bool)] * 8
_MOST_PIXELS, _MOST_BLOCKS = 2500, 60
_PROPERTIES = ["label", "area", "bbox", "centroid", "centroid_weighted", "inertia_tensor_eigvals"]
_PROPERTIES += [f"intensity_{each}" for each in ("min", "max", "mean", "std", "sum")]


class Draw(object_draws.Draw):
    """Its scenes are mostly those that seams make hard."""

    def scene(self):
        kind = self.choose([None, None, None, "spiral", "diagonals", "speck"])
        if kind is None:
            return super().scene()
        own = tuple(self.shape[axis] for axis in sorted(self.axes))
        if kind == "spiral":
            mask = scenes.spiral(own)
        elif kind == "diagonals":
            first, *rest = np.indices(own)
            period, sign = self.choose([3, 4, 7, 99]), self.choose([1, -1])
            mask = np.all([(first + sign * other) % period == 0 for other in rest or [0]], axis=0)
        else:
            mask = np.arange(np.prod(own)).reshape(own) != self.rng.integers(np.prod(own))
        mask = mask ^ (self.rng.random() < 0.25)
        others = [axis for axis in range(len(self.shape)) if axis not in self.axes]
        return np.broadcast_to(np.expand_dims(mask, others), self.shape).copy()

    def sparse(self, image, blank):
        """So that what is left has far to go."""
        image[self.rng.random(self.shape) > self.choose([0.002, 0.01, 0.3])] = blank
        image.flat[self.rng.integers(image.size)] = image.dtype.type(1)
        return image


def _reconstruct(draw):
    limit, method = draw.grey(_MASKS[:3] + TYPES), draw.choose(["dilation", "erosion"])
    ends = (-np.inf, np.inf) if is_float(limit.dtype) else limits(limit.dtype)
    seed = draw.sparse(draw.grey([limit.dtype]), ends[method == "erosion"])
    return [seed, limit], [], {"method": method, **draw.connectivity()}


def _watershed(draw):
    if draw.rng.random() < 0.4:
        draw.mask = draw.scene()
    heights = draw.grey() if draw.rng.random() < 0.7 else np.zeros(draw.shape, np.uint8)
    return [heights, draw.sparse(draw.grey(INTEGERS, specials=False), 0)], [], draw.connectivity()


def _distance_transform(draw):
    flags = {
        name: draw.rng.random() < odds for name, odds in (("signed", 0.2), ("return_indices", 0.5))
    }
    metric = draw.choose(["euclidean", "euclidean", "taxicab", "chessboard"])
    keywords = {"metric": metric, "spacing": draw.spacing()[0], **flags}
    return [draw.labels(_MASKS * 3 + TYPES)], [], keywords


def _label(draw):
    keywords = {
        "mode": draw.choose(["ignore", "ignore", "wrap"]),
        "return_count": draw.rng.random() < 0.3,
    }
    return [draw.labels(_MASKS * 2 + TYPES)], [], keywords | draw.connectivity()


def _by_size(draw):
    size = draw.choose([0, 2, 3, 9, 70, 400])
    return [draw.labels(_MASKS + INTEGERS)], [size], draw.connectivity()


def _extrema(draw):
    return [draw.grey()], [], {"h": draw.choose([0, 1, 20]), **draw.connectivity()}


def _of_grey(draw):
    return [draw.grey()], [], {}


def _measure(draw):
    keywords = {"properties": _PROPERTIES, "spacing": draw.spacing()[0]}
    return [draw.labels(INTEGERS), draw.grey(specials=False)], [], keywords


def _histogram(draw):
    image = draw.grey(
        [each for each in TYPES if each.itemsize < 8 and each.kind in "biu"] + [np.dtype("f4")],
        False,
    )
    return [image], [draw.choose([7, 256, [-50, 0, 2.5, 90]])], {}


# Each gives the images, the other arguments and the keywords.
CALLS = {
    "label": _label,
    "distance_transform": _distance_transform,
    "watershed": _watershed,
    "reconstruct": _reconstruct,
    "measure": _measure,
    "fill_holes": lambda draw: ([draw.grey(_MASKS + TYPES)], [], draw.connectivity()),
    "threshold_otsu": _of_grey,
    "remove_small_objects": _by_size,
    "remove_small_holes": _by_size,
    "clear_border": lambda draw: ([draw.labels(_MASKS + INTEGERS)], [], draw.connectivity()),
    "hysteresis": lambda draw: ([draw.grey([np.dtype("u1")])], [20, 90], draw.connectivity()),
    "local_maxima": _extrema,
    "local_minima": _extrema,
    "split_objects": lambda draw: ([draw.scene()], [draw.choose([0, 1])], draw.connectivity()),
    "expand_labels": lambda draw: (
        [draw.sparse(draw.labels(INTEGERS), 0)],
        [draw.choose([1, 4.5, 1000])],
        {"spacing": draw.spacing()[0]},
    ),
    "threshold_li": _of_grey,
    "threshold_yen": _of_grey,
    "threshold_triangle": _of_grey,
    "histogram": _histogram,
    **dict.fromkeys(("min", "max", "sum", "mean", "std"), _of_grey),
    "percentile": lambda draw: ([draw.grey()], [draw.choose([50, 100, [1, 33.3]])], {}),
}
_SUMS = "sum", "mean", "std", "threshold_li", "measure"


def _results(name, draw, images, arguments, keywords, device):
    """Of lazy images, as a list of NumPy arrays."""
    if draw.mask is not None:
        masked = 1 if name in ("reconstruct", "measure") else 0
        images = [vc.lazy(i, mask=draw.mask) if n == masked else i for n, i in enumerate(images)]
    if hasattr(vc.LazyImage, name):
        results = getattr(images[0], name)(*arguments, draw.axes)
    else:
        results = getattr(vc, name)(*images, *arguments, **keywords, axes=draw.axes, device=device)
    if name in ("measure", "histogram"):
        return [*results.values()] if name == "measure" else [*results]
    results = results if isinstance(results, tuple) else [results]
    return [*map(np.asarray, vc.compute(*results, device=device))]


def _draw_sides(rng, shape):
    while True:
        sides = [int(rng.choice([1, 1, 2, 3, 4, 7, 8, 16, 25, 64, 300])) for _ in shape]
        if np.prod(np.ceil(np.divide(shape, sides))) <= _MOST_BLOCKS:
            return tuple(sides)


def _draw_chunks(rng, shape):
    """Even or uneven."""
    uneven = chains.random_chunks(rng, shape)
    is_few = np.prod([*map(len, uneven)]) <= _MOST_BLOCKS
    return uneven if is_few and rng.random() < 0.6 else _draw_sides(rng, shape)


def check(seed, device, dask=None):
    """The seed picks the function in turn. Given `dask.array`, it checks chunks, not blocks."""
    rng, name = np.random.default_rng([seed, 4]), [*CALLS][seed % len(CALLS)]
    shape, axes, mask = object_draws.draw_batch(rng, _MOST_PIXELS)
    with np.errstate(all="ignore"):
        images, *rest = CALLS[name](draw := Draw(rng, shape, axes, mask))
    sides = _draw_sides(rng, shape)
    print(name, seed, shape, axes, sides, [image.dtype for image in images], rest)
    expected = _results(name, draw, [*map(vc.lazy, images)], *rest, "cpu")
    if dask:
        arrays = [dask.from_array(each, _draw_chunks(rng, shape)) for each in images]
        print([array.chunks for array in arrays])
        found = _results(name, draw, [*map(vc.lazy, arrays)], *rest, device)
    else:
        with in_blocks(sides):
            found = _results(name, draw, [*map(vc.lazy, images)], *rest, device)
    for ours, whole in zip(found, expected, strict=True):
        if name in _SUMS and is_float(images[-1].dtype) and is_float(whole.dtype):
            scale = np.nan_to_num(np.abs(images[-1].astype(float)), posinf=0).max()
            assert (ours.dtype, ours.shape) == (whole.dtype, whole.shape)
            rtol = 1e-6 if whole.itemsize == 8 else 2.0 ** (1 - 4 * whole.itemsize)
            assert_allclose(ours.astype(float), whole.astype(float), rtol, scale * 1e-9)
        elif whole.dtype == object:
            assert ours.tolist() == whole.tolist()
        else:
            assert_same_bits(ours, whole)
