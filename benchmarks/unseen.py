"""Make the test images that nothing was fitted to. Keep it so: never tune on them.

    apt-get download mate-backgrounds mate-user-guide
    for package in mate-*.deb; do dpkg -x $package mate; done
    python benchmarks/unseen.py mate

That writes mate/photos and mate/screenshots. The manual's figures are for version 1.26 of both.
"""

import math
from pathlib import Path

from PIL import Image
from skimage import data
from timing import images_in, parse_arguments

PIXELS = 768 * 512  # reducing a camera's JPEG this far leaves little of its compression
SCREENSHOTS = 8


def write_photos(wallpapers: Path, folder: Path) -> None:
    """Twelve photos of nature, and two indoors that come with scikit-image."""
    folder.mkdir(exist_ok=True)
    for path in images_in(wallpapers):
        with Image.open(path) as photo:
            scale = math.sqrt(PIXELS / math.prod(photo.size))
            size = round(photo.width * scale), round(photo.height * scale)
            photo.resize(size, Image.Resampling.LANCZOS).save(folder / f"{path.stem}.png")
    for name in "astronaut.png", "motorcycle_left.png":
        Image.open(Path(data.data_dir, name)).save(folder / name)


def write_screenshots(figures: Path, folder: Path) -> None:
    """The largest files among a manual's figures."""
    folder.mkdir(exist_ok=True)
    for path in sorted(images_in(figures), key=lambda path: path.stat().st_size)[-SCREENSHOTS:]:
        (folder / path.name).write_bytes(path.read_bytes())


if __name__ == "__main__":
    root = parse_arguments(__doc__).folder
    write_photos(root / "usr/share/backgrounds/mate/nature", root / "photos")
    write_screenshots(root / "usr/share/help/C/mate-user-guide/figures", root / "screenshots")
