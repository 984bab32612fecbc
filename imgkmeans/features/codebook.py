"""Features learnt by k-means on whitened patches (Coates and Ng, 2012)."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from typing import IO, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.api import kmeans
from imgkmeans.core.dataset import real_array
from imgkmeans.core.search.distances import grouped, two_least
from imgkmeans.errors import InputError, OptionError, check_integer
from imgkmeans.features import builders
from imgkmeans.imaging.labels import count_labels
from imgkmeans.io.documents import Document
from imgkmeans.io.files import Destination
from imgkmeans.io.reading import ImageLike, load, with_read_options
from imgkmeans.io.sequences import each_image
from imgkmeans.io.source import Source
from imgkmeans.linear import multiply_rows
from imgkmeans.runtime import Progress, inline, kernel, lanes, map_blocks
from imgkmeans.runtime.lanes import WIDTH

_DOCUMENT = Document("codebook", version=1, most_bytes=300_000_000)  # the largest takes 280 MB
_MOST_WORDS, _WIDEST_PATCH = 4096, 21
_SAMPLE, _SAMPLE_PER_WORD = 30_000, 50  # patches to learn from: more give smoother words
_DAMPING = 0.1  # added to each variance before whitening: less brings out finer grain, and noise
_STEPS = 30
# Added to a patch's variance, as a share of the image's: less brings out fainter grain, and noise.
_VARIANCE_FLOOR = np.float32(0.01)
_BLOCK_WORK = 1 << 25


@dataclass(frozen=True, eq=False, repr=False)
class Codebook:
    """Typical patches, or words, that describe an image's texture. `fit_codebook` makes one.

    Attributes
    ----------
    words : ndarray of shape (words, patch, patch, channels)
        The centres, as whitened patches.
    filters : ndarray of the same shape
        The words whitened once more, which is what a plain patch is compared with.
    """

    words: NDArray
    filters: NDArray

    def __post_init__(self) -> None:
        """Check the shapes, since the kernels do not."""
        for name in "words", "filters":
            object.__setattr__(self, name, real_array(name, getattr(self, name)).astype(float))
        shape = self.words.shape
        is_square = len(shape) == 4 and shape[1] == shape[2] and shape[1] % 2 == 1
        if not (is_square and shape[0] and shape[3] in (1, 3) and self.filters.shape == shape):
            raise InputError(
                "words and filters must have one shape, (words, patch, patch, 1 or 3) with an odd "
                f"patch, not {shape} and {self.filters.shape}."
            )
        if not (np.isfinite(self.words).all() and np.isfinite(self.filters).all()):
            raise InputError("words and filters must be finite numbers.")

    @with_read_options
    def textons(self, image: ImageLike, **reading: Any) -> NDArray[np.int32]:
        """Each pixel's nearest word, from 1; 0 if part of its patch is left out."""
        source = load(image, **reading)
        count, side, _, channels = self.words.shape
        filters = np.moveaxis(self.filters, -1, 1).reshape(count, -1)
        biases = np.square(self.words).sum((1, 2, 3)) / 2
        labels = Patches.of(source, side, channels == 3).cheapest(np.c_[-filters, biases])
        return source.layout.restore_map(labels[None])

    @with_read_options
    def bag_of_words(self, image: ImageLike, **reading: Any) -> NDArray:
        """Each word's share of an image's `textons`; all 0 if no patch is whole."""
        textons = self.textons(image, **reading)
        counts = count_labels(textons, len(self.words) + 1)[1:]
        return counts / max(counts.sum(), 1)

    def save(self, file: Destination, *, overwrite: bool = True) -> None:
        """Write the codebook as JSON, to a path or a binary file."""
        _DOCUMENT.write(file, {"words": self.words, "filters": self.filters}, overwrite)

    @classmethod
    def load(cls, file: str | PathLike[str] | IO[bytes]) -> Self:
        """Read a codebook that `save` wrote."""
        return _DOCUMENT.read(file, lambda stored: cls(stored["words"], stored["filters"]))

    def __repr__(self) -> str:
        count, side, _, channels = self.words.shape
        return (
            f"<Codebook of {count} {'colour' if channels == 3 else 'grey'} {side} x {side} words>"
        )


