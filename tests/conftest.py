import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Every kernel that a test reaches runs with bounds checks.
os.environ.setdefault("IMGKMEANS_BOUNDS_CHECKS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def examples():
    """The folder of example images."""
    return Path(__file__).parents[1] / "examples" / "images"


@pytest.fixture(scope="session")
def photo(examples):
    """A small real photo, as a read-only RGB array."""
    import numpy as np
    from PIL import Image

    with Image.open(examples / "coffee.png") as image:
        return np.asarray(image.reduce(2))


@pytest.fixture(scope="session")
def scenes(examples):
    """The module that draws synthetic scenes with exact masks."""
    from runpy import run_path
    from types import SimpleNamespace

    return SimpleNamespace(**run_path(examples.parent / "scenes.py"))
