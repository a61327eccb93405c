"""Turns an unevenly lit page into clean ink, and finds its ruled lines.

The page is the scan that scikit-image ships as `skimage.data.page`.
"""

from pathlib import Path

import numpy as np
import sheet
from skimage import data

import vicinal as vc

ANGLES = range(-6, 2)  # degrees by which a rule may slant
load = data.page


def read_page(page):
    paper = vc.gaussian(vc.closing(page, 15), 4, dtype=np.float32)
    flat = (page * (240 / paper)).clip(0, 255).astype(np.uint8)
    ink = flat < vc.sauvola(flat, 25, k=0.15)
    ink &= vc.box_sum(ink, 5, mode="constant") > 2  # a speck has no neighbours
    thick = vc.dilate(vc.black_tophat(flat, (3, 1)) > 5, (2, 1))  # rules are fainter than ink
    rules = np.any([vc.opening(thick, vc.line(45, a), mode="constant") for a in ANGLES], axis=0)
    return flat, ink, rules


if __name__ == "__main__":
    flat, ink, rules = read_page(page := load())
    pictures = {
        "Page (scikit-image)": page,
        "Flattened": flat,
        "Sauvola, without specks": ~ink,
        "Ruled lines": ~rules,
    }
    sheet.save(Path(__file__).with_suffix(".png"), pictures, 2)
