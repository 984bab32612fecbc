"""Signs that an image's values are data, which even an invisible change would spoil.

A picture has soft edges, and its channels change together, because most of its detail is light and
shade. Label maps lack the first; packed textures and numbers split over channels lack the second.
"""

from typing import NamedTuple

import numpy as np

from imgkmeans.imaging.depth import to_depth, to_rgba

_SAMPLE = 1 << 18  # about how many pixels are looked at, in whole rows
_FEWEST = 64  # a test on fewer of them than this is not trusted
_ROUNDING = 2  # levels by which neighbours in a smooth gradient may differ
_EDGE = 24  # a difference of so many levels is an edge, and not noise
_HIDDEN_DETAIL = 400  # pixels, about a word of text; editors leave fewer specks around an icon
_DARK = 64  # every real picture has some level above this
_MOST_THIN = 0.15  # the share of border pixels in thin lines: 0.05 in class maps, and 0.5 in text
_MOST_BLENDS = 0.2  # the share of a class map's border colours that may occur only in thin lines
_UNRELATED = 0.25, 0.42  # the `_gray_share` of independent channels is 1/3; photos have over 0.7
_UNIT_TOLERANCE, _UNIT_SHARE = 0.05, 0.8  # how near to 1 a normal's length is, and how often


class _Neighborhoods(NamedTuple):
    """Sampled pixels and their four neighbours, each as 8-bit RGBA of shape (4, count)."""

    center: np.ndarray
    left: np.ndarray
    right: np.ndarray
    above: np.ndarray
    below: np.ndarray

    @classmethod
    def of(cls, pixels: np.ndarray) -> "_Neighborhoods":
        rows = pixels.reshape(-1, *pixels.shape[2:])
        chosen = np.arange(1, len(rows) - 1, _row_step(pixels))
        above, own, below = (
            np.moveaxis(to_rgba(to_depth(rows[chosen + down], np.uint8)), -1, 0)
            for down in (-1, 0, 1)
        )
        parts = own[..., 1:-1], own[..., :-2], own[..., 2:], above[..., 1:-1], below[..., 1:-1]
        return cls(*(part.astype(np.int16, order="C").reshape(4, -1) for part in parts))

    def where(self, chosen: np.ndarray) -> "_Neighborhoods":
        return _Neighborhoods(*(each.compress(chosen, axis=1) for each in self))

    def steps(self) -> np.ndarray:
        """The greatest difference of any channel from each neighbour, of shape (4, count)."""
        return np.array([np.abs(each - self.center).max(0) for each in self[1:]])

    def second_differences(self) -> np.ndarray:
        """Those of red, green and blue, across and then down, of shape (3, 2 * count)."""
        center, left, right, above, below = (each[:3] for each in self)
        return np.hstack([2 * center - left - right, 2 * center - above - below])


def sign_of_data(pixels: np.ndarray, palette: np.ndarray | None) -> str | None:
    """Why (frames, height, width, channels) pixels seem to be data, if they do.

    `palette` has their distinct RGBA colours, or is None if there are more than 256.
    """
    sample = _Neighborhoods(*(each * (each[3] > 0) for each in _Neighborhoods.of(pixels)))
    if _are_small_numbers(sample.center[:3]) and may_be_classes(palette):
        return "its values are too small for a picture, and may be labels"
    if _is_hard(sample.center[3]) and _are_regions(sample):
        return "it has only flat regions with hard borders, which may be labels"
    if palette is not None:  # so few colours may pass the tests below by chance
        return None
    # Faint pixels have imprecise colours, and flat ones may be a mere background.
    solid = sample.where(np.min([each[3] for each in sample], axis=0) >= _DARK)
    detail = solid.where(solid.steps().max(0) > 0)
    if detail.center.shape[1] >= _FEWEST and _are_unrelated(detail):
        return "its channels are unrelated, as in a map of heights, normals or materials"
    shading = detail.where(detail.steps().max(0) < _EDGE)
    if shading.center.shape[1] >= _FEWEST and _are_unit_vectors(shading):
        return "its colours are unit vectors, as in a normal map"
    return None


def may_be_classes(palette: np.ndarray | None) -> bool:
    """Whether there are few colours and no soft alpha, as in a noisy class map or in pixel art."""
    return palette is not None and _is_hard(palette[:, 3])


def hides_picture(pixels: np.ndarray) -> bool:
    """Whether there is detail under clear pixels, and not just the fills and streaks of editors."""
    if pixels.shape[-1] % 2:
        return False
    sample = _Neighborhoods.of(pixels)
    hidden = sample.where(np.max([each[3] for each in sample], axis=0) == 0)
    across, down = np.split(np.abs(hidden.second_differences()).max(0), 2)
    detail = np.count_nonzero(np.minimum(across, down) > _ROUNDING)
    return bool(detail * _row_step(pixels) >= _HIDDEN_DETAIL)


def _row_step(pixels: np.ndarray) -> int:
    return 1 + pixels[..., 0].size // _SAMPLE


def _is_hard(alpha: np.ndarray) -> bool:
    return bool(np.isin(alpha, (0, alpha.max(initial=0))).all())


def _are_small_numbers(colors: np.ndarray) -> bool:
    """Whether all values are as low as class numbers, apart from 255, which marks no label."""
    return bool(0 < colors[colors < 255].max(initial=0) < _DARK and np.ptp(colors, axis=1).any())


def _are_regions(sample: _Neighborhoods) -> bool:
    """Whether borders are plain steps between areas: no strokes, blends or bands of a gradient."""
    steps = sample.steps()
    differs, at_border = steps > 0, steps.max(0) > 0
    if np.count_nonzero(at_border) < _FEWEST:
        return False
    is_thin = (differs[0] & differs[1]) | (differs[2] & differs[3])
    is_banded = steps.max() <= _ROUNDING or np.mean(steps[differs] > 1) < _MOST_THIN
    if is_banded or is_thin[at_border].mean() > _MOST_THIN:
        return False
    keys = np.ravel_multi_index(tuple(sample.center[:3]), (256,) * 3)
    fills_area = np.isin(np.unique(keys[at_border]), keys[~is_thin])
    return bool(1 - fills_area.mean() <= _MOST_BLENDS)


def _are_unit_vectors(detail: _Neighborhoods) -> bool:
    """Whether colours are normals. If z is left out, x and y scatter within the unit circle."""
    vectors = detail.center[:3] / 127.5 - 1
    if np.mean(np.abs(np.linalg.norm(vectors, axis=0) - 1) < _UNIT_TOLERANCE) > _UNIT_SHARE:
        return True
    x, y = vectors[:2]
    is_centered = np.hypot(x.mean(), y.mean()) < 2 * _UNIT_TOLERANCE
    in_circle = np.hypot(x, y).max() < 1 + _UNIT_TOLERANCE
    return bool(
        is_centered and in_circle and _gray_share(detail.second_differences()) < _UNRELATED[1]
    )


def _are_unrelated(detail: _Neighborhoods) -> bool:
    """Whether a channel is unused, or an edge in one says nothing of the others."""
    if detail.center[:3].max(1).min() <= _ROUNDING:
        return True
    changes = detail.second_differences()
    edges = changes[:, np.abs(changes).max(0) >= _EDGE]
    return edges.shape[1] >= _FEWEST and _UNRELATED[0] < _gray_share(edges) < _UNRELATED[1]


def _gray_share(changes: np.ndarray) -> float:
    """How much of the energy of (3, count) changes of colour lies along the grey axis."""
    changes = changes.astype(float)
    return np.square(changes.sum(0)).sum() / max(3 * np.square(changes).sum(), 1)
