import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage
from skimage import data

import imgkmeans as ik

WHITE, BLACK = (255, 255, 255), (20, 20, 20)
NAVY, BLUE, ORANGE = (30, 40, 100), (25, 130, 250), (240, 140, 30)
HIGHLIGHTERS = (255, 110, 190), (255, 240, 60), (90, 220, 90), (80, 180, 255)


def iou(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


def painted(ground, *layers):
    image = np.full((*layers[0][0].shape, 3), ground, np.uint8)
    for mask, color in layers:
        image[mask] = color
    return image


def invoice(band, ground, ink, size=26):
    """A scan whose first line is on a coloured `band`, and the mask of all its text."""
    drawn = Image.new("L", (640, 400))
    for top in 50, *range(140, 380, 45):
        line = "Total due: 12,345.67; paid 1,204.50"
        ImageDraw.Draw(drawn).text((50, top), line, 255, ImageFont.load_default(size))
    cover = np.asarray(drawn)[..., None] / 255
    paper, inks = np.full((2, 400, 640, 3), [[[WHITE]], [[BLACK]]], float)
    paper[band], inks[band] = ground, ink
    page = ndimage.gaussian_filter(0.94 * (paper + cover * (inks - paper)), (0.7, 0.7, 0))
    page += np.random.default_rng(0).normal(0, 3, cover.shape)
    return page.clip(0, 255).astype(np.uint8), cover[..., 0] > 0.5


class TestDocuments:
    @pytest.mark.parametrize(("scale", "least"), [(0.5, 0.75), (1, 0.9), (4, 0.92)])
    def test_stained_page_at_any_resolution(self, scenes, scale, least):
        page, ink = scenes.page(scale=scale)
        found = ik.foreground(page, scene="document")
        assert iou(found.mask, ink) > least
        assert found.doubt is None

    def test_light_on_dark(self, scenes):
        page, ink = scenes.page()
        assert iou(ik.foreground(255 - page, scene="document").mask, ink) > 0.9

    def test_headlines_are_solid(self, scenes):
        page, ink = scenes.page(scale=2, headline=True)
        assert iou(ik.foreground(page, scene="document").mask, ink) > 0.9

    def test_desk_around_the_page_is_no_ink(self, scenes):
        page, ink = scenes.page(scale=2)
        found = ik.foreground(np.pad(page, 60, constant_values=8), scene="document")
        assert iou(found.mask, np.pad(ink, 60)) > 0.9

    def test_grey_text_on_clean_paper_is_kept(self, scenes):
        ink = scenes.page(scale=2)[1]
        page = np.where(ink, (np.indices(ink.shape)[0] > 400) * 150, 255).astype(np.uint8)
        assert iou(ik.foreground(page, scene="document").mask, ink) > 0.95

    @pytest.mark.parametrize("width", [2, 15, 150])
    @pytest.mark.parametrize("chalk", [False, True])
    def test_a_surround_does_not_reverse_the_polarity(self, scenes, width, chalk):
        page, ink = scenes.page(stains=False)
        framed = np.pad(page, width, constant_values=10)
        found = ik.foreground(255 - framed if chalk else framed, scene="document")
        assert iou(found.mask, np.pad(ink, width)) > 0.85

    def test_a_patterned_desk_is_no_box(self, scenes):
        page, ink = scenes.page(stains=False)
        photo = ndimage.zoom(data.gravel()[:380, :440], 2, order=1) // 3
        photo[200:-200, 200:-200] = page
        mask = ik.foreground(photo, scene="document").mask
        assert iou(mask[200:-200, 200:-200], ink) > 0.85
        assert mask[np.pad(np.zeros_like(ink), 200, constant_values=True)].mean() < 0.03

    def test_writing_in_a_deep_shadow_beside_a_desk_is_kept(self, scenes):
        page, ink = scenes.page(scale=2, stains=False)
        light = np.linspace(1, 0.3, page.shape[1])
        photo = np.pad((page * light).astype(np.uint8), ((40, 0), (0, 0)), constant_values=8)
        assert iou(ik.foreground(photo, scene="document").mask[40:, 600:], ink[:, 600:]) > 0.85

    def test_a_black_box_is_solid(self, scenes):
        page = scenes.page(scale=2, stains=False)[0]
        page[200:500, 300:650] = 30
        assert ik.foreground(page, scene="document").mask[202:498, 302:648].all()

    def test_a_headline_that_the_border_cuts_is_ink(self, scenes):
        page, ink = (part[110:, 70:] for part in scenes.page(scale=2, headline=True))
        assert iou(ik.foreground(page, scene="document").mask[:100], ink[:100]) > 0.9

    def test_very_wide_strokes_are_whole(self, scenes):
        page, ink = (ndimage.zoom(part[:110, :150] * 1.0, 12, order=1) for part in scenes.page())
        assert iou(ik.foreground(page, scene="document").mask, ink > 0.5) > 0.8

    def test_a_cutout_keeps_the_colours_of_neighbouring_inks(self):
        red, blue = np.zeros((2, 120, 160), bool)
        red[20:100, 20:140][:, np.arange(120) % 16 < 2] = True
        blue[:, 5:] = red[:, :-5]
        page = painted((240, 235, 170), (red, (190, 30, 30)), (blue, (20, 40, 160)))
        clean = painted(255, (red, (190, 30, 30)), (blue, (20, 40, 160)))
        cutout = np.asarray(ik.foreground(page, scene="document").cutout("white"))
        assert (cutout == clean).all(-1).mean() > 0.995


class TestForms:
    @pytest.mark.parametrize("ground", [BLACK, NAVY, BLUE, ORANGE])
    @pytest.mark.parametrize(
        "band", [np.s_[42:92, 30:600], np.s_[:110]], ids=["inset", "to the edge"]
    )
    def test_white_text_is_cut_out_of_its_band(self, band, ground):
        page, text = invoice(band, ground, WHITE)
        mask, line = ik.foreground(page, scene="document").mask, np.s_[54:80, 46:460]
        assert iou(~mask[line], text[line]) > 0.75
        assert iou(mask[120:], text[120:]) > 0.75

    def test_a_header_stays_legible_on_white(self):
        page, text = invoice(np.s_[42:92, 30:600], BLUE, WHITE)
        red = np.asarray(ik.foreground(page, scene="document").cutout("white"))[46:88, 34:596, 0]
        assert iou(red > 128, text[46:88, 34:596]) > 0.75

    @pytest.mark.parametrize("color", HIGHLIGHTERS)
    @pytest.mark.parametrize("size", [20, 28])
    def test_highlighter_is_no_ink_and_hides_no_comma_or_point(self, color, size):
        page, text = invoice(np.s_[48 : 56 + size, 140:560], color, BLACK, size)
        mask, text = ik.foreground(page, scene="document").mask[:110], text[:110]
        marks, count = ndimage.label(ndimage.binary_dilation(text))
        assert ndimage.maximum(mask, marks, range(1, count + 1)).all()
        assert np.count_nonzero(mask & ~ndimage.binary_dilation(text, iterations=2)) < 10

    def test_a_barcode_is_not_taken_for_the_edge_of_a_book(self, scenes):
        page = scenes.page(scale=2, stains=False)[0]
        bars = (np.random.default_rng(0).random(80) < 0.5).repeat(3)
        page[480:620, 600:880] = 235
        page[500:600, 620:860] = np.where(bars, 30, 235)
        assert (ik.foreground(page, scene="document").mask[500:600, 620:860] == bars).mean() > 0.95


class TestBooks:
    @pytest.mark.parametrize("turns", range(4))
    def test_little_of_the_edges_of_other_leaves_is_taken_for_ink(self, scenes, turns):
        page, ink = (np.rot90(part, turns) for part in scenes.page(stains=False))
        noise = np.random.default_rng(0).normal(size=(len(page), 70))
        streaks = ndimage.gaussian_filter(noise, (40, 0.8))
        leaves = (150 + 35 * streaks / streaks.std()).clip(0, 255).astype(np.uint8)
        book = np.rot90(np.hstack([page, leaves]), -turns)
        mask = np.rot90(ik.foreground(book, scene="document").mask, turns)
        assert mask[:, -70:].mean() < 0.1
        assert iou(mask[:, :-70], ink) > 0.85

    def test_strong_show_through_is_no_ink(self, scenes):
        page, ink = scenes.page(scale=2, stains=False)
        behind = ndimage.gaussian_filter(np.roll(ink[:, ::-1], 30, 0) * 1.0, 1.8)
        page = (page * (1 - 0.45 * behind)).astype(np.uint8)
        assert iou(ik.foreground(page, scene="document").mask, ink) > 0.9
