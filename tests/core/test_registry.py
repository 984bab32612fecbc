from typing import get_args

import pytest

from imgkmeans.core import registry


@pytest.mark.parametrize(
    ("names", "table"),
    [
        (registry.AlgorithmName, registry.ALGORITHMS),
        (registry.InitName, registry.INITS),
        (registry.CriterionName, registry.CRITERIA),
    ],
)
def test_the_literal_types_name_the_rows_of_the_tables(names, table):
    assert get_args(names) == tuple(table)
