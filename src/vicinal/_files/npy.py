"""NumPy's own format. Pickled objects are refused."""

from __future__ import annotations

from pathlib import Path
from typing import BinaryIO

import numpy as np

from vicinal._files.picture import Picture


def read(path: Path) -> Picture:
    return Picture.unnamed(np.lib.format.open_memmap(path, mode="r"))


def write(file: BinaryIO, picture: Picture) -> None:
    np.save(file, picture.pixels, allow_pickle=False)
