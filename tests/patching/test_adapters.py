"""Each patched call gives what the original gives, and runs where it is meant to."""

import copy
import pickle
import re
import warnings

import numpy as np
import pytest
import scipy.ndimage as ndi
import skimage as ski

import vicinal as vc
from vicinal._patching.covered import COVERED, INEXACT, SCIPY
from vicinal.ndimage._dispatch import OURS

RNG = np.random.default_rng(0)
SOFT = ndi.gaussian_filter(RNG.random((45, 70)), 1.5)
SOFT = (SOFT - SOFT.min()) / np.ptp(SOFT)
NAMES = {
    "np": np,
    "ndi": ndi,
    "f8": SOFT,
    "f4": SOFT.astype("f4"),
    "u1": (SOFT * 250).astype("u1"),
    "u2": (SOFT * 4000 + 9).astype("u2"),
    "i2": (SOFT * 900 - 400).astype("i2"),
    "steps": (SOFT * 5).astype("u1"),
    "mask": SOFT > 0.55,
    "labels": ski.measure.label((SOFT > 0.55) | (RNG.random(SOFT.shape) > 0.97)),
    "volume": ski.measure.label(ndi.gaussian_filter(RNG.random((9, 20, 24)), 1) > 0.53),
    "rgb": RNG.integers(0, 256, (20, 30, 3), "u1"),
    "holey": np.where(SOFT > 0.9, np.nan, SOFT),
    "disk": ski.morphology.disk(2),
    "SHAPES": [
        *("label", "area", "bbox", "centroid", "extent", "equivalent_diameter_area", "perimeter"),
        *("perimeter_crofton", "eccentricity", "orientation", "axis_major_length", "euler_number"),
        *("axis_minor_length", "solidity", "area_convex", "feret_diameter_max", "moments"),
    ],
    "LEVELS": [*(f"intensity_{n}" for n in ("min", "max", "mean", "std")), "centroid_weighted"],
}

ON_VICINAL = """
color.rgb2gray(rgb)
color.rgb2gray(rgb.astype("f4") / 255)
color.rgb2hsv(rgb)
color.hsv2rgb(rgb / 255)
color.rgb2lab(rgb)
color.rgb2ycbcr(rgb)
color.ycbcr2rgb(rgb / 1)
color.rgb2hed(rgb)
color.separate_stains(rgb / 255, color.hdx_from_rgb)
exposure.histogram(i2)
exposure.histogram(f4, 50, normalize=True)
exposure.equalize_hist(u2)
exposure.equalize_hist(f8)
exposure.match_histograms(u1, u2[:20])
exposure.rescale_intensity(u2)
exposure.rescale_intensity(f4, (0.2, 0.7), np.uint8)
exposure.rescale_intensity(i2, out_range=(0, 1))
feature.peak_local_max(f8, 3)
feature.peak_local_max(steps, 4, exclude_border=False, threshold_rel=0.3, num_peaks=30)
filters.gaussian(u1, 2)
filters.gaussian(rgb, sigma=1.5, channel_axis=-1, preserve_range=True, mode="reflect")
filters.gaussian(f4.T, (1, 0))
filters.sobel(u1)
filters.scharr(f4)
filters.prewitt(mask, mode="constant")
filters.median(u2, disk)
filters.threshold_otsu(f8)
filters.threshold_yen(u2)
filters.threshold_multiotsu(u1)
filters.threshold_sauvola(u1, 7)
filters.threshold_niblack(u2, (3, 9), k=0.5)
filters.apply_hysteresis_threshold(f4, 0.5, 0.8)
filters.rank.median(u2, disk)
filters.rank.mean(u1, disk)
filters.rank.minimum(u1, np.tri(3, 5))
filters.rank.maximum(u1, np.tri(3, 5))
filters.rank.majority(steps, np.ones((1, 5)))
measure.label(mask, return_num=True)
measure.label(steps, connectivity=1)
measure.label(volume % 3)
measure.block_reduce(u1, 4)
measure.block_reduce(f4, (3, 2), np.max, cval=0.5)
transform.downscale_local_mean(u2, (2, 4))
measure.regionprops_table(labels, properties=SHAPES)
measure.regionprops_table(labels, u2, LEVELS + ["image", "area"], separator="_", spacing=(2, 0.5))
measure.regionprops_table(volume, volume / 3, LEVELS + SHAPES[:6])
measure.regionprops_table(mask.astype("u1"), np.dstack([u1, u1]), LEVELS + ["area"])
[[r[name] for name in SHAPES + LEVELS] for r in measure.regionprops(labels, f4, spacing=0.5)]
morphology.remove_small_objects(mask, 9)
morphology.remove_small_objects(labels.astype("u1"), max_size=1)
morphology.remove_small_holes(mask, 30.5, connectivity=2)
morphology.reconstruction(u1 // 2, u1)
morphology.reconstruction(f4 + 0.1, f4, "erosion", morphology.disk(1))
morphology.h_maxima(u1, 9)
morphology.local_maxima(steps)
morphology.local_minima(f8, connectivity=1, indices=True)
morphology.binary_opening(mask, disk)
morphology.white_tophat(u1, disk)
restoration.rolling_ball(u1, radius=5)
restoration.rolling_ball(f8, radius=3.5)
segmentation.clear_border(mask)
segmentation.clear_border(steps)
segmentation.relabel_sequential(labels * 3, 2)
segmentation.expand_labels(labels, 3)
segmentation.expand_labels(volume, 1.5)
segmentation.find_boundaries(labels)
segmentation.find_boundaries(mask, 2, "inner")
transform.integral_image(u1)
transform.rotate(u1, 33)
transform.rotate(rgb, 10, resize=True, mode="reflect", preserve_range=True)
transform.warp(f8, transform.AffineTransform(shear=0.2), output_shape=(30, 90), cval=2)
transform.resize(u1, (20, 33))
ndi.gaussian_laplace(f8, 1, truncate=3)
ndi.distance_transform_edt(mask, return_indices=True)
ndi.label(mask, output=np.empty(mask.shape, "i4"))
ndi.sum(f8, labels, [1, 2, 3])
""".strip().splitlines()

