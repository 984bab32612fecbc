"""The pictures of the README and the tutorial."""

from pathlib import Path

import numpy as np
from manual import follow, sections
from PIL import Image, ImageDraw

import imgkmeans as ik
from drawing.sheets import INK, ROOT, grid, kilobytes, sheet, stacked, swatches

CHANNELS = "red", "green", "blue"
PLOT_SIDE, PLOT_MARGIN = 640, 64  # in pixels, before the plot is shrunk onto its sheet


def after(heading):
    """The variables of a reader who has run the tutorial's first section, and then this one."""
    tutorial = sections(ROOT / "docs/tutorial.md")
    return follow(tutorial["Pixels are points"] + tutorial[heading])


def painted(found, shape):
    """Every pixel in the colour of its centre."""
    return found.centers.round().astype(np.uint8)[found.labels].reshape(shape)


def plot(pixels, colors, channels=(0, 1), trails=()):
    """Two channels of some of the pixels as dots, and any centres at the end of their trails."""
    drawn = Image.new("RGB", (PLOT_SIDE, PLOT_SIDE), "white")
    pen, far = ImageDraw.Draw(drawn), PLOT_SIDE - PLOT_MARGIN

    def place(color):
        across, up = np.take(color, channels) / 255 * (far - 24)
        return PLOT_MARGIN + 12 + across, far - 12 - up

    pen.rectangle((PLOT_MARGIN, 0, PLOT_SIDE, far), "#dde3ea")
    for index in np.random.default_rng(0).choice(len(pixels), 6000):
        pen.circle(place(pixels[index]), 3, tuple(colors[index]))
    for trail in trails:
        pen.line([place(center) for center in trail], INK, 5)
        pen.circle(place(trail[-1]), 22, INK)
        pen.circle(place(trail[-1]), 18, tuple(np.uint8(trail[-1])), "white", 4)

    def write(text, y):
        middle = (PLOT_SIDE + PLOT_MARGIN) / 2, y
        ImageDraw.Draw(drawn).text(middle, text, INK, anchor="mm", font_size=44)

    write(CHANNELS[channels[0]], PLOT_SIDE - PLOT_MARGIN / 2)
    drawn = drawn.rotate(-90)  # Pillow writes only across
    write(CHANNELS[channels[1]], PLOT_MARGIN / 2)
    return drawn.rotate(90)


def overview():
    follow(sections(ROOT / "README.md")[""])
    return sheet(
        [
            ("photo.png", f"photo.png, {kilobytes('photo.png')}"),
            ("photo-16colors.png", f"16 colours, {kilobytes('photo-16colors.png')}"),
        ],
        [
            ("photo-mask.png", "a mask of the subject"),
            ("photo-labels.png", "a label map of 4 classes"),
        ],
    )


def points():
    photo = ik.read_image("coffee.png")
    pixels = photo.reshape(-1, 3)
    plots = [(plot(pixels, pixels, (0, up)), f"{CHANNELS[up]} against red") for up in (1, 2)]
    return sheet([(photo, "the photo"), *plots])


def steps():
    known = after("The centres move, step by step")
    photo, pixels, greys = known["photo"], known["pixels"], np.uint8(known["greys"])
    last = known["found"].iterations
    runs = [ik.kmeans(pixels, 4, init=greys, max_iter=step) for step in range(1, last + 1)]
    trails = np.stack([greys, *(run.centers for run in runs)], axis=1)

    start = ik.quantize(photo, palette=greys, space="rgb").to_array()
    states = [(0, start, "the start")]
    for step in 1, 3, last:
        states.append((step, painted(runs[step - 1], photo.shape), f"after step {step}"))
    return sheet(
        [
            (plot(pixels, state.reshape(-1, 3), trails=trails[:, : step + 1]), "")
            for step, state, _ in states
        ],
        [(state, caption) for _, state, caption in states],
    )


def palette():
    known = after("The centres are a palette")
    dithered = ik.quantize(known["photo"], 16, dither=True)

    def panel(pixels, colors):
        return stacked([pixels[130:400, 110:398], swatches(colors, 288, 30)])

    return sheet(
        [
            (panel(known["textbook"], known["palette"]), "textbook k-means"),
            (panel(known["result"].to_array(), known["result"].palette.colors), "quantize"),
            (panel(dithered.to_array(), dithered.palette.colors), "quantize, dither=True"),
        ]
    )


def count():
    results = {colors: ik.quantize("coffee.png", colors) for colors in (2, 4, 16, 64)}
    return sheet(
        [
            (result.to_array()[:, 90:490], f"{colors} colours, {kilobytes(result.to_bytes())}")
            for colors, result in results.items()
        ]
    )


def position():
    after("Position is a feature too")
    return sheet([(f"position-{weight}.png", f"weight {weight}") for weight in (0, 0.5, 3)])


def classes():
    known = after("From colours to classes")
    photo = known["photo"]
    return sheet(
        [
            (painted(ik.kmeans(known["pixels"], 4), photo.shape), "textbook k-means"),
            (ik.segment(photo, 4, smooth=0).to_array(), "segment, smooth=0"),
            (known["classes"].to_array(), "segment"),
        ]
    )


def mask():
    after("A mask of the subject")
    return sheet([(name, name) for name in ("coffee.png", "mask.png", "cup.png")])


def folder():
    after("A whole folder")
    names = "tiles/", "alone/", "shared/"
    return sheet([(grid(sorted(Path(name).glob("*.png"))), name) for name in names])


PICTURES = {
    "overview.jpg": overview,
    "tutorial-points.jpg": points,
    "tutorial-steps.jpg": steps,
    "tutorial-palette.png": palette,
    "tutorial-count.jpg": count,
    "tutorial-position.jpg": position,
    "tutorial-classes.jpg": classes,
    "tutorial-mask.jpg": mask,
    "tutorial-folder.jpg": folder,
}
