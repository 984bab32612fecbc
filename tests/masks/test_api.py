import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import ndimage
from skimage import data, draw

import imgkmeans as ik

SCENES = ["object", "document", "cells"]


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


def disc(center, radius, shape=(200, 300)):
    mask = np.zeros(shape, bool)
    mask[draw.disk(center, radius, shape=shape)] = True
    return mask


def painted(ground, *layers):
    image = np.empty((*layers[0][0].shape, 3), np.uint8)
    image[:] = ground
    for mask, color in layers:
        image[mask] = color
    return image


@pytest.fixture(scope="module")
def gravel():
    return (data.gravel()[:200, :300, None] * [0.6, 0.7, 0.5]).astype(np.uint8)


class TestObjects:
    @pytest.mark.parametrize(
        ("shape", "paint", "backdrop", "least"),
        [
            ("mug", "red", "white", 0.99),
            ("mug", "black", "blue", 0.98),
            ("mug", "white", "spotlit", 0.98),
            ("mug", "print", "blue", 0.97),
            ("bottle", "grey", "dark", 0.98),
            ("bottle", "white", "white", 0.97),
            ("several", "red", "spotlit", 0.98),
            ("glasses", "black", "paper", 0.85),
        ],
    )
    def test_products_come_away_without_shadows_or_holes(
        self, scenes, shape, paint, backdrop, least
    ):
        photo, alpha = scenes.product_photo(shape, paint, backdrop, height=360)
        assert iou(ik.foreground(photo).mask, alpha > 0.5) > least

    def test_edge_is_placed_at_full_resolution(self):
        ring = disc((700, 900), 500, (1401, 1803)) & ~disc((700, 1000), 200, (1401, 1803))
        ring[699:702, 100:500] = True
        found = ik.foreground(painted(245, (ring, (30, 60, 160))))
        assert (found.mask != ring).sum() < 30
        assert found.doubt is None

    def test_printed_label_of_the_backdrops_colour_is_no_hole(self):
        tin = disc((100, 150), 85)
        letters = [(disc((100, x), 4), 0) for x in range(115, 190, 14)]
        photo = painted(255, (tin, (20, 90, 40)), (disc((100, 150), 50), 255), *letters)
        assert iou(ik.foreground(photo).mask, tin) > 0.995

    def test_subject_on_a_textured_ground(self, gravel):
        ball = disc((110, 130), 50)
        found = ik.foreground(painted(gravel, (ball, (200, 60, 40))))
        assert iou(found.mask, ball) > 0.98
        assert found.doubt is None

    def test_land_under_a_plain_sky_is_no_subject(self, gravel):
        sky, ball = np.indices((200, 300))[0] < 165, disc((100, 150), 40)
        photo = painted(gravel, (sky, (150, 190, 240)), (ball, (200, 60, 40)))
        assert iou(ik.foreground(photo).mask, ball) > 0.95

    def test_table_under_a_wall_is_no_subject(self):
        table, ball = np.indices((200, 300))[0] > 130, disc((100, 150), 55)
        photo = painted(235, (table, 170), (ball, (180, 40, 50)))
        assert iou(ik.foreground(photo).mask, ball) > 0.98

    @pytest.mark.parametrize("center", [(0, 0), (100, 300), (200, 150)])
    def test_subject_may_cover_much_of_the_border(self, center):
        part = disc(center, 98)
        assert iou(ik.foreground(painted(238, (part, (180, 40, 50)))).mask, part) > 0.99

    @pytest.mark.parametrize("plain", [True, False])
    def test_box_picks_one_of_two(self, gravel, plain):
        left, right = disc((100, 70), 40), disc((100, 210), 55)
        photo = painted(240 if plain else gravel, (left, (40, 60, 200)), (right, (200, 60, 40)))
        assert iou(ik.foreground(photo, box=(-5, 50.4, 120, 150)).mask, left) > 0.98

    @pytest.mark.parametrize("plain", [True, False])
    def test_four_hinted_pixels_choose_between_objects(self, gravel, plain):
        corner, middle = disc((40, 45), 25), disc((100, 170), 55)
        photo = painted(240 if plain else gravel, (corner, (40, 60, 200)), (middle, (200, 60, 40)))
        hints = np.zeros((200, 300), int)
        hints[40:42, 45:47], hints[100:102, 170:172] = 1, 2
        assert iou(ik.foreground(photo, hints=hints).mask, corner) > 0.95

    @pytest.mark.parametrize(("keep", "drop"), [((0, 160, 60), (230, 30, 40)), (255, 0)])
    def test_painted_strokes_are_hints(self, keep, drop):
        left, right = disc((100, 70), 40), disc((100, 210), 55)
        photo = painted(240, (left, (40, 60, 200)), (right, (200, 60, 40)))
        kept, dropped = disc((100, 70), 6), disc((100, 210), 6)
        layer = np.dstack(
            [painted(0, (kept, keep), (dropped, drop)), np.uint8(255) * (kept | dropped)]
        )
        found = ik.foreground(photo, hints=Image.fromarray(layer))
        assert np.array_equal(found.mask, ik.foreground(photo, hints=kept + 2 * dropped).mask)

    @staticmethod
    def indexed_hints(palette):
        numbers = np.uint8(disc((100, 70), 6) + 2 * disc((100, 210), 6))
        picture = Image.fromarray(numbers).convert("P")
        picture.putpalette(np.uint8(palette).ravel().tolist())
        return numbers, picture

    @pytest.mark.parametrize(
        "palette",
        [
            [(255, 255, 255), (0, 255, 0), (255, 0, 0)],
            [(128, 128, 128), (255, 255, 255), (0, 0, 0)],
            [(68, 1, 84), (33, 145, 140), (253, 231, 37)],
            [(0, 0, 0), (128, 0, 0), (0, 128, 0)],
        ],
    )
    def test_an_indexed_picture_gives_its_indices_in_any_palette(self, palette):
        photo = painted(240, (disc((100, 70), 40) | disc((100, 210), 55), 40))
        numbers, picture = self.indexed_hints(palette)
        expected = ik.foreground(photo, hints=numbers).mask
        assert np.array_equal(ik.foreground(photo, hints=picture).mask, expected)

    def test_strokes_whose_indices_contradict_their_colors_are_refused(self):
        _, picture = self.indexed_hints([(0, 0, 0), (255, 0, 0), (0, 255, 0)])
        with pytest.raises(ik.InputError, match="disagree"):
            ik.foreground(np.zeros((200, 300)), hints=picture)

    def test_one_plane_of_hints_serves_every_frame(self):
        ball, stroke = disc((100, 150), 50), disc((20, 20), 3)
        frames = np.stack([painted(240, (ball, 40))] * 2)
        assert ik.foreground(frames, hints=stroke * 255).mask[:, stroke].all()

    def test_hint_on_the_backdrop_stays_where_it_is(self):
        ball, hints = disc((100, 150), 50), np.zeros((200, 300), np.uint8)
        hints[20:22, 20:22] = 1
        assert iou(ik.foreground(painted(240, (ball, 40)), hints=hints).mask, ball) > 0.99

    def test_dust_and_a_line_along_the_frame_do_not_widen_the_bounds(self):
        large, small = disc((100, 120), 60), disc((130, 220), 9)
        photo = painted(240, (large | small | disc((15, 280), 3), (30, 60, 160)))
        photo[-1] = 90
        assert ik.foreground(photo).bounds() == (61, 41, 229, 160)
        hints = disc((15, 280), 1).view(np.uint8)
        assert ik.foreground(photo, hints=hints).mask[disc((15, 280), 3)].all()

    def test_small_letters_beside_an_emblem_are_no_dust(self):
        logo = disc((80, 150), 70) | np.any([disc((180, x), 3) for x in range(110, 190, 8)], 0)
        assert ik.foreground(painted(240, (logo, 30))).mask[logo].all()

    @pytest.mark.parametrize("side", [8, 32, 100])
    @pytest.mark.parametrize("key", [(255, 0, 255), (0, 128, 128), (255, 255, 255)])
    def test_sprite_on_a_key_colour_is_cut_exactly(self, side, key):
        sprite = disc((side / 2, side / 2), side * 0.4, (side, side))
        sprite[:, side // 2] = True
        colors = np.random.default_rng(0).choice([[90, 20, 20], [220, 190, 60]], sprite.sum())
        image = painted(key, (sprite, colors))
        image[side // 2, side // 2] = key
        sprite[side // 2, side // 2] = key == (255, 255, 255)  # a glint, where others have a hole
        found = ik.foreground(image)
        assert (found.alpha == sprite).all()
        assert (found.cutout()[sprite, :3] == image[sprite]).all()

    def test_pale_subject_is_doubtful(self):
        assert ik.foreground(painted(240, (disc((100, 150), 50), 232))).doubt == "little contrast"

    def test_nearly_full_mask_is_doubtful(self, photo):
        assert ik.foreground(photo, hints=np.ones(photo.shape[:2], int)).doubt == "nearly full"

    def test_a_cutout_is_its_own_foreground(self, photo):
        rgba = np.dstack([photo, disc((100, 150), 70) * np.uint8(200)])
        found = ik.foreground(rgba)
        assert (found.mask == (rgba[..., 3] > 0)).all()
        assert (found.cutout()[found.mask] == rgba[found.mask]).all()

    @pytest.mark.parametrize("bars", [((150, 150), (0, 0)), ((0, 0), (400, 300))])
    def test_a_photo_between_clear_bars_is_no_cutout(self, photo, bars):
        opaque = np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)])
        found = ik.foreground(np.pad(opaque, (*bars, (0, 0))))
        assert np.array_equal(found.alpha, np.pad(ik.foreground(photo).alpha, bars))

    def test_a_rectangle_on_a_clear_ground_is_a_cutout(self, photo):
        opaque = np.dstack([photo, np.full(photo.shape[:2], 255, np.uint8)])
        assert ik.foreground(np.pad(opaque, ((9, 9), (9, 9), (0, 0)))).mask[9:-9, 9:-9].all()

    def test_a_subject_stays_opaque_up_to_hidden_pixels(self):
        ball, shown = disc((100, 150), 60), ~disc((100, 210), 30)
        rgba = np.dstack([painted(240, (ball, (30, 60, 160))), shown * np.uint8(255)])
        assert abs(ik.foreground(rgba).alpha - (ball & shown)).sum() < 15


