"""Fields of cells to learn from: micrographs that people outlined, and generated ones.

The maps are cells, how deep a pixel lies in its own cell, cells of the opposite polarity, and
cells of either polarity that are too large for the network to judge well.
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from distortions import (
    Example,
    blur,
    clouds,
    grain,
    lighting,
    log_uniform,
    ramp,
    rectangle,
    stored,
    view,
)
from numpy.random import Generator
from PIL import Image

SIDE = 256
OVERSIZE = 18, 28  # pixels: between these typical radii, cells go from fine to too large
CORE = 0.7  # of a cell's greatest depth: from here inward it counts as fully deep


class _Field(NamedTuple):
    image: np.ndarray
    cells: np.ndarray
    depths: np.ndarray
    light: bool
    radius: float


class Fields:
    """Endless random examples from a folder of `images` and `truth`."""

    TURNED = 0.5  # the chance that an example is transposed, and that it is mirrored

    def __init__(self, folder: Path, rng: Generator, hold_out: bool) -> None:
        self.rng, self.fields, self.radii, shares = rng, [], [], []
        for number, path in enumerate(sorted((folder / "images").iterdir())):
            if not (hold_out and self.is_held_out(number, path)):
                image, labels = Image.open(path), np.array(Image.open(folder / "truth" / path.name))
                grey = np.array(image.convert("L"))
                maps = (np.dstack([labels > 0, depths_of(labels)]) * 255).astype(np.uint8)
                self.fields.append(np.dstack([grey, maps]))
                self.radii.append(np.sqrt(np.median(np.bincount(labels.ravel())[1:]) / np.pi))
                # Stained tissue is rare here, and bright-field rarer still.
                shares.append(1 if np.median(grey) < 100 else 2 if image.mode == "RGB" else 6)
        self.shares = np.array(shares) / sum(shares)

    @staticmethod
    def is_held_out(number: int, path: Path) -> bool:
        """Every fifth field is."""
        return number % 5 == 0

    def example(self) -> Example:
        """A field, perhaps unevenly lit, padded, noisy, or taken with the wrong polarity."""
        rng = self.rng
        drawn = rng.random() < 0.4
        image, cells, depths, light, radius = self._drawing() if drawn else self._micrograph()
        opposite, contrast = np.zeros_like(cells), max(float(np.ptp(image[::3, ::3])), 0.05)
        if drawn and rng.random() < 0.12:
            image = (image + contrast * _rim(rng) * (1 - blur(cells, 2))).clip(0)
        if not cells.any() and rng.random() < 0.4:  # a narrow beam is no cell
            image = (image + 0.05) * (rng.uniform(0.1, 0.6) + _beam(rng))
        if rng.random() < 0.07:
            image, light = 1 - image, not light
        if rng.random() < 0.25:
            image = image * lighting(rng, SIDE)
        if rng.random() < 0.2:
            haze = clouds(rng, SIDE, log_uniform(rng, 80, 400))
            image = image + contrast * rng.uniform(0, 0.2) * (haze - haze.min())
        if rng.random() < (0.4 if drawn else 0.08):  # a mottled ground
            mottle = clouds(rng, SIDE, log_uniform(rng, 3, 20))
            image = image + contrast * log_uniform(rng, 0.005, 0.04) * mottle
        if rng.random() < (0.8 if drawn else 0.2):
            most = 2 if not cells.any() else 0.12 if rng.random() < 0.3 else 0.03
            image = image + contrast * log_uniform(rng, 0.004, most) * grain(rng, SIDE)
        if rng.random() < 0.15:
            image = image + contrast * log_uniform(rng, 0.1, 4)
        image = image / max(float(image.max()), 1)
        if rng.random() < 0.1:
            inside = rectangle(rng, SIDE, 0.6, 1.1) > 0.5
            image = np.where(inside, image, np.float32(rng.random() < 0.15))
            cells, depths = cells * inside, depths * inside
        oversize = cells * ramp(radius, *OVERSIZE)
        if rng.random() < 0.08:
            light, cells, depths, opposite = not light, opposite, opposite, cells
        elif drawn and rng.random() < 0.15:
            opposite = (_ellipses(rng, log_uniform(rng, 5, 20), 8) > 0) * (1 - blur(cells, 3)) ** 8
            image = image + opposite * contrast * rng.uniform(0.3, 1) * (-1 if light else 1)
            image = (image - min(image.min(), 0)) / max(np.ptp(image), image.max(), 1)
        image, step = stored(rng, image, 0.3 if drawn else 0.04)
        return Example(image if light else 1 - image, step, [cells, depths, opposite, oversize])

    def plain_example(self) -> Example:
        """A part of a micrograph at about its own scale, with its own tones."""
        rng = self.rng
        field = self.fields[number := rng.choice(len(self.fields), p=self.shares)]
        scale = 1 if rng.random() < 0.6 else rng.uniform(1, 1.3)
        image, cells, depths = cv2.split(view(rng, field, SIDE, scale, rng.choice([0, 180])))
        image, step = stored(rng, image, 0)
        light = np.median(field[::8, ::8, 0]) < 100
        oversize = cells * ramp(scale * self.radii[number], *OVERSIZE)
        return Example(image if light else 1 - image, step, [cells, depths, 0 * cells, oversize])

    def _micrograph(self) -> _Field:
        rng = self.rng
        number = rng.choice(len(self.fields), p=self.shares)
        field = self.fields[number]
        scale = 1.0
        if rng.random() < 0.6:
            scale = log_uniform(rng, *((0.7, 1.4) if rng.random() < 0.7 else (0.45, 5)))
            scale = max(scale, 3 / self.radii[number])
        layers = view(rng, field, SIDE, scale, rng.choice([0, 180]))
        image, cells, depths = cv2.split(layers)
        light = bool(np.median(field[::8, ::8, 0]) < 100)
        if rng.random() < 0.5:
            brightest = image.max() + 1e-6
            image = brightest * (image / brightest) ** log_uniform(rng, 0.7, 1.4)
        if light and rng.random() < 0.2:  # a few cells far brighter than the rest
            ground = np.median(image[::4, ::4])
            boost = (clouds(rng, SIDE, 70) - 0.8).clip(0, 1) * blur(cells, 1.5)
            image = image + log_uniform(rng, 1, 10) * boost * (image - ground).clip(0)
        if rng.random() < 0.1:
            image = blur(image, rng.uniform(0.5, 1.5))
        return _Field(image, cells, depths, light, scale * self.radii[number])

    def _drawing(self) -> _Field:
        """Beads, colonies, coins, rods or unstained cells; or nothing at all."""
        rng = self.rng
        radius = log_uniform(rng, 2.5, 30) if rng.random() < 0.8 else log_uniform(rng, 30, 130)
        count = int(log_uniform(rng, 0.01, 0.6) * SIDE**2 / (np.pi * radius**2)) + 1
        count *= rng.random() > 0.2
        if count and radius < 22 and rng.random() < 0.4:
            labels = _rods(rng, radius := max(2, 0.75 * radius), min(count // 2 + 1, 300))
        else:
            labels = _ellipses(rng, radius, min(count, 700))
        cells, depths = (labels > 0).astype(np.float32), depths_of(labels)
        spread = rng.choice([0, 0.2, 0.6])
        tones = np.exp(spread * rng.standard_normal(labels.max() + 1, np.float32).clip(-1.5, 3))
        signal = cells * tones.astype(np.float32)[labels]
        light = rng.random() < 0.55
        if rng.random() < 0.5:
            signal *= (1 + rng.uniform(0, 0.35) * clouds(rng, SIDE, rng.uniform(1.5, 8))).clip(0.2)
        if not light and radius > 6 and rng.random() < 0.5:  # a dark rim in a bright halo
            rim = (1 - depths * radius / rng.uniform(3, 7)).clip(0, 1)
            signal *= rim + rng.uniform(-0.1, 0.5) + rng.uniform(0, 0.2) * clouds(rng, SIDE, 3)
            signal -= rng.uniform(0, 1) * (1 - cells) * blur(cells, rng.uniform(1.5, 4))
        elif rng.random() < 0.4:
            signal *= 1 + rng.uniform(0, 1) * depths
        elif radius > 12 and rng.random() < 0.5:  # a groove inside the outline, as a coin has
            groove = np.exp(-np.square((depths - rng.uniform(0.1, 0.35)) / 0.08))
            signal *= 1 - groove * (0.3 + 0.3 * clouds(rng, SIDE, radius)).clip(0, 0.8)
        if rng.random() < 0.8:
            signal = blur(signal, rng.uniform(0.4, min(2.5, radius / 3)))
        signal *= log_uniform(rng, 0.15, 0.9) / max(signal.max(), 1e-6)
        ground = rng.uniform(0, 0.2) if light else rng.uniform(0.5, 0.95)
        image = ground + signal if light else ground * (1 - signal)
        return _Field(image, cells, depths, light, radius)


def _ellipses(rng: Generator, radius: float, count: int) -> np.ndarray:
    """Labels of ellipses that may touch but hardly overlap, scattered or in rows."""
    labels, placed = np.zeros((SIDE, SIDE), np.int32), np.full((count, 3), -1e3)
    variety, pitch = rng.choice([0, 0.15, 0.3]), radius * rng.uniform(2.2, 3.6)
    in_rows = rng.random() < 0.15
    for number in range(count):
        size, center = radius * np.exp(variety * rng.uniform(-1, 1)), rng.uniform(0, SIDE, 2)
        if in_rows:
            center = (np.array(divmod(number, int(SIDE / pitch) + 1)) + 0.5) * pitch
        if (np.hypot(*(placed[:, :2] - center).T) > 0.8 * (placed[:, 2] + size)).all():
            placed[number], stretch = (*center, size), np.exp(variety * rng.random())
            axes = 2 * size * stretch, 2 * size / stretch
            cv2.ellipse(labels, (tuple(center), axes, rng.uniform(0, 180)), number + 1, -1)
    return labels


def _rods(rng: Generator, radius: float, count: int) -> np.ndarray:
    """Labels of bacilli or spindles that are two radii wide, and may touch but hardly overlap."""
    labels, (y, x) = np.zeros((SIDE, SIDE), np.int32), np.indices((SIDE, SIDE), np.float32)
    stretch, bluntness = log_uniform(rng, 2, 10), rng.choice([2, 2, 3, 6])
    heading, disorder, bend = rng.uniform(0, np.pi), rng.choice([0.15, 3]), rng.choice([0, 0.8])
    for label in range(1, count + 1):
        width = radius * rng.uniform(0.85, 1.15)
        length = min(width * max(1, stretch * rng.uniform(0.6, 1.25)), 100)
        row, column = rng.integers(SIDE, size=2).tolist()
        patch = tuple(
            slice(max(at - int(length) - 2, 0), at + int(length) + 3) for at in (row, column)
        )
        turn = complex(np.exp(1j * rng.normal(heading, disorder)))
        offsets = (x[patch] - column + 1j * (y[patch] - row)) * turn
        along = abs(offsets.real / length)
        across = offsets.imag / width + rng.normal(0, bend) * along**2
        body = along**bluntness + across**2 < 1
        if np.count_nonzero(labels[patch][body]) < 0.08 * np.count_nonzero(body):
            labels[patch][body & (labels[patch] == 0)] = label
    return labels


def _beam(rng: Generator) -> np.ndarray:
    """A lamp's light, which fades from 1 without any edge."""
    y, x = np.indices((SIDE, SIDE), np.float32) - rng.uniform(50, SIDE - 50, (2, 1, 1)).astype("f4")
    return np.exp(-(x**2 + y**2) / log_uniform(rng, 50, 150) ** 2)


