"""The stains of a tissue section, and how much of each a pixel holds.

Stains add up in optical density, so each is a direction there (Ruifrok and Johnston,
"Quantification of histochemical staining by color deconvolution", 2001). Spherical k-means groups
the pixels' directions. The pure stains are the groups that mix to give the rest.
"""

import math
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.api import kmeans
from imgkmeans.errors import InputError, check_integer
from imgkmeans.imaging.sampling import visible_positions
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.reading import ImageLike, load, with_read_options
from imgkmeans.io.source import Source
from imgkmeans.runtime import map_blocks

# The usual optical densities in red, green and blue, as unit vectors.
HEMATOXYLIN = np.array([0.651, 0.701, 0.290])
COUNTERSTAINS = {"eosin": np.array([0.216, 0.801, 0.558]), "dab": np.array([0.269, 0.568, 0.778])}

LEAST_DENSITY = 0.15  # paler pixels are left out of the clustering, since their hue is noise
BLACK_DENSITY = 3  # so are those that pass this in every channel, such as black margins
LEAST_SHARE = 0.01  # of all stain: a smaller cluster is dirt or blood, and not a stain
DARKEST = 1 / 256  # of white: darker values are raised to this, since black has no logarithm
MOST_ANGLE = 20  # degrees by which an image's haematoxylin may differ from the usual one
LEAST_ANGLE = 10  # degrees: closer directions cannot be unmixed, since noise would prevail
LEAST_TEXTURE = 0.01  # of white: an image with less has a plain ground, which tissue seldom has

_SAMPLE = 1 << 12  # pixels that the stains are found in
_BLOCK_PIXELS = 1 << 14


class Stains(NamedTuple):
    """An image's stains, the nuclear one first."""

    white: NDArray[np.float32]  # the colour of bare glass
    vectors: NDArray[np.float64]  # (stains, 3): unit vectors in optical density
    names: tuple[str, ...] = ()  # only for haematoxylin with eosin or DAB
    is_certain: bool = False  # whether the image can hardly be anything but a section

    def unmix(self, source: Source) -> NDArray[np.float32]:
        """Each stain's amount, along the first axis."""
        matrix = np.linalg.pinv(self.vectors).T.astype(np.float32)
        rows = source.pixels.reshape(-1, source.pixels.shape[-1])
        amounts = np.empty((len(matrix), len(rows)), np.float32)

        def unmix_block(block: slice) -> None:
            amounts[:, block] = matrix @ _densities(rows[block, :3].T, self.white)

        map_blocks(unmix_block, len(rows), _BLOCK_PIXELS)
        return amounts.reshape(-1, *source.pixels.shape[:-1])

    def as_bands(self, source: Source) -> Source:
        """The stains' amounts as an image with named bands, for a table to measure."""
        metadata = Metadata(channel_names=self.names)
        return Source(np.stack([*self.unmix(source)], -1), 0, False, source.layout, metadata)


@with_read_options
def stains(image: ImageLike, count: int = 2, **reading: Any) -> NDArray[np.float32]:
    """The amount of each stain in a bright-field micrograph, the nuclear stain first.

    The stains' colours are found in the image. An amount is an optical density (the natural
    logarithm) against the image's brightest part, which should be bare glass.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
    count : int, default 2
        How many stains the image holds, from 1 to 3.
    """
    count, source = check_integer("count", count, 1, 3), load(image, **reading).require_pixels()
    if source.kind != "rgb":
        raise InputError(f"{source.metadata.name} is not in colour, so its stains are unknown.")
    amounts = np.stack([*_find_stains(*_sample(source), count).unmix(source)], -1)
    if source.visible is not None:
        amounts[~source.visible] = np.nan
    return amounts.reshape(*source.layout.shape, count)


def section_stains(source: Source) -> Stains | None:
    """The stains of a colour image, if it may be a bright-field section with haematoxylin."""
    colors, white = _sample(source)
    is_bright_field = 2 * white.min() > white.max() and 5 * np.median(colors[0]) > white[0]
    found = _find_stains(colors, white, 2) if is_bright_field else None
    if not found or not found.names:
        return None
    # Noise differs as much between neighbours as between pixels further apart, and tissue does not.
    rows = source.pixels[:, ::32, :, 1].astype(np.float32)
    near, far = (np.median(abs(rows - np.roll(rows, step))) for step in (1, 4))
    is_textured = far - near > LEAST_TEXTURE * white[1]
    return found._replace(is_certain=found.is_certain and is_textured)


