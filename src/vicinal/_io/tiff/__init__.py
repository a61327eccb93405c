"""TIFF, through tifffile."""

from vicinal._io.tiff.reading import read, read_set
from vicinal._io.tiff.writing import TiffWriter

__all__ = ["TiffWriter", "read", "read_set"]
