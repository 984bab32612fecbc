"""The pictures of the manual's topic pages."""

import numpy as np
from PIL import Image, ImageDraw
from scenes import cultured_cells, page, product_photo
from skimage import data

import imgkmeans as ik
from drawing.sheets import columns, framed, kilobytes, rendered, sheet, swatches

CLASS_COLORS = np.uint8([(0, 0, 0), (0, 114, 178), (240, 200, 60), (0, 158, 115), (204, 121, 167)])


def quantizing():
    results = {
        "quality=80": ik.quantize("chelsea.png", quality=80),
        "16 colours": ik.quantize("chelsea.png", 16),
    }
    detail = np.s_[20:290, 90:378]
    original = ik.read_image("chelsea.png")[detail], f"the original, {kilobytes('chelsea.png')}"
    reduced = [
        (result.to_array()[detail], f"{name}, {kilobytes(result.to_bytes())}")
        for name, result in results.items()
    ]
    return sheet([original, *reduced])


def dithering():
    """The panels are as wide as their places, so that no dot is resampled."""
    methods = {"not dithered": False, "adaptive": True, "atkinson": "atkinson", "bayer": "bayer"}

    def row(**options):
        return [
            (ik.quantize("coffee.png", size=(214, 190), dither=method, **options).to_array(), name)
            for name, method in methods.items()
        ]

    return sheet(row(colors=6), row(palette="black white"))


