"""From an input's path to what a task is given."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from imgkmeans.io.chunks import CHUNKED_SUFFIXES


def prepare(
    path: Path, reading: Mapping[str, Any], chunked: bool, scheduler: Any = None
) -> tuple[Any, Mapping[str, Any]]:
    """The image, and the reading options that are still to be applied to it.

    A Zarr store or a large tiled TIFF comes in chunks, if the task takes those.
    """
    suffix = path.suffix.lower()
    if suffix not in CHUNKED_SUFFIXES or not (chunked or suffix == ".zarr"):
        return path, reading
    from imgkmeans.io.chunks.opening import open_chunks

    chunks = open_chunks(path, scheduler, **reading)
    if chunks is None:
        return path, reading
    return chunks if chunked else chunks.load("This command"), {}
