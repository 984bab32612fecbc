"""All that a fit needs to know of any number of pixels, in bounded memory.

The summaries of an image's tiles merge into exactly the summary of the whole.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.features.blocks import LARGEST_BLOCK, TEXTURE_BLURS, block_size, block_texture
from imgkmeans.features.position import Spacing, coordinates, voxel_size
from imgkmeans.imaging.histogram import BandHistogram, band_histogram
from imgkmeans.imaging.sampling import (
    PRIORITIES,
    PrioritySample,
    image_seed,
    lower_limit,
    priority_sample,
)
from imgkmeans.imaging.window import Window
from imgkmeans.io.tiles.image import Region, Tile, TiledImage
from imgkmeans.runtime import Progress
from imgkmeans.segmentation.bands import (
    Bands,
    as_measured,
    select_bands,
    white_of,
    without_faint_pixels,
)
from imgkmeans.segmentation.clustering.strata import Bins, scan_lattice, widest
from imgkmeans.segmentation.options import SegmentOptions

# Larger samples find rarer classes and take longer to fit; between the two, a share of the pixels.
LEAST_SAMPLE, MOST_SAMPLE = 16_000, 128_000
PIXELS_PER_SAMPLE = 128
SAMPLES_PER_CLASS = 32
_LARGEST_STEP = 3  # bins between neighbours in one object
_WELL_SAMPLED = 16 * LEAST_SAMPLE  # pixels; up to here a sample is about as dense as the lattice
TEXTURE_HALO = (TEXTURE_BLURS + 2) * LARGEST_BLOCK


class Sample(NamedTuple):
    """Sampled pixels, a row each, in the order of their image and their position in it."""

    priorities: NDArray
    order: NDArray  # flat positions in the whole image
    values: NDArray
    neighbors: NDArray  # the values of the pixel beside each, which tell noise from signal
    places: NDArray
    texture: NDArray

    def take(self, rows: NDArray) -> "Sample":
        """Some of the pixels."""
        return Sample(*(column.take(rows, 0) for column in self))

    def join(self, other: "Sample") -> "Sample":
        """These pixels, then the others."""
        return Sample(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))


class Strata(NamedTuple):
    """The first pixel in each bin of coarse histograms, however rare its values are."""

    sample: Sample
    counts: NDArray  # (pixels, histograms): how many pixels each stands for
    ends: NDArray  # each band's lowest value, and its highest


class Summary(NamedTuple):
    """A sample of the pixels and, if one band alone decides, its full histogram."""

    sample: Sample
    histogram: BandHistogram | None
    strata: Strata | None  # only for images so large that the sample may miss small objects
    limit: int  # all pixels with a lower priority are in the sample
    capacity: int
    image: int  # the last image's number
    is_color: bool
    dtype: np.dtype
    name: str

    @property
    def is_empty(self) -> bool:
        """Whether every pixel was left out."""
        return not len(self.sample.values)

    @property
    def white(self) -> int | None:
        """See `white_of`."""
        values = self.sample.values if self.histogram is None else self.histogram.values
        return white_of(self.dtype, values.min(initial=0), values.max(initial=0))

    def weighted_sample(self) -> tuple[Sample, NDArray]:
        """The sample and a pixel of each bin that it lacks, with the pixels each stands for."""
        weights = np.full(len(self.sample.values), PRIORITIES / self.limit)
        if self.strata is None:
            return self.sample, weights
        representatives, counts, ends = self.strata
        bins = Bins.spanning(ends)
        unseen = np.bincount(bins.of(self.sample.values).ravel(), minlength=bins.size) == 0
        missed = (counts * unseen[bins.of(representatives.values)]).max(1, initial=0)
        # A hot pixel, unlike the one beside it, must not stretch the features' scale.
        steps = representatives.values * bins.scales - representatives.neighbors * bins.scales
        rare = np.flatnonzero(missed * (abs(steps).max(1, initial=0) <= _LARGEST_STEP))
        return self.sample.join(representatives.take(rare)), np.concatenate([weights, missed[rare]])


def summary_halo(options: SegmentOptions) -> int:
    """The overlap, in pixels, that a tile needs to be summarised."""
    return TEXTURE_HALO if options.texture else 0


def summarize_image(
    image: TiledImage, options: SegmentOptions, number: int = 0, progress: Progress | None = None
) -> Summary:
    """Summarise each tile, and merge. Each image `number` is sampled at other places."""
    image = without_faint_pixels(image.converted(partial(as_measured, options=options)))
    of_tile = partial(summarize, options=options, image=number)
    return image.reduce(of_tile, merge, summary_halo(options), progress)


def summarize(tile: Tile, options: SegmentOptions, image: int = 0) -> Summary:
    """Summarise a tile's own pixels. Its rows and columns start at multiples of 16."""
    source, window = tile.source, tile.window
    selected = select_bands(as_measured(source, options), options)
    counted = _counted(selected, tile.place.inner)
    capacity = _capacity(window.whole_size // PIXELS_PER_SAMPLE, options)
    chosen = priority_sample(window, counted, image_seed(options.seed, image), capacity)
    one_band = selected.size == 1 and not options.spatial and not options.texture
    histogram = band_histogram(selected.pixels[..., 0], counted) if one_band else None
    read = _sample_reader(selected, window, options, voxel_size(source, options.spacing))
    strata = None
    if window.whole_size > _WELL_SAMPLED and not one_band:
        positions, counts, ends = scan_lattice(selected.pixels, selected.size, counted, window)
        rows, columns = np.divmod(positions, window.shape[2])
        strata = Strata(read(PrioritySample(rows, columns, np.zeros_like(rows), 0)), counts, ends)
    facts = selected.is_color, source.pixels.dtype, source.metadata.name
    return Summary(read(chosen), histogram, strata, chosen.limit, capacity, image, *facts)


def merge(first: Summary, second: Summary) -> Summary:
    """The summary of two tiles of one image, or of some images and the next one."""
    first, second = _matched(first, second), _matched(second, first)
    _check_compatible(first, second)
    one_image = first.image == second.image
    capacity = max(first.capacity, second.capacity, 0 if one_image else MOST_SAMPLE)
    joined = first.sample.join(second.sample)
    limit = lower_limit(joined.priorities, min(first.limit, second.limit), capacity)
    kept = np.flatnonzero(joined.priorities < limit)
    if one_image:
        kept = kept[joined.order[kept].argsort(kind="stable")]
    histogram = first.histogram and second.histogram and first.histogram.merge(second.histogram)
    stratified = histogram is None and (first.strata or not one_image)
    return first._replace(
        sample=joined.take(kept),
        histogram=histogram,
        strata=_merge_strata(_strata(first), _strata(second), one_image) if stratified else None,
        limit=limit,
        capacity=capacity,
        image=second.image,
    )


def _strata(summary: Summary) -> Strata:
    """A summary's strata. If it has none, its sample gives them, before merging thins that."""
    if summary.strata:
        return summary.strata
    values = summary.sample.values.astype(float)
    ends = np.array([values.min(0, initial=np.inf), values.max(0, initial=-np.inf)])
    shape = len(values), Bins.spanning(ends).histograms
    return Strata(summary.sample, np.full(shape, PRIORITIES / summary.limit), ends)


def _merge_strata(first: Strata, second: Strata, one_image: bool) -> Strata:
    sample, counts = first.sample.join(second.sample), np.vstack([first.counts, second.counts])
    if one_image:
        order = sample.order.argsort()
        sample, counts = sample.take(order), counts[order]
    ends = widest([first.ends, second.ends])
    rows, counts = Bins.spanning(ends).merged(sample.values, counts)
    return Strata(sample.take(rows), counts, ends)


def _capacity(share: int, options: SegmentOptions) -> int:
    for_classes = 0 if options.classes == "auto" else SAMPLES_PER_CLASS * options.classes
    return max(min(share, MOST_SAMPLE), LEAST_SAMPLE, for_classes)


def _counted(selected: Bands, inner: Region) -> NDArray[np.bool_] | None:
    if selected.pixels[inner].shape == selected.pixels.shape:
        return selected.visible
    counted = np.zeros(selected.pixels.shape[:-1], bool)
    counted[inner] = True if selected.visible is None else selected.visible[inner]
    return counted


def _sample_reader(
    selected: Bands, window: Window, options: SegmentOptions, spacing: Spacing
) -> Callable[[PrioritySample], Sample]:
    block = block_size(window.whole)
    block_textures = (
        block_texture(selected.pixels, selected.size, selected.visible, block)
        if options.texture
        else None
    )
    return partial(_sample, selected, window, spacing if options.spatial else None, block_textures)


def _sample(
    selected: Bands,
    window: Window,
    spacing: Spacing | None,
    block_textures: NDArray | None,
    chosen: PrioritySample,
) -> Sample:
    _, height, width = window.shape
    starts = chosen.rows * width
    positions = starts + chosen.columns
    # Columns pair up, so that no pair straddles two tiles.
    neighbors = starts + np.minimum(chosen.columns ^ 1, width - 1)
    if selected.visible is not None:
        neighbors = np.where(selected.visible.reshape(-1)[neighbors], neighbors, positions)
    pixels = selected.pixels.reshape(-1, selected.pixels.shape[-1])
    values = [pixels.take(at, 0)[:, : selected.size] for at in (positions, neighbors)]

    planes = chosen.rows // height
    indices = planes, chosen.rows - planes * height, chosen.columns
    places = texture = np.empty((len(positions), 0))
    if spacing is not None:
        along = coordinates(window, spacing)
        axes = range(window.whole[0] == 1, 3)
        places = np.array([along[axis].take(indices[axis]) for axis in axes]).T
    if block_textures is not None:
        block = block_size(window.whole)
        texture = block_textures[:, planes, indices[1] // block, indices[2] // block].T
    return Sample(
        chosen.priorities, window.in_whole(positions), values[0], values[1], places, texture
    )


def _matched(summary: Summary, other: Summary) -> Summary:
    """Convert a summary to match another: grey to colour, and a picture to the greater depth."""
    if other.is_color and summary.sample.values.shape[1] == 1:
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

    def scaled(sample: Sample) -> Sample:
        values, neighbors = sample.values * gains, sample.neighbors * gains
        texture = sample.texture * texture_gain
        return sample._replace(values=values, neighbors=neighbors, texture=texture)

    strata = summary.strata
    strata = strata and Strata(scaled(strata.sample), strata.counts, strata.ends * gains)
    return summary._replace(sample=scaled(summary.sample), strata=strata)


def _check_compatible(first: Summary, second: Summary) -> None:
    bands, other_bands = first.sample.values.shape[1], second.sample.values.shape[1]
    if bands != other_bands:
        raise InputError(
            f"{second.name} has {other_bands} bands but {first.name} has {bands}; fit images of "
            "one kind together, or pick the same bands from each."
        )
    if first.is_color != second.is_color:
        raise InputError(
            f"Only one of {first.name} and {second.name} is declared as colour; name a space."
        )
    if first.sample.places.shape[1] != second.sample.places.shape[1]:
        raise InputError(
            f"Only one of {first.name} and {second.name} is a volume, so their positions do not "
            "compare; fit them apart, or with spatial=0."
        )
