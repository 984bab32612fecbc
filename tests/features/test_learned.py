import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import imgkmeans as ik
from imgkmeans.errors import WeightsError
from imgkmeans.features import dinov2
from imgkmeans.features.learned import network_input, patch_grid

FEW = 24  # patches, which keeps the network quick


def cosines(one, other):
    return (one * other).sum(-1) / np.linalg.norm(one, axis=-1) / np.linalg.norm(other, axis=-1)


def run_python(code, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    ).stdout


def test_features_match_the_makers_implementation(semantic_extra, photo):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = transformers.AutoModel.from_pretrained(
        dinov2.REPOSITORY, revision=dinov2.REVISION, attn_implementation="eager"
    )
    for image, patches in (photo, 150), (photo[:12], 100):  # positions are shrunk, and stretched
        pixels = network_input(image, patches)
        with torch.no_grad():
            theirs = model(torch.tensor(pixels)[None], output_attentions=True)
        ours = ik.features.semantic(image, patches)
        assert_allclose(ours.reshape(-1, 384), theirs.last_hidden_state[0, 5:].numpy(), atol=2e-3)
        logits = dinov2.transformer()(pixels, (12,)).attention.reshape(6, -1)
        assert np.ptp(theirs.attentions[-1][0, :, 0, 5:].log().numpy() - logits, 1).max() < 2e-3


def test_a_thing_is_more_like_itself_in_other_colours_than_like_another(semantic_extra, examples):
    cat, cup = (
        np.asarray(ik.read_image(examples / name))[:300, :450]
        for name in ("chelsea.png", "coffee.png")
    )
    red, blue, other = (ik.features.semantic(x, 54) for x in (cat, cat[..., ::-1], cup))
    assert (red.shape, red.dtype) == ((6, 9, 384), np.float32)
    assert cosines(red, blue).mean() > 0.7 > 0.4 > cosines(red, other).mean()


def test_every_way_to_hold_an_image_gives_its_features(semantic_extra, photo):
    expected = ik.features.semantic(photo, FEW)
    opaque = np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)])
    for image in photo * np.uint16(257), photo / 255, opaque:
        assert_array_equal(ik.features.semantic(image, FEW), expected)
    gray = photo[..., 1]
    assert_array_equal(
        ik.features.semantic(gray, FEW), ik.features.semantic(np.dstack([gray] * 3), FEW)
    )
    assert_array_equal(ik.features.semantic(np.stack([photo[::-1], photo]), FEW)[1], expected)


def test_what_is_hidden_changes_nothing(semantic_extra, photo):
    image = np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)])
    image[:80, :, 3] = 0
    expected = ik.features.semantic(image, FEW)
    image[:80, :, :3] = 7
    assert_array_equal(ik.features.semantic(image, FEW), expected)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (1, 9000), (9000, 2), (40, 900)])
def test_any_shape_gives_about_as_many_patches_as_were_asked_for(semantic_extra, shape):
    features = ik.features.semantic(np.zeros(shape, np.uint8), FEW)
    assert features.shape == (*patch_grid(shape, FEW), 384)
    assert 0.6 < features[..., 0].size / min(FEW, np.prod(shape)) < 1.5
    assert np.isfinite(features).all()


def test_threads_change_nothing(semantic_extra, photo, monkeypatch):
    monkeypatch.setenv("IMGKMEANS_THREADS", "1")
    expected = ik.features.semantic(photo, FEW)
    monkeypatch.setenv("IMGKMEANS_THREADS", "3")
    with ThreadPoolExecutor(3) as pool:
        for features in pool.map(ik.features.semantic, [photo] * 3, [FEW] * 3):
            assert_array_equal(features, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_while_the_network_runs_can_use_it(semantic_extra, photo):
    expected = ik.features.semantic(photo, FEW)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(ik.features.semantic, photo, 150)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert_array_equal(
                pool.apply_async(ik.features.semantic, (photo, FEW)).get(60), expected
            )


def test_a_named_folder_needs_neither_the_hub_nor_torch(semantic_extra):
    code = """
import sys, numpy, imgkmeans as ik
ik.features.semantic(numpy.zeros((2, 2)))
print({"huggingface_hub", "torch"} & set(sys.modules))"""
    assert run_python(code, IMGKMEANS_MODEL_DIR=dinov2.download().parent) == "set()\n"


def test_a_missing_or_damaged_file_is_named(semantic_extra, photo, tmp_path, monkeypatch):
    monkeypatch.setenv("IMGKMEANS_MODEL_DIR", str(tmp_path))
    with pytest.raises(ik.Error, match=r"holds no model\.safetensors; save https"):
        ik.features.semantic(photo)
    (tmp_path / "model.safetensors").write_bytes(b"half a download")
    with pytest.raises(ik.Error, match=r"model\.safetensors is damaged.*replace it"):
        ik.features.semantic(photo)


def test_a_hub_out_of_reach_is_answered_with_the_remedy(semantic_extra, tmp_path):
    code = """
import numpy, imgkmeans as ik
try:
    ik.features.semantic(numpy.zeros((2, 2)))
except ik.Error as error:
    print(error)"""
    said = run_python(code, HF_HUB_OFFLINE=1, HF_HUB_CACHE=tmp_path, IMGKMEANS_MODEL_DIR="")
    assert said.startswith("Cannot download")
    assert "IMGKMEANS_MODEL_DIR" in said


def test_a_missing_extra_is_named(photo, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    monkeypatch.setenv("IMGKMEANS_MODEL_DIR", str(tmp_path))  # so that no loaded network answers
    with pytest.raises(ik.Error, match=r"pip install .imgkmeans\[semantic\]"):
        ik.features.semantic(photo)


@pytest.mark.parametrize("patches", [0, 2.5, 10**6])
def test_a_senseless_count_of_patches_is_refused(photo, patches):
    with pytest.raises(ik.Error, match="patches must be"):
        ik.features.semantic(photo, patches)


def test_threads_that_wait_for_a_download_share_its_failure(monkeypatch):
    attempts, all_started = [], threading.Barrier(4)

    def load(folder):
        attempts.append(time.sleep(0.5))
        raise WeightsError("Cannot download")

    def ask(_):
        all_started.wait()
        with pytest.raises(ik.FileError, match="Cannot download"):
            dinov2.transformer()

    monkeypatch.setattr(dinov2, "_load", load)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ask, range(4)))
    assert len(attempts) == 1
    with pytest.raises(ik.SetupError):
        dinov2.transformer()
    assert len(attempts) == 2
