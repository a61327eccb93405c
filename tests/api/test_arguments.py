"""What arguments mean, and that a bad one is named before anything is written."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import filters_with

import vicinal as vc

IMAGE = np.arange(30, dtype=np.uint8).reshape(5, 6)
COLOUR = np.zeros((5, 6, 3), np.uint8)


@pytest.mark.parametrize(
    ("filter", "window", "keywords", "error", "message"),
    [
        (vc.erode, 0, {}, ValueError, "footprint must span 1 to"),
        (vc.erode, np.zeros((3, 3)), {}, ValueError, "footprint has no non-zero"),
        (vc.erode, np.ones((0, 3)), {}, ValueError, "footprint must span"),
        (vc.erode, 2.5, {}, TypeError, "footprint must be an integer"),
        (vc.erode, "disk", {}, TypeError, "footprint must be an integer"),
        (vc.erode, [[1, 1], [1]], {}, ValueError, "footprint is not an array"),
        (vc.erode, 3, {"iterations": 0}, ValueError, "iterations"),
        (vc.erode, 3, {"iterations": 65_536}, ValueError, "iterations"),
        (vc.erode, 3, {"anchor": 3}, ValueError, "anchor"),
        (vc.erode, 3, {"anchor": (-1, 0)}, ValueError, "anchor"),
        (vc.erode, 3, {"anchor": (0, 0, 0)}, ValueError, "anchor"),
        (vc.erode, 3, {"origin": 1}, TypeError, "no keyword 'origin'"),
        (vc.box_mean, 65_536, {}, ValueError, "size must span 1 to 65,535"),
        (vc.box_mean, (3, 3, 3), {}, ValueError, "size is for 3 axes"),
        (vc.box_mean, True, {}, TypeError, "size must be an integer"),
        (vc.box_mean, 3, {"rounding": "up"}, ValueError, "rounding"),
        (vc.box_mean, 3, {"mode": "edge"}, ValueError, "mode must be one of"),
        (vc.box_mean, 3, {"cval": 256}, ValueError, "cval"),
        (vc.box_mean, 3, {"cval": 0.5}, ValueError, "cval"),
        (vc.box_mean, 3, {"cval": np.nan}, ValueError, "cval"),
        (vc.box_mean, 3, {"cval": "0"}, TypeError, "cval"),
        (vc.box_mean, 3, {"axes": (0, -2)}, ValueError, "axes names an axis twice"),
        (vc.box_mean, 3, {"axes": 2}, ValueError, "axes"),
        (vc.box_mean, 3, {"axes": ()}, ValueError, "1 to 3 axes"),
        (vc.box_mean, 3, {"axes": 0, "channel_axis": 0}, ValueError, "channel_axis"),
        (vc.box_mean, 3, {"roi": np.s_[::2]}, ValueError, "roi must have steps of 1"),
        (vc.box_mean, 3, {"roi": (1, 2)}, TypeError, "roi must be a tuple of slices"),
        (vc.box_mean, 3, {"roi": np.s_[:, :, :]}, ValueError, "roi has more parts"),
        (vc.box_mean, 3, {"roi": np.s_[:2]}, ValueError, "out has the shape"),
        (vc.box_mean, 3, {"dtype": np.float32}, ValueError, "dtype is float32, but out"),
        (vc.box_mean, 3, {"dtype": complex}, TypeError, "dtype"),
        (vc.box_mean, 3, {"device": "gpu"}, ValueError, "device must be"),
        (vc.box_mean, 3, {"device": 0}, TypeError, "device must be"),
        (vc.box_mean, 3, {"device": "opencl:99"}, vc.DeviceError, "not available"),
        (vc.gaussian, -1, {}, ValueError, "sigma must not be negative"),
        (vc.gaussian, (1, np.nan), {}, ValueError, "sigma must be finite"),
        (vc.gaussian, np.inf, {}, ValueError, "sigma must be finite"),
        (vc.gaussian, "2", {}, TypeError, "sigma must be a number"),
        (vc.gaussian, (1, 1, 1), {}, ValueError, "sigma is for 3 axes"),
        (vc.gaussian, 1e9, {}, ValueError, "sigma 1e.09 at truncate=4 spans over"),
        (vc.gaussian, 1, {"order": -1}, ValueError, "order must be from 0"),
        (vc.gaussian, 1, {"order": (0, 0, 1)}, ValueError, "order must be one number or 2"),
        (vc.gaussian, 1, {"truncate": -1}, ValueError, "truncate"),
        (vc.gaussian, 1, {"anchor": 0}, TypeError, "no keyword 'anchor'"),
        (vc.unsharp, 1, {"amount": np.nan}, ValueError, "amount must be finite"),
        (vc.difference_of_gaussians, 1, {"high": -2}, ValueError, "high must not be negative"),
        (vc.sobel, 2, {}, ValueError, "axis is 2"),
        (vc.sobel, 0, {"channel_axis": 0}, ValueError, "axis 0 is not one of"),
        (vc.separable, [[1], [[1]]], {}, ValueError, "weights must be a line"),
        (vc.separable, [[1], []], {}, ValueError, "weights must span"),
        (vc.separable, [[1]] * 3, {}, ValueError, "weights is for 3 axes"),
        (vc.rank, 3, {"rank": 9}, ValueError, "rank must be from -9 to 8"),
        (vc.rank, vc.disk(1), {"rank": -6}, ValueError, "rank must be from -5 to 4"),
        (vc.percentile, 3, {"q": 101}, ValueError, "q must be from 0 to 100"),
        (vc.sobel, 0, {"mode": "ignore"}, ValueError, "ignore"),
        (vc.median, 3, {"nodata": -1}, ValueError, "nodata must be a whole number from 0"),
        (vc.median, 3, {"nodata": "0"}, TypeError, "nodata must be a number"),
        (vc.median, 3, {"mask": IMAGE}, TypeError, "mask must be bool"),
        (vc.median, 3, {"mask": np.ones(99, bool)}, ValueError, "mask has the shape"),
        (vc.median, 3, {"fill": 1}, TypeError, "fill must be True or False"),
        (vc.gaussian, 1, {"spacing": (1, 0)}, ValueError, "spacing must be above 0"),
        (vc.gaussian, 1, {"spacing": (1, None)}, ValueError, "spacing .* is unknown"),
        (vc.median, 60_000, {}, ValueError, "footprint may have 16,777,216 cells"),
        (vc.erode, 3, {"heights": np.ones((3, 2))}, ValueError, "heights has the shape"),
        (vc.erode, (1, 2), {"heights": [[0, np.nan]]}, ValueError, "heights must be finite"),
        (vc.dilate, (1, 2), {"heights": [[0, 2**62]]}, ValueError, "heights on an integer"),
        (vc.rolling_ball, -1, {}, ValueError, "radius must not be negative"),
        (vc.rolling_ball, 9000, {}, ValueError, "radius may have"),
        (vc.sauvola, 3, {"r": 0}, ValueError, "r must be above 0"),
        (vc.correlate, [[np.nan]], {}, ValueError, "weights must be finite"),
        (vc.correlate, [[1j]], {}, TypeError, "weights"),
        (vc.correlate, [1, 2], {}, ValueError, "weights is for 1 axes"),
        (vc.correlate, [[-1]], {"mode": "ignore"}, ValueError, "ignore"),
        (vc.correlate, np.ones((3, 2)), {"channel_axis": 1}, ValueError, "for 2 channels"),
        (vc.correlate, np.broadcast_to(1.0, (60_000, 60_000)), {}, ValueError, "16,777,216 cells"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(filter, window, keywords, error, message):
    out = np.full_like(IMAGE, 99)
    with pytest.raises(error, match=message):
        filter(IMAGE, window, out=out, **keywords)
    assert (out == 99).all()


@pytest.mark.parametrize(
    ("image", "error", "message"),
    [
        (IMAGE.astype(complex), TypeError, "complex128"),
        (IMAGE.astype(object), TypeError, "object"),
        ("photo.png", TypeError, "image has the type"),
        (7, ValueError, "at least one axis"),
        (np.zeros((2,) * 4), ValueError, "1 to 3 axes"),
    ],
)
def test_a_bad_image(image, error, message):
    with pytest.raises(error, match=message):
        vc.erode(image, 3)


@filters_with("footprint")
def test_a_size_is_a_footprint(name):
    with pytest.raises(TypeError, match="pass footprint=3"):
        getattr(vc, name)(IMAGE, size=3)
    with pytest.raises(TypeError, match="missing its footprint"):
        getattr(vc, name)(IMAGE)


def test_a_rank_must_be_given():
    with pytest.raises(TypeError, match="missing its argument after the footprint"):
        vc.rank(vc.lazy(IMAGE), 3)


def test_a_bad_out():
    with pytest.raises(ValueError, match="read-only"):
        vc.erode(IMAGE, 3, out=np.broadcast_to(IMAGE, IMAGE.shape))
    with pytest.raises(ValueError, match="share memory"):
        vc.erode(IMAGE, 3, out=np.lib.stride_tricks.as_strided(IMAGE.copy(), strides=(0, 1)))
    with pytest.raises(TypeError, match="out must be"):
        vc.erode(IMAGE, 3, out=IMAGE.tolist())
    with pytest.raises(ValueError, match="out is on cpu, but image is on the host"):
        vc.erode(IMAGE, 3, out=vc.to_device(IMAGE, "cpu"))


def test_a_flat_window_on_a_volume_names_both_fixes():
    with pytest.raises(ValueError, match=r"axes=.*channel_axis="):
        vc.erode(np.zeros((5, 6, 7)), vc.disk(1))


def test_what_looks_like_a_photograph_is_refused_unless_the_window_settles_it():
    with pytest.raises(ValueError, match=r"channel_axis=-1 for colours, or pass axes=\(0, 1, 2\)"):
        vc.box_mean(COLOUR, 3)
    assert (vc.erode(COLOUR, vc.disk(1)) == vc.erode(COLOUR, vc.disk(1), channel_axis=2)).all()
    assert vc.box_mean(COLOUR, (3, 3, 3)).shape == COLOUR.shape


def test_a_call_like_an_earlier_one_is_still_checked_and_sees_new_values():
    weights = np.array([[1.0]])
    assert_array_equal(vc.correlate(IMAGE, weights), IMAGE)
    weights *= 2
    assert_array_equal(vc.correlate(IMAGE, weights), 2 * IMAGE)
    vc.box_mean(IMAGE, 1)
    with pytest.raises(TypeError):
        vc.box_mean(IMAGE, 1.0)


def test_a_list_is_a_size_and_an_array_is_a_mask():
    assert_array_equal(vc.erode(IMAGE[0], [3]), vc.erode(IMAGE[0], 3))
    assert_array_equal(vc.erode(IMAGE[0], np.array([3])), IMAGE[0])


@pytest.mark.parametrize("roi", [np.s_[-3:], np.s_[..., 2:99], np.s_[4:2, :], np.s_[1:2, :-1]])
def test_roi_is_read_as_numpy_reads_it(roi):
    assert_array_equal(vc.box_sum(IMAGE, 3, roi=roi), vc.box_sum(IMAGE, 3)[roi])


@pytest.mark.parametrize(
    ("source", "size", "result"),
    [
        ("bool", 3, "uint32"),
        ("int8", 3, "int32"),
        ("uint16", 256, "uint32"),
        ("uint16", 257, "uint64"),
        ("int32", 2, "int64"),
        ("float16", 3, "float32"),
        (">f8", 3, "float64"),
    ],
)
def test_the_type_of_a_sum(source, size, result):
    assert vc.box_sum(IMAGE.astype(source), size).dtype == result


@pytest.mark.parametrize(
    ("start", "stop", "error"),
    [
        ([[0, 0]], [[6, 1]], ValueError),
        ([[-1, 0]], [[1, 1]], ValueError),
        ([[2, 0]], [[1, 1]], ValueError),
        ([0, 0], [1, 1], ValueError),
        ([[0.5, 0]], [[1, 1]], TypeError),
    ],
)
def test_a_bad_box(start, stop, error):
    with pytest.raises(error, match="start"):
        vc.rect_sums(vc.integral(IMAGE, pad=True), start, stop)


@pytest.mark.parametrize("radius", [-1, np.nan, np.inf, 1e9, 3000, (1, 2, 3)])
def test_a_bad_radius(radius):
    with pytest.raises(ValueError, match=r"r must|cells"):
        vc.disk(radius)


def test_a_real_radius():
    assert vc.disk(1.5).all()
    assert vc.disk(1.5).shape == (3, 3)
    assert vc.ball((0, 1, 2.9)).shape == (1, 3, 5)


@pytest.mark.parametrize("angle", range(-90, 270, 15))
@pytest.mark.parametrize("length", [1, 4, 21])
def test_a_line_has_its_length_and_follows_its_angle(length, angle):
    mask = vc.line(length, angle)
    down, right = (np.argwhere(mask) - np.array(mask.shape) // 2).T
    assert len(down) == length
    assert abs(right * np.sin(np.radians(angle)) + down * np.cos(np.radians(angle))).max() <= 0.5
