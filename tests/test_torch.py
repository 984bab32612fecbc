"""The transforms, `batch.map` and the networks that `training/` fits, with real PyTorch."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import imgkmeans as ik
from imgkmeans.features.dinov2 import Activations
from imgkmeans.masks import network
from imgkmeans.masks.marks.contrast import CHANNELS, Contrast
from imgkmeans.masks.objects import refiner, subjects
from imgkmeans.transforms import Foreground, Quantize, Regions, Segment, Superpixels

torch = pytest.importorskip("torch")

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")


@pytest.fixture(scope="module")
def images(photo):
    """Four different pictures, channels last."""
    return np.stack([photo[40:104, left : left + 80] for left in range(0, 200, 50)])


@pytest.fixture
def batch(images):
    return torch.tensor(images).permute(0, 3, 1, 2)


def test_colors_keep_the_layout_and_each_image_of_a_batch_is_taken_alone(images, batch):
    expected = np.stack([ik.quantize(image, 4).to_array() for image in images])
    assert_array_equal(Quantize(4)(batch).permute(0, 2, 3, 1).numpy(), expected, strict=True)
    assert_array_equal(Quantize(4)(batch[1]).permute(1, 2, 0), expected[1])
    clips = batch.reshape(2, 2, *batch.shape[1:])
    assert torch.equal(Quantize(4)(clips).flatten(0, 1), Quantize(4)(batch))


@pytest.mark.parametrize(
    ("transform", "task", "dtype"),
    [
        (Segment(3), lambda image: ik.segment(image, 3).labels, "int64"),
        (Superpixels(20), lambda image: ik.superpixels(image, 20).labels, "int64"),
        (Regions(3), lambda image: ik.regions(image, 3).labels, "int64"),
        (Foreground(), lambda image: ik.foreground(image).mask, "bool"),
    ],
)
def test_maps_have_no_channel_axis(images, batch, transform, task, dtype):
    expected = np.stack([task(image) for image in images[:2]]).astype(dtype)
    assert_array_equal(transform(batch[:2]).numpy(), expected, strict=True)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_floats_keep_their_type_and_pass_no_gradient(batch, dtype):
    image = (batch[0] / 255).to(getattr(torch, dtype)).requires_grad_()
    result = Quantize(16)(image)
    assert (result.shape, result.dtype, result.requires_grad) == (image.shape, image.dtype, False)
    assert len(result.flatten(1).float().unique(dim=1).T) <= 16
    assert_allclose(result.float().mean((1, 2)), image.detach().float().mean((1, 2)), atol=0.02)


@pytest.mark.parametrize("shape", [(64, 80), (1, 64, 80)])
def test_grey_keeps_its_shape(batch, shape):
    gray = batch[0, 1].reshape(shape)
    assert Quantize(4)(gray).shape == Segment(3, output="colors")(gray).shape == shape
    assert Segment(3)(gray).shape == (64, 80)


def test_a_subclass_comes_back_as_such(batch):
    class Picture(torch.Tensor):
        pass

    assert type(Quantize(4)(batch[0].as_subclass(Picture))) is Picture
    assert type(Segment(3)(batch[0].as_subclass(Picture))) is torch.Tensor


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")  # the parent has threads
@pytest.mark.filterwarnings("ignore:This DataLoader will create")  # on a machine of one core
@pytest.mark.parametrize("start", [pytest.param("fork", marks=linux_only), "spawn"])
def test_a_data_loader_gives_what_its_parent_does(batch, start):
    transform = Quantize(8, dither=True)
    expected = transform(batch)  # so that the package's threads exist before the fork
    loader = torch.utils.data.DataLoader(
        batch,
        batch_size=None,
        collate_fn=transform,  # a spawned worker could not import a data set defined here
        num_workers=2,
        multiprocessing_context=start,
        timeout=300,
    )
    assert torch.equal(torch.stack(list(loader)), expected)


def test_batch_map_copies_a_tensor_that_is_reused(batch):
    def video():
        buffer = torch.empty_like(batch[0])
        for frame in batch:
            yield buffer.copy_(frame)

    assert torch.equal(torch.stack(list(ik.batch.map(lambda frame: frame, video()))), batch)
    assert torch.equal(torch.stack(list(ik.batch.map(Quantize(4), video()))), Quantize(4)(batch))


def test_tensors_with_gradients_or_bfloat16_are_clustered():
    points = torch.tensor([[1.0], [2], [40], [42]], requires_grad=True)
    for given in points, points.bfloat16():
        assert sorted(ik.kmeans(given, 2).centers.ravel()) == [1.5, 41]
    with pytest.raises(ik.Error, match="meta"):
        ik.kmeans(points.to("meta"), 2)


@pytest.fixture
def training(monkeypatch):
    """Imports a script. Only a missing library skips the test; a broken script fails it."""
    for library in "cv2", "sklearn":
        pytest.importorskip(library)
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "training")
    torch.manual_seed(0)
    return importlib.import_module


def shapes_in(path):
    with np.load(path) as arrays:
        return {name: values.shape for name, values in arrays.items()}


@pytest.mark.parametrize("scene", ["documents", "cells", "tissue"])
def test_the_marks_network_that_is_trained_is_the_one_that_runs(training, tmp_path, scene):
    script = training("train")
    contrast = Contrast.of(np.random.default_rng(0).random((64, 96), np.float32), 1 / 255)
    channels = np.empty((64, 96, CHANNELS), np.float32)
    contrast.write_channels(0, channels)
    inputs, twin = (
        torch.from_numpy(channels).permute(2, 0, 1)[None],
        script.UNet(script.PLANS[scene].widths),
    )
    with torch.no_grad():
        for layer in twin.layers.values():  # so that saving has a normalisation to fold in
            for values in *layer.norm.parameters(), layer.norm.running_mean, layer.norm.running_var:
                values += 0.5 * torch.rand_like(values)
        logits = torch.pixel_shuffle(twin.eval()(inputs), 2)[0].numpy()
    twin.save(path := tmp_path / "weights.npz")
    assert shapes_in(path) == shapes_in(Path(network.__file__).parent / f"marks/{scene}.npz")
    found = network.predict(network.load_network(path), contrast)
    assert_allclose(found, (logits * network.LOGIT).clip(-127, 127), atol=1)


def test_the_head_that_is_trained_is_the_one_that_runs(training):
    pytest.importorskip("onnxruntime")
    head, rng = training("subjects").Head().eval(), np.random.default_rng(0)
    with np.load(subjects.WEIGHTS) as arrays:
        head.load_state_dict(
            {key: torch.tensor(arrays[key.replace(".", "_")]) for key in head.state_dict()}
        )
    layers = rng.standard_normal((len(subjects.LAYERS), 5, 7, 384), np.float32)
    inputs = subjects.head_inputs(Activations(layers, rng.random((6, 5, 7), np.float32)), None)
    expected = head(*map(torch.tensor, inputs)).detach()
    assert_allclose(subjects._networks()[1](*inputs)[0, 0], expected, atol=1e-3)


def test_the_refiner_that_is_trained_is_the_one_that_runs(training):
    script = training("refiner")
    twin = script.UNet(script.WIDTHS, script.CHANNELS)
    twin.load(Path(refiner.__file__).with_name("refiner.npz"))
    channels = np.random.default_rng(0).normal(0, 0.5, (48, 64, script.CHANNELS)).astype("f4")
    alpha = script.alpha_of(twin, torch.from_numpy(channels).permute(2, 0, 1)[None])[0]
    expected = (alpha.detach().numpy() - refiner.FRINGE) / (1 - 2 * refiner.FRINGE)
    assert_allclose(refiner._predict(channels) / 255, expected.clip(0, 1), atol=0.003)
