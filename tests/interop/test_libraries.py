"""PyTorch, CuPy and JAX arrays go in without a copy, and the same kind comes out."""

import ctypes
import gc
import weakref

import numpy as np
import pytest
from cases import TYPES, pixels
from checks import assert_same_bits
from harness import library

import vicinal as vc
from vicinal._interop import dlpack
from vicinal._interop.arrays import adapter_of


class _Torch:
    def __init__(self, place):
        self.module, self.place = library("torch"), place

    def put(self, array):
        raw = self.module.from_numpy(array.view(f"i{array.itemsize}").copy())
        return raw.to(self.place).view(getattr(self.module, array.dtype.name))

    def get(self, tensor):
        raw = tensor.contiguous().view(getattr(self.module, f"int{8 * tensor.itemsize}"))
        return raw.cpu().numpy().view(str(tensor.dtype).removeprefix("torch."))

    def address(self, tensor):
        return tensor.data_ptr()


class _CuPy:
    def __init__(self, place):
        self.module, self.place = library("cupy"), place
        self.put, self.get = self.module.asarray, self.module.asnumpy

    def address(self, array):
        return array.data.ptr


class _Jax:
    get = staticmethod(np.asarray)

    def __init__(self, place):
        self.module, self.place = library("jax"), place

    def put(self, array):
        with self.module.enable_x64(True):
            return self.module.device_put(array, self.module.devices(self.place)[0])

    def address(self, array):
        return array.unsafe_buffer_pointer()


_MUTABLE = {"torch-cpu": _Torch, "torch-cuda": _Torch, "cupy-cuda": _CuPy}
_ALL = _MUTABLE | {"jax-cpu": _Jax, "jax-cuda": _Jax}


def _fixture(names):
    @pytest.fixture(params=names)
    def adapter(request):
        place = request.param.split("-")[1]
        if place == "cuda":
            request.getfixturevalue("cuda")
        return _ALL[request.param](place)

    return adapter


other, mutable = _fixture(_ALL), _fixture(_MUTABLE)
torch, jax = _fixture(["torch-cpu", "torch-cuda"]), _fixture(["jax-cpu", "jax-cuda"])
IMAGE = pixels(np.random.default_rng(0), (2, 3, 21, 34), np.float32)
PLANES = {"axes": (-2, -1)}


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_type_comes_back_as_it_went_in(other, rng, dtype):
    if isinstance(other, _CuPy) and dtype.name == "bfloat16":
        pytest.skip("CuPy does not export bfloat16")
    image = pixels(rng, (9, 20), dtype)
    given = other.put(image)
    for filter in (vc.erode, vc.box_sum):
        result = filter(given, 3)
        assert (type(result), result.device) == (type(given), given.device)
        assert_same_bits(other.get(result), filter(image, 3))


def test_the_input_is_not_copied(other):
    given = other.put(IMAGE)
    opened = adapter_of(given).open(given, "image")
    address = opened.ctypes.data if other.place == "cpu" else opened._memory
    assert address == other.address(given)


@pytest.mark.parametrize(
    "index", [np.s_[:, 1], np.s_[..., 1:, 3:], np.s_[..., ::2, ::3], np.s_[:0]]
)
def test_views_in_and_out(mutable, index):
    canvas, expected = mutable.put(np.zeros_like(IMAGE)), np.zeros_like(IMAGE)
    out = canvas[index]
    assert vc.box_mean(mutable.put(IMAGE)[index], 3, out=out, **PLANES) is out
    vc.box_mean(IMAGE[index], 3, out=expected[index], **PLANES)
    assert_same_bits(mutable.get(canvas), expected)


def test_an_out_that_overlaps(mutable):
    given = mutable.put(IMAGE)
    vc.erode(given[..., :-3, :], 5, out=given[..., 3:, :], **PLANES)
    assert_same_bits(mutable.get(given)[..., 3:, :], vc.erode(IMAGE[..., :-3, :], 5, **PLANES))


def test_a_reversed_cupy_array(cuda):
    cupy = _CuPy(cuda)
    result = vc.box_mean(cupy.put(IMAGE)[..., ::-1, ::-1], (2, 4), **PLANES)
    assert_same_bits(cupy.get(result), vc.box_mean(IMAGE[..., ::-1, ::-1], (2, 4), **PLANES))


def test_an_empty_array(other):
    assert other.get(vc.erode(other.put(IMAGE[:0]), 3, **PLANES)).shape == (0, 3, 21, 34)


def test_a_named_device_works_and_the_result_comes_home(other, device):
    given = other.put(IMAGE)
    result = vc.erode(given, 3, device=device, **PLANES)
    assert (type(result), result.device) == (type(given), given.device)
    assert_same_bits(other.get(result), vc.erode(IMAGE, 3, **PLANES))


