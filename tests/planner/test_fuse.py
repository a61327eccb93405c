"""What shares a pass."""

import numpy as np
import pytest
from checks import assert_same_bits

import vicinal as vc


@pytest.mark.parametrize(
    "feature",
    [
        lambda x: vc.gradient_magnitude(x, 1.5),
        lambda x: vc.hessian_eigenvalues(x, 1.5),
        lambda x: vc.frangi(x, [1.5], gamma=0.1),
    ],
    ids=["magnitude", "hessian", "frangi"],
)
@pytest.mark.thorough
def test_the_derivatives_of_a_plane_and_their_formula_are_one_kernel(
    accelerator, launches, rng, feature
):
    chain = feature(vc.lazy(vc.to_device(rng.random((40, 70), np.float32), accelerator)))
    result = chain.compute()
    assert len(launches) == 1
    assert_same_bits(result, chain.compute("cpu"))


def test_the_eigenvalues_of_a_volume_are_written_by_one_pass(launches, rng):
    vc.hessian_eigenvalues(vc.lazy(rng.random((9, 10, 11), np.float32)), 1).explain("cpu")
    assert (
        sum(not launch.kernel.name.startswith(("weighted", "separable")) for launch in launches)
        == 1
    )


def test_a_gpu_redoes_shared_arithmetic_rather_than_store_it(accelerator, launches, rng):
    a, b = rng.random((2, 40, 70), np.float32)

    def chain(a, b, blur):
        shared = a * b + 1
        return blur(shared * a) + blur(shared - b)

    found = chain(vc.lazy(a), vc.lazy(b), lambda x: vc.gaussian(x, 1)).compute(accelerator)
    assert len(launches) == 4  # each blur, and what it blurs
    assert_same_bits(found, chain(a, b, lambda x: vc.gaussian(x, 1, device="cpu")))


def test_a_mask_of_floats_takes_no_pass_for_their_nans(each_device, launches, rng):
    image = np.where(rng.random((40, 70)) < 0.1, np.nan, 1).astype(np.float32)
    mask = rng.random(image.shape) < 0.9
    result = vc.erode(image, 3, mask=mask, device=each_device)
    assert len(launches) == 1
    assert (result[mask & (image == 1)] == 1).all()
