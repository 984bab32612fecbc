"""One run of a command: find the images, fit what they share, work through them, sum up."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from imgkmeans import batch
from imgkmeans.batch.cluster import connect
from imgkmeans.errors import Error
from imgkmeans.runtime import thread_count
from imgkmeans_cli import sharing, targets
from imgkmeans_cli.claims import Claims
from imgkmeans_cli.console import Console
from imgkmeans_cli.forking import forking_pays, map_forked
from imgkmeans_cli.job import Job
from imgkmeans_cli.naming import STREAM
from imgkmeans_cli.options import Settings
from imgkmeans_cli.outcome import Outcome
from imgkmeans_cli.planning import Order, Planner
from imgkmeans_cli.processing import Processor
from imgkmeans_cli.records import Records
from imgkmeans_cli.text import counted

if TYPE_CHECKING:
    from imgkmeans_cli.stored_fit import StoredFit


def run(job: Job, settings: Settings) -> None:
    """Run a job as the settings say, and exit with the status."""
    if settings.threads:
        os.environ["IMGKMEANS_THREADS"] = str(settings.threads)
    naming = targets.choose_naming(job, settings)
    images, finder = targets.find_inputs(settings, naming)
    only_smaller = settings.skip_if_larger or settings.in_place
    planner = Planner(naming, images, settings.existing, only_smaller, settings.also_read)
    console = Console(settings, many=targets.has_many_inputs(settings) and not job.together)
    stems, claims = naming.stems(images), Claims()
    for option, path in ("--table", settings.table), ("--report", settings.report):
        if path:
            claims.claim(path, f"the {option}")
    fit = None
    if job.shared and not settings.dry_run:
        from imgkmeans_cli.stored_fit import StoredFit

        fit = StoredFit(job.shared, settings, planner, claims)
    if not job.together:
        claims.check_early(naming, images, stems)
    with ExitStack() as stack:
        stack.callback(console.bar.clear)
        records = Records(settings, planner, claims, stack)
        for folder, error in finder.failures:
            console.show(Outcome.failure(folder, error))
        work = _Run(job, settings, planner, console, records, stems, claims, fit)
        for outcome in work.outcomes(stack):
            records.add(outcome)
            console.show(outcome)
        records.finish(console.summary(), console.say)
    if console.many:
        if finder.earlier_outputs:
            files = counted(finder.earlier_outputs, "earlier output")
            console.say(f"Passed over {files}, such as {finder.last_output}; name one to take it.")
        if links := finder.broken_links:
            console.say(f"Passed over {counted(len(links), 'broken link')}, such as {min(links)}.")
        (console.warn if console.statuses["failed"] else console.say)(console.summary())
        if job.note and len(images) > 1:
            console.say(job.note)
    click.get_current_context().exit(console.exit_status())


@dataclass
class _Run:
    """Turns the planned images into outcomes."""

    job: Job
    settings: Settings
    planner: Planner
    console: Console
    records: Records
    stems: list[str]
    claims: Claims
    fit: "StoredFit | None"

    def outcomes(self, stack: ExitStack) -> Iterator[Any]:
        settings, fit = self.settings, self.fit
        if self.job.together:
            return self._together()
        if settings.dry_run:
            return map(_planned, self._orders())
        client = stack.enter_context(connect(settings.scheduler)) if settings.scheduler else None
        if self.console.many and (folder := self.planner.naming.folder):
            targets.make_output_folder(settings, folder)
        processor = replace(self._processor(), scheduler=client)
        if fit:
            fitted = sharing.fit_or_load(fit, processor, self.planner.images, self.console)
            processor = replace(
                processor, options={**processor.options, fit.shared.keyword: fitted}
            )
        return self._side_by_side(processor, client)

    def _side_by_side(self, processor: Processor, client: Any) -> Iterator[Any]:
        """A cluster is given many images, or the tiles of one."""
        count, orders = len(self.planner.images), self._orders()
        self.console.bar.begin("", count)
        if client and count > 1:
            remote = replace(processor, directory=str(Path.cwd()), scheduler="synchronous")
            return batch.map(remote, orders, client=client)
        if forking_pays(count):
            return map_forked(processor, orders)
        # A list tells the map how few they are, so that each image may use several cores.
        return batch.map(processor, list(orders) if count <= thread_count() else orders)

    def _together(self) -> Iterator[Outcome]:
        label = ", ".join(self.settings.inputs)
        order = self._order(STREAM, "shared")
        if self.settings.dry_run:
            yield replace(_planned(order), source=label)
            return
        processor = self._processor()
        failures: list[Outcome] = []
        sources = sharing.readable(processor, self.planner.images, self.console, failures)
        outcome = replace(processor, stream=sources)(order)
        yield from failures
        yield replace(outcome, source=label)

    def _orders(self) -> Iterator[Order | Outcome]:
        for found, stem in zip(self.planner.images, self.stems, strict=True):
            yield self._order(found.path, stem)

    def _order(self, source: str, stem: str) -> Order | Outcome:
        try:
            order = self.planner.order(source, stem)
            self.claims.claim_outputs(source, order.outputs, order.fallback)
        except Error as error:
            return Outcome.failure(source, error)
        if order.is_finished and not self.records.lack(source):
            return Outcome(source, "skipped", outputs=order.outputs)
        return order

    def _processor(self) -> Processor:
        settings = self.settings
        alone = not self.console.many and self.console.bar.shown
        return Processor(
            self.job,
            settings.reading,
            {"seed": settings.seed, "progress": self.console.bar.reach if alone else None},
            overwrite=settings.force,
            only_smaller=self.planner.only_smaller,
            strip=settings.strip,
            tabulate=settings.table is not None,
            illustrate=settings.report is not None,
            stream=sys.stdin.buffer.read() if STREAM in settings.inputs else None,
        )


def _planned(order: Order | Outcome) -> Outcome:
    if isinstance(order, Outcome):
        return order
    return Outcome(order.source, "skipped" if order.is_finished else "planned", "", order.outputs)
