"""TIFF, through tifffile."""

from vicinal._io.tiff.reading import read
from vicinal._io.tiff.writing import TiffWriter

__all__ = ["TiffWriter", "read"]
