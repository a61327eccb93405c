"""Lays the examples' pictures out side by side, with captions."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_GAP, _CAPTION = 12, 36


def _shown(pixels):
    """Bytes as they are; anything else from black to its largest value, with NaN in magenta."""
    if pixels.dtype != np.uint8:
        holes = np.isnan(pixels)
        pixels = np.where(holes, 0, pixels).astype(float)
        pixels = (pixels * (255 / (pixels.max() or 1))).clip(0, 255).astype(np.uint8)
        if holes.any():
            pixels[holes[..., 0]] = 255, 0, 255
    return Image.fromarray(pixels).convert("RGB")


def save(path, pictures, columns=3):
    """`pictures` maps captions to images of one size."""
    height, width = next(iter(pictures.values())).shape[:2]
    rows = -(-len(pictures) // columns)
    size = columns * (width + _GAP) + _GAP, rows * (height + _CAPTION) + _GAP
    sheet = Image.new("RGB", size, "#e8e8e8")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for index, (caption, pixels) in enumerate(pictures.items()):
        x = _GAP + index % columns * (width + _GAP)
        y = _GAP + index // columns * (height + _CAPTION)
        sheet.paste(_shown(pixels), (x, y))
        draw.text((x, y + height + 6), caption, "black", font)
    sheet.save(path, optimize=True)
