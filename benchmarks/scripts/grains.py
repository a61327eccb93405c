"""Takes the background off by reconstruction, and measures grains and the rings around them."""

import sys

import numpy as np
from skimage import exposure, filters, measure, morphology, segmentation

image = exposure.rescale_intensity(np.load(sys.argv[1]), out_range=np.uint8)
smooth = filters.rank.median(image, morphology.disk(3))
domes = smooth - morphology.reconstruction(np.maximum(smooth, 40) - 40, smooth)
mask = morphology.remove_small_holes(domes > filters.threshold_otsu(domes), max_size=100)
labels = measure.label(morphology.remove_small_objects(mask, max_size=30))
rings = segmentation.expand_labels(labels, 5) - labels
table = measure.regionprops_table(rings, filters.sobel(image), ["area", "intensity_mean"])
print(labels.max(), table["area"].sum(), f"{table['intensity_mean'].mean():.8f}")
