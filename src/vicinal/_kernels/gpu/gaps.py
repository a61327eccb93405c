"""Finds whether a GPU's tile has missing pixels. If not, the sum of the valid weights is known."""

from __future__ import annotations

from vicinal._compiler.ir import BOOL, U32, Type
from vicinal._compiler.language import Value, Variable, barrier, constant, local, thread_id, when
from vicinal._kernels.access import JobSource, Stored
from vicinal._kernels.job import Fusion


class GapWatch:
    """Looks at the validity of each pixel that a work-group stages. A gap has any but 1."""

    def __init__(self, validity: Fusion, plane: Value, cell: Type) -> None:
        self._validity = JobSource(validity, plane, cell)
        self._own = Variable("has_gap", constant(False, BOOL))
        self._shared = local("gaps", U32, 1)
        with when(thread_id().equals(0)):
            self._shared[0] = constant(0, U32)

    def note(self, stored: Stored, outside: Value | None) -> None:
        self._own.value |= self._validity.finish(stored, outside).differs(1)

    def has_gap(self) -> Value:
        """Whether any thread has noted one. The group must have passed a barrier meanwhile."""
        with when(self._own.value):
            self._shared.atomic("max", 1)
        barrier()
        return self._shared[0].differs(0)
