"""TIFF, through tifffile."""

from vicinal._files.tiff.reading import read
from vicinal._files.tiff.writing import Writer

__all__ = ["Writer", "read"]