def test_windows_and_boxes_may_be_of_the_same_kind(other):
    image, weights = IMAGE[0, 0], IMAGE[1, 1, :3, :3]
    assert_same_bits(
        other.get(vc.convolve(other.put(image), other.put(weights))), vc.convolve(image, weights)
    )
    table = vc.integral(other.put(image > 0), pad=True)
    sums = vc.rect_sums(table, other.put(np.int32([[1, 2]])), [[9, 9]], dtype=np.float32)
    assert other.get(sums).tolist() == [np.count_nonzero(image[1:9, 2:9] > 0)]


def test_a_complex_array_is_refused(other):
    with pytest.raises(TypeError, match="image must have one of the types"):
        vc.erode(other.put(np.zeros(3, np.complex64)), 3)


def test_channels_last_stays_channels_last(torch):
    layout = {"memory_format": torch.module.channels_last}
    result = vc.erode(torch.put(IMAGE).contiguous(**layout), 3, **PLANES)
    assert result.is_contiguous(**layout)
    assert_same_bits(torch.get(result), vc.erode(IMAGE, 3, **PLANES))


def test_a_torch_type_serves_as_dtype(torch):
    bfloat16 = torch.module.bfloat16
    assert vc.erode(torch.put(IMAGE), 3, dtype=bfloat16, **PLANES).dtype == bfloat16


def test_a_gradient_is_never_cut_silently(torch):
    plain, tracked = torch.put(IMAGE[0, 0]), torch.put(IMAGE[0, 0]).requires_grad_()
    with pytest.raises(ValueError, match=r"requires a gradient.*detach"):
        vc.to_device(tracked, "cpu")
    with pytest.raises(ValueError, match="footprint requires a gradient"):
        vc.erode(plain, tracked)
    with pytest.raises(ValueError, match="out requires a gradient"):
        vc.erode(plain, 3, out=tracked)
    loss = (tracked * plain).sum()
    vc.erode(plain, 3, out=plain)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_odd_tensors(torch):
    tensor = torch.put(IMAGE[0, 0])
    negated = torch.module.complex(tensor, tensor).conj().imag
    assert_same_bits(torch.get(vc.erode(negated, 3)), vc.erode(-IMAGE[0, 0], 3))
    for wrong in (tensor.to_sparse(), tensor.to("meta")):
        with pytest.raises(TypeError, match="dense tensor on the CPU or CUDA"):
            vc.erode(wrong, 3)


def test_jax_refuses_out(jax):
    given = jax.put(IMAGE[0, 0])
    with pytest.raises(TypeError, match="cannot change"):
        vc.erode(given, 3, out=given)


def test_out_must_lie_with_the_image(cuda):
    tensor, array = _Torch(cuda).put(IMAGE[0, 0]), _CuPy(cuda).put(IMAGE[0, 0])
    with pytest.raises(ValueError, match="out is on the host, but image is on cuda:0"):
        vc.erode(tensor, 3, out=tensor.cpu())
    with pytest.raises(TypeError, match="out must be a PyTorch tensor"):
        vc.erode(tensor, 3, out=array)


def test_a_device_array_exports_its_own_memory(other):
    held = vc.to_device(IMAGE, other.place)
    module = getattr(other.module, "numpy", other.module)
    taken = module.from_dlpack(held)
    assert other.address(taken) == held._memory
    del held
    gc.collect()
    _successors = [vc.to_device(np.zeros_like(IMAGE), other.place) for _ in range(4)]
    assert_same_bits(other.get(taken), IMAGE)


def test_an_export_frees_its_memory_whether_it_is_taken_or_not():
    for use in (np.from_dlpack, lambda held: held.__dlpack__()):
        held = vc.to_device(IMAGE, "cpu")
        memory, exported = weakref.ref(held._memory.owner), use(held[1:])
        del held
        assert memory() is not None
        del exported
        assert memory() is None


def test_an_export_to_the_cpu_is_a_copy(cuda):
    held = vc.to_device(IMAGE, cuda)
    assert_same_bits(np.from_dlpack(held, device="cpu"), IMAGE)
    with pytest.raises(BufferError):
        np.from_dlpack(held, device="cpu", copy=False)


def test_opencl_has_no_dlpack(opencl):
    with pytest.raises(BufferError, match=r"numpy\.asarray"):
        vc.to_device(IMAGE, opencl).__dlpack__()


def test_a_negative_stride_that_was_divided_as_unsigned():
    image = np.arange(12, dtype=np.float32).reshape(3, 4)[::-1]
    capsule = image.__dlpack__()
    tensor = dlpack._Bytes.from_address(dlpack._address_of(capsule, b"dltensor"))
    *_, strides_at, _ = dlpack._TENSOR.unpack(tensor)
    ctypes.c_int64.from_address(strides_at).value = (2**64 + image.strides[0]) // image.itemsize
    assert_same_bits(dlpack.as_array(*dlpack.read(capsule, "image")[1:]), image)
