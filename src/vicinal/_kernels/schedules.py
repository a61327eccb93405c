"""What the CPU's schedules and the GPU's both offer. Windows have layers, rows and columns."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from vicinal._compiler.ir import Type
from vicinal._devices import Limits
from vicinal._kernels.cpu import correlate as cpu_correlate
from vicinal._kernels.cpu import fold as cpu_fold
from vicinal._kernels.cpu import integral as cpu_integral
from vicinal._kernels.cpu import packing as cpu_packing
from vicinal._kernels.cpu import rank as cpu_rank
from vicinal._kernels.cpu import terms as cpu_terms
from vicinal._kernels.cpu.ring import fits_ring
from vicinal._kernels.gpu import correlate as gpu_correlate
from vicinal._kernels.gpu import fold as gpu_fold
from vicinal._kernels.gpu import integral as gpu_integral
from vicinal._kernels.gpu import packing as gpu_packing
from vicinal._kernels.gpu import rank as gpu_rank
from vicinal._kernels.gpu import terms as gpu_terms
from vicinal._kernels.job import Job, Launch, Scan
from vicinal._kernels.packing import Packing
from vicinal._kernels.pointwise import BYTEWISE, Operation
from vicinal._kernels.ranks import Selection
from vicinal._kernels.recipes import Footprint
from vicinal._kernels.taps import Weights
from vicinal._kernels.terms import Terms

MOST_SCANNED_CHANNELS = 4  # an integral keeps a running sum for each in registers

_LEAST_PACKED_WORK = 1 << 22  # table entries; with fewer, two more launches cost more

# Whether one pass can do the rows and the columns of a window, on an image of a given height,
# number of channels and type.
AtOnce: TypeAlias = Callable[[tuple[int, ...], int, int, Type, Limits], bool]


class Together(NamedTuple):
    """Several sets of weights with the same window, in one pass."""

    suits: Callable[[Weights | None, Weights, int, Limits], bool]  # given the number of channels
    correlate: Callable[[Job, Sequence[tuple[Weights | None, Weights]], Limits], list[Launch]]


class Schedules(NamedTuple):
    # The first weights, if any, go along each row beforehand. They are given as a column.
    correlate: Callable[[Job, Weights | None, Weights, Limits], list[Launch]]
    separates_at_once: AtOnce
    add_terms: Callable[[Job, Terms, Limits], list[Launch]]
    fold: Callable[[Job, Operation, Footprint, Type, Type, Limits], list[Launch]]
    folds_at_once: Callable[[Operation, tuple[int, ...], int, int, Type, Limits], bool]
    integral: Callable[[Job, Type, Scan, Limits], list[Launch]]
    rank: Callable[[Job, Footprint, Selection, Limits], list[Launch]]
    word: Type  # that masks are packed into
    least_packed_cost: int  # of a footprint
    pack: Callable[[Packing, Job, Limits], Launch]
    unpack: Callable[[Packing, Job, Limits], Launch]
    together: Together | None = None  # a CPU's second pass finds the pixels in its cache anyway

    def fold_mask(
        self, job: Job, operation: Operation, footprint: Footprint, type: Type, limits: Limits
    ) -> list[Launch]:
        """Of bytes that stand for bools, which are packed unless the window or image is small."""
        packing = Packing.choose(job, self.word)
        pixels = job.planes * job.height * job.width
        is_small = pixels < max(
            2 * math.prod(packing.input_shape), _LEAST_PACKED_WORK // footprint.cost
        )
        if is_small or footprint.cost < self.least_packed_cost:
            return self.fold(job, BYTEWISE[operation], footprint, type, type, limits)
        first, packed, last = packing.jobs()
        (fold,) = self.fold(packed, operation, footprint, self.word, self.word, limits)
        return [
            self.pack(packing, first, limits),
            fold._replace(spent=packed.source.slot),
            self.unpack(packing, last, limits)._replace(spent=packed.target.slot),
        ]


_CPU = Schedules(
    cpu_correlate.correlate,
    fits_ring,
    cpu_terms.add_terms,
    cpu_fold.fold,
    cpu_fold.folds_at_once,
    cpu_integral.integral,
    cpu_rank.rank,
    cpu_packing.WORD,
    cpu_packing.LEAST_COST,
    cpu_packing.pack,
    cpu_packing.unpack,
)
_GPU = Schedules(
    gpu_correlate.correlate,
    gpu_correlate.separates_at_once,
    gpu_terms.add_terms,
    gpu_fold.fold,
    gpu_fold.folds_at_once,
    gpu_integral.integral,
    gpu_rank.rank,
    gpu_packing.WORD,
    gpu_packing.LEAST_COST,
    gpu_packing.pack,
    gpu_packing.unpack,
    Together(gpu_correlate.shares_pass, gpu_correlate.correlate_together),
)


def schedules_for(limits: Limits) -> Schedules:
    return _GPU if limits.group_threads else _CPU
