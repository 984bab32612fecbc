"""All that a fit needs to know of any number of pixels, in bounded memory.

The summaries of an image's tiles merge into exactly the summary of the whole.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgkmeans.errors import InputError
from imgkmeans.features.grid import LARGEST_BLOCK, TEXTURE_BLURS, block_size, block_texture
from imgkmeans.features.position import Spacing, coordinates, voxel_size
from imgkmeans.imaging.histogram import BandHistogram, band_histogram
from imgkmeans.imaging.sampling import PRIORITIES, PrioritySample, lower_limit, priority_sample
from imgkmeans.imaging.window import Shape, Window
from imgkmeans.io.source import Source
from imgkmeans.segmentation.options import Settings
from imgkmeans.segmentation.strata import Bins, scan_lattice, widest
from imgkmeans.segmentation.view import View, as_measured, view_of, white_of

# Larger samples find rarer classes and take longer to fit; between the two, a share of the pixels.
LEAST_SAMPLE, MOST_SAMPLE = 16_000, 128_000
PIXELS_PER_SAMPLE = 128
SAMPLES_PER_CLASS = 32
_LARGEST_STEP = 3  # bins between neighbours in one object
_WELL_SAMPLED = 16 * LEAST_SAMPLE  # pixels; up to here a sample is about as dense as the lattice
TEXTURE_HALO = (TEXTURE_BLURS + 2) * LARGEST_BLOCK


class Sample(NamedTuple):
    """Drawn pixels, a row each, in the order of their image and their position in it."""

    priorities: NDArray
    order: NDArray  # flat positions in the whole image
    values: NDArray
    partners: NDArray  # the values of the pixel beside each, which tell noise from signal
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
    """A sample of the pixels and, when one band is all that counts, every value's count."""

    sample: Sample
    levels: BandHistogram | None
    strata: Strata | None  # of images that the sample is too thin for
    limit: int  # all pixels with a lower priority are in the sample
    capacity: int
    image: int  # the last image's number
    is_color: bool
    dtype: np.dtype
    name: str

    @property
    def white(self) -> int | None:
        """See `white_of`."""
        values = self.sample.values if self.levels is None else self.levels.values
        return white_of(self.dtype, values.min(initial=0), values.max(initial=0))

    def weighted_sample(self) -> tuple[Sample, NDArray]:
        """The sample and a pixel of each bin that it lacks, with the pixels each stands for."""
        weights = np.full(len(self.sample.values), PRIORITIES / self.limit)
        if self.strata is None:
            return self.sample, weights
        firsts, counts, ends = self.strata
        bins = Bins.spanning(ends)
        unseen = np.bincount(bins.of(self.sample.values).ravel(), minlength=bins.size) == 0
        missed = (counts * unseen[bins.of(firsts.values)]).max(1, initial=0)
        # A hot pixel, unlike the one beside it, must not stretch the features' scale.
        steps = firsts.values * bins.scales - firsts.partners * bins.scales
        rare = np.flatnonzero(missed * (abs(steps).max(1, initial=0) <= _LARGEST_STEP))
        return self.sample.join(firsts.take(rare)), np.concatenate([weights, missed[rare]])


def summary_halo(settings: Settings) -> int:
    """The overlap, in pixels, that a tile needs to be summarised."""
    return TEXTURE_HALO if settings.texture else 0


