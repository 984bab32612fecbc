"""Draw the README's picture: python examples/overview.py"""

from pathlib import Path

import numpy as np
from PIL import Image

import imgkmeans as ik

ROOT = Path(__file__).parents[1]

with Image.open(ROOT / "examples/images/coffee.png") as original:
    photo = np.asarray(original.reduce(2))
panels = [
    photo,
    ik.quantize(photo, 16).to_array(),
    ik.regions(photo).overlay(),
    ik.foreground(photo).cutout("white"),
]
gap = np.full((len(photo), 6, 3), 255, np.uint8)
row = np.hstack([part for panel in panels for part in (gap, panel)][1:])
Image.fromarray(row).save(ROOT / "docs/images/overview.png", optimize=True)
