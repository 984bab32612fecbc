"""One run of a command, from its options to its exit status.

`naming` reads ``-o``; `planning` finds the images and gives each a plan of its files; `shared_fit`
fits what they share; a `worker` turns each plan into files and an outcome, in `parallel`; and the
outcomes go to the `console` and the `records`.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

# Importing NumPy here saves 6 ms. At the end of a long chain of imports it would outgrow the first
# chunk of CPython's frame stack, and a second chunk would be mapped and freed hundreds of times.
import numpy  # noqa: F401

from imgkmeans import batch
from imgkmeans.errors import Error, OptionError
from imgkmeans.io.formats import check_tolerance, format_name
from imgkmeans_cli.console import Console
from imgkmeans_cli.job import Job, Outcome
from imgkmeans_cli.options import STREAM, RunOptions
from imgkmeans_cli.run.naming import choose_naming, has_many_inputs, natural_order
from imgkmeans_cli.run.parallel import connect, map_locally
from imgkmeans_cli.run.planning import Plan, Planner, find_inputs, make_output_folder
from imgkmeans_cli.run.worker import Worker

if TYPE_CHECKING:
    from imgkmeans_cli.records.keeping import Records
    from imgkmeans_cli.run.shared_fit import StoredFit


def run(job: Job, options: RunOptions) -> None:
    """Run a job as the options say, and exit with the status."""
    options.check()
    if options.threads:
        os.environ["IMGKMEANS_THREADS"] = str(options.threads)
    naming = choose_naming(job, options)
    format = format_name(naming.format or options.formats[0])
    if format in job.unsuitable:
        raise OptionError(f"{format.upper()} cannot hold {job.unsuitable[format]}.")
    if not options.coco:
        check_tolerance(options.tolerance or 0, format)
    inputs = find_inputs(options, naming.folder)
    if job.for_images:
        job = job.for_images(job, inputs.images, naming.folder)
    console = Console(options, many=has_many_inputs(options.inputs) and not job.together)
    with ExitStack() as stack:
        stack.callback(console.bar.close)
        work = _Run(job, Planner(options, naming, inputs.images), console, stack)
        for folder, error in inputs.failures:
            console.show(Outcome.failure(folder, error))
        for outcome in work.outcomes():
            if work.records:
                work.records.add(outcome)
            console.show(outcome)
        if work.records:
            work.records.finish(console.summary(), console.say)
    if console.many:
        console.conclude(inputs.notes)
        if job.note and len(inputs.images) > 1:
            console.say(job.note)
    click.get_current_context().exit(console.exit_status())


class _Run:
    """Turns images into outcomes. Making one checks the files that concern the whole run."""

    def __init__(self, job: Job, planner: Planner, console: Console, stack: ExitStack) -> None:
        self.job, self.planner, self.console, self.stack = job, planner, console, stack
        self.options = options = planner.options
        self.paths = [found.path for found in planner.images]
        if job.has_frames:
            self.paths.sort(key=natural_order)
        # Images that are worked on together get one plan, as if they came from standard input.
        self.sources = [STREAM] if job.together else self.paths
        self.stems = ["shared"] if job.together else planner.naming.stems(planner.images)
        self.fit: StoredFit | None = None
        self.records: Records | None = None
        if job.shared and not options.dry_run:
            from imgkmeans_cli.run import shared_fit

            self.fit = shared_fit.StoredFit(job.shared, planner)
            stack.callback(self.fit.outdated.close)
        planner.check_reserved(zip(self.sources, self.stems, strict=True))
        if options.records:
            from imgkmeans_cli.records import keeping

            self.records = keeping.Records(job, planner, stack)

    def outcomes(self) -> Iterator[Any]:
        """Do the work, and yield what became of each image, in order."""
        if self.job.together:
            return self._together()
        return map(_planned, self._plans()) if self.options.dry_run else self._each()

    def _each(self) -> Iterator[Any]:
        address = self.options.scheduler
        client = self.stack.enter_context(connect(address)) if address else None
        if self.console.many and (folder := self.planner.naming.folder):
            make_output_folder(self.options, folder)
        worker = replace(self._worker(), scheduler=client)
        if self.fit:
            chosen = self.fit.shared.images
            # A bad file is left out of a fit on all images, and reported when it is worked on.
            images = map(worker.load, chosen) if chosen else self._decoded(worker, failures=[])
            fitted = self.fit.fit_or_load(images, worker.load, self.console.say)
            worker = replace(worker, keywords={**worker.keywords, self.fit.shared.keyword: fitted})
        self.console.bar.begin("", len(self.paths))
        if client and len(self.paths) > 1:  # a cluster is given many images, or the tiles of one
            remote = replace(worker, directory=str(Path.cwd()), scheduler="synchronous")
            return batch.map(remote, self._plans(), client=client)
        return map_locally(worker, self._plans(), len(self.paths))

    def _together(self) -> Iterator[Outcome]:
        [plan] = self._plans()
        failures: list[Outcome] = []
        if self.options.dry_run:
            outcome = _planned(plan)
        else:
            worker = self._worker()
            outcome = replace(worker, stdin=self._decoded(worker, failures))(plan)
        yield from failures
        yield replace(outcome, source=", ".join(self.options.inputs))

    def _plans(self) -> Iterator[Plan | Outcome]:
        """Each image's plan, or at once its outcome if it is refused or needs no work."""
        for source, stem in zip(self.sources, self.stems, strict=True):
            try:
                plan = self.planner.plan(source, stem)
            except Error as error:
                yield Outcome.failure(source, error)
                continue
            is_done = plan.is_finished and not (self.records and self.records.need(source))
            yield Outcome(source, "skipped", outputs=plan.outputs) if is_done else plan

    def _decoded(self, worker: Worker, failures: list[Outcome]) -> Iterator[Any]:
        """Decode the images side by side and yield those that can be read; raise if none can."""
        self.console.bar.begin("Fitting", len(self.paths))
        images = batch.map(worker.load, iter(self.paths), errors="return")
        for path, image in zip(self.paths, images, strict=True):
            self.console.bar.advance()
            if not isinstance(image, Error):
                yield image
            elif len(failures) + 1 < len(self.paths) and not self.job.has_frames:
                failures.append(Outcome.failure(path, image))
            else:
                raise image

    def _worker(self) -> Worker:
        bar, options = self.console.bar, self.options
        progress = bar.reach if bar.shown and not self.console.many else None
        stdin = sys.stdin.buffer.read() if STREAM in options.inputs else None
        return Worker(self.job, options, {"seed": options.seed, "progress": progress}, stdin)


def _planned(plan: Plan | Outcome) -> Outcome:
    if isinstance(plan, Outcome):
        return plan
    return Outcome(plan.source, "skipped" if plan.is_finished else "planned", "", plan.outputs)
