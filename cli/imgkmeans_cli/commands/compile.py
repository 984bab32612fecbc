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
from typing import TYPE_CHECKING

import click

from imgkmeans.errors import Error, FileError
from imgkmeans_cli.command import examples_epilog
from imgkmeans_cli.console import ProgressBar, duration, printable

if TYPE_CHECKING:
    from PIL.Image import Image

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


def draw_samples(folder: Path) -> None:
    """Save photos, graphics, grey images and animations, which each need their own kernels."""
    import numpy as np
    from PIL import Image

    folder.mkdir()
    photo, graphic = _photo(640, 480), _graphic(640, 480)
    gray, icon = photo.convert("L"), graphic.resize((48, 36), Image.Resampling.NEAREST)
    samples = {
        "photo.png": photo,
        "large.jpg": _photo(3000, 2200),
        "product.png": Image.composite(photo, Image.new("RGB", photo.size, "white"), graphic),
        "cutout.png": Image.merge("RGBA", [*photo.split(), graphic.getchannel("A")]),
        "glow.png": Image.merge("RGBA", [*photo.split(), gray]).resize((1400, 1050)),
        "scan.png": gray.resize((2000, 900)),
        "logo.png": graphic,
        "icon.png": icon,
        "button.png": icon.convert("RGB"),
        "glyph.png": icon.convert("L"),
        "screenshot.png": Image.alpha_composite(
            Image.new("RGBA", graphic.size, "white"), graphic
        ).convert("RGB"),
        "gray.png": gray,
        "portrait.png": gray.resize((128, 128)),
        "deep.png": Image.fromarray(np.asarray(gray) * np.uint16(200)),
    }
    for name, image in samples.items():
        image.save(folder / name, compress_level=1)
    for name, image in ("clip.gif", photo), ("sticker.gif", samples["cutout.png"]):
        first, *others = (image.resize((160, 120)).rotate(angle) for angle in (0, 2, 4))
        first.save(folder / name, save_all=True, append_images=others, duration=100)


def _photo(width: int, height: int) -> "Image":
    import numpy as np
    from PIL import Image

    random = np.random.default_rng(0)
    coarse, fine = (
        Image.fromarray(random.integers(0, 256, (rows, rows, 3), np.uint8)).resize((width, height))
        for rows in (6, 400)
    )
    return Image.blend(coarse, fine, 0.2)


def _graphic(width: int, height: int) -> "Image":
    """Flat shapes and text with soft edges, on a clear ground."""
    from PIL import Image, ImageDraw

    image = Image.new("RGBA", (4 * width, 4 * height))
    draw = ImageDraw.Draw(image)
    for number, color in enumerate(("crimson", "teal", "orange")):
        draw.circle(((1 + number) * width, 2 * height), 0.55 * width, color)
        draw.text((width, (3 + number / 5) * height), "imgkmeans", color, font_size=height / 5)
    return image.reduce(4)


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
