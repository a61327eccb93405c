"""Resampling: each output is interpolated from the input around some position.

A *resize* goes one axis at a time, by a table of taps. A *warp* works out each pixel's position.
Pixel i has its centre at i, and covers i ± ½.
"""