ON_THE_ORIGINAL = """
ndi.minimum_filter(holey, 3)
ndi.minimum_filter(labels + np.int64(2**60), 3)
ndi.median_filter(u1[0], footprint=[1, 0, 1])
ndi.median_filter(u1, 3, disk)
ndi.zoom(u1, 2)
ndi.gaussian_filter(f8, 1, mode="unknown")
ndi.gaussian_filter(f8.astype("f2"), 1)
filters.gaussian(np.ma.array(f8), 1)
filters.gaussian(f8, -1)
filters.gaussian(f8, unknown=1)
exposure.histogram(rgb)
measure.label(steps, background=2)
measure.label(steps, connectivity=3)
measure.regionprops(mask)
morphology.remove_small_objects(mask.astype("u1"), max_size=9)
morphology.reconstruction(u1, u1 // 2)
morphology.skeletonize(mask)
segmentation.watershed(-f8, labels)
""".strip().splitlines()


def _outcome(call):
    """Return a call's result or its error, and its warnings."""
    modules = {
        name: getattr(ski, name)
        for name in re.findall(r"(?<![\w.])(\w{5,})\.[a-zA-Z]", call)
        if name not in NAMES
    }
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = eval(call, NAMES | modules)
        except (ValueError, TypeError, RuntimeError) as error:
            result = repr(error)
    return result, [(each.category, str(each.message), each.filename) for each in caught]


def _assert_alike(own, theirs):
    assert type(own) is type(theirs)
    if isinstance(own, dict):
        _assert_alike([*own.items()], [*theirs.items()])
    elif isinstance(own, list | tuple) or getattr(own, "dtype", None) == np.dtype(object):
        for pair in zip(own, theirs, strict=True):
            _assert_alike(*pair)
    elif np.asarray(own).dtype.kind == "f":
        slack = 1e-5 if np.asarray(own).dtype == np.float32 else 1e-7 if np.ndim(own) < 2 else 1e-10
        np.testing.assert_allclose(
            own, theirs, slack, slack * np.nanmax(np.abs(theirs), initial=1), strict=True
        )
    else:
        np.testing.assert_array_equal(own, theirs, strict=True)


def _patched(call, **options):
    with vc.patch(eager=True, profile=True, **options) as patch:
        return _outcome(call), patch.gates.profile.rows


@pytest.mark.parametrize("call", ON_VICINAL + ON_THE_ORIGINAL)
def test_a_call_gives_what_the_original_gives(call):
    own, ways = _patched(call)
    _assert_alike(own, _outcome(call))
    name = re.search(r"\.(\w+)\(", call)[1]
    reasons = [why for function, why in ways if function.endswith(f".{name}")]
    assert (None in (reasons or [why for _, why in ways])) == (call in ON_VICINAL), ways
    assert call in ON_THE_ORIGINAL or not isinstance(own[0], str)


@pytest.mark.parametrize(
    "call",
    [
        "segmentation.watershed(-f8, labels, mask=f8 > 0.3)",
        "morphology.skeletonize(mask)",
        "feature.canny(u1, 1.5, 5, 20)",
        "feature.match_template(f8, f8[9:20, 9:20])",
        "filters.threshold_li(f8)",
    ],
)
def test_an_inexact_call_is_near_the_original(call):
    ((own, _), ways), (theirs, _) = _patched(call, exact=False), _outcome(call)
    assert any(function.rpartition(".")[2] in INEXACT and not why for function, why in ways), ways
    assert (own.dtype, own.shape) == (theirs.dtype, theirs.shape)
    assert np.isclose(own, theirs, 1e-2, 1e-6).mean() > 0.9


def test_every_covered_function_is_tried():
    calls = " ".join(ON_VICINAL)
    names = {name for module, own in COVERED.items() if module != SCIPY for name in own}
    assert {name for name in names if f".{name}(" not in calls} == INEXACT
    assert COVERED[SCIPY] == {*OURS}


def test_a_region_notices_that_its_labels_were_edited():
    def areas():
        regions = ski.measure.regionprops(labels := NAMES["labels"].copy())
        first = regions[0].area
        labels[::2] = 0
        return [first, *(region.area for region in regions)]

    with vc.patch(eager=True):
        own = areas()
    assert own == areas()


def test_a_region_is_scikit_images_own_when_it_is_copied():
    with vc.patch(eager=True):
        region = ski.measure.regionprops(NAMES["labels"])[3]
    (plain, *_) = ski.measure.regionprops(NAMES["labels"])[3:]
    assert isinstance(region, type(plain))
    assert (repr(region), [*region]) == (repr(plain), [*plain])
    for each in (copy.copy(region), pickle.loads(pickle.dumps(region))):
        assert (type(each), each.area) == (type(plain), plain.area)
