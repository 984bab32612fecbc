"""Tracing drawings to SVG, beside vtracer.

python benchmarks/tracing.py FOLDER [accuracy] [speed]

FOLDER holds square drawings as SVG. Each is rendered and traced, and the result is compared with
the drawing at four times that size.
"""

import io
import re
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import resvg_py
import vtracer
from PIL import Image
from timing import parse_arguments, print_table, race, versus

import imgkmeans as ik

SIDE = 200
KINDS = {"PNG": ("png", "white"), "clear ground": ("png", None), "JPEG": ("jpg", "white")}


def render(svg: str, side: int, ground: str | None) -> Image.Image:
    png = resvg_py.svg_to_bytes(svg_string=svg, width=side, height=side, background=ground)
    return Image.open(io.BytesIO(bytes(png))).convert("RGB" if ground else "RGBA")


def ours(path: Path) -> str:
    return ik.quantize(path, format="svg").to_bytes().decode()


def peer(path: Path) -> str:
    out = path.with_suffix(".svg")
    vtracer.convert_image_to_svg_py(str(path), str(out), path_precision=2)
    return out.read_text()


def rendered(folder: Path, side: int, kind: str) -> Iterator[tuple[str, Path]]:
    """Each drawing, and a file of its pixels."""
    suffix, ground = KINDS[kind]
    with tempfile.TemporaryDirectory() as scratch:
        for drawing in map(Path.read_text, sorted(folder.glob("*.svg"))):
            render(drawing, side, ground).save(path := Path(scratch, f"a.{suffix}"), quality=85)
            yield drawing, path


def numbers(svg: str) -> int:
    return len(re.findall(r"\d*\.\d+|\d+", " ".join(re.findall(r' d="([^"]*)"', svg))))


def scores(drawing: str, path: Path, page: str) -> list[float]:
    """Our mean error in levels and vtracer's, then the numbers in each one's paths."""
    traced = ours(path), peer(path)
    truth, *shown = (np.array(render(svg, 4 * SIDE, page), float) for svg in (drawing, *traced))
    return [*(np.abs(each - truth).mean() for each in shown), *map(numbers, traced)]


def accuracy(folder: Path) -> None:
    rows = []
    for kind, (_, ground) in KINDS.items():
        found = [scores(*case, ground or "gray") for case in rendered(folder, SIDE, kind)]
        rows.append([kind, *map(geometric_mean, zip(*found, strict=True))])
    print_table(["input", "error", "vtracer's", "numbers", "vtracer's"], rows)


def speed(folder: Path) -> None:
    rows = []
    for side in SIDE, 8 * SIDE:
        times = [
            race({"ours": partial(ours, path), "vtracer": partial(peer, path)}).values()
            for _, path in rendered(folder, side, "PNG")
        ]
        rows.append([str(side), versus(*map(geometric_mean, zip(*times, strict=True)))])
    print_table(["pixels across", "ms (times vtracer's speed)"], rows)


TABLES = {"accuracy": accuracy, "speed": speed}

if __name__ == "__main__":
    asked = parse_arguments(__doc__, TABLES)
    for name in asked.tables:
        TABLES[name](asked.folder)
