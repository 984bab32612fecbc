import numpy as np

from imgkmeans.core.driver import iterate
from imgkmeans.core.points import from_rows
from imgkmeans.core.seeding.breathing import Breathing, drop_least_useful


def test_breathing_keeps_pinned_centres(pixels, random):
    steps = Breathing(from_rows(pixels), pixels[:12], random, pinned=3)
    iterate(steps, 50)
    np.testing.assert_array_equal(steps.centers[:3], pixels[:3])


def test_the_least_useful_centre_is_dropped(blobs):
    rows, truth = blobs
    centers = np.array([[500, 0, 0], *(rows[truth == label].mean(0) for label in range(4))], "f4")
    np.testing.assert_array_equal(drop_least_useful(from_rows(rows), centers, 1), centers[1:])
    np.testing.assert_array_equal(
        drop_least_useful(from_rows(rows), centers, 1, pinned=1)[0], centers[0]
    )


def test_of_two_close_centres_only_one_is_dropped():
    rows = np.float32([[0, 0, 0], [1, 0, 0], [50, 0, 0], [53, 0, 0], [200, 0, 0]])
    assert drop_least_useful(from_rows(rows), rows, 2)[:, 0].tolist() == [1, 53, 200]
    assert drop_least_useful(from_rows(rows), rows, 4)[:, 0].size == 1


def test_the_next_neighbour_is_spared_if_the_nearest_is_gone():
    rows = np.float32([0, 1, 3.2, 6, 50, 54, 200])[:, None] * np.float32([1, 0, 0])
    points = from_rows(rows, np.array([9, 1, 1, 1, 1, 1, 1]))
    assert drop_least_useful(points, rows, 3)[:, 0].tolist() == [0, 6, 54, 200]
