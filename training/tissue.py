"""Stained sections to learn from, as the package shows them: the nuclear stain alone.

Most are generated. The few stained micrographs are used as they are, and the others lend their
nuclei to generated tissue. The maps are those of `fields`, of which the last two are
hardly used: the nuclei are always dark, and their size is measured.
"""

from pathlib import Path

import cv2
import numpy as np
from distortions import Example, blur, clouds, grain, log_uniform, stored, view
from fields import SIDE, Fields, depths_of, outline_distances
from numpy.random import Generator
from PIL import Image

from imgkmeans.masks.marks.cells import blurred


class Sections(Fields):
    """Endless random examples from the folder that `Fields` reads."""

    def __init__(self, folder: Path, rng: Generator, hold_out: bool) -> None:
        super().__init__(folder, rng, hold_out)
        paths = enumerate(sorted((folder / "images").iterdir()))
        images = [Image.open(p) for n, p in paths if not (hold_out and self.is_held_out(n, p))]
        self.stained = [number for number, image in enumerate(images) if image.mode == "RGB"]
        for number in self.stained:  # unmixing leaves about the red channel
            self.fields[number][..., 0] = images[number].getchannel("R")

    def example(self) -> Example:
        """Mostly a section, and at times any field, since not all that is violet is tissue."""
        rng = self.rng
        kind = rng.choice(["generated", "borrowed", "stained", "any"], p=[0.7, 0.15, 0.12, 0.03])
        radius = log_uniform(rng, 4, 18) if rng.random() < 0.96 else log_uniform(rng, 18, 32)
        if kind == "any":
            plane, step, maps = super().example()
            return Example(blurred(plane), step, maps)
        if kind == "generated":
            labels, kinds = _crowded_nuclei(rng, radius)
            cells, depths = (labels > 0).astype(np.float32), depths_of(labels)
            image = _in_tissue(rng, _chromatin(rng, labels, kinds, radius), cells, radius)
        else:
            number = rng.choice(self.stained if kind == "stained" else len(self.fields))
            scale = float(np.clip(radius / self.radii[number], 0.5, 1.3))
            radius, field = scale * float(self.radii[number]), self.fields[number]
            image, cells, depths = cv2.split(view(rng, field, SIDE, scale, rng.choice([0, 180])))
            if kind == "stained":
                image = image ** rng.uniform(0.3, 0.8)
            else:
                is_light = np.median(field[::8, ::8, 0]) < 100
                stain = image if is_light else -np.log(image + 0.03)
                stain = (stain - np.percentile(stain[::4, ::4], 20)).clip(0)
                stain *= cells.sum() / ((stain * cells).sum() + 1e-6)
                image = _in_tissue(rng, stain.clip(0, 2.5), cells, radius)
        image, step = stored(rng, image / image.max(), 0.2)
        plane, nothing = 1 - blurred(image), np.zeros_like(cells)
        if radius < 12 and rng.random() < 0.07:
            # The package may look at a quarter of the size, where such nuclei are mere specks.
            small = cv2.resize(plane, (SIDE // 4, SIDE // 4), interpolation=cv2.INTER_AREA)
            return Example(np.pad(small, (0, SIDE - len(small)), "symmetric"), step, [nothing] * 4)
        return Example(plane, step, [cells, depths, nothing, nothing])


class FieldsAndSections(Fields):
    """What the general network learns from. It gets the sections that have no known colours."""

    def example(self) -> Example:
        """Mostly a field, and at times a generated section in grey."""
        rng = self.rng
        if rng.random() > 0.07:
            return super().example()
        radius = log_uniform(rng, 4, 14)
        labels, kinds = _crowded_nuclei(rng, radius)
        cells, nothing = (labels > 0).astype(np.float32), np.zeros(labels.shape, np.float32)
        image = _in_tissue(rng, _chromatin(rng, labels, kinds, radius), cells, radius)
        image *= np.exp(-rng.uniform(0, 0.3) * blur(_stroma(rng, cells, radius) * (1 - cells), 1))
        image, step = stored(rng, image / image.max(), 0.2)
        return Example(1 - image, step, [cells, depths_of(labels), nothing, nothing])


def _in_tissue(rng: Generator, stain: np.ndarray, cells: np.ndarray, radius: float) -> np.ndarray:
    """The light that passes through nuclei of about unit stain and the tissue around them."""
    around = rng.uniform(0.05, 0.48) * _stroma(rng, cells, radius)
    stain = stain + around + cells * (rng.uniform(0.4, 1) * blur(around, 3) - around)
    # A section is thicker than the depth of field, so outlines are soft in places.
    softness = (rng.uniform(-0.2, 1) + 0.6 * clouds(rng, SIDE, 2 * radius)).clip(0, 1)
    stain += softness * (blur(stain, radius * rng.uniform(0.1, 0.32)) - stain)
    stain = _warped(rng, stain, max(2, 0.4 * radius), radius * rng.uniform(0, 0.07))
    stain *= np.exp(rng.uniform(0.03, 0.2) * _granules(rng, radius))
    stain *= np.exp(rng.uniform(0, 0.4) * clouds(rng, SIDE, 8 * radius))  # uneven staining
    stain = blur(stain, min(radius / 10, 2) * rng.uniform(0.35, 1))
    stain += log_uniform(rng, 0.01, 0.08) * grain(rng, SIDE)
    return np.exp(-log_uniform(rng, 0.2, 1.1) * stain)


def _granules(rng: Generator, radius: float) -> np.ndarray:
    """Noise of about unit variance, at the sizes of clumps of chromatin."""
    sizes, weights = radius * np.array([0.14, 0.25, 0.45]), np.sqrt(rng.dirichlet([1.5, 2, 1]))
    layers = [clouds(rng, SIDE, max(1.3, size)) for size in sizes]
    return np.tensordot(weights.astype(np.float32), layers, 1)


def _chromatin(rng: Generator, labels: np.ndarray, kinds: np.ndarray, radius: float) -> np.ndarray:
    """Each nucleus's stain, about 1: dense, or pale with a dark envelope, clumps and nucleoli."""
    count = len(kinds)
    paleness = (rng.uniform(0, 0.7) + rng.normal(0, 0.2, count)).clip(0, 0.85)
    paleness = (paleness * np.array([0.2, 1, 0.5])[kinds]).astype(np.float32)[labels]
    tones = np.array([1.5, 1, 1.1])[kinds] * np.exp(rng.normal(0, rng.uniform(0.15, 0.45), count))
    # People draw an outline a little outside of the stain.
    inset = outline_distances(labels) - radius * rng.uniform(0, 0.1)
    envelope = np.exp(-inset.clip(0) / max(1, radius * rng.uniform(0.08, 0.25)))
    envelope *= (rng.uniform(0.4, 1.1) + 0.45 * clouds(rng, SIDE, max(2, radius / 2))).clip(0)
    nucleoli = (clouds(rng, SIDE, max(2, radius * rng.uniform(0.25, 0.6))) - 1.3).clip(0, 0.5)
    stain = 1 - paleness * (1 - envelope) + rng.uniform(0, 3) * nucleoli * (paleness + 0.2)
    stain += (
        rng.uniform(0.05, 0.6) * _granules(rng, radius * rng.uniform(0.9, 1.5)) * (paleness + 0.5)
    )
    stain *= np.exp(rng.uniform(0, 0.25) * clouds(rng, SIDE, 1.2 * radius))
    return (labels > 0) * (inset + 1).clip(0, 1) * tones.astype(np.float32)[labels] * stain.clip(0)


def _stroma(rng: Generator, cells: np.ndarray, radius: float) -> np.ndarray:
    """Cytoplasm, fibres and membranes, about 1, with the clear gaps of vessels and vacuoles."""
    outside = (cells < 0.5).view(np.uint8)
    away, owners = cv2.distanceTransformWithLabels(outside, cv2.DIST_L2, 3)
    granules = _granules(rng, 1.5 * radius)
    texture = rng.uniform(0.08, 0.4) * granules + rng.uniform(0, 0.3) * clouds(
        rng, SIDE, 7 * radius
    )
    texture += rng.uniform(0, 0.25) * clouds(rng, SIDE, 2 * radius)
    if rng.random() < 0.7:
        fibrous = (0.5 + clouds(rng, SIDE, 10 * radius)).clip(0, 1)
        texture += rng.uniform(0.1, 0.6) * fibrous * _fibers(rng, radius)
    stain = np.exp(texture.clip(-2, 0.8))
    if rng.random() < 0.6:  # the cytoplasm takes up some of the nuclear stain
        stain *= 1 + rng.uniform(0, 0.7) * np.exp(-away / (radius * rng.uniform(0.3, 1.5)))
    if rng.random() < 0.35:  # or it has shrunk away from some nuclei
        widths = radius * (rng.uniform(-0.2, 0.5) + 0.4 * clouds(rng, SIDE, 2 * radius))
        stain *= 1 - rng.uniform(0.5, 1) * (widths - away).clip(0, 1)
    if rng.random() < 0.35:
        borders = cv2.morphologyEx(owners.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2)))
        membranes = _warped(rng, np.sign(borders), radius, 0.15 * radius) * (away > 2)
        stain += rng.uniform(-1, 1.5) * blur(membranes, 0.1 * radius) * (1 + 0.3 * granules)
    for size in rng.uniform(0.6, 2), rng.uniform(3, 12):
        if rng.random() < 0.6:
            gaps = clouds(rng, SIDE, size * radius) + 0.3 * granules / size**0.5
            clear = (gaps - rng.uniform(0, 1.6)) * rng.uniform(0.6, 2) * size
            stain *= 1 - 0.95 * clear.clip(0, 1)
    specks = (clouds(rng, SIDE, max(1.5, 0.3 * radius)) - rng.uniform(1.9, 3)).clip(0, 0.4)
    return (stain + 5 * specks).clip(0)


