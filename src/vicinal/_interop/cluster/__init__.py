"""Dask arrays. Dask itself is imported only when one is met."""
