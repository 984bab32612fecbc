"""All that a fit needs to know of any number of pixels, in bounded memory.

The summaries of an image's tiles merge into exactly the summary of the whole.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.features.blocks import LARGEST_BLOCK, TEXTURE_BLURS, block_size, block_texture
from imgkmeans.features.position import Spacing, coordinates, voxel_size
from imgkmeans.imaging.histogram import BandHistogram, band_histogram
from imgkmeans.imaging.sampling import PixelSample, image_seed, sample_by_priority
from imgkmeans.imaging.window import Window, mask_rows
from imgkmeans.io.tiles.image import Tile, TiledImage
from imgkmeans.runtime import kernel
from imgkmeans.segmentation.bands import (
    Bands,
    as_measured,
    select_bands,
    white_of,
    without_faint_pixels,
)
from imgkmeans.segmentation.clustering.strata import Strata
from imgkmeans.segmentation.options import SegmentSettings

# A sample's capacity; a larger one finds smaller objects and takes longer. It is one pixel in 128,
# between these two sizes.
USUAL_SAMPLE, MOST_SAMPLE = 16_000, 128_000
PIXELS_PER_SAMPLE = 128
SAMPLES_PER_CLASS = 32  # at least
_WELL_SAMPLED = 16 * USUAL_SAMPLE  # up to this many pixels, the sample needs no strata
TEXTURE_HALO = (TEXTURE_BLURS + 2) * LARGEST_BLOCK


class Pixels(NamedTuple):
    """The tables of a summary's sample, with a row for each pixel."""

    pairs: NDArray  # (n, 2, bands): its values, and those of the pixel beside it, which show noise
    places: NDArray
    texture: NDArray


class Summary(NamedTuple):
    """A sample of the pixels and, if one band alone decides, its full histogram."""

    sample: PixelSample
    histogram: BandHistogram | None
    strata: Strata | None  # only for images so large that the sample may miss small objects
    capacity: int
    image: int  # the last image's number
    is_color: bool
    dtype: np.dtype
    name: str

    @property
    def pixels(self) -> Pixels:
        """What has been read of the sampled pixels."""
        return Pixels(*self.sample.tables)

    @property
    def is_empty(self) -> bool:
        """Whether every pixel was left out."""
        return not len(self.sample.positions)

    @property
    def white(self) -> int | None:
        """See `white_of`."""
        values = self.sample.tables[0] if self.histogram is None else self.histogram.values
        return white_of(self.dtype, values)

    def weighted_pixels(self) -> tuple[Pixels, NDArray]:
        """The sample and the strata that it missed, and how many pixels each stands for."""
        weights = np.full(len(self.sample.positions), self.sample.weight)
        if self.strata is None:
            return self.pixels, weights
        rare, counts = self.strata.missed_by(self.sample)
        tables = map(np.concatenate, zip(self.sample.tables, rare.tables[:-1], strict=True))
        return Pixels(*tables), np.concatenate([weights, counts])


def summary_halo(settings: SegmentSettings) -> int:
    """The overlap, in pixels, that a tile needs to be summarised."""
    return TEXTURE_HALO if settings.texture else 0


def summarize_image(image: TiledImage, settings: SegmentSettings, number: int = 0) -> Summary:
    """Summarise each tile, and merge. Each image `number` is sampled at other places."""
    image = without_faint_pixels(image.converted(partial(as_measured, settings=settings)))
    of_tile = partial(summarize, settings=settings, image=number)
    return image.reduce(of_tile, merge, summary_halo(settings))


def summarize(tile: Tile, settings: SegmentSettings, image: int = 0) -> Summary:
    """Summarise a tile's own pixels. It must be `as_measured`, and start at multiples of 16."""
    source, window = tile.source, tile.window
    selected = own = select_bands(source, settings)
    if tile.place.own != tile.place.read:  # the overlap is read for texture, but not sampled
        is_own, inner = np.zeros(window.shape, bool), tile.place.inner
        is_own[inner] = True if selected.visible is None else selected.visible[inner]
        own = selected._replace(visible=is_own)
    texture = None
    if settings.texture:
        block = block_size(window.whole)
        texture = block_texture(selected.pixels, selected.size, selected.visible, block)
    spacing = voxel_size(source, settings.spacing) if settings.spatial else None
    read = partial(_read, selected, window, spacing, texture)

    capacity = _capacity(window.whole_size, settings)
    chosen = sample_by_priority(window, own.visible, image_seed(settings.seed, image), capacity)
    histogram = strata = None
    if selected.size == 1 and not settings.spatial and not settings.texture:
        histogram = band_histogram(own.pixels[..., 0], own.visible)
    elif window.whole_size > _WELL_SAMPLED:
        strata = Strata.of_tile(own, window, read)
    facts = selected.is_color, source.pixels.dtype, source.metadata.name
    return Summary(read(chosen), histogram, strata, capacity, image, *facts)


