"""Medians and other ranks in a window."""
