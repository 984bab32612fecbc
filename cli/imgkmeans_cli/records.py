"""``--table`` and ``--report``: the files that cover a whole run."""

import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, TYPE_CHECKING

from imgkmeans.batch.naming import STREAM
from imgkmeans.batch.outcome import Outcome
from imgkmeans.batch.planning import Planner
from imgkmeans.batch.saving import make_folder
from imgkmeans.errors import ExistingFileError
from imgkmeans.io.atomic import atomic_file
from imgkmeans_cli.options import Settings

if TYPE_CHECKING:
    from imgkmeans.batch.report import Report
    from imgkmeans.batch.table import Table


class Records:
    """Collects outcomes for whichever of the two was asked for.

    Their paths are checked at the start, so that hours of work do not end in a refusal.
    """

    def __init__(self, settings: Settings, planner: Planner, stack: ExitStack) -> None:
        self.settings, self.stack = settings, stack
        self.table: Table | None = None
        self.report: Report | None = None
        self.journal: Path | None = None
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
        if self.table and outcome.status != "failed":
            self.table.add(outcome.source, outcome.table)
        if self.report:
            self.report.add(outcome)

    def finish(self, summary: str) -> None:
        if self.table and self.settings.table and not self.table.is_empty:
            self._write(self.settings.table, self.table.write)
        if (report := self.report) and self.settings.report:
            self._write(self.settings.report, lambda file: report.write(file, summary))
        if self.journal:
            self.stack.close()
            self.journal.unlink()

    def _start_report(self, path: Path) -> None:
        from imgkmeans.batch.report import Report

        self._prepare(path, Report.OPENING)
        self.report = Report(self._scratch(), with_sizes=self.settings.shrinks)

    def _start_table(self, path: Path) -> None:
        from imgkmeans.batch.table import Table

        if str(path) == STREAM or (path.exists() and not path.is_file()):
            self.table = Table(self._scratch())
            return
        self._prepare(path, Table.OPENING)
        self.journal = path.with_name(f".{path.name}.journal")
        resumed = self.settings.existing == "skip"
        if not resumed:
            self.journal.unlink(missing_ok=True)
        self.table = Table(self.stack.enter_context(self.journal.open("a+b")))
        if resumed:
            self.table.resume(path)

    def _prepare(self, path: Path, opening: re.Pattern[bytes]) -> None:
        """A resumed run writes its records anew, but only over those of an earlier run."""
        if self.settings.existing == "skip" and path.is_file():
            with path.open("rb") as file:
                if not opening.match(file.read(256)):
                    raise ExistingFileError(f"{path} is from no earlier run; name another file.")
        make_folder(path.parent)

    def _scratch(self) -> IO[bytes]:
        from tempfile import TemporaryFile

        return self.stack.enter_context(TemporaryFile())

    def _write(self, path: str, write: Callable[[IO[bytes]], None]) -> None:
        if path == STREAM:
            write(sys.stdout.buffer)
            return
        with atomic_file(path, overwrite=self.settings.existing != "refuse") as file:
            write(file)
