"""Carrying out one image's plan: read it, run the job, and write the outputs."""

import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from imgkmeans.errors import (
    BudgetError,
    Error,
    ExistingFileError,
    InputError,
    OptionError,
    SetupError,
)
from imgkmeans.io.files import atomic_file, write_bytes
from imgkmeans.io.formats import OUTLINE_FORMATS, VECTOR_FORMATS, format_name
from imgkmeans.io.reading import load
from imgkmeans.io.tiles import CHUNKED_SUFFIXES, TILED_FORMATS, is_chunked
from imgkmeans_cli.job import NO_SMALLER, Job, JobResult, KeepOriginal, Outcome, Save, encode
from imgkmeans_cli.options import STREAM, RunOptions
from imgkmeans_cli.run.planning import Plan, make_folder

Output = tuple[Save, str]
"""How to write a file, and in which format."""


@dataclass(frozen=True, eq=False, repr=False)
class Worker:
    """Turns plans into outcomes, on a thread, in a forked process or on a cluster.

    An error becomes an outcome too, except a `SetupError`, which every further image would meet.
    """

    job: Job
    options: RunOptions
    keywords: Mapping[str, Any]  # what the job is given besides the image and the reading options
    stdin: Any = None  # standard input's bytes, or all the images that are worked on together
    directory: str = ""  # what relative paths start from, on a cluster
    scheduler: Any = None  # Dask's, for the tiles of an image in chunks

    def __call__(self, plan: Plan | Outcome) -> Outcome:
        """Carry out a plan. An image that needs no work passes through as its outcome."""
        if isinstance(plan, Outcome):
            return plan
        if plan.is_outdated and not self.options.force:
            forced = self.options._replace(force=True, skip_existing=False)
            return replace(self, options=forced)(plan)
        start = time.perf_counter()
        try:
            outcome = self._replace_in_place(plan) if plan.is_in_place else self._process(plan)
        except SetupError:
            raise
        except Exception as error:
            if sys.flags.dev_mode and not isinstance(error, Error):
                raise
            return Outcome.failure(plan.source, error)
        outcome.seconds = time.perf_counter() - start
        return outcome

    def load(self, source: str) -> Any:
        """An image as a `Source`, or in chunks, for a fit on many."""
        image, reading = self._open(source)
        if is_chunked(image):
            return image
        loaded = load(image, **reading)
        if self.job.needs_color:
            loaded.srgb(keep_profile=True)  # raises if it is not colour
        return loaded

    def _process(self, plan: Plan) -> Outcome:
        try:
            return self._run_job(plan)
        except (BudgetError, InputError) as error:
            if not plan.fallback or self._size(plan.source) is None:
                raise
            outcome = self._copy_original(plan, Outcome.failure(plan.source, error))
            if plan.fallback != STREAM:
                outcome.summary += f" The original is copied to {outcome.outputs[0]}."
            return outcome

    def _replace_in_place(self, plan: Plan) -> Outcome:
        from imgkmeans_cli.originals.in_place import GifRewrite, PngRewrite

        path = self._path(plan.source)
        if not path.is_file():
            self.load(plan.source)  # raises the error that says why
        rewrite = GifRewrite if path.suffix.lower() == ".gif" else PngRewrite
        assert self.job.request
        is_shared = self.job.shared is not None
        file = rewrite(path, self.job.request, is_shared, self.options.reading, self.options.strip)
        try:
            result, data = file.run(partial(self.job.run, **self.keywords))
        except KeepOriginal as reason:
            if not self.options.strip or not file.is_genuine or file.data == file.original:
                size = self._size(plan.source)
                return Outcome(plan.source, "kept", str(reason), bytes_in=size, bytes_out=size)
            result = JobResult(f"dropped the metadata and kept the pixels, because {reason}")
            data = file.data
        outcome = self._outcome(plan, result, path, self.options.reading)
        outputs = self._missing_outputs(plan, result) if result.save else {}
        outputs.pop(plan.source, None)
        self._store({name: encode(*output) for name, output in outputs.items()}, outcome)
        file.write(data)
        outcome.outputs, outcome.bytes_out = [plan.source, *outputs], len(data)
        return outcome

    def _run_job(self, plan: Plan) -> Outcome:
        image, reading = self._open(plan.source)
        if is_chunked(image):
            self._refuse_early(image, plan)
        elif plan.format == "zarr":
            raise OptionError("Only a Zarr store or a gigapixel TIFF is saved as Zarr; use TIFF.")
        format = {"format": plan.format} if self.job.request else {}
        own = self.job.own_options.get(plan.source, {})
        result = self.job.run(image, **reading, **self.keywords, **format, **own)
        outcome = self._outcome(plan, result, image, reading)
        outputs = self._missing_outputs(plan, result)
        compares_sizes = self.options.only_smaller and outcome.bytes_in is not None
        # Vector files are streamed too, except on a cluster: it may repeat an image, and only
        # `_store` can tell that from a clash with another file.
        is_large = is_chunked(image) or (plan.format in VECTOR_FORMATS and not self.directory)
        if is_large and STREAM not in outputs and not compares_sizes:
            for name, output in outputs.items():
                self._stream(name, *output)
            outcome.bytes_out = self._size(plan.outputs[0])
        elif outputs:
            self._write(plan, outputs, outcome)
        return outcome

    def _refuse_early(self, chunks: Any, plan: Plan) -> None:
        """Fail before the long fit if an output needs more pixels in memory than are allowed."""
        if plan.format not in TILED_FORMATS:
            chunks.check_fits(f"Saving as {plan.format}, unlike tiff,")
        if self.options.coco or self.options.properties:
            chunks.check_fits("--coco" if self.options.coco else "--properties")
        for extra in self.job.extras:
            if format_name(Path(extra).suffix) not in TILED_FORMATS:
                chunks.check_fits(f"The {Path(extra).stem}")

    def _outcome(
        self, plan: Plan, result: JobResult, image: Any, reading: Mapping[str, Any]
    ) -> Outcome:
        outcome = Outcome(
            plan.source,
            "skipped" if plan.is_finished else "done",
            result.summary,
            plan.outputs,
            dict(result.facts),
            result.doubt,
            result.advice,
            result.text,
            bytes_in=self._size(plan.source),
        )
        if self.options.table and result.table:
            outcome.table = _plain_columns(result, self.options.properties)
        if self.options.coco and result.annotations:
            outcome.coco = result.annotations(self.options.tolerance or 0)
        if self.options.report:
            from imgkmeans_cli.records.report import before_and_after

            outcome.colors = list(result.colors)
            if not self.job.together and not is_chunked(image):
                outcome.thumbnails = before_and_after(image, reading, result.thumbnail)
        return outcome

    def _missing_outputs(self, plan: Plan, result: JobResult) -> dict[str, Output]:
        """The outputs that no earlier run wrote, by path."""
        main = result.save
        if main and self.options.tolerance is not None and plan.format in OUTLINE_FORMATS:
            main = partial(main, tolerance=self.options.tolerance)
        saves = [main, *(result.extras[extra] for extra in self.job.extras)]
        formats = [plan.format, *(Path(path).suffix for path in plan.outputs[1:])]
        return {
            path: (save, format_name(format))
            for path, save, format in zip(plan.outputs, saves, formats, strict=False)
            if save and path not in plan.finished
        }

    def _write(self, plan: Plan, outputs: dict[str, Output], outcome: Outcome) -> None:
        """Encode all files first, so that one that cannot be made leaves none behind."""
        files = {name: encode(*output) for name, output in outputs.items()}
        main, *extras = plan.outputs
        if main in files:
            outcome.bytes_out = len(files[main])
            if (
                self.options.only_smaller
                and outcome.bytes_in
                and (outcome.doubt or outcome.bytes_out >= outcome.bytes_in)
            ):
                del files[main]
                outcome.summary, outcome.doubt = outcome.doubt or NO_SMALLER, None
                outcome.status, outcome.outputs = "kept", extras
                outcome.bytes_out = outcome.bytes_in
                self._copy_original(plan, outcome)
        self._store(files, outcome)

    def _copy_original(self, plan: Plan, outcome: Outcome) -> Outcome:
        """Write a copy of the original in place of the main output, if the plan has a place."""
        if plan.fallback:
            from imgkmeans_cli.originals.copies import public_copy

            original = self.stdin if plan.source == STREAM else self._path(plan.source).read_bytes()
            name, data = public_copy(original, plan.fallback, self.options.max_pixels)
            outcome.outputs, outcome.bytes_out = [name, *outcome.outputs], len(data)
            self._store({name: data}, outcome)
        return outcome

    def _store(self, files: dict[str, bytes], outcome: Outcome) -> None:
        outcome.data = files.pop(STREAM, outcome.data)
        for name, data in files.items():
            make_folder((path := self._path(name)).parent)
            try:
                write_bytes(path, data, overwrite=self.options.force)
            except ExistingFileError:
                # A cluster repeats the work of a worker that died between writing and saying so.
                if path.read_bytes() != data:
                    raise

    def _stream(self, name: str, save: Save, format: str) -> None:
        """Write an output straight to its file, since it may not fit into memory."""
        make_folder((path := self._path(name)).parent)
        if format == "zarr":
            save(path, format)
            return
        with atomic_file(path, self.options.force) as file:
            save(file, format)

    def _open(self, source: str) -> tuple[Any, Mapping[str, Any]]:
        """The image, and the reading options that are still to be applied to it.

        A Zarr store or a large tiled TIFF comes in chunks, if the job takes those.
        """
        path, reading = self._path(source), self.options.reading
        if source == STREAM:
            piped = isinstance(self.stdin, bytes)
            return (BytesIO(self.stdin), reading) if piped else (self.stdin, {})
        suffix = path.suffix.lower()
        if suffix == ".zarr" or (self.job.chunked and suffix in CHUNKED_SUFFIXES):
            from imgkmeans.io.tiles.api import open_large_file

            if (chunks := open_large_file(path, self.scheduler, **reading)) is not None:
                if self.job.chunked:
                    return chunks, {}
                return chunks.loaded("This command").template.source, {}
        return path, reading

    def _size(self, name: str) -> int | None:
        if name == STREAM:
            return len(self.stdin) if isinstance(self.stdin, bytes) else None
        path = self._path(name)
        return path.stat().st_size if path.is_file() else None

    def _path(self, path: str) -> Path:
        return Path(self.directory, path)


def _plain_columns(result: JobResult, properties: Sequence[str] | None) -> dict[str, list]:
    assert result.table
    table = result.table(properties) if properties else result.table()
    columns = {name: np.asarray(values) for name, values in table.items()}
    if arrays := [name for name, column in columns.items() if column.dtype == object]:
        raise OptionError(f"{arrays[0]} does not fit into a table's cell; leave it out.")
    return {name: column.tolist() for name, column in columns.items()}
