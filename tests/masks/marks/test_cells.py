import pickle

import numpy as np
import pytest
import tifffile
from scipy import ndimage
from skimage import color, data
from skimage.segmentation import expand_labels

import imgkmeans as ik

HEMATOXYLIN, EOSIN, DAB = (0.6, 0.74, 0.3), (0.15, 0.9, 0.4), (0.27, 0.57, 0.78)


def cells_of(image, **options):
    return ik.foreground(image, scene="cells", **options)


def distances(radius, count=4):
    """For a square grid of cells, each pixel's distance from the nearest middle, in radii."""
    along = (np.arange(round(3.4 * radius * count)) + 0.5) / radius % 3.4 - 1.7
    return np.hypot(along[:, None], along)


def texture(shape, size, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), size)
    return noise / noise.std()


def section(*stains):
    density = sum(ndimage.gaussian_filter(amount, 1)[..., None] * hue for hue, amount in stains)
    light = np.random.default_rng(0).normal(245 * np.exp(-density), 1.5)
    return light.clip(0, 255).astype(np.uint8)


def discs(ground, *colors):
    """Sixteen discs whose columns have the given colours in turn."""
    cover = ndimage.gaussian_filter(1.0 * (distances(14) < 0.65), 1)[..., None]
    paint = np.array(colors)[np.arange(len(cover)) * 4 // len(cover) % len(colors)]
    light = np.random.default_rng(0).normal(ground + cover * (paint - ground), 2)
    return light.clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(("width", "length"), [(6, 30), (10, 60), (18, 60), (18, 100), (18, 160)])
@pytest.mark.parametrize("contrast", [0.4, -0.4])
def test_long_cells_are_whole(width, length, contrast):
    y, x = np.ogrid[:280, -128:128]
    rods = np.hypot((y % 70 - 35) / width, x / length) < 0.5
    image = np.random.default_rng(0).normal(0.5 + ndimage.gaussian_filter(contrast * rods, 1), 0.02)
    found = cells_of(image)
    assert found.objects.count == 4
    assert (found.mask != rods).sum() < 0.25 * rods.sum()


def test_coins_are_whole():
    assert cells_of(data.coins()).objects.count == 24


@pytest.mark.parametrize(("axes", "count"), [("TYX", 48), ("ZYX", 16)])
def test_frames_of_time_are_counted_apart(tmp_path, axes, count):
    frame, path = discs((20, 20, 20), (200, 200, 200))[..., 0], tmp_path / "stack.tif"
    tifffile.imwrite(path, np.array([frame] * 3), imagej=True, metadata={"axes": axes})
    assert cells_of(path).objects.count == count
    assert cells_of(path, spacing=(1, 1, 1)).objects.count == 16
    grown = cells_of(path, grow=3).table()["area"]
    assert (len(grown), grown.sum()) == (count, 3 * cells_of(frame, grow=3).mask.sum())


class TestColors:
    @pytest.mark.parametrize(
        ("ground", "colors"),
        [
            ((150, 160, 215), [(235, 238, 250)]),  # live cells in trypan blue
            ((120, 80, 150), [(240, 235, 225)]),  # white colonies on purple agar
            ((140, 90, 160), [(240, 220, 90)]),
            ((245, 245, 245), [(50, 60, 170), (200, 50, 50)]),  # beads
            ((240, 235, 235), [(215, 140, 150), (90, 50, 150)]),  # a blood smear
            ((5, 5, 5), [(5, 5, 200), (5, 200, 5)]),
            ((0, 0, 0), [(0, 0, 40)]),
            ((5, 5, 5), [(5, 200, 5)]),
        ],
    )
    def test_cells_in_the_colours_of_stains_are_all_counted(self, ground, colors):
        found = cells_of(discs(ground, *colors))
        assert (found.objects.count, found.doubt) == (16, None)
        assert "intensity_mean-hematoxylin" not in found.table()

    @pytest.mark.parametrize("noise", [0, 8])
    @pytest.mark.parametrize("ground", [(150, 160, 215), (190, 170, 110)])  # trypan blue, X-gal
    def test_blue_cells_among_as_many_white_ones_are_doubtful(self, ground, noise):
        image = discs(ground, (235, 235, 230), (50, 65, 145))
        grain = np.random.default_rng(0).normal(0, noise, (*image.shape[:2], 1))
        found = cells_of((image + grain).clip(0, 255).astype(np.uint8))
        assert found.doubt == "unclear polarity"

    @pytest.mark.parametrize("channel", [0, 1])
    def test_blue_nuclei_are_counted_and_not_their_cytoplasm(self, channel):
        image = discs((3, 3, 3), (3, 3, 180))
        image[:95, :, channel] = 160 * (distances(14) < 1.8)[:95]
        found = cells_of(image)
        assert found.objects.count == 16
        assert (found.mask != (distances(14) < 0.65)).mean() < 0.03


class TestScale:
    @pytest.mark.parametrize("radius", [12, 40, 70])
    def test_soft_nuclei_are_found_at_any_magnification(self, radius):
        away = distances(radius, 2)
        light = ndimage.gaussian_filter(80 * np.sqrt((1 - away**2).clip(0)), radius / 8)
        found = cells_of(np.random.default_rng(0).poisson(light + 25))
        assert found.objects.count == 4
        assert (found.mask != (away < 1)).mean() < 0.06

    def test_large_speckled_nuclei_are_whole(self):
        body = distances(80, 2) < 1
        light = 200 * body * np.exp(0.3 * texture(body.shape, 5))
        assert cells_of(np.random.default_rng(0).poisson(light + 20)).objects.count == 4

    def test_glands_are_not_taken_for_cells(self):
        found = cells_of(data.immunohistochemistry().mean(-1).astype(np.uint8))
        assert found.objects.count > 60
        assert np.median(found.table()["area"]) < 300

    def test_diameter_chooses_between_clumps_and_their_cells(self):
        clumps = distances(60, 2) < 1
        cells = distances(6, 20) < 1.3
        image = ndimage.gaussian_filter(clumps * (0.3 + cells), 1)
        assert cells_of(image, diameter=120).objects.count == 4
        assert cells_of(image, diameter=14).objects.count > 80

    def test_dim_nuclei_are_found_among_far_brighter_ones(self):
        brightness = np.random.default_rng(0).permutation([*np.geomspace(150, 2000, 15), 18000])
        light = (distances(10) < 1) * np.kron(brightness.reshape(4, 4), np.ones((34, 34)))
        image = np.random.default_rng(0).normal(400 + ndimage.gaussian_filter(light, 1), 12)
        assert cells_of(image).objects.count == 16


@pytest.mark.parametrize("bench", [15, 235])
@pytest.mark.parametrize("paler", [20, 0])
def test_pale_colonies_are_counted_and_their_dish_is_not(bench, paler):
    plate = np.where(np.hypot(*np.ogrid[-250:250, -250:250]) < 230, 130.0, bench)
    plate[114:386, 114:386] += paler * (distances(20) < 0.4)
    image = np.random.default_rng(0).normal(ndimage.gaussian_filter(plate, 1), 2)
    assert cells_of(image.astype(np.uint8)).objects.count == (16 if paler else 0)


def test_cells_that_lie_on_each_other_in_a_volume_are_split():
    z, y, x = np.ogrid[:36, :40, :64]
    balls = np.sqrt((z % 18 - 9) ** 2 + (y - 20) ** 2 + (x % 32 - 16) ** 2) < 9
    light = ndimage.gaussian_filter(100.0 * balls, (3, 1, 1))
    labels = cells_of(np.random.default_rng(0).normal(light + 50, 4), channel_axis=None).objects
    assert labels.count == len(np.unique(labels.labels[9::18, 20, 16::32])) == 4


class TestStains:
    nuclei = distances(9, 6) < 1
    tissue = np.exp(0.35 * texture(nuclei.shape, 2)) * (texture(nuclei.shape, 6, 1) > -1)

    @pytest.mark.parametrize(("hue", "name"), [(EOSIN, "eosin"), (DAB, "dab")])
    def test_nuclei_are_found_in_a_darker_counterstain(self, hue, name):
        other = 1.2 * self.tissue * ~self.nuclei
        found = cells_of(section((HEMATOXYLIN, 0.9 * self.nuclei), (hue, other)))
        assert found.objects.count == 36
        assert (found.mask != self.nuclei).mean() < 0.08
        table = pickle.loads(pickle.dumps(found)).table()
        assert abs(table["intensity_mean-hematoxylin"] - 0.8).max() < 0.2
        assert table[f"intensity_mean-{name}"].max() < 0.4

    def test_large_nuclei_with_coarse_chromatin_are_whole(self):
        nuclei = distances(45, 2) < 1
        chromatin = 0.9 * nuclei * np.exp(0.4 * texture(nuclei.shape, 3))
        tissue = 0.5 * ~nuclei * (texture(nuclei.shape, 20) > -1)
        assert cells_of(section((HEMATOXYLIN, chromatin), (EOSIN, tissue))).objects.count == 4

    def test_the_share_of_positive_nuclei_can_be_counted(self):
        positive = self.nuclei & (np.arange(len(self.nuclei)) < 61)
        blue = 0.7 * (self.nuclei & ~positive) + 0.1 * self.tissue
        amounts = cells_of(section((HEMATOXYLIN, blue), (DAB, 1.2 * positive))).table()
        assert sorted(amounts["intensity_mean-dab"] > 0.3) == [False] * 24 + [True] * 12

    def test_brown_membranes_are_not_counted_as_nuclei(self):
        image = data.immunohistochemistry()
        found, blue = cells_of(image), color.rgb2hed(image)[..., 0]
        assert found.objects.count > 180
        assert blue[found.mask].mean() > 1.5 * blue[~found.mask].mean()

    @pytest.mark.parametrize("side", [128, 256])
    def test_a_tile_that_is_brown_throughout_is_positive(self, side):
        table = cells_of(data.immunohistochemistry()[:side, :side]).table()
        assert np.mean(table["intensity_mean-dab"] > 0.2) > 0.8

    @pytest.mark.parametrize("pen", [(20, 120, 60), (20, 40, 170), (25, 25, 25)])
    def test_a_pen_mark_does_not_hide_the_nuclei(self, pen):
        image = data.immunohistochemistry()
        image[:12] = pen
        assert len(cells_of(image).table()["intensity_mean-dab"]) > 100

    def test_bands_turn_the_unmixing_off(self):
        image = section((HEMATOXYLIN, 0.9 * self.nuclei), (EOSIN, 0.3 * self.tissue))
        assert "intensity_mean-eosin" not in cells_of(image, bands=0).table()


class TestGrow:
    image = distances(10, 2) < 1

    @pytest.mark.parametrize("distance", [3, 20])
    def test_cells_grow_up_to_their_neighbours(self, distance):
        found = cells_of(self.image, grow=distance)
        expected = expand_labels(cells_of(self.image).objects.labels, distance)
        assert np.array_equal(found.objects.labels, expected)
        assert np.array_equal(found.mask, expected > 0)
        assert found.doubt is None

    def test_the_box_the_hints_and_the_mask_stop_them(self):
        rows, columns = np.indices(self.image.shape)
        limits = {"box": (0, 0, 34, 68), "hints": 2 * (rows < 4), "mask": columns > 2}
        grown = cells_of(self.image, grow=30, **limits).mask
        assert np.array_equal(grown, (columns < 34) & (rows >= 4) & (columns > 2))

    def test_distant_planes_are_not_grown_into(self):
        volume = np.array([self.image, np.zeros_like(self.image)])
        for step, is_reached in (2, True), (5, False):
            found = cells_of(volume, grow=3, spacing=(step / 2, 0.5, 0.5), channel_axis=None)
            assert found.mask[1].any() == is_reached
