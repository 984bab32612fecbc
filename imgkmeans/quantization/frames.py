"""The pixels that `quantize` is to work on: at the size asked for, or joined into an animation."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from imgkmeans.errors import InputError, Size
from imgkmeans.imaging.depth import to_depth, to_rgba, without_opaque_alpha
from imgkmeans.imaging.framing import Framing
from imgkmeans.io.maps import load_map
from imgkmeans.io.reading import ImageLike, load, load_reduced, request_for
from imgkmeans.io.sizing import reframed
from imgkmeans.io.source import Source
from imgkmeans.io.tiles.image import TiledImage
from imgkmeans.quantization.prepared import Preparation

_DECODED_SURPLUS = 1.4  # a JPEG is decoded at this many times the new size; less looks soft


def load_for(image: ImageLike, size: Size, **reading: Any) -> Source:
    """Read an image that is to be shrunk. A large JPEG comes at a part of its size."""
    if isinstance(size, int):
        return load_reduced(image, round((_DECODED_SURPLUS * size) ** 2), **reading)
    return load_reduced(image, 1, min_side=round(_DECODED_SURPLUS * max(size)), **reading)


def at_size(
    source: Source, size: Size, weights: ImageLike | None = None
) -> tuple[Source, np.ndarray | None]:
    """A source and any weights of its pixels, both at a size."""
    height, width = source.layout.shape[-2:]
    framing = Framing.filling((0, 0, width, height), size)
    small = reframed(source, framing)
    if weights is None:
        return small, None
    given = load_map(weights, source.layout, "weights")[..., None].astype(np.float32)
    return small, small.layout.restore_map(framing.resample(given))


def joined(images: Iterable[ImageLike], size: Size | None, **reading: Any) -> Source:
    """Images of one size as the planes of one source, in sRGB. Each is shrunk as it is read."""
    limit = request_for(max_pixels=reading.get("max_pixels"))._replace(name="The animation")
    frames: list[np.ndarray] = []
    masks: list[np.ndarray] = []
    first = None
    for image in images:
        source = load(image, **reading)
        first = first or source
        if source.layout.shape[-2:] != first.layout.shape[-2:]:
            raise InputError(
                f"{source.metadata.name} has {_sides(source)} pixels, but {first.metadata.name} "
                f"has {_sides(first)}; the frames of an animation must have one size."
            )
        source = at_size(source, size)[0] if size else source
        tile = Preparation().prepare(TiledImage(source).template)
        frames += list(to_rgba(tile.pixels))
        masks += [] if source.mask is None else list(source.mask)
        limit.check_size(len(frames) * frames[0][..., 0].size)
    if first is None:
        raise InputError("There are no frames; give at least one image.")
    depth = max((frame.dtype for frame in frames), key=lambda dtype: dtype.itemsize)
    pixels = without_opaque_alpha(np.stack([to_depth(frame, depth) for frame in frames]))
    metadata = source.metadata._replace(name=first.metadata.name, format=None, profile=None, loop=0)
    animation = Source(
        pixels, 3, pixels.shape[-1] == 4, Source.from_array(pixels, 3).layout, metadata
    )
    return replace(animation, mask=np.stack(masks)) if len(masks) == len(frames) else animation


def _sides(source: Source) -> str:
    return "{1:,} x {0:,}".format(*source.layout.shape[-2:])
