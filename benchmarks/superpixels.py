"""Superpixels and regions beside their peers.

python benchmarks/superpixels.py DATA [superpixels] [regions] [large]

DATA holds ``regions/`` (see berkeley.py) and ``large/``, a folder of camera photos.
"""

import statistics
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from berkeley import load_cases, region_scores, superpixel_scores
from fast_slic.avx2 import SlicAvx2
from PIL import Image
from skimage.segmentation import felzenszwalb, slic
from timing import images_in, parse_arguments, print_table, race

import imgkmeans as ik

TIMED_PHOTOS = 10
SUPERPIXELS = {
    "imgkmeans": lambda image, count: ik.superpixels(image, count).labels,
    "fast-slic": lambda image, count: SlicAvx2(num_components=count).iterate(image),
    "scikit-image": slic,
}
REGIONS = {
    "imgkmeans": lambda image: ik.regions(image).labels,
    "Felzenszwalb 300, 800": partial(felzenszwalb, scale=300, sigma=0.8, min_size=800),
    "Felzenszwalb 500, 1500": partial(felzenszwalb, scale=500, sigma=0.8, min_size=1500),
}


def milliseconds(methods: dict[str, Callable], images: list, *arguments: int) -> dict[str, float]:
    """Each method's geometric mean time over some images."""
    jobs = ({name: partial(f, x, *arguments) for name, f in methods.items()} for x in images)
    races = [race(each) for each in jobs]
    return {name: 1000 * statistics.geometric_mean(r[name] for r in races) for name in methods}


def superpixel_rows(cases: list) -> Iterator[list]:
    for count in 400, 1200:
        times = milliseconds(SUPERPIXELS, [x for x, _ in cases[:TIMED_PHOTOS]], count)
        for name, method in SUPERPIXELS.items():
            scores = [superpixel_scores(method(x, count), truths) for x, truths in cases]
            yield [count, name, *np.mean(scores, axis=0), times[name]]


def region_rows(cases: list) -> Iterator[list]:
    times = milliseconds(REGIONS, [x for x, _ in cases[:TIMED_PHOTOS]])
    for name, method in REGIONS.items():
        scores = [region_scores(method(x), truths) for x, truths in cases]
        yield [name, *np.mean(scores, axis=0), times[name]]


def scale_rows(photo: np.ndarray) -> Iterator[list]:
    rows, columns = np.ogrid[: photo.shape[0], : photo.shape[1]]
    holes = np.sin(rows / 128) * np.sin(columns / 128) < 0.6
    volume = np.stack([photo[z : z + 400, :400, 1] for z in range(64)])
    jobs = {
        "superpixels, 5,000": partial(ik.superpixels, photo, 5000),
        "fast-slic, 5,000": partial(SUPERPIXELS["fast-slic"], photo, 5000),
        "superpixels, 5,000, in a mask with holes": partial(
            ik.superpixels, photo, 5000, mask=holes
        ),
        "superpixels, 500,000": partial(ik.superpixels, photo, 500_000),
        "superpixels, 5,000, 64 x 400 x 400": partial(
            ik.superpixels, volume, 5000, channel_axis=None
        ),
        "regions": partial(ik.regions, photo),
    }
    return ([name, 1000 * seconds] for name, seconds in race(jobs).items())


if __name__ == "__main__":
    asked = parse_arguments(__doc__, ["superpixels", "regions", "large"])
    cases = load_cases(asked.folder / "regions")
    photo = np.array(Image.open(images_in(asked.folder / "large")[0]).convert("RGB"))
    of_cells = ["mislabelled, %", "boundary recall", "edge pixels, %"]
    of_regions = ["Rand index", "variation, bits", "covering"]
    tables = {
        "superpixels": (["count", "method", *of_cells, "ms"], superpixel_rows(cases)),
        "regions": (["method", *of_regions, "ms"], region_rows(cases)),
        "large": ([f"{photo.size / 3e6:.0f} megapixels", "ms"], scale_rows(photo)),
    }
    for name in asked.tables:
        print_table(*tables[name])
