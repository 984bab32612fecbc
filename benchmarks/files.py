"""Reading beside Pillow, and indexed PNG sizes beside pngquant's, on a folder of images.

python benchmarks/files.py FOLDER [read] [write] [--colors N ...] [--dither]
"""

import subprocess
from functools import partial
from io import BytesIO
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from PIL import Image, ImageOps
from timing import images_in, parse_arguments, print_table, race

import imgkmeans as ik
from imgkmeans.io.encoding import encode_indexed


def read_with_pillow(path: Path) -> np.ndarray:
    """The usual recipe, which still ignores profiles and cuts 16-bit colour."""
    with Image.open(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return np.asarray(image)


def reading(folder: Path) -> list[object]:
    """Milliseconds from a file to an array."""
    readers = {"ours": ik.read_image, "pillow": read_with_pillow}
    times = [
        race({name: partial(read, path) for name, read in readers.items()})
        for path in images_in(folder)
    ]
    ours, pillow = (1000 * geometric_mean(time[name] for time in times) for name in readers)
    return [folder.name, ours, pillow, pillow / ours]


def pngquant(path: Path, colors: int, dither: bool) -> bytes:
    """The file that pngquant makes of an image."""
    Image.fromarray(ik.read_image(path)).save(source := BytesIO(), "png", compress_level=0)
    command = ["pngquant", "--floyd=1" if dither else "--nofs", str(colors), "-"]
    return subprocess.run(command, input=source.getvalue(), capture_output=True, check=True).stdout


def writing(folder: Path, colors: int, dither: bool) -> list[object]:
    """Encode pngquant's own indices and palette again, so that only the encoders differ."""
    sizes, ours, pillow = [], [], []
    for path in images_in(folder):
        theirs = pngquant(path, colors, dither)
        image = Image.open(BytesIO(theirs))
        indices = np.asarray(image)
        image.apply_transparency()
        entries = np.array(image.getpalette("RGBA"), np.uint8).reshape(-1, 4)
        encode = partial(encode_indexed, indices, entries, "png")
        times = race(
            {"ours": encode, "pillow": partial(image.save, BytesIO(), "png", compress_level=9)}, 1
        )
        sizes.append(len(encode()) / len(theirs))
        ours.append(1000 * times["ours"])
        pillow.append(1000 * times["pillow"])
    setting = f"{colors}{', dithered' * dither}"
    return [folder.name, setting, *map(geometric_mean, (sizes, ours, pillow))]


if __name__ == "__main__":
    counts = {"nargs": "+", "type": int, "default": [16, 256]}
    asked = parse_arguments(
        __doc__, ["read", "write"], colors=counts, dither={"action": "store_true"}
    )
    if "read" in asked.tables:
        print_table(["images", "ms", "Pillow, ms", "times as fast"], [reading(asked.folder)])
    if "write" in asked.tables:
        header = ["images", "colours", "size over pngquant's", "ms", "Pillow at level 9, ms"]
        print_table(header, (writing(asked.folder, count, asked.dither) for count in asked.colors))
