"""``--skip-if-larger``: the original as an output, without a word of where it was made."""

from io import BytesIO
from pathlib import Path

from imgkmeans.io.encoding import encode_frames
from imgkmeans.io.formats import stripped
from imgkmeans.io.reading import load
from imgkmeans_cli.naming import STREAM


def safe_copy(original: bytes, path: str, max_pixels: int | None) -> tuple[str, bytes]:
    """A path and its bytes. A file that cannot be stripped gives its pixels to a PNG or TIFF."""
    if (copy := stripped(original)) is not None:
        return path, copy
    source = load(BytesIO(original), max_pixels=max_pixels)
    frames, metadata = source.pixels, source.metadata
    is_stack = len(frames) > 1 and metadata.durations is None
    is_tiff = is_stack or metadata.format == "tiff"
    copy = encode_frames(frames, "tiff" if is_tiff else "png", metadata, smooth=True)
    if path == STREAM or metadata.format == "tiff":
        return path, copy
    return str(Path(path).with_suffix(".tif" if is_tiff else ".png")), copy
