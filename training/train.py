"""Fit the network that finds ink, cells or the nuclei in tissue, and write its weights.

python training/train.py documents DATA imgkmeans/masks/marks/documents.npz
python training/train.py documents DATA imgkmeans/masks/marks/documents.npz --refine --steps 7000
python training/train.py cells DATA imgkmeans/masks/marks/cells.npz
python training/train.py cells DATA imgkmeans/masks/marks/cells.npz --refine
python training/train.py tissue DATA imgkmeans/masks/marks/tissue.npz --hold-out
"""

import argparse
import time
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from fields import Fields
from pages import Pages
from tissue import FieldsAndSections, Sections
from torch import Tensor, nn
from torch.nn import functional

from imgkmeans.masks.marks.contrast import CHANNELS, Contrast
from imgkmeans.masks.network import MAPS
from imgkmeans.runtime import run_inline

BATCH, CROP = 8, 160
POOL = 300  # crops are drawn from this many examples, since making one costs as much as a step
LEARNING_RATE = 0.008
# Refining uses mostly undistorted micrographs, to learn how people outline each kind of them.
REFINING_STEPS, REFINING_RATE, REFINING_PLAIN = 12_000, 0.0015, 0.65
SMALL_MARK = 300  # pixels: keeps the Dice loss of an empty crop finite


class Plan(NamedTuple):
    """How one scene's network is built and fitted."""

    source: type[Pages | Fields]
    widths: tuple[int, ...]  # channels at a half, a quarter... of the resolution
    steps: int
    interval: int  # steps between new examples
    second_weight: float  # of the second map's loss
    seam_weight: float  # added to that weight where cells touch


PLANS = {
    "documents": Plan(Pages, (16, 16, 32, 32, 32), 18_000, 2, 0.8, 0),
    "cells": Plan(FieldsAndSections, (16, 32, 32, 32, 32), 14_000, 1, 2.5, 12),
    "tissue": Plan(Sections, (16, 32, 32, 32, 32), 10_000, 2, 2.5, 12),
}


class Convolution(nn.Module):
    """A convolution with batch normalisation, whose weights are a matrix, as Muon needs."""

    def __init__(self, inputs: int, outputs: int, side: int, stride: int = 1) -> None:
        super().__init__()
        self.shape, self.stride = (outputs, side, side, inputs), stride
        self.weight = nn.Parameter(torch.randn(outputs, side**2 * inputs) / (side * inputs**0.5))
        self.norm = nn.BatchNorm2d(outputs, momentum=0.02)

    def forward(self, values: Tensor) -> Tensor:
        """The sums, before any activation."""
        weight, padding = self.weight.view(self.shape), (self.shape[1] - self.stride) // 2
        return self.norm(
            functional.conv2d(values, weight.permute(0, 3, 1, 2), None, self.stride, padding)
        )

    def folded(self) -> tuple[Tensor, Tensor]:
        """Weights as (side, side, inputs, outputs) and biases, with the normalisation in them."""
        scale = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        weights = self.weight.view(self.shape).permute(1, 2, 3, 0) * scale
        return weights, self.norm.bias - scale * self.norm.running_mean


class UNet(nn.Module):
    """The network of `imgkmeans.masks.network`, in PyTorch."""

    def __init__(self, widths: tuple[int, ...], channels: int = CHANNELS) -> None:
        super().__init__()
        self.levels = len(widths) - 1
        self.layers = nn.ModuleDict({"stem": Convolution(channels, widths[0], 4, 2)})
        for level, (fine, coarse) in enumerate(pairwise(widths)):
            self.layers[f"down{level}"] = Convolution(fine, coarse, 2, 2)
            self.layers[f"encode{level}"] = Convolution(coarse, coarse, 3)
            self.layers[f"up{level}"] = Convolution(coarse, fine, 1)
            self.layers[f"decode{level}"] = Convolution(fine, fine, 3)
        self.head = nn.Conv2d(widths[0], 4 * MAPS, 1)
        nn.init.constant_(self.head.bias, -2)

    def forward(self, values: Tensor) -> Tensor:
        """Each map's logits at the four pixels under each place, as `pixel_unshuffle` has them."""
        layers, skipped = self.layers, []
        values = layers["stem"](values).relu_()
        for level in range(self.levels):
            skipped.append(values)
            values = layers[f"encode{level}"](layers[f"down{level}"](values).relu_()).relu_()
        for level in reversed(range(self.levels)):
            coarse = functional.interpolate(layers[f"up{level}"](values), scale_factor=2)
            values = layers[f"decode{level}"](coarse + skipped[level]).relu_()
        return self.head(values)

    def load(self, path: Path) -> None:
        """Start from saved weights, whose normalisation stays fixed."""
        with np.load(path) as arrays, torch.no_grad():
            for name, layer in self.layers.items():
                weights = torch.from_numpy(arrays[f"{name}.weights"])
                layer.weight.copy_(weights.permute(3, 0, 1, 2).flatten(1))
                layer.norm.bias.copy_(torch.from_numpy(arrays[f"{name}.biases"]))
            self.head.weight.copy_(torch.from_numpy(arrays["head.weights"]).permute(3, 2, 0, 1))
            self.head.bias.copy_(torch.from_numpy(arrays["head.biases"]))
        self.eval()

    def save(self, path: Path) -> None:
        """Write each layer's weights and biases at half precision."""
        layers = {name: layer.folded() for name, layer in self.layers.items()}
        layers["head"] = self.head.weight.permute(2, 3, 1, 0), self.head.bias
        arrays = {
            f"{name}.{part}": values.detach().contiguous().half().numpy()
            for name, layer in layers.items()
            for part, values in zip(("weights", "biases"), layer, strict=True)
        }
        np.savez(path, **arrays)


