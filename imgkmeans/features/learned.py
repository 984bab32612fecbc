"""Features that say what a patch shows, whatever its colour and light."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from imgkmeans.errors import check_integer
from imgkmeans.features.dinov2 import LAYERS, PATCH, transformer
from imgkmeans.imaging.filters import Mask
from imgkmeans.io.ranges import to_rgb8
from imgkmeans.io.reading import ImageLike, load, with_read_options
from imgkmeans.io.source import Source

PATCHES = 600  # more show smaller things, and take more than proportionally longer
MOST_PATCHES = 4096

# Of ImageNet's photos, in 8-bit levels: the network was trained on colours standardised by them.
_MEANS = np.array([123.675, 116.28, 103.53], np.float32)
_DEVIATIONS = np.array([58.395, 57.12, 57.375], np.float32)


@with_read_options
def semantic(image: ImageLike, patches: int = PATCHES, **reading: Any) -> NDArray[np.float32]:
    """A pretrained network's description of each patch. Compare them by cosine.

    This needs the extra ``imgkmeans[semantic]``. The first call downloads 88 MB of weights from
    huggingface.co, unless the variable ``IMGKMEANS_MODEL_DIR`` names a folder that holds them.

    Parameters
    ----------
    image : path, binary file, Pillow image or array
        Of more than three bands the first three are taken for RGB. Pixels that are left out count
        as grey. Each frame of a stack is taken on its own.
    patches : int
        About how many nearly square patches the whole image is cut into, up to 4,096.
    **reading
        The options of `read_image`.

    Returns
    -------
    float32 ndarray of shape (rows, columns, 384) or (frames, rows, columns, 384)

    Raises
    ------
    MissingExtraError
        If the extra is not installed.
    FileError
        If the image cannot be read, or the weights cannot be had or are damaged.

    Examples
    --------
    >>> import imgkmeans as ik, numpy as np
    >>> ik.features.semantic(np.zeros((200, 300, 3), np.uint8)).shape  # doctest: +SKIP
    (20, 30, 384)

    References
    ----------
    .. [1] Oquab and others, "DINOv2: learning robust visual features without supervision", 2023.
    .. [2] Darcet, Oquab, Mairal and Bojanowski, "Vision transformers need registers", 2024.
    """
    patches = check_integer("patches", patches, 1, MOST_PATCHES)
    source = load(image, **reading)
    features = describe_frames(source, patches)
    return features if source.layout.has_depth else features[0]


def describe_frames(source: Source, patches: int = PATCHES) -> NDArray[np.float32]:
    """The semantic features of an image, as ``(depth, rows, columns, 384)``."""
    network, frames = transformer(), []
    for frame, colors in enumerate(to_rgb8(source)):
        visible = None if source.visible is None else source.visible[frame]
        frames.append(network(network_input(colors, patches, visible), (LAYERS,)).layers[0])
    return np.array(frames)


def network_input(
    colors: NDArray[np.uint8], patches: int, visible: Mask | None = None
) -> NDArray[np.float32]:
    """An RGB image as standardised planes whose sides are whole patches."""
    rows, columns = patch_grid(colors.shape, patches)
    if visible is not None:
        colors = np.where(visible[..., None], colors, _MEANS.round().astype(np.uint8))
    size = columns * PATCH, rows * PATCH
    resized = Image.fromarray(colors).resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
    return np.ascontiguousarray(((np.asarray(resized) - _MEANS) / _DEVIATIONS).transpose(2, 0, 1))


def patch_grid(shape: tuple[int, ...], patches: int) -> tuple[int, int]:
    """The rows and columns of about so many patches, and never more than there are pixels."""
    height, width = shape[:2]
    side = max((height * width / patches) ** 0.5, max(height, width) / patches, 1)
    return max(round(height / side), 1), max(round(width / side), 1)
