import threading

import pytest

import imgkmeans as ik
from imgkmeans.runtime import map_blocks, map_tasks, run_inline, start_task, thread_count


@pytest.mark.parametrize("threads", ["1", "2", "7"])
def test_blocks_are_fixed_and_come_back_in_order(monkeypatch, threads):
    monkeypatch.setenv("IMGKMEANS_THREADS", threads)
    assert map_blocks(lambda block: (block.start, block.stop), 10, 4) == [(0, 4), (4, 8), (8, 10)]
    assert map_blocks(print, 0, 4) == []


def test_tasks_run_side_by_side_and_nested_ones_inline(monkeypatch):
    monkeypatch.setenv("IMGKMEANS_THREADS", "3")
    meeting = threading.Barrier(3, timeout=60)
    seen = map_tasks(lambda _: (meeting.wait(), thread_count()), range(3))
    assert sorted(seen) == [(0, 1), (1, 1), (2, 1)]
    assert thread_count() == 3


@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failure_reaches_the_caller_and_spares_the_pool(monkeypatch, failure):
    monkeypatch.setenv("IMGKMEANS_THREADS", "4")

    def task(item):
        if item == 5:
            raise failure

    with pytest.raises(failure):
        map_tasks(task, range(50))
    assert map_tasks(abs, range(-3, 0)) == [3, 2, 1]


def test_the_thread_count_follows_the_environment(monkeypatch):
    monkeypatch.delenv("IMGKMEANS_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert thread_count() == 1
    monkeypatch.setenv("IMGKMEANS_THREADS", "5")
    assert thread_count() == 5
    with run_inline():
        assert thread_count() == 1
    monkeypatch.setenv("IMGKMEANS_THREADS", "many")
    with pytest.raises(ik.Error, match="IMGKMEANS_THREADS"):
        thread_count()


@pytest.mark.parametrize("threads", ["1", "3"])
def test_a_started_task_gives_its_result_or_its_error(monkeypatch, threads):
    monkeypatch.setenv("IMGKMEANS_THREADS", threads)
    good, bad = start_task(lambda: 42), start_task(lambda: 1 / 0)
    assert map_tasks(abs, [-1, -2]) == [1, 2]
    assert good() == 42
    with pytest.raises(ZeroDivisionError):
        bad()
