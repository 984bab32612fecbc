"""The times and memory of everyday jobs at three sizes: a selection from breadth.py.

python benchmarks/everyday.py PHOTOS [--photo N]
"""

import tracemalloc

from breadth import cell_of, peer_for
from breadth_inputs import INPUTS, Input
from breadth_jobs import JOBS, Job
from PIL import Image
from timing import images_in, parse_arguments, print_table

SIZES = {"icon": "64 x 64", "photo": "0.4 MP", "24mp": "24 MP"}
EVERYDAY = {
    "quantize quality png": ("`quality=75`, to PNG", "pngquant and oxipng"),
    "quantize palette": ("`palette=`, 216 colours", "Pillow"),
    "quantize inks": ("six inks, dithered", "Pillow"),
    "extract_palette 6": ("`extract_palette`", "libimagequant"),
    "segment 5": ("`segment`", "`cv2.kmeans`"),
    "segment hints": ("`segment`, from strokes", "random forest"),
    "semantic segment": ("`segment`, semantic", ""),
    "superpixels 400": ("`superpixels`", "fast-slic"),
    "regions": ("`regions`", "Felzenszwalb"),
    "foreground object": ("`foreground`", ""),
    "semantic foreground": ("`foreground`, semantic", ""),
    "foreground document": ("`foreground`, a page", ""),
    "features flatten": ("`flatten`", "`cv2.pyrMeanShiftFiltering`"),
    "Segmentation table": ("`table()`", "`regionprops_table`"),
    "Segmentation geojson": ("superpixels to GeoJSON", "GDAL"),
    "read_image png": ("reading a PNG", "OpenCV"),
    "Quantized png": ("saving an indexed PNG", "Pillow"),
}


def measure(job: Job, given: Input, has_peer: bool) -> tuple[str, float]:
    """The cell of times, and the bytes a pixel that arrays took in the run that warmed up."""
    ours = job.ours(given)
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return cell_of(ours, peer_for(job, given) if has_peer else None), peak / given.pixels


def row(name: str, inputs: list[Input]) -> list[str]:
    title, peer = EVERYDAY[name]
    cells, memory = zip(*(measure(JOBS[name], given, bool(peer)) for given in inputs), strict=True)
    return [title, peer, *cells, f"{memory[-1]:.0f}"]


if __name__ == "__main__":
    first = {"type": int, "default": 0, "help": "which of the folder's images"}
    asked = parse_arguments(__doc__, photo=first)
    photo = Image.open(images_in(asked.folder)[asked.photo]).convert("RGB")
    inputs = [INPUTS[size](photo) for size in SIZES]
    header = ["job", "peer", *SIZES.values(), "bytes a pixel"]
    print_table(header, (row(name, inputs) for name in EVERYDAY))