def summarize(
    source: Source,
    settings: Settings,
    origin: Shape = (0, 0, 0),
    whole: Shape | None = None,
    inner: tuple[slice, ...] | None = None,
    image: int = 0,
) -> Summary:
    """Summarise an image, or the `inner` part of a tile that lies at `origin` in the `whole`.

    A tile's rows and columns start at multiples of 16. Each `image` number has its own draw.
    """
    view = view_of(as_measured(source, settings), settings)
    window = Window.of(view.pixels.shape, origin, whole)
    counted = _counted(view, inner)
    capacity = _capacity(window.whole_size // PIXELS_PER_SAMPLE, settings)
    seed = (settings.seed + (image << 32)) % (1 << 63)
    draw = priority_sample(window, counted, seed, capacity)
    one_band = view.bands == 1 and not settings.spatial and not settings.texture
    levels = band_histogram(view.pixels[..., 0], counted) if one_band else None
    read, strata = _reader(view, window, settings, voxel_size(source, settings.spacing)), None
    if window.whole_size > _WELL_SAMPLED and not one_band:
        positions, counts, ends = scan_lattice(view.pixels, view.bands, counted, window)
        rows, columns = np.divmod(positions, window.shape[2])
        strata = Strata(read(PrioritySample(rows, columns, np.zeros_like(rows), 0)), counts, ends)
    facts = view.is_color, source.pixels.dtype, source.metadata.name
    return Summary(read(draw), levels, strata, draw.limit, capacity, image, *facts)


def merge(first: Summary, second: Summary) -> Summary:
    """The summary of two tiles of one image, or of some images and the next one."""
    first, second = _alike(first, second), _alike(second, first)
    _check_compatible(first, second)
    one_image = first.image == second.image
    capacity = max(first.capacity, second.capacity, 0 if one_image else MOST_SAMPLE)
    joined = first.sample.join(second.sample)
    limit = lower_limit(joined.priorities, min(first.limit, second.limit), capacity)
    kept = np.flatnonzero(joined.priorities < limit)
    if one_image:
        kept = kept[joined.order[kept].argsort(kind="stable")]
    levels = first.levels and second.levels and first.levels.merge(second.levels)
    stratified = levels is None and (first.strata or not one_image)
    return first._replace(
        sample=joined.take(kept),
        levels=levels,
        strata=_merge_strata(_strata(first), _strata(second), one_image) if stratified else None,
        limit=limit,
        capacity=capacity,
        image=second.image,
    )


def _strata(summary: Summary) -> Strata:
    """A summary's own, or those of its sample, which other images are about to thin out."""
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
    rows, counts = Bins.spanning(ends).pooled(sample.values, counts)
    return Strata(sample.take(rows), counts, ends)


def _capacity(share: int, settings: Settings) -> int:
    for_classes = 0 if settings.classes == "auto" else SAMPLES_PER_CLASS * settings.classes
    return max(min(share, MOST_SAMPLE), LEAST_SAMPLE, for_classes)


def _counted(view: View, inner: tuple[slice, ...] | None) -> NDArray[np.bool_] | None:
    if inner is None or view.pixels[inner].shape == view.pixels.shape:
        return view.visible
    counted = np.zeros(view.pixels.shape[:-1], bool)
    counted[inner] = True if view.visible is None else view.visible[inner]
    return counted


def _reader(
    view: View, window: Window, settings: Settings, spacing: Spacing
) -> Callable[[PrioritySample], Sample]:
    cell = block_size(window.whole)
    grain = block_texture(view.pixels, view.bands, view.visible, cell) if settings.texture else None
    return partial(_sample, view, window, spacing if settings.spatial else None, grain)


def _sample(
    view: View, window: Window, spacing: Spacing | None, grain: NDArray | None, draw: PrioritySample
) -> Sample:
    _, height, width = window.shape
    starts = draw.rows * width
    positions = starts + draw.columns
    partners = starts + np.minimum(draw.columns ^ 1, width - 1)  # no tile's edge parts such a pair
    if view.visible is not None:
        partners = np.where(view.visible.reshape(-1)[partners], partners, positions)
    pixels = view.pixels.reshape(-1, view.pixels.shape[-1])
    values = [pixels.take(chosen, 0)[:, : view.bands] for chosen in (positions, partners)]

    planes = draw.rows // height
    indices = planes, draw.rows - planes * height, draw.columns
    places = texture = np.empty((len(positions), 0))
    if spacing is not None:
        along = coordinates(window, spacing)
        axes = range(window.whole[0] == 1, 3)
        places = np.array([along[axis].take(indices[axis]) for axis in axes]).T
    if grain is not None:
        cell = block_size(window.whole)
        texture = grain[:, planes, indices[1] // cell, indices[2] // cell].T
    return Sample(
        draw.priorities, window.in_whole(positions), values[0], values[1], places, texture
    )


def _alike(summary: Summary, other: Summary) -> Summary:
    """Ready a summary to join another: widen grey to colour, a picture to the greater depth."""
    if other.is_color and summary.sample.values.shape[1] == 1:
        summary = _times(summary, np.ones(3, np.uint8), 1)._replace(levels=None, is_color=True)
    if summary.dtype == other.dtype:
        return summary
    own, theirs = summary.white, other.white
    if not own or (theirs and own >= theirs):
        return summary
    if not theirs:
        return summary._replace(dtype=other.dtype)
    gain = theirs / own
    levels = summary.levels and summary.levels._replace(values=summary.levels.values * gain)
    return _times(summary, gain, gain)._replace(levels=levels, dtype=other.dtype)


def _times(summary: Summary, gains: NDArray | float, texture_gain: float) -> Summary:
    """Multiply the sampled pixels' bands by gains, which may broadcast one band to several."""

    def scaled(sample: Sample) -> Sample:
        values, partners = sample.values * gains, sample.partners * gains
        texture = sample.texture * texture_gain
        return sample._replace(values=values, partners=partners, texture=texture)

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
