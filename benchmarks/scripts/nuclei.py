"""Counts and measures nuclei, with scikit-image alone."""

import sys

import numpy as np
from scipy import ndimage
from skimage import filters, measure, morphology, segmentation

image = np.load(sys.argv[1])
smooth = filters.gaussian(image, sigma=2)
mask = ndimage.binary_fill_holes(smooth > filters.threshold_otsu(smooth))
mask = morphology.remove_small_objects(morphology.opening(mask, morphology.disk(2)), max_size=50)
labels = measure.label(segmentation.clear_border(mask))
names = "area", "centroid", "eccentricity", "solidity", "perimeter", "intensity_mean"
for name, column in measure.regionprops_table(labels, image, names).items():
    print(name, len(column), f"{column.mean():.6f}")
