from dataclasses import fields
from inspect import signature

import numpy as np
import pytest

import imgkmeans as ik
from imgkmeans.io.reading import ReadOptions
from imgkmeans.quantization.options import ExtractOptions, QuantizeOptions


@pytest.mark.parametrize(
    ("function", "options"), [(ik.quantize, QuantizeOptions), (ik.extract_palette, ExtractOptions)]
)
def test_the_options_are_the_functions_parameters(function, options):
    parameters = list(signature(function).parameters.values())[
        1 : -1 - len(ReadOptions.__annotations__)
    ]
    assert {p.name: p.default for p in parameters} == {f.name: f.default for f in fields(options)}


@pytest.mark.parametrize(
    ("dither", "strength", "method"),
    [(np.True_, 1, "adaptive"), (False, 1, None), ("bayer", 0.5, "bayer"), ("bayer", 0, None)],
)
def test_the_dither_method(dither, strength, method):
    assert QuantizeOptions(dither=dither, dither_strength=strength).dither_method == method
