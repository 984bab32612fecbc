import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import block_reduce

from imgkmeans.features.planes import Planes
from imgkmeans.runtime.lanes import WIDTH
from imgkmeans.segmentation.pyramid import Step, coarsen, refine

shapes = st.tuples(st.integers(1, 5), st.integers(1, 7), st.integers(1, 70))
halvings = st.tuples(*[st.integers(0, 1)] * 3)


@given(shapes, halvings, st.booleans())
def test_a_block_is_the_mean_of_its_valid_pixels(shape, halved, masked):
    random = np.random.default_rng(0)
    image, valid = random.integers(0, 256, shape, np.uint8), random.random(shape) >= 0.6 * masked
    values = np.pad(image.reshape(1, -1), [(0, 0), (0, WIDTH)])
    planes = Planes(values, np.ones(1, np.float32), shape, valid if masked else None)
    small = coarsen(planes, Step.down(shape, halved))
    sums, counts = (block_reduce(x, tuple(np.add(halved, 1))) for x in (image * valid, valid))
    means = small.values[0, : small.size].reshape(small.shape)
    np.testing.assert_array_equal(means, np.floor(sums / np.maximum(counts, 1) + 0.5))
    assert not masked or (small.valid == (counts > 0)).all()


@given(shapes, halvings)
def test_valid_pixels_take_their_blocks_label(shape, halved):
    random, step = np.random.default_rng(0), Step.down(shape, halved)
    labels, valid = random.integers(1, 99, step.coarse, np.int32), random.random(shape) < 0.7
    refine(labels, step, valid, out := np.empty(shape, np.int32))
    blocks = np.indices(shape) >> np.reshape(halved, (3, 1, 1, 1))
    np.testing.assert_array_equal(out, labels[tuple(blocks)] * valid)
