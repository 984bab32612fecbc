"""Carrying out one order, on a thread here or on a cluster's worker."""

import io
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from imgkmeans.batch.headers import png_header
from imgkmeans.errors import BudgetError, Error, InputError, OptionError
from imgkmeans.io.chunks import TILED_FORMATS, is_chunked
from imgkmeans.io.files import rewrite
from imgkmeans.io.formats import format_name
from imgkmeans_cli.inputs import prepare
from imgkmeans_cli.job import Job, JobResult
from imgkmeans_cli.naming import STREAM
from imgkmeans_cli.outcome import NO_SMALLER, KeepOriginal, Outcome
from imgkmeans_cli.planning import Order
from imgkmeans_cli.saving import Output, missing_outputs, write_once


@dataclass(frozen=True)
class Processor:
    """Runs a job and writes its outputs. Any failure becomes an outcome.

    Attributes
    ----------
    job : Job
    reading, options : mapping
        Keywords for the job: how to read an image, and the others.
    overwrite, only_smaller, tabulate, illustrate : bool
        Whether to replace files, to keep originals that would not shrink, to fill in the outcome's
        table, and to fill in its thumbnails.
    strip : bool
        Whether a file that is rewritten in place loses its metadata.
    stream : bytes or iterable
        What an order for standard input works on: its bytes, or all the images together.
    directory : str
        What relative paths start from, for a worker that has another working directory.
    scheduler : optional
        What works through the tiles of an image in chunks, as Dask takes it.
    """

    job: Job
    reading: Mapping[str, Any]
    options: Mapping[str, Any]
    overwrite: bool = False
    only_smaller: bool = False
    strip: bool = False
    tabulate: bool = False
    illustrate: bool = False
    stream: Any = None
    directory: str = ""
    scheduler: Any = None

    def __call__(self, order: Order | Outcome) -> Outcome:
        """Carry out an order. An image that needs no work passes through as its outcome."""
        if isinstance(order, Outcome):
            return order
        start = time.perf_counter()
        try:
            outcome = self._rewrite(order) if order.is_in_place else self._process(order)
        except Exception as error:
            if sys.flags.dev_mode and not isinstance(error, Error):
                raise
            return Outcome.failure(order.source, error)
        outcome.seconds = time.perf_counter() - start
        return outcome

    def load(self, source: str) -> Any:
        """An image as a `Source`, or in chunks, for a fit on many."""
        from imgkmeans.io.reading import load

        image, reading = self._open(source)
        if is_chunked(image):
            return image
        loaded = load(image, **reading)
        if self.job.needs_color:
            loaded.srgb(keep_profile=True)  # raises if it is not colour
        return loaded

    def _process(self, order: Order) -> Outcome:
        try:
            return self._convert(order)
        except KeepOriginal as reason:
            return self._keep(order, self._kept(order, reason))
        except (BudgetError, InputError) as error:
            if not order.fallback or self._size(order.source) is None:
                raise
            outcome = self._keep(order, Outcome.failure(order.source, error))
            if order.fallback != STREAM:
                outcome.summary += f" The original is copied to {outcome.outputs[0]}."
            return outcome

    def _rewrite(self, order: Order) -> Outcome:
        from imgkmeans_cli.in_place import Rewrite

        path = self._at(order.source)
        if not path.is_file():
            self.load(order.source)  # says what is wrong with it
        file = Rewrite(path, self.job.reduction, self.reading, self.strip)
        try:
            product, data = file.run(partial(self.job.run, **self.options))
        except KeepOriginal as reason:
            outcome = self._kept(order, reason)
            if not self.strip or not png_header(path) or file.data == path.read_bytes():
                return outcome
            product = JobResult(f"dropped the metadata and kept the pixels, because {reason}")
            data = file.data
        outcome = self._outcome(order, product, path, self.reading)
        outputs = missing_outputs(self.job, order, product) if product.save else {}
        outputs.pop(order.source, None)
        self._store({name: output.encode() for name, output in outputs.items()}, outcome)
        rewrite(path, data)
        outcome.outputs, outcome.bytes_out = [order.source, *outputs], len(data)
        return outcome

    def _convert(self, order: Order) -> Outcome:
        image, reading = self._open(order.source)
        if is_chunked(image):
            self._refuse_early(image, order)
        elif order.format == "zarr":
            raise OptionError("Only a Zarr store or a gigapixel TIFF is saved as Zarr; use TIFF.")
        format = {"format": order.format} if self.job.takes_format else {}
        product = self.job.run(image, **reading, **self.options, **format)
        outcome = self._outcome(order, product, image, reading)
        outputs = missing_outputs(self.job, order, product)
        weighed = self.only_smaller and outcome.bytes_in is not None
        if is_chunked(image) and STREAM not in outputs and not weighed:
            for name, output in outputs.items():
                output.stream(self._at(name), self.overwrite)
            outcome.bytes_out = self._size(order.outputs[0])
        elif outputs:
            self._write(order, outputs, outcome)
        return outcome

    def _refuse_early(self, chunks: Any, order: Order) -> None:
        """Say before the long fit if an output cannot be written tile by tile."""
        if order.format not in TILED_FORMATS:
            chunks.check_fits(f"Saving as {order.format}, unlike tiff,")
        for extra in self.job.extras:
            if format_name(Path(extra).suffix) not in TILED_FORMATS:
                chunks.check_fits(f"The {Path(extra).stem}")

    def _outcome(
        self, order: Order, product: JobResult, image: Any, reading: Mapping[str, Any]
    ) -> Outcome:
        outcome = Outcome(
            order.source,
            "skipped" if order.is_finished else "done",
            product.summary,
            order.outputs,
            dict(product.facts),
            product.doubt,
            product.text,
            bytes_in=self._size(order.source),
        )
        if self.tabulate and product.table:
            outcome.table = {name: column.tolist() for name, column in product.table().items()}
        if self.illustrate:
            from imgkmeans_cli.thumbnails import before_and_after

            outcome.colors = list(product.colors)
            if not self.job.together and not is_chunked(image):
                outcome.thumbnails = before_and_after(image, reading, product.picture)
        return outcome

    def _write(self, order: Order, outputs: dict[str, Output], outcome: Outcome) -> None:
        """Encode all files first, so that one that cannot be made leaves none behind."""
        files = {name: output.encode() for name, output in outputs.items()}
        main, *extras = order.outputs
        if main in files:
            outcome.bytes_out = len(files[main])
            if self.only_smaller and outcome.bytes_in and outcome.bytes_out >= outcome.bytes_in:
                del files[main]
                outcome.status, outcome.summary, outcome.outputs = "kept", NO_SMALLER, extras
                outcome.bytes_out = outcome.bytes_in
                self._keep(order, outcome)
        self._store(files, outcome)

    def _kept(self, order: Order, reason: KeepOriginal) -> Outcome:
        size = self._size(order.source)
        return Outcome(order.source, "kept", str(reason), bytes_in=size, bytes_out=size)

    def _keep(self, order: Order, outcome: Outcome) -> Outcome:
        """Let the original stand in for the main output, where one must be written."""
        if order.fallback:
            from imgkmeans_cli.copying import safe_copy

            original, limit = self._original(order.source), self.reading.get("max_pixels")
            name, data = safe_copy(original, order.fallback, limit)
            outcome.outputs, outcome.bytes_out = [name, *outcome.outputs], len(data)
            self._store({name: data}, outcome)
        return outcome

    def _store(self, files: dict[str, bytes], outcome: Outcome) -> None:
        outcome.data = files.pop(STREAM, outcome.data)
        for name, data in files.items():
            write_once(self._at(name), data, self.overwrite)

    def _open(self, source: str) -> tuple[Any, Mapping[str, Any]]:
        if source != STREAM:
            return prepare(self._at(source), self.reading, self.job.chunked, self.scheduler)
        piped = isinstance(self.stream, bytes)
        return (io.BytesIO(self.stream), self.reading) if piped else (self.stream, {})

    def _original(self, source: str) -> bytes:
        return self.stream if source == STREAM else self._at(source).read_bytes()

    def _size(self, name: str) -> int | None:
        if name == STREAM:
            return len(self.stream) if isinstance(self.stream, bytes) else None
        path = self._at(name)
        return path.stat().st_size if path.is_file() else None

    def _at(self, path: str) -> Path:
        return Path(self.directory, path)
