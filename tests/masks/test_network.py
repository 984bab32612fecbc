from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from imgkmeans.imaging.resizing import enlarge
from imgkmeans.masks import network
from imgkmeans.masks.marks.contrast import BLOCK, Contrast
from imgkmeans.masks.objects import mixtures, refiner

WEIGHTS = sorted(Path(network.__file__).parent.glob("marks/*.npz"))


def blobs(shape):
    noise = np.random.default_rng(0).random((2, *shape), np.float32)
    return Contrast.of((ndimage.gaussian_filter(noise[0], 3) > 0.52) * noise[1], 1 / 255)


def naive_channels(contrast):
    plane, ground = contrast.plane, contrast.typical_ground
    rise = plane - enlarge(contrast.ground, BLOCK, plane.shape)
    local = rise * enlarge(contrast.gain, BLOCK, plane.shape)
    values = np.dstack([local, rise / contrast.typical_height, (plane - ground) / (1 - ground)])
    return 2 * values / (1 + abs(values))


def naive_logits(layers, values):
    def convolve(name, values, stride=1):
        weights, biases = layers[name]
        side, (height, width, _) = len(weights), values.shape
        padded = np.pad(values, [((side - stride) // 2, side)] * 2 + [(0, 0)])
        windows = sliding_window_view(padded, (side, side), (0, 1))[:height:stride, :width:stride]
        return np.tensordot(windows, weights, ((3, 4, 2), (0, 1, 2))) + biases

    def from_level(level, fine):
        if f"down{level}" not in layers:
            return fine
        coarse = convolve(f"encode{level}", convolve(f"down{level}", fine, 2).clip(0)).clip(0)
        doubled = convolve(f"up{level}", from_level(level + 1, coarse)).repeat(2, 0).repeat(2, 1)
        return convolve(f"decode{level}", fine + doubled[: len(fine), : fine.shape[1]]).clip(0)

    places = convolve("head", from_level(0, convolve("stem", values, 2).clip(0)))
    pixels = places.reshape(*places.shape[:2], network.MAPS, 2, 2).transpose(2, 0, 3, 1, 4)
    return pixels.reshape(network.MAPS, 2 * len(places), -1)[:, : len(values), : values.shape[1]]


@pytest.mark.parametrize("path", WEIGHTS[:2], ids=lambda path: path.stem)
@pytest.mark.parametrize("shape", [(1, 1), (2, 37), (64, 96), (75, 13), (131, 301)])
def test_maps_are_the_naive_networks(path, shape):
    layers, contrast = network.load_network(path), blobs(shape)
    expected = naive_logits(layers, naive_channels(contrast)) * network.LOGIT
    assert abs(network.predict(layers, contrast) - expected.clip(-127, 127)).max() < 0.52


@pytest.mark.parametrize("shape", [(1, 1), (5, 38), (131, 203)])
def test_the_refiners_alpha_is_the_naive_networks(shape):
    layers = network.load_network(Path(refiner.__file__).with_name("refiner.npz"))
    channels = np.random.default_rng(0).normal(0, 0.5, (*shape, mixtures.CHANNELS)).astype("f4")
    offset, *weights = naive_logits(layers, channels)
    signed = channels[..., 0] + offset + (np.dstack(weights) * channels[..., :3]).sum(-1)
    expected = (0.5 + signed / (2 - 4 * refiner.FRINGE)).clip(0, 1) * 255
    assert abs(refiner._predict(channels) - expected).max() < 0.52


def test_tiles_join_without_a_seam(monkeypatch):
    layers, contrast = network.load_network(WEIGHTS[0]), blobs((421, 475))
    whole = network.predict(layers, contrast)
    monkeypatch.setattr(network, "TILE_SIDE", 160)
    assert np.array_equal(network.predict(layers, contrast), whole)


def test_the_networks_are_shipped_and_small():
    assert [path.stem for path in WEIGHTS] == ["cells", "documents", "tissue"]
    assert max(path.stat().st_size for path in WEIGHTS) < 250_000
