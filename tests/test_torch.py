"""The modules and the loss for PyTorch."""

import copy
import pickle

import numpy as np
import pytest
from harness import library
from numpy.testing import assert_allclose
from scipy import ndimage
from skimage.metrics import structural_similarity


@pytest.fixture
def torch():
    module = library("torch")
    module.manual_seed(0)
    return module


@pytest.fixture
def ours(torch):
    return library("vicinal.torch")


def test_a_blur_is_scipys(torch, ours):
    images = torch.rand(2, 3, 9, 11, dtype=torch.float64)
    expected = ndimage.gaussian_filter(images.numpy(), (1, 2), mode="wrap", radius=3, axes=(2, 3))
    for learnable in (False, True):
        blur = ours.GaussianBlur((1, 2), 3, mode="wrap", learnable=learnable)
        assert len([*blur.parameters()]) == learnable
        for each in (blur, copy.deepcopy(blur), pickle.loads(pickle.dumps(blur))):
            assert_allclose(each(images).detach(), expected, atol=1e-12)


def test_a_blur_learns_its_sigma(torch, ours):
    blur, images = ours.GaussianBlur(0.5, 6, learnable=True), torch.rand(3, 24, 24)
    wanted, optimiser = ours.GaussianBlur(1.5)(images), torch.optim.Rprop(blur.parameters(), 0.1)
    for _ in range(40):
        optimiser.zero_grad()
        (blur(images) - wanted).square().mean().backward()
        optimiser.step()
    assert blur.sigma.item() == pytest.approx(1.5, abs=0.01)


def test_each_sample_draws_a_sigma_for_all_its_channels(torch, ours):
    dots = torch.zeros(400, 2, 21, 21)
    dots[..., 10, 10] = 1
    blur = ours.RandomGaussianBlur((1, 2), p=0.7)
    result = blur(dots)
    sigmas = (result.sum(-1) * (torch.arange(21) - 10) ** 2).sum(-1).sqrt().numpy()
    assert (sigmas[:, 0] == sigmas[:, 1]).all()
    drawn = sigmas[sigmas > 0]
    assert 0.6 < drawn.size / sigmas.size < 0.8
    assert_allclose(np.percentile(drawn, [0, 50, 100]), [1, 1.5, 2], atol=0.1)
    assert torch.equal(result[sigmas[:, 0] == 0], dots[sigmas[:, 0] == 0])
    assert blur(dots[0]).shape == dots[0].shape
    assert blur.eval()(dots) is dots


def test_ssim_is_scikit_images(torch, ours):
    a = torch.rand(20, 30, dtype=torch.float64) * 255
    b = a + 40 * torch.randn_like(a)
    own = {
        "gaussian_weights": True,
        "use_sample_covariance": False,
        "data_range": 255,
        "full": True,
    }
    _, expected = structural_similarity(a.numpy(), b.numpy(), **own)
    assert_allclose(ours.ssim(a, b, data_range=255, reduction="none"), expected, atol=1e-10)
    assert_allclose(ours.ssim(a.half(), b.half(), data_range=255), expected.mean(), atol=1e-3)


def test_ssim_is_at_most_one(torch, ours):
    for level in 0.3, 0.9, 1.0:
        a = torch.full((40, 40), level)
        assert 0.999 < ours.ssim(a, a + 1e-4 * torch.rand(40, 40), reduction="none").max() <= 1


def test_ssim_has_gradients_and_compiles(torch, ours):
    pair = [torch.rand(2, 6, 7, dtype=torch.float64, requires_grad=True) for _ in "ab"]
    assert torch.autograd.gradcheck(ours.ssim, pair, fast_mode=True)
    assert torch.compile(ours.ssim, fullgraph=True, backend="aot_eager")(*pair) == ours.ssim(*pair)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ours, x: ours.GaussianBlur(-1), "sigma must be above 0"),
        (lambda ours, x: ours.GaussianBlur((1, 2, 3)), "sigma must be one number or 2"),
        (lambda ours, x: ours.RandomGaussianBlur((2, 1)), "sigma must be a range"),
        (lambda ours, x: ours.RandomGaussianBlur(p=2), "p must be from 0 to 1"),
        (lambda ours, x: ours.ssim(x, x[1:]), "but b has"),
        (lambda ours, x: ours.ssim(x, x, reduction="sum"), "reduction must be"),
        (lambda ours, x: ours.ssim(x, x, data_range=0), "data_range must be above 0"),
    ],
)
def test_bad_arguments(torch, ours, call, message):
    with pytest.raises(ValueError, match=message):
        call(ours, torch.rand(4, 4))


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("name", ["RandomAffine", "RandomResizedCrop", "RandomElastic"])
def test_a_random_move_takes_the_labels_along(name, ndim, torch, ours):
    arguments = {"RandomAffine": (30, 0.1, (0.8, 1.2), 9), "RandomResizedCrop": (20,)}.get(
        name, (2, 8)
    )
    move = getattr(ours, name)(*arguments, ndim=ndim)
    labels = (torch.arange(24) // 6 * 5).expand(4, *[24] * ndim)
    images = labels[:, None].float().requires_grad_()
    moved, followed = move(images, labels)
    assert {*followed.unique().tolist()} <= {0, 5, 10, 15}
    assert (moved[:, 0] - followed).abs().median() < 0.01
    assert not torch.equal(moved[0], moved[1])
    moved.sum().backward()
    assert images.grad.sum() > 0
    assert torch.equal(move.eval()(images), move(images))


def test_a_sample_that_is_spared_keeps_its_bits(torch, ours):
    images = torch.rand(40, 2, 9, 9)
    spared = (ours.RandomAffine(90, p=0.5)(images) == images).flatten(1).all(1)
    assert 8 < spared.sum() < 32
