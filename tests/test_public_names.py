import re
from pathlib import Path

import pytest

import imgkmeans as ik

REFERENCE = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
TYPES = [
    *(getattr(ik, name) for name in ik.__all__ if name.istitle() and name != "Error"),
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
    members = [name for name in dir(kind) if not name.startswith("_")]
    assert [name for name in members if not re.search(rf"`(\w+\.)*{name}\b", REFERENCE)] == []
