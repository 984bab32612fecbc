"""Compiling everything takes minutes, so `make test-compile` alone runs the slow tests here."""

import os
import subprocess
import sys

import pytest

from imgkmeans.runtime import machine
from imgkmeans_cli.commands.compile import JOBS

slow = pytest.mark.skipif("not config.getoption('--compile')", reason="needs --compile")


def command(cache, *arguments, code="native"):
    variables = {"IMGKMEANS_CACHE_DIR": str(cache), "IMGKMEANS_CODE": code}
    environment = os.environ | variables | {"IMGKMEANS_BOUNDS_CHECKS": "0"}
    words = [sys.executable, "-m", "imgkmeans_cli", *map(str, arguments)]
    return subprocess.run(words, env=environment, capture_output=True, text=True)


def outputs(cache, examples, folder, code):
    for number, job in enumerate(JOBS):
        done = command(cache, *job.split(), examples, "-o", folder / str(number), code=code)
        assert done.returncode == 0, done.stderr
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    assert command(cache, "compile").returncode == 0
    return cache


@slow
def test_everyday_jobs_on_real_images_compile_nothing_more(compiled, examples, tmp_path):
    before = set(compiled.iterdir())
    assert outputs(compiled, examples, tmp_path, "native")
    assert set(compiled.iterdir()) == before


@slow
@pytest.mark.skipif(not machine.portable_cpu(), reason="needs AVX2")
def test_portable_and_native_code_give_the_same_bytes(compiled, examples, tmp_path):
    portable = outputs(tmp_path / "cache", examples, tmp_path / "portable", "portable")
    native = outputs(compiled, examples, tmp_path / "native", "native")
    assert [name for name in native if native[name] != portable[name]] == []


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    done = command(tmp_path / "file" / "cache", "compile")
    assert done.returncode == 1
    assert "IMGKMEANS_CACHE_DIR" in done.stderr
