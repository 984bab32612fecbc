from io import BytesIO

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from imgkmeans.io.profiles import coded_profile


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def rgb(rng):
    return rng.integers(0, 256, (6, 10, 3), np.uint8)


@pytest.fixture
def saved():
    """Save an array or a Pillow image to a file in memory."""

    def save(image, format, **options):
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        image.save(file := BytesIO(), format, **options)
        return file

    return save


@pytest.fixture
def tiff():
    def save(array, **options):
        tifffile.imwrite(file := BytesIO(), array, **options)
        return file

    return save


@pytest.fixture(scope="session")
def display_p3():
    return coded_profile(False, 12, 13)


@pytest.fixture(scope="session")
def linear_gray():
    return imagecodecs.cms_profile("gray", whitepoint=(0.3127, 0.329), gamma=1.0)
