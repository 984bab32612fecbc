import json
import pickle

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import imgkmeans as ik

RED, GREEN = np.array([200, 30, 40]), np.array([20, 220, 60])


@pytest.fixture
def squares():
    """A large and a small square on grey."""
    image = np.full((120, 160, 3), 235, np.uint8)
    image[30:90, 20:70], image[10:30, 120:140] = RED, GREEN
    return image


@pytest.mark.parametrize("softness", [1, 3, 6])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_cutout_has_the_true_alpha_and_none_of_the_old_background(softness, dtype):
    y, x = np.ogrid[-100:100, -150:150]
    alpha = (0.5 + (60 - np.hypot(x, y)) / softness).clip(0, 1)
    scale = np.iinfo(dtype).max / 255
    photo = ((GREEN + alpha[..., None] * (RED - GREEN)) * scale).round().astype(dtype)
    found = ik.foreground(photo)
    cutout = found.cutout()
    assert cutout.dtype == dtype
    assert abs(found.alpha - alpha).max() < 0.15
    assert abs(cutout[found.alpha > 0, :3] / scale - RED).max() < 20
    assert not cutout[cutout[..., 3] == 0].any()
    assert abs(found.cutout("black") / scale - alpha[..., None] * RED).max() < 30


def test_hard_edges_stay_hard(squares):
    found = ik.foreground(squares)
    assert (found.alpha == found.mask).all()
    assert (found.cutout("#ebebeb") == squares).all()


def test_mask_file_is_white_on_black(squares, tmp_path):
    ik.foreground(squares).save(tmp_path / "mask.png")
    with Image.open(tmp_path / "mask.png") as mask:
        assert mask.mode == "L"
        assert (np.array(mask) == (squares[..., 0] != 235) * 255).all()
    with pytest.raises(FileExistsError):
        ik.foreground(squares).save(tmp_path / "mask.png", overwrite=False)


@pytest.mark.filterwarnings("ignore:__array__ implementation")
def test_coco_json_decodes_to_the_mask(squares, tmp_path):
    decode = pytest.importorskip("pycocotools.mask").decode
    found = ik.foreground(squares)
    found.save(tmp_path / "mask.json")
    (annotation,) = json.loads((tmp_path / "mask.json").read_text())["annotations"]
    assert (decode(annotation["segmentation"]) == found.mask).all()


def test_largest_inverted_and_table(squares):
    found = ik.foreground(squares)
    assert found.table()["area"].tolist() == [400, 3000]
    assert found.largest().table()["area"].tolist() == [3000]
    assert (found.inverted().mask == ~found.mask).all()
    assert (found.inverted().cutout()[0, 0] == [235, 235, 235, 255]).all()


def test_soft_edges_go_with_their_parts_and_turn_with_the_mask(squares):
    found = ik.foreground(ndimage.gaussian_filter(squares, (1.5, 1.5, 0)))
    largest = found.largest().alpha
    assert np.array_equal(largest[:, :95], found.alpha[:, :95])
    assert not largest[:, 95:].any()
    assert abs(found.inverted().alpha + found.alpha - 1).max() < 0.02


def test_crop_pads_as_far_as_the_image_goes(squares):
    found = ik.foreground(squares)
    assert found.bounds() == (20, 10, 140, 90)
    assert found.bounds(15) == (5, 0, 155, 105)
    assert (found.cutout(crop=15) == found.cutout()[:105, 5:155]).all()


def test_empty_result_has_every_output():
    found = ik.foreground(np.full((40, 50), 200, np.uint8), scene="cells").largest()
    assert found.bounds() is None
    assert found.cutout(crop=0).shape == (40, 50, 4)
    assert len(found.table()["area"]) == 0


def test_result_outlives_the_array_pickles_and_shows_itself(squares):
    found = ik.foreground(squares)
    squares[:] = 0
    copy = pickle.loads(pickle.dumps(found))
    assert (copy.cutout()[50, 50] == [*RED, 255]).all()
    assert (copy.overlay()[50, 19] == [255, 255, 0]).all()
    assert copy._repr_png_().startswith(b"\x89PNG")


def test_bad_outputs_are_explained(squares, tmp_path):
    found = ik.foreground(squares)
    with pytest.raises(ik.Error, match="opaque"):
        found.cutout("#ffffff80")
    with pytest.raises(ik.Error, match="Cannot save a mask"):
        found.save(tmp_path / "mask.jpg")
    with pytest.raises(ik.Error, match="leave out crop"):
        found.save(tmp_path / "mask.json", crop=0)
    assert not list(tmp_path.iterdir())
