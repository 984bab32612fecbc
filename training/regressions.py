"""Fit the regressions that find objects by colour.

python training/regressions.py PHOTOS imgkmeans/masks/regressions.json

One gives a superpixel's saliency, and two say when a mask is doubtful. Each is scored on photos
that it was not fitted to, and then fitted to all.
"""

import argparse
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from numpy.typing import NDArray
from object_views import Sample, iou, photos, views
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

import imgkmeans as ik
from imgkmeans.imaging.window import bounding_box
from imgkmeans.masks import doubts
from imgkmeans.masks.objects import finding as objects
from imgkmeans.masks.objects import saliency
from imgkmeans.masks.objects.views import View

SHIPPED = Path(doubts.__file__).with_name("regressions.json")
CAUTION = 0.5  # log-odds off the saliency, since the cuts that follow are biased toward the subject
FAILURES = {"saliency": 0.75, "backdrop": 0.85, "semantic": 0.8}  # a lower IoU is a failure
GOOD = 0.9  # a mask of a higher IoU is good
FALSE_ALARMS = {"saliency": 0.1, "backdrop": 0.03, "semantic": 0.03}  # share of good masks doubted


class Trial(NamedTuple):
    """How a method did on one view."""

    method: str
    cues: doubts.Cues
    iou: float


def store(name: str, cues: Iterable[str], weights: NDArray, bias: float) -> None:
    """Have the package use a new regression from now on, by changing its cached copy."""
    fitted = doubts.regression(name)
    fitted.clear()
    fitted.update(zip(["bias", *cues], np.round([bias, *weights], 2).tolist(), strict=True))


def save_regressions(output: Path) -> None:
    """Write all the regressions that the package now uses."""
    regressions = {name: doubts.regression(name) for name in json.loads(SHIPPED.read_text())}
    output.write_text(json.dumps(regressions, indent=2) + "\n")


def trial(image: NDArray, truth: NDArray, **options: object) -> Trial:
    """Find a mask, and note the cues that its doubt would be judged by."""
    with mock.patch.object(objects, "is_doubtful", return_value=False) as judge:
        score = iou(ik.foreground(image, **options).mask, truth)
    return Trial(*(judge.call_args.args if judge.called else ("", {})), score)


def fit_doubt(method: str, trials: list[Trial]) -> None:
    """Flag as many failures as a few false alarms allow."""
    trials = [each for each in trials if each.method == method]
    cues = np.array([list(each.cues.values()) for each in trials])
    scores = np.array([each.iou for each in trials])
    failed, model = scores < FAILURES[method], LogisticRegression(C=3)
    odds = cross_val_predict(model, cues, failed, method="decision_function")
    threshold = np.quantile(odds[scores > GOOD], 1 - FALSE_ALARMS[method])
    doubted = odds > threshold
    print(
        f"{method}: {len(trials)} masks, IoU {scores.mean():.3f}, {failed.mean():.0%} failures; "
        f"doubt, AUC {roc_auc_score(failed, odds):.2f}, flags {doubted[failed].mean():.0%} of "
        f"those, {doubted[scores < 0.6].mean():.0%} of the {np.mean(scores < 0.6):.1%} below 0.6, "
        f"and {doubted.mean():.0%} of all"
    )
    model.fit(cues, failed)
    store(f"doubt of {method}", trials[0].cues, model.coef_[0], model.intercept_[0] - threshold)


def superpixel_examples(image: NDArray, truth: NDArray) -> tuple[dict[str, NDArray], NDArray]:
    """Each superpixel's cues, and whether it is subject."""
    with mock.patch.object(saliency, "saliency_cues", wraps=saliency.saliency_cues) as spy:
        saliency.cut_salient_object(View(image, None, None, None))
    return saliency.saliency_cues(*spy.call_args.args), spy.call_args.args[0].mean(truth)[0] > 0.5


def fit_saliency(cases: list[Sample]) -> None:
    """Each half of the photos is scored with weights fitted to the other."""
    examples, scores = [superpixel_examples(*case) for case in cases], []
    for fitted, scored in (
        (examples[::2], cases[1::2]),
        (examples[1::2], cases[::2]),
        (examples, []),
    ):
        cues = np.hstack([list(cues.values()) for cues, _ in fitted]).T
        model = LogisticRegression().fit(cues, np.concatenate([chosen for _, chosen in fitted]))
        store("saliency", examples[0][0], model.coef_[0], model.intercept_[0] - CAUTION)
        scores += [trial(*case).iou for case in scored]
    print(f"held-out IoU {np.mean(scores):.3f}")


def main(folder: Path, output: Path) -> None:
    """Fit the saliency first, since the doubts depend on the masks that it gives."""
    cases, trials = list(photos(folder)), []
    fit_saliency(cases)
    for number, (image, truth) in enumerate(cases):
        rows, columns = bounding_box(truth)
        trials.append(trial(image, truth, box=(columns.start, rows.start, columns.stop, rows.stop)))
        photo, _, studio, product = views(image, truth, number)
        trials += [trial(*view) for view in (photo, studio, product)]
    for method in "saliency", "backdrop":
        fit_doubt(method, trials)
    save_regressions(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds images and truth")
    parser.add_argument("output", type=Path)
    main(**vars(parser.parse_args()))
