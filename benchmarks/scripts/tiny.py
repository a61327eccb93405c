"""Makes thousands of calls on tiny images, which no patch can speed up."""

import numpy as np
from skimage import filters, measure

count = 0
for tile in np.random.default_rng(0).random((5000, 24, 24)):
    smooth = filters.gaussian(tile, 1)
    count += len(measure.regionprops(measure.label(smooth > filters.threshold_otsu(smooth))))
print(count)
