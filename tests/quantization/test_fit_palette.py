import dask.array as da
import numpy as np
import pytest

import imgkmeans as ik


def filled(color, side=16):
    return np.full((side, side, len(color)), color, np.uint8)


def test_a_shared_palette_has_every_images_colours_and_transparency():
    sprite = filled((0, 0, 255, 255))
    sprite[:4], sprite[4:8, :, 3] = 0, 128
    images = [filled((255, 0, 0)), sprite]
    palette = ik.fit_palette(iter(images), 8)
    assert palette.hex == ["#00000000", "#0000ff80", "#0000ff", "#ff0000"]
    assert np.array_equal(ik.quantize(sprite, palette=palette).to_array(), sprite)


def test_each_image_weighs_the_same():
    dark, light = filled((0, 0, 0), 8), filled((200, 200, 200), 64)
    assert ik.fit_palette([dark, light], 1, space="rgb").hex == ["#646464"]


def test_it_serves_the_images_better_than_the_palette_of_one(photo):
    other = 255 - photo
    shared, own = ik.fit_palette([photo, other], 16), ik.fit_palette(photo, 16)
    errors = [ik.quantize(other, palette=each).error().ciede2000 for each in (shared, own)]
    assert len(shared) == 16
    assert errors[0] < errors[1]


def test_a_lazy_image_gives_the_same_palette(photo, monkeypatch):
    monkeypatch.setattr("imgkmeans.io.tiles.image.SIDE", 64)
    mask = photo[..., 0] > 60
    assert ik.fit_palette(da.from_array(photo), 8, mask=mask) == ik.fit_palette(photo, 8, mask=mask)


@pytest.mark.parametrize("arguments", [([],), (filled((1, 2, 3)), 0)])
def test_no_images_and_no_colours_are_refused(arguments):
    with pytest.raises(ik.Error):
        ik.fit_palette(*arguments)
