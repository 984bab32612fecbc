"""The images that ``imgkmeans compile`` runs its jobs on."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw


def draw_samples(folder: Path) -> None:
    """Save photos, graphics, grey images and animations, which each need their own kernels."""
    folder.mkdir()
    photo, graphic = _photo(640, 480), _graphic(640, 480)
    gray, icon = photo.convert("L"), graphic.resize((48, 36), Image.Resampling.NEAREST)
    samples = {
        "photo.png": photo,
        "large.jpg": _photo(3000, 2200),
        "product.png": Image.composite(photo, Image.new("RGB", photo.size, "white"), graphic),
        "cutout.png": Image.merge("RGBA", [*photo.split(), graphic.getchannel("A")]),
        "glow.png": Image.merge("RGBA", [*photo.split(), gray]).resize((1400, 1050)),
        "scan.png": gray.resize((2000, 900)),
        "logo.png": graphic,
        "icon.png": icon,
        "button.png": icon.convert("RGB"),
        "glyph.png": icon.convert("L"),
        "screenshot.png": Image.alpha_composite(
            Image.new("RGBA", graphic.size, "white"), graphic
        ).convert("RGB"),
        "gray.png": gray,
        "portrait.png": gray.resize((128, 128)),
        "deep.png": Image.fromarray(np.asarray(gray) * np.uint16(200)),
    }
    for name, image in samples.items():
        image.save(folder / name, compress_level=1)
    for name, image in ("clip.gif", photo), ("sticker.gif", samples["cutout.png"]):
        first, *others = (image.resize((160, 120)).rotate(angle) for angle in (0, 2, 4))
        first.save(folder / name, save_all=True, append_images=others, duration=100)


def _photo(width: int, height: int) -> Image.Image:
    random = np.random.default_rng(0)
    coarse, fine = (
        Image.fromarray(random.integers(0, 256, (rows, rows, 3), np.uint8)).resize((width, height))
        for rows in (6, 400)
    )
    return Image.blend(coarse, fine, 0.2)


def _graphic(width: int, height: int) -> Image.Image:
    """Flat shapes and text with soft edges, on a clear ground."""
    image = Image.new("RGBA", (4 * width, 4 * height))
    draw = ImageDraw.Draw(image)
    for number, color in enumerate(("crimson", "teal", "orange")):
        draw.circle(((1 + number) * width, 2 * height), 0.55 * width, color)
        draw.text((width, (3 + number / 5) * height), "imgkmeans", color, font_size=height / 5)
    return image.reduce(4)