class TestCells:
    def test_one_bright_cell_does_not_hide_the_rest(self, scenes):
        image, truth, count = scenes.micrograph(noise=0.01)
        image[:36, :36][truth[:36, :36]] *= 5
        assert ik.foreground(image, scene="cells").objects.count == count

    @pytest.mark.parametrize("margins", [60, ((0, 9), (30, 0))])
    def test_padding_changes_nothing(self, scenes, margins):
        image = scenes.micrograph()[0] + 9000
        padded = ik.foreground(np.pad(image, margins), scene="cells").mask
        assert iou(padded, np.pad(ik.foreground(image, scene="cells").mask, margins)) > 0.99

    def test_a_blank_plane_casts_no_doubt_on_a_volume(self):
        cell = disc((100, 100), 15)
        volume = np.random.default_rng(0).normal(np.array([0 * cell, cell, cell]) * 200 + 100, 3)
        found = ik.foreground(volume, scene="cells", channel_axis=None)
        assert (found.objects.count, found.doubt) == (1, None)

    def test_very_large_cells_are_whole(self, scenes):
        image, truth, count = scenes.micrograph(radius=90, side=720)
        found = ik.foreground(image, scene="cells")
        assert iou(found.mask, truth) > 0.9
        assert found.objects.count == count

    def test_bands_choose_where_to_look_and_the_table_measures_all(self, scenes):
        nuclei, truth, _ = scenes.micrograph()
        stains = np.dstack([scenes.micrograph(radius=25)[0], nuclei])
        with pytest.raises(ik.Error, match="has 2 bands"):
            ik.foreground(stains, scene="cells")
        with pytest.raises(ik.Error, match="no band 2"):
            ik.foreground(stains, scene="cells", bands=2)
        found = ik.foreground(stains, scene="cells", bands=1)
        assert iou(found.mask, truth) > 0.85
        assert {"intensity_mean-0", "intensity_mean-1"} <= found.table().keys()

    def test_small_and_cut_off_cells_are_left_out_one_by_one(self):
        cut_off, its_neighbour, small = disc((100, 8), 15), disc((100, 35), 15), disc((50, 200), 5)
        image = cut_off | its_neighbour | small
        assert ik.foreground(image, scene="cells", min_size=150).objects.count == 2
        found = ik.foreground(image, scene="cells", min_size=150, clear_border=True)
        assert iou(found.mask, its_neighbour) > 0.85
        assert np.array_equal(found.objects.labels, found.mask)
        hinted = ik.foreground(image, scene="cells", min_size=150, hints=disc((50, 200), 2) * 1)
        assert hinted.objects.count == 3

    def test_overlay_has_a_line_between_touching_cells(self):
        pair = disc((100, 100), 15) | disc((100, 126), 15)
        overlay = ik.foreground(pair, scene="cells").overlay("red")
        assert (overlay[100, 108:118] == (255, 0, 0)).all(-1).any()

    def test_cells_of_both_polarities_are_doubtful(self):
        image = painted(128, (disc((100, 80), 12), 40), (disc((100, 200), 12), 220))
        assert ik.foreground(image, scene="cells").doubt == "unclear polarity"

    @pytest.mark.parametrize("radius", [4, 9, 25])
    def test_cells_in_uneven_light_are_found_and_counted(self, scenes, radius):
        image, truth, count = scenes.micrograph(radius=radius)
        found = ik.foreground(image, scene="cells")
        assert iou(found.mask, truth) > 0.85
        assert len(found.table()["area"]) == count

    def test_stain_on_a_bright_ground(self, scenes):
        image, truth, _ = scenes.micrograph()
        stained = (1 - image[..., None] / 4095 * [0.7, 0.9, 0.4]).astype(np.float32)
        assert iou(ik.foreground(stained, scene="cells").mask, truth) > 0.85

    @pytest.mark.parametrize(
        "change",
        [lambda x: x * 16, lambda x: x * 1e-9, lambda x: x - 3000.0, lambda x: x + 30000],
        ids=["16-bit", "tiny", "negative", "offset"],
    )
    def test_range_and_hot_pixels_do_not_matter(self, scenes, change):
        image, truth, _ = scenes.micrograph()
        image = change(image)
        image[1, 1] = 65535
        assert iou(ik.foreground(image, scene="cells").mask, truth) > 0.9

    def test_touching_cells_are_counted_apart(self):
        pair = disc((100, 100), 15) | disc((100, 126), 15) | disc((40, 220), 15)
        assert ik.foreground(pair, scene="cells").objects.count == 3

    def test_polarity_picks_the_side(self):
        dark, light = disc((100, 80), 12), disc((100, 200), 12)
        image = painted(128, (dark, 40), (light, 220))
        for polarity, truth in ("dark", dark), ("light", light):
            assert iou(ik.foreground(image, scene="cells", polarity=polarity).mask, truth) > 0.85


