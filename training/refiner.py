"""Fit the network that turns a guess at a mask into alpha, on generated composites alone.

python training/refiner.py imgkmeans/masks/objects/refiner.npz CHECKPOINT

A run goes on from CHECKPOINT if that file exists.
"""

import argparse
import time
from collections import deque
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from composites import SIDE, composite
from distortions import clouds, disc
from guesses import rough_guess, tight_guess, trimap
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional
from train import UNet, descend, optimizers_of

from imgkmeans.masks.network import MAPS
from imgkmeans.masks.objects.mixtures import CHANNELS, color_counts, input_channels
from imgkmeans.masks.objects.refiner import REFINED, ROUGH, TIGHT
from imgkmeans.runtime import run_inline

WIDTHS = 32, 32, 48, 64
STEPS, BATCH, CROP = 35_000, 16, SIDE // 2
POOL = 400  # composites that examples are drawn from; every other step adds one
LEARNING_RATE = 0.005
COOLING = 0.6  # the last share of the steps, over which the rate falls to 0
STRAND_WEIGHT = 4.0  # more finds fainter hair, and takes more of the background for hair
SLOPE_WEIGHT = 0.5  # of the error in alpha's gradient: more gives crisper strands, and more noise


class Example(NamedTuple):
    """One pass of the refiner, with the answer."""

    colors: np.ndarray
    truth: np.ndarray
    guess: np.ndarray
    hints: np.ndarray
    stage: float
    larger: "Example | None" = None  # the same at twice the size, still without a guess

    def cropped(self, rng: Generator) -> "Example":
        """A square of the side `CROP`, around a point of the outline if there is one."""
        mixed = np.argwhere(abs(self.truth[::4, ::4] - 0.5) < 0.45) * 4
        center = rng.choice(mixed) if len(mixed) else np.zeros(2, int)
        top, left = (center - rng.integers(16, CROP - 16, 2)).clip(0, len(self.truth) - CROP)
        parts = (values[top : top + CROP, left : left + CROP].copy() for values in self[:4])
        return Example(*parts, *self[4:])


def first_pass(rng: Generator, colors: np.ndarray, truth: np.ndarray) -> Example:
    """A composite, turned at random and perhaps halved, with one of the three kinds of guess."""
    if rng.random() < 0.5:
        colors = colors[..., rng.permutation(3)]
    turns, step = rng.integers(4), rng.choice([-1, 1])
    colors, truth = (np.rot90(v, turns)[::step] for v in (colors, truth))
    example = Example(colors.copy(), truth.copy(), truth, np.zeros(truth.shape, np.int8), ROUGH)
    kind = rng.choice(["rough", "tight", "trimap"], p=[0.45, 0.29, 0.26])
    if kind == "trimap":
        example = example._replace(hints=trimap(rng, example.truth))
    elif rng.random() < 0.1:  # a few strokes
        example = example._replace(hints=trimap(rng, example.truth) * (clouds(rng, SIDE, 30) > 1))
    if rng.random() < 0.6:
        colors, truth = (cv2.resize(values, (CROP, CROP)) for values in example[:2])
        hints = (example.hints.reshape(CROP, 2, CROP, 2).sum((1, 3)) / 4).astype(np.int8)
        example = Example(colors, truth, truth, hints, ROUGH, example)
    if kind == "trimap":
        return example._replace(guess=(example.hints + np.float32(1)) / 2)
    if kind == "tight":
        example = example._replace(guess=tight_guess(rng, example.truth), stage=TIGHT)
    else:
        example = example._replace(guess=rough_guess(rng, example.truth))
    return with_core(rng, example) if rng.random() < 0.7 else example


def with_core(rng: Generator, example: Example) -> Example:
    """Hint at the sure inside of the guess, as the package does."""
    window = np.ones((2 * rng.integers(2, 8 if example.stage == TIGHT else 4) + 1,) * 2, np.uint8)
    core = cv2.erode((example.guess > rng.uniform(0.97, 0.998)).astype(np.uint8), window) > 0
    if larger := example.larger:
        larger = larger._replace(hints=np.where(core.repeat(2, 0).repeat(2, 1), 1, larger.hints))
    return example._replace(hints=np.where(core, 1, example.hints), larger=larger)


