import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from imgkmeans.io.labels.encoding import Legend
from imgkmeans.io.metadata import NO_METADATA
from imgkmeans.io.vectors.coco import encode, shapes


@given(st.integers(1, 6), st.integers(1, 6), st.sampled_from([1, 7, 60]), st.integers(0, 99))
def test_coco_agrees_with_pycocotools(height, width, zoom, seed):
    labels = np.random.default_rng(seed).integers(0, 4, (2, height, width))
    labels = labels.repeat(zoom, axis=1).repeat(zoom, axis=2)
    coco = COCO()
    coco.dataset = json.loads(encode(labels, NO_METADATA, Legend(3)))
    coco.createIndex()
    assert sum(annotation["area"] for annotation in coco.anns.values()) == (labels > 0).sum()
    for annotation in coco.anns.values():
        mask = labels[annotation["image_id"] - 1] == annotation["category_id"]
        expected = coco_mask.encode(np.asfortranarray(mask))
        assert annotation["segmentation"]["counts"].encode() == expected["counts"]
        assert annotation["segmentation"]["size"] == expected["size"]
        assert annotation["bbox"] == coco_mask.toBbox(expected).tolist()


@given(st.integers(2, 14), st.sampled_from([1, 2, 5]), st.sampled_from([1, 4]), st.integers(0, 99))
def test_no_polygon_fills_to_nothing(side, zoom, tolerance, seed):
    labels = np.random.default_rng(seed).integers(0, 3, (side, side), np.int32)
    labels = labels.repeat(zoom, axis=0).repeat(zoom, axis=1)
    for _, shape in shapes(labels, tolerance):
        assert coco_mask.area(coco_mask.frPyObjects(shape["segmentation"], *labels.shape)).all()
