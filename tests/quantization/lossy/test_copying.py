import zlib

import numpy as np
import pytest

import imgkmeans as ik
from imgkmeans.imaging.depth import to_rgba
from imgkmeans.quantization.lossy.copying import Draft, choose_for_deflate
from imgkmeans.quantization.lossy.distortion import Original, refit


def draft_of(image, strictness, colors=64):
    plain = ik.quantize(image, colors)
    entries = to_rgba(plain.palette.entries)
    original = Original(image[None], None, entries[:0])
    by_tile = np.full_like(original.smoothness, strictness)
    shares = np.full(len(entries), 0.5 / len(entries))
    return Draft(original, entries, plain.indices[None], by_tile, shares, 12)


def test_strictness_trades_bytes_for_score(photo):
    drafts = [draft_of(photo, strictness) for strictness in (1e3, 1e4, 1e5)]
    chosen = [choose_for_deflate(draft).indices for draft in drafts]
    sizes = [len(zlib.compress(indices)) for indices in chosen]
    scores = [drafts[0].original.score(indices, drafts[0].entries).whole for indices in chosen]
    assert sizes == sorted(sizes)
    assert scores == sorted(scores)


@pytest.mark.parametrize("shift", [(9, 0), (0, 150)])
def test_a_noisy_repeat_becomes_an_exact_one(shift):
    rng = np.random.default_rng(0)
    patch = rng.integers(0, 8, (9, 150, 1)) * 32 + 16
    image = np.concatenate([patch, patch], axis=int(shift[0] == 0)).repeat(3, 2).astype(np.uint8)
    image[shift[0] :, shift[1] + 30 :: 40] ^= 1
    first, second = np.split(choose_for_deflate(draft_of(image, 1e5)).indices[0], 2, shift[0] == 0)
    assert (first == second).mean() > 0.995


def test_refitting_undoes_a_tint_but_leaves_fixed_entries(photo):
    draft = draft_of(photo, 3e4)
    draft = draft._replace(entries=draft.entries & np.uint8([0xF0, 0xFF, 0xFF, 0xFF]))
    fixed = np.arange(len(draft.entries)) % 8 == 0
    choice = choose_for_deflate(draft)
    entries = refit(draft.entries, choice.pulls, fixed)
    again = choose_for_deflate(draft._replace(entries=entries))
    score = draft.original.score
    assert score(again.indices, entries).whole > score(choice.indices, draft.entries).whole
    assert (entries[fixed] == draft.entries[fixed]).all()
