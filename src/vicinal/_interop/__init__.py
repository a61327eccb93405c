"""Kinds of array: NumPy's, our own, those of PyTorch, CuPy and JAX, and Dask's."""
