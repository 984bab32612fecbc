import pickle
from dataclasses import KW_ONLY, dataclass
from inspect import signature

import pytest

import imgkmeans as ik
from imgkmeans.options import TaskOptions, takes


@dataclass(frozen=True)
class Options(TaskOptions):
    count: int = 3
    _: KW_ONLY
    loud: bool = False


@takes(Options)
def task(image, options):
    return image, options


def test_the_fields_become_the_functions_parameters():
    parameters = signature(task).parameters
    assert list(parameters)[:5] == ["image", "count", "loud", "progress", "channel_axis"]
    assert parameters["count"].default == 3
    assert (
        task("a", 5, loud=True)
        == task(loud=True, count=5, image="a")
        == ("a", Options(5, loud=True))
    )


@pytest.mark.parametrize(
    ("arguments", "keywords"), [((), {}), (("a", 5, True), {}), (("a",), {"lout": True})]
)
def test_a_wrong_call_names_the_function(arguments, keywords):
    with pytest.raises(TypeError, match=r"^task\(\) "):
        task(*arguments, **keywords)


def test_only_reading_options_that_were_changed_are_passed_on():
    assert Options().reading == {}
    assert Options(channel_axis=None, nodata=0).reading == {"channel_axis": None, "nodata": 0}


def test_what_is_settled_is_worked_out_once():
    options, calls = Options(), []
    assert [options.settled(calls.append) for _ in range(3)] == [None] * 3
    assert calls == [options]


def test_a_task_is_pickled_by_its_name():
    assert pickle.loads(pickle.dumps(ik.quantize)) is ik.quantize
