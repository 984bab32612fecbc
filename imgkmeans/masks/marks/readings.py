"""Which grey image to look for marks in.

A colour micrograph may have a stain for its nuclei: haematoxylin, or a blue dye such as DAPI. But
beads, smears and agar have such colours too. So unless the image is surely a section, cells are
looked for both in that stain and in the plain brightness, and the two results are compared.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from imgkmeans.errors import InputError
from imgkmeans.features.brightness import Brightness, to_brightness
from imgkmeans.features.staining import Stains, has_blue_dye, section_stains
from imgkmeans.imaging.sampling import spread_sample
from imgkmeans.io.source import Source
from imgkmeans.masks.doubts import Estimate
from imgkmeans.masks.marks.cells import has_long_bright_tail
from imgkmeans.masks.marks.maps import SAMPLE, hysteresis
from imgkmeans.masks.options import ForegroundOptions
from imgkmeans.segmentation.bands import select_bands
from imgkmeans.segmentation.options import SegmentSettings

STAIN_GAMMA = 0.5  # less keeps dense nuclei apart from dark tissue, and more brings out pale ones
LEAST_NUCLEATED = 0.75  # of the cells' area: if fewer hold the stain, it is not one for nuclei
SAME_OBJECTS = 0.85  # two masks with this IoU show the same objects


class Reading(NamedTuple):
    """The grey images to search. Only a section with DAB has a second, which shows that stain."""

    images: list[Brightness]
    stains: Stains | None = None


def readings_of(source: Source, options: ForegroundOptions) -> list[Reading]:
    """The one way to read an image, or its nuclear stain and then its plain brightness."""
    if options.bands is not None:
        return [_of_bands(source, options.bands)]
    if options.scene == "cells" and source.kind == "bands":
        raise InputError(
            f"{source.metadata.name} has {source.band_count} bands, which may show different "
            f"things; set bands to the one with the cells, from 0 to {source.band_count - 1}."
        )
    if options.scene == "cells" and source.kind == "rgb" and _has_color(source):
        if options.polarity != "light" and (stains := section_stains(source)):
            amounts = stains.unmix(source)[: 1 + ("dab" in stains.names)]
            alone = [_with_one_stain(amount) for amount in amounts]
            if stains.is_certain and not has_long_bright_tail(alone[0].planes):
                return [Reading(alone, stains)]
            return [Reading(alone, stains), Reading([to_brightness(source)])]
        if options.polarity != "dark" and has_blue_dye(source):  # luma would hide what is blue
            return [_of_bands(source, [2]), _of_bands(source, [0, 1, 2])]
    return [Reading([to_brightness(source)])]


def choose_reading(
    readings: list[Reading], nuclear: Sequence[Estimate], plain: Sequence[Estimate] = ()
) -> tuple[Reading, Sequence[Estimate]]:
    """The best reading and its frames. Only a confident result beats the nuclei."""
    if not plain:
        return readings[0], nuclear
    nuclei, cells = (np.array([frame.mask for frame in frames]) for frames in (nuclear, plain))
    doubts = {frame.doubt for frame in plain if frame.mask.any()}
    if doubts <= {"little contrast"} and nuclei.any():
        doubt = next(iter(doubts), None) if readings[0].stains else None  # it may be no section
        return readings[0], [frame._replace(doubt=frame.doubt or doubt) for frame in nuclear]
    nucleated = np.count_nonzero(hysteresis(cells, nuclei))
    if "unclear polarity" in doubts or nucleated < LEAST_NUCLEATED * np.count_nonzero(cells):
        return readings[1], plain
    is_same = np.count_nonzero(nuclei & cells) > SAME_OBJECTS * np.count_nonzero(nuclei | cells)
    # The general network outlines and splits more shapes than that for tissue.
    return readings[0], plain if readings[0].stains and is_same else nuclear


def _has_color(source: Source) -> bool:
    some = source.pixels[:, ::8, ::8]
    return not np.array_equal(some[..., 0], some[..., 2])


def _with_one_stain(amount: np.ndarray) -> Brightness:
    """A section as it would look with one stain alone. A pen mark is made no darker than nuclei."""
    some = np.sort(spread_sample(amount.reshape(-1), SAMPLE))
    planes = amount.clip(0, max(1, 2 * some[len(some) * 19 // 20]))
    planes *= -STAIN_GAMMA
    return Brightness(np.exp(planes, out=planes), 1 / 255)


def _of_bands(source: Source, bands: Sequence[int]) -> Reading:
    chosen = select_bands(source, SegmentSettings(bands=bands))
    gray = Source(chosen.pixels, 0, False, source.layout, mask=chosen.visible)
    return Reading([to_brightness(gray)])
