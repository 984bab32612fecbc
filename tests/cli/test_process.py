"""What only a real process shows: imports, signals, pipes and terminals."""

import os
import platform
import signal
import subprocess
import sys
from pathlib import Path

import pytest

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs signals or terminals")

PROGRAM = [sys.executable, "-m", "imgkmeans_cli"]
QUANTIZE = ["quantize", "many", "--colors", "8", "--json"]


@pytest.fixture
def many(cli, photos):
    """More images than their JSON lines leave room for in a pipe, so that a run cannot finish."""
    Path("many").mkdir()
    digits = 40 if sys.platform == "win32" else 240  # its paths are shorter, and its pipes smaller
    for number in range(150):
        Path(f"many/{number:0{digits}}.png").hardlink_to(photos / "a.png")
    result = cli(*QUANTIZE, "-o", "whole")
    assert result.exit_code == 0, result.stderr


def start(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*PROGRAM, *arguments], bufsize=0, **pipes)


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_help_imports_nothing_heavy():
    assert not imported("--help") & {"numpy", "PIL"}


def test_a_warm_run_imports_only_what_it_uses(cli, photos):
    cli("quantize", "photos/a.png")
    heavy = {"numba", "scipy", "skimage", "tifffile", "dask", "tqdm", "PIL", "numpy.ma"}
    heavy |= {"json", "multiprocessing", "imgkmeans.segmentation", "imgkmeans.features"}
    if (sys.platform, platform.machine()) == ("linux", "x86_64"):
        heavy |= {"llvmlite.binding", "hashlib"}
    assert not imported("quantize", "photos/a.png", "--force") & heavy


def test_a_file_behind_standard_input_is_not_overwritten(cli, photos):
    before = (photos / "a.png").read_bytes()
    command = [*PROGRAM, "segment", "-", "-o", "photos/a.png", "--force"]
    with (photos / "a.png").open("rb") as file:
        ended = subprocess.run(command, stdin=file, capture_output=True, check=False)
    assert b"also an input" in ended.stderr
    assert (photos / "a.png").read_bytes() == before


@posix_only
@pytest.mark.parametrize(("stop", "status"), [("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_stopped_run_resumes_to_the_same_bytes(cli, many, contents, stop, status):
    with start(*QUANTIZE, "-o", "out") as process:
        process.stdout.readline()
        process.send_signal(getattr(signal, stop))
        assert process.wait(60) == status
        assert b"Traceback" not in process.stderr.read()  # which ends when every worker has
    assert cli(*QUANTIZE, "-o", "out", "--skip-existing").exit_code == 0
    written = {name: data for name, data in contents("out").items() if not name.startswith(".")}
    assert (written if stop == "SIGKILL" else contents("out")) == contents("whole")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks workers")
@pytest.mark.parametrize(
    ("stop", "status", "moment"),
    [
        ("SIGINT", 130, "os.register_at_fork(before=stop)"),
        ("SIGTERM", 143, "os.register_at_fork(after_in_parent=stop)"),
        ("SIGTERM", 143, "sys.addaudithook(lambda event, _: event == 'os.mkdir' and [Doomed()])"),
    ],
)
def test_a_stop_is_obeyed_where_python_ignores_exceptions(photos, stop, status, moment):
    for number in range(40):
        (photos / f"{number}.png").hardlink_to(photos / "a.png")
    script = (
        f"import os, signal, sys, imgkmeans_cli\ndef stop(*_): signal.raise_signal(signal.{stop})\n"
        f"class Doomed: __del__ = stop\n{moment}\nimgkmeans_cli.main()"
    )
    command = [sys.executable, "-c", script, "quantize", photos, "-c", "8", "--threads", "2"]
    ended = subprocess.run(command, capture_output=True)
    assert (ended.returncode, b"Traceback" in ended.stderr) == (status, False)


def test_a_closed_pipe_ends_the_run_in_silence(many):
    with start(*QUANTIZE, "-o", "out") as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (1, b"")


@posix_only
def test_an_image_is_not_sent_to_a_terminal(photos):
    reader, terminal = os.openpty()
    command = [*PROGRAM, "quantize", photos / "a.png", "-o", "-"]
    done = subprocess.run(command, stdout=terminal, stderr=subprocess.PIPE)
    os.close(reader)
    os.close(terminal)
    assert done.returncode == 2
    assert b"terminal" in done.stderr
