"""imgkmeans compile

Which kernels a job needs depends on its options and its image, so the everyday commands are run on
drawn images of the everyday kinds. Numba compiles on one thread, so each job gets a process.
"""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from imgkmeans.errors import Error, FileError
from imgkmeans_cli.command import examples_epilog
from imgkmeans_cli.console import ProgressBar, duration, printable

# Jobs that are listed together run at the same time, so they should need different kernels.
JOBS = (
    "quantize",
    "foreground --cutout",
    "segment --overlay",
    "quantize --colors 16 --dither",
    "regions",
    "foreground --scene document",
    "quantize --quality 80",
    "palette",
    "foreground --scene cells",
    "superpixels",
    "quantize --colors 16",
    "quantize --palette black,white,red,teal --dither",
    "quantize --format svg",
)


@click.command(epilog=examples_epilog(["compile"]))
@click.option("-q", "--quiet", is_flag=True, help="No progress bar and no summary.")
def command(quiet: bool) -> None:
    """Compile for everyday jobs, so that no first run waits.

    Run it once after installing. In a Dockerfile, first set IMGKMEANS_CACHE_DIR to a folder such as
    /opt/imgkmeans; the code then serves any user, and other processors too. Anything rarer still
    compiles on first use.
    """
    from imgkmeans import batch
    from imgkmeans.runtime import cache
    from imgkmeans_cli.commands.samples import draw_samples

    start, folder = time.perf_counter(), cache.folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        TemporaryDirectory(dir=folder).cleanup()
    except OSError as error:
        raise FileError(
            f"Cannot write to {folder} ({error.strerror}); set IMGKMEANS_CACHE_DIR elsewhere."
        ) from error
    bar = ProgressBar(shown=sys.stderr.isatty() and not quiet)
    bar.begin("compiling", len(JOBS))
    with TemporaryDirectory() as scratch:
        draw_samples(Path(scratch, "samples"))
        for _ in batch.map(partial(_run, Path(scratch)), list(enumerate(JOBS))):
            bar.advance("job")
    bar.close()
    if not quiet:
        taken = duration(time.perf_counter() - start)
        click.echo(f"Compiled into {printable(str(folder))} in {taken}.", err=True)


def left_out(job: str) -> tuple[str, ...]:
    """The samples that a job is not run on: unusual for it, or slow and needing nothing new."""
    if not job.startswith("quantize"):
        return ("*.gif",)
    slow = "large.jpg", "glow.png", "scan.png"
    if "svg" in job:
        return "*.gif", *slow
    return slow if "--quality" in job else ()


def _run(scratch: Path, numbered_job: tuple[int, str]) -> None:
    number, job = numbered_job
    # On Linux this may be a container image, which is built on one processor and run on others.
    code = "both" if sys.platform == "linux" else "native"
    environment = {"IMGKMEANS_CODE": code, **os.environ, "IMGKMEANS_THREADS": "1"}
    files = [str(scratch / "samples"), "--output", str(scratch / str(number))]
    files += [f"--exclude={sample}" for sample in left_out(job)]
    files += ["--report", str(scratch / f"{number}.html")]
    done = subprocess.run(
        [sys.executable, "-P", "-m", "imgkmeans_cli", *job.split(), *files, "--quiet"],
        env=environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise Error(f"Compiling for `imgkmeans {job}` failed: {cause}")
