"""Inputs of many kinds, drawn or made from one photo, for breadth.py."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT = 768, 512


@dataclass
class Input:
    """An array with its reading options, and the forms that peers take."""

    array: np.ndarray
    reading: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def channels(self) -> np.ndarray:
        """With a channel axis, last."""
        is_gray = self.array.ndim == 2 or self.reading.get("channel_axis", -1) is None
        return self.array[..., None] if is_gray else self.array

    @property
    def pixels(self) -> int:
        return self.channels[..., 0].size

    @cached_property
    def points(self) -> np.ndarray:
        return self.channels.reshape(-1, self.channels.shape[-1]).astype(np.float32)

    @cached_property
    def picture(self) -> Image.Image:
        """In 8 bits, with a volume's planes one under another, and three of many bands."""
        rows = self.channels.reshape(-1, *self.channels.shape[-2:])
        rows = rows[..., :3] if rows.shape[-1] > 4 else rows
        rows = (rows >> 8 * (rows.itemsize - 1)).astype(np.uint8)
        return Image.fromarray(rows[..., 0] if rows.shape[-1] == 1 else rows)

    @cached_property
    def rgb(self) -> np.ndarray:
        return np.array(self.picture.convert("RGB"))

    @cached_property
    def hints(self) -> np.ndarray:
        """A stroke of 1 in the middle, and one of 2 along the top."""
        hints = np.zeros(self.channels.shape[:-1], np.uint8)
        height, width = hints.shape[-2:]
        hints[..., height // 2, width // 3 : width // 2], hints[..., 2, :] = 1, 2
        return hints


def resized(photo: Image.Image, width: int = WIDTH, height: int = HEIGHT) -> np.ndarray:
    return np.array(photo.resize((width, height), Image.Resampling.BICUBIC))


def grain(shape: tuple[int, ...], levels: int, dtype: type = np.uint8) -> np.ndarray:
    return np.random.default_rng(0).integers(levels, size=shape, dtype=dtype)


def enlarged(photo: Image.Image, width: int, height: int) -> Input:
    """With a sensor's grain put back."""
    return Input(resized(photo, width, height).clip(0, 251) + grain((height, width, 3), 5))


def gradient(photo: Image.Image) -> Input:
    down, across = np.mgrid[: 1 : HEIGHT * 1j, : 1 : WIDTH * 1j]
    return Input((255 * np.dstack([across, down, 1 - across * down])).round().astype(np.uint8))


def screenshot(photo: Image.Image) -> Input:
    screen = Image.new("RGB", (WIDTH, HEIGHT), "white")
    pen = ImageDraw.Draw(screen)
    pen.rectangle((0, 0, 150, HEIGHT), "#e8ecf1")
    pen.rectangle((0, 0, WIDTH, 36), "#24407a")
    for line, top in enumerate(range(48, HEIGHT, 18)):
        pen.text((12, top), f"Folder {line}", "#1a5fb4", font_size=13)
        pen.text((165, top), f"{line**5} files were saved, and none was lost", "#222", font_size=13)
    screen.paste(photo.resize((200, 140)), (540, 60))
    return Input(np.array(screen))


def deep_gray(photo: Image.Image) -> np.ndarray:
    return resized(photo.convert("L")) * np.uint16(256) + grain((HEIGHT, WIDTH), 256)


def rgba(photo: Image.Image) -> Input:
    """A vignette: opaque in the middle and clear in the corners."""
    distance = resized(Image.radial_gradient("L")).astype(int)
    return Input(np.dstack([resized(photo), (4 * (225 - distance)).clip(0, 255).astype(np.uint8)]))


def bands(photo: Image.Image) -> Input:
    mixes = np.random.default_rng(0).dirichlet([1, 1, 1], 100).T.astype(np.float32)
    spectra = (resized(photo) @ (240 * mixes)).astype(np.uint16)
    return Input(spectra + grain(spectra.shape, 1024, np.uint16), {"channel_axis": -1})


def volume(photo: Image.Image) -> Input:
    gray = resized(photo.convert("L"), 176, 176)
    return Input(np.stack([gray[at : at + 128, :128] for at in range(24)]), {"channel_axis": None})


def clip(photo: Image.Image) -> Input:
    """A pan of eight frames."""
    scene = resized(photo, 312, 208)
    return Input(np.stack([scene[:192, 8 * at :][:, :256] for at in range(8)]))


def two_colors(photo: Image.Image) -> Input:
    gray = resized(photo.convert("L"))
    return Input(np.array([[20, 30, 90], [250, 240, 200]], np.uint8)[1 * (gray > gray.mean())])


def many_colors(photo: Image.Image) -> Input:
    """Exactly 4,096, in tiles."""
    colors = (17 * np.indices((16, 16, 16), np.uint8)).reshape(3, 64, 64).T
    return Input(colors.repeat(HEIGHT // 64, 0).repeat(WIDTH // 64, 1))


INPUTS: dict[str, Callable[[Image.Image], Input]] = {
    "icon": lambda photo: Input(resized(photo, 64, 64)),
    "photo": lambda photo: Input(resized(photo)),
    "4mp": lambda photo: enlarged(photo, 2448, 1632),
    "24mp": lambda photo: enlarged(photo, 6000, 4000),
    "noise": lambda photo: Input(grain((HEIGHT, WIDTH, 3), 256)),
    "gradient": gradient,
    "screenshot": screenshot,
    "grey16": lambda photo: Input(deep_gray(photo)),
    "rgba": rgba,
    "bands": bands,
    "volume": volume,
    "clip": clip,
    "2-colours": two_colors,
    "4096-colours": many_colors,
}
