"""The command where a system lacks something, as containers, services and frozen apps do."""

import compileall
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import imgkmeans
import imgkmeans_cli

linux = pytest.mark.skipif(sys.platform != "linux", reason="imitates a Linux container")

NO_SHARED_MEMORY = """
import _multiprocessing, errno, multiprocessing.synchronize
def missing(*_): raise OSError(errno.ENOSYS, "Function not implemented")
_multiprocessing.SemLock = missing
"""
NO_USER = "import os, pwd; pwd.getpwuid = {}.__getitem__; os.environ.pop('HOME', None)"
NO_WRITABLE_HOME = "import os; os.environ['HOME'] = os.devnull"
NO_EXECUTABLE_MEMORY = """
import ctypes
PR_SET_MDWE = 65
if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (1, 0, 0, 0))): raise SystemExit(77)
"""
QUANTIZE = "from imgkmeans_cli import main; main()", "quantize", "photos", "-c", "4", "-fo", "out"
KERNEL = """
import sys, numpy
from imgkmeans.imaging.labels import count_labels
print(*count_labels(numpy.array([1, 1, 0], "uint8"), 2), "numba" in sys.modules)
"""


@pytest.fixture
def run(tmp_path):
    """Run Python's code after some setup. A variable that is given as None is removed."""

    def run(setup, code, *arguments, **variables):
        merged = os.environ | variables
        environment = {name: str(value) for name, value in merged.items() if value is not None}
        command = [sys.executable, "-c", f"{setup}\n{code}", *arguments]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, encoding="latin-1"
        )
        if done.returncode == 77:
            pytest.skip("needs Linux 6.3")
        return done

    return run


@linux
def test_a_large_folder_needs_no_shared_memory(run, photos):
    for number in range(40):
        shutil.copy(photos / "a.png", photos / f"{number}.png")
    assert "43 images: 43 done" in run(NO_SHARED_MEMORY, *QUANTIZE, "--threads", "2").stderr


@linux
@pytest.mark.parametrize("setup", [NO_USER, NO_WRITABLE_HOME], ids=["no user", "unwritable"])
def test_without_a_home_code_is_kept_among_temporary_files(run, tmp_path, setup):
    variables = {"TMPDIR": tmp_path, "IMGKMEANS_CACHE_DIR": None, "XDG_CACHE_HOME": None}
    first, second = (run(setup, KERNEL, **variables) for _ in range(2))
    assert (first.stdout, second.stdout, second.stderr) == ("1 2 True\n", "1 2 False\n", "")
    assert [path.name for path in tmp_path.iterdir()] == [f"imgkmeans-{os.geteuid()}"]


def test_code_is_compiled_and_kept_without_source_files(run, tmp_path):
    for package in imgkmeans, imgkmeans_cli:
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(package.__path__[0], tmp_path / package.__name__, ignore=skipped)
    compileall.compile_dir(tmp_path, legacy=True, quiet=1)
    for source in list(tmp_path.rglob("*.py")):
        source.unlink()
    setup = "import imgkmeans; assert imgkmeans.__file__.endswith('.pyc')"
    first, second = (run(setup, KERNEL, IMGKMEANS_CACHE_DIR="cache") for _ in range(2))
    assert (first.stdout, second.stdout, second.stderr) == ("1 2 True\n", "1 2 False\n", "")


@linux
@pytest.mark.parametrize("variables", [{}, {"IMGKMEANS_CACHE_DIR": "empty"}])
def test_forbidden_executable_memory_is_named_once(run, photos, variables):
    assert run("", *QUANTIZE).returncode == 0
    done = run(NO_EXECUTABLE_MEMORY, *QUANTIZE, **variables)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert done.stderr.startswith("Error: This system forbids executable memory")


def test_a_numba_that_does_not_load_is_named_once(run, photos):
    setup = "import sys; sys.modules['numba.extending'] = None"
    done = run(setup, *QUANTIZE, IMGKMEANS_CACHE_DIR="empty")
    [error] = (line for line in done.stderr.splitlines() if "compiling for" not in line)
    assert error.startswith("Error: Cannot compile")
    assert "numba.extending" in error


def test_missing_weights_end_the_run_once(semantic_extra, run, photos):
    offline = {"HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": "empty", "IMGKMEANS_MODEL_DIR": None}
    done = run("", QUANTIZE[0], "foreground", "photos", "--features", "semantic", **offline)
    assert (done.returncode, done.stderr.count("Cannot download")) == (1, 1)


def test_a_name_outside_the_code_page_is_spelled_out(run, tmp_path, photo):
    Path(tmp_path, "in").mkdir()
    Image.fromarray(photo[:32, :32]).save(tmp_path / "in/é写.png")
    done = run("", QUANTIZE[0], "quantize", "in", "--dry-run", PYTHONIOENCODING="cp1252")
    assert (done.returncode, done.stdout.count("é\\u5199")) == (0, 2)
