import pickle
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from imgkmeans.runtime import Fixed, builds, compiler, inline, kernel, machine
from imgkmeans.runtime.kernels import Kernel, _flatten

STEP = 3


class Scaled(NamedTuple):
    values: np.ndarray
    factor: np.float32


@inline
def stepped(value):
    return value + STEP


@kernel
def total(scaled, columns, transform, chosen, negate):
    result = 0.0
    for row in range(len(scaled.values)):
        if chosen is None or chosen[row]:
            for column in range(columns):
                result += transform(scaled.values[row, column]) * scaled.factor
    return -result if negate else result


@kernel
def last_is_positive(values):
    return stepped(values[2]) > 0


def test_every_kind_of_argument_arrives():
    scaled = Scaled(np.arange(6, dtype=np.uint16).reshape(2, 3), np.float32(0.5))
    assert total(scaled, Fixed(2), stepped, None, False) == (0 + 1 + 3 + 4 + 4 * STEP) / 2
    assert total(scaled, 3, stepped, np.array([False, True]), True) == -(12 + 3 * STEP) / 2


@pytest.mark.parametrize("array", [np.zeros(6)[::2], np.zeros(3, ">f8"), [1, 2, 3]])
def test_arrays_that_would_be_misread_are_refused(array):
    with pytest.raises(TypeError):
        last_is_positive(array)


def test_the_tests_run_with_bounds_checks():
    assert last_is_positive(np.zeros(3)) is True
    with pytest.raises(IndexError):
        last_is_positive(np.zeros(2))


def test_the_cache_key_follows_helpers_and_their_constants(monkeypatch):
    before = list(builds._describe(last_is_positive, set()))
    monkeypatch.setitem(globals(), "STEP", 4)
    assert list(builds._describe(last_is_positive, set())) != before


def test_plain_numba_runs_the_same_kernel_where_exports_do_not_work(monkeypatch):
    monkeypatch.setattr(compiler, "exports_work", lambda: False)
    monkeypatch.setattr(builds.cache, "read", lambda name: None)
    fresh = Kernel(last_is_positive.function)
    assert [fresh(np.array([0, 0, last])) for last in (-2, -3)] == [True, False]


def test_code_that_needs_numbas_runtime_is_not_exported():
    import math

    needy = Kernel(lambda value: math.gamma(value))
    with pytest.raises(AssertionError, match="cannot be cached"):
        compiler.export(needy, _flatten((1.0,), []), "needy")


def test_kernels_pickle_by_name():
    from imgkmeans.features.color import convert_rows

    assert pickle.loads(pickle.dumps(convert_rows)) is convert_rows


def test_pythons_with_another_object_header_do_not_share_code(monkeypatch):
    before = machine.identity()
    free_threaded = SimpleNamespace(__basicsize__=object.__basicsize__ + 16)
    monkeypatch.setattr(machine, "object", free_threaded, raising=False)
    assert machine.identity() != before
