import subprocess
import sys
from typing import get_args

import pytest

from imgkmeans.core import registry
from imgkmeans.core.registry import ALGORITHMS, INITS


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


def test_the_registry_loads_no_numpy():
    code = "import sys, imgkmeans.core.registry; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_docs_list_the_registry(examples):
    page = (examples.parents[1] / "docs" / "clustering.md").read_text("utf-8")
    for name, entry in ALGORITHMS.items():
        assert f"| `{name}` | {entry.kind} |" in page
    assert all(f"| `{name}` |" in page for name in INITS)