def prepared(source: Pages | Fields, plain: float) -> tuple[Tensor, Tensor]:
    """A new example's inputs (side, side, CHANNELS), and its maps as the network gives them."""
    is_plain = plain and source.rng.random() < plain
    plane, step, maps = source.plain_example() if is_plain else source.example()
    layers = np.array([plane, *maps], np.float32)
    if source.rng.random() < source.TURNED:
        layers = layers[..., ::-1].copy()
    if source.rng.random() < source.TURNED:
        layers = layers.swapaxes(1, 2).copy()
    channels = np.empty((*plane.shape, CHANNELS), np.float32)
    Contrast.of(layers[0], step).write_channels(0, channels)
    targets = functional.pixel_unshuffle(torch.from_numpy(layers[1:]), 2)
    return torch.from_numpy(channels).bfloat16(), targets


def batches(source: Pages | Fields, interval: int, plain: float) -> Iterator[tuple[Tensor, Tensor]]:
    """Inputs and targets, as crops from a pool of examples that is slowly renewed."""
    rng, pool = source.rng, deque((prepared(source, plain) for _ in range(50)), POOL)
    while True:
        pool.append(prepared(source, plain))
        for _ in range(interval):
            inputs, targets = [], []
            for channels, maps in (pool[at] for at in rng.integers(len(pool), size=BATCH)):
                top, left = rng.integers((len(channels) - CROP) // 2 + 1, size=2)
                inputs.append(channels[2 * top : 2 * top + CROP, 2 * left : 2 * left + CROP])
                targets.append(maps[:, top : top + CROP // 2, left : left + CROP // 2])
            yield torch.stack(inputs).permute(0, 3, 1, 2), torch.stack(targets)


def loss_of(logits: Tensor, targets: Tensor, plan: Plan) -> Tensor:
    """Cross-entropy, and each crop's Dice loss, so that sparse crops count as much as full ones."""
    marks, second, rest = logits.contiguous().float().split((4, 4, 8), 1)
    true_marks, true_second, true_rest = targets.split((4, 4, 8), 1)
    found, axes = marks.sigmoid(), (1, 2, 3)
    sizes = (found.square() + true_marks.square()).sum(axes) + SMALL_MARK
    dice = ((found - true_marks).square().sum(axes) / sizes).mean()
    weights = torch.tensor(plan.second_weight)
    if plan.seam_weight:  # cells touch where there is no depth well inside the mask
        inside = 1 - functional.max_pool2d(1 - true_marks.amin(1, keepdim=True), 3, 1, 1)
        weights = weights + plan.seam_weight * inside * (1 - true_second).square().square()
    entropy = functional.binary_cross_entropy_with_logits
    return (
        entropy(marks, true_marks)
        + 0.5 * dice
        + entropy(second, true_second, weights)
        + 0.5 * entropy(rest, true_rest)
    )


def optimizers_of(network: UNet) -> list[torch.optim.Optimizer]:
    """Muon for the convolutions' matrices, and AdamW for the rest."""
    matrices = [values for values in network.parameters() if values.ndim == 2]
    others = [values for values in network.parameters() if values.ndim != 2]
    return [
        torch.optim.Muon(matrices, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, weight_decay=0, fused=True),
    ]


def descend(
    network: UNet, optimizers: list[torch.optim.Optimizer], loss: Tensor, rate: float
) -> None:
    """Take one step down the loss's gradient."""
    loss.backward()
    nn.utils.clip_grad_norm_(network.parameters(), 1)
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()


def train(
    scene: str, data: Path, output: Path, steps: int | None, hold_out: bool, refine: bool
) -> None:
    """Fit a new network or refine the one at `output`, saving it every thousand steps."""
    torch.manual_seed(0)
    plan = PLANS[scene]
    folder = data / ("cells" if scene == "tissue" else scene)
    source = plan.source(folder, np.random.default_rng(int(refine)), hold_out)
    network, rate, plain = UNet(plan.widths), LEARNING_RATE, 0.0
    if refine:
        network.load(output)
        steps, rate, plain = steps or REFINING_STEPS, REFINING_RATE, REFINING_PLAIN
    steps = steps or plan.steps
    optimizers = optimizers_of(network)
    losses = []
    for step, (inputs, targets) in zip(
        range(1, steps + 1), batches(source, plan.interval, plain), strict=False
    ):
        with torch.autocast("cpu"):
            logits = network(inputs)
        loss = loss_of(logits, targets, plan)
        descend(network, optimizers, loss, rate * min(step / 50, 1 - step / steps))
        losses.append(loss.item())
        if step % 1000 == 0 or step == steps:
            print(f"{step}: loss {np.mean(losses[-1000:]):.4f}, {time.process_time():.0f} s")
            network.save(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", choices=PLANS)
    parser.add_argument("data", type=Path, help="holds SCENE/images and SCENE/truth")
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--hold-out", action="store_true", help="leave some images for scoring")
    parser.add_argument("--refine", action="store_true", help="go on, with fewer distortions")
    arguments = parser.parse_args()
    if arguments.refine and arguments.scene == "tissue":
        parser.error("the network for tissue is not refined")
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with run_inline():
        train(**vars(arguments))