@with_read_options
def fit_codebook(
    images: ImageLike | Iterable[ImageLike],
    words: int = 64,
    *,
    patch: int = 7,
    color: bool = False,
    seed: int = 0,
    progress: Progress | None = None,
    **reading: Any,
) -> Codebook:
    """Learn the typical patches of some images, whatever their brightness and contrast.

    Parameters
    ----------
    images : image, or iterable of images
        They are read once, one at a time, and each weighs the same.
    words : int
        How many patches to learn.
    patch : int
        A patch's side, an odd number of pixels.
    color : bool
        Whether to use red, green and blue rather than intensity.
    seed : int
        Decides the sample and the start.
    progress : callable, optional
        Called with the fraction of the clustering that is done.
    **reading
        The options of `read_image`, for every image.

    Returns
    -------
    Codebook
        With ``textons(image)`` and ``bag_of_words(image)``.

    Raises
    ------
    OptionError
        If an option is out of range.
    InputError
        If an image is a volume, or there are fewer whole patches than words.

    References
    ----------
    .. [1] A. Coates and A. Ng, "Learning feature representations with k-means", 2012.
    """
    words, seed = check_integer("words", words, 1, _MOST_WORDS), check_integer("seed", seed, 0)
    side = check_integer("patch", patch, 3, _WIDEST_PATCH)
    if side % 2 == 0:
        raise OptionError(
            f"patch must be odd, to have a middle pixel; use {side - 1} or {side + 1}."
        )
    sources = (load(image, **reading) for image in each_image(images))
    size = max(_SAMPLE, _SAMPLE_PER_WORD * words)
    rows = _sample(sources, size, side, color, np.random.default_rng(seed))
    if len(rows) < words:
        raise InputError(
            f"The images have {len(rows)} whole patches to draw on, too few for {words} words; "
            "give more images, or leave fewer pixels out."
        )
    variances, axes = np.linalg.eigh(np.cov(rows, rowvar=False, bias=True))
    whitener = axes / np.sqrt(variances + _DAMPING) @ axes.T
    whitened = rows @ whitener.astype(np.float32)
    centers = kmeans(whitened, words, max_iter=_STEPS, seed=seed, progress=progress).centers
    both = np.array([centers, centers @ whitener]).reshape(2, words, -1, side, side)
    return Codebook(*np.moveaxis(both, 2, -1))


def _sample(
    sources: Iterable[Source], size: int, side: int, color: bool, random: np.random.Generator
) -> NDArray:
    """Reservoir sampling: of `size` patches from each image, keep the lowest random priorities."""
    priorities, rows = np.empty(0), np.empty((0, side * side * (3 if color else 1)), np.float32)
    for source in sources:
        if source.visible is not None and not source.visible.any():
            continue
        patches, fresh = Patches.of(source, side, color), random.random(size)
        fresh = fresh[fresh < (priorities.max() if len(priorities) == size else 1)]
        pixels = (
            patches.height * patches.width
            if source.visible is None
            else np.flatnonzero(source.visible)
        )
        drawn = patches.at(random.choice(pixels, len(fresh)))
        whole = np.isfinite(drawn[:, 0])
        priorities, rows = np.append(priorities, fresh[whole]), np.vstack([rows, drawn[whole]])
        kept = np.argsort(priorities)[:size]
        priorities, rows = priorities[kept], rows[kept]
    return rows


