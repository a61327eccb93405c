"""A GPU's pools, and the way of host arrays through its pinned buffers."""

import numpy as np
import pytest
from cases import pixels
from checks import assert_same_bits
from harness import library

import vicinal as vc
from vicinal._devices import copies, find, gpu


@pytest.mark.parametrize("shape", [(3000, 1500), (2, 5_000_001), (9_000_001,)])
def test_a_large_array_travels_in_pieces(accelerator, rng, shape):
    image = pixels(rng, shape, np.uint16)
    assert image.nbytes > gpu.PINNED_BYTES
    assert_same_bits(vc.to_device(image.astype(">u2")[::-1], accelerator), image[::-1])


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(
    "part", [np.s_[:], np.s_[3:, 1:-2], np.s_[::-1, 5:], np.s_[:, ::2], np.s_[7:8], np.s_[:, 9]]
)
def test_a_threaded_copy_writes_its_part_and_no_more(rng, part, streaming):
    source = pixels(rng, (300, 1001, 3), np.uint8)
    target, expected = np.zeros_like(source), np.zeros_like(source)
    expected[part] = source[part]
    copies.copy(target[part], source[part].copy(), streaming=streaming)
    assert_same_bits(target, expected)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_a_large_image_is_filtered_in_strips(accelerator, rng, mode):
    image = pixels(rng, (1500, 2000), np.float32)
    expected = vc.box_mean(image, 3, mode=mode, device="cpu")
    assert_same_bits(vc.box_mean(image, 3, mode=mode, device=accelerator), expected)


def test_an_interrupted_transfer_writes_nothing_later(accelerator):
    device, landed = find(accelerator), np.zeros(5, int)
    held = vc.to_device(np.arange(5), accelerator)

    def interrupted():
        with device.transfer_queues(0) as queues:
            queues[0].read(held._memory, 0, landed)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert_same_bits(held, np.arange(5))
    assert not landed.any()


def test_exhausted_memory_is_an_error_and_the_next_call_works(accelerator):
    held = vc.to_device(np.ones((1, 1 << 20), np.uint8), accelerator)
    with pytest.raises(vc.DeviceError, match=r"no room|cannot hold"):
        held + held[0, :, None]
    assert np.asarray(vc.erode(held, 3)).all()


@pytest.mark.alone
def test_pools_give_memory_back_under_pressure(cuda, accelerator):
    torch = library("torch")
    queue, block = find(accelerator).queue, torch.cuda.mem_get_info()[0] // 16
    held = []
    with pytest.raises(vc.DeviceError, match="no room"):
        held.extend(queue.allocate(block) for _ in range(64))
    assert len(held) >= 12
    held.clear()
    held.extend(queue.allocate(3 * block) for _ in range(4))  # no kept block has this size
    held.clear()
    queue.synchronize()
    assert torch.empty(12 * block, dtype=torch.uint8, device="cuda").numel()
    torch.cuda.empty_cache()
