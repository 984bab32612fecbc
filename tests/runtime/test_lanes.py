import numpy as np
import pytest

from imgkmeans.runtime import kernel, lanes


@kernel
def operate(floats, words, out):
    x, w = lanes.load(floats, 1), lanes.load(words, 0)
    lanes.store(out[0], 0, (1 - x) * x / 4 + lanes.sqrt(x * x) - lanes.absolute(x) * 3)
    lanes.store(
        out[1], 0, lanes.where((x < 0) | (w == 3), lanes.maximum(x, -1), lanes.minimum(2, x))
    )
    lanes.store(out[2], 0, (w << 2 ^ w) >> 1 & 0xFF)
    lanes.store(out[3], 0, lanes.gather(floats, 16 - lanes.numbers()))
    lanes.store(out[4], 0, lanes.convert(x, np.int32))
    lanes.store(out[5], 0, lanes.reinterpret(x, np.int32) >> 23)
    out[6, 0], out[6, 1], out[6, 2] = lanes.smallest(x), lanes.largest(x), lanes.total(x)
    out[6, 3], out[6, 4] = lanes.bits(x > 0), lanes.lowest_bit(40)


def test_lanes_equal_numpy():
    floats = np.random.default_rng(0).normal(0, 3, 17).astype(np.float32)
    w, out, x = np.arange(16, dtype=np.uint32) * 3, np.zeros((7, 16)), floats[1:]
    operate(floats, w, out)
    expected = [
        (1 - x) * x / 4 - 2 * abs(x),
        np.where((x < 0) | (w == 3), np.maximum(x, -1), np.minimum(2, x)),
        (w << 2 ^ w) >> 1 & 0xFF,
        floats[:0:-1],
        np.trunc(x),
        x.view(np.int32) >> 23,
        [x.min(), x.max(), x.sum(), (x > 0) @ 2 ** np.arange(16), 3, *[0] * 11],
    ]
    np.testing.assert_allclose(out, expected, atol=1e-5)
    with pytest.raises(IndexError):
        operate(floats[:16], w, out)


@kernel
def multiply_pairs(first, second, out):
    lanes.prefetch(first, 1 << 40)
    lanes.store(out, 0, lanes.pair_products(lanes.load(first, 0), lanes.load(second, 0)))


def test_pair_products_equal_numpy():
    halves = np.random.default_rng(0).integers(-32767, 32768, (2, 32), np.int16)
    multiply_pairs(*halves.view(np.int32), out := np.empty(16, np.int32))
    np.testing.assert_array_equal(out, halves.prod(0).reshape(16, 2).sum(1))


def test_aligned_arrays_start_on_a_cache_line():
    assert {lanes.aligned((3, size), np.float32).ctypes.data % 64 for size in range(1, 9)} == {0}
