"""Weighted sums in the order in which SciPy adds their terms."""
