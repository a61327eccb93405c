"""Numbers of whole images: extremes, sums, histograms, ranks and thresholds.

Each piece of an image is summarised as a few totals or as a histogram, and those are merged. What
follows from them is worked out on the device too, so that a chain never waits for the host.
"""
