"""Dask arrays. Dask itself is imported only when one is met."""

from vicinal._interop.cluster.planner import distribute, measured, outline
from vicinal._interop.cluster.saving import Computed, write_chunks
from vicinal._interop.cluster.tasks import chunks_for

__all__ = ["Computed", "chunks_for", "distribute", "measured", "outline", "write_chunks"]
