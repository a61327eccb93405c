"""Modules and a loss for PyTorch. Their images have the shape (..., channels, height, width).

Every function of Vicinal takes tensors and has its gradients, so these are only conveniences.
"""

from vicinal.torch._blurs import GaussianBlur, RandomGaussianBlur
from vicinal.torch._moves import RandomAffine, RandomElastic, RandomResizedCrop
from vicinal.torch._ssim import ssim

__all__ = [
    "GaussianBlur",
    "RandomAffine",
    "RandomElastic",
    "RandomGaussianBlur",
    "RandomResizedCrop",
    "ssim",
]
