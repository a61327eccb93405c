"""Image filters, objects and measurements, with the same bits on every device.

Every function takes these keywords, where they have a meaning:

:mode: What lies past the edge of `a b c d`: "reflect" (b a | a b), "mirror" (c b | a b),
    "nearest", "wrap", "constant", or "ignore" to leave those pixels out.
:cval: The constant, by default 0. It must be a value of the image's type.
:anchor: The index of the window that lies on the output pixel; by default size // 2.
:axes: The one to three axes to filter along, as numbers or as letters such as "zyx". By default
    they are the space axes of a file, or all but `channel_axis` of an array.
:channel_axis: An axis not to filter along.
:roi: A tuple of slices. The result is f(image)[roi], at the cost of that region alone.
:dtype: The result's type. Conversion rounds to nearest and saturates.
:out: Where to write. It may be a strided view, or overlap the input.
:nodata: A value that marks missing pixels. They are left out of every window, and stay missing.
:mask: A bool array that is false where pixels are missing. A masked array or a file says so itself.
:fill: Give a missing pixel a result, if its window holds a valid one.
:premultiply: Take the last channel as alpha, and weigh the colours by it. Blurs of a file
    that has an alpha do so by default.
:spacing: The size of a pixel, so that a sigma or a radius is in its unit. Distances, derivatives
    and measurements take a calibrated file's by default.
:device: "cpu", "cuda", "opencl", "cuda:1" and so on. The default, "auto", leaves an array on its
    device, and sends one on the host to a GPU only if that pays for the transfer.

A lazy image, from `lazy` or `open`, gives a lazy image, and a Dask array or a `DataArray` gives
one of its kind.
"""

from vicinal._api.device_array import DeviceArray, to_device
from vicinal._api.features.deconvolution import richardson_lucy
from vicinal._api.features.derivatives import (
    gradient_magnitude,
    hessian_eigenvalues,
    laplacian_of_gaussian,
    structure_tensor_eigenvalues,
)
from vicinal._api.features.edges import canny
from vicinal._api.features.guided import guided
from vicinal._api.features.neighbours import bilateral, majority
from vicinal._api.features.ridges import frangi
from vicinal._api.filters.boxes import box_mean, box_sum
from vicinal._api.filters.derivatives import laplacian, scharr, sobel
from vicinal._api.filters.integrals import integral, rect_sums
from vicinal._api.filters.linear import convolve, correlate, separable
from vicinal._api.filters.morphology import (
    black_tophat,
    closing,
    dilate,
    erode,
    morphological_gradient,
    opening,
    white_tophat,
)
from vicinal._api.filters.ranks import median, percentile, rank
from vicinal._api.filters.rolling_ball import rolling_ball
from vicinal._api.filters.smoothing import difference_of_gaussians, gaussian, unsharp
from vicinal._api.filters.variance import local_std, local_variance, sauvola
from vicinal._api.footprints import ball, diamond, disk, line
from vicinal._api.jit import jit
from vicinal._api.lazy import LazyImage, compute, where
from vicinal._api.objects.components import (
    clear_border,
    hysteresis,
    label,
    remove_small_holes,
    remove_small_objects,
)
from vicinal._api.objects.distances import distance_transform, expand_labels
from vicinal._api.objects.histogram import histogram
from vicinal._api.objects.measure import measure
from vicinal._api.objects.reconstruction import fill_holes, local_maxima, local_minima, reconstruct
from vicinal._api.objects.splitting import split_objects
from vicinal._api.objects.thresholds import (
    threshold_li,
    threshold_otsu,
    threshold_triangle,
    threshold_yen,
)
from vicinal._api.objects.watershed import watershed
from vicinal._api.sources import lazy, open
from vicinal._api.stencils.function import stencil
from vicinal._api.subtraction import subtract
from vicinal._devices import DeviceError
from vicinal._interop.devices import DeviceInfo, devices

__version__ = "0.2.0"

__all__ = [
    "DeviceArray",
    "DeviceError",
    "DeviceInfo",
    "LazyImage",
    "ball",
    "bilateral",
    "black_tophat",
    "box_mean",
    "box_sum",
    "canny",
    "clear_border",
    "closing",
    "compute",
    "convolve",
    "correlate",
    "devices",
    "diamond",
    "difference_of_gaussians",
    "dilate",
    "disk",
    "distance_transform",
    "erode",
    "expand_labels",
    "fill_holes",
    "frangi",
    "gaussian",
    "gradient_magnitude",
    "guided",
    "hessian_eigenvalues",
    "histogram",
    "hysteresis",
    "integral",
    "jit",
    "label",
    "laplacian",
    "laplacian_of_gaussian",
    "lazy",
    "line",
    "local_maxima",
    "local_minima",
    "local_std",
    "local_variance",
    "majority",
    "measure",
    "median",
    "morphological_gradient",
    "open",
    "opening",
    "percentile",
    "rank",
    "reconstruct",
    "rect_sums",
    "remove_small_holes",
    "remove_small_objects",
    "richardson_lucy",
    "rolling_ball",
    "sauvola",
    "scharr",
    "separable",
    "sobel",
    "split_objects",
    "stencil",
    "structure_tensor_eigenvalues",
    "subtract",
    "threshold_li",
    "threshold_otsu",
    "threshold_triangle",
    "threshold_yen",
    "to_device",
    "unsharp",
    "watershed",
    "where",
    "white_tophat",
]
