"""Exact distance transforms, one axis after another (Saito and Toriwaki 1994).

A pixel's *cost* is its distance to the nearest target, squared if it is Euclidean, as a whole
number. The first axis finds the nearest target in each column. Every later one takes, for each
pixel, the least over its line of an earlier cost plus that of the step along the line. Of equal
choices it takes the first. All of this is integer arithmetic, so any method gives the same bits.
"""
