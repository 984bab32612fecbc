"""Score the package's networks on labelled images, the worst first.

python training/score.py documents DATA [--hold-out]
"""

import argparse
from pathlib import Path

import numpy as np
from fields import Fields
from pages import Pages
from PIL import Image

import imgkmeans as ik


def page_scores(found: ik.Foreground, truth: Image.Image) -> dict[str, float]:
    """The F-measure of the ink."""
    ink = np.array(truth.convert("L")) < 128
    return {"F-measure": 2 * (found.mask & ink).sum() / (found.mask.sum() + ink.sum())}


def cell_scores(found: ik.Foreground, truth: Image.Image) -> dict[str, float]:
    """The F1 of cells that match with an IoU above a half, the mask's IoU and the count's error."""
    labels, drawn = found.objects.labels, np.array(truth)
    shared = np.zeros((labels.max() + 1, int(drawn.max()) + 1))
    np.add.at(shared, (labels, drawn), 1)
    unions = shared.sum(1, keepdims=True) + shared.sum(0) - shared
    count, true_count = found.objects.count, np.count_nonzero(shared.sum(0)[1:])
    return {
        "F1": 2 * (2 * shared > unions)[1:, 1:].sum() / (count + true_count),
        "IoU": shared[1:, 1:].sum() / (labels.size - shared[0, 0]),
        "count error": abs(count / true_count - 1),
    }


def score(scene: str, data: Path, hold_out: bool) -> None:
    """Print each image's scores and doubt, and then the means and medians."""
    is_page, rows = scene == "documents", []
    source, scores = (Pages, page_scores) if is_page else (Fields, cell_scores)
    for number, path in enumerate(sorted((data / scene / "images").iterdir())):
        if not hold_out or source.is_held_out(number, path):
            found = ik.foreground(path, scene="document" if is_page else "cells")
            named = scores(found, Image.open(data / scene / "truth" / f"{path.stem}.png"))
            rows.append((list(named.values()), path.name, found.doubt or ""))
    print(*named, sep=", ")
    for values, name, doubt in sorted(rows):
        print(np.round(values, 3), name, doubt)
    for summary in np.mean, np.median:
        print(summary([values for values, *_ in rows], 0).round(3), summary.__name__)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", choices=("documents", "cells"))
    parser.add_argument("data", type=Path, help="holds SCENE/images and SCENE/truth")
    parser.add_argument("--hold-out", action="store_true", help="only what training left out")
    score(**vars(parser.parse_args()))
