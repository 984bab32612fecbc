import pydoc
import re

import pytest

import imgkmeans as ik


@pytest.mark.parametrize("package", [ik, ik.features], ids=lambda package: package.__name__)
def test_every_listed_name_loads_and_no_other(package):
    for name in package.__all__:
        assert getattr(package, name).__name__.endswith(name)
    assert set(package.__all__) <= set(dir(package))
    assert not hasattr(package, "absent")


@pytest.mark.parametrize(
    "function",
    [ik.read_image, ik.quantize, ik.fit_palette, ik.segment, ik.foreground, ik.features.texture],
)
def test_help_shows_the_reading_options(function):
    text = pydoc.render_doc(function)
    assert re.search(r"mask(: [^=]+ = |=)None", text)
    assert "mask : array-like" in text
