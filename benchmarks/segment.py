"""Pixel classes beside their peers.

python benchmarks/segment.py DATA [photos] [one-band] [video] [growth]

DATA holds ``regions/`` (see berkeley.py) and ``large/``, a folder of camera photos.
"""

import statistics
import timeit
import tracemalloc
from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from berkeley import load_cases, region_scores
from PIL import Image
from skimage.filters import threshold_multiotsu
from skimage.measure import label
from timing import images_in, parse_arguments, print_table, race, seconds

import imgkmeans as ik

TIMED_PHOTOS = 6


def opencv_recipe(image: np.ndarray, classes: int) -> np.ndarray:
    """What tutorials do: CIELAB pixels and their positions through cv2.kmeans."""
    lab = cv2.cvtColor(image.astype("f4") / 255, cv2.COLOR_RGB2Lab).reshape(-1, 3)
    places = np.indices(image.shape[:2], "f4").reshape(2, -1).T * (30 / max(image.shape))
    cv2.setRNGSeed(0)
    stop = cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_MAX_ITER, 20, 0.5
    labels = cv2.kmeans(np.hstack([lab, places]), classes, None, stop, 1, cv2.KMEANS_PP_CENTERS)[1]
    return labels.reshape(image.shape[:2]) + 1


METHODS = {
    "imgkmeans": lambda image, classes: ik.segment(image, classes, spatial=0.3).labels,
    "imgkmeans, smooth=0": lambda image, k: ik.segment(image, k, spatial=0.3, smooth=0).labels,
    "cv2.kmeans": opencv_recipe,
}


def photo_rows(cases: list, large: np.ndarray) -> Iterator[list]:
    images = [image for image, _ in cases[:TIMED_PHOTOS]] + [large]
    races = [race({n: partial(f, x, 8) for n, f in METHODS.items()}, 1) for x in images]
    for name, method in METHODS.items():
        found = [(method(image, 5), truths) for image, truths in cases]
        covering = np.mean([region_scores(*case)[2] for case in found])
        pieces = int(np.median([label(labels, connectivity=1).max() for labels, _ in found]))
        small = statistics.geometric_mean(times[name] for times in races[:-1])
        yield [name, covering, pieces, 1000 * small, 1000 * races[-1][name]]


def one_band_rows(small: np.ndarray, large: np.ndarray) -> Iterator[list]:
    fine = large + np.random.default_rng(0).random(large.shape, np.float32)
    bands = {"small, 8 bits": small, "large, 8 bits": large, "large, float32": fine}
    for name, band in bands.items():
        jobs = {"ours": partial(ik.segment, band, 5), "otsu": partial(multi_otsu, band, 5)}
        yield [name, *(1000 * time for time in race(jobs, 1).values())]


def multi_otsu(band: np.ndarray, classes: int) -> np.ndarray:
    return np.digitize(band, threshold_multiotsu(band, classes), right=True)


def video_rows(large: np.ndarray) -> Iterator[list]:
    frame = np.array(Image.fromarray(large).resize((1920, 1080)))
    for options in {}, {"smooth": 0}, {"classes": 8, "spatial": 0.3}, {"space": "oklab"}:
        job = partial(ik.segment, frame, model=ik.fit_segmenter(frame, **options))
        yield [
            options or "defaults",
            1 / statistics.median(timeit.repeat(job, number=1, repeat=60)),
        ]


def growth_rows(large: np.ndarray) -> Iterator[list]:
    for image in large, np.tile(large, (3, 3, 1)):
        job = partial(ik.segment, image, 8, spatial=0.3)
        tracemalloc.start()
        job()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield [image.size / 3e6, 1000 * seconds(job), 3 * peak / image.size]


if __name__ == "__main__":
    asked = parse_arguments(__doc__, ["photos", "one-band", "video", "growth"])
    cases = load_cases(asked.folder / "regions")
    large = np.array(Image.open(images_in(asked.folder / "large")[0]).convert("RGB"))
    greens = cases[0][0][..., 1].copy(), large[..., 1].copy()
    tables = {
        "photos": (
            ["method", "covering", "pieces", "small, ms", "large, ms"],
            photo_rows(cases, large),
        ),
        "one-band": (["one band", "imgkmeans, ms", "multi-Otsu, ms"], one_band_rows(*greens)),
        "video": (["model on 1920 x 1080", "frames a second"], video_rows(large)),
        "growth": (["megapixels", "ms", "bytes per pixel"], growth_rows(large)),
    }
    for name in asked.tables:
        print_table(*tables[name])
