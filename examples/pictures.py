"""Draw the pictures of the README and the manual, or only those that are named.

python examples/pictures.py [NAME...]

It needs the dev extra. A picture of the README, the tutorial or a recipe is drawn from the files
and variables that the examples on its page leave behind.
"""

import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from drawing import recipes, topics, tutorial
from samples import write_samples

import imgkmeans as ik

OUTPUT = Path(__file__).resolve().parents[1] / "docs" / "images"
PICTURES = tutorial.PICTURES | recipes.PICTURES | topics.PICTURES


def main(names: list[str]) -> None:
    files = {Path(file).stem: file for file in PICTURES}
    if not set(names) <= set(files):
        sys.exit(f"The pictures are: {', '.join(files)}.")
    with TemporaryDirectory() as temporary:
        samples = Path(temporary, "samples")
        write_samples(samples)
        for name in names or files:
            with chdir(shutil.copytree(samples, Path(temporary, name))):
                sheet = PICTURES[files[name]]()
            path = OUTPUT / files[name]
            if path.suffix == ".png":
                ik.quantize(sheet).save(path)
            else:
                sheet.save(path, quality=78, subsampling="4:4:4", optimize=True)
            print(f"{path.name}: {path.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main(sys.argv[1:])
