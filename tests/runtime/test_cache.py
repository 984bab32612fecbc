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

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs owners and modes")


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
    for out, said in printed:
        assert said.count("\n") == said.count("compiling") == (out == COMPILED), said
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
    printed, said = run(tmp_path / "file" / "cache")
    assert (printed, said.count("cannot store compiled code")) == (COMPILED, 1)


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


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The path of some code, stored by a user whose new files are otherwise open to all."""
    monkeypatch.setenv("IMGKMEANS_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "_warned", set())
    before = os.umask(0)
    cache.write("a", b"code")
    os.umask(before)
    assert cache.read("a") == b"code"
    return tmp_path / "cache" / "a"


def test_storing_code_that_another_process_is_reading_gives_no_warning(stored, caplog):
    with stored.open("rb"):
        cache.write("a", b"code")
    assert (cache.read("a"), caplog.text) == (b"code", "")
    assert list(stored.parent.iterdir()) == [stored]


@pytest.mark.skipif(sys.platform != "win32", reason="elsewhere renaming keeps no reader out")
def test_reading_code_that_another_process_is_renaming_gives_no_warning(stored, caplog):
    renaming = os.open(stored, os.O_TEMPORARY)  # both take the right to delete the file
    assert (cache.read("a"), caplog.text) == (None, "")
    os.close(renaming)


@posix
@pytest.mark.parametrize("mode", [0o664, 0o646])
def test_code_that_others_may_write_is_passed_over_and_replaced(stored, caplog, mode):
    stored.chmod(mode)
    assert cache.read("a") is None
    assert "another user could have written" in caplog.text
    cache.write("a", b"fresh")
    assert cache.read("a") == b"fresh"


@posix
def test_a_link_or_a_pipe_in_the_cache_is_not_read(stored):
    stored.symlink_to(stored.rename(stored.with_name("elsewhere")))
    os.mkfifo(stored.with_name("b"), 0o600)
    assert (cache.read("a"), cache.read("b")) == (None, None)


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid(), reason="only root gives files away")
@pytest.mark.parametrize(("owner", "expected"), [(0, b"code"), (1000, b"code"), (1001, None)])
def test_only_the_users_own_code_and_roots_is_read(stored, monkeypatch, owner, expected):
    os.chown(stored, owner, owner)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert cache.read("a") == expected
