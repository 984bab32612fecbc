import math
import pickle
from types import SimpleNamespace
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np
import pytest

from imgkmeans.runtime import Fixed, bind, builds, export, inline, jit, kernel, lanes, machine
from imgkmeans.runtime.definitions import flatten, signature_of
from imgkmeans.runtime.kernels import Kernel
from imgkmeans.runtime.object_files import missing_symbols

STEP = 3


def described(arguments, words):
    flatten(arguments, words, marks := [])
    return signature_of(marks)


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


def test_bound_arguments_come_before_any_others():
    scaled = Scaled(np.arange(6, dtype=np.uint16).reshape(2, 3), np.float32(0.5))
    bound = bind(total, scaled, 3, stepped)
    for row in 0, 1:
        chosen = np.arange(2) == row
        assert bound(chosen, True) == total(scaled, 3, stepped, chosen, True)
        scaled.values[1] += 1


def test_the_cache_key_ignores_the_words_of_a_docstring():
    def first():
        """One way to say it."""
        return 1

    def second():
        """Another way."""
        return 1

    def third():
        """Another way."""
        return 2

    keys = [builds._kernel_key(Kernel(function), False) for function in (first, second, third)]
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("array", [np.zeros(6)[::2], np.zeros(3, ">f8"), [1, 2, 3]])
def test_arrays_that_would_be_misread_are_refused(array):
    with pytest.raises(TypeError):
        last_is_positive(array)


def test_the_tests_run_with_bounds_checks():
    assert last_is_positive(np.zeros(3)) is True
    with pytest.raises(IndexError):
        last_is_positive(np.zeros(2))


@kernel
def read_flat(values, index):
    return values.flat[index]


@kernel
def write_flat(values, index):
    values[:, :2].flat[np.uint64(index)] = 7


def test_flat_indices_are_checked_too():
    values = np.arange(6).reshape(2, 3)
    write_flat(values, 3)
    assert [read_flat(values, index) for index in range(6)] == [0, 1, 2, 3, 7, 5]
    for use, index in (read_flat, 6), (read_flat, -1), (write_flat, 4):
        with pytest.raises(IndexError):
            use(values, index)


@pytest.mark.parametrize("portable", [False, True])
def test_the_cache_key_follows_helpers_and_their_constants(monkeypatch, portable):
    before = builds._name(last_is_positive, (), portable)
    monkeypatch.setitem(globals(), "STEP", 4)
    monkeypatch.setattr(builds, "_kernel_key", builds._kernel_key.__wrapped__)
    assert builds._name(last_is_positive, (), portable) != before


@pytest.mark.parametrize("linked", {False, machine._STORES_LINKED})
def test_constants_and_the_c_library_are_reached_by_either_linker(monkeypatch, linked):
    table = np.linspace(0.5, 2, 300)

    def use_both(out, at):
        out[:] = 0
        out[at] = math.tanh(table[at]) + math.exp(out[0] + 0.3)
        return out[at]

    monkeypatch.setattr(machine, "_STORES_LINKED", linked)
    arguments, words = (np.ones(5000), 7), []
    code = export.export(Kernel(use_both), described(arguments, words), "both")
    native = machine.load(code, "both")
    assert native(arguments, words) == pytest.approx(use_both(np.ones(5000), 7))
    assert np.flatnonzero(arguments[0]) == [7]


def test_plain_numba_takes_every_kind_of_argument():
    values = np.arange(6, dtype=np.uint16).reshape(2, 3)
    values.flags.writeable = False
    arguments = Scaled(values, np.float32(0.5)), Fixed(2), stepped, None, np.True_
    native = jit.compile_in_process(total, described(arguments, words := []))
    assert native(arguments, words) == total(*arguments)


def test_code_that_needs_numbas_runtime_is_not_exported(targets):
    needy = Kernel(lambda value: math.gamma(value) + math.tanh(value))
    for target in targets:
        with pytest.raises(RuntimeError, match="needs numba_gamma, which"):
            export.generate(needy, described((1.0,), []), "needy", target)


def test_a_call_that_only_code_generation_adds_is_noticed(targets):
    wide_division = "define i128 @f(i128 %a, i128 %b) { %c = udiv i128 %a, %b \n ret i128 %c }"
    for target in targets:
        code = target.emit_object(llvm.parse_assembly(wide_division))
        assert missing_symbols(code) == ["__udivti3"]


def test_a_blend_is_not_stored_through_a_mask(targets, monkeypatch):
    @kernel
    def lower(values, others):
        lanes.store(values, 0, lanes.minimum(lanes.load(others, 0), lanes.load(values, 0)))

    listings = []
    haswell = llvm.Target.from_triple("x86_64-unknown-linux-gnu").create_target_machine("haswell")
    plain_emit = haswell.emit_object

    def emit(module):
        listings.append(haswell.emit_assembly(module.clone()))
        return plain_emit(module)

    monkeypatch.setattr(haswell, "emit_object", emit)
    export.generate(lower, described((np.ones(16, "f4"),) * 2, []), "lower", haswell)
    assert "maskmov" not in listings[0]


def test_kernels_pickle_by_name():
    from imgkmeans.imaging.color import convert_rows

    assert pickle.loads(pickle.dumps(convert_rows)) is convert_rows


def test_pythons_with_another_object_header_do_not_share_code(monkeypatch):
    before = machine.identity()
    free_threaded = SimpleNamespace(__basicsize__=object.__basicsize__ + 16)
    monkeypatch.setattr(machine, "object", free_threaded, raising=False)
    assert machine.identity() != before
