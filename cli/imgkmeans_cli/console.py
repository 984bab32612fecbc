"""What the user sees: data on standard output; messages and progress on standard error."""

import errno
import os
import re
import sys
import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import click

from imgkmeans_cli.job import NO_SMALLER, REDUCED, Outcome
from imgkmeans_cli.options import STREAM, RunOptions

_STATUSES = "done", "planned", "kept", "skipped", "failed"  # in the summary's order
_NAMED_PER_REASON = 20  # kept files that are listed for one reason, before the rest are hidden
BAR_DELAY = 0.4  # seconds before the bar shows, so that a quick job neither flickers nor loads tqdm

# Control codes, marks that reorder text, and the stand-ins for a file name's undecodable bytes.
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


class Console:
    """Prints each outcome, and counts them for the summary and the exit status."""

    def __init__(self, options: RunOptions, many: bool) -> None:
        self.options = options
        self.many = many
        self.bar = ProgressBar(shown=sys.stderr.isatty() and not options.quiet)
        self.start = time.perf_counter()
        self.statuses: Counter[str] = Counter()
        self.reasons: Counter[str] = Counter()
        self.doubts = self.grown = self.usage_errors = self.bytes_in = self.bytes_out = 0

    def show(self, outcome: Outcome) -> None:
        """Print an image's data, and a line about it if it is the only one or needs attention."""
        self._count(outcome)
        self._print_data(outcome)
        name = _name(outcome.source)
        if outcome.status == "failed":
            named = self.many and outcome.source not in outcome.summary
            self.warn(f"Error: {f'{name}: ' * named}{outcome.summary}")
        elif not self.many and outcome.status != "planned" and not self.options.json:
            self.say(self._line(outcome))
        elif outcome.status == "kept" and not self.options.json:
            self._say_why_kept(outcome)
        if outcome.doubt:
            self.say(f"Check {name}: {outcome.doubt}{outcome.advice and f'; {outcome.advice}'}")
        self.bar.advance()

    def say(self, message: str) -> None:
        """Print a message that ``--quiet`` silences."""
        if not self.options.quiet:
            self.warn(message)

    def warn(self, message: str) -> None:
        """Print a message even with ``--quiet``."""
        self.bar.clear()
        click.echo(printable(message), err=True)

    def summary(self) -> str:
        """The run in one line."""
        counts = {status.replace("planned", "to do"): self.statuses[status] for status in _STATUSES}
        parts = [f"{count:,} {words}" for words, count in counts.items() if count]
        parts += [f"{self.doubts:,} doubtful"] * bool(self.doubts)
        parts += self._sizes(self.bytes_in, self.bytes_out)
        parts += [duration(time.perf_counter() - self.start)]
        return f"{counted(self.statuses.total(), 'image')}: {', '.join(parts)}"

    def conclude(self, notes: Sequence[str]) -> None:
        """End a run over many images with these notes, and the summary."""
        for note in notes:
            self.say(note)
        if self.grown and self.options.shrinks:
            self.say(f"{counted(self.grown, 'file')} grew; --skip-if-larger keeps such originals.")
        (self.warn if self.statuses["failed"] else self.say)(self.summary())

    def exit_status(self) -> int:
        """0 if all is done, 2 if the options suited no image, else 1."""
        if not self.statuses["failed"]:
            return 0
        return 2 if self.usage_errors == self.statuses.total() else 1

    def _say_why_kept(self, outcome: Outcome) -> None:
        if outcome.summary in (NO_SMALLER, REDUCED):
            return
        self.reasons[outcome.summary] += 1
        if self.reasons[outcome.summary] <= _NAMED_PER_REASON:
            self.say(self._line(outcome))
        elif self.reasons[outcome.summary] == _NAMED_PER_REASON + 1:
            self.say(f"More are kept because {outcome.summary} (--json lists them all).")

    def _count(self, outcome: Outcome) -> None:
        self.statuses[outcome.status] += 1
        self.doubts += bool(outcome.doubt)
        self.usage_errors += outcome.wrong_usage
        if outcome.bytes_in and outcome.bytes_out:
            self.bytes_in += outcome.bytes_in
            self.bytes_out += outcome.bytes_out
            self.grown += outcome.status == "done" and outcome.bytes_out > outcome.bytes_in

    def _print_data(self, outcome: Outcome) -> None:
        name = _name(outcome.source)
        if outcome.data is not None:
            self._print(outcome.data)
        elif self.options.json:
            self._print(_strict_json(_record(outcome)) + "\n")
        elif outcome.status == "planned":
            self._print(printable(_input_and_outputs(outcome)) + "\n")
        elif outcome.text and STREAM not in (self.options.table, self.options.report):
            self._print(f"{printable(name)}:\n" * self.many + outcome.text.rstrip("\n") + "\n")

    def _print(self, data: str | bytes) -> None:
        self.bar.clear()
        try:
            click.echo(data, nl=False, color=True)
        except OSError as error:
            if sys.platform == "win32" and error.errno == errno.EINVAL:  # how it says "broken pipe"
                raise BrokenPipeError(errno.EPIPE, error.strerror) from error
            raise

    def _line(self, outcome: Outcome) -> str:
        if outcome.status == "skipped":
            return f"{_input_and_outputs(outcome)}: skipped, as it exists"
        if outcome.status == "kept":
            return f"{_input_and_outputs(outcome)}: kept the original, because {outcome.summary}"
        sizes = self._sizes(outcome.bytes_in, outcome.bytes_out)
        details = [outcome.summary, *sizes, duration(outcome.seconds)]
        return f"{_input_and_outputs(outcome)}: {', '.join(details)}"

    def _sizes(self, before: int | None, after: int | None) -> list[str]:
        if not (self.options.shrinks and before and after):
            return []
        return [f"{file_size(before)} -> {file_size(after)} ({after / before:.0%})"]


