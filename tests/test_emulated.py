"""The main tasks write the same bytes on Windows and on Arm Linux as they do here.

`make test-windows` and `make test-arm` install the emulators, and run these tests.
"""

import os
import subprocess
from pathlib import Path
from unittest import mock

import llvmlite.binding as llvm
import pytest
from click.testing import CliRunner
from PIL import Image

from imgkmeans.forks import compiling
from imgkmeans.runtime import builds, cache, machine
from imgkmeans_cli.app import app

pytestmark = pytest.mark.skipif("not config.getoption('--emulated')", reason="needs --emulated")

ROOT = Path(__file__).parents[1]
# QEMU takes a minute to compile one job, so only this one is compiled on Arm itself.
COMPILED_ON_ARM = "quantize in/coffee.png --colors 16"
JOBS = [
    COMPILED_ON_ARM,
    "quantize in/coffee.png --colors 16 --dither --format gif",
    "quantize in/chelsea.png --quality 80",
    "palette in/chelsea.png --format css",
    "segment in/ihc.png in/coffee.png --classes 4 --table out/areas.csv --coco out/coco.json",
    "superpixels in/chelsea.png",
    "regions in/coffee.png --format svg",
    "foreground in/coffee.png --cutout",
    "foreground in/coins.png --scene document",
    "foreground in/coins.png --scene cells --labels",
]


@pytest.fixture(scope="module")
def system(request):
    """The emulated system's name. For Arm, each kernel that runs here is also compiled for it."""
    name = request.config.getoption("--emulated")
    build = builds.build

    def build_for_both(kernel, signature):
        with compiling:
            store_for_arm(kernel, signature)
        return build(kernel, signature)

    with mock.patch.object(builds, "build", build_for_both if name == "arm" else build):
        yield name


def store_for_arm(kernel, signature):
    """Put a kernel in the Arm system's cache, as the portable code that it would make itself."""
    from imgkmeans.runtime.export import export

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    with (
        mock.patch.multiple(machine, _STORES_LINKED=False, _cpu=lambda: ["aarch64"]),
        mock.patch.object(llvm, "get_process_triple", return_value="aarch64-unknown-linux-gnu"),
        mock.patch.object(builds, "_toolchain", builds._toolchain.__wrapped__),
        mock.patch.dict(os.environ, IMGKMEANS_CACHE_DIR=str(ROOT / "build/arm/cache")),
    ):
        name = builds._name(kernel, signature, portable=True)
        if not cache.read(name):
            cache.write(name, export(kernel, signature, name, portable=True))


@pytest.mark.parametrize("job", JOBS)
def test_the_same_bytes_are_written(system, job, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for path in examples.glob("*.png"):
        with Image.open(path) as image:
            image.reduce(2).save(Path("in", path.name))
    arguments = [*job.split(), "-o", "out/"]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0, result.output
    here = Path("out").rename("here")

    code = "portable" if system == "arm" and job != COMPILED_ON_ARM else "native"
    command = [ROOT / f".ci/{system}-python", "-m", "imgkmeans_cli", *arguments]
    environment = os.environ | {"IMGKMEANS_CODE": code}
    done = subprocess.run(command, env=environment, capture_output=True, errors="replace")
    said = done.stdout + done.stderr
    assert done.returncode == 0, said
    assert "every run compiles" not in said
    assert code == "native" or "compiling" not in said

    ours, theirs = (
        {at.name: at.read_bytes() for at in each.iterdir()} for each in (here, Path("out"))
    )
    assert ours
    assert [name for name in ours | theirs if ours.get(name) != theirs.get(name)] == []
