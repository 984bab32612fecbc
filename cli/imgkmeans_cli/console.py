"""What the user sees: data on standard output; messages and progress on standard error."""

import json
import math
import os
import sys
import time
from collections import Counter
from typing import Any

import click

from imgkmeans_cli.naming import STREAM
from imgkmeans_cli.options import Settings
from imgkmeans_cli.outcome import NO_SMALLER, Outcome
from imgkmeans_cli.progress import ProgressBar
from imgkmeans_cli.text import counted, duration, file_size, printable

_STATUS_WORDS = {
    "done": "done",
    "planned": "to do",
    "kept": "kept",
    "skipped": "skipped",
    "failed": "failed",
}
_NAMED_PER_REASON = 20


class Console:
    """Tells of each outcome, and counts them for the summary and the exit status."""

    def __init__(self, settings: Settings, many: bool) -> None:
        self.settings = settings
        self.many = many
        self.bar = ProgressBar(shown=sys.stderr.isatty() and not settings.quiet)
        self.start = time.perf_counter()
        self.statuses: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.doubts = self.misuses = self.bytes_in = self.bytes_out = 0

    def show(self, outcome: Outcome) -> None:
        """Tell of one image: always if it is the only one, otherwise if it needs attention."""
        self._count(outcome)
        self._print_data(outcome)
        name = _name(outcome.source)
        if outcome.status == "failed":
            named = self.many and outcome.source not in outcome.summary
            self.warn(f"Error: {f'{name}: ' * named}{outcome.summary}")
        elif not self.many and outcome.status != "planned" and not self.settings.json:
            self.say(self._line(outcome))
        elif outcome.status == "kept" and outcome.summary != NO_SMALLER and not self.settings.json:
            self._explain(outcome)
        if outcome.doubt:
            self.say(f"Check {name}: {outcome.doubt}")
        self.bar.advance(worked=outcome.status != "skipped")

    def say(self, message: str) -> None:
        """Print a message that ``--quiet`` silences."""
        if not self.settings.quiet:
            self.warn(message)

    def warn(self, message: str) -> None:
        self.bar.clear()
        click.echo(printable(message), err=True)

    def summary(self) -> str:
        """The run in one line."""
        parts = [
            f"{self.statuses[status]:,} {words}"
            for status, words in _STATUS_WORDS.items()
            if self.statuses[status]
        ]
        parts += [f"{self.doubts:,} doubtful"] * bool(self.doubts)
        parts += self._sizes(self.bytes_in, self.bytes_out)
        parts += [duration(time.perf_counter() - self.start)]
        return f"{counted(self.statuses.total(), 'image')}: {', '.join(parts)}"

    def exit_status(self) -> int:
        """0 if all is done, 2 if the options suited no image, else 1."""
        if not self.statuses["failed"]:
            return 0
        return 2 if self.misuses == self.statuses.total() else 1

    def _explain(self, outcome: Outcome) -> None:
        self.reasons[outcome.summary] += 1
        if self.reasons[outcome.summary] <= _NAMED_PER_REASON:
            self.say(self._line(outcome))
        elif self.reasons[outcome.summary] == _NAMED_PER_REASON + 1:
            self.say(f"More are kept because {outcome.summary} (--json lists them all).")

    def _count(self, outcome: Outcome) -> None:
        self.statuses[outcome.status] += 1
        self.doubts += bool(outcome.doubt)
        self.misuses += outcome.wrong_usage
        if outcome.bytes_in and outcome.bytes_out:
            self.bytes_in += outcome.bytes_in
            self.bytes_out += outcome.bytes_out

    def _print_data(self, outcome: Outcome) -> None:
        name = _name(outcome.source)
        if outcome.data is not None:
            self._print(outcome.data)
        elif self.settings.json:
            self._print(json.dumps(_record(outcome)) + "\n")
        elif outcome.status == "planned":
            self._print(printable(_route(outcome)) + "\n")
        elif outcome.text and STREAM not in (self.settings.table, self.settings.report):
            self._print(f"{printable(name)}:\n" * self.many + outcome.text.rstrip("\n") + "\n")

    def _print(self, data: str | bytes) -> None:
        self.bar.clear()
        click.echo(data, nl=False, color=True)

    def _line(self, outcome: Outcome) -> str:
        if outcome.status == "skipped":
            return f"{_route(outcome)}: skipped, as it exists"
        if outcome.status == "kept":
            return f"{_route(outcome)}: kept the original, because {outcome.summary}"
        sizes = self._sizes(outcome.bytes_in, outcome.bytes_out)
        return (
            f"{_route(outcome)}: {', '.join([outcome.summary, *sizes, duration(outcome.seconds)])}"
        )

    def _sizes(self, before: int | None, after: int | None) -> list[str]:
        if not (self.settings.shrinks and before and after):
            return []
        return [f"{file_size(before)} -> {file_size(after)} ({after / before:.0%})"]


def _name(source: str) -> str:
    return "standard input" if source == STREAM else source


def _route(outcome: Outcome) -> str:
    outputs = [path for path in outcome.outputs if path not in (outcome.source, STREAM)]
    return _name(outcome.source) + f" -> {', '.join(outputs)}" * bool(outputs)


def _record(outcome: Outcome) -> dict[str, Any]:
    record: dict[str, Any] = {"file": outcome.source, "status": outcome.status}
    if outcome.status == "failed":
        copies = {"outputs": list(outcome.outputs)} if outcome.outputs else {}
        return record | {"error": outcome.summary} | copies
    record["outputs"] = list(outcome.outputs)
    if outcome.status == "kept":
        record["reason"] = outcome.summary
    if outcome.bytes_out is not None:
        record |= {"bytes_in": outcome.bytes_in, "bytes_out": outcome.bytes_out}
    if outcome.doubt:
        record["doubt"] = outcome.doubt
    return record | _strict(outcome.facts) | {"seconds": round(outcome.seconds, 4)}


def _strict(value: Any) -> Any:
    """Plain values that any JSON parser takes: no NumPy types, NaN or infinities."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, os.PathLike) else value
