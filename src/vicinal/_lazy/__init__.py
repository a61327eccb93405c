"""Lazy images: chains of steps that run fused, a block at a time, or on a Dask cluster."""
