"""The functions that a patch stands before, by their public modules."""

SCIPY = "scipy.ndimage"

COVERED = {
    module: frozenset(names.split())
    for module, names in {
        SCIPY: """
            affine_transform binary_closing binary_dilation binary_erosion binary_fill_holes
            binary_hit_or_miss binary_opening binary_propagation black_tophat center_of_mass
            convolve convolve1d correlate correlate1d distance_transform_bf distance_transform_cdt
            distance_transform_edt extrema find_objects gaussian_filter gaussian_filter1d
            gaussian_gradient_magnitude gaussian_laplace grey_closing grey_dilation grey_erosion
            grey_opening histogram label laplace map_coordinates maximum maximum_filter
            maximum_filter1d maximum_position mean median median_filter minimum minimum_filter
            minimum_filter1d minimum_position morphological_gradient morphological_laplace
            percentile_filter prewitt rank_filter rotate shift sobel spline_filter spline_filter1d
            standard_deviation sum sum_labels uniform_filter uniform_filter1d variance white_tophat
            zoom
        """,
        "skimage.color": "hsv2rgb rgb2gray rgb2hsv rgb2lab rgb2ycbcr separate_stains ycbcr2rgb",
        "skimage.exposure": "equalize_hist histogram match_histograms rescale_intensity",
        "skimage.feature": "canny match_template peak_local_max",
        "skimage.filters": """
            apply_hysteresis_threshold gaussian prewitt scharr sobel threshold_li threshold_niblack
            threshold_sauvola
        """,
        "skimage.filters.rank": "majority maximum mean median minimum",
        "skimage.measure": "block_reduce label regionprops regionprops_table",
        "skimage.morphology": """
            local_maxima reconstruction remove_small_holes remove_small_objects skeletonize
        """,
        "skimage.restoration": "rolling_ball",
        "skimage.segmentation": """
            clear_border expand_labels find_boundaries relabel_sequential watershed
        """,
        "skimage.transform": "integral_image warp",
    }.items()
}

# Their results may differ by more than rounding, as where pixels tie.
INEXACT = frozenset(["canny", "match_template", "skeletonize", "threshold_li", "watershed"])


def public_module(name: str) -> str | None:
    """Return the covered module whose functions a module may define."""
    if name == "skimage._shared.filters":
        return "skimage.filters"
    within = (each for each in COVERED if each != SCIPY and name.startswith(f"{each}."))
    return name if name == SCIPY else max(within, key=len, default=None)
