"""The command line, side-by-side timing and Markdown tables, for every benchmark."""

import argparse
import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

SETTLE_SECONDS = 0.03  # lets the previous job's worker threads stop spinning
# A job takes each turn only if its earlier ones took less than so many seconds. Nearly all get a
# second turn, since a peer's first may include its imports.
TURN_LIMITS = math.inf, 3, 0.5
IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


def parse_arguments(
    description: str, tables: Iterable[str] = (), **options: dict
) -> argparse.Namespace:
    """Read ``FOLDER [TABLE ...]``, by default with every table, and argparse's `options`."""
    names = list(tables)
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.set_defaults(tables=names)
    if names:
        parser.add_argument("tables", nargs="*", default=names, help=f"any of {', '.join(names)}")
    for name, option in options.items():
        parser.add_argument(f"--{name}", **option)
    asked = parser.parse_args()
    if unknown := set(asked.tables) - set(names):
        parser.error(f"there is no table {min(unknown)}; pick from {', '.join(names)}")
    return asked


def seconds(job: Callable[[], object]) -> float:
    """The time of one run."""
    time.sleep(SETTLE_SECONDS)
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def race(jobs: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Each job's median seconds, the jobs taking turns. The first, ours, is warmed up."""
    next(iter(jobs.values()))()
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for limit in TURN_LIMITS:
        for name, job in jobs.items():
            if sum(times[name]) < limit:
                times[name].append(seconds(job))
    return {name: statistics.median_low(turns) for name, turns in times.items()}


def versus(own: float, peer: float | None = None) -> str:
    """Our seconds as milliseconds, and in brackets the peer's time over ours."""
    shown = f"{1000 * own:,.{1 if own < 0.01 else 0}f}"
    if peer is None:
        return shown
    ratio = peer / own
    return f"{shown} ({ratio:.{0 if ratio >= 10 else 1 if ratio >= 0.1 else 2}f}x)"


def versus_fastest(races: Sequence[dict[str, float]]) -> str:
    """The same for the geometric means of some races, beside the fastest peer."""
    ours, *peers = (statistics.geometric_mean(times[name] for times in races) for name in races[0])
    return versus(ours, min(peers))


def images_in(folder: Path) -> list[Path]:
    """The image files in a folder, by name."""
    found = sorted(path for path in folder.iterdir() if path.suffix.lower() in IMAGE_SUFFIXES)
    if not found:
        raise SystemExit(f"There are no images in {folder}.")
    return found


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows as they come, as a Markdown table; floats get three significant digits."""

    def line(cells: Iterable[object]) -> None:
        print("|", " | ".join(map(_shown, cells)), "|", flush=True)

    line(header)
    line("---" for _ in header)
    for row in rows:
        line(row)
    print()


def _shown(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return f"{cell:,.0f}" if abs(cell) >= 999 else f"{cell:.3g}"
