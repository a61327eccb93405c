"""The median and the other percentiles of each object's intensities, as NumPy takes them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal._api.objects.measurements.regions import Regions
from vicinal._api.objects.tables import Column
from vicinal._compiler.ir import F64, I64
from vicinal._kernels.measurement.painting import keys_of
from vicinal._kernels.measurement.quantiles import LabelIndex, RangeHistograms, keys_of_ranks


def percentile(regions: Regions, q: float) -> Column:
    totals, call = regions.totals, regions.call
    if not len(regions):
        return np.empty(0)
    counts, pixels = totals.field("count"), totals.layout.intensities
    assert pixels
    batch = np.unravel_index(totals.images, (*call.batch, 1))[:-1]
    starts, stops = (
        np.array([*(e + end for e in batch), *box])
        for end, box in enumerate(np.split(np.array(totals.bbox), 2))
    )
    labels = LabelIndex(
        totals.label_type, call.ndim, keys_of(totals.label.astype(totals.label_type)), starts, stops
    )

    def count(ranges: NDArray[np.uint64], bins: int) -> Any:
        return call.table(
            RangeHistograms(call.shape, labels, pixels, ranges, bins), *regions.images
        )[0]

    place = np.maximum(counts - 1, 0) * (q / 100)
    ranks, (least, most) = (
        np.column_stack([np.floor(place), np.ceil(place)]).astype(I64),
        totals.key_ends,
    )
    keys = keys_of_ranks(
        count, (least, least + (most - least) * (counts > 0)), ranks, int(counts.sum())
    )
    (low, high), share = (totals.of_keys(each).astype(F64) for each in keys.T), place % 1
    between = np.where(share < 0.5, low + (high - low) * share, high - (high - low) * (1 - share))
    return np.where(
        np.isfinite(high - low),
        between,
        np.where(low == high, low, low * (1 - share) + high * share),
    )
