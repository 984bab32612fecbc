"""Photos with object masks, and the variations of them that the fitting scripts learn from.

A data folder holds ``images/NAME.*`` and ``truth/NAME.png``, white for the subject.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from imgkmeans.imaging.window import bounding_box

Sample = tuple[NDArray[np.uint8], NDArray[np.bool_]]  # an RGB image and its mask


def photos(folder: Path) -> Iterator[Sample]:
    """Each photo with its mask, in order of name."""
    for path in sorted((folder / "images").iterdir()):
        truth = Image.open(folder / "truth" / f"{path.stem}.png").convert("L")
        yield np.array(Image.open(path).convert("RGB")), np.array(truth) > 127


def views(image: NDArray, truth: NDArray, seed: int) -> list[Sample]:
    """A photo, its close-up, its subject in a studio, and a harder studio close-up."""
    rng = np.random.default_rng(seed)
    found = [(image, truth), close_up(image, truth, rng), in_studio(image, truth, rng)]
    return [*found, close_up(*in_studio(*as_product(image, truth, rng), rng), rng)]


def iou(mask: NDArray[np.bool_], truth: NDArray[np.bool_]) -> float:
    """Intersection over union."""
    return np.count_nonzero(mask & truth) / max(np.count_nonzero(mask | truth), 1)


def close_up(image: NDArray, truth: NDArray, rng: np.random.Generator) -> Sample:
    """The subject with a narrow margin, mirrored, as a box or a second look shows it."""
    margins = (rng.uniform(0.04, 0.2, (2, 2)) * truth[bounding_box(truth)].size ** 0.5).astype(int)
    around = tuple(
        slice(max(side.start - before, 0), side.stop + after)
        for side, (before, after) in zip(bounding_box(truth), margins, strict=True)
    )
    return image[around][:, ::-1].copy(), truth[around][:, ::-1].copy()


def as_product(image: NDArray, truth: NDArray, rng: np.random.Generator) -> Sample:
    """The subject, perhaps pale or grey, with shadows on itself and with wires."""
    colors, side = image.astype(float), truth.sum() ** 0.5
    if rng.random() < 0.5:
        colors += rng.uniform(0.7, 1) * (colors.mean(-1, keepdims=True) - colors)
    if rng.random() < 0.4:
        colors += rng.uniform(0.3, 0.8) * (rng.uniform(170, 250) - colors)
    if rng.random() < 0.6:
        blobs = ndimage.gaussian_filter(rng.normal(size=truth.shape), 0.08 * side)
        shade = ndimage.gaussian_filter(1.0 * (blobs > blobs.std()), rng.uniform(1, 4))
        colors *= 1 - rng.uniform(0.4, 0.95) * shade[..., None]
    wires = Image.new("1", truth.shape[::-1])
    for start in rng.choice(np.argwhere(truth), rng.integers(0, 4)):
        angles = rng.uniform(0, 7) + rng.normal(0, 0.06) * np.arange(rng.integers(15, 40))
        path = start[::-1] + np.cumsum([np.cos(angles), np.sin(angles)], axis=1).T * side / 30
        ImageDraw.Draw(wires).line(path.ravel().tolist(), 1, int(rng.integers(1, 5)))
    colors[np.array(wires) & ~truth] = rng.uniform(0.2, 1) * colors[truth].mean(0)
    return colors.astype(np.uint8), truth | np.array(wires)


def in_studio(image: NDArray, truth: NDArray, rng: np.random.Generator) -> Sample:
    """The subject, once or twice, on a plain backdrop, with shadows, reflections and lettering."""
    subject, shape = image[bounding_box(truth)], truth[bounding_box(truth)]
    copies = 1 + (rng.random() < 0.2)
    height, width = (np.array(shape.shape) * rng.uniform(1.25, 2.1, 2) * [1, copies]).astype(int)
    scene, mask = _backdrop(height, width, rng), np.zeros((height, width), bool)
    for copy in range(copies):
        top = int(rng.uniform(0.2, 0.7) * (height - shape.shape[0]))
        left = copy * width // 2 + int(rng.uniform(0.2, 0.8) * (width // copies - shape.shape[1]))
        at = np.s_[top : top + shape.shape[0], left : left + shape.shape[1]]
        colors, alpha = np.zeros_like(scene), np.zeros(mask.shape)
        colors[at], alpha[at] = subject, shape
        if rng.random() < 0.5:
            _reflect(scene, colors, alpha, at[0].stop, rng)
        scene *= 1 - _shadow(alpha, at[0].stop, rng)[..., None]
        scene += (
            ndimage.gaussian_filter(alpha, 0.5)[..., None] * alpha[..., None] * (colors - scene)
        )
        mask |= alpha > 0
    scene += rng.normal(0, rng.uniform(0, 2), scene.shape)
    return scene.clip(0, 255).astype(np.uint8), mask


def _backdrop(height: int, width: int, rng: np.random.Generator) -> NDArray:
    color = rng.uniform(190, 255) + rng.normal(0, 4, 3)
    if rng.random() < 0.3:
        color = rng.uniform(20, 255, 3)
    light = 1 + rng.normal(0, 0.06) * np.linspace(-1, 1, height)[:, None] + np.zeros(width)
    light[int(rng.uniform(0.4, 1.3) * height) :] *= rng.uniform(0.8, 1.05)  # a table or a floor
    if rng.random() < 0.3:
        sign = Image.new("L", (width, height))
        word = "".join(map(chr, rng.integers(65, 91, 8)))
        font = ImageFont.load_default(rng.uniform(0.08, 0.25) * height)
        ImageDraw.Draw(sign).text(
            (width / 2, rng.uniform(0.1, 0.4) * height), word, 255, font, "mm"
        )
        light *= 1 - rng.uniform(0.15, 0.6) * np.array(sign) / 255
    return ndimage.gaussian_filter(light, rng.uniform(0.5, 2))[..., None] * color


def _reflect(
    scene: NDArray, colors: NDArray, alpha: NDArray, floor: int, rng: np.random.Generator
) -> None:
    rows = min(floor, len(scene) - floor)
    fading = rng.uniform(0.1, 0.5) * np.exp(-np.arange(rows) / (rng.uniform(0.2, 1) * rows))
    shares = ndimage.gaussian_filter(alpha[:floor][::-1][:rows], 1.5) * fading[:, None]
    below = scene[floor : floor + rows]
    below += shares[..., None] * (colors[:floor][::-1][:rows] - below)


def _shadow(alpha: NDArray, floor: int, rng: np.random.Generator) -> NDArray:
    """How much light the subject takes from the floor: under itself, and cast to one side."""
    side, light = alpha.sum() ** 0.5, np.ones_like(alpha)
    for squash, lean, depth in (rng.uniform(3, 8), 0, 0.95), (rng.uniform(1, 3), rng.normal(), 0.5):
        ground = floor + rng.uniform(0, 0.07) * side
        matrix, offset = [[squash, 0], [lean, 1]], [floor - squash * ground, -lean * ground]
        cast = ndimage.affine_transform(alpha, matrix, offset, order=0)
        blur = rng.uniform(0.005, 0.06) * side
        light *= 1 - depth * rng.random() ** 0.5 * ndimage.gaussian_filter(cast, blur)
    return 1 - light