@pytest.mark.parametrize(("radius", "pitch"), [(3, 10), (5, 14)])
def test_crowded_cells_are_not_taken_for_noise(radius, pitch):
    beads = np.hypot(*(np.indices((140, 140)) % pitch - pitch // 2)) <= radius
    grain = np.random.default_rng(0).normal(20, 2, beads.shape)
    image = (ndimage.gaussian_filter(150.0 * beads, 0.7) + grain).astype(np.uint8)
    assert ik.foreground(image, scene="cells").objects.count == (140 // pitch) ** 2


@pytest.mark.parametrize("scene", ["document", "cells"])
def test_sensitivity_finds_more_of_the_fading_marks(scenes, scene):
    marks = scenes.page()[1] if scene == "document" else scenes.micrograph()[1]
    depths = np.geomspace(150, 1, len(marks))[:, None] * ndimage.gaussian_filter(marks * 1.0, 0.7)
    image = np.random.default_rng(0).normal(200 - depths, 3)
    found = [ik.foreground(image, scene=scene, sensitivity=s).mask for s in (0, 0.5, 1)]
    least, usual, most = (mask[marks].mean() for mask in found)
    assert least + 0.03 < usual < most - 0.03
    assert found[2][~ndimage.binary_dilation(marks, iterations=3)].mean() < 0.02


def as_jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg", quality=60)
    return Image.open(file)


@pytest.mark.parametrize("scene", SCENES)
class TestEveryScene:
    @pytest.mark.parametrize(
        ("level", "slope", "noise", "store"),
        [
            (0, 0, 0, np.array),
            (255, 0, 0, np.array),
            (100, 0.25, 0, np.array),
            (20, 1 / 15, 0, np.array),
            (200, 0, 0.3, np.array),
            (200, 0.05, 3, as_jpeg),
            (128, 0, 25, np.array),
        ],
    )
    def test_blank_image_gives_an_empty_mask(self, scene, level, slope, noise, store):
        grain = np.random.default_rng(0).normal(0, noise, (200, 300, 3))
        blank = (level + slope * np.arange(300)[:, None] + grain).round().clip(0, 255)
        found = ik.foreground(store(blank.astype(np.uint8)), scene=scene)
        assert not found.mask.any()
        assert found.doubt == "empty"

    def test_hidden_pixels_are_background_whatever_their_colour(self, scene):
        ball, masks = disc((100, 180), 6), []
        for hidden in (0, 0, 0, 0), (255, 0, 0, 0):
            rgba = np.dstack([painted(230, (ball, 30)), np.full(ball.shape, 255, np.uint8)])
            rgba[:, :80] = hidden
            masks.append(ik.foreground(rgba, scene=scene).mask)
        assert (masks[0] == masks[1]).all()
        assert iou(masks[0], ball) > 0.8

    def test_missing_pixels_are_background(self, scene):
        image = np.where(disc((100, 180), 6), 0.1, 0.9)
        image[:50] = np.nan
        assert iou(ik.foreground(image, scene=scene).mask, image < 0.5) > 0.8

    def test_frames_are_taken_one_by_one(self, scene):
        stack = np.array([painted(230, (disc((100, x), 6), 30)) for x in (80, 200)])
        fractions = []
        found = ik.foreground(stack, scene=scene, progress=fractions.append)
        assert (found.mask[1] == ik.foreground(stack[1], scene=scene).mask).all()
        assert found.cutout(crop=0).shape[::3] == (2, 4)
        assert fractions == [0.5, 1]

    @given(st.data())
    def test_any_small_image_obeys_its_hints_and_box(self, scene, data):
        shape = data.draw(st.tuples(st.integers(1, 40), st.integers(1, 40)))
        image = data.draw(arrays(np.uint8, (*shape, 3)))
        hints = data.draw(arrays(np.uint8, shape, elements=st.integers(0, 2), fill=st.just(0)))
        left = data.draw(st.integers(0, shape[1] - 1))
        before = image.copy()
        found = ik.foreground(image, scene=scene, box=(left, 0, 99, 99), hints=hints)
        assert found.mask[hints == 1].all()
        assert not found.mask[hints == 2].any()
        assert not (found.mask & (hints != 1))[:, :left].any()
        assert ((found.alpha >= 0.5) == found.mask).all()
        assert (image == before).all()

    @given(st.data())
    def test_transparent_pixels_are_never_foreground(self, scene, data):
        shape = data.draw(
            st.tuples(st.integers(1, 40), st.integers(1, 40), st.sampled_from([2, 4]))
        )
        image = data.draw(arrays(np.uint16, shape, elements=st.sampled_from([0, 8995, 65535])))
        image[0, 0, -1] = 8995
        found = ik.foreground(np.asfortranarray(image), scene=scene)
        clear = image[..., -1] == 0
        assert not found.mask[clear].any()
        assert not found.cutout()[clear].any()
        assert found.table()["area"].sum() == found.mask.sum()

    def test_thread_count_changes_nothing(self, scene, photo, monkeypatch):
        large, alphas = photo.repeat(5, 0).repeat(4, 1), []
        for threads in "1", "3":
            monkeypatch.setenv("IMGKMEANS_THREADS", threads)
            alphas.append(ik.foreground(large, scene=scene).alpha)
        assert (alphas[0] == alphas[1]).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scene": "sky"}, "scene must be one of"),
        ({"features": "deep"}, "features must be one of"),
        ({"features": "semantic", "scene": "cells"}, "is for objects"),
        ({"polarity": "dark"}, "documents and cells"),
        ({"bands": 0}, "documents and cells"),
        ({"scene": "cells", "sensitivity": 2}, "sensitivity"),
        ({"scene": "cells", "diameter": 0}, "diameter must be"),
        ({"scene": "cells", "grow": -1}, "grow must be"),
        ({"scene": "document", "grow": 2}, "grow is for cells"),
        ({"min_size": -1}, "min_size"),
        ({"spacing": (1, 2, 3)}, "one per axis"),
        ({"box": (1, 2, 3)}, "four numbers"),
        ({"box": "1234"}, "four numbers"),
        ({"box": ((1, 2), 3, 4, 5)}, "four numbers"),
        ({"box": (50, 10, 20, 90)}, "holds no pixel"),
        ({"box": (400, 0, 500, 90)}, "300 by 200"),
        ({"hints": np.zeros((5, 5), int)}, "has shape"),
        ({"hints": np.full((200, 300), 3)}, "value 3"),
        ({"hints": np.full((200, 300, 3), (0, 0, 255), np.uint8)}, "colour .0, 0, 255"),
        (
            {
                "hints": Image.fromarray(
                    np.uint8([[0], [128], [255], [0]]).repeat(50, 0).repeat(300, 1)
                )
            },
            "value 128",
        ),
    ],
)
def test_bad_options_are_explained(photo, options, message):
    with pytest.raises(ik.Error, match=message):
        ik.foreground(photo, **options)


@pytest.mark.parametrize("scene", ["document", "cells"])
@pytest.mark.parametrize("noise", [0, 1, 4])
def test_blank_paper_under_uneven_light_is_empty(scene, noise):
    y, x = np.indices((600, 800)) / 800
    grain = np.random.default_rng(0).normal(0, noise, x.shape)
    for light in 60 + 90 * (x + y), 30 + 150 * np.exp(-8 * ((x - 0.4) ** 2 + (y - 0.45) ** 2)):
        page = (light + grain).round().clip(0, 255).astype(np.uint8)
        assert not ik.foreground(page, scene=scene).mask.any()


def test_an_object_on_a_large_offset_is_found():
    y, x = np.indices((200, 300))
    disc = np.hypot(y - 100, x - 120) < 50
    mask = ik.foreground((30_000 + 200 * disc).astype(np.uint16)).mask
    assert (mask != disc).mean() < 0.002
