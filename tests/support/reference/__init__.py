"""The filters by brute force, straight from their definitions. Nothing here comes from Vicinal.

Integer work is done in Python's integers and fractions. Other work is done in long doubles, and
gives the interval in which the promised error bound puts each result.
"""

from reference import missing
from reference.arithmetic import Interval, convert, is_float, limits
from reference.linear import (
    convolve,
    correlate,
    difference_of_gaussians,
    gaussian,
    laplacian,
    scharr,
    separable,
    sobel,
    unsharp,
)
from reference.order import (
    black_tophat,
    closing,
    dilate,
    erode,
    median,
    morphological_gradient,
    opening,
    percentile,
    rank,
    rolling_ball,
    white_tophat,
)
from reference.sums import (
    box_mean,
    box_sum,
    integral,
    local_mean,
    local_std,
    local_variance,
    sauvola,
)
