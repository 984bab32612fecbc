"""``--table``, ``--coco`` and ``--report``: the files that cover a whole run."""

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
from imgkmeans_cli.records.dataset import CocoFile
from imgkmeans_cli.records.report import Report
from imgkmeans_cli.records.table import TableFile
from imgkmeans_cli.run.planning import Planner, make_folder
from imgkmeans_cli.run.resuming import Journal, differing_options, journal_of, recorded_options


class Records:
    """Collects outcomes for the table, the COCO data set and the report.

    Their paths are checked at the start, so that hours of work do not end in a refusal.
    """

    def __init__(self, job: Job, planner: Planner, stack: ExitStack) -> None:
        self.job, self.planner, self.stack = job, planner, stack
        self.options = options = planner.options
        self.resumed = options.existing == "skip"
        # The keys, "table" and "coco", also name an option and a field of an outcome.
        self.measured: dict[str, TableFile | CocoFile] = {}
        self.report: Report | None = None
        for name in options.records.values():
            planner.is_finished(name)  # raises if it may not be written
        if options.dry_run:
            return
        if options.report:
            make_folder((path := Path(options.report)).parent)
            earlier = path if self.resumed and options.report != STREAM else None
            self.report = Report(self._scratch(), earlier, with_sizes=options.shrinks)
        if options.table:
            journal, resumed = self._start_journal(path := Path(options.table))
            earlier = path if resumed else None
            self.measured["table"] = TableFile(journal, earlier, for_excel=options.table != STREAM)
        if options.coco:
            journal, resumed = self._start_journal(path := Path(options.coco))
            self.measured["coco"] = CocoFile(journal, path, resumed, options.inputs)

    def need(self, source: str) -> bool:
        """Whether a record lacks an image, which is then worked on though its outputs exist."""
        return self.report is not None or any(source not in each for each in self.measured.values())

    def add(self, outcome: Outcome) -> None:
        for name, record in self.measured.items():
            is_known = outcome.status == "skipped" and outcome.source in record
            record.add(outcome.source, None if is_known else getattr(outcome, name))
        if self.report:
            self.report.add(outcome)

    def finish(self, summary: str, say: Callable[[str], None]) -> None:
        for name, record in self.measured.items():
            if not record.journal:
                continue
            with self._written(path := getattr(self.options, name)) as file:
                if record.write(file):
                    some = f"Some {'rows' if name == 'table' else 'annotations'} of {path}"
                    copy = self.planner.keep_copy(Path(path))
                    say(f"{some} were measured anew; kept the earlier ones in {copy}.")
        if self.report and (path := self.options.report):
            with self._written(path) as file:
                self.report.write(file, summary)
        for record in self.measured.values():
            record.journal.restart({})

    def _start_journal(self, path: Path) -> tuple[Journal, bool]:
        """A file's journal, and whether the run adds to what the file holds already."""
        if str(path) == STREAM or (path.exists() and not path.is_file()):
            return Journal(self._scratch()), False
        make_folder(path.parent)
        journal = self.stack.enter_context(journal_of(path))
        self._resume_journal(journal, path)
        return journal, self.resumed

    def _resume_journal(self, journal: Journal, path: Path) -> None:
        """Go on with the images of a broken-off run only if this one would measure the same."""
        output = self.options.output
        recorded = recorded_options(self.job.run, self.options) | {"shared": bool(self.job.shared)}
        for name in "tolerance", "properties":
            if (value := getattr(self.options, name)) is not None:
                recorded[name] = value
        outputs = [self.job.name, output and os.path.realpath(output), os.path.realpath(os.curdir)]
        if not (self.resumed and journal and journal.run["outputs"] == outputs):
            journal.restart({"outputs": outputs, "options": recorded})
        elif changed := differing_options(journal.run["options"], recorded):
            raise ExistingFileError(
                f"The run that began {path} had another {changed}; resume it with the same "
                "options, or start afresh with --force."
            )

    def _scratch(self) -> IO[bytes]:
        return self.stack.enter_context(TemporaryFile())

    def _written(self, path: str) -> AbstractContextManager[IO[bytes]]:
        if path == STREAM:
            return nullcontext(sys.stdout.buffer)
        return atomic_file(path, overwrite=self.options.existing != "refuse")
