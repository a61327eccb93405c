from ._api.choosing import where
from ._api.device_array import DeviceArray, to_device
from ._api.features.deconvolution import richardson_lucy
from ._api.features.derivatives import (
    gradient_magnitude,
    hessian_eigenvalues,
    laplacian_of_gaussian,
    structure_tensor_eigenvalues,
)
from ._api.features.edges import canny
from ._api.features.guided import guided
from ._api.features.neighbours import bilateral, majority
from ._api.features.ridges import frangi
from ._api.filters.boxes import box_mean, box_sum, local_mean
from ._api.filters.derivatives import laplacian, scharr, sobel
from ._api.filters.integrals import integral, rect_sums
from ._api.filters.linear import convolve, correlate, separable
from ._api.filters.morphology import (
    black_tophat,
    closing,
    dilate,
    erode,
    morphological_gradient,
    opening,
    white_tophat,
)
from ._api.filters.ranks import median, percentile, rank
from ._api.filters.rolling_ball import rolling_ball
from ._api.filters.smoothing import difference_of_gaussians, gaussian, unsharp
from ._api.filters.variance import local_std, local_variance, sauvola
from ._api.footprints import ball, diamond, disk, line
from ._api.jit import jit
from ._api.joining import concatenate, stack
from ._api.lazy import LazyImage, compute, save
from ._api.matching.drift import find_shift
from ._api.matching.template import match_template
from ._api.objects.branches import branches
from ._api.objects.components import (
    clear_border,
    hysteresis,
    label,
    remove_small_holes,
    remove_small_objects,
)
from ._api.objects.contours import find_contours
from ._api.objects.distances import distance_transform, expand_labels
from ._api.objects.histogram import histogram
from ._api.objects.label_shapes import boundaries, erode_labels, fill_labels, skeletonize
from ._api.objects.measure import measure
from ._api.objects.outlines import outlines
from ._api.objects.peaks import find_blobs, find_peaks
from ._api.objects.reconstruction import fill_holes, local_maxima, local_minima, reconstruct
from ._api.objects.relabelling import keep_labels, keep_largest, map_labels, relabel
from ._api.objects.relations import contacts, overlaps
from ._api.objects.splitting import split_objects
from ._api.objects.thresholds import (
    threshold_li,
    threshold_multiotsu,
    threshold_otsu,
    threshold_triangle,
    threshold_yen,
)
from ._api.objects.watershed import watershed
from ._api.pictures import overlay
from ._api.resampling.fields import sample, warp
from ._api.resampling.matching import resample_like
from ._api.resampling.moves import affine, rotate, shift
from ._api.resampling.resizing import block_reduce, resize
from ._api.sources import lazy, open
from ._api.stencils.function import stencil
from ._api.subtraction import subtract
from ._api.tone.background import subtract_background, threshold_local
from ._api.tone.colour import convert_color, unmix
from ._api.tone.contrast import clahe, equalize, lookup, match_histogram, rescale_intensity
from ._devices import DeviceError
from ._interop.devices import DeviceInfo, devices

__version__: str
from ._patching.patch import patch

__all__ = [
    "DeviceArray",
    "DeviceError",
    "DeviceInfo",
    "LazyImage",
    "affine",
    "ball",
    "bilateral",
    "black_tophat",
    "block_reduce",
    "boundaries",
    "box_mean",
    "box_sum",
    "branches",
    "canny",
    "clahe",
    "clear_border",
    "closing",
    "compute",
    "concatenate",
    "contacts",
    "convert_color",
    "convolve",
    "correlate",
    "devices",
    "diamond",
    "difference_of_gaussians",
    "dilate",
    "disk",
    "distance_transform",
    "equalize",
    "erode",
    "erode_labels",
    "expand_labels",
    "fill_holes",
    "fill_labels",
    "find_blobs",
    "find_contours",
    "find_peaks",
    "find_shift",
    "frangi",
    "gaussian",
    "gradient_magnitude",
    "guided",
    "hessian_eigenvalues",
    "histogram",
    "hysteresis",
    "integral",
    "jit",
    "keep_labels",
    "keep_largest",
    "label",
    "laplacian",
    "laplacian_of_gaussian",
    "lazy",
    "line",
    "local_maxima",
    "local_mean",
    "local_minima",
    "local_std",
    "local_variance",
    "lookup",
    "majority",
    "map_labels",
    "match_histogram",
    "match_template",
    "measure",
    "median",
    "morphological_gradient",
    "open",
    "opening",
    "outlines",
    "overlaps",
    "overlay",
    "patch",
    "percentile",
    "rank",
    "reconstruct",
    "rect_sums",
    "relabel",
    "remove_small_holes",
    "remove_small_objects",
    "resample_like",
    "rescale_intensity",
    "resize",
    "richardson_lucy",
    "rolling_ball",
    "rotate",
    "sample",
    "sauvola",
    "save",
    "scharr",
    "separable",
    "shift",
    "skeletonize",
    "sobel",
    "split_objects",
    "stack",
    "stencil",
    "structure_tensor_eigenvalues",
    "subtract",
    "subtract_background",
    "threshold_li",
    "threshold_local",
    "threshold_multiotsu",
    "threshold_otsu",
    "threshold_triangle",
    "threshold_yen",
    "to_device",
    "unmix",
    "unsharp",
    "warp",
    "watershed",
    "where",
    "white_tophat",
]
