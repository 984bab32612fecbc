"""The progress bar."""

import shutil
import time

import click

from imgkmeans_cli.text import duration

# Seconds before the bar first shows, so that quick jobs do not flicker, and between redraws.
DELAY = 0.4
INTERVAL = 0.1
WIDTH = 24


class ProgressBar:
    """One line on standard error, for many images or for the fraction done of one."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self.drawn = 0
        self.begin("", 0)

    def begin(self, label: str, total: int) -> None:
        """Start counting images."""
        self.label, self.total = label, total
        self.done = self.worked = 0
        self.fraction = 0.0
        self.start = self.reached = time.monotonic()
        self.due = self.start + DELAY

    def advance(self, worked: bool = True) -> None:
        """Count one image. One that took no work would make the rate too hopeful."""
        self.done += 1
        self.worked += worked
        if self.total > 1 and self.worked and self._is_due():
            rate = self.worked / (time.monotonic() - self.start)
            count = f"{self.done:,}/{self.total:,}  {rate:,.1f}/s"
            self._draw(self.done / self.total, count, (self.total - self.done) / rate)

    def reach(self, fraction: float) -> None:
        """Show how far the only image is, in this pass over it."""
        if fraction < self.fraction:
            self.start = self.reached
        self.fraction, self.reached = fraction, time.monotonic()
        if fraction > 0 and self._is_due():
            spent = time.monotonic() - self.start
            self._draw(fraction, f"{fraction:.0%}", spent / fraction - spent)

    def clear(self) -> None:
        """Make way for a message."""
        if self.drawn:
            click.echo(f"\r{' ' * self.drawn}\r", nl=False, err=True)
            self.drawn = 0

    def _is_due(self) -> bool:
        return self.shown and time.monotonic() >= self.due

    def _draw(self, fraction: float, count: str, seconds_left: float) -> None:
        bar = ("#" * round(fraction * WIDTH)).ljust(WIDTH, "-")
        line = f"{self.label} [{bar}] {count}  {duration(seconds_left)} left".lstrip()
        line = line.ljust(self.drawn)[: shutil.get_terminal_size().columns - 1]
        click.echo(f"\r{line}", nl=False, err=True)
        self.drawn, self.due = len(line), time.monotonic() + INTERVAL
