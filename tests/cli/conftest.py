import os
import sys
from pathlib import Path
from unittest import mock

import pytest
from click.testing import CliRunner

from imgkmeans_cli.app import app


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder, and return click's result."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, input=None):
        with mock.patch.dict(os.environ):
            words = [str(argument) for argument in arguments]
            return CliRunner().invoke(app, words, input, catch_exceptions=False)

    return run


@pytest.fixture
def photos(tmp_path, photo):
    """A folder named photos, of three small and different pictures, one in a subfolder."""
    from PIL import Image

    (tmp_path / "photos/sub").mkdir(parents=True)
    for number, name in enumerate(["a.png", "b.jpg", "sub/c.png"]):
        crop = photo[40 * number : 40 * number + 64, 60 * number : 60 * number + 96]
        Image.fromarray(crop).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


@pytest.fixture(scope="session")
def symlink():
    """A function that makes a symbolic link, or skips the test where users may make none."""

    def make(path, target):
        if sys.platform == "win32":
            pytest.skip("needs symbolic links")
        Path(path).symlink_to(target)

    return make


@pytest.fixture(scope="session")
def contents():
    """A function that reads every file under a folder, by relative path."""

    def read(folder):
        files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}

    return read
