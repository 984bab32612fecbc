"""Cropping and resizing a `Source`, along with its missing pixels, mask and metadata."""

from dataclasses import replace

import numpy as np

from imgkmeans.imaging.depth import full_scale, to_depth
from imgkmeans.imaging.framing import Framing
from imgkmeans.io.georeference import reframed_tags
from imgkmeans.io.metadata import Metadata
from imgkmeans.io.source import Source


def reframed(source: Source, framing: Framing) -> Source:
    """Crop and resize a source's colours. Missing pixels stay missing, and do not bleed."""
    height, width = source.layout.shape[-2:]
    if framing == (0, 0, width, height, width, height):
        return source
    source = source.as_picture()
    if source.hidden is not None:
        source = replace(source.within(~source.hidden.max(axis=-1)), hidden=None)
    pixels, present = source.srgb(keep_profile=True), replace(source, mask=None).valid
    if present is None:
        pixels = framing.resample(pixels, source.has_alpha)
    else:
        pixels = _with_holes(source, pixels, present, framing)
    shape = (*source.layout.shape[:-2], framing.height, framing.width)
    metadata = reframed_metadata(source.metadata, framing)
    if source.kind == "bands":  # only the colours are left
        metadata = metadata._replace(channel_names=None)
    return replace(
        source,
        pixels=pixels,
        layout=source.layout._replace(shape=shape),
        metadata=metadata,
        mask=None if source.mask is None else framing.resample_mask(source.mask),
        nodata=None if present is None else source.nodata,
        borrowed=False,
    )


def reframed_metadata(metadata: Metadata, framing: Framing) -> Metadata:
    """The metadata with which a picture keeps its size in print and its place on the map."""
    if framing[:2] == (0, 0) and framing.steps == (1, 1):
        return metadata
    (across, down), dpi, sides = framing.steps, metadata.dpi, metadata.pixel_size
    return metadata._replace(
        dpi=dpi and (dpi[0] / across, dpi[1] / down),
        pixel_size=sides and (sides[0] * down, sides[1] * across),
        georeferencing=reframed_tags(metadata, (framing.left, framing.top), (across, down)),
    )


def _with_holes(
    source: Source, pixels: np.ndarray, present: np.ndarray, framing: Framing
) -> np.ndarray:
    """Resample with missing pixels as transparent ones, and then mark them as missing again."""
    alpha = pixels[..., -1] if source.has_alpha else pixels.dtype.type(full_scale(pixels.dtype))
    colors = pixels[..., : pixels.shape[-1] - source.has_alpha]
    weighted = np.concatenate([colors, (alpha * present)[..., None]], axis=-1)
    pixels = framing.resample(weighted, has_alpha=True)[..., : pixels.shape[-1]]
    stored = source.pixels.dtype
    pixels = to_depth(pixels, source.color_dtype or stored).astype(stored, order="C")
    with np.errstate(over="ignore"):
        pixels[~framing.resample_mask(present)] = np.nan if source.nodata is None else source.nodata
    return pixels