def merge(first: Summary, second: Summary) -> Summary:
    """The summary of two tiles of one image, or of some images and the next one."""
    first, second = _matched(first, second), _matched(second, first)
    _check_compatible(first, second)
    one_image = first.image == second.image
    capacity = max(first.capacity, second.capacity, 0 if one_image else MOST_SAMPLE)
    histogram = first.histogram and second.histogram and first.histogram.merge(second.histogram)
    strata = None
    if histogram is None and (first.strata or not one_image):
        ours, theirs = (each.strata or Strata.of_sample(each.sample) for each in (first, second))
        strata = ours.merged(theirs)
    sample = first.sample.merged(second.sample, capacity)
    return first._replace(
        sample=sample, histogram=histogram, strata=strata, capacity=capacity, image=second.image
    )


def _capacity(pixels: int, settings: SegmentSettings) -> int:
    for_classes = 0 if settings.classes == "auto" else SAMPLES_PER_CLASS * settings.classes
    return max(USUAL_SAMPLE, min(pixels // PIXELS_PER_SAMPLE, MOST_SAMPLE), for_classes)


def _read(
    selected: Bands,
    window: Window,
    spacing: Spacing | None,
    textures: NDArray | None,
    chosen: PixelSample,
) -> PixelSample:
    """Fill in a sample's tables, and turn its positions into those in the whole image."""
    positions, priorities, _, limit = chosen
    pairs = np.empty((len(positions), 2, selected.size), selected.pixels.dtype)
    _read_pairs(selected.pixels, mask_rows(selected.visible), positions, pairs)
    places = texture = np.empty((len(positions), 0))
    if spacing is not None:
        along, indices = coordinates(window, spacing), np.unravel_index(positions, window.shape)
        places = np.array([along[axis][indices[axis]] for axis in range(window.whole[0] == 1, 3)]).T
    if textures is not None:
        planes, rows, columns = np.unravel_index(positions, window.shape)
        block = block_size(window.whole)
        texture = textures[:, planes, rows // block, columns // block].T
    return PixelSample(window.in_whole(positions), priorities, (pairs, places, texture), limit)


@kernel
def _read_pairs(pixels: NDArray, visible: NDArray, positions: NDArray, pairs: NDArray) -> None:
    """Each even column pairs with the next one, so that no pair straddles two tiles."""
    _, _, width, channels = pixels.shape
    for row, position in enumerate(positions):
        x = np.int64(np.uint64(position) % np.uint64(width))
        beside = position - x + min(x ^ 1, width - 1)
        if len(visible) and not visible.flat[beside]:
            beside = position
        for band in range(pairs.shape[2]):
            pairs[row, 0, band] = pixels.flat[position * channels + band]
            pairs[row, 1, band] = pixels.flat[beside * channels + band]


def _matched(summary: Summary, other: Summary) -> Summary:
    """Convert a summary to match another: grey to colour, and a picture to the greater depth."""
    if other.is_color and summary.pixels.pairs.shape[2] == 1:
        summary = _scaled(summary, np.ones(3, np.uint8), 1)._replace(histogram=None, is_color=True)
    if summary.dtype == other.dtype:
        return summary
    own, theirs = summary.white, other.white
    if not own or (theirs and own >= theirs):
        return summary
    if not theirs:
        return summary._replace(dtype=other.dtype)
    gain = theirs / own
    histogram = summary.histogram and summary.histogram._replace(
        values=summary.histogram.values * gain
    )
    return _scaled(summary, gain, gain)._replace(histogram=histogram, dtype=other.dtype)


def _scaled(summary: Summary, gains: NDArray | float, texture_gain: float) -> Summary:
    """Multiply the sampled pixels' bands by gains, which may broadcast one band to several."""

    def scaled(sample: PixelSample) -> PixelSample:
        pairs, places, texture, *counts = sample.tables
        return sample._replace(tables=(pairs * gains, places, texture * texture_gain, *counts))

    strata = summary.strata and Strata(scaled(summary.strata.sample), summary.strata.ends * gains)
    return summary._replace(sample=scaled(summary.sample), strata=strata)


def _check_compatible(first: Summary, second: Summary) -> None:
    bands, other_bands = first.pixels.pairs.shape[2], second.pixels.pairs.shape[2]
    if bands != other_bands:
        raise InputError(
            f"{second.name} has {other_bands} bands but {first.name} has {bands}; fit images of "
            "one kind together, or pick the same bands from each."
        )
    if first.is_color != second.is_color:
        raise InputError(
            f"Only one of {first.name} and {second.name} is declared as colour; name a space."
        )
    if first.pixels.places.shape[1] != second.pixels.places.shape[1]:
        raise InputError(
            f"Only one of {first.name} and {second.name} is a volume, so their positions do not "
            "compare; fit them apart, or with spatial=0."
        )