def _rim(rng: Generator) -> np.ndarray:
    """The glint or shadow on the wall of a dish, which crosses the field."""
    radius, (y, x) = log_uniform(rng, 150, 900), np.indices((SIDE, SIDE), np.float32) - SIDE / 2
    center = complex((radius - rng.uniform(0, 100)) * np.exp(2j * np.pi * rng.random()))
    profile = np.exp(-np.square((abs(x + 1j * y - center) - radius) / log_uniform(rng, 1, 7)))
    return profile * (rng.normal(0, 0.8) + rng.uniform(0, 0.4) * clouds(rng, SIDE, 150))


def outline_distances(labels: np.ndarray) -> np.ndarray:
    """Each pixel's distance from its cell's outline, also where that touches another cell."""
    values, cross = labels.astype(np.float32), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    inner = (cv2.dilate(values, cross) == cv2.erode(values, cross)) & (labels > 0)
    return cv2.distanceTransform(inner.view(np.uint8), cv2.DIST_L2, 5).clip(0, SIDE)


def depths_of(labels: np.ndarray) -> np.ndarray:
    """From 0 on each cell's outline to 1 in its core."""
    distances, deepest = outline_distances(labels), np.ones(labels.max() + 1, np.float32)
    np.maximum.at(deepest, labels.ravel(), distances.ravel())
    return (distances / (CORE * deepest[labels])).clip(0, 1)