class ProgressBar:
    """One line on standard error, for a count of images or for the fraction done of one."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self._bar: Any = None
        self.begin("", 0)

    def begin(self, label: str, total: int) -> None:
        """Start counting images."""
        self.close()
        self._label, self._total, self._done = label, total, 0
        self._due = time.monotonic() + BAR_DELAY

    def advance(self, unit: str = "image") -> None:
        """Count one more."""
        self._done += 1
        if self._total > 1:
            self._move_to(self._done, self._total, unit=unit)

    def reach(self, fraction: float) -> None:
        """Show how much of the present pass over a single image is done."""
        self._move_to(fraction, 1, bar_format="{l_bar}{bar}| {remaining} left")

    def clear(self) -> None:
        """Make way for a message."""
        if self._bar is not None:
            self._bar.clear()

    def close(self) -> None:
        """Remove the line."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _move_to(self, position: float, total: int, **style: Any) -> None:
        if not self.shown or time.monotonic() < self._due:
            return
        if self._bar is not None and self._bar.total == total and self._bar.n <= position:
            self._bar.update(position - self._bar.n)
            return
        from tqdm import tqdm

        # tqdm's monitor thread is unsafe in a fork, and `os._exit` would leak its process lock.
        tqdm.monitor_interval = 0
        tqdm.set_lock(threading.RLock())
        self.close()
        self._bar = tqdm(
            desc=self._label, total=total, initial=position, leave=False, miniters=0, **style
        )


def printable(text: str) -> str:
    """Escape the characters that a terminal would obey instead of showing."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda match: ascii(match[0])[1:-1], text)


def with_slashes(path: str) -> str:
    """A path with forward slashes, so that what is stored is the same on every system."""
    return path.replace(os.sep, "/")


def listed_name(path: str) -> str:
    """A path for a table or report. Its own backslashes are doubled, to differ from escapes."""
    return printable(with_slashes(path).replace("\\", "\\\\"))


def file_size(size: float) -> str:
    """Bytes, such as "466 kB"."""
    for unit in "B", "kB", "MB", "GB":
        if size < 999.5 or unit == "GB":
            break
        size /= 1000
    return f"{size:.1f} {unit}" if size < 100 and unit != "B" else f"{size:.0f} {unit}"


def duration(seconds: float) -> str:
    """A time, such as "0.25 s" or "3 min 20 s"."""
    if seconds < 60:
        return f"{seconds:.{2 if seconds < 1 else 1 if seconds < 10 else 0}f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1,200 images"."""
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{plural * (count != 1)}"


def _name(source: str) -> str:
    return "standard input" if source == STREAM else source


def _input_and_outputs(outcome: Outcome) -> str:
    outputs = [path for path in outcome.outputs if path not in (outcome.source, STREAM)]
    return with_slashes(_name(outcome.source) + f" -> {', '.join(outputs)}" * bool(outputs))


def _record(outcome: Outcome) -> dict[str, Any]:
    record: dict[str, Any] = {"file": with_slashes(outcome.source), "status": outcome.status}
    outputs = list(map(with_slashes, outcome.outputs))
    if outcome.status == "failed":
        copies = {"outputs": outputs} if outputs else {}
        return record | {"error": outcome.summary} | copies
    record["outputs"] = outputs
    if outcome.status == "kept":
        record["reason"] = outcome.summary
    if outcome.bytes_out is not None:
        record |= {"bytes_in": outcome.bytes_in, "bytes_out": outcome.bytes_out}
    if outcome.doubt:
        record["doubt"] = outcome.doubt
    return record | dict(outcome.facts) | {"seconds": round(outcome.seconds, 4)}


def _strict_json(record: dict[str, Any]) -> str:
    """JSON that any parser takes, with null for NaN and infinities."""
    import json

    text = json.dumps(record, default=lambda array: array.tolist())
    return json.dumps(json.loads(text, parse_constant=lambda _: None))
