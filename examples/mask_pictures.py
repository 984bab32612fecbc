"""Draw the pictures of docs/masks.md: each input above what `foreground` makes of it."""

from pathlib import Path

import numpy as np
from PIL import Image
from scenes import micrograph, page, product_photo
from skimage import data

import imgkmeans as ik

IMAGES = Path(__file__).parent / "images"
OUTPUT = Path(__file__).parents[1] / "docs" / "images"
HEIGHT, GAP = 165, 4


def on_checks(cutout):
    """A cut-out over the checks that stand for transparency."""
    squares = (np.indices(cutout.shape[:2]) // (len(cutout) // 16)).sum(0) % 2
    checks = Image.fromarray(np.uint8([[110, 150, 150], [135, 175, 175]])[squares])
    return np.array(Image.alpha_composite(checks.convert("RGBA"), Image.fromarray(cutout)))


def cut(image, **options):
    return image, on_checks(ik.foreground(image, **options).cutout())


def ink(image):
    return image, ~ik.foreground(image, scene="document").mask


def cells(image):
    shown = (image * (255 / image.max())).astype(np.uint8)
    return shown, ik.foreground(image, scene="cells").objects.overlay()


def save_sheet(name, columns):
    widths = [HEIGHT * before.shape[1] // len(before) for before, _ in columns]
    sheet = Image.new("RGB", (sum(widths) + GAP * (len(widths) - 1), 2 * HEIGHT + GAP), "white")
    for column, (pair, width) in enumerate(zip(columns, widths, strict=True)):
        for row, pixels in enumerate(pair):
            corner = sum(widths[:column]) + GAP * column, (HEIGHT + GAP) * row
            sheet.paste(Image.fromarray(pixels).convert("RGB").resize((width, HEIGHT)), corner)
    sheet.save(OUTPUT / f"masks-{name}.jpg", quality=80, optimize=True)


def main():
    coffee, rocket, cat, coins = (
        ik.read_image(IMAGES / name)
        for name in ("coffee.png", "rocket.jpg", "chelsea.png", "coins.png")
    )
    products = [
        ("mug", "red", "paper"),
        ("bottle", "white", "white"),
        ("several", "black", "blue"),
        ("glasses", "red", "spotlit"),
    ]
    save_sheet("products", [cut(product_photo(*kind)[0]) for kind in products])
    astronaut, hints = data.astronaut(), np.zeros((512, 512), np.uint8)
    for stroke in (
        np.s_[35:45, 190:260],
        np.s_[235:245, 150:290],
        np.s_[215:290, 200:215],
        np.s_[280:300, 300:340],
        np.s_[350:500, 390:400],
    ):
        hints[stroke] = 1
    hints[100:270, 425:432] = 2
    boxed, hinted = cut(rocket, box=(302, 122, 342, 410)), cut(astronaut, hints=hints)
    save_sheet("photos", [cut(coffee), boxed, hinted])
    save_sheet(
        "flat",
        [
            ink(page(scale=2)[0]),
            ink(page(scale=2, headline=True)[0]),
            cells(micrograph()[0]),
            cells(coins),
        ],
    )
    pale = product_photo("several", "white", "paper")[0]
    save_sheet("failures", [cut(cat), cut(rocket), cut(astronaut), cut(pale)])


if __name__ == "__main__":
    main()
