"""Fit the head that finds subjects by semantic features, and its doubt.

python training/subjects.py PHOTOS CACHE imgkmeans/masks/objects/subjects.npz \\
    imgkmeans/masks/regressions.json

A head fitted to half of the photos is tried on the others, which gives the held-out score and the
failures that the doubt is fitted to. Then one is fitted to all.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from object_views import photos, views
from regressions import fit_doubt, save_regressions, trial
from torch import Tensor, nn
from torch.nn import functional

from imgkmeans.features.dinov2 import Activations, transformer
from imgkmeans.features.learned import PATCHES, network_input
from imgkmeans.imaging.resizing import resize
from imgkmeans.imaging.window import bounding_box
from imgkmeans.masks.objects import subjects
from imgkmeans.masks.objects.subjects import LAYERS, POINTS, ROUNDS, head_cues, head_inputs

WIDTH = 64
EPOCHS, BATCH, RATE, DECAY, DROPOUT = 7, 4, 2e-3, 0.1, 0.25
BOXED = 0.2, 0.7, 0.2, 0.4  # how often each of a photo's views comes with a box


class Example(NamedTuple):
    """A view, with its large tensors in half precision."""

    features: Tensor
    shares: Tensor
    attention: NDArray
    truth: NDArray
    boxed: float


class Head(nn.Module):
    """The graph in imgkmeans/masks/objects/subjects.py."""

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Conv2d(384 * len(LAYERS), WIDTH, 1)
        self.cues = nn.Conv2d(7, WIDTH, 3, padding=1)
        self.near, self.alike, self.whole = (
            nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, side, padding=side // 2) for _ in range(ROUNDS))
            for side in (3, 1, 1)
        )
        self.out = nn.Conv2d(WIDTH, POINTS**2, 3, padding=1)

    def forward(self, features: Tensor, cues: Tensor, shares: Tensor) -> Tensor:
        features = functional.dropout2d(features, DROPOUT, self.training)
        state = functional.gelu(self.features(features) + self.cues(cues))
        for near, alike, whole in zip(self.near, self.alike, self.whole, strict=True):
            gathered = torch.einsum("bcij,yxij->bcyx", state, shares)
            mean = state.mean((2, 3), keepdim=True)
            state = state + functional.gelu(near(state) + alike(gathered) + whole(mean))
        return functional.pixel_shuffle(self.out(state), POINTS)[0, 0]


def examples_of(number: int, image: NDArray, truth: NDArray, cache: Path) -> list[Example]:
    paths = [cache / f"{number}_{view}.npz" for view in range(len(BOXED))]
    if not paths[-1].exists():
        for path, (colors, mask) in zip(paths, views(image, truth, number), strict=True):
            layers, attention = transformer()(network_input(colors, PATCHES), LAYERS)
            np.savez(path, layers=layers.astype(np.float16), attention=attention, truth=mask)
    examples = []
    for stored, boxed in zip(map(np.load, paths), BOXED, strict=True):
        seen = Activations(torch.tensor(stored["layers"]).float().numpy(), stored["attention"])
        features, _, shares = (torch.tensor(part).half() for part in head_inputs(seen, None))
        features = features.contiguous(memory_format=torch.channels_last)
        examples.append(Example(features, shares, seen.attention, stored["truth"], boxed))
    return examples


def drawn_box(truth: NDArray, rng: np.random.Generator) -> NDArray:
    """A box as people draw it: mostly tight, and sometimes loose."""
    slack = (
        rng.uniform(-0.015, 0.15, (2, 2)) * rng.random() * truth[bounding_box(truth)].size ** 0.5
    )
    box, (rows, columns) = np.zeros_like(truth), bounding_box(truth)
    (up, down), (left, right) = slack.astype(int)
    box[
        max(rows.start - up, 0) : rows.stop + down,
        max(columns.start - left, 0) : columns.stop + right,
    ] = True
    return box


def fit_head(by_photo: list[list[Example]], epochs: int, output: Path) -> None:
    """Minimise cross-entropy less soft IoU, write the weights, and have the package use them."""
    torch.manual_seed(0)
    examples, rng = [each for photo in by_photo for each in photo], np.random.default_rng(0)
    order = np.concatenate([rng.permutation(len(examples)) for _ in range(epochs)])
    head = Head().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(head.parameters(), RATE, weight_decay=DECAY, fused=True)
    steps = len(order) // BATCH
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, RATE, steps + 1, pct_start=0.1)
    for batch in np.array_split(order, steps):
        for features, shares, attention, truth, boxed in map(examples.__getitem__, batch):
            cues = head_cues(attention, drawn_box(truth, rng) if rng.random() < boxed else None)
            odds = head(features.float(), torch.tensor(cues), shares.float())
            target, belief = torch.tensor(resize(truth, odds.shape).clip(0, 1)), odds.sigmoid()
            overlap = (belief * target).sum() / (belief + target - belief * target).sum()
            (functional.binary_cross_entropy_with_logits(odds, target) - overlap).backward()
        nn.utils.clip_grad_norm_(head.parameters(), 2)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    save_head(head, output)
    subjects.WEIGHTS = output
    subjects._networks.cache_clear()


def save_head(head: Head, output: Path) -> None:
    """Write the weights at half precision, under the names that the package's graph has."""
    weights = head.half().state_dict()
    np.savez(output, **{name.replace(".", "_"): values.numpy() for name, values in weights.items()})


def main(folder: Path, cache: Path, output: Path, regressions: Path, epochs: int) -> None:
    cache.mkdir(exist_ok=True)
    cases = list(photos(folder))
    examples = [examples_of(number, *case, cache) for number, case in enumerate(cases)]
    fit_head(examples[::2], epochs, output)
    fit_doubt("semantic", [trial(*case, features="semantic") for case in cases[1::2]])
    fit_head(examples, epochs, output)
    save_regressions(regressions)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds images and truth")
    parser.add_argument("cache", type=Path, help="a folder for the activations, 8 MB a photo")
    parser.add_argument("output", type=Path, help="for the head's weights")
    parser.add_argument("regressions", type=Path, help="for the regressions, with the new doubt")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    main(**vars(parser.parse_args()))
