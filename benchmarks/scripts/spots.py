"""Finds bright spots on an uneven background, and goes through them one by one."""

import sys

import numpy as np
from skimage import feature, filters, measure, morphology

image = filters.median(np.load(sys.argv[1]), morphology.disk(2))
flat = morphology.white_tophat(image, morphology.disk(12))
print(len(feature.peak_local_max(filters.gaussian(flat, 2), min_distance=8, threshold_rel=0.2)))
labels = measure.label(flat > filters.threshold_yen(flat))
spots = [each for each in measure.regionprops(labels, image) if each.area > 20]
print(len(spots), f"{sum(4 * np.pi * each.area / each.perimeter**2 for each in spots):.4f}")
print(f"{np.mean([each.intensity_max for each in spots]):.4f}")
