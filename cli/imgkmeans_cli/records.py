"""``--table`` and ``--report``: the files that cover a whole run."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import IO, TYPE_CHECKING

from imgkmeans.errors import ExistingFileError
from imgkmeans.io.files import atomic_file
from imgkmeans_cli.claims import Claims
from imgkmeans_cli.naming import STREAM
from imgkmeans_cli.options import Settings
from imgkmeans_cli.outcome import Outcome
from imgkmeans_cli.planning import Planner
from imgkmeans_cli.saving import make_folder

if TYPE_CHECKING:
    from imgkmeans_cli.journal import Journal
    from imgkmeans_cli.report import Report
    from imgkmeans_cli.table import Table


class Records:
    """Collects outcomes for whichever of the two was asked for.

    Their paths are checked at the start, so that hours of work do not end in a refusal.
    """

    def __init__(
        self, settings: Settings, planner: Planner, claims: Claims, stack: ExitStack
    ) -> None:
        self.settings, self.claims, self.stack = settings, claims, stack
        self.job, self.resumed = planner.naming.job, settings.existing == "skip"
        self.table: Table | None = None
        self.report: Report | None = None
        self.journal: Journal | None = None
        for path in filter(None, (settings.table, settings.report)):
            planner.is_finished(path)
        if settings.report and not settings.dry_run:
            self._start_report(Path(settings.report))
        if settings.table and not settings.dry_run:
            self._start_table(Path(settings.table))

    def lack(self, source: str) -> bool:
        """Whether an image must be worked on for their sake, though its outputs exist."""
        return self.report is not None or (self.table is not None and source not in self.table)

    def add(self, outcome: Outcome) -> None:
        if self.table:
            stands = outcome.status == "skipped" and outcome.source in self.table
            self.table.add(outcome.source, None if stands else outcome.table)
        if self.report:
            self.report.add(outcome)

    def finish(self, summary: str, say: Callable[[str], None]) -> None:
        if self.table and self.table.has_news and (path := self.settings.table):
            with self._written(path) as file:
                if self.table.write(file):
                    copy = self.claims.keep_copy(Path(path))
                    say(f"Some rows of {path} were measured anew; kept the earlier ones in {copy}.")
        if self.report and (path := self.settings.report):
            if self.resumed and _is_regular(Path(path)):
                self.report.take_up(Path(path))
            with self._written(path) as file:
                self.report.write(file, summary)
        if self.journal:
            self.journal.restart({})

    def _start_report(self, path: Path) -> None:
        from imgkmeans_cli.report import Report

        if self.resumed and _is_regular(path):
            Report.check(path)
        make_folder(path.parent)
        self.report = Report(self._scratch(), with_sizes=self.settings.shrinks)

    def _start_table(self, path: Path) -> None:
        from imgkmeans_cli.journal import Journal, journal_of
        from imgkmeans_cli.table import Table

        if str(path) == STREAM or (path.exists() and not path.is_file()):
            self.table = Table(Journal(self._scratch()))
            return
        make_folder(path.parent)
        self.journal = self.stack.enter_context(journal_of(path))
        self._take_over(self.journal, path)
        self.table = Table(self.journal, path if self.resumed else None)

    def _take_over(self, journal: "Journal", table: Path) -> None:
        """Go on with the rows of a broken-off run only if they are what this one would measure."""
        from imgkmeans_cli.provenance import differing_options, recorded_options

        output = self.settings.output
        options = recorded_options(self.job.run, self.settings) | {"shared": bool(self.job.shared)}
        outputs = [self.job.name, output and os.path.realpath(output), os.path.realpath(os.curdir)]
        if not (self.resumed and journal and journal.run["outputs"] == outputs):
            journal.restart({"outputs": outputs, "options": options})
        elif changed := differing_options(journal.run["options"], options):
            raise ExistingFileError(
                f"The run that began {table} had another {changed}; resume it with the same "
                "options, or start afresh with --force."
            )

    def _scratch(self) -> IO[bytes]:
        from tempfile import TemporaryFile

        return self.stack.enter_context(TemporaryFile())

    def _written(self, path: str) -> AbstractContextManager[IO[bytes]]:
        if path == STREAM:
            return nullcontext(sys.stdout.buffer)
        return atomic_file(path, overwrite=self.settings.existing != "refuse")


def _is_regular(path: Path) -> bool:
    return str(path) != STREAM and path.is_file()