def palettes():
    def column(photo):
        strips = [
            swatches(ik.extract_palette(photo, 6, style=style).colors, 600, 70)
            for style in ("dominant", "vivid")
        ]
        shown = Image.fromarray(photo).resize((600, 600 * len(photo) // photo.shape[1]))
        return [(shown.crop((0, 0, 600, 400)), ""), (strips[0], "dominant"), (strips[1], "vivid")]

    photos = ik.read_image("coffee.png"), ik.read_image("rocket.jpg"), data.astronaut()[:342]
    return columns(*map(column, photos))


def segmenting():
    result = ik.segment("coffee.png", 5)
    result.save("labels.png")
    return sheet(
        [
            ("labels.png", "the label map"),
            (result.overlay(), "overlay()"),
            (result.to_array(), "to_array()"),
        ]
    )


def strokes():
    photo, hints = ik.read_image("coffee.png"), np.zeros((400, 600), int)
    hints[140:146, 240:340] = 1  # the coffee
    hints[280:286, 110:220] = hints[325:331, 230:400] = hints[200:206, 400:470] = 2  # the saucer
    hints[20:26, 20:130] = hints[150:156, 500:590] = hints[380:386, 20:180] = 3  # the table
    hints[55:61, 200:380] = 4  # the cup

    def tinted(**options):
        labels = ik.segment(photo, hints=hints, **options).labels
        return np.uint8(0.35 * photo + 0.65 * CLASS_COLORS[labels])

    return sheet(
        [
            (np.where(hints[..., None] > 0, CLASS_COLORS[hints], photo), "eight strokes"),
            (tinted(), "by colour and texture"),
            (tinted(features="semantic"), "with semantic features"),
        ]
    )


def superpixels():
    photo = data.astronaut()[:320, :436]
    return sheet(
        [
            (ik.superpixels(photo, 150).overlay(), "150 superpixels"),
            (ik.regions(photo).overlay(), "regions"),
        ]
    )


def outlines():
    result = ik.segment("coffee.png", 8, min_size=200)
    result.save("poster.svg", tolerance=1)
    drawn = Image.new("RGB", (1200, 800), "white")
    for polygon in result.polygons(tolerance=1):
        for ring in polygon.shell, *polygon.holes:
            points = (2 * ring).ravel().tolist()
            ImageDraw.Draw(drawn).line(points + points[:2], "#14213d", 3)
    return sheet([(drawn, "polygons"), (rendered("poster.svg", 1200), "SVG")])


def clustering():
    """Clusters of unequal size and shape, which only a mixture of Gaussians tells apart."""
    random = np.random.default_rng(0)
    shapes = [
        ((300, 110), (105, 16), 900),
        ((170, 290), (55, 45), 900),
        ((440, 270), (16, 16), 200),
    ]
    points = np.vstack([random.normal(mean, spread, (n, 2)) for mean, spread, n in shapes])

    def panel(found):
        drawn = Image.new("RGB", (600, 450), "#f1f3f6")
        pen = ImageDraw.Draw(drawn)
        ranks = found.centers[:, 0].argsort().argsort()
        for point, label in zip(points, found.labels, strict=True):
            pen.circle(tuple(point), 4, tuple(CLASS_COLORS[1 + ranks[label]]))
        for center in found.centers:
            pen.circle(tuple(center), 13, "black", "white", 4)
        return drawn

    return sheet(
        [
            (panel(ik.kmeans(points, 3)), "k-means"),
            (panel(ik.kmeans(points, 3, algorithm="gmm")), 'algorithm="gmm"'),
        ]
    )


def folders():
    halves = np.vsplit(ik.read_image("ihc.png"), 2)
    images = [quarter for half in halves for quarter in np.hsplit(half, 2)]
    model = ik.fit_segmenter(images, 2)
    results = [ik.segment(image, model=model) for image in images]
    return sheet(
        [(image, "") for image in images],
        [
            (CLASS_COLORS[result.labels], f"{result.table()['fraction'][0]:.0%} stained")
            for result in results
        ],
    )


def cells():
    def column(name, image, **options):
        found = ik.foreground(image, scene="cells", **options)
        return [(image, name), (found.overlay(), f"{found.objects.count} found")]

    nuclei = cultured_cells(2)[0]
    return columns(
        column("fluorescence", np.uint8(nuclei * (255 / nuclei.max()))),
        column("stained tissue", ik.read_image("ihc.png")[240:420, 272:]),
        column("coins", "coins.png"),
    )


def pages():
    scan = page(scale=2, headline=True)[0]
    ink = ik.foreground(scan, scene="document").mask
    return sheet([(scan, "stains, shadow and show-through"), (framed(~ink), "the ink")])


def flatten():
    photo = ik.read_image("coffee.png")
    images = {"12 colours": photo, "flattened, then 12 colours": ik.features.flatten(photo)}
    return sheet([(ik.quantize(image, 12).to_array(), name) for name, image in images.items()])


def cut(image, caption="", **options):
    """A column of a photo above its cut-out."""
    return [(image, ""), (ik.foreground(image, **options).cutout(), caption)]


def products():
    kinds = [
        ("mug", "red", "paper"),
        ("bottle", "white", "white"),
        ("several", "black", "blue"),
        ("glasses", "red", "spotlit"),
    ]
    return columns(*(cut(product_photo(*kind)[0]) for kind in kinds))


def photos():
    hints = np.zeros((512, 512), np.uint8)
    for stroke in (
        np.s_[35:45, 190:260],
        np.s_[235:245, 150:290],
        np.s_[215:290, 200:215],
        np.s_[280:300, 300:340],
        np.s_[350:500, 390:400],
    ):
        hints[stroke] = 1
    hints[100:270, 425:432] = 2
    return columns(
        cut("coffee.png", "with no help"),
        cut("rocket.jpg", "with a box", box=(302, 122, 342, 410)),
        cut(data.astronaut(), "with hints", hints=hints),
    )


def failures():
    pale = product_photo("several", "white", "paper")[0]
    return columns(
        *(
            [*cut(image, "by colour"), cut(image, "semantic", features="semantic")[1]]
            for image in ("chelsea.png", "rocket.jpg", data.astronaut(), pale)
        )
    )


PICTURES = {
    "quantizing.jpg": quantizing,
    "dithering.png": dithering,
    "palettes.jpg": palettes,
    "segmenting.jpg": segmenting,
    "strokes.jpg": strokes,
    "superpixels.jpg": superpixels,
    "outlines.jpg": outlines,
    "clustering.jpg": clustering,
    "folders.jpg": folders,
    "cells.jpg": cells,
    "pages.jpg": pages,
    "flatten.jpg": flatten,
    "masks-products.jpg": products,
    "masks-photos.jpg": photos,
    "masks-failures.jpg": failures,
}
