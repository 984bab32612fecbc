"""Writing an image's outputs."""

import io
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from imgkmeans.errors import ExistingFileError, FileError
from imgkmeans.io.files import atomic_file, write_bytes
from imgkmeans.io.formats import format_name
from imgkmeans_cli.job import Job, JobResult, Save
from imgkmeans_cli.planning import Order


class Output(NamedTuple):
    """A way to make one file."""

    save: Save
    format: str

    def encode(self) -> bytes:
        self.save(file := io.BytesIO(), self.format)
        return file.getvalue()

    def stream(self, path: Path, overwrite: bool) -> None:
        """Write what may be too large to hold."""
        make_folder(path.parent)
        if self.format == "zarr":
            self.save(path, self.format)
            return
        with atomic_file(path, overwrite) as file:
            self.save(file, self.format)


def missing_outputs(job: Job, order: Order, product: JobResult) -> dict[str, Output]:
    """The outputs that no earlier run wrote, by path."""
    draw = partial(_save_picture, product.picture)
    named = zip(job.extras, order.outputs[1:], strict=False)
    extras = [(product.extras.get(extra, draw), Path(path).suffix) for extra, path in named]
    ways = zip(order.outputs, [(product.save, order.format), *extras], strict=False)
    return {
        path: Output(save, format_name(format))
        for path, (save, format) in ways
        if save and path not in order.finished
    }


def write_once(path: Path, data: bytes, overwrite: bool) -> None:
    """Write a file, which may be there already with just these bytes.

    That is so when a cluster repeats the order of a worker that died between writing and saying so.
    """
    make_folder(path.parent)
    try:
        write_bytes(path, data, overwrite=overwrite)
    except ExistingFileError:
        if path.read_bytes() != data:
            raise


def make_folder(path: Path) -> None:
    """Make a folder and those above it, unless they exist."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(
            f"Cannot make the folder {path} ({error.strerror}); choose another place with -o."
        ) from error


def _save_picture(picture: Callable[[], Any] | None, file: Any, format: str) -> None:
    import numpy as np

    from imgkmeans.io.encoding import encode_picture
    from imgkmeans.io.metadata import NO_METADATA

    assert picture, "a job with extras gives a picture, or a way to save each"
    drawn = picture()
    file.write(encode_picture(np.asarray(drawn), format, getattr(drawn, "metadata", NO_METADATA)))
