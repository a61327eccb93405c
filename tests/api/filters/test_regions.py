"""The everyday jobs, at sizes that span several of a device's tiles."""

import numpy as np
import pytest
from cases import BORDERS, Case, pixels
from harness import slow

import vicinal as vc

_SHAPE, _REGION = (83, 301), np.s_[5:79, 9:290]


def _case(name, image, window, *, mode, anchor=None, cval=0, **keywords):
    size = np.shape(window)[:2] if isinstance(window, np.ndarray) else window
    keywords |= {"axes": (0, 1), "channel_axis": 2 if image.ndim == 3 else None}
    keywords |= {"anchor": anchor or tuple(n // 2 for n in size), "mode": mode, "cval": cval}
    return Case(name, image, (window,), keywords)


def _image(rng, dtype, channels):
    return pixels(rng, _SHAPE if channels == 1 else (*_SHAPE, channels), dtype)


@pytest.mark.parametrize("size", [(1, 1), (3, 3), (4, 7), (19, 17)])
def test_rgba_convolution_with_a_weight_per_channel(each_device, rng, size):
    image, weights = _image(rng, np.float32, 4), rng.normal(size=(*size, 4))
    _case("convolve", image, weights, mode="reflect").check(each_device)


@pytest.mark.parametrize(("left", "up", "right", "down"), [(2, 1, 0, 3), (40, 0, 7, 90)])
def test_lopsided_box_blur_with_truncating_division(each_device, rng, left, up, right, down):
    size, image = (up + down + 1, left + right + 1), _image(rng, np.int32, 1)
    _case("box_mean", image, size, anchor=(up, left), mode="constant", rounding="trunc").check(
        each_device
    )


@pytest.mark.parametrize("mode", BORDERS)
@pytest.mark.parametrize("channels", [4, *slow(1)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_box_filter_from_a_region_into_a_region(device, rng, dtype, channels, mode):
    case = _case("box_mean", _image(rng, dtype, channels)[:40], (7, 9), mode=mode, cval=7)
    case.roi, case.out_layout, case.on_device = np.s_[2:, :290], "region", True
    case.check(device)


@pytest.mark.parametrize("width", [1, 15, 16, 17, 255, 257, 1031, 4099])
def test_integral_at_any_width(device, rng, width):
    image = pixels(rng, (70, width), np.uint8)
    Case("integral", image, (), {"axes": (0, 1), "dtype": np.uint32}).check(device)


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(("channels", "left"), [(1, 0), (3, 21)])
def test_a_float_integral_has_the_same_bits_at_any_address(tune, rng, is_streamed, channels, left):
    if is_streamed:
        tune(cached_bytes=0, shortest_stream=0)
    image = rng.random((5, 96, channels))
    expected = image.cumsum(0).cumsum(1)[:, left:]
    memory, tables = np.empty(expected.size + 16), set()
    for start in range(16):
        memory.fill(np.nan)
        out = memory[start : start + expected.size].reshape(expected.shape)
        vc.integral(image, channel_axis=2, roi=np.s_[:, left:], out=out, device="cpu")
        np.testing.assert_allclose(out, expected, rtol=1e-13)
        assert np.isnan(memory).sum() == 16
        tables.add(out.tobytes())
    assert len(tables) == 1


@pytest.mark.parametrize(
    ("name", "dtype", "channels", "footprint"),
    [
        ("erode", np.uint8, 1, (3, 3)),
        ("erode", np.uint8, 3, (15, 15)),
        ("erode", np.uint8, 1, vc.disk(25)),
        ("dilate", np.uint8, 4, vc.line(21, 30)),
        ("dilate", np.float32, 1, (101, 101)),
        ("erode", np.float32, 2, vc.disk(7)),
        ("dilate", np.float64, 1, np.tri(9, 12, dtype=bool)),
        ("erode", np.float64, 3, (4, 6)),
    ],
)
def test_morphology_on_a_region(each_device, rng, name, dtype, channels, footprint):
    case = _case(name, _image(rng, dtype, channels), footprint, mode="ignore")
    case.roi = _REGION
    case.check(each_device)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32])
def test_rect_sums_equal_the_sums_of_their_boxes(device, rng, dtype):
    image = rng.integers(0, 100, (20, 30, 3)).astype(dtype)
    corners = np.sort(rng.integers(0, (21, 31), (2, 50, 2)), axis=0)
    table = vc.integral(vc.to_device(image, device), pad=True, channel_axis=-1)
    sums = vc.rect_sums(table, *corners, channel_axis=-1)
    expected = [
        image[y0:y1, x0:x1].sum((0, 1)) for (y0, x0), (y1, x1) in zip(*corners, strict=True)
    ]
    assert sums.dtype == table.dtype
    np.testing.assert_array_equal(sums, expected)


def test_rect_sums_survive_a_table_that_wrapped(device):
    image = np.full((4, 5), 2**31 - 1, np.uint32)
    table = vc.integral(image, pad=True, dtype=np.uint32)
    assert vc.rect_sums(table, [[3, 3]], [[4, 5]], device=device).tolist() == [2**32 - 2]
