"""Carrying out one order, on a thread here or on a cluster's worker."""

import io
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from imgkmeans.batch.job import Job, Product, Save
from imgkmeans.batch.naming import STREAM
from imgkmeans.batch.outcome import Outcome
from imgkmeans.batch.planning import Order
from imgkmeans.errors import Error, ExistingFileError, FileError
from imgkmeans.io.atomic import write_bytes
from imgkmeans.io.formats import format_name


@dataclass(frozen=True)
class Processor:
    """Runs a job and writes its outputs. Any failure becomes an outcome.

    Attributes
    ----------
    job : Job
        The work.
    reading, options : mapping
        Keywords for the job: how to read an image, and the others.
    overwrite, only_smaller, tabulate, illustrate : bool
        Whether to replace files, to keep originals that would not shrink, to fill in the outcome's
        table, and to fill in its thumbnails.
    directory : str
        What relative paths start from, for a worker that has another working directory.
    stream : object
        The image that an order for standard input stands for.
    """

    job: Job
    reading: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    overwrite: bool = False
    only_smaller: bool = False
    tabulate: bool = False
    illustrate: bool = False
    directory: str = ""
    stream: Any = None

    def __call__(self, order: Order | Outcome) -> Outcome:
        """Carry out an order. An image that needs no work passes through as its outcome."""
        if isinstance(order, Outcome):
            return order
        start = time.perf_counter()
        try:
            outcome = self._process(order)
        except Exception as error:
            if sys.flags.dev_mode and not isinstance(error, Error):
                raise
            return Outcome.failure(order.source, error)
        outcome.seconds = time.perf_counter() - start
        return outcome

    def _process(self, order: Order) -> Outcome:
        product = self.job.run(self._image(order), **self.reading, **self.options)
        outcome = Outcome(
            order.source,
            "skipped" if order.is_finished else "done",
            product.summary,
            order.outputs,
            dict(product.facts),
            product.doubt,
            product.text,
            bytes_in=self._size(order),
        )
        files = self._encode(order, product)
        if order.outputs and order.outputs[0] in files:
            self._settle_size(order, files, outcome)
        if self.tabulate and product.table:
            outcome.table = {name: _plain(column) for name, column in product.table().items()}
        if self.illustrate:
            from imgkmeans.batch.thumbnails import before_and_after

            outcome.colors = list(product.colors)
            original = None if self.job.together else self._image(order)
            outcome.thumbnails = before_and_after(original, self.reading, product.picture)
        outcome.data = files.pop(STREAM, None)
        for path, data in files.items():
            self._write(path, data, self.overwrite or path == order.source)
        return outcome

    def _encode(self, order: Order, product: Product) -> dict[str, bytes]:
        """Every file still to write, so that one that cannot be made leaves none behind."""
        draw = partial(_save_picture, product.picture)
        savers = [(product.save, order.format)] + [
            (product.extras.get(extra, draw), format_name(Path(extra).suffix))
            for extra in self.job.extras
        ]
        return {
            path: _encoded(save, format)
            for path, (save, format) in zip(order.outputs, savers, strict=False)
            if save and path not in order.finished
        }

    def _settle_size(self, order: Order, files: dict[str, bytes], outcome: Outcome) -> None:
        main, *extras = order.outputs
        outcome.bytes_out = len(files[main])
        if self.only_smaller and outcome.bytes_in and outcome.bytes_out >= outcome.bytes_in:
            del files[main]
            outcome.status, outcome.bytes_out, outcome.outputs = "kept", outcome.bytes_in, extras
            if order.fallback:
                piped = order.source == STREAM
                files[order.fallback] = (
                    self.stream if piped else self._at(order.source).read_bytes()
                )
                outcome.outputs = [order.fallback, *extras]

    def _write(self, name: str, data: bytes, overwrite: bool) -> None:
        path = self._at(name)
        make_folder(path.parent)
        try:
            write_bytes(path, data, overwrite=overwrite)
        except ExistingFileError:
            # A cluster repeats the order of a worker that died between writing and saying so.
            if path.read_bytes() != data:
                raise

    def _image(self, order: Order) -> Any:
        if order.source != STREAM:
            return self._at(order.source)
        return io.BytesIO(self.stream) if isinstance(self.stream, bytes) else self.stream

    def _size(self, order: Order) -> int | None:
        if order.source == STREAM:
            return len(self.stream) if isinstance(self.stream, bytes) else None
        path = self._at(order.source)
        return path.stat().st_size if path.is_file() else None

    def _at(self, path: str) -> Path:
        return Path(self.directory, path)


def make_folder(path: Path) -> None:
    """Make a folder and those above it, unless they exist."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FileError(
            f"Cannot make the folder {path} ({error.strerror}); choose another place with -o."
        ) from error


def _encoded(save: Save, format: str) -> bytes:
    file = io.BytesIO()
    save(file, format)
    return file.getvalue()


def _save_picture(picture: Callable[[], Any] | None, file: io.BytesIO, format: str) -> None:
    import numpy as np

    from imgkmeans.io.metadata import NO_METADATA
    from imgkmeans.io.pictures import encode_picture

    assert picture, "a job with extras gives a picture or a way to save each"
    drawn = picture()
    file.write(encode_picture(np.asarray(drawn), format, getattr(drawn, "metadata", NO_METADATA)))


def _plain(column: Any) -> list:
    return column.tolist() if hasattr(column, "tolist") else list(column)
