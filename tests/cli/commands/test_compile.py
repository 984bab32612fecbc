"""Compiling everything takes minutes, so `make test-compile` alone runs the slow tests here."""

import os
import subprocess
import sys

import pytest

from imgkmeans.runtime import machine
from imgkmeans_cli.commands.compile import JOBS

slow = pytest.mark.skipif("not config.getoption('--compile')", reason="needs --compile")

# Another processor, a user who is not root, and a file system that refuses to touch the cache.
IN_A_CONTAINER = """
import errno, os
from imgkmeans.runtime import machine
flags = [*machine._cpu(), "avx10"]
machine._cpu = lambda: flags
os.geteuid = lambda: os.getuid() or 1000
def refuse(*_): raise OSError(errno.EROFS, "Read-only file system")
os.utime = refuse
"""


def command(cache, *arguments, code=None, setup=""):
    variables = {"IMGKMEANS_CACHE_DIR": str(cache), "IMGKMEANS_BOUNDS_CHECKS": "0"}
    environment = os.environ | variables | ({"IMGKMEANS_CODE": code} if code else {})
    words = [sys.executable, "-c", f"{setup}\nfrom imgkmeans_cli import main; main()"]
    words += map(str, arguments)
    return subprocess.run(words, env=environment, capture_output=True, text=True)


def outputs(cache, examples, folder, code=None, setup=""):
    for number, job in enumerate(JOBS):
        files = examples, "-o", folder / str(number)
        done = command(cache, *job.split(), *files, code=code, setup=setup)
        assert done.returncode == 0, done.stderr
        assert "compiling" not in done.stderr, job
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache") / "new"
    assert command(cache, "compile").returncode == 0
    return cache


@slow
def test_everyday_jobs_on_real_images_compile_nothing_more(compiled, examples, tmp_path):
    assert outputs(compiled, examples, tmp_path, "native")


@slow
def test_other_users_may_read_the_code(compiled, tmp_path):
    (usual := tmp_path / "usual").mkdir()
    assert compiled.stat().st_mode == usual.stat().st_mode
    assert {path.stat().st_mode & 0o777 for path in compiled.iterdir()} == {
        usual.stat().st_mode & 0o644
    }


@slow
@pytest.mark.skipif(not machine.portable_cpu(), reason="needs AVX2")
def test_a_container_elsewhere_compiles_nothing_and_gives_the_same_bytes(
    compiled, examples, tmp_path
):
    portable = outputs(compiled, examples, tmp_path / "portable", setup=IN_A_CONTAINER)
    native = outputs(compiled, examples, tmp_path / "native", "native")
    assert [name for name in native if native[name] != portable[name]] == []


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    done = command(tmp_path / "file" / "cache", "compile")
    assert done.returncode == 1
    assert "IMGKMEANS_CACHE_DIR" in done.stderr
