"""Weighted sums over a window, and non-flat morphology, which has the same loops."""
