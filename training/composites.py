"""Generated subjects with known alpha, laid on generated backgrounds, for fitting the refiner."""

from functools import cache
from importlib.resources import files

import cv2
import numpy as np
from distortions import blur, clouds, disc, log_uniform, view
from numpy.random import Generator
from PIL import Image

SIDE = 192
FINE = 2 * SIDE  # shapes are drawn at this size and averaged down
# Openly licensed samples of scikit-image and scikit-learn. They serve only as textures.
PHOTOS = {
    "skimage.data": (
        *("chelsea.png", "coffee.png") * 3,
        *(
            "rocket.jpg",
            "ihc.png",
            "coins.png",
            "camera.png",
            "brick.png",
            "grass.png",
            "gravel.png",
        ),
    ),
    "sklearn.datasets.images": ("china.jpg", "china.jpg", "flower.jpg"),
}

_SHIFT = 4  # bits of OpenCV's coordinates that are fractions of a pixel


def composite(rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """An RGB image of bytes, and its alpha from 0 to 1."""
    kind = rng.choice(["solid", "furry", "hairy", "drawn"], p=[0.37, 0.15, 0.3, 0.18])
    plain = rng.random() < {"drawn": 0.8, "hairy": 0.35}.get(kind, 0.25)
    ground = _backdrop(rng) if plain else _scenery(rng)
    body = _body(rng, rounded=kind in ("furry", "hairy"))
    if kind == "drawn":
        subject, alpha = _drawing(
            rng, _with_parts(rng, body) if rng.random() < 0.5 else body, ground[0, 0]
        )
    else:
        if rng.random() < (0.6 if kind == "solid" else 0.15):
            body = _with_parts(rng, body)
        subject, alpha = _surface(rng, _reduced(body), ground), _reduced(body)
        if kind != "solid":
            subject, alpha = _with_hair(rng, subject, body, long=kind == "hairy")
        if not plain and rng.random() < 0.3:
            ground = _with_patches(rng, ground, subject, alpha)
        if not plain and rng.random() < 0.6:
            ground = blur(ground, log_uniform(rng, 0.7, 5))
        if rng.random() < (0.6 if plain else 0.3):
            ground = ground * _shadow(rng, alpha)[..., None]
    if kind == "drawn" and rng.random() < 0.25:  # drawn without antialiasing
        alpha = (alpha > 0.5).astype(np.float32)
        image = np.where(alpha[..., None], subject, ground)
        return _photographed(rng, image, clean=True), alpha
    gamma = 1.0 if kind == "drawn" or rng.random() < 0.7 else 2.0  # lenses mix in linear light
    layer = np.dstack([subject.clip(0, 1) ** gamma * alpha[..., None], alpha])
    if rng.random() < (0.35 if kind == "drawn" else 0.8):
        layer = _defocused(rng, layer, log_uniform(rng, 0.35, 1.3 if rng.random() < 0.7 else 3.5))
    if kind != "drawn" and rng.random() < 0.2:  # partly out of focus
        share = (0.5 + clouds(rng, SIDE, 120)).clip(0, 1)[..., None]
        layer += share * (_defocused(rng, layer, log_uniform(rng, 1, 4)) - layer)
    image = layer[..., :3] + (1 - layer[..., 3:]).clip(0) * ground.clip(0, 1) ** gamma
    image = image.clip(0) ** (1 / gamma)
    return _photographed(rng, image, clean=kind == "drawn"), layer[..., 3].clip(0, 1)


def _body(rng: Generator, rounded: bool) -> np.ndarray:
    """A shape that takes between a fifth and two thirds of the picture, as bytes."""
    slope = np.linspace(-1, 1, SIDE, dtype=np.float32)
    field = clouds(rng, SIDE, rng.uniform(50, 160)) + rng.normal() * slope
    field += rng.normal() * slope[:, None] - rng.uniform(0, 2) * (slope**2 + slope[:, None] ** 2)
    if rng.random() < 0.35:
        field += log_uniform(rng, 0.01, 0.12) * clouds(rng, SIDE, log_uniform(rng, 4, 25))
    level = np.quantile(field[::4, ::4], rng.uniform(0.4, 0.8))
    body = (cv2.resize(blur(field, 1), (FINE, FINE)) > level).astype(np.uint8) * 255
    if not rounded and rng.random() < 0.5:
        outlines = cv2.findContours(body, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        body[:] = 0
        for outline in outlines:
            corners = cv2.approxPolyDP(outline, rng.uniform(4, 30), True)
            if rng.random() < 0.3:
                left, top, width, height = cv2.boundingRect(outline)
                box = (left + width / 2, top + height / 2), (0.7 * width, 0.7 * height), 0
                corners = cv2.boxPoints(box).astype(np.int32)
            cv2.fillPoly(body, [corners], 255, cv2.LINE_AA)
    return cv2.GaussianBlur(body, (3, 3), 0) if rng.random() < 0.5 else body


def _with_parts(rng: Generator, body: np.ndarray) -> np.ndarray:
    """A shape with some of: holes, fingers, wires, leaves, a mesh and letters."""
    body, (roots, normals) = body.copy(), _outline(body)

    def sprout(count: int, length: float, curl: float, spread: float) -> np.ndarray:
        at = rng.integers(len(roots), size=count)
        angles = normals[at] + rng.normal(0, spread, count)
        return _curves(rng, roots[at], angles, length * rng.uniform(0.5, 1.5, count), curl)

    if rng.random() < 0.3:
        holes = clouds(rng, FINE, log_uniform(rng, 14, 70)) + 0.6 * clouds(rng, FINE, 150)
        body = (body * (8 * (rng.uniform(1, 1.9) - holes)).clip(0, 1)).astype(np.uint8)
    if rng.random() < 0.4:
        for color in 255, 0:
            for curve in sprout(rng.integers(1, 7), 90, 0.06, 0.4 if color else 3):
                _stroke(body, [curve], color, int(log_uniform(rng, 6, 36 if color else 14)))
    if rng.random() < 0.4:
        for curve in sprout(rng.integers(1, 6), 200, rng.choice([0, 0.1]), 0.7):
            _stroke(body, [curve], 255, int(log_uniform(rng, 1, 9)))
    if rng.random() < 0.2:
        size, slim = log_uniform(rng, 6, 40), rng.uniform(0.1, 0.6)
        for stalk in sprout(int(900 / size), 60, 0.1, 0.8):
            _stroke(body, [stalk], 255, 2)
            leaf = tuple(stalk[-1] / 2**_SHIFT), (2 * size, 2 * size * slim), rng.uniform(0, 180)
            cv2.ellipse(body, leaf, 255, -1, cv2.LINE_AA)
    if rng.random() < 0.06:
        pitch, width = log_uniform(rng, 10, 50), int(rng.integers(1, 5))
        for angle in rng.uniform(0, 3) + np.array([0, 1.5]):
            steps = pitch * np.arange(8)[:, None] * [-np.sin(angle), np.cos(angle)]
            lines = _curves(rng, roots[0] + steps, np.full(8, angle), np.full(8, 300), 0)
            _stroke(body, lines, 255, width)
    if rng.random() < 0.1:
        for place in rng.integers(0, FINE - 60, (3, 2)).tolist():
            word, size = "".join(map(chr, rng.integers(97, 123, 8))), log_uniform(rng, 1, 4)
            cv2.putText(body, word, place, 0, size, 255, int(2.5 * size), cv2.LINE_AA)
    return body


def _with_hair(
    rng: Generator, skin: np.ndarray, body: np.ndarray, long: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A subject's colours and alpha under layers of strands, which grow in locks."""
    roots, normals = _outline(body)
    length = log_uniform(rng, 30, 200) if long else log_uniform(rng, 6, 35)
    lean, curl = rng.normal(0, 0.9 if long else 0.5), log_uniform(rng, 0.02, 0.3)
    locks, per_lock = int(log_uniform(rng, 6, 70) * (1 if long else 6)), rng.integers(1, 12)
    patches = clouds(rng, FINE // 8, 15)[*(roots.T[::-1] // 8).astype(int)] + rng.uniform(0, 2)
    chances = patches.clip(0.01).astype(float)
    dye = blur(skin, 8) if rng.random() < 0.6 else np.zeros_like(skin) + _color(rng)
    alpha = _reduced(body)
    if rng.random() < 0.6:  # strands too fine and dense to be told apart
        alpha = np.minimum(1, blur(alpha, min(length / 10, 5) + 0.3) * 1.5)
    if rng.random() < 0.7:
        skin = dye + rng.uniform(0, 0.7) * (skin - dye)
    layer, variety = skin * alpha[..., None], rng.uniform(0.03, 0.3)
    for _ in range(4):
        at = rng.choice(len(roots), locks, p=chances / chances.sum())
        inward = np.c_[np.cos(normals[at]), np.sin(normals[at])] * rng.uniform(0, 0.6, (locks, 1))
        angles = normals[at] + lean + rng.normal(0, rng.uniform(0.1, 0.5), locks)
        lengths = length * np.exp(rng.normal(-0.2, 0.4, locks))
        guides = _curves(rng, roots[at] - length * inward, angles, lengths, curl)
        count = locks * per_lock
        starts = rng.normal(0, log_uniform(rng, 1.5, 14), (count, 2))
        strays = _curves(
            rng, starts, rng.uniform(0, 7, count), rng.exponential(length / 10, count), 0.4
        )
        strands, drawn = guides.repeat(per_lock, 0) + strays, np.zeros_like(body)
        width, faintest = rng.choice([1, 1, 1, 2, 3]), rng.uniform(60, 255)
        for part in range(3):  # each third has its own opacity, and strands thin out to their tips
            strength = faintest + (255 - faintest) * part / 2
            _stroke(drawn, strands[part::3], int(0.5 * strength), 1)
            _stroke(drawn, strands[part::3, : rng.integers(6, 12)], int(strength), int(width))
        cover = _reduced(drawn) * rng.uniform(0.5, 1)
        sheen = np.exp(variety * (rng.normal() + 0.7 * clouds(rng, SIDE, 20)))
        layer += cover[..., None] * (dye * sheen[..., None] + rng.uniform(0, 0.2) * variety - layer)
        alpha = alpha + cover * (1 - alpha)
    return layer / (alpha[..., None] + 1e-6), alpha


def _surface(rng: Generator, alpha: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """A subject's colours, with the shading, rim light and spill that real edges have."""
    colors, far = _texture(rng), blur(ground, 6)
    if rng.random() < 0.12:  # one plain material
        return _color(rng) + rng.uniform(0, 0.1) * (colors - 0.5)
    if rng.random() < 0.2:  # camouflage
        colors += rng.uniform(0.6, 1) * (ground[::-1, ::-1] - colors)
    elif rng.random() < 0.35:
        colors += rng.uniform(0.5, 0.95) * (_color(rng) - colors)
    if rng.random() < 0.1:  # much like its background
        colors += rng.uniform(0.4, 0.85) * (ground.mean((0, 1)) - colors)
    while rng.random() < 0.4:
        colors = _with_patches(rng, colors, ground, np.ones_like(alpha))
    if rng.random() < 0.5:
        colors = _lit(rng, colors)
    if rng.random() < 0.2:  # a glint or a trim along the edge, which mirrors the background
        inner, width = blur(alpha, log_uniform(rng, 1.5, 8)), rng.uniform(0.04, 0.12)
        trim = (2 - abs(inner - rng.uniform(0.78, 0.92)) / width * 2).clip(0, 1)
        trim *= (0.5 + 2 * clouds(rng, SIDE, 50)).clip(0, 1)
        colors += trim[..., None] * (np.float32(rng.uniform(0.7, 1.4)) * far - colors)
    shade, light, spill = (np.float32(0), 0.4, 1), (np.float32(1), 0.2, 0.6), (far, 0.1, 0.3)
    for tint, chance, strength in shade, light, spill:
        if rng.random() < chance:
            rim = (2 - 2 * blur(alpha, log_uniform(rng, 1, 8))).clip(0, 1)
            rim *= (rng.uniform(0, 0.4) + 0.2 * clouds(rng, SIDE, 70)).clip(0, 0.7)
            colors += strength * rim[..., None] * (tint - colors)
    return colors


def _drawing(rng: Generator, body: np.ndarray, paper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flat colours, often outlined, and then perhaps filled with the paper's own colour."""
    outlined = rng.random() < 0.75
    colors = np.zeros((FINE, FINE, 3), np.float32)
    colors[:] = paper if outlined and rng.random() < 0.3 else _color(rng)
    for _ in range(rng.integers(3)):
        colors[clouds(rng, FINE, 120) > 0.6] = _color(rng)
    if outlined:
        inner = cv2.erode(body, disc(log_uniform(rng, 2, 9)))
        colors[inner < 128] = _color(rng) * rng.choice([0.15, 0.3, 0.5, 1])
    alpha = _reduced(body)
    layer = cv2.resize(colors * (body[..., None] / np.float32(255)), (SIDE, SIDE))
    return layer / (alpha[..., None] + 1e-6), alpha


def _backdrop(rng: Generator) -> np.ndarray:
    color = _color(rng) if rng.random() < 0.5 else np.full(3, rng.uniform(0.7, 1.1), np.float32)
    return color * (
        1 + rng.choice([0, 0, 0.01, 0.06]).astype("f4") * clouds(rng, SIDE, 150)[..., None]
    )


def _scenery(rng: Generator) -> np.ndarray:
    return _lit(rng, _texture(rng)) if rng.random() < 0.35 else _texture(rng)


def _lit(rng: Generator, colors: np.ndarray) -> np.ndarray:
    """Colours in uneven light, with deep shadows and highlights."""
    field = clouds(rng, SIDE, rng.uniform(25, 90)) + rng.uniform(0, 0.5) * clouds(rng, SIDE, 10)
    shade = (0.5 + (field - 0.5) * log_uniform(rng, 0.4, 6)).clip(0, 1) * rng.uniform(0.4, 0.95)
    gloss = ((-field - 1.2) * log_uniform(rng, 0.2, 4)).clip(0, 0.8)
    return colors * (1 - shade - gloss)[..., None] + gloss[..., None]


def _with_patches(
    rng: Generator, colors: np.ndarray, other: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """One side with spots or streaks like the other, which could pass for holes or strands."""
    if rng.random() < 0.6:
        field = clouds(rng, SIDE, log_uniform(rng, 5, 50)) - rng.uniform(0.7, 1.8)
        patches = (field * log_uniform(rng, 1, 8)).clip(0, 1)
    else:
        count, drawn = rng.integers(3, 30), np.zeros((FINE, FINE), np.uint8)
        starts, angles = rng.uniform(0, FINE, (count, 2)), rng.normal(rng.uniform(0, 7), 0.5, count)
        streaks = _curves(rng, starts, angles, rng.uniform(20, 300, count), 0.05)
        _stroke(drawn, streaks, 255, int(log_uniform(rng, 1, 10)))
        patches = blur(_reduced(drawn), rng.uniform(0.6, 1.5))
    usual = np.average(other[::4, ::4], (0, 1), np.dstack([known[::4, ::4] + 1e-6] * 3))
    paint = usual + known[::-1, :, None] * (other[::-1] - usual) + rng.normal(0, 0.04, 3)
    return colors + patches[..., None] * (paint.astype(np.float32) - colors)


def _shadow(rng: Generator, alpha: np.ndarray) -> np.ndarray:
    cast = np.roll(alpha, rng.integers(-12, 13, 2), (0, 1))
    return 1 - rng.uniform(0.1, 0.8) * blur(cast, log_uniform(rng, 2, 12))


def _texture(rng: Generator) -> np.ndarray:
    """One or two materials, each a recoloured photo or a heap of shapes."""
    first = _photo(rng) if rng.random() < 0.65 else _dead_leaves(rng)
    if rng.random() < 0.4:
        share = 0.5 + log_uniform(rng, 3, 60) * clouds(rng, SIDE, rng.uniform(40, 150))
        first += share.clip(0, 1)[..., None] * (_photo(rng) - first)
    return first


def _photo(rng: Generator) -> np.ndarray:
    photo = _photos()[rng.integers(len(_photos()))]
    colors = view(rng, photo, SIDE, log_uniform(rng, 0.35, 2), rng.choice([0, rng.uniform(0, 360)]))
    if rng.random() < 0.35:
        return (colors * np.float32(rng.uniform(0.6, 1.5))).clip(0, 1)
    mixing = (np.eye(3) + rng.normal(0, 0.2, (3, 3))) * log_uniform(rng, 0.4, 1.8)
    centered = colors - colors[::8, ::8].mean((0, 1))
    return (cv2.transform(centered, mixing) + _color(rng)).clip(0, 1)


def _dead_leaves(rng: Generator) -> np.ndarray:
    """Shapes of all sizes that hide each other, whose statistics are those of photos."""
    palette = [_color(rng) for _ in range(rng.integers(2, 6))]
    canvas = np.full((SIDE, SIDE, 3), 255 * palette[0], np.uint8)
    count, slim = int(log_uniform(rng, 6, 200)), log_uniform(rng, 0.03, 1)
    for size in np.sort(4 / rng.uniform(0.02, 1, count) * log_uniform(rng, 1, 5))[::-1]:
        color = (palette[rng.integers(len(palette))] * rng.uniform(170, 310)).tolist()
        box = tuple(rng.uniform(0, SIDE, 2)), (size, 1 + size * slim), rng.uniform(0, 180)
        if rng.random() < 0.5:
            cv2.ellipse(canvas, box, color, -1, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(canvas, cv2.boxPoints(box).astype(np.int32), color, cv2.LINE_AA)
    light = 1 + 0.1 * clouds(rng, SIDE, 50) + rng.uniform(0, 0.07) * clouds(rng, SIDE, 3)
    return canvas * (light / 255)[..., None]


def _color(rng: Generator) -> np.ndarray:
    """Mostly a muted colour, as in photos, and sometimes a vivid one."""
    if rng.random() < 0.15:
        return rng.beta(0.5, 0.5, 3).astype(np.float32)
    grey = rng.uniform(0.03, 0.95)
    return (grey + rng.uniform(0.05, 1) ** 1.3 * (rng.beta(0.7, 0.7, 3) - grey)).astype(np.float32)


def _defocused(rng: Generator, image: np.ndarray, sigma: float) -> np.ndarray:
    """Blurred by a Gaussian, or by a disc or a square, as a lens or motion does."""
    if sigma < 0.7 or rng.random() < 0.4:
        return blur(image, sigma)
    offsets = np.indices((17, 17)) - 8
    distances = np.hypot(*offsets) if rng.random() < 0.5 else 1.15 * abs(offsets).max(0)
    aperture = (2 * sigma + 0.5 - distances).clip(0, 1)
    return cv2.filter2D(image, -1, aperture / aperture.sum())


def _photographed(rng: Generator, image: np.ndarray, clean: bool) -> np.ndarray:
    """Bytes, perhaps with sharpening halos, noise and JPEG's artefacts."""
    if not clean and rng.random() < 0.2:
        image = image + rng.uniform(0.2, 1) * (image - blur(image, rng.uniform(0.7, 1.5)))
    if rng.random() < (0.2 if clean else 0.9):
        noise = rng.standard_normal((SIDE, SIDE, rng.choice([1, 3])), np.float32)
        image = image + log_uniform(rng, 0.002, 0.018) * noise
    levels = (image.clip(0, 1) * 255 + 0.5).astype(np.uint8)
    if rng.random() < 0.4:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 98))]
        levels = cv2.imdecode(cv2.imencode(".jpg", levels, quality)[1], cv2.IMREAD_COLOR)
    return levels


def _outline(body: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points (x, y) on a shape's outline, or its centre if it has none, and the angles outwards."""
    down, across = np.gradient(blur(_reduced(body), 3))
    rim = abs(_reduced(cv2.blur(body, (5, 5))) - 0.5) < 0.3
    rim[SIDE // 2, SIDE // 2] |= not rim.any()
    return 2.0 * np.argwhere(rim)[:, ::-1], np.arctan2(-down[rim], -across[rim])


def _curves(
    rng: Generator, starts: np.ndarray, angles: np.ndarray, lengths: np.ndarray, curl: float
) -> np.ndarray:
    """Polylines of 14 points that bend at random, in OpenCV's fixed-point coordinates."""
    turns = rng.normal(0, curl, (len(starts), 1)) + rng.normal(0, curl, (len(starts), 14))
    headings = angles[:, None] + turns.cumsum(1)
    steps = np.dstack([np.cos(headings), np.sin(headings)]) * lengths[:, None, None] / 13
    return ((starts[:, None] + steps.cumsum(1) - steps) * 2**_SHIFT).astype(np.int32)


def _stroke(canvas: np.ndarray, curves: np.ndarray | list, level: int, width: int) -> None:
    cv2.polylines(canvas, np.ascontiguousarray(curves), False, level, width, cv2.LINE_AA, _SHIFT)


def _reduced(drawn: np.ndarray) -> np.ndarray:
    return cv2.resize(drawn, (SIDE, SIDE), interpolation=cv2.INTER_AREA) * np.float32(1 / 255)


@cache
def _photos() -> list[np.ndarray]:
    paths = [str(files(package) / name) for package, names in PHOTOS.items() for name in names]
    return [np.array(Image.open(path).convert("RGB")) for path in paths]
