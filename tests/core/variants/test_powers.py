import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from imgkmeans.core.variants.powers import exp, log, raised
from imgkmeans.runtime import kernel, lanes


@kernel
def _powers(values, results):
    given = lanes.load(values, 0)
    lanes.store(results[0], 0, log(given))
    lanes.store(results[1], 0, exp(log(given)))
    lanes.store(results[2], 0, raised(given, 0.7))


@given(st.lists(st.floats(1e-200, 1e200), min_size=16, max_size=16))
def test_powers_match_numpy(values):
    values, results = np.array(values), np.empty((3, 16))
    _powers(values, results)
    np.testing.assert_allclose(results, [np.log(values), values, values**0.7], rtol=1e-11)
