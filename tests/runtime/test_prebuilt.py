import os
import subprocess
import sys

import pytest

from imgkmeans.runtime import machine

pytestmark = pytest.mark.skipif(not machine.portable_cpu(), reason="needs AVX2")

SCRIPT = """
import sys
from pathlib import Path
import numpy as np
from imgkmeans.runtime import builds, machine
from imgkmeans.imaging.labels import count_labels
builds.PREBUILT = Path(sys.argv[1])
{change}
print(*count_labels(np.array([1, 1, 0], np.uint8), 2), "numba" in sys.modules)
"""
COMPILED, LOADED = "1 2 True\n", "1 2 False\n"


def run(cache, prebuilt, code="any", change=""):
    environment = os.environ | {"IMGKMEANS_CACHE_DIR": str(cache), "IMGKMEANS_CODE": code}
    command = [sys.executable, "-c", SCRIPT.format(change=change), prebuilt]
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout


@pytest.fixture(scope="module")
def prebuilt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prebuilt")
    assert run(folder, folder / "absent", "portable") == COMPILED
    return folder


def test_prebuilt_code_serves_under_another_numba_and_llvm(prebuilt, tmp_path):
    others = "builds.find_spec = lambda name: np.__spec__; machine.llvmlite.__version__ = '9'"
    assert run(tmp_path, prebuilt, change=others) == LOADED
    assert not list(tmp_path.iterdir())


def test_a_processor_without_avx2_compiles_its_own(prebuilt, tmp_path):
    assert run(tmp_path, prebuilt, change="machine._cpu = lambda: ['sse2']") == COMPILED


def test_code_built_for_the_machine_wins(prebuilt, tmp_path):
    assert run(tmp_path, prebuilt, "native") == COMPILED
    (native,) = tmp_path.iterdir()
    os.utime(native, (0, 0))
    assert run(tmp_path, prebuilt) == LOADED
    assert native.stat().st_mtime > 0


def test_portable_code_in_the_cache_serves_a_processor_with_other_flags(tmp_path):
    assert run(tmp_path, tmp_path / "absent", "both") == COMPILED
    assert len(list(tmp_path.iterdir())) == 2
    other = "flags = [*machine._cpu(), 'avx10']; machine._cpu = lambda: flags"
    assert run(tmp_path, tmp_path / "absent", change=other) == LOADED


def test_a_processor_without_avx2_is_never_given_portable_code(prebuilt, tmp_path):
    assert run(tmp_path, prebuilt, "portable", "machine._cpu = lambda: ['sse2']") == COMPILED
