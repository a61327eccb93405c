"""Correlation by fast Fourier transforms of overlapping blocks, which is called overlap-save.

Two real blocks of one image are the real and the imaginary part of one transform. That runs forward
by decimation in frequency, and back by decimation in time, so no pass has to sort the frequencies.
"""
