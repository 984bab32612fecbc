"""Time everything a user can call, on inputs of many kinds, beside the fastest peer.

    python benchmarks/breadth.py PHOTO --jobs 'segment*' --inputs photo noise
    python benchmarks/breadth.py PHOTO --through command --inputs icon photo

Cells are milliseconds, and in brackets the peer's time over ours. A dash is a refusal, such as of
100 bands as colours. Inputs have 0.4 MP unless their names say otherwise. The peers of GIFs and the
semantic jobs need gifsicle and that extra.
"""

import argparse
import os
import subprocess
import timeit
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from breadth_inputs import INPUTS, Input
from breadth_jobs import JOBS, Call, Job
from PIL import Image
from timing import print_table, seconds, versus

import imgkmeans as ik

PATIENCE = 0.3  # seconds for which a quick job is repeated
SLOW_PEER_PIXELS = 1_000_000

COMMANDS = {
    "quantize": "pngquant --nofs 256 -f -o out.png",
    "quantize --colors 16": "pngquant --nofs 16 -f -o out.png",
    "quantize --dither": "pngquant 256 -f -o out.png",
    "quantize --quality 80": "pngquant --quality 65-80 -f -o out.png",
    "quantize --quality 75 --format gif": None,
    "quantize --palette black,white,red --dither": None,
    "quantize --colors 8 --tolerance 1 --format svg": None,
    "quantize --format svg": None,
    "quantize --size 480 --quality 65-80": None,
    "palette": None,
    "palette --style vivid --format css": None,
    "segment": None,
    "segment --spatial 0.3 --overlay --table table.csv": None,
    "segment --hints hints.npy": None,
    "segment --features semantic": None,
    "segment --format geojson": None,
    "segment --paint --tolerance 1 --format svg": None,
    "segment --preview": None,
    "segment --coco coco.json": None,
    "superpixels --overlay": None,
    "regions": None,
    "foreground": None,
    "foreground --cutout": None,
    "foreground --features semantic --cutout": None,
    "foreground --scene document": None,
    "foreground --scene document --fill white": None,
    "foreground --scene cells": None,
    "foreground --scene cells --labels --table table.csv --coco coco.json": None,
    "foreground --scene cells --grow 5 --properties intensity_max --table table.csv": None,
    "foreground --fill white --size 800x800 --shadow": None,
    "choose-k": None,
}


def fastest(call: Call) -> float:
    """The least of a few runs' seconds, or the only one's if it is long."""
    first = seconds(call)
    return min([first, *timeit.repeat(call, number=1, repeat=min(int(PATIENCE / first), 20))])


def cell_of(ours: Call, peer: Call | None) -> str:
    """The milliseconds of a job that is warm, and the peer's over those."""
    return versus(fastest(ours), fastest(peer) if peer else None)


def cell(ours: Call, peer: Call | None) -> str:
    ours()
    return cell_of(ours, peer)


def peer_for(job: Job, given: Input) -> Call | None:
    too_slow = job.slow_peer and given.pixels > SLOW_PEER_PIXELS
    return job.peer(given) if job.peer and not too_slow else None


def through_library(job: Job, given: Input, peers: bool) -> str:
    try:
        return cell(job.ours(given), peer_for(job, given) if peers else None)
    except ik.Error:
        return "-"


def through_command(options: str, file: Path, peers: bool, cold: bool) -> str:
    def run(line: str, **variables: str) -> None:
        where = {"cwd": file.parent, "env": os.environ | variables}
        subprocess.run([*line.split(), file], capture_output=True, check=True, **where)

    ours, peer = partial(run, f"imgkmeans {options} --force"), COMMANDS[options]
    try:
        if cold:
            with TemporaryDirectory() as cache:
                return f"{1000 * seconds(partial(ours, IMGKMEANS_CACHE_DIR=cache)):,.0f}"
        return cell(ours, partial(run, peer) if peer and peers and file.suffix == ".png" else None)
    except subprocess.CalledProcessError:
        return "-"


def as_file(given: Input, folder: Path) -> Path:
    """A PNG, a GIF for frames, or a TIFF for bands and volumes, in a new folder with its hints."""
    folder.mkdir()
    np.save(folder / "hints.npy", given.hints)
    if given.array.ndim == 4:
        first, *rest = map(Image.fromarray, given.array)
        first.save(path := folder / "input.gif", save_all=True, append_images=rest, duration=80)
        return path
    if not given.reading:
        Image.fromarray(given.array).save(path := folder / "input.png", compress_level=1)
        return path
    planar = None if given.reading["channel_axis"] is None else "contig"
    path = folder / "input.tif"
    tifffile.imwrite(path, given.array, photometric="minisblack", planarconfig=planar)
    return path


def matching(names: Iterable[str], patterns: list[str]) -> list[str]:
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def rows(asked: argparse.Namespace, inputs: dict[str, Input]) -> Iterator[list[str]]:
    if asked.through == "library":
        for name in matching(JOBS, asked.jobs):
            yield [name, *(through_library(JOBS[name], x, asked.peers) for x in inputs.values())]
        return
    with TemporaryDirectory() as folder:
        files = [as_file(given, Path(folder, name)) for name, given in inputs.items()]
        cold = asked.through == "first-command"
        for name in matching(COMMANDS, asked.jobs):
            yield [name, *(through_command(name, file, asked.peers, cold) for file in files)]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("photo", type=Path)
    parser.add_argument("--jobs", nargs="+", default=["*"], help="names, with wildcards")
    parser.add_argument("--inputs", nargs="+", default=list(INPUTS), choices=INPUTS)
    parser.add_argument(
        "--through", default="library", choices=["library", "command", "first-command"]
    )
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    asked = parser.parse_args()
    photo = Image.open(asked.photo).convert("RGB")
    inputs = {name: INPUTS[name](photo) for name in asked.inputs}
    print_table(["job", *inputs], rows(asked, inputs))


if __name__ == "__main__":
    main()
