"""Fitted classes, which label any image in the same way."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from typing import IO, TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from imgkmeans.core.points import from_columns
from imgkmeans.core.rule import Rule
from imgkmeans.errors import InputError, OptionError
from imgkmeans.features.encoding import Encoding, Scene, encode_rows
from imgkmeans.features.grid import cell_size
from imgkmeans.features.position import voxel_size
from imgkmeans.features.sampling import Shape, Window
from imgkmeans.features.scaling import value_range
from imgkmeans.io.source import Source
from imgkmeans.output.segmentation import Segmentation
from imgkmeans.runtime import Progress, lanes, map_blocks
from imgkmeans.spatial.labelling import absorb_small, label_by_thresholds, label_pixels
from imgkmeans.spatial.voting import REACHES, Classes, vote_on_cells
from imgkmeans.tasks.classes.settings import Settings
from imgkmeans.tasks.classes.summary import summary_halo
from imgkmeans.tasks.classes.view import View, as_measured, view_of, white_of

if TYPE_CHECKING:
    from imgkmeans.io.writing import Destination

_MEMBERSHIP_PIXELS = 1 << 16


@dataclass(frozen=True, eq=False)
class Segmenter:
    """Classes fitted by `fit_segmenter`. Pass it to `segment` as ``model``.

    It holds the scaling and every option, so a class has one number and meaning in all images.

    Attributes
    ----------
    centers : ndarray of shape (count, bands)
        Each class's centre, from dark to light, in the units of the images it was fitted on.
    settings : Settings
        The options that it was fitted with.
    """

    settings: Settings
    encoding: Encoding = field(repr=False)
    rule: Rule = field(repr=False)
    centers: NDArray[np.float64] = field(repr=False)
    smooth: float = field(repr=False)
    scatter: float = field(repr=False)  # of costs within a class: the unit of smoothing
    is_color: bool = field(repr=False)
    dtype: str = field(repr=False)
    white: int | None = field(repr=False)

    @property
    def count(self) -> int:
        """The number of classes."""
        return len(self.centers)

    @cached_property
    def thresholds(self) -> NDArray[np.float64] | None:
        """If one band alone decides, the highest value of each class but the last."""
        if self.encoding.dimensions > 1 or not self.rule.euclidean:
            return None
        lower, upper = self.centers[:-1, 0], self.centers[1:, 0]
        return np.minimum(lower + (upper - lower) / 2, np.nextafter(upper, lower))

    def save(self, file: "Destination", *, overwrite: bool = True) -> None:
        """Write the model as JSON, to a path or a binary file."""
        from imgkmeans.tasks.classes.storage import write_model

        write_model(self, file, overwrite)

    @classmethod
    def load(cls, file: str | PathLike[str] | IO[bytes]) -> Self:
        """Read a model that `save` wrote. The file is data only: reading it runs no code."""
        from imgkmeans.tasks.classes.storage import read_model

        return cls(**read_model(file))

    def check_options(self, asked: dict[str, Any]) -> None:
        """Refuse options that contradict the model's own. A seed no longer matters."""
        for name, value in asked.items():
            frozen = getattr(self.settings, name)
            if value != frozen and name != "seed":
                raise OptionError(
                    f"The model was fitted with {name}={frozen!r}, not {value!r}; "
                    f"leave {name} out, or fit another."
                )

    def apply(self, source: Source, progress: Progress | None = None) -> Segmentation:
        """Segment a whole image."""
        source = self.measured(source)
        model = self.at_depth_of(source)
        labels = model.assign(source, progress=progress)
        if self.settings.min_size > 1:
            absorb_small(labels, self.rule.centers, self.settings.min_size)
        return Segmentation(
            labels,
            self.count,
            source,
            spacing=self.settings.spacing,
            centers=model.centers.copy(),
            thresholds=None if model.thresholds is None else model.thresholds.copy(),
            memberships=partial(model.memberships, source) if self.rule.soft else None,
        )

    def halo(self, whole: Shape) -> int:
        """The overlap with which `assign` gives a tile the same labels as the whole image."""
        votes = (sum(REACHES) + 2) * cell_size(whole) if self.smooth else 0
        return lanes.padded(votes + summary_halo(self.settings))

    def assign(
        self,
        source: Source,
        origin: Shape = (0, 0, 0),
        whole: Shape | None = None,
        progress: Progress | None = None,
    ) -> NDArray[np.int32]:
        """Label, but for `min_size`, an image or a tile that lies at `origin` in the `whole`.

        A tile's rows and columns start at multiples of 16.
        """
        model = self.at_depth_of(source)
        view = self._view(source)
        if model.thresholds is not None and not self.smooth:
            return label_by_thresholds(view.pixels[..., 0], view.visible, model.thresholds)
        window = Window.of(view.pixels.shape, origin, whole)
        spacing = voxel_size(source, self.settings.spacing)
        scene, cells = model._scene(source, view, window), None
        if self.smooth:
            # An animation's frames are pictures in their own right.
            depth = 0 if source.metadata.durations else scene.cell * spacing[2] / spacing[0]
            points, known = model.encoding.cells(scene, window, spacing)
            cells = vote_on_cells(points, known, self._classes, self.scatter, self.smooth, depth)
        return label_pixels(scene, self._classes, cells, self.smooth * self.scatter, progress)

    def memberships(
        self, source: Source, origin: Shape = (0, 0, 0), whole: Shape | None = None
    ) -> NDArray[np.float32]:
        """Under a soft rule, each pixel's share in each class before smoothing; NaN if left out."""
        view = self._view(source)
        depth, height, width, _ = view.pixels.shape
        window = Window.of(view.pixels.shape, origin, whole)
        scene = self.at_depth_of(source)._scene(source, view, window)
        shares = np.empty((depth * height, width, self.count), np.float32)

        def share_rows(rows: slice) -> None:
            points = encode_rows(scene, rows)
            shown = True if view.visible is None else scene.visible[rows].reshape(-1)
            found = self.rule.memberships(from_columns(np.where(shown, points, 0)))
            shares[rows] = np.where(shown, found, np.nan).T.reshape(-1, width, self.count)

        map_blocks(share_rows, len(shares), 1 + _MEMBERSHIP_PIXELS // width)
        return shares.reshape(depth, height, width, self.count)

    def measured(self, source: Source) -> Source:
        """The image as the model reads it, which is also how its labels are to be measured."""
        if source.nodata is None and self.settings.nodata is not None:
            source = replace(source, nodata=self.settings.nodata)
        all_bands = source.pixels.shape[-1] == self.encoding.bands and not self.settings.bands
        if source.has_alpha and all_bands:
            source = replace(source, has_alpha=False)
        return as_measured(source, self.settings)

    def at_depth_of(self, source: Source) -> Self:
        """The same classes in the image's units, if it is a picture saved at another depth."""
        dtype = source.pixels.dtype
        if self.white is None or dtype == self.dtype:
            return self
        lows, highs = value_range(source)
        white = white_of(dtype, lows.min(), highs.max()) or self.white
        gain = white / self.white
        encoding, centers = self.encoding.rescaled(gain), self.centers * gain
        return replace(self, encoding=encoding, centers=centers, dtype=dtype.name, white=white)

    @cached_property
    def _classes(self) -> Classes:
        return Classes(*self.rule.compiled(np.dtype(np.float32)), self.count)

    def _view(self, source: Source) -> View:
        view, bands = view_of(self.measured(source), self.settings), self.encoding.bands
        if self.is_color and view.bands == 1:
            return view.as_color()
        if view.is_color and bands == 1:
            return view.as_intensity()
        if view.bands != bands:
            raise InputError(
                f"The model was fitted on {bands} bands but {source.metadata.name} has "
                f"{view.bands}; fit one on images of this kind."
            )
        return view

    def _scene(self, source: Source, view: View, window: Window) -> Scene:
        if self.encoding.axes and self.encoding.axes != 2 + (window.whole[0] > 1):
            raise InputError(
                f"The model has positions along {self.encoding.axes} axes, unlike "
                f"{source.metadata.name}; fit one on images of this kind, or with spatial=0."
            )
        spacing = voxel_size(source, self.settings.spacing)
        return self.encoding.scene(view.pixels, view.visible, window, spacing)
