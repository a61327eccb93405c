"""Sums, minima and maxima over a window."""
