import json
import os
import subprocess
import sys

import pytest

import imgkmeans as ik

WITHOUT_PRIVATE_MODULES = """
import builtins
plain_import = builtins.__import__

def public_only(name, globals=None, *others, **keywords):
    ours = (globals or {}).get("__name__", "").startswith("imgkmeans")
    if ours and name.startswith("numba.") and name != "numba.extending":
        raise ImportError(f"{name} has moved")
    return plain_import(name, globals, *others, **keywords)

builtins.__import__ = public_only
"""
TASKS = """
import json, sys, imgkmeans as ik
image = ik.read_image(sys.argv[1])[::8, ::8]
print(json.dumps([ik.quantize(image, 8).indices.tolist(), ik.segment(image, 3).labels.tolist()]))
"""
KERNEL = "from imgkmeans.runtime import kernel; print(kernel(lambda x: x + 1)(41))"


def run(folder, script, *arguments):
    environment = os.environ | {"IMGKMEANS_CACHE_DIR": str(folder)}
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.stderr.count("every run compiles") == 1, done.stderr
    assert not list(folder.iterdir())
    return json.loads(done.stdout)


def test_tasks_give_the_same_results_without_numbas_private_modules(tmp_path, examples):
    indices, labels = run(tmp_path, WITHOUT_PRIVATE_MODULES + TASKS, examples / "coffee.png")
    image = ik.read_image(examples / "coffee.png")[::8, ::8]
    assert indices == ik.quantize(image, 8).indices.tolist()
    assert labels == ik.segment(image, 3).labels.tolist()


@pytest.mark.parametrize(
    "change",
    [
        "export.populate_array = None",
        "machine.PROTOTYPE = 'i32 (ptr, i64)'",
        "export._RESULTS[export.types.Float] = 'q', export.types.float64",
    ],
)
def test_any_failure_of_the_export_falls_back(tmp_path, change):
    assert run(tmp_path, f"from imgkmeans.runtime import export, machine\n{change}\n{KERNEL}") == 42
