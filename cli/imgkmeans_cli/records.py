"""``--table`` and ``--report``: the files that cover a whole run."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from imgkmeans.errors import ExistingFileError
from imgkmeans.io.files import atomic_file
from imgkmeans_cli.job import Job, Outcome
from imgkmeans_cli.options import STREAM
from imgkmeans_cli.planning import Planner, make_folder
from imgkmeans_cli.report import Report
from imgkmeans_cli.resuming import Journal, differing_options, journal_of, recorded_options
from imgkmeans_cli.table import Table


class Records:
    """Collects outcomes for the table, the report or both.

    Their paths are checked at the start, so that hours of work do not end in a refusal.
    """

    def __init__(self, job: Job, planner: Planner, stack: ExitStack) -> None:
        self.job, self.planner, self.stack = job, planner, stack
        self.options = options = planner.options
        self.resumed = options.existing == "skip"
        self.table: Table | None = None
        self.report: Report | None = None
        self.journal: Journal | None = None
        for path in filter(None, (options.table, options.report)):
            planner.is_finished(path)
        if options.report and not options.dry_run:
            self._start_report(Path(options.report))
        if options.table and not options.dry_run:
            self._start_table(Path(options.table))

    def need(self, source: str) -> bool:
        """Whether an image must be worked on for their sake, though its outputs exist."""
        return self.report is not None or (self.table is not None and source not in self.table)

    def add(self, outcome: Outcome) -> None:
        if self.table:
            has_rows = outcome.status == "skipped" and outcome.source in self.table
            self.table.add(outcome.source, None if has_rows else outcome.table)
        if self.report:
            self.report.add(outcome)

    def finish(self, summary: str, say: Callable[[str], None]) -> None:
        if self.table and self.table.has_new_rows and (path := self.options.table):
            with self._written(path) as file:
                if self.table.write(file):
                    copy = self.planner.keep_copy(Path(path))
                    say(f"Some rows of {path} were measured anew; kept the earlier ones in {copy}.")
        if self.report and (path := self.options.report):
            if self.resumed and _is_regular(Path(path)):
                self.report.carry_over(Path(path))
            with self._written(path) as file:
                self.report.write(file, summary)
        if self.journal:
            self.journal.restart({})

    def _start_report(self, path: Path) -> None:
        if self.resumed and _is_regular(path):
            Report.check(path)
        make_folder(path.parent)
        self.report = Report(self._scratch(), with_sizes=self.options.shrinks)

    def _start_table(self, path: Path) -> None:
        if str(path) == STREAM or (path.exists() and not path.is_file()):
            self.table = Table(Journal(self._scratch()))
            return
        make_folder(path.parent)
        self.journal = self.stack.enter_context(journal_of(path))
        self._resume_journal(self.journal, path)
        self.table = Table(self.journal, path if self.resumed else None)

    def _resume_journal(self, journal: Journal, table: Path) -> None:
        """Go on with the rows of a broken-off run only if they are what this one would measure."""
        output = self.options.output
        recorded = recorded_options(self.job.run, self.options) | {"shared": bool(self.job.shared)}
        outputs = [self.job.name, output and os.path.realpath(output), os.path.realpath(os.curdir)]
        if not (self.resumed and journal and journal.run["outputs"] == outputs):
            journal.restart({"outputs": outputs, "options": recorded})
        elif changed := differing_options(journal.run["options"], recorded):
            raise ExistingFileError(
                f"The run that began {table} had another {changed}; resume it with the same "
                "options, or start afresh with --force."
            )

    def _scratch(self) -> IO[bytes]:
        return self.stack.enter_context(TemporaryFile())

    def _written(self, path: str) -> AbstractContextManager[IO[bytes]]:
        if path == STREAM:
            return nullcontext(sys.stdout.buffer)
        return atomic_file(path, overwrite=self.options.existing != "refuse")


def _is_regular(path: Path) -> bool:
    return str(path) != STREAM and path.is_file()
