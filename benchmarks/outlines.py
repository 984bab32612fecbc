"""Label maps to GeoJSON and SVG, beside GDAL's polygonizer.

python benchmarks/outlines.py LARGE [speed] [scale]

LARGE is a folder of camera photos, of which the first is split into six classes. `speed` races
rasterio's `shapes` and `json.dumps`. `scale` also takes the photo ten times over, and pure noise.
"""

import json
import multiprocessing
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio.features
from timing import images_in, parse_arguments, print_table, race, seconds

import imgkmeans as ik
from imgkmeans.imaging.outlines import trace_outlines

FILES = ("geojson", 0), ("geojson", 1), ("svg", 0), ("svg", 1)


def noise(shape: tuple[int, ...]) -> ik.Segmentation:
    random = np.random.default_rng(0)
    pixels = random.integers(0, 256, (*shape, 3), np.uint8)
    return ik.Segmentation.from_labels(random.integers(1, 7, shape, np.uint8), pixels)


def with_gdal(labels: np.ndarray, path: Path) -> None:
    features = [
        {"type": "Feature", "properties": {"label": int(label)}, "geometry": geometry}
        for geometry, label in rasterio.features.shapes(labels)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def speed(photo: ik.Segmentation) -> Iterator[tuple]:
    for name, result in ("photo", photo), ("noise", noise((500, 500))):
        with TemporaryDirectory() as folder:
            ours = partial(result.save, Path(folder, "ours.geojson"))
            theirs = partial(with_gdal, result.labels, Path(folder, "gdal.geojson"))
            times = race({"ours": ours, "GDAL": theirs})
        yield name, result.labels.size / 1e6, *times.values(), times["GDAL"] / times["ours"]


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000


def cost(result: ik.Segmentation, format: str, tolerance: float) -> str:
    """Seconds and added memory, in a fork so that each has a peak of its own. Linux only."""

    def measure() -> None:
        before = megabytes("VmRSS")
        time = seconds(partial(result.save, os.devnull, format, tolerance=tolerance))
        answers.put(f"{time:.2f} s, {megabytes('VmHWM') - before:,.0f} MB")

    noise((9, 9)).save(os.devnull, format, tolerance=tolerance)  # loads the kernels
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    (process := context.Process(target=measure)).start()
    process.join()
    return "failed" if process.exitcode else answers.get()


def scale(photo: ik.Segmentation, image: np.ndarray) -> Iterator[tuple]:
    inputs = {
        "photo": lambda: photo,
        "ten photos": lambda: ik.Segmentation.from_labels(
            np.tile(photo.labels.astype(np.uint8), (5, 2)), np.tile(image, (5, 2, 1))
        ),
        "noise": lambda: noise(photo.labels.shape),
    }
    for name, make in inputs.items():
        outlines = trace_outlines((result := make()).labels)
        counts = f"{len(outlines.labels):,}", f"{len(outlines.points):,}"
        del outlines
        yield name, result.labels.size / 1e6, *counts, *(cost(result, *file) for file in FILES)


if __name__ == "__main__":
    asked = parse_arguments(__doc__, ["speed", "scale"])
    image = ik.read_image(images_in(asked.folder)[0])
    photo = ik.segment(image, 6)
    if "speed" in asked.tables:
        print_table(["labels", "MP", "imgkmeans, s", "GDAL, s", "times GDAL"], speed(photo))
    if "scale" in asked.tables:
        files = [f"{format}, tolerance {tolerance}" for format, tolerance in FILES]
        print_table(["labels", "MP", "polygons", "points", *files], scale(photo, image))
