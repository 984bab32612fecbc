import zlib

import numpy as np
import pytest

import imgkmeans as ik
from imgkmeans.imaging.depth import to_rgba
from imgkmeans.imaging.window import Window
from imgkmeans.io.reading import load
from imgkmeans.quantization.lossy.alphabet import Alphabet
from imgkmeans.quantization.lossy.coding import CoderInput
from imgkmeans.quantization.lossy.deflate_coder import choose_for_deflate
from imgkmeans.quantization.lossy.original import Original
from imgkmeans.quantization.prepared import PreparedTile


def input_of(image, multiplier, colors=64):
    plain = ik.quantize(image, colors)
    entries = to_rgba(plain.palette.entries)
    tile = PreparedTile(load(image), image[None], None, False, Window.of(image[None].shape))
    original = Original(tile, entries[:0])
    by_block = np.full_like(original.smoothness, multiplier)
    return CoderInput(
        original, entries, plain.indices[None], by_block, np.ones(len(entries) + 1), 12
    )


def loss(given, indices):
    return given.original.losses(indices, given.entries).frames[0]


def test_the_multiplier_trades_bytes_for_score(photo):
    inputs = [input_of(photo, multiplier) for multiplier in (1e3, 1e4, 1e5)]
    chosen = [choose_for_deflate(given).indices for given in inputs]
    sizes = [len(zlib.compress(indices)) for indices in chosen]
    losses = [loss(inputs[0], indices) for indices in chosen]
    assert sizes == sorted(sizes)
    assert losses == sorted(losses, reverse=True)


@pytest.mark.parametrize("shift", [(9, 0), (0, 150)])
def test_a_noisy_repeat_becomes_an_exact_one(shift):
    rng = np.random.default_rng(0)
    patch = rng.integers(0, 8, (9, 150, 1)) * 32 + 16
    image = np.concatenate([patch, patch], axis=int(shift[0] == 0)).repeat(3, 2).astype(np.uint8)
    image[shift[0] :, shift[1] + 30 :: 40] ^= 1
    first, second = np.split(choose_for_deflate(input_of(image, 1e5)).indices[0], 2, shift[0] == 0)
    assert (first == second).mean() > 0.995


def test_refitting_undoes_a_tint_but_leaves_fixed_entries(photo):
    given = input_of(photo, 3e4)
    given = given._replace(entries=given.entries & np.uint8([0xF0, 0xFF, 0xFF, 0xFF]))
    fixed = np.arange(len(given.entries)) % 8 == 0
    choice = choose_for_deflate(given)
    alphabet = Alphabet.start(given.entries, fixed).refitted(given.original, choice, 3e4)
    better = given._replace(entries=alphabet.entries)
    assert loss(better, choose_for_deflate(better).indices) < loss(given, choice.indices)
    assert (better.entries[fixed] == given.entries[fixed]).all()


def test_pruning_follows_the_multiplier_and_keeps_fixed_and_opaque_entries(photo):
    image = np.dstack([photo[:48, :48], np.tile(np.linspace(-50, 400, 48).clip(0, 255), (48, 1))])
    given = input_of(image.astype(np.uint8), 3e4, 200)
    alpha = given.entries[:, 3]
    fixed = (np.arange(len(alpha)) % 40 == 0) | (alpha == 0)
    alphabet = Alphabet.start(given.entries, fixed)
    alphabet = alphabet.refitted(given.original, choose_for_deflate(given), 3e4)
    pruned = [alphabet.pruned(given.original, multiplier, 1) for multiplier in (1e2, 1e4, 1e9)]
    assert len(pruned[0].entries) < len(pruned[1].entries) < len(pruned[2].entries) <= 200
    for each in pruned:
        heirs = each.entries[each.heirs]
        assert (heirs[fixed] == given.entries[fixed]).all()
        assert (heirs[alpha == 255, 3] == 255).all()


def test_a_macroblock_shows_a_change_of_hue_that_the_whole_picture_hides():
    page = np.full((600, 800, 3), 255, np.uint8)
    page[394:406, 490:502] = 90, 160, 90
    given = input_of(page, 1, 2)
    faded = np.where(given.entries == 255, given.entries, np.uint8(135))
    losses = given.original.losses(given.nearest, faded)
    assert losses.blocks.max() > 60
    assert np.unravel_index(losses.blocks.argmax(), losses.blocks.shape) == (
        0,
        400 // 32,
        496 // 32,
    )


def test_blank_space_changes_no_loss(photo):
    subject = np.pad(photo[:96, :128], [(64, 64), (64, 64), (0, 0)])
    page = np.pad(subject, [(0, 480), (0, 640), (0, 0)])
    small, large = (input_of(image, 1) for image in (subject, page))
    indices = np.pad(small.nearest, [(0, 0), (0, 480), (0, 640)], mode="edge")
    alone = small.original.losses(small.nearest, small.entries)
    on_page = large.original.losses(indices, small.entries)
    assert on_page.ssimulacra2 == pytest.approx(alone.ssimulacra2, rel=0.02)
    assert on_page.visible == pytest.approx(alone.visible, rel=0.02)
