"""Tell brick, grass and gravel apart by a codebook of patches.

    python examples/textures.py [FOLDER]

The upper half of each of scikit-image's three textures teaches, and tiles of the lower half test.
The texton map of a mosaic of the three is written to the folder, by default build/examples.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import color, data

import imgkmeans as ik

SIDE = 32  # of a tile, in pixels


def tiles(image: np.ndarray) -> np.ndarray:
    """Cut an image into squares."""
    rows = image.reshape(len(image) // SIDE, SIDE, -1, SIDE)
    return rows.swapaxes(1, 2).reshape(-1, SIDE, SIDE)


def main(folder: Path) -> None:
    textures = {"brick": data.brick(), "grass": data.grass(), "gravel": data.gravel()}
    teaching, testing = zip(*(np.split(image, 2) for image in textures.values()), strict=True)
    codebook = ik.features.fit_codebook(teaching, 64)

    # Square roots make distances between shares behave (the Hellinger distance).
    typical = np.sqrt([codebook.bag_of_words(image) for image in teaching])
    for truth, (name, image) in enumerate(zip(textures, testing, strict=True)):
        bags = np.sqrt([codebook.bag_of_words(tile) for tile in tiles(image)])
        right = np.argmax(bags @ typical.T, axis=1) == truth
        print(f"{name}: {right.sum()} of {len(right)} tiles recognised")

    mosaic = np.hstack([image[:, :256] for image in testing])
    picture = np.vstack([color.gray2rgb(mosaic) / 255, color.label2rgb(codebook.textons(mosaic))])
    folder.mkdir(parents=True, exist_ok=True)
    Image.fromarray((255 * picture).astype(np.uint8)).save(folder / "textons.png")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "build/examples"))
