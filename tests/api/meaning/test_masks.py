"""A mask of 0 and 255 is no label, and labels are never merged."""

import numpy as np
import pytest
import scenes
from checks import assert_same_bits

import vicinal as vc

MASK = scenes.blobs((60, 70), 2)
_CHOICES = [lambda x, **more: vc.remove_small_objects(x, 30, **more), vc.clear_border]


@pytest.mark.parametrize("value", [np.uint8(255), np.uint8(1), np.int8(-3), np.uint16(65535)])
@pytest.mark.parametrize("choose", _CHOICES)
def test_a_mask_of_integers_is_a_mask(choose, value, device):
    expected = choose(MASK) * value
    assert 0 < np.count_nonzero(expected) < MASK.sum()
    assert_same_bits(choose(MASK * value, device=device), expected)
    assert_same_bits(choose(vc.lazy(MASK * value)).compute(device), expected)


def test_one_label_stays_one_label():
    for labels in MASK.astype(np.int32), MASK * np.uint16(255):
        assert_same_bits(vc.remove_small_objects(labels, 30), labels)
        assert len(vc.measure(labels)["area"]) == 1


def test_each_image_of_a_batch_is_a_mask_or_labels_by_itself():
    images = [MASK * np.uint8(255), (vc.label(MASK) % 2 + 1).astype(np.uint8) * MASK]
    assert_same_bits(
        vc.clear_border(np.stack(images), axes=(1, 2)), [*map(vc.clear_border, images)]
    )


def test_our_own_png(tmp_path):
    vc.lazy(MASK).save(tmp_path / "mask.png")
    opened = vc.open(tmp_path / "mask.png")
    assert_same_bits(vc.clear_border(opened) > 0, vc.clear_border(MASK))
    assert_same_bits(vc.split_objects(opened), vc.split_objects(MASK))
    with pytest.raises(ValueError, match=r"a mask of 0 and 255.*vicinal\.label"):
        vc.measure(opened)
    with pytest.raises(ValueError, match="markers is a mask"):
        vc.watershed(MASK, opened).compute()


@pytest.mark.parametrize("memory", [None, "1MB"])
@pytest.mark.parametrize(
    "keep",
    [
        lambda x: vc.expand_labels(x, 1, dtype="u1"),
        lambda x: vc.remove_small_objects(x, 1, dtype="u1"),
        lambda x: vc.clear_border(x, dtype="u1"),
    ],
)
def test_a_type_that_would_merge_labels_is_refused(keep, memory, device):
    labels = np.pad(np.arange(1, 401, dtype=np.int32).reshape(20, 20), 300)
    with pytest.raises(ValueError, match="uint8 cannot hold every label"):
        keep(vc.lazy(labels)).compute(device, memory)
    with pytest.raises(ValueError, match="uint8 cannot hold every label"):
        keep(labels)
    assert keep(vc.lazy(labels % 256)).compute(device, memory).max() == 255
