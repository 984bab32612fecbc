import os
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Every kernel that a test reaches runs with bounds checks.
os.environ.setdefault("IMGKMEANS_BOUNDS_CHECKS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# llvmlite asks for ELF objects on Windows.
OTHER_SYSTEMS = {
    "aarch64-unknown-linux-gnu": "neoverse-n1",
    "arm64-apple-macosx": "apple-m1",
    "x86_64-pc-windows-msvc-elf": "x86-64-v3",
}


def pytest_addoption(parser):
    parser.addoption(
        "--cross-compile",
        action="store_true",
        help="also build each kernel that a test reaches for arm64 and Windows",
    )
    parser.addoption("--compile", action="store_true", help="run `imgkmeans compile` in full")
    parser.addoption("--emulated", choices=["windows", "arm"], help="compare results with it")


@pytest.fixture(scope="session")
def targets():
    """Code generators for the systems that the tests do not run on."""
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return [
        llvm.Target.from_triple(triple).create_target_machine(cpu, opt=3, jit=True)
        for triple, cpu in OTHER_SYSTEMS.items()
    ]


@pytest.fixture(scope="session", autouse=True)
def exported_kernels(request):
    """Fail where a kernel cannot be exported, which a user would only notice as a wait."""
    from imgkmeans.forks import compiling
    from imgkmeans.runtime import builds

    build, seen = builds.build, set()

    def refuse(kernel, signature, cause):
        raise cause

    def build_for_all(kernel, signature):
        from imgkmeans.runtime.export import generate

        with compiling:
            for target in others if kernel not in seen else ():
                generate(kernel, signature, kernel.__name__, target)
            seen.add(kernel)
        return build(kernel, signature)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builds, "_fall_back", refuse)
        if request.config.getoption("--cross-compile"):
            others = request.getfixturevalue("targets")
            patch.setattr(builds, "build", build_for_all)
        yield


@pytest.fixture(scope="session")
def semantic_extra():
    """Skip a test where the extra is not installed. The real weights are downloaded once."""
    if not find_spec("onnxruntime"):
        pytest.skip("needs imgkmeans[semantic]")


@pytest.fixture(scope="session")
def examples():
    """The folder of example images."""
    return Path(__file__).parents[1] / "examples" / "images"


@pytest.fixture(scope="session")
def photo(examples):
    """A small real photo, as a read-only RGB array."""
    import numpy as np
    from PIL import Image

    with Image.open(examples / "coffee.png") as image:
        return np.asarray(image.reduce(2))


@pytest.fixture(scope="session")
def scenes(examples):
    """The module that draws synthetic scenes with exact masks."""
    from runpy import run_path
    from types import SimpleNamespace

    return SimpleNamespace(**run_path(examples.parent / "scenes.py"))
