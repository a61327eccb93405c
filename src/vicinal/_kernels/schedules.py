"""What the CPU's schedules and the GPU's both offer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from vicinal._compiler.ir import Type
from vicinal._devices import Limits
from vicinal._kernels.cpu import correlate as cpu_correlate
from vicinal._kernels.cpu import fold as cpu_fold
from vicinal._kernels.cpu import integral as cpu_integral
from vicinal._kernels.gpu import correlate as gpu_correlate
from vicinal._kernels.gpu import fold as gpu_fold
from vicinal._kernels.gpu import integral as gpu_integral
from vicinal._kernels.job import Job, Launch, Scan
from vicinal._kernels.pointwise import Operation
from vicinal._kernels.recipes import Footprint

MOST_SCANNED_CHANNELS = 4  # an integral keeps a running sum for each in registers


class Schedules(NamedTuple):
    correlate: Callable[[Job, NDArray[Any], Limits], list[Launch]]
    fold: Callable[[Job, Operation, Footprint, Type, Type, Limits], list[Launch]]
    folds_at_once: Callable[[Footprint, int, int, Type, Limits], bool]
    integral: Callable[[Job, Type, Scan, Limits], list[Launch]]


_CPU = Schedules(
    cpu_correlate.correlate, cpu_fold.fold, cpu_fold.folds_at_once, cpu_integral.integral
)
_GPU = Schedules(
    gpu_correlate.correlate, gpu_fold.fold, gpu_fold.folds_at_once, gpu_integral.integral
)


def schedules_for(limits: Limits) -> Schedules:
    return _GPU if limits.group_threads else _CPU