def has_blue_dye(source: Source) -> bool:
    """Whether a colour image is mostly dark, and has something blue, cyan or magenta."""
    colors = _sample(source)[0].astype(np.float32, order="C")
    bluest = (colors[2] - np.minimum(colors[0], colors[1])).max()
    return bool(5 * bluest > colors.max() and 2 * np.median(colors[2]) < colors[2].max())


def _sample(source: Source) -> tuple[NDArray, NDArray[np.float32]]:
    """Some visible pixels as (3, n), and the colour of the brightest."""
    rows = source.pixels.reshape(-1, source.pixels.shape[-1])
    colors = rows.take(visible_positions(len(rows), source.visible, _SAMPLE), 0)[:, :3].T
    white = np.sort(colors.astype(np.float32, order="C"))[:, -1 - colors.shape[1] // 200]
    return colors, np.maximum(white, np.finfo(np.float32).tiny / DARKEST)


def _densities(colors: NDArray, white: NDArray[np.float32]) -> NDArray[np.float32]:
    """The optical densities of (3, n) colours."""
    shares = colors.astype(np.float32, order="C").clip(DARKEST * white[:, None], 2 * white[:, None])
    return -np.log(shares / white[:, None])


def _find_stains(colors: NDArray, white: NDArray[np.float32], count: int) -> Stains:
    densities = _densities(colors, white).clip(0).T
    lengths = np.linalg.norm(densities, axis=1)
    stained = (lengths > LEAST_DENSITY) & (densities.min(1) < BLACK_DENSITY)
    clusters = max(1, 8 * (count - 1))
    if np.count_nonzero(stained) < clusters:
        return Stains(white, np.array([HEMATOXYLIN, *COUNTERSTAINS.values()][:count]))
    weights = lengths[stained]
    points = densities[stained]
    found = kmeans(
        points, clusters, algorithm="spherical", init="split", weights=weights, max_iter=6
    )
    kept = np.bincount(found.labels, weights, clusters) > LEAST_SHARE * weights.sum()
    means, areas = found.centers[kept], np.bincount(found.labels, minlength=clusters)[kept]
    hues = means / np.linalg.norm(means, axis=1, keepdims=True)
    # A pen mark may lie further out than the stains, but mixtures of it fit few pixels.
    choices = np.array(list(combinations_with_replacement(range(len(hues)), count)))
    mixtures = (hues @ np.linalg.pinv(hues[choices])).clip(0) @ hues[choices]
    chosen = choices[(np.linalg.norm(mixtures - hues, axis=2) @ areas).argmin()]
    # Nuclear stains are blue or violet, and so absorb more red than the others.
    chosen = chosen[np.argsort(-hues[chosen, 0])]
    return _named(white, hues[chosen], means[chosen]) if count == 2 else Stains(white, hues[chosen])


def _named(white: NDArray, vectors: NDArray, means: NDArray) -> Stains:
    """Two stains, with names if they are known. `means` are their clusters' mean densities."""
    nuclear, other = vectors
    name = min(COUNTERSTAINS, key=lambda n: _angle(other - nuclear, COUNTERSTAINS[n] - nuclear))
    is_gray = _angle(nuclear, np.ones(3)) < LEAST_ANGLE / 2
    is_blue = not is_gray and _angle(nuclear, HEMATOXYLIN) < MOST_ANGLE
    if _angle(nuclear, other) < LEAST_ANGLE:  # the counterstain hardly shows
        other, is_known = COUNTERSTAINS[name], is_blue
    elif name == "eosin":
        # Eosin lets red through. Pink that does not is the nuclear stain, as in Feulgen's method.
        is_known = is_blue and means[1, 0] <= means[0, 0]
    else:  # strong DAB tints every nucleus, so that none is blue
        is_near = _angle(nuclear, HEMATOXYLIN) < 1.5 * MOST_ANGLE
        is_known = is_near and _angle(other, COUNTERSTAINS[name]) < MOST_ANGLE
    if not is_known:
        return Stains(white, vectors)
    if not is_blue:  # the hue nearest to the usual one, in the plane of the mixtures
        nuclear = HEMATOXYLIN @ np.linalg.pinv(vectors) @ vectors
    return Stains(white, np.array([nuclear, other]), ("hematoxylin", name), is_blue)


def _angle(first: NDArray, second: NDArray) -> float:
    """In degrees."""
    lengths = math.hypot(*first) * math.hypot(*second)
    return math.degrees(math.acos(min(max(first @ second / lengths, -1), 1))) if lengths else 0