def _fibers(rng: Generator, radius: float) -> np.ndarray:
    """Wavy streaks of about unit variance."""
    width, length = max(1.2, radius * rng.uniform(0.15, 0.5)), radius * rng.uniform(1.5, 6)
    noise = rng.standard_normal((int(SIDE / width) + 2, int(SIDE / length) + 2), np.float32)
    streaks = cv2.resize(noise, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)
    turn = cv2.getRotationMatrix2D((SIDE / 2, SIDE / 2), rng.uniform(0, 180), 1)
    turned = cv2.warpAffine(streaks, turn, (SIDE, SIDE), borderMode=cv2.BORDER_REFLECT)
    return _warped(rng, turned, 5 * radius, radius * rng.uniform(0.2, 1.2))


def _crowded_nuclei(rng: Generator, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """Labels of uneven ellipses that press against each other, and each label's kind.

    The kinds are 0 for lymphocytes, 1 for epithelial nuclei and 2 for spindles.
    """
    labels, nearest = np.zeros((SIDE, SIDE), np.float32), np.full((SIDE, SIDE), 9, np.float32)
    shares = rng.dirichlet([0.5, 1.2, 0.45])
    tries = min(int(log_uniform(rng, 0.2, 2.6) * SIDE**2 / (np.pi * radius**2)) + 1, 900)
    kinds = rng.choice(3, tries + 1, p=shares)
    sizes = radius * np.array([0.7, 1.1, 0.8])[kinds] * np.exp(rng.normal(0, 0.23, tries + 1))
    stretches = np.exp(np.array([0.15, 0.48, 0.8])[kinds] * rng.uniform(0.1, 1, tries + 1))
    flow = rng.uniform(0, np.pi) + 0.6 * clouds(rng, SIDE, SIDE / 2)
    is_bare = clouds(rng, SIDE, 8 * radius) > rng.uniform(0, 2.5)
    gap, disorder = rng.uniform(1.3, 2), rng.choice([0.2, 3])
    for label, (y, x) in enumerate(rng.integers(SIDE, size=(tries, 2)).tolist(), 1):
        if nearest[y, x] < gap or is_bare[y, x]:
            continue
        reach = int(2.1 * sizes[label] * stretches[label])
        top, left = max(y - reach, 0), max(x - reach, 0)
        patch = np.s_[top : y + reach + 1, left : x + reach + 1]
        rows, columns = (np.arange(n, dtype=np.float32) for n in nearest[patch].shape)
        turn = np.exp(1j * (flow[y, x] + rng.normal(0, disorder))) / sizes[label]
        offsets = ((columns + left - x) + 1j * (rows + top - y)[:, None]) * complex(turn)
        stretch = float(stretches[label])
        distances = np.hypot(offsets.real / stretch, offsets.imag * stretch)
        if (nearest[patch][distances < 0.55] < 0.8).any():
            continue
        labels[patch][distances < np.minimum(nearest[patch], 1)] = label
        np.minimum(nearest[patch], distances, out=nearest[patch])
    return _warped(rng, labels, 1.5 * radius, rng.uniform(0.02, 0.13) * radius).astype(int), kinds


def _warped(rng: Generator, image: np.ndarray, size: float, shift: float) -> np.ndarray:
    """An image whose pixels are moved by about `shift`, alike over stretches of `size`."""
    y, x = (at + shift * clouds(rng, len(image), size) for at in np.indices(image.shape, "f4"))
    return cv2.remap(image, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT)
