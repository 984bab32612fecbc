"""Synthetic scenes with exact masks, for the manual, the benchmark and the tests."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

PAINTS = {
    "red": (190, 40, 45),
    "white": (255, 255, 255),
    "grey": (165, 165, 168),
    "black": (35, 35, 38),
    "print": None,
}
# The colour in the middle, how much darker it is at the top, and how much in the corners.
BACKDROPS = {
    "white": ((255, 255, 255), 0, 0),
    "paper": ((238, 238, 236), 0.05, 0.03),
    "spotlit": ((215, 215, 220), 0.1, 0.3),
    "blue": ((120, 165, 215), 0.25, 0.1),
    "dark": ((62, 66, 76), 0.3, 0.4),
}
TEXT = """Received of the harbour office, on the third
of May, twelve barrels of salted herring,
nine coils of rope, a brass lantern with
one cracked pane, and forty yards of sail.
The rope was wet and has been hung up
to dry in the loft above the cooperage.
Payment is due before the autumn fair,
in coin or in timber, as the buyer likes.
Signed in the presence of two witnesses."""


def disc(x, y, center_x, center_y, radius):
    """Shapes are signed distances, negative inside. y runs from -1 at the top to 1."""
    return np.hypot(x - center_x, y - center_y) - radius


def slab(x, y, center_x, center_y, half_width, half_height, rounding=0.05):
    across = abs(x - center_x) - half_width + rounding
    down = abs(y - center_y) - half_height + rounding
    outside = np.hypot(across.clip(0), down.clip(0))
    return outside + np.maximum(across, down).clip(None, 0) - rounding


SHAPES = {
    "mug": lambda x, y: [
        slab(x, y, -0.15, 0, 0.42, 0.55),
        abs(disc(x, y, 0.36, -0.03, 0.28)) - 0.05,
    ],
    "bottle": lambda x, y: [
        slab(x, y, 0.2, 0.6, 0.36, 0.8, 0.25),
        slab(x, y, 0.2, -0.3, 0.11, 0.45),
    ],
    "several": lambda x, y: [
        disc(x, y, -0.85, 0.3, 0.27),
        slab(x, y, 0, 0, 0.25, 0.5),
        disc(x, y, 0.95, -0.55, 0.1),
    ],
    "glasses": lambda x, y: [
        abs(disc(abs(x), y, 0.42, 0, 0.32)) - 0.012,
        slab(abs(x), y, 0.95, 0, 0.21, 0.006, 0),
        slab(x, y, 0, 0, 0.1, 0.01, 0),
    ],
}


def product_photo(
    shape, paint, backdrop, *, height=480, shadow=0.25, noise=1.5, quality=90, blur=0.6
):
    """Return a 4:3 RGB photo, saved as JPEG at a quality if one is given, and its true alpha."""
    width = height * 4 // 3
    y = np.linspace(-1, 1, height, dtype=np.float32)[:, None]
    x = np.linspace(-4 / 3, 4 / 3, width, dtype=np.float32)
    distance = np.minimum.reduce(SHAPES[shape](x, y))
    alpha = ndimage.gaussian_filter((0.5 - distance * height / 2).clip(0, 1), blur)

    color, top, corners = BACKDROPS[backdrop]
    light = (1 - top * (1 - y) / 2) * (1 - corners * (1 - np.exp(-(x**2 + y**2) / 1.5)))
    cast = (np.minimum.reduce(SHAPES[shape](x - 0.07, y - 0.06)) < 0).astype(np.float32)
    for _ in range(3):
        cast = ndimage.uniform_filter(cast, height // 18, mode="nearest")
    ground = (light * (1 - shadow * cast))[..., None] * np.float32(color)

    if PAINTS[paint]:
        surface = np.float32(PAINTS[paint])
    else:
        with Image.open(Path(__file__).parent / "images" / "coffee.png") as print_:
            surface = np.float32(print_.resize((width, height)))
    shading = (0.96 - 0.09 * x) * (1 - 0.1 * np.exp(distance.clip(None, 0) * 12))
    gloss = (
        np.exp(-(((x + 0.12) / 0.05) ** 2) - ((y + 0.1) / 0.2) ** 2).clip(0, 0.7)[..., None] / 0.7
    )
    subject = (surface * shading[..., None]).clip(0, 255) * (1 - gloss) + 255 * gloss

    photo = ground + alpha[..., None] * (subject - ground)
    photo += (
        noise * (photo < 254.5) * np.random.default_rng(0).standard_normal(photo.shape, np.float32)
    )
    photo = photo.round().clip(0, 255).astype(np.uint8)
    if quality:
        Image.fromarray(photo).save(file := io.BytesIO(), "jpeg", quality=quality)
        photo = np.array(Image.open(file))
    return photo, alpha


def page(*, scale=1, stains=True, headline=False):
    """Return a grey page, unevenly lit, stained and showing its other side, and its true ink."""
    size = 480 * 4, 360 * 4
    drawn = Image.new("L", size)
    draw, lines = ImageDraw.Draw(drawn), TEXT.splitlines()
    if headline:
        draw.text((90, 40), "HEAD", 255, ImageFont.load_default(380), stroke_width=26)
    for row, line in enumerate(lines):
        if not headline or row > 2:
            draw.text((90, 70 + 145 * row), line, 255, ImageFont.load_default(88), stroke_width=1)
    ink = np.float32(drawn.resize((int(480 * scale), int(360 * scale)), Image.Resampling.BOX)) / 255
    y, x = np.ogrid[-1 : 1 : 1j * len(ink), -1 : 1 : 1j * ink.shape[1]]
    paper = np.full(ink.shape, 235.0)
    if stains:
        behind = ndimage.gaussian_filter(np.roll(ink[:, ::-1], int(15 * scale), 0), 1.5 * scale)
        stain = 1 / (1 + np.exp(25 * disc(x, y, 0.3, 0.2, 0.4 + 0.05 * np.sin(9 * x))))
        paper *= (0.75 - 0.25 * x) * (1 - 0.35 * stain) * (1 - 0.3 * behind)
    scan = paper * (1 - 0.8 * ink) + np.random.default_rng(0).normal(0, 2.5, ink.shape)
    return scan.round().clip(0, 255).astype(np.uint8), ink > 0.5


def micrograph(*, radius=9, noise=0.03, side=300):
    """Return 12-bit fluorescence in uneven light, the true mask, and the number of cells."""
    random = np.random.default_rng(0)
    y, x = np.ogrid[:side, :side]
    glow, spots = np.zeros((side, side)), np.arange(2 * radius, side - radius, 4 * radius)
    for center in np.stack(np.meshgrid(spots, spots), -1).reshape(-1, 2):
        center_x, center_y = center + random.uniform(-0.6, 0.6, 2) * radius
        inside = disc(x, y, center_x, center_y, radius * random.uniform(0.8, 1.1)) < 0
        glow[inside] = random.uniform(0.5, 1)
    light = 0.4 + 0.6 * np.exp(-((x / side - 0.3) ** 2 + (y / side - 0.4) ** 2) * 3)
    signal = light * (0.8 + ndimage.gaussian_filter(glow, 0.8)) + random.normal(
        0, noise, glow.shape
    )
    return (2000 * signal).clip(0, 4095).astype(np.uint16), glow > 0, len(spots) ** 2


def notes():
    """Return a colour photo of a yellowed page, in blue ink with one line in red."""
    scan, ink = page(scale=2)
    rows = np.arange(len(ink))[:, None, None]
    pen = np.where((rows > 465) & (rows < 535), (5.0, 1.0, 1.0), (0.8, 1.2, 3.6))
    cover = ndimage.gaussian_filter(np.float32(ink), 0.6)[..., None]
    tint = (1 - cover) * (1.05, 1.0, 0.85) + cover * pen
    return (np.minimum(scan[..., None] * tint, 255)).astype(np.uint8)


def logo():
    """Return a logo of 150 by 70 pixels, in two colours on white."""
    drawn = Image.new("RGB", (1200, 560), "white")
    pen = ImageDraw.Draw(drawn)
    pen.ellipse((40, 80, 440, 480), "#14213d")
    pen.polygon([(150, 380), (240, 150), (330, 380)], "#fca311")
    pen.text((480, 150), "Peak", "#14213d", font_size=290)
    return np.array(drawn.reduce(8))


def chart():
    """Return a bar chart with soft edges and lettering."""
    drawn = Image.new("RGB", (1800, 1200), "#f4f6fa")
    pen = ImageDraw.Draw(drawn)
    pen.text((120, 70), "Cups of coffee a day", "#14213d", font_size=110)
    days = {"Mon": 5, "Tue": 3, "Wed": 4, "Thu": 2, "Fri": 3.5}
    for number, (day, cups) in enumerate(days.items()):
        left, color = 130 + 320 * number, "#fca311" if day == "Mon" else "#3a6ea5"
        pen.rounded_rectangle((left, 1000 - 140 * cups, left + 250, 1000), 30, color)
        pen.text((left + 125, 1080), day, "#14213d", anchor="mm", font_size=80)
    return np.array(drawn.resize((450, 300), Image.Resampling.LANCZOS))


def smooth_noise(random, shape, sigma):
    """Noise of unit variance that changes over about `sigma` pixels."""
    noise = ndimage.gaussian_filter(random.standard_normal(shape), sigma)
    return noise / noise.std()


def cultured_cells(seed):
    """Return two 12-bit channels: oval nuclei, of which some touch, and the cytoplasm of some."""
    random, shape = np.random.default_rng(seed), (240, 320)
    y, x = np.indices(shape)
    nuclei, cytoplasm, centers = np.zeros(shape), np.zeros(shape), []
    for center in random.uniform(12, np.subtract(shape, 12), (60, 2)):
        if any(np.hypot(*(center - other)) < 19 for other in centers):
            continue
        centers.append(center)
        turned = (x - center[1] + 1j * (y - center[0])) * np.exp(1j * random.uniform(0, np.pi))
        distance = np.hypot(turned.real / 1.15, turned.imag * 1.15) / random.uniform(8.5, 10.5)
        dome = np.sqrt((1 - distance**4).clip(0))
        nuclei = np.maximum(nuclei, random.uniform(0.5, 1) * dome)
        cytoplasm += random.choice([0.1, 0.7]) * np.exp(-((distance / 1.8) ** 4)) * (1 - dome / 2)
    glow = np.array([nuclei, cytoplasm]) * (1 + 0.12 * smooth_noise(random, shape, 1.5))
    photons = random.poisson(15 + 300 * ndimage.gaussian_filter(glow, (0, 0.8, 0.8)))
    return (8 * photons).clip(0, 4095).astype(np.uint16)


def farmland():
    """Return a river among woods and fields, as red, green, blue and near-infrared reflectance."""
    random, shape = np.random.default_rng(3), (240, 360)
    spectra = np.array(
        [
            (300, 550, 700, 200),  # water
            (300, 580, 300, 2400),  # forest
            (650, 1150, 500, 4000),  # crops
            (1900, 1600, 1200, 2700),  # soil
        ]
    )
    y, x = np.indices(shape)
    field = (x + y // 4) // 42, (y - x // 4 + 90) // 28
    cover = random.integers(2, 4, (12, 12))[field]
    vigour = random.normal(1, 0.05, (12, 12))[field]
    cover[smooth_noise(random, shape, 22) + 0.1 * smooth_noise(random, shape, 3) > 0.5] = 1
    cover[abs(y - 60 - x / 3 - 30 * np.sin(x / 40)) < 7 + x / 50] = 0
    grain = np.choose(cover, [0.02, 0.12, 0.04, 0.04]) * smooth_noise(random, shape, 0.8)
    light = np.where(cover > 1, vigour, 1) + grain
    scene = ndimage.gaussian_filter(spectra[cover] * light[..., None], (0.5, 0.5, 0))
    return (scene + random.normal(0, 20, scene.shape)).astype(np.uint16)
