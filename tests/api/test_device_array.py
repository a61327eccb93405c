"""Arrays in a device's memory."""

import ctypes
import pickle
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vicinal as vc
from vicinal._interop import dlpack

IMAGE = np.arange(120, dtype=np.int16).reshape(4, 6, 5)


@pytest.mark.parametrize(
    "index", [np.s_[...], np.s_[1], np.s_[::-2, None, 1:, 3], np.s_[2:2], (1, 2, 3)]
)
def test_a_device_array_has_numpys_views(device, index):
    view = vc.to_device(IMAGE, device)[index]
    assert (view.shape, view.dtype, view.nbytes) == (
        IMAGE[index].shape,
        np.int16,
        IMAGE[index].nbytes,
    )
    assert_array_equal(view, IMAGE[index])


def test_a_device_array_is_a_copy_and_pickles(device):
    image = IMAGE.copy()
    held = vc.to_device(image, device)
    image[:] = 0
    revived = pickle.loads(pickle.dumps(held))
    assert revived.device == held.device
    assert_array_equal(revived, IMAGE)


@pytest.mark.parametrize(("copy", "flags"), [(None, 0), (True, 2)])
def test_an_exported_copy_says_that_it_is_one(copy, flags):
    capsule = vc.to_device(IMAGE, "cpu").__dlpack__(max_version=(1, 0), copy=copy)
    header = ctypes.string_at(dlpack._address_of(capsule, b"dltensor_versioned"), 32)
    assert struct.unpack("IIPPQ", header)[-1] == flags


def test_a_result_returns_to_where_the_input_was(accelerator):
    for home, worker in ((accelerator, "cpu"), ("cpu", accelerator)):
        held = vc.to_device(IMAGE[0], home)
        result = vc.erode(held, 3, device=worker)
        assert result.device == held.device
        assert_array_equal(result, vc.erode(IMAGE[0], 3))
