"""True alpha, spoiled in the ways that the refiner's first guesses are wrong."""

import cv2
import numpy as np
from distortions import blur, clouds, disc, log_uniform
from numpy.random import Generator


def rough_guess(rng: Generator, alpha: np.ndarray) -> np.ndarray:
    """Alpha as the semantic head or saliency sees it: vague, displaced, and without detail."""
    side, scale = len(alpha), log_uniform(rng, 1.2, 5)
    shape = (blur(alpha, scale * rng.uniform(0.4, 1.5)) > rng.uniform(0.25, 0.55)).astype(
        np.float32
    )
    if rng.random() < 0.5:  # gaps and holes are overlooked, wholly or in part
        closed = cv2.morphologyEx(shape, cv2.MORPH_CLOSE, disc(scale * rng.uniform(1, 4)))
        shape += min(rng.uniform(0.3, 1.2), 1) * (closed - shape)
    if rng.random() < 0.35:
        shape += rng.uniform(0, 0.7) * (alpha - shape)
    belief = blur(_warped(rng, shape, scale * rng.uniform(0.1, 0.6), scale * 8), scale)
    belief = belief.clip(0.002, 0.998)
    odds = np.log(belief / (1 - belief)) + rng.normal(0.1, 0.35)
    odds += rng.uniform(0, 0.7) * clouds(rng, side, scale * 4)
    if rng.random() < 0.3:  # an area where the head cannot make up its mind
        unsure = (2 * clouds(rng, side, rng.uniform(25, 70)) - 1).clip(0, 1)
        odds += unsure * (0.15 * odds + clouds(rng, side, 25) - odds)
    if rng.random() < 0.25:
        return cv2.blur((odds > 0).astype(np.float32), (5, 5))
    return 1 / (1 + np.exp(-odds * rng.uniform(0.9, 2)))


def tight_guess(rng: Generator, alpha: np.ndarray) -> np.ndarray:
    """A mask as it is cut from a plain backdrop: every part is there, a pixel or two off."""
    shape = blur(alpha, rng.uniform(0.3, 0.8))
    level = rng.uniform(0.05, 0.55) * (1 + 0.15 * clouds(rng, len(alpha), 8))
    mask = (_warped(rng, shape, rng.uniform(0, 0.6), 10) > level).astype(np.float32)
    if rng.random() < 0.15:
        mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, disc(rng.uniform(1, 3)))
    if rng.random() < 0.08:
        mask = cv2.dilate(mask, disc(1))
    return cv2.GaussianBlur(mask, (3, 3), 0)


def trimap(rng: Generator, alpha: np.ndarray) -> np.ndarray:
    """1 well within the subject and -1 well outside it, as a person would paint them."""
    signs, margin = np.zeros(alpha.shape, np.int8), log_uniform(rng, 1.5, 12)
    for sign, pure in (1, alpha > 0.98), (-1, alpha < 0.02):
        depth = cv2.distanceTransform(pure.astype(np.uint8), cv2.DIST_L2, 3)
        signs[depth > margin * np.exp(rng.normal(0, 0.3) + 0.3 * clouds(rng, len(alpha), 40))] = (
            sign
        )
    return signs


def _warped(rng: Generator, plane: np.ndarray, distance: float, size: float) -> np.ndarray:
    side = len(plane)
    y, x = (at + distance * clouds(rng, side, size) for at in np.indices(plane.shape, np.float32))
    return cv2.remap(plane, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
