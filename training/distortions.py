"""Random changes that a camera, a scanner or a microscope makes to an image."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator


class Example(NamedTuple):
    """An image in which marks are high, and the four maps that the network should give."""

    plane: np.ndarray
    step: float
    maps: list[np.ndarray]  # from 0 to 1


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """A number that is as likely to be in one octave as in another."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def ramp(value: float, low: float, high: float) -> float:
    """0 up to `low`, 1 from `high`, and straight between."""
    return float(np.interp(value, (low, high), (0, 1)))


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur."""
    return cv2.GaussianBlur(image, (0, 0), sigma)


def disc(radius: float) -> np.ndarray:
    """A round structuring element."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius) + 1,) * 2)


def clouds(rng: Generator, side: int, size: float) -> np.ndarray:
    """Smooth noise of about unit variance, with features of this many pixels."""
    count = int(side / size) + 2
    coarse = rng.standard_normal((count, count), np.float32)
    return cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC)


def grain(rng: Generator, side: int) -> np.ndarray:
    """Noise of about unit variance, white or clumped."""
    return clouds(rng, side, 1 if rng.random() < 0.6 else rng.uniform(1, 3))


def view(rng: Generator, layers: np.ndarray, side: int, scale: float, angle: float) -> np.ndarray:
    """A random square of a byte image, scaled, turned and mirrored at its edges, from 0 to 1."""
    size = np.array(layers.shape[1::-1])
    margin = np.minimum(size / 2, 0.5 * side / scale)
    center = rng.uniform(margin, size - margin)
    finer = 2 if scale < 0.7 else 1  # drawn larger and then averaged, against aliasing
    matrix = cv2.getRotationMatrix2D(tuple(center), angle, scale * finer)
    matrix[0] *= rng.uniform(0.9, 1.1) if scale != 1 else 1
    matrix[:, 2] = (side * finer / 2 - matrix[:, :2] @ center).round()
    seen = cv2.warpAffine(layers, matrix, (side * finer,) * 2, borderMode=cv2.BORDER_REFLECT)
    return cv2.resize(seen, (side, side), interpolation=cv2.INTER_AREA) * np.float32(1 / 255)


def rectangle(rng: Generator, side: int, least: float, most: float) -> np.ndarray:
    """The coverage of a rectangle, upright or askew, whose sides are between these shares."""
    size = rng.uniform(least, most, 2) * side
    slack = abs(side - size) / 2 + 0.05 * side
    center = side / 2 + rng.uniform(-slack, slack)
    corners = cv2.boxPoints((tuple(center), tuple(size), rng.choice([0, rng.normal(0, 6)])))
    drawn = np.zeros((side, side), np.uint8)
    cv2.fillConvexPoly(drawn, corners.round().astype(np.int32), 255)
    covered = drawn * np.float32(1 / 255)
    return blur(covered, rng.uniform(0.4, 1.5)) if rng.random() < 0.6 else covered


def lighting(rng: Generator, side: int) -> np.ndarray:
    """Uneven light up to 1, sometimes with the edge of a shadow."""
    light = np.exp(rng.uniform(0.03, 0.3) * clouds(rng, side, side / rng.uniform(0.5, 3)))
    if rng.random() < 0.25:  # a lamp's spot
        y, x = np.ogrid[:side, :side]
        spot = np.hypot(y - rng.uniform(0, side), x - rng.uniform(0, side)).astype(np.float32)
        light = rng.uniform(0.15, 1) + np.exp(-np.square(spot / (side * rng.uniform(0.3, 0.9))))
    elif rng.random() < 0.45:
        edge = clouds(rng, side, side / rng.uniform(0.5, 2)) * log_uniform(rng, 3, 40)
        light *= 1 - rng.uniform(0.05, 0.27) * (1 + np.tanh(edge))
    return light / light.max()


def stored(rng: Generator, image: np.ndarray, jpeg: float) -> tuple[np.ndarray, float]:
    """An image as it is read back from 8 bits, with its brightest pixel at 1, and its step."""
    levels = (image.clip(0, 1) * 255 + 0.5).astype(np.uint8)
    if rng.random() < jpeg:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 95))]
        levels = cv2.imdecode(cv2.imencode(".jpg", levels, quality)[1], cv2.IMREAD_GRAYSCALE)
    brightest = max(int(levels.max()), 1)
    return levels * np.float32(1 / brightest), 1 / max(brightest, 50)