def next_pass(example: Example, alpha: np.ndarray) -> Example:
    """The network's own answer as the guess, at the next size or the same."""
    alpha = np.where(example.hints, example.hints > 0, alpha.clip(0, 1))
    if example.larger:
        example, alpha = example.larger, cv2.resize(alpha, (SIDE, SIDE))
    return example._replace(guess=alpha, stage=REFINED)


def alpha_of(network: UNet, inputs: Tensor) -> Tensor:
    """The twin of the package's last step: the maps are an offset and three channels' weights."""
    maps = functional.pixel_shuffle(network(inputs).float().contiguous(), 2)
    return 0.5 + (inputs[:, 0] + maps[:, 0] + (maps[:, 1:] * inputs[:, : MAPS - 1]).sum(1)) / 2


def pixel_weights(example: Example) -> np.ndarray:
    """Hinted pixels do not count. Strands that the guess lacks count more, or they are given up."""
    thin = cv2.morphologyEx(example.truth, cv2.MORPH_TOPHAT, disc(2))
    return (example.hints == 0) * (1 + STRAND_WEIGHT * thin * (example.guess < 0.2))


def loss_of(alpha: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """The error of alpha and of its gradient, as a logarithm, so easy edges get precise too."""
    # Overshooting 0 or 1 is no error, which lets the network give exactly those.
    overshot = ((truth < 0.004) & (alpha < 0)) | ((truth > 0.996) & (alpha > 1))
    errors = (alpha - truth) * weights * ~overshot
    slopes = sum(errors.diff(dim=axis).abs().mean((1, 2)) for axis in (1, 2))
    return (errors.abs().mean((1, 2)) + SLOPE_WEIGHT * slopes + 0.003).log().mean()


def train(output: Path, checkpoint: Path, steps: int) -> None:
    """Half of each batch is new, and half goes on from the network's earlier answers."""
    torch.manual_seed(0)
    network, done = UNet(WIDTHS, CHANNELS), 0
    nn.init.zeros_(network.head.weight)
    nn.init.zeros_(network.head.bias)
    optimizers = optimizers_of(network)
    if checkpoint.exists():
        done, *states = torch.load(checkpoint)
        for part, state in zip([network, *optimizers], states, strict=True):
            part.load_state_dict(state)
    rng, losses = np.random.default_rng(done), []
    pool, waiting = deque((composite(rng) for _ in range(40)), POOL), []
    others = np.float32(0)
    for step in range(done + 1, steps + 1):
        if step % 2:
            pool.append(composite(rng))
        fresh = rng.integers(len(pool), size=BATCH - len(waiting))
        batch, channels = [], []
        for whole in waiting + [first_pass(rng, *pool[at]) for at in fresh]:
            own = color_counts(whole.colors[::2, ::2], as_bytes(whole.guess[::2, ::2]))
            # A whole photo has many more colours than a composite, so others' are mixed in.
            counts, others = own + rng.uniform(0, 0.8) * (others - own), (others + own) / 2
            batch.append(part := whole.cropped(rng))
            guess = as_bytes(part.guess)
            channels.append(input_channels(part.colors, guess, part.hints, counts, part.stage))
        with torch.autocast("cpu"):
            alpha = alpha_of(network, torch.from_numpy(np.array(channels)).permute(0, 3, 1, 2))
        truth = torch.from_numpy(np.array([example.truth for example in batch]))
        loss = loss_of(alpha, truth, torch.from_numpy(np.array([*map(pixel_weights, batch)])))
        rate = LEARNING_RATE * min(step / 50, 1, (1 - step / steps) / COOLING)
        descend(network, optimizers, loss, rate)
        waiting = [
            next_pass(example, answer)
            for example, answer in zip(batch, alpha.detach().numpy(), strict=True)
            if example.larger or rng.random() < (0.2 if example.stage == REFINED else 0.6)
        ]
        losses.append(loss.item())
        if step % 250 == 0 or step == steps:
            print(f"{step}: loss {np.mean(losses[-250:]):.4f}, {time.process_time():.0f} s")
            network.save(output)
            torch.save([step, *(part.state_dict() for part in [network, *optimizers])], checkpoint)


def as_bytes(alpha: np.ndarray) -> np.ndarray:
    """Alpha from 0 to 255."""
    return (alpha * 255 + 0.5).astype(np.uint8)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--steps", type=int, default=STEPS)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with run_inline():
        train(**vars(parser.parse_args()))
