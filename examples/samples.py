"""Write the files that the examples of the README and the manual read.

python examples/samples.py FOLDER
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import scenes
import tifffile
from PIL import Image, ImageDraw, ImageOps
from skimage import data

IMAGES = Path(__file__).parent / "images"
PRODUCTS = {
    "shop/mug.jpg": ("mug", "red", "paper"),
    "shop/glasses.jpg": ("glasses", "red", "spotlit"),
    "shop/set.jpg": ("several", "black", "blue"),
    "things/mug/1.jpg": ("mug", "print", "paper"),
    "things/mug/2.jpg": ("mug", "black", "blue"),
    "things/bottle/1.jpg": ("bottle", "red", "spotlit"),
    "things/bottle/2.jpg": ("bottle", "white", "dark"),
}
# Pixels of 10 metres, the place of the top left corner, and its coordinate system, UTM zone 33 N.
GEOTIFF_TAGS = [
    ("ModelPixelScaleTag", "d", 3, (10, 10, 0)),
    ("ModelTiepointTag", "d", 6, (0, 0, 0, 500_000, 5_800_000, 0)),
    ("GeoKeyDirectoryTag", "H", 12, (1, 1, 0, 2, 1024, 0, 1, 1, 3072, 0, 1, 32633)),
]


def read(name: str) -> Image.Image:
    with Image.open(IMAGES / name) as image:
        return Image.fromarray(np.array(image))


def tiles() -> dict[str, Image.Image]:
    """The quarters of a photo."""
    halves = np.vsplit(np.array(read("coffee.png")), 2)
    quarters = [quarter for half in halves for quarter in np.hsplit(half, 2)]
    return {f"tiles/{n}.png": Image.fromarray(tile) for n, tile in enumerate(quarters, 1)}


def frames() -> dict[str, Image.Image]:
    """A ball that bounces across a photo."""
    photo, drawn = read("rocket.jpg"), {}
    for number in range(1, 11):
        frame = photo.copy()
        center = 58 * number, 380 - 280 * abs(np.cos(number / 3.2))
        ImageDraw.Draw(frame).circle(center, 36, "#fca311")
        drawn[f"frames/{number}.png"] = frame.resize((480, 320))
    return drawn


def album() -> dict[str, Image.Image]:
    """Four subjects, each whole, close up and in grey."""
    subjects = [*map(read, ["chelsea.png", "coffee.png", "rocket.jpg"])]
    subjects.append(Image.fromarray(data.brick()))
    views = [
        *subjects,
        *(ImageOps.mirror(ImageOps.crop(each, each.height // 6)) for each in subjects),
        *(ImageOps.grayscale(ImageOps.crop(each, each.height // 12)) for each in subjects),
    ]
    return {f"album/{n}.jpg": ImageOps.fit(view, (240, 180)) for n, view in enumerate(views, 1)}


def write_samples(folder: Path) -> None:
    shutil.copytree(IMAGES, folder, ignore=shutil.ignore_patterns("*.md"), dirs_exist_ok=True)
    shutil.copy(IMAGES / "coffee.png", folder / "photo.png")

    logo = Image.fromarray(scenes.logo())
    images = {
        "logo.png": logo,
        "logo.jpg": logo,
        "notes.jpg": Image.fromarray(scenes.notes()),
        "site/photo.png": read("chelsea.png"),
        "site/chart.png": Image.fromarray(scenes.chart()),
        "site/logo.png": logo,
        **tiles(),
        **frames(),
        **album(),
    }
    for name, kind in PRODUCTS.items():
        images[name] = Image.fromarray(scenes.product_photo(*kind, quality=None)[0])
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name, quality=90)

    (folder / "plate").mkdir(exist_ok=True)
    microscope = {
        "PhysicalSizeX": 0.65,
        "PhysicalSizeY": 0.65,
        "Channel": {"Name": ["DAPI", "GFP"]},
    }
    for well in 1, 2:
        path, cells = folder / f"plate/A{well}.tif", scenes.cultured_cells(well)
        tifffile.imwrite(path, cells, ome=True, metadata={"axes": "CYX", **microscope})
    tifffile.imwrite(
        folder / "scene.tif",
        scenes.farmland(),
        photometric="minisblack",
        planarconfig="contig",
        extratags=GEOTIFF_TAGS,
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_samples(Path(sys.argv[1]))
