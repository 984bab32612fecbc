import os
import subprocess
import sys
import time

import pytest

from imgkmeans.runtime import cache

SCRIPT = """
import sys
from imgkmeans.runtime import kernel, machine
print(kernel(lambda x: x + 1)(41), kernel(lambda x: x * 2)(21), "numba" in sys.modules)
assert "numba" in sys.modules or machine._STORES_LINKED != ("llvmlite.binding" in sys.modules)
"""
COMPILED, LOADED = "42 42 True\n", "42 42 False\n"


def start(folder, **variables):
    environment = os.environ | variables | {"IMGKMEANS_CACHE_DIR": str(folder)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", SCRIPT], env=environment, text=True, **pipes)


def run(folder):
    return start(folder).communicate()


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A cache that eight cold processes have filled at once, and what each printed."""
    folder = tmp_path_factory.mktemp("cache")
    return folder, [process.communicate() for process in [start(folder) for _ in range(8)]]


def test_cold_processes_say_so_once_and_later_ones_skip_numba(filled):
    folder, printed = filled
    assert {out for out, _ in printed} <= {COMPILED, LOADED}
    assert all(
        said.count("\n") == said.count("compiling") == (out == COMPILED) for out, said in printed
    )
    assert len(list(folder.iterdir())) == 2
    assert run(folder) == (LOADED, "")


def test_truncated_and_foreign_files_are_replaced(filled, tmp_path):
    first, second = filled[0].iterdir()
    (tmp_path / first.name).write_bytes(first.read_bytes()[:-40])
    (tmp_path / second.name).write_bytes(first.read_bytes())
    assert run(tmp_path)[0] == COMPILED
    assert run(tmp_path)[0] == LOADED


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    assert run(tmp_path / "file" / "cache")[0] == COMPILED


def test_kernels_are_compiled_and_kept_though_numba_is_switched_off(tmp_path):
    assert start(tmp_path, NUMBA_DISABLE_JIT="1").communicate()[0] == COMPILED
    assert run(tmp_path)[0] == LOADED


def test_only_our_own_long_unused_files_are_pruned(tmp_path, monkeypatch):
    monkeypatch.setenv("IMGKMEANS_CACHE_DIR", str(tmp_path))
    unused, used, foreign = (f"{name}_{cache.key(name)}" for name in ("a", "b", "c"))
    cache.write(unused, b"code")
    cache.write(used, b"code")
    (tmp_path / foreign).write_bytes(b"somebody else's")
    for path in tmp_path.iterdir():
        os.utime(path, (time.time() - 1e8,) * 2)
    assert cache.read(used) == b"code"
    cache.prune.__wrapped__()
    assert {path.name for path in tmp_path.iterdir()} == {used, foreign}
