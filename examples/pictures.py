"""Draw the pictures of the README and the manual: python examples/pictures.py

It needs the semantic extra, and resvg-py.
"""

from io import BytesIO
from pathlib import Path

import numpy as np
import resvg_py
from PIL import Image, ImageDraw, ImageOps
from scenes import micrograph, page, product_photo
from skimage import data

import imgkmeans as ik

IMAGES = Path(__file__).parent / "images"
OUTPUT = Path(__file__).parents[1] / "docs" / "images"
GAP = 4
CLASS_COLORS = (150, 60, 10), (235, 150, 50), (190, 220, 245)


def on_checks(cutout):
    """A cut-out over the checks that stand for transparency."""
    squares = (np.indices(cutout.shape[:2]) // (len(cutout) // 16)).sum(0) % 2
    checks = Image.fromarray(np.uint8([[110, 150, 150], [135, 175, 175]])[squares])
    return np.array(Image.alpha_composite(checks.convert("RGBA"), Image.fromarray(cutout)))


def cut(image, **options):
    return image, on_checks(ik.foreground(image, **options).cutout())


def cut_both_ways(image):
    return *cut(image), cut(image, features="semantic")[1]


def smaller(path):
    """The picture and the caption of a file, before and after."""
    result = ik.quantize(path, quality=80)
    before, after = path.stat().st_size / 1000, len(result.to_bytes()) / 1000
    return (ik.read_image(path), result.to_array()), (f"{before:.0f} kB", f"{after:.0f} kB")


def shared_classes(image):
    """An image's quarters as four files, and the classes that they share."""
    files = [quarter for half in np.vsplit(image, 2) for quarter in np.hsplit(half, 2)]
    model, legend = ik.fit_segmenter(files, 3), np.uint8([[0] * 3, *CLASS_COLORS])
    labels = [legend[ik.segment(file, model=model).labels] for file in files]

    def grid(pictures):
        framed = [np.array(ImageOps.expand(Image.fromarray(p), GAP, "white")) for p in pictures]
        return np.vstack([np.hstack(framed[:2]), np.hstack(framed[2:])])[GAP:-GAP, GAP:-GAP]

    return grid(files), grid(labels)


def ink(image):
    return image, ~ik.foreground(image, scene="document").mask


def cells(image):
    shown = (image * (255 / image.max())).astype(np.uint8)
    return shown, ik.foreground(image, scene="cells").objects.overlay()


def save_sheet(name, columns, captions=(), height=165):
    """Lay out columns of pictures, inputs on top, with any columns of captions."""
    widths = [height * column[0].shape[1] // len(column[0]) for column in columns]
    lefts = np.cumsum([0, *widths]) + GAP * np.arange(len(widths) + 1)
    sheet = Image.new("RGB", (lefts[-1] - GAP, len(columns[0]) * (height + GAP) - GAP), "white")
    for column, left, width in zip(columns, lefts, widths, strict=False):
        for row, pixels in enumerate(column):
            picture = Image.fromarray(pixels).convert("RGB").resize((width, height))
            sheet.paste(picture, (left, (height + GAP) * row))
    pen = ImageDraw.Draw(sheet)
    for column, left in zip(captions, lefts, strict=False):
        for row, caption in enumerate(column):
            corner = left + 6, (height + GAP) * row + height - 22
            box = np.add(pen.textbbox(corner, caption, font_size=15), [-6, -5, 6, 5])
            pen.rectangle(box.tolist(), "white")
            pen.text(corner, caption, "black", font_size=15)
    sheet.save(OUTPUT / f"{name}.jpg", quality=82, optimize=True)


def overview():
    file, sizes = smaller(IMAGES / "chelsea.png")
    columns = [
        file,
        cut(ik.read_image(IMAGES / "coffee.png"), features="semantic"),
        shared_classes(ik.read_image(IMAGES / "ihc.png")),
    ]
    captions = [sizes, ("a photo", "its subject"), ("a folder", "the same classes in each")]
    save_sheet("overview", columns, captions, height=210)


def poster():
    photo = ik.read_image(IMAGES / "coffee.png")
    both = [ik.quantize(image, 12).to_array() for image in (photo, ik.features.flatten(photo))]
    ik.quantize(np.hstack(both)).save(OUTPUT / "flatten.png")


def tracing():
    """A small logo as PNG and as JPEG, enlarged above its traced curves."""
    logo = Image.new("RGB", (1200, 560), "white")
    pen = ImageDraw.Draw(logo)
    pen.ellipse((40, 80, 440, 480), "#14213d")
    pen.polygon([(150, 380), (240, 150), (330, 380)], "#fca311")
    pen.text((480, 150), "Peak", "#14213d", font_size=290)
    columns = []
    for format in "png", "jpeg":
        logo.reduce(8).save(file := BytesIO(), format, quality=85)
        curves = resvg_py.svg_to_bytes(ik.quantize(file).to_bytes("svg").decode(), width=600)
        pixels = ik.read_image(file).repeat(4, 0).repeat(4, 1)
        columns.append((pixels, ik.read_image(BytesIO(bytes(curves)))))
    save_sheet("tracing", columns, [("PNG", "SVG"), ("JPEG", "SVG")], height=210)


def canvas():
    kinds = ("mug", "red", "paper"), ("glasses", "red", "spotlit"), ("several", "black", "blue")
    photos = [product_photo(*kind)[0] for kind in kinds]
    options = {"size": (400, 300), "crop": 30, "shadow": True}
    save_sheet(
        "canvas", [(each, ik.foreground(each).cutout("white", **options)) for each in photos]
    )


def masks():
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
    save_sheet("masks-products", [cut(product_photo(*kind)[0]) for kind in products])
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
    save_sheet("masks-photos", [cut(coffee), boxed, hinted])
    save_sheet(
        "masks-flat",
        [
            ink(page(scale=2)[0]),
            ink(page(scale=2, headline=True)[0]),
            cells(micrograph()[0]),
            cells(coins),
        ],
    )
    pale = product_photo("several", "white", "paper")[0]
    save_sheet("masks-failures", list(map(cut_both_ways, (cat, rocket, astronaut, pale))))


if __name__ == "__main__":
    overview()
    poster()
    tracing()
    canvas()
    masks()