class Patches(NamedTuple):
    """An image's square patches, each normalised for brightness and contrast.

    The planes are standardised, and mirrored at the borders. A patch with a pixel left out is NaN.
    """

    planes: NDArray[np.float32]
    height: int
    width: int
    side: int

    @classmethod
    def of(cls, source: Source, side: int, color: bool) -> "Patches":
        """Prepare an image's intensity, or its red, green and blue."""
        if len(source.pixels) > 1:
            raise InputError(
                f"{source.metadata.name} has {len(source.pixels)} planes and patches are flat; "
                "give the planes one by one."
            )
        _, height, width, _ = source.pixels.shape
        features = builders.colors(source, "rgb") if color else builders.intensity(source)
        planes = np.moveaxis(features.reshape(height, width, -1), -1, 0)
        known = planes if source.visible is None else planes[:, source.visible[0]]
        if known.size:
            mean, deviation = known.mean(dtype=float), known.std(dtype=float) or 1
            planes = (planes - np.float32(mean)) / np.float32(deviation)
        reach, spare = side // 2, -width % WIDTH
        padding = (0, 0), (reach, reach), (reach, reach + spare)
        return cls(np.pad(np.ascontiguousarray(planes), padding, "symmetric"), height, width, side)

    def at(self, positions: NDArray) -> NDArray[np.float32]:
        """The patches around some flat positions, a row each."""
        windows = np.lib.stride_tricks.sliding_window_view(self.planes, (self.side,) * 2, (1, 2))
        rows = np.moveaxis(windows, 0, 2)[np.divmod(positions, self.width)]
        rows = rows.reshape(len(positions), len(self.planes) * self.side**2)
        deviations = np.sqrt(rows.var(1, keepdims=True) + _VARIANCE_FLOOR)
        return (rows - rows.mean(1, keepdims=True)) / deviations

    def cheapest(self, filters: NDArray) -> NDArray[np.int32]:
        """For each pixel, the filter with the least response to its patch, from 1; 0 for NaN.

        A filter has a weight for each value of a patch, and then a bias.
        """
        labels = np.empty((self.height, lanes.padded(self.width)), np.int32)
        bank = grouped(filters, self.planes.dtype)
        plane, y, x = np.indices((len(self.planes), self.side, self.side))
        offsets = ((plane * self.planes.shape[1] + y) * self.planes.shape[2] + x).ravel()

        def label_rows(rows: slice) -> None:
            costs, patches = (lanes.aligned((count, WIDTH), np.float32) for count in bank.shape)
            patches[-1] = 1  # for the biases
            _label_rows(self.planes, offsets, rows.start, bank, patches, costs, labels[rows])

        map_blocks(label_rows, self.height, _BLOCK_WORK // (filters.size * labels.shape[1]) + 1)
        return np.ascontiguousarray(labels[:, : self.width])


@kernel
def _label_rows(
    planes: NDArray,
    offsets: NDArray,
    top: int,
    filters: NDArray,
    patches: NDArray,
    costs: NDArray,
    labels: NDArray,
) -> None:
    for y in range(len(labels)):
        for x in range(0, labels.shape[1], WIDTH):
            _normalize(planes, (top + y) * planes.shape[2] + x, offsets, patches)
            multiply_rows(filters, patches, costs)
            owners, least, _ = two_least(costs, 0)
            lanes.store(labels[y], x, lanes.where(least < np.inf, owners + 1, 0))


@inline
def _normalize(planes: NDArray, corner: int, offsets: NDArray, patches: NDArray) -> None:
    """Put sixteen neighbouring patches in the columns of `patches`."""
    total = squares = lanes.splat(np.float32(0))
    for offset in offsets:
        total += lanes.load(planes, corner + offset)
    for offset in offsets:
        deviations = lanes.load(planes, corner + offset) - total / len(offsets)
        squares += deviations * deviations
    scale = 1 / lanes.sqrt(squares / len(offsets) + _VARIANCE_FLOOR)
    for pixel, offset in enumerate(offsets):
        deviations = lanes.load(planes, corner + offset) - total / len(offsets)
        lanes.store(patches, pixel * WIDTH, deviations * scale)
