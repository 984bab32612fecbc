"""The transforms inside torchvision's and albumentations' own pipelines."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import imgkmeans as ik


@pytest.mark.parametrize("as_dict", [False, True])
def test_torchvision_keeps_boxes_and_masks_with_the_image(photo, as_dict):
    v2 = pytest.importorskip("torchvision.transforms.v2")
    import torch
    from torchvision import tv_tensors

    photo, (height, width) = photo.copy(), photo.shape[:2]  # torch wants an array it may write
    target = {
        "boxes": tv_tensors.BoundingBoxes(
            [[10, 20, 30, 40]], format="XYXY", canvas_size=(height, width)
        ),
        "masks": tv_tensors.Mask(torch.from_numpy(photo[..., 0] > 128)),
    }
    steps = [v2.ToImage(), ik.transforms.Quantize(8), v2.RandomHorizontalFlip(1)]
    if as_dict:
        moved = v2.Compose(steps)({"image": photo} | target)
        image = moved["image"]
    else:
        image, moved = v2.Compose(steps)(photo, target)

    assert isinstance(image, tv_tensors.Image)
    assert_array_equal(image.permute(1, 2, 0), ik.quantize(photo, 8).to_array()[:, ::-1])
    assert moved["boxes"].tolist() == [[width - 30, 20, width - 10, 40]]
    assert_array_equal(moved["masks"], photo[:, ::-1, 0] > 128)


@pytest.mark.filterwarnings("ignore")  # albumentations warns of its own dependencies
def test_albumentations_keeps_boxes_and_masks_with_the_image(photo, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it asks the network
    albumentations = pytest.importorskip("albumentations")
    pipeline = albumentations.Compose(
        [
            albumentations.Lambda(image=ik.transforms.Quantize(8)),
            albumentations.HorizontalFlip(p=1),
        ],
        bbox_params=albumentations.BboxParams("pascal_voc", label_fields=["labels"]),
    )
    mask, width = (photo[..., 0] > 128).astype(np.uint8), photo.shape[1]
    moved = pipeline(image=photo, mask=mask, bboxes=[[10, 20, 30, 40]], labels=[1])

    assert_array_equal(moved["image"], ik.quantize(photo, 8).to_array()[:, ::-1])
    assert_array_equal(moved["mask"], mask[:, ::-1])
    assert np.round(moved["bboxes"]).tolist() == [[width - 30, 20, width - 10, 40]]
