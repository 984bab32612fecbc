import pydoc
import re
from pathlib import Path

import pytest

import imgkmeans as ik

REFERENCE = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
TYPES = [
    *(getattr(ik, name) for name in ik.__all__ if name[0].isupper() and name != "Picture"),
    *(getattr(ik.transforms, name) for name in ik.transforms.__all__),
    ik.features.Codebook,
]


@pytest.mark.parametrize("package", [ik, ik.features], ids=lambda package: package.__name__)
def test_every_listed_name_loads_and_no_other(package):
    for name in package.__all__:
        assert getattr(package, name).__name__.endswith(name)
    assert set(package.__all__) <= set(dir(package))
    assert not hasattr(package, "absent")


@pytest.mark.parametrize("kind", TYPES, ids=lambda kind: f"{kind.__module__}.{kind.__name__}")
def test_what_looks_public_is_in_the_reference(kind):
    inherited = {
        name for base in (OSError, Exception, tuple) if issubclass(kind, base) for name in dir(base)
    }
    members = [name for name in dir(kind) if not name.startswith("_") and name not in inherited]
    assert re.search(rf"`(\w+\.)*{kind.__name__}\b", REFERENCE)
    assert [name for name in members if not re.search(rf"`(\w+\.)*{name}\b", REFERENCE)] == []


@pytest.mark.parametrize(
    "function",
    [ik.read_image, ik.quantize, ik.fit_palette, ik.segment, ik.foreground, ik.features.texture],
)
def test_help_shows_the_reading_options(function):
    text = pydoc.render_doc(function)
    assert "mask=None" in text
    assert "mask : array-like" in text
